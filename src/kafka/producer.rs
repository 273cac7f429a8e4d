//! Writes records to one cluster, in transactions if a state folder has recruited it.
//!
//! Each transaction also commits its own number, as the offset of a consumer group that belongs to
//! the state folder. That is how a later run learns whether the last one went through.

use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::OwnedHeaders;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, PurgeConfig};

use super::client::{self, Listener, PATIENCE, Settings};
use super::properties::Properties;
use super::{Address, Consumer, Kafka};
use crate::checkpoint::Partner;
use crate::error::Result;
use crate::record::Header;

/// The longest that a killed run's transaction holds up the topic's readers, unless a run continues.
const TRANSACTION_TIMEOUT_MS: &str = "300000";

/// How long a failed run spends on giving up its transaction.
const FAREWELL: Duration = Duration::from_secs(3);

pub(crate) struct Producer {
    /// The first topic that it writes.
    address: Address,
    properties: Arc<Properties>,
    /// Made at the first use, when it is known whether there are transactions.
    client: OnceLock<Arc<BaseProducer<Listener>>>,
    /// Of the group that holds the transactions' numbers.
    witness: OnceLock<Consumer>,
    begun: Mutex<Option<Instant>>,
}

pub(crate) struct Outgoing<'a> {
    pub topic: &'a str,
    /// With none, any will do.
    pub partition: Option<i32>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub time: i64,
    pub headers: &'a [Header],
}

impl Producer {
    pub fn new(kafka: &Kafka, address: &Address) -> Result<Self> {
        let (client, witness, begun) = Default::default();
        Ok(Self {
            address: address.clone(),
            properties: kafka.properties()?,
            client,
            witness,
            begun,
        })
    }

    /// Learns where `topic` is, so that its first record does not wait for that.
    pub fn locate(&self, topic: &str) -> Result<()> {
        let client = self.client(&[])?.client();
        let found = client.fetch_metadata(Some(topic), PATIENCE);
        found
            .map(drop)
            .map_err(|error| client.context().failed(&format!("write to {topic}"), &error))
    }

    /// Comes before each run of [`Self::send`].
    pub fn prepare(&self) -> Result<()> {
        let (client, mut begun) = (self.client(&[])?, self.begun.lock());
        client.poll(Duration::ZERO);
        client.context().check()?;
        if self.witness.get().is_some() && begun.is_none() {
            self.patiently("begin a transaction", |_| client.begin_transaction())?;
            *begun = Some(Instant::now());
        }
        Ok(())
    }

    /// Queues a record, waiting for room if the brokers are behind.
    pub fn send(&self, record: &Outgoing) -> Result<()> {
        let client = self.client(&[])?;
        let add = |all: OwnedHeaders, Header { key, value }: &Header| {
            all.insert(rdkafka::message::Header { key, value: value.as_ref() })
        };
        let has_headers = !record.headers.is_empty();
        let mut record = BaseRecord {
            topic: record.topic,
            partition: record.partition,
            key: record.key,
            payload: record.value,
            timestamp: Some(record.time),
            headers: has_headers.then(|| record.headers.iter().fold(OwnedHeaders::new(), add)),
            delivery_opaque: (),
        };
        loop {
            let Err((error, refused)) = client.send(record) else { return Ok(()) };
            client.poll(Duration::from_millis(1));
            client.context().check()?;
            if error.rdkafka_error_code() != Some(Code::QueueFull) {
                return Err(client
                    .context()
                    .failed(&format!("write to {}", refused.topic), &error));
            }
            record = refused;
        }
    }

    /// Waits until the brokers have every record. One that they never take fails by its timeout.
    pub fn flush(&self) -> Result<()> {
        let Some(client) = self.client.get() else { return Ok(()) };
        while client.flush(Duration::from_millis(1)).is_err() {
            client.context().check()?;
        }
        client.context().check()
    }

    fn client(&self, fixed: Settings) -> Result<&Arc<BaseProducer<Listener>>> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let defaults = [
            ("message.timeout.ms", &*PATIENCE.as_millis().to_string()),
            ("transaction.timeout.ms", TRANSACTION_TIMEOUT_MS),
            ("queue.buffering.max.kbytes", "65536"),
            // Starting afresh after an outage leaves librdkafka 2.16 waiting for a coordinator that it
            // has cached but discarded.
            ("metadata.recovery.strategy", "none"),
        ];
        let always = [("enable.idempotence", "true"), ("delivery.report.only.error", "true")];
        let fixed = [&always, fixed].concat();
        let client = client::create(&self.address.servers, &self.properties, &defaults, &fixed)?;
        Ok(self.client.get_or_init(|| Arc::new(client)))
    }

    /// Repeats a step of a transaction for as long as the client says that it may yet succeed.
    fn patiently(&self, action: &str, step: impl Fn(Duration) -> KafkaResult<()>) -> Result<()> {
        let (client, started) = (self.client(&[])?, Instant::now());
        while let Err(error) = step(Duration::from_secs(5)) {
            client.poll(Duration::from_millis(10));
            client.context().check()?;
            let may_pass = matches!(&error, KafkaError::Transaction(error) if error.is_retriable());
            if !may_pass || started.elapsed() > PATIENCE {
                return Err(client.context().failed(action, &error));
            }
        }
        Ok(())
    }
}

impl Partner for Producer {
    fn recover(&self, id: &str) -> Result<Option<u64>> {
        let name = |key| format!("{}-{id}", self.properties.get(key).unwrap_or("rowtime"));
        let client = self.client(&[("transactional.id", &name("transactional.id"))])?;
        self.patiently("start using transactions", |timeout| client.init_transactions(timeout))?;
        let group = [("group.id", &*name("group.id"))];
        let witness = Consumer::create(&self.address, &self.properties, &[], &group)?;
        Ok(self.witness.get_or_init(|| witness).committed()?.map(i64::unsigned_abs))
    }

    fn open_since(&self) -> Option<Instant> {
        *self.begun.lock()
    }

    fn commit(&self, number: u64) -> Result<()> {
        let (client, Some(witness)) = (self.client(&[])?, self.witness.get()) else {
            return Ok(());
        };
        self.flush()?;
        witness.check()?;
        self.patiently("commit a transaction", |_| {
            let (client, (offsets, group)) = (client.clone(), witness.to_commit(number as i64)?);
            // This call cannot be resumed, and it ignores its timeout while it seeks a coordinator.
            let (sender, receiver) = mpsc::channel();
            std::thread::spawn(move || {
                let outcome = client.send_offsets_to_transaction(&offsets, &group, PATIENCE);
                drop(client);
                sender.send(outcome).ok()
            });
            receiver
                .recv_timeout(PATIENCE)
                .unwrap_or(Err(KafkaError::Global(Code::OperationTimedOut)))
        })?;
        self.patiently("commit a transaction", |timeout| client.commit_transaction(timeout))?;
        *self.begun.lock() = None;
        Ok(())
    }
}

impl Drop for Producer {
    /// If the abort fails, the next run or the transaction's timeout does it.
    fn drop(&mut self) {
        if let Some(client) = self.client.get().filter(|_| self.open_since().is_some()) {
            client.purge(PurgeConfig::default().queue());
            client.flush(FAREWELL).and_then(|()| client.abort_transaction(FAREWELL)).ok();
        }
    }
}

//! Reads a topic's partitions, each from a queue of its own. No group is joined, and no offset is
//! committed.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Headers, Message as _};
use rdkafka::{Offset, Timestamp, TopicPartitionList};

use super::client::{self, Listener, PATIENCE, Settings};
use super::properties::Properties;
use super::{Address, Kafka};
use crate::error::{Error, Result};
use crate::record::Header;

/// How long each attempt at first contact may take. Between them, a refusal is noticed.
const CONTACT_MS: [u64; 5] = [250, 500, 1000, 2000, 4000];

/// What the client may fetch ahead, shared among the partitions. A record costs it some 400 bytes.
const QUEUED_RECORDS: usize = 400_000;
const QUEUED_KIB: usize = 64 << 10;

/// Large records are taken fewer at a time.
const TAKEN_BYTES: usize = 8 << 20;

pub(crate) struct Consumer {
    client: Arc<BaseConsumer<Listener>>,
    address: Address,
}

/// One partition's records, in order.
pub(crate) struct Queue {
    // Dropped first, so that the consumer holds the last reference to its client.
    queue: PartitionQueue<Listener>,
    consumer: Arc<Consumer>,
    partition: i32,
}

/// A record, in the client's own buffer.
pub(crate) struct Message<'a>(BorrowedMessage<'a>);

impl Consumer {
    /// One that is only asked about the topic.
    pub fn probe(kafka: &Kafka, address: &Address) -> Result<Self> {
        Self::create(address, &kafka.properties()?, &[], &[])
    }

    /// One that reads the topic, which has `partitions`.
    pub fn reader(kafka: &Kafka, address: &Address, partitions: usize) -> Result<Self> {
        let share = |all: usize| all.div_ceil(partitions.max(1)).to_string();
        let defaults = [
            ("queued.min.messages", &*share(QUEUED_RECORDS)),
            ("queued.max.messages.kbytes", &*share(QUEUED_KIB)),
            ("fetch.max.bytes", "52428800"),
            // By default, a partition whose queue was full is left alone for a second.
            ("fetch.queue.backoff.ms", "2"),
            // A broker has one fetch at a time, so an idle partition's holds up the others.
            ("fetch.wait.max.ms", "50"),
            ("fetch.error.backoff.ms", "100"),
        ];
        // librdkafka assigns partitions only to a consumer that has a group's name.
        let group = format!("rowtime-reader-{:016x}", rand::random::<u64>());
        let consumer =
            Self::create(address, &kafka.properties()?, &defaults, &[("group.id", &group)])?;
        consumer.partitions()?;
        Ok(consumer)
    }

    pub(super) fn create(
        address: &Address,
        properties: &Arc<Properties>,
        defaults: Settings,
        fixed: Settings,
    ) -> Result<Self> {
        let always = [
            ("isolation.level", "read_committed"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "error"),
        ];
        let fixed = [&always, fixed].concat();
        let client = client::create(&address.servers, properties, defaults, &fixed)?;
        Ok(Self { client: Arc::new(client), address: address.clone() })
    }

    /// How many partitions the topic has. Fails within seconds if the brokers cannot be used.
    pub fn partitions(&self) -> Result<usize> {
        for timeout in CONTACT_MS.map(Duration::from_millis) {
            let started = Instant::now();
            if let Some(count) = self.partitions_within(timeout)? {
                return Ok(count);
            }
            self.check()?;
            std::thread::sleep(timeout.saturating_sub(started.elapsed()));
        }
        Err(self.client.context().unreachable())
    }

    /// `None` if no broker could say in time.
    pub fn partitions_within(&self, timeout: Duration) -> Result<Option<usize>> {
        let Address { servers, topic } = &self.address;
        let Ok(metadata) = self.client.fetch_metadata(Some(topic), timeout) else {
            return Ok(None);
        };
        let Some(found) = metadata.topics().first() else { return Ok(None) };
        match found.error().map(Code::from) {
            None => Ok(Some(found.partitions().len())),
            Some(Code::LeaderNotAvailable) => Ok(None),
            Some(Code::UnknownTopicOrPartition) => Err(Error::Failed(format!(
                "Kafka at {servers} has no topic {topic}. {}",
                self.advice_on_name()
            ))),
            Some(code) => Err(self.failed(&KafkaError::MetadataFetch(code))),
        }
    }

    fn advice_on_name(&self) -> String {
        let wanted = self.address.topic.to_lowercase();
        let all = self.client.fetch_metadata(None, Duration::from_secs(1)).ok();
        let names = all.iter().flat_map(|all| all.topics()).map(|topic| topic.name());
        let distances =
            names.map(|name| (strsim::osa_distance(&wanted, &name.to_lowercase()), name));
        match distances.min().filter(|(distance, _)| *distance <= wanted.len() / 4) {
            Some((_, near)) => format!("Did you mean {near}?"),
            None => "Check its name, or create it first".into(),
        }
    }

    /// Each partition's offsets, which end before any transaction that is still open.
    pub fn extents(&self) -> Result<Vec<Range<i64>>> {
        let count = self.partitions()?;
        let (starts, ends) =
            (self.look_up(count, Offset::Beginning)?, self.look_up(count, Offset::End)?);
        Ok(starts
            .into_iter()
            .zip(ends)
            .map(|(start, end)| start.unwrap_or(0)..end.unwrap_or(0))
            .collect())
    }

    /// The offset of each partition's first record at or after `time`, if it has one.
    pub fn offsets_at(&self, partitions: usize, time: i64) -> Result<Vec<Option<i64>>> {
        self.look_up(partitions, Offset::Offset(time.max(0)))
    }

    fn look_up(&self, partitions: usize, query: Offset) -> Result<Vec<Option<i64>>> {
        let found = self.patiently(|timeout| {
            let asked = self.list(0..partitions as i32, query)?;
            let found = self.client.offsets_for_times(asked, timeout)?;
            found.elements().iter().try_for_each(|partition| partition.error())?;
            Ok(found)
        })?;
        let mut offsets = vec![None; partitions];
        for element in found.elements() {
            if let Offset::Offset(offset) = element.offset() {
                offsets[element.partition() as usize] = Some(offset);
            }
        }
        Ok(offsets)
    }

    /// Starts fetching `partition` from `offset`.
    pub fn start(self: &Arc<Self>, partition: i32, offset: i64) -> Result<Queue> {
        // Split off first: after that, an assignment leaves the partition's queue where it is.
        let queue = self.client.split_partition_queue(&self.address.topic, partition);
        let queue =
            queue.ok_or_else(|| self.failed(&KafkaError::Global(Code::UnknownPartition)))?;
        self.list([partition], Offset::Offset(offset))
            .and_then(|list| self.client.incremental_assign(&list))
            .map_err(|error| self.failed(&error))?;
        Ok(Queue { queue, consumer: self.clone(), partition })
    }

    /// Takes the client's news, and fails on any that waiting will not cure.
    pub fn check(&self) -> Result<()> {
        while self.client.poll(Duration::ZERO).is_some() {}
        self.client.context().check()
    }

    /// Fails if the brokers have given nothing for too long.
    pub fn check_progress(&self, since: Instant) -> Result<()> {
        self.check()?;
        if since.elapsed() > PATIENCE { Err(self.client.context().unreachable()) } else { Ok(()) }
    }

    /// The group's committed offset in partition 0.
    pub(super) fn committed(&self) -> Result<Option<i64>> {
        self.patiently(|timeout| {
            let found = self.client.committed_offsets(self.list([0], Offset::Invalid)?, timeout)?;
            let found = found.elements();
            found.iter().try_for_each(|partition| partition.error())?;
            Ok(found.first().and_then(|it| it.offset().to_raw()).filter(|offset| *offset >= 0))
        })
    }

    /// What a transaction needs to commit `offset` for the group in partition 0.
    pub(super) fn to_commit(
        &self,
        offset: i64,
    ) -> KafkaResult<(TopicPartitionList, ConsumerGroupMetadata)> {
        let group = self.client.group_metadata().ok_or(KafkaError::Global(Code::UnknownGroup))?;
        Ok((self.list([0], Offset::Offset(offset))?, group))
    }

    /// Asks again while leaders and coordinators are being chosen.
    fn patiently<T>(&self, ask: impl Fn(Duration) -> KafkaResult<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            let error = match ask(Duration::from_secs(10)) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let is_forbidden = matches!(
                error.rdkafka_error_code(),
                Some(Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed)
            );
            if is_forbidden || self.check_progress(started).is_err() {
                return Err(self.failed(&error));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn list(
        &self,
        partitions: impl IntoIterator<Item = i32>,
        offset: Offset,
    ) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for partition in partitions {
            list.add_partition_offset(&self.address.topic, partition, offset)?;
        }
        Ok(list)
    }

    fn failed(&self, error: &KafkaError) -> Error {
        self.client.context().failed(&format!("use the topic {}", self.address.topic), error)
    }
}

impl Drop for Consumer {
    /// The client's own way to close takes a tenth of a second.
    fn drop(&mut self) {
        if self.client.group_metadata().is_some() && self.client.close_queue().is_ok() {
            while !self.client.closed() {
                self.client.poll(Duration::from_millis(1));
            }
        }
    }
}

impl Queue {
    /// Up to `limit` of the records that have been fetched, waiting only for the first. The flag
    /// says that the broker had none after them.
    pub fn take(&self, limit: usize, wait: Duration) -> Result<(Vec<Message<'_>>, bool)> {
        let mut messages = Vec::new();
        let (mut bytes, mut is_at_end) = (0, false);
        while messages.len() < limit && bytes < TAKEN_BYTES {
            let is_first = messages.is_empty() && !is_at_end;
            match self.queue.poll(if is_first { wait } else { Duration::ZERO }) {
                None => break,
                Some(Ok(message)) => {
                    bytes += message.key_len() + message.payload_len();
                    messages.push(Message(message));
                    is_at_end = false;
                }
                Some(Err(KafkaError::PartitionEOF(_))) => is_at_end = true,
                Some(Err(error)) => self.tolerate(&error)?,
            }
        }
        Ok((messages, is_at_end))
    }

    /// Stops fetching.
    pub fn pause(&self) -> Result<()> {
        let consumer = &self.consumer;
        let list = consumer.list([self.partition], Offset::Invalid);
        list.and_then(|list| consumer.client.pause(&list)).map_err(|error| consumer.failed(&error))
    }

    /// Lets the client try again after an error that may pass.
    fn tolerate(&self, error: &KafkaError) -> Result<()> {
        let (address, partition) = (&self.consumer.address, self.partition);
        match error.rdkafka_error_code() {
            Some(
                Code::BrokerTransportFailure | Code::OperationTimedOut | Code::RequestTimedOut,
            ) => Ok(()),
            Some(Code::AutoOffsetReset) => Err(Error::Failed(format!(
                "partition {partition} of {address} no longer holds the next records to read: \
                 they were deleted, or the topic was replaced"
            ))),
            Some(Code::NotImplemented) if !cfg!(feature = "kafka-zstd") => {
                Err(Error::Failed(format!(
                    "{address} is compressed with zstd; build rowtime with --features kafka-zstd"
                )))
            }
            _ => Err(self.consumer.failed(error)),
        }
    }
}

impl Message<'_> {
    pub fn offset(&self) -> i64 {
        self.0.offset()
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.0.key()
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.0.payload()
    }

    /// The record's timestamp, and whether that is its LogAppendTime.
    pub fn time(&self) -> Option<(i64, bool)> {
        match self.0.timestamp() {
            Timestamp::NotAvailable => None,
            Timestamp::CreateTime(time) => Some((time, false)),
            Timestamp::LogAppendTime(time) => Some((time, true)),
        }
    }

    pub fn headers(&self) -> Vec<Header> {
        let headers = self.0.headers().into_iter().flat_map(Headers::iter);
        headers.map(|it| Header { key: it.key.into(), value: it.value.map(Vec::from) }).collect()
    }
}

//! Results as records of Kafka topics, laid out and partitioned as Kafka Streams does it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{Int64Type, SchemaRef};
use itertools::Itertools;

use super::{HeadersAt, RecordWriter, TopicSpec};
use crate::dataflow::{Batch, Lane, Promise, Workers, flatten};
use crate::error::{Error, Result};
use crate::kafka::{Address, Consumer, Kafka, Outgoing, Producer};
use crate::record::{Header, WindowKind, Wire};

/// How many batches may wait to be encoded and sent.
const QUEUED_BATCHES: usize = 4;

pub(crate) struct TopicWriter {
    producer: Arc<Producer>,
    topics: Lane<Vec<Topic>>,
    sending: VecDeque<Promise<Result<()>>>,
}

struct Topic {
    name: String,
    partitions: usize,
    key_columns: usize,
    window: Option<WindowKind>,
    keys: Wire,
    values: Wire,
}

impl TopicWriter {
    /// Checks that each topic exists, and registers the schemas of its records.
    pub fn open(
        kafka: &Kafka,
        producer: Arc<Producer>,
        results: &[(Address, &TopicSpec, SchemaRef)],
        workers: &Workers,
    ) -> Result<Self> {
        let topics = results.iter().map(|(address, spec, schema)| {
            Topic::open(kafka, address, spec, schema).map_err(|error| match error {
                Error::Invalid(why) => Error::Invalid(format!("cannot write {address}: {why}")),
                other => other,
            })
        });
        Ok(Self { producer, topics: workers.lane(topics.try_collect()?), sending: VecDeque::new() })
    }

    fn wait_until(&mut self, keep: usize) -> Result<()> {
        let excess = self.sending.len().saturating_sub(keep);
        self.sending.drain(..excess).try_for_each(Promise::wait)
    }
}

impl RecordWriter for TopicWriter {
    fn start(&mut self) -> Result<()> {
        self.topics.state().iter().try_for_each(|topic| self.producer.locate(&topic.name))
    }

    fn write(&mut self, index: usize, batch: Batch, headers_at: HeadersAt) -> Result<()> {
        let headers = batch.positions.iter().dedup().map(|&at| (at, headers_at(at)));
        let headers = headers.filter(|(_, headers)| !headers.is_empty());
        let headers = headers.map(|(at, headers)| (at, headers.to_vec())).collect();
        let producer = self.producer.clone();
        let send = move |topics: &mut Vec<Topic>| topics[index].send(&batch, &headers, &producer);
        self.sending.push_back(self.topics.submit(send));
        self.wait_until(QUEUED_BATCHES)
    }

    fn flush(&mut self) -> Result<()> {
        self.wait_until(0)?;
        self.producer.flush()
    }
}

impl Drop for TopicWriter {
    /// After a failure, nothing may be sent once the run has returned.
    fn drop(&mut self) {
        self.sending.drain(..).for_each(|job| drop(job.wait()));
    }
}

impl Topic {
    fn open(
        kafka: &Kafka,
        address: &Address,
        spec: &TopicSpec,
        schema: &SchemaRef,
    ) -> Result<Self> {
        let partitions = Consumer::probe(kafka, address)?.partitions()?;
        let fields =
            &schema.fields()[..schema.fields().len() - 2 * usize::from(spec.window.is_some())];
        let (keys, values) = fields.split_at(spec.key_columns);
        let wire = |part: &str, fields| {
            Wire::try_new(&spec.encoding, part == "key", fields, |format, schema| {
                let registry = kafka.registry(&format!("the format of its {part}s"))?;
                registry.register(&format!("{}-{part}", address.topic), format, schema)
            })
        };
        Ok(Self {
            name: address.topic.clone(),
            partitions,
            key_columns: spec.key_columns,
            window: spec.window,
            keys: wire("key", keys)?,
            values: wire("value", values)?,
        })
    }

    /// `headers` are by position.
    fn send(
        &self,
        batch: &Batch,
        headers: &HashMap<u64, Vec<Header>>,
        producer: &Producer,
    ) -> Result<()> {
        let mut columns: Vec<ArrayRef> = batch.columns.iter().map(flatten).try_collect()?;
        let bounds = columns.split_off(columns.len() - 2 * usize::from(self.window.is_some()));
        // A time window's key ends with its start, and a session's with its end and then its start.
        let suffix =
            bounds.iter().take(if self.window == Some(WindowKind::Session) { 2 } else { 1 });
        let suffix = suffix.rev().map(|bound| bound.as_primitive::<Int64Type>()).collect_vec();
        let (keys, values) = columns.split_at(self.key_columns);
        let wholes = (self.keys.whole(keys, batch.len())?, self.values.whole(values, batch.len())?);
        let mut keys = self.keys.encoder(keys, &wholes.0)?;
        let mut values = self.values.encoder(values, &wholes.1)?;

        producer.prepare()?;
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for (row, position) in batch.positions.iter().enumerate() {
            key.clear();
            value.clear();
            let has_key = keys.write(row, &mut key);
            let has_value = !batch.is_deleted(row) && values.write(row, &mut value);
            // Like `WindowedStreamPartitioner`, this keeps all of a key's windows together.
            let partition = has_key.then(|| partition_of(&key, self.partitions));
            for bound in suffix.iter().filter(|bound| bound.is_valid(row)) {
                key.extend(bound.value(row).to_be_bytes());
            }
            producer.send(&Outgoing {
                topic: &self.name,
                partition,
                key: has_key.then_some(&key),
                value: has_value.then_some(&value),
                time: batch.times[row],
                headers: headers.get(position).map_or(&[], Vec::as_slice),
            })?;
        }
        Ok(())
    }
}

/// Where the Java client puts a key: by its MurmurHash2, with Kafka's seed.
fn partition_of(key: &[u8], partitions: usize) -> i32 {
    const SEED: u32 = 0x9747_B28C;
    const MIX: u32 = 0x5BD1_E995;
    let (words, tail) = key.as_chunks();
    let mut hash = words.iter().fold(SEED ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash.wrapping_mul(MIX) ^ (word ^ (word >> 24)).wrapping_mul(MIX)
    });
    if !tail.is_empty() {
        let word = tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(MIX);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MIX);
    (((hash ^ (hash >> 15)) & 0x7FFF_FFFF) % partitions.max(1) as u32) as i32
}

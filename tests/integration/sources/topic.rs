//! One topic's records, and each writer's way of putting them on disk.

use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{Folder, START, batch_of};

pub const ORDERS: &str =
    "CREATE STREAM orders (id STRING KEY, item STRING, amount BIGINT, ts BIGINT)
    WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='JSON', TIMESTAMP='ts');";

#[derive(Debug, Clone)]
pub struct Record {
    pub partition: usize,
    pub offset: usize,
    pub time: i64,
    pub id: String,
    pub amount: i64,
}

/// Three partitions of `len` records, a minute apart but up to five out of order, with many ties.
pub fn partitions(len: usize) -> Vec<Vec<Record>> {
    let mut random = StdRng::seed_from_u64(5);
    let mut record = |partition, offset| Record {
        partition,
        offset,
        time: START + (offset as i64 + random.random_range(0..6)) * 60_000,
        id: format!("k{partition}{}", random.random_range(0..3)),
        amount: random.random_range(1..100),
    };
    [0, 1, 10].map(|partition| (0..len).map(|offset| record(partition, offset)).collect()).into()
}

/// Always takes the head with the smallest time, from the lowest partition.
pub fn arrival_order(partitions: &[Vec<Record>]) -> Vec<Record> {
    let mut rests = partitions.iter().map(|records| &records[..]).collect_vec();
    let next = || {
        let rest =
            rests.iter_mut().filter(|rest| !rest.is_empty()).min_by_key(|rest| rest[0].time)?;
        rest.split_off_first().cloned()
    };
    std::iter::from_fn(next).collect()
}

impl Record {
    pub fn value(&self) -> Value {
        json!({"item": format!("i{}", self.amount % 4), "amount": self.amount, "ts": self.time})
    }

    /// The value's fields, with `more` beside them.
    pub fn flat(&self, more: Value) -> Value {
        let mut row = self.value();
        row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        row
    }

    pub fn kcat(&self) -> Value {
        json!({
            "topic": "orders", "partition": self.partition, "offset": self.offset, "tstype": "create",
            "ts": self.time, "broker": 1, "key": self.id, "payload": self.value().to_string(),
        })
    }
}

/// The layouts that keep partitions and offsets.
pub const LAYOUTS: [&str; 13] = [
    "confluent.parquet",
    "confluent.json",
    "confluent.arrow",
    "confluent-by-time.parquet",
    "aiven.json",
    "aiven.parquet",
    "aiven-bare.json",
    "lenses.json",
    "kcat.json",
    "spark.parquet",
    "redpanda.parquet",
    "tableflow.parquet",
    "columns.json",
];

/// Writes a file for each of `segments`, which hold consecutive records of one partition.
pub fn write_archive(folder: &Folder, layout: &str, segments: &[&[Record]]) -> PathBuf {
    let (writer, extension) = layout.split_once('.').unwrap();
    for records in segments {
        let (partition, first) = (records[0].partition, records[0].offset);
        let rows = |row: &dyn Fn(&Record) -> Value| records.iter().map(row).collect_vec();
        let write = |stem: &str, rows: &[Value]| {
            folder.write(&format!("{layout}/{stem}.{extension}"), rows)
        };
        let confluent = |first: usize| format!("orders+{partition}+{first:010}");
        let aiven = format!("orders-{partition}-{first}");
        // Names that say nothing of the order.
        let opaque =
            format!("{:x}", (first * 31 + partition + 1).wrapping_mul(0x9e37_79b9) % 999_983);
        match writer {
            "confluent" => {
                let stem = format!("topics/orders/partition={partition}/{}", confluent(first));
                let key = |r: &Record| {
                    if extension == "json" { json!(r.id) } else { json!({"key": r.id}) }
                };
                write(&format!("{stem}.keys"), &rows(&key));
                write(&stem, &rows(&Record::value));
            }
            "confluent-by-time" => {
                for (period, records) in records.iter().into_group_map_by(|r| r.time / 600_000) {
                    let rows = records
                        .iter()
                        .map(|r| r.flat(json!({"id": r.id, "kafka_offset": r.offset})));
                    write(
                        &format!("period={period}/{}", confluent(records[0].offset)),
                        &rows.collect_vec(),
                    );
                }
            }
            "aiven" => drop(write(
                &aiven,
                &rows(
                    &|r| json!({"key": r.id, "value": r.value(), "offset": r.offset, "timestamp": r.time}),
                ),
            )),
            "aiven-bare" => drop(write(&aiven, &rows(&|r| r.flat(json!({"id": r.id}))))),
            "lenses" => drop(write(
                &format!("orders/{partition}/{first}"),
                &rows(&|r| {
                    let metadata = json!({"topic": "orders", "partition": partition, "offset": r.offset, "timestamp": r.time});
                    json!({"key": r.id, "value": r.value(), "metadata": metadata})
                }),
            )),
            "kcat" => drop(write(&opaque, &rows(&Record::kcat))),
            "spark" => {
                let mut rows = rows(&|r| {
                    json!({
                        "key": r.id, "value": r.value().to_string(), "topic": "orders", "partition": partition,
                        "offset": r.offset, "timestamp": r.time * 1000, "timestampType": 0,
                    })
                });
                rows.reverse();
                folder
                    .write_batch(&format!("{layout}/{opaque}.parquet"), &as_spark(batch_of(&rows)));
            }
            "redpanda" => drop(write(
                &opaque,
                &rows(&|r| {
                    r.flat(json!({
                "redpanda": {"partition": partition, "offset": r.offset, "timestamp": r.time, "key": r.id},
            }))
                }),
            )),
            "tableflow" => drop(write(
                &opaque,
                &rows(&|r| {
                    r.flat(json!({
                "id": r.id, "$$topic": "orders", "$$partition": partition, "$$offset": r.offset, "$$timestamp": r.time,
            }))
                }),
            )),
            _ => drop(write(
                &opaque,
                &rows(&|r| {
                    r.flat(json!({
                        "id": r.id, "partition": partition, "offset": r.offset, "timestamp": r.time,
                    }))
                }),
            )),
        }
    }
    folder.path(layout)
}

fn as_spark(batch: RecordBatch) -> RecordBatch {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, column)| {
        let data_type = match field.name().as_str() {
            "key" | "value" => &DataType::Binary,
            "timestamp" => &DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            _ => field.data_type(),
        };
        (field.name(), cast(column, data_type).unwrap())
    });
    RecordBatch::try_from_iter(columns).unwrap()
}

pub fn segments(partitions: &[Vec<Record>], len: usize) -> Vec<&[Record]> {
    partitions.iter().flat_map(|records| records.chunks(len)).collect()
}

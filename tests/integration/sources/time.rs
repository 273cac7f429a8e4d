//! ROWTIME in each of its forms.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use rowtime::{Error, Reason, Run};
use serde_json::json;

use super::{Folder, START, columns, execute, refused};

const TIMES: &str = "SELECT ROWTIME FROM t EMIT CHANGES;";

fn integers(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

fn timestamps(value: i64, unit: TimeUnit, zone: Option<&str>) -> ArrayRef {
    cast(&integers(&[value]), &DataType::Timestamp(unit, zone.map(Into::into))).unwrap()
}

fn times(folder: &Folder, declaration: &str, batch: RecordBatch) -> Run {
    Run::new(declaration.to_owned() + TIMES).input("t", folder.write_batch("t.parquet", &batch))
}

#[test]
fn the_only_timestamp_column_is_floored_whatever_its_unit_and_zone() {
    let stored = [
        timestamps(START / 1000, TimeUnit::Second, None),
        timestamps(START, TimeUnit::Millisecond, Some("Asia/Tokyo")),
        timestamps(START * 1000 + 999, TimeUnit::Microsecond, Some("UTC")),
        timestamps(START * 1_000_000 + 999_999, TimeUnit::Nanosecond, Some("-05:00")),
    ];
    for seen in stored {
        let batch = columns([("seen", seen)]);
        let ran = execute(Run::new(TIMES).input_batches("t", batch.schema(), vec![batch]));
        assert_eq!(ran.rows, [START.to_string()]);
        assert!(ran.notes().contains("its only TIMESTAMP column"));
    }
}

#[test]
fn a_stated_column_outranks_one_named_rowtime_which_outranks_a_guess() {
    let folder = Folder::new();
    let seen = timestamps(3, TimeUnit::Millisecond, None);
    let batch =
        || columns([("own", integers(&[1])), ("rowtime", integers(&[2])), ("seen", seen.clone())]);
    assert_eq!(execute(times(&folder, "", batch()).time("t", "own", None)).rows, ["1"]);
    assert_eq!(execute(times(&folder, "", batch())).rows, ["2"]);
}

#[test]
fn text_is_read_with_a_java_pattern() {
    let declaration = "CREATE STREAM t (seen STRING) WITH (TIMESTAMP='seen', TIMESTAMP_FORMAT='dd/MM/yyyy HH:mm XXX');";
    let text = StringArray::from(vec!["10/03/2024 01:00 +01:00", "yesterday"]);
    let ran = execute(times(&Folder::new(), declaration, columns([("seen", Arc::new(text))])));
    assert_eq!((ran.dropped(Reason::BadTimestamp), ran.rows), (1, vec![START.to_string()]));
}

#[test]
fn a_stream_with_no_plain_time_lists_the_candidates() {
    let seen = timestamps(3, TimeUnit::Millisecond, None);
    let batch = columns([("sent", seen.clone()), ("received", seen)]);
    let error = refused(times(&Folder::new(), "", batch), &["SENT, RECEIVED", "--time T=SENT"]);
    assert!(matches!(error, Error::Invalid(_)));
}

#[test]
fn integers_in_another_unit_are_refused_until_it_is_stated() {
    let units = [
        (START / 1000, TimeUnit::Second, "TS:s "),
        (START * 1000, TimeUnit::Microsecond, "TS:us "),
        (START * 1_000_000, TimeUnit::Nanosecond, "TS:ns "),
    ];
    let folder = Folder::new();
    for (value, unit, advice) in units {
        for len in [3, 1500] {
            let run = |unit| {
                times(&folder, "", columns([("ts", integers(&vec![value; len]))]))
                    .time("t", "ts", unit)
            };
            refused(run(None), &[advice, "2024-03-10T00:00:00Z"]);
            assert_eq!(execute(run(Some(unit))).rows[0], START.to_string());
            assert_eq!(execute(run(Some(TimeUnit::Millisecond))).rows[0], value.to_string());
        }
    }
    let mixed = times(&folder, "", columns([("rowtime", integers(&[START / 1000, 7]))]));
    assert_eq!(execute(mixed).rows.len(), 2);
}

#[test]
fn times_at_the_limits_are_reported_rows() {
    let batch = columns([("ts", integers(&[i64::MIN, -1, 0, i64::MAX, 5]))]);
    let ran =
        execute(times(&Folder::new(), "", batch.clone()).time("t", "ts", Some(TimeUnit::Second)));
    assert_eq!((ran.dropped(Reason::BadTimestamp), ran.rows.join(" ")), (3, "0 5000".into()));
    let ran = execute(times(&Folder::new(), "", batch).time("t", "ts", None));
    assert_eq!(ran.rows.join(" "), format!("0 {} 5", i64::MAX));
}

#[test]
fn timestamp_type_picks_the_records_own_time() {
    let folder = Folder::new();
    let run = |kind: &str| {
        Run::new(format!(
            "CREATE STREAM t (n INT) WITH (KAFKA_TOPIC='t', TIMESTAMP_TYPE='{kind}'); {TIMES}"
        ))
    };
    let log = json!({"topic": "t", "value": {"n": 1}, "timestamp": 10, "log_append_time": 20});
    let log = folder.write("log.json", &[log]);
    assert_eq!(execute(run("CreateTime").records(&log)).rows, ["10"]);
    assert_eq!(execute(run("LogAppendTime").records(&log)).rows, ["20"]);
    let before = chrono::Utc::now().timestamp_millis();
    assert!(execute(run("ProcessingTime").records(&log)).rows[0].parse::<i64>().unwrap() >= before);

    let plain = folder.write("plain.parquet", &[json!({"n": 1})]);
    refused(run("CreateTime").input("t", plain), &["no record timestamps"]);
    let dump = json!({"partition": 0, "offset": 0, "tstype": "create", "ts": 10, "payload": "{}"});
    let dump = folder.write("dump.json", &[dump]);
    assert_eq!(execute(run("CreateTime").input("t", &dump)).rows, ["10"]);
    refused(run("LogAppendTime").input("t", &dump), &["timestamps are CreateTime"]);
}

//! Archives of a topic, in every layout.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;
use rowtime::{Reason, Run};
use serde_json::json;

use super::topic::{LAYOUTS, ORDERS, Record, arrival_order, partitions, segments, write_archive};
use super::{Folder, execute, refused};

const RECORDS: &str =
    "SELECT id, amount, ROWTIME, ROWPARTITION, ROWOFFSET FROM orders EMIT CHANGES;";

fn records(location: &Path) -> Run {
    Run::new(ORDERS.to_owned() + RECORDS).input("orders", location)
}

fn expected(partitions: &[Vec<Record>]) -> Vec<String> {
    let text =
        |r: &Record| format!("{} {} {} {} {}", r.id, r.amount, r.time, r.partition, r.offset);
    arrival_order(partitions).iter().map(text).collect()
}

/// Makes later names older.
fn reverse_file_times(folder: &Path) {
    let files = glob::glob(&format!("{}/**/*.*", folder.display())).unwrap().map(Result::unwrap);
    for (age, path) in files.filter(|path| path.is_file()).enumerate() {
        let time = SystemTime::now() - Duration::from_secs(age as u64 * 60);
        File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
    }
}

#[test]
fn every_layout_gives_the_records_in_arrival_order() {
    let (folder, topic) = (Folder::new(), partitions(60));
    let mut files = segments(&topic, 7);
    files.reverse();
    for layout in LAYOUTS {
        let location = write_archive(&folder, layout, &files);
        reverse_file_times(&location);
        for (batch_size, threads) in [(8192, 2), (3, 1)] {
            let ran = execute(records(&location).batch_size(batch_size).threads(threads));
            assert_eq!(ran.rows, expected(&topic), "{layout} in batches of {batch_size}");
            assert_eq!((ran.rows_read(), ran.report.dropped.total()), (180, 0), "{layout}");
            assert!(
                ran.notes().contains("of 3 partitions") && !ran.notes().contains("gaps"),
                "{}",
                ran.notes()
            );
        }
    }
}

#[test]
fn archives_plain_files_and_a_record_log_give_the_same_windows() {
    let (folder, topic) = (Folder::new(), partitions(60));
    let script = ORDERS.to_owned()
        + "SELECT id, SUM(amount) FROM orders WINDOW TUMBLING (SIZE 5 MINUTES, GRACE PERIOD 1 MINUTE)
           GROUP BY id EMIT CHANGES;";
    let ordered = arrival_order(&topic);
    let log = ordered
        .iter()
        .map(|r| json!({"topic": "orders", "key": r.id, "value": r.value(), "timestamp": 1}));
    let reference =
        execute(Run::new(&script).records(folder.write("log.json", &log.collect_vec())));
    assert!(reference.dropped(Reason::Late) > 0);

    let flat = ordered.iter().map(|r| r.flat(json!({"id": r.id}))).collect_vec();
    for (part, rows) in flat.chunks(11).enumerate() {
        folder.write(&format!("mixed/part{part}.{}", ["parquet", "json", "arrow"][part % 3]), rows);
    }
    let plain =
        [folder.write("all.parquet", &flat), folder.write("all.json", &flat), folder.path("mixed")];
    let archives = LAYOUTS.map(|layout| write_archive(&folder, layout, &segments(&topic, 25)));
    for location in plain.iter().chain(&archives) {
        let ran = execute(Run::new(&script).input("orders", location));
        assert_eq!(ran.rows, reference.rows, "{}", location.display());
        assert_eq!(ran.report.dropped, reference.report.dropped, "{}", location.display());
    }
}

#[test]
fn repeated_offsets_are_dropped_and_gaps_reported() {
    let (folder, mut topic) = (Folder::new(), partitions(40));
    let whole = topic.clone();
    let mut files = segments(&whole, 10);
    files.retain(|file| (file[0].partition, file[0].offset) != (1, 20));
    files.push(&whole[2][17..24]);
    topic[1].drain(20..30);
    for layout in LAYOUTS.into_iter().filter(|layout| !layout.contains("by-time")) {
        let ran = execute(records(&write_archive(&folder, layout, &files)).batch_size(4));
        assert_eq!(ran.rows, expected(&topic), "{layout}");
        assert_eq!((ran.rows_read(), ran.dropped(Reason::Duplicate)), (117, 7), "{layout}");
        let gap = "10 offsets are missing, first between 19 and 30 of partition 1";
        assert!(ran.notes().contains(gap), "{layout}: {}", ran.notes());
    }
}

#[test]
fn the_records_timestamp_is_rowtime_and_columns_are_inferred() {
    let (folder, topic) = (Folder::new(), partitions(12));
    let expected =
        arrival_order(&topic).iter().map(|r| format!("{} {}", r.amount, r.time)).collect_vec();
    for layout in LAYOUTS.into_iter().filter(|it| !it.contains("confluent") && !it.contains("bare"))
    {
        let location = write_archive(&folder, layout, &segments(&topic, 5));
        let run =
            Run::new("SELECT amount, ROWTIME FROM orders EMIT CHANGES;").input("orders", location);
        assert_eq!(execute(run).rows, expected, "{layout}");
    }
}

#[test]
fn any_other_layout_can_be_mapped() {
    let (folder, topic) = (Folder::new(), partitions(12));
    let rows = topic.concat().into_iter().rev().map(|r| {
        json!({"meta": {"shard": r.partition, "position": r.offset}, "who": r.id, "body": r.value()})
    });
    let rows = rows.collect_vec();
    for name in ["odd.json", "odd.parquet"] {
        let mapping = ["partition=meta.shard", "offset=meta.position", "key=who", "value=body"];
        let run = || {
            mapping
                .iter()
                .fold(records(&folder.write(name, &rows)), |run, it| run.read_option("orders", it))
        };
        assert_eq!(execute(run()).rows, expected(&topic));
        refused(run().read_option("orders", "offset=meta.pos"), &["has no column meta.pos"]);
    }
}

#[test]
fn names_that_only_look_like_offsets_stay_plain() {
    for names in [
        ["sales-2024-01", "sales-2024-02"],
        ["day-2024-01-05", "day-2024-01-07"],
        ["part-0-0", "part-0-1"],
    ] {
        let folder = Folder::new();
        for name in names {
            folder.write(&format!("in/{name}.json"), &[json!({"n": 1}), json!({"n": 2})]);
        }
        let ran = execute(Run::new("SELECT n FROM t EMIT CHANGES;").input("t", folder.path("in")));
        assert_eq!((ran.rows.join(" "), ran.notes()), ("1 2 1 2".into(), String::new()));
    }
}

#[test]
fn tombstones_reach_a_table() {
    let folder = Folder::new();
    let kcat = |offset, key, payload: Option<&str>| json!({"topic": "users", "partition": 0, "offset": offset, "ts": 5, "key": key, "payload": payload});
    let (ann, bo) = (json!({"name": "Ann"}), json!({"name": "Bo"}));
    let dump = [
        kcat(0, "1", Some(&ann.to_string())),
        kcat(1, "2", Some(&bo.to_string())),
        kcat(2, "1", None),
    ];
    folder.write("sink/partition=0/users+0+0000000000.json", &[ann, bo]);
    folder.write("sink/partition=0/users+0+0000000000.keys.json", &[json!(1), json!(2)]);
    folder.write("sink/tombstone/users+0+0000000002.keys.json", &[json!(1)]);
    for location in [folder.write("dump.json", &dump), folder.path("sink")] {
        let script = "CREATE TABLE users (id INT PRIMARY KEY, name STRING);
                      SELECT id, name FROM users EMIT CHANGES;";
        let ran = execute(Run::new(script).input("users", location));
        assert_eq!(ran.rows, ["1 Ann false", "2 Bo false", "1 NULL true"]);
    }
}

#[test]
fn headers_are_read_in_each_writers_shape() {
    let folder = Folder::new();
    let shapes =
        [json!(["a", "1", "b", "2"]), json!({"b": "2"}), json!([{"key": "b", "value": "2"}])];
    let script = "CREATE STREAM t (n INT, b BYTES HEADER('b'));
                  SELECT n, FROM_BYTES(b, 'utf8') FROM t EMIT CHANGES;";
    let row = |headers| json!({"partition": 0, "offset": 0, "ts": 5, "headers": headers, "payload": "{\"n\":7}"});
    let files = shapes.iter().map(|shape| ("t.json", shape)).chain([("t.parquet", &shapes[2])]);
    for (name, shape) in files {
        assert_eq!(
            execute(Run::new(script).input("t", folder.write(name, &[row(shape)]))).rows,
            ["7 2"]
        );
    }
}

#[test]
fn offsets_of_two_topics_are_never_mixed() {
    let (folder, topic) = (Folder::new(), partitions(4));
    let mut rows = topic.concat().iter().map(Record::kcat).collect_vec();
    rows.insert(
        1,
        json!({"topic": "audit", "partition": 0, "offset": 1, "ts": 1, "payload": "{}"}),
    );
    let dump = folder.write("dump.json", &rows);
    refused(records(&dump), &["audit, orders", "--read ORDERS=topic="]);
    assert_eq!(
        execute(records(&dump).read_option("orders", "topic=orders")).rows,
        expected(&topic)
    );

    let sink = write_archive(&folder, "confluent.json", &segments(&topic, 4));
    folder.write(
        "confluent.json/topics/audit/partition=0/audit+0+0000000000.json",
        &[json!({"n": 1})],
    );
    assert_eq!(execute(records(&sink)).rows, expected(&topic));
}

#[test]
fn a_row_out_of_offset_order_is_not_taken_for_a_repeat() {
    let (folder, mut topic) = (Folder::new(), partitions(6));
    topic[0].swap(2, 4);
    let location = write_archive(&folder, "aiven.json", &segments(&topic, 6));
    refused(records(&location), &["offset 3 of partition 0 comes after offset 4"]);
}

#[test]
fn empty_files_hold_no_records_and_hide_no_layout() {
    let (folder, topic) = (Folder::new(), partitions(4));
    let script = "CREATE STREAM orders (amount BIGINT); SELECT ROWTIME FROM orders EMIT CHANGES;";
    let times = || execute(Run::new(script).input("orders", folder.path("dumps"))).rows;
    folder.write("dumps/day=1/dump.json", &[]);
    assert_eq!(times(), [""; 0]);
    folder.write("dumps/day=2/dump.json", &topic.concat().iter().map(Record::kcat).collect_vec());
    assert_eq!(times(), arrival_order(&topic).iter().map(|r| r.time.to_string()).collect_vec());
}

#[test]
fn keys_may_be_bare_avro_values() {
    // The length of each part is doubled, by Avro's zigzag encoding.
    let container = |schema: &str, rows: &[u8]| {
        let sized = |bytes: &[u8]| [&[2 * bytes.len() as u8], bytes].concat();
        let entry = [sized(b"avro.schema"), sized(schema.as_bytes())].concat();
        [b"Obj\x01\x02", &entry[..], &[0], &[7; 16], &[4], &sized(rows), &[7; 16]].concat()
    };
    let cases = [
        (r#""string""#, &b"\x02a\x02b"[..], ["a 1", "b 2"]),
        (r#"["null","string"]"#, b"\x02\x02a\x00", ["a 1", "NULL 2"]),
    ];
    for (schema, keys, expected) in cases {
        let folder = Folder::new();
        folder.write("t/t+0+0000000000.parquet", &[json!({"n": 1}), json!({"n": 2})]);
        fs::write(folder.path("t/t+0+0000000000.keys.avro"), container(schema, keys)).unwrap();
        let script = "CREATE STREAM t (k STRING KEY, n INT); SELECT k, n FROM t EMIT CHANGES;";
        assert_eq!(execute(Run::new(script).input("t", folder.path("t"))).rows, expected);
    }
}

#[test]
fn aivens_csv_is_read_once_its_columns_are_named() {
    let (folder, topic) = (Folder::new(), partitions(12));
    for records in segments(&topic, 5) {
        let line = |r: &Record| {
            let (key, value) = (STANDARD.encode(&r.id), STANDARD.encode(r.value().to_string()));
            format!("{key},{},{value}\n", r.offset)
        };
        let name = format!("in/orders-{}-{}", records[0].partition, records[0].offset);
        fs::write(folder.path(&name), records.iter().map(line).join("")).unwrap();
    }
    let named = |run: Run| run.read_option("orders", "columns=key,offset,value");
    assert_eq!(execute(named(records(&folder.path("in")))).rows, expected(&topic));
    let undeclared = Run::new("SELECT amount FROM orders EMIT CHANGES;");
    let run = named(undeclared.input("orders", folder.path("in")).time("orders", "ts", None));
    assert_eq!(
        execute(run).rows,
        arrival_order(&topic).iter().map(|r| r.amount.to_string()).collect_vec()
    );
}

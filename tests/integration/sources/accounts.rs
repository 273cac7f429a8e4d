//! Every row is used, or reported with a reason.

use std::fs;

use itertools::Itertools;
use rowtime::{Reason, Run};
use serde_json::{Value, json};

use super::{Folder, attempt, execute, refused};

const COUNTS: &str = "CREATE STREAM t (who STRING, n INT, ts BIGINT, note STRING) WITH (TIMESTAMP='ts');
    SELECT who, SUM(n) FROM t WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY who EMIT CHANGES;";

#[test]
fn each_dropped_row_has_its_place_reason_and_contents() {
    let folder = Folder::new();
    let row = |who: Option<&str>, n: i64, ts: i64, note| json!({"who": who, "n": n, "ts": ts, "note": note});
    let rows = [
        row(Some("a"), 1, 5000, "used"),
        row(Some("a"), 1, 10, "late"),
        row(None, 1, 5000, "null_key"),
        row(Some("a"), 1, -3, "bad_timestamp"),
        row(Some("a"), 1 << 40, 5000, "malformed"),
    ];
    for (name, unit, batch_size) in
        [("t.parquet", "row", 8192), ("t.parquet", "row", 1), ("t.json", "line", 2)]
    {
        let (path, dropped) = (folder.write(name, &rows), folder.path("dropped.jsonl"));
        let ran =
            execute(Run::new(COUNTS).input("t", &path).dropped(&dropped).batch_size(batch_size));
        assert_eq!((ran.rows_read(), ran.rows.len(), ran.report.dropped.total()), (5, 1, 4));
        let text = fs::read_to_string(dropped).unwrap();
        let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let lines = lines.sorted_by_key(|line| line["position"].to_string()).collect_vec();
        assert_eq!(lines.len(), 4);
        for ((line, row), number) in lines.iter().zip(&rows[1..]).zip(2..) {
            assert_eq!(line["position"], format!("{} {unit} {number}", path.display()));
            assert_eq!((&line["source"], &line["reason"]), (&json!("T"), &row["note"]));
            let mut cells = line["row"].as_object().unwrap().iter();
            assert!(
                cells.any(|(name, it)| name.eq_ignore_ascii_case("note") && *it == row["note"])
            );
        }
    }
}

#[test]
fn a_run_fails_when_over_a_thousand_rows_and_half_are_unreadable() {
    let folder = Folder::new();
    let run = |good: usize, bad: usize| {
        let row = |ts: i64| json!({"who": "a", "n": 1, "ts": ts});
        let rows = [vec![row(1); good], vec![row(-1); bad]].concat();
        Run::new(COUNTS).input("t", folder.write("t.parquet", &rows))
    };
    assert_eq!(execute(run(1, 1000)).dropped(Reason::BadTimestamp), 1000);
    assert!(attempt(run(1001, 1001)).is_ok());
    refused(
        run(1000, 1001),
        &["1001 of the 2001 rows of T", "t.parquet row 1001: TS is before 1970"],
    );
    refused(run(0, 2), &["2 of the 2 rows of T"]);
}

#[test]
fn missing_and_truncated_files_are_named() {
    let folder = Folder::new();
    refused(Run::new(COUNTS), &["T has no input", "--input T=FILE"]);
    refused(Run::new(COUNTS).input("t", folder.path("gone.parquet")), &["gone.parquet"]);
    let row = [json!({"who": "a", "n": 1, "ts": 1})];
    folder.write("in/1.parquet", &row);
    let path = folder.write("in/2.parquet", &row);
    fs::write(&path, &fs::read(&path).unwrap()[..100]).unwrap();
    refused(Run::new(COUNTS).input("t", folder.path("in")), &["2.parquet", "truncated"]);
}

//! The order of plain files, and the merge of sources.

use itertools::Itertools;
use rowtime::{Reason, Run};
use serde_json::{Value, json};

use super::{Folder, HOUR, START, attempt, batch_of, execute, refused};

const COUNTS: &str = "CREATE STREAM t (who INT, ts BIGINT) WITH (TIMESTAMP='ts');
    SELECT who, COUNT(*) FROM t WINDOW TUMBLING (SIZE 1 HOUR, GRACE PERIOD 1 MINUTE) GROUP BY who EMIT FINAL;";

/// A minute apart.
fn visits(len: i64) -> Vec<Value> {
    (0..len).map(|n| json!({"who": n % 5, "ts": START + n * 60_000})).collect()
}

#[test]
fn a_file_sorted_by_customer_is_refused_until_its_order_is_stated() {
    let (folder, mut rows) = (Folder::new(), visits(2000));
    let in_order = execute(Run::new(COUNTS).input("t", folder.write("a.parquet", &rows)));
    rows.sort_by_key(|row| row["who"].as_i64());
    let path = folder.write("b.parquet", &rows);
    let run = || Run::new(COUNTS).input("t", &path);
    let error = refused(
        run(),
        &["of the 2000 rows of T", "b.parquet row 401", "--order-by T=TS", "--order-by T=file"],
    );
    assert!(!error.to_string().contains("far-future"));
    assert_eq!(execute(run().order_by("t", "ts")).rows, in_order.rows);
    assert!(execute(run().order_by("t", "file")).dropped(Reason::Late) > 1500);
    assert!(execute(run().grace_ms(60_000)).dropped(Reason::Late) > 1500);
}

#[test]
fn a_thousand_late_rows_are_tolerated() {
    for (late, is_refused) in [(1000, false), (1001, true)] {
        let mut rows = visits(3000);
        rows.extend(vec![rows[0].clone(); late]);
        let run =
            Run::new(COUNTS).input_batches("t", batch_of(&rows).schema(), vec![batch_of(&rows)]);
        assert_eq!(attempt(run).is_err(), is_refused);
    }
}

#[test]
fn a_far_future_row_is_named_wherever_it_is() {
    for (row, batch_size) in [(0, 8192), (99, 100), (100, 100), (700, 1)] {
        let (folder, mut rows) = (Folder::new(), visits(2000));
        rows[row]["ts"] = json!(4_102_444_800_000_i64);
        let path = folder.write("t.parquet", &rows);
        let run = || Run::new(COUNTS).input("t", &path).batch_size(batch_size);
        let named = format!("t.parquet row {} has the far-future time 2100-01-01", row + 1);
        refused(run(), &[&named]);
        assert!(execute(run().order_by("t", "file")).notes().contains(&named));
    }
}

#[test]
fn rows_a_day_behind_count_in_a_join_with_a_timed_table() {
    let (folder, mut rows) = (Folder::new(), visits(6000));
    rows.reverse();
    let run = |table_time: &str| {
        let script = format!(
            "CREATE STREAM t (who INT, ts BIGINT) WITH (TIMESTAMP='ts');
             CREATE TABLE people (id INT PRIMARY KEY, since BIGINT) {table_time};
             SELECT who FROM t JOIN people ON who = id EMIT CHANGES;"
        );
        let people = folder.write("people.parquet", &[json!({"id": 1, "since": START - HOUR})]);
        Run::new(script).input("t", folder.write("t.parquet", &rows)).input("people", people)
    };
    refused(run("WITH (TIMESTAMP='since')"), &["of the 6000 rows of T", "--order-by"]);
    assert_eq!(execute(run("")).rows.len(), 1200);
}

#[test]
fn the_sort_is_stable_and_spills() {
    let folder = Folder::new();
    let rows = (0..9000)
        .map(|n| json!({"n": n, "rank": n * 7 % 13, "name": format!("{:02}", n * 7 % 13)}));
    let path = folder.write("t.parquet", &rows.collect_vec());
    let expected = (0..9000).sorted_by_key(|n| n * 7 % 13).map(|n| n.to_string()).collect_vec();
    for (column, limit) in [("rank", 1 << 30), ("RANK", 200_000), ("name", 200_000)] {
        let run =
            Run::new("CREATE STREAM t (n INT); SELECT n FROM t EMIT CHANGES;").input("t", &path);
        assert_eq!(execute(run.order_by("t", column).memory_limit(limit)).rows, expected);
    }
    let run = || Run::new("SELECT n FROM t EMIT CHANGES;").input("t", &path);
    refused(run().order_by("t", "rnak"), &["has no column rnak", "Did you mean rank?"]);
    refused(run().order_by("u", "rank"), &["--order-by names u", "T"]);
}

#[test]
fn sources_merge_by_smallest_head_and_a_log_keeps_its_own_order() {
    let folder = Folder::new();
    let script = "CREATE STREAM a (n INT) WITH (KAFKA_TOPIC='a'); CREATE STREAM b (n INT) WITH (KAFKA_TOPIC='b');
        CREATE STREAM c (n INT) WITH (KAFKA_TOPIC='c');
        INSERT INTO c (ROWTIME, n) VALUES (90, 0);
        CREATE STREAM merged AS SELECT n FROM a; INSERT INTO merged SELECT n FROM b; INSERT INTO merged SELECT n FROM c;
        SELECT n FROM merged EMIT CHANGES;";
    let record = |topic, n, time| json!({"topic": topic, "value": {"n": n}, "timestamp": time});
    let log = [record("b", 2, 20), record("a", 3, 10), record("b", 4, 30), record("a", 7, 50)];
    let file =
        [(1, 15), (5, 30), (6, 5), (8, 60)].map(|(n, time)| json!({"n": n, "ROWTIME": time}));
    for batch_size in [1, 2, 8192] {
        let run = Run::new(script)
            .records(folder.write("log.json", &log))
            .input("c", folder.write("c.parquet", &file));
        assert_eq!(execute(run.batch_size(batch_size)).rows.join(" "), "0 1 2 3 4 5 6 7 8");
    }
}

#[test]
fn a_table_wins_a_tie_with_a_stream() {
    let folder = Folder::new();
    let script = "CREATE STREAM s (id INT); CREATE TABLE t (id INT PRIMARY KEY, v INT);
        SELECT v FROM s LEFT JOIN t ON s.id = t.id EMIT CHANGES;";
    let stream = [5, 10, 20].map(|time| json!({"id": 1, "rowtime": time}));
    let table = [(1, 10), (2, 21)].map(|(v, time)| json!({"id": 1, "v": v, "rowtime": time}));
    let run = Run::new(script)
        .input("s", folder.write("s.parquet", &stream))
        .input("t", folder.write("t.parquet", &table));
    assert_eq!(execute(run).rows, ["NULL", "1", "1"]);
}

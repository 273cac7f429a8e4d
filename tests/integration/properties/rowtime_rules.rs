//! The ROWTIME of a join's result, on examples small enough to check by eye.

use super::engine::{Query, Tuning};
use super::input::Keys;
use crate::model::Record;

const KEYS: Keys = Keys::Int;
const A: usize = 0;
const B: usize = 1;

/// One column of RESULT, when records of one key arrive from these sources at these times.
fn column(name: &str, script: String, arrivals: &[(usize, i64)]) -> Vec<i64> {
    let record = |(id, &(source, time))| Record {
        id,
        source,
        time,
        key: Some(1),
        value: Some(1),
        tombstone: false,
    };
    let records: Vec<_> = arrivals.iter().enumerate().map(record).collect();
    let query = Query::new(script, KEYS, [name]);
    let (rows, _) =
        query.run(&query.input(&records), Tuning { batch_size: 8192, threads: 1 }).unwrap();
    rows.iter().map(|row| row[0].parse().unwrap()).collect()
}

fn streams(query: &str) -> String {
    KEYS.stream(A) + &KEYS.stream(B) + query
}

fn stream_and_table(join: &str) -> String {
    let select = "CREATE STREAM RESULT AS SELECT A.K, B.ROWTIME AS VERSION FROM A";
    format!("{}{}{select} {join} ON A.K = B.K;", KEYS.stream(A), KEYS.table(B))
}

fn tables(on: &str) -> String {
    let select = "CREATE TABLE RESULT AS SELECT A.K, B.ID FROM A JOIN B";
    format!("{}{}{select} ON {on};", KEYS.table(A), KEYS.table(B))
}

#[test]
fn stream_stream_row_has_the_later_time() {
    let script = streams(
        "CREATE STREAM RESULT AS SELECT A.K, B.ID FROM A JOIN B WITHIN 1 SECOND ON A.K = B.K;",
    );
    assert_eq!(column("ROWTIME", script, &[(A, 20), (B, 10), (B, 30)]), [20, 30]);
}

#[test]
fn padded_row_keeps_its_own_time_however_late_it_leaves() {
    let script = streams(
        "CREATE STREAM RESULT AS SELECT A.K, B.ID FROM A
         LEFT JOIN B WITHIN 1 SECOND GRACE PERIOD 1 SECOND ON A.K = B.K;",
    );
    assert_eq!(column("ROWTIME", script, &[(A, 20), (B, 9000)]), [20]);
}

#[test]
fn stream_table_row_has_the_time_of_the_stream() {
    assert_eq!(
        column("ROWTIME", stream_and_table("JOIN B"), &[(B, 50), (A, 20), (A, 60)]),
        [20, 60]
    );
}

#[test]
fn temporal_join_sees_the_version_valid_at_the_time_of_the_stream() {
    let arrivals = [(B, 0), (A, 10), (B, 30), (A, 40), (A, 20)];
    let temporal = || stream_and_table("JOIN B FOR SYSTEM_TIME AS OF A.ROWTIME");
    assert_eq!(column("VERSION", stream_and_table("JOIN B"), &arrivals), [0, 30, 30]);
    assert_eq!(column("VERSION", temporal(), &arrivals), [0, 30, 0]);
    assert_eq!(column("ROWTIME", temporal(), &arrivals), [10, 40, 20]);
}

#[test]
fn table_table_row_has_the_later_time_which_can_fall() {
    assert_eq!(column("ROWTIME", tables("A.K = B.K"), &[(A, 50), (B, 20), (A, 10)]), [50, 20]);
}

#[test]
fn foreign_key_row_caused_by_the_right_table_has_that_time_alone() {
    assert_eq!(column("ROWTIME", tables("A.F = B.K"), &[(B, 50), (A, 20), (B, 10)]), [50, 10]);
}

#[test]
fn time_of_a_joined_row_picks_its_window() {
    let script = streams(
        "CREATE TABLE RESULT AS SELECT A.K, COUNT(*) FROM A JOIN B WITHIN 1 SECOND ON A.K = B.K
         WINDOW TUMBLING (SIZE 100 MILLISECONDS) GROUP BY A.K;",
    );
    assert_eq!(column("WINDOWSTART", script, &[(A, 120), (B, 10), (B, 230)]), [100, 200]);
}

//! Plans of large scripts, and what a plan leaves out.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use itertools::Itertools;
use rowtime::{Contents, Error, Outcome, Output, Run};

/// A run over the stream `s`, whose column `v` counts from 0 and is its ROWTIME too.
fn over_rows(rows: i64, script: &str) -> Run {
    let values: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows));
    let batch = RecordBatch::try_from_iter([("v", values)]).unwrap();
    let run = Run::new(script).input_batches("s", batch.schema(), vec![batch]);
    run.time("s", "v", None).output(Output::memory())
}

fn first_column(outcome: &Outcome) -> Vec<i64> {
    let columns = outcome.results[0].batches.iter().map(|batch| batch.column(0));
    columns.flat_map(|column| column.as_primitive::<Int64Type>().values().to_vec()).collect()
}

/// `length` queries, each made by `query` from the name of the one before.
fn chain(kind: &str, length: usize, query: impl Fn(&str) -> String) -> String {
    let link = |n: usize| format!("CREATE {kind} q{n} AS {};\n", query(&format!("q{}", n - 1)));
    (1..=length).map(link).collect()
}

#[test]
fn expression_nested_ten_thousand_deep_is_refused() {
    let nestings = [("(", ")"), ("ABS(", ")"), ("- ", ""), ("1 + ", ""), ("ARRAY[", "]")];
    for (open, close) in nestings {
        let (open, close) = (open.repeat(10_000), close.repeat(10_000));
        let refusal = over_rows(1, &format!("SELECT {open}v{close} FROM s;")).execute();
        assert!(matches!(refusal, Err(Error::Invalid(message)) if message.contains("128")));
    }
}

#[test]
fn in_list_of_ten_thousand_values_works() {
    let list = (0..10_000).map(|n| n * 7).join(", ");
    let outcome = over_rows(20, &format!("SELECT v FROM s WHERE v IN ({list});")).execute();
    assert_eq!(first_column(&outcome.unwrap()), [0, 7, 14]);
}

#[test]
fn chain_of_five_hundred_streams_works() {
    let links = chain("STREAM", 500, |from| format!("SELECT v + 1 AS v FROM {from} WHERE v >= 0"));
    let outcome = over_rows(3, &format!("CREATE STREAM q0 AS SELECT * FROM s; {links}")).execute();
    assert_eq!(first_column(&outcome.unwrap()), [500, 501, 502]);
}

#[test]
fn chain_of_five_hundred_aggregates_works() {
    let first = "CREATE TABLE q0 AS SELECT COUNT(*) AS n, v % 2 AS k FROM s GROUP BY v % 2;";
    let links = chain("TABLE", 500, |from| format!("SELECT SUM(n) AS n, k FROM {from} GROUP BY k"));
    let outcome = over_rows(5, &format!("{first}{links}")).execute();
    assert_eq!(first_column(&outcome.unwrap()), [3, 2]);
}

#[test]
fn five_hundred_queries_write_one_stream() {
    let inserts = (1..500).map(|n| format!("INSERT INTO t SELECT v + {n} AS v FROM s;")).join("\n");
    let outcome = over_rows(1, &format!("CREATE STREAM t AS SELECT v FROM s; {inserts}")).execute();
    assert_eq!(first_column(&outcome.unwrap()), Vec::from_iter(0..500));
}

#[test]
fn longest_chain_runs_and_a_longer_one_is_refused() {
    let script = |length| {
        let links =
            chain("STREAM", length, |from| format!("SELECT v + 1 AS v FROM {from} WHERE v >= 0"));
        format!("CREATE STREAM q0 AS SELECT * FROM s; {links}")
    };
    assert_eq!(first_column(&over_rows(1, &script(2_000)).execute().unwrap()), [2_000]);
    let refusal = over_rows(1, &script(3_000)).execute();
    assert!(
        matches!(refusal, Err(Error::Invalid(message)) if message.contains("steps from its sources"))
    );
}

#[test]
fn final_contents_come_straight_from_the_aggregate() {
    let script = "CREATE TABLE unused AS SELECT v, COUNT(*) AS n FROM s GROUP BY v;
                  CREATE STREAM renamed AS SELECT v AS w FROM s;
                  CREATE TABLE t AS SELECT COUNT(*) AS n, w FROM renamed WINDOW SESSION (1 SECOND) GROUP BY w;";
    let report = over_rows(3, script).execute().unwrap().report;
    let kinds = report.operators.iter().map(|operator| &operator.kind).collect_vec();
    assert_eq!(kinds, ["SessionAggregateExec", "ProjectExec"]);
}

#[test]
fn exploded_array_is_not_copied_for_each_of_its_values() {
    let script = "CREATE STREAM lists AS SELECT GENERATE_SERIES(v + 1, 500000) AS list FROM s;
                  CREATE STREAM items AS SELECT EXPLODE(list) AS item FROM lists;
                  SELECT SUM(item) AS total FROM items EMIT CHANGES;";
    let outcome = over_rows(1, script).emit(Contents::Table).execute();
    assert_eq!(first_column(&outcome.unwrap()), [125_000_250_000]);
}

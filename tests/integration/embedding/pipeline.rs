//! The push API.

use arrow::array::record_batch;
use rowtime::{Collected, Reason};

use super::*;

fn each(results: &[Collected]) -> Vec<Vec<String>> {
    results.iter().map(|result| lines(&result.batches)).collect()
}

#[test]
fn any_cut_into_batches_gives_the_rows_of_a_run() {
    let all = events(300, 1);
    for size in [1, 7, 300] {
        let mut pipeline = timed(COUNTS).schema("events", all.schema()).start().unwrap();
        let mut given = Vec::new();
        for batch in pieces(&all, size) {
            given.extend(lines(&pipeline.push("Events", &batch).unwrap()[0].batches));
        }
        let outcome = pipeline.finish().unwrap();
        assert_eq!(outcome.results[0].rows(), 0);
        assert_eq!(given, replayed(COUNTS, &all));
        assert_eq!(outcome.report.dropped[Reason::Late], 300 - given.len() as u64);
    }
}

const ENRICHED: &str = "
    CREATE TABLE tiers (id BIGINT PRIMARY KEY, tier STRING) WITH (KAFKA_TOPIC='accounts');
    CREATE STREAM payments (id BIGINT, amount BIGINT);
    INSERT INTO tiers VALUES (1, 'new');
    CREATE STREAM enriched AS SELECT p.id AS id, tier, amount FROM payments p JOIN tiers t ON p.id = t.id;
    CREATE TABLE totals AS SELECT tier, SUM(amount) AS total FROM enriched GROUP BY tier;";

fn payment(amount: i64) -> RecordBatch {
    record_batch!(("amount", Int64, [amount]), ("ID", Int32, [1])).unwrap()
}

#[test]
fn calls_decide_the_order_of_a_joins_inputs() {
    let mut pipeline = Script::new(ENRICHED).result("totals").result("enriched").start().unwrap();
    assert_eq!(
        each(&pipeline.push("payments", &payment(5)).unwrap()),
        [["new 5 0"], ["1 new 5 0"]]
    );
    let promotion = record_batch!(("id", Int64, [1]), ("tier", Utf8, ["gold"])).unwrap();
    assert!(each(&pipeline.push("accounts", &promotion).unwrap()).concat().is_empty());
    assert_eq!(
        each(&pipeline.push("payments", &payment(7)).unwrap()),
        [["gold 7 0"], ["1 gold 7 0"]]
    );
    assert_eq!(pipeline.report().sources["PAYMENTS"].rows, 2);
}

#[test]
fn sources_of_one_topic_take_each_row_in_turn() {
    let sql = "CREATE STREAM s (k STRING KEY, v BIGINT) WITH (KAFKA_TOPIC='both');
               CREATE TABLE t (k STRING PRIMARY KEY, v BIGINT) WITH (KAFKA_TOPIC='both');
               SELECT s.v AS a, t.v AS b FROM s JOIN t ON s.k = t.k EMIT CHANGES;";
    let batch = record_batch!(("k", Utf8, ["a", "a"]), ("v", Int64, [1, 2])).unwrap();
    let results = Script::new(sql).start().unwrap().push("both", &batch).unwrap();
    assert_eq!(each(&results), [["1 1", "2 2"]]);
}

#[test]
fn wrong_batch_changes_nothing_but_a_failed_operator_ends_the_pipeline() {
    let mut pipeline = Script::new(ENRICHED).start().unwrap();
    let mut refusal =
        |name, batch: &RecordBatch| pipeline.push(name, batch).unwrap_err().to_string();
    assert!(refusal("paymnts", &payment(1)).contains("do not read paymnts"));
    assert!(refusal("payments", &payment(1).project(&[1]).unwrap()).contains("no column AMOUNT"));
    assert_eq!(each(&pipeline.push("payments", &payment(2)).unwrap()), [["new 2 0"]]);
    assert!(pipeline.push("payments", &payment(1).project(&[1]).unwrap()).is_err());
    assert!(pipeline.push("payments", &payment(i64::MAX)).is_err());
    assert!(pipeline.finish().unwrap_err().to_string().contains("has failed"));
}

#[test]
fn work_is_done_on_the_callers_thread() {
    use datafusion::logical_expr::{ColumnarValue, Volatility};
    let (all, caller) = (events(20_000, 2), std::thread::current().id());
    let here = move |arguments: &[ColumnarValue]| {
        assert_eq!(std::thread::current().id(), caller);
        Ok(arguments[0].clone())
    };
    let bigint = arrow::datatypes::DataType::Int64;
    let here =
        create_udf("here", vec![bigint.clone()], bigint, Volatility::Volatile, Arc::new(here));
    let sql = "SELECT a.seq FROM events a JOIN events b WITHIN 1 SECOND
               ON a.seq = b.seq AND here(a.ts) = b.ts + 0 * a.seq EMIT CHANGES;";
    let mut pipeline = timed(sql).schema("events", all.schema()).udf(here).start().unwrap();
    assert_eq!(pipeline.push("events", &all).unwrap()[0].rows(), 20_000);
}

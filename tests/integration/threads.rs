//! Expressions that are evaluated on several threads at once.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use rowtime::{Output, Run};

const ROWS: i64 = 3000;

/// Every seventh `text` is no number, and each of those differently.
fn events() -> RecordBatch {
    let text = |row: i64| Some(if row % 7 == 3 { format!("x{row}") } else { row.to_string() });
    let columns: [(_, ArrayRef); 2] = [
        ("ts", Arc::new(Int64Array::from_iter_values(0..ROWS))),
        ("text", Arc::new((0..ROWS).map(text).collect::<StringArray>())),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// The rows, the number of failures, and each operator's first.
fn outcome(sql: &str, threads: usize) -> (RecordBatch, u64, Vec<String>) {
    let run = Run::new(sql).input_batches("events", events().schema(), vec![events()]);
    let run = run.time("events", "ts", None).output(Output::memory());
    let outcome = run.batch_size(16).threads(threads).execute().unwrap();
    let (batches, report) = (&outcome.results[0].batches, outcome.report);
    let failures = report.operators.into_iter().filter_map(|operator| operator.first_failure);
    let rows = concat_batches(batches[0].schema_ref(), batches).unwrap();
    (rows, report.failed_expressions, failures.collect())
}

#[test]
fn rows_and_failures_are_the_same_on_any_threads() {
    let (number, kept) = ("CAST(TRIM(text) AS INT)", "LEN(REPLACE(text, '0', '')) > 0");
    let failing = (0..ROWS).filter(|row| row % 7 == 3).count() as u64;
    for (sql, rows) in [
        (format!("SELECT {number} FROM events WHERE {kept} EMIT CHANGES;"), ROWS - 1),
        (
            format!(
                "SELECT SUM({number}) FROM events WINDOW TUMBLING (SIZE 1 SECOND) WHERE {kept}
                 GROUP BY 1 EMIT FINAL;"
            ),
            3,
        ),
    ] {
        let alone = outcome(&sql, 1);
        assert_eq!((alone.0.num_rows() as i64, alone.1), (rows, failing), "{sql}");
        assert!(alone.2[0].contains("x3'"), "{:?}", alone.2);
        for threads in [2, 12] {
            assert_eq!(outcome(&sql, threads), alone, "{sql} on {threads} threads");
        }
    }
}

//! A service that feeds a script by hand, with no session, runtime or thread.
//!
//! `cargo run --example push_batches`

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::util::pretty::print_batches;
use rowtime::{Reason, Result, Script};

const SCRIPT: &str = "
    CREATE STREAM logins (ts BIGINT, account STRING)
        WITH (KAFKA_TOPIC='logins', VALUE_FORMAT='JSON', TIMESTAMP='ts');
    SELECT account, COUNT(*) AS attempts FROM logins
    WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 2 SECONDS) GROUP BY account EMIT FINAL;";

fn logins(rows: &[(i64, &str)]) -> Result<RecordBatch> {
    let times: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)));
    let accounts = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1)));
    Ok(RecordBatch::try_from_iter([("ts", times), ("account", accounts)])?)
}

fn main() -> Result<()> {
    let mut pipeline = Script::new(SCRIPT).start()?;
    for arrivals in [[(1_000, "ann"), (4_000, "ann")], [(12_000, "bo"), (9_000, "ann")]] {
        let batch = logins(&arrivals)?;
        let results = pipeline.push("logins", &batch)?;
        println!("{} rows in, {} out", batch.num_rows(), results[0].rows());
        print_batches(&results[0].batches)?;
    }
    let outcome = pipeline.finish()?;
    println!("At the end, with {} late:", outcome.report.dropped[Reason::Late]);
    Ok(print_batches(&outcome.results[0].batches)?)
}

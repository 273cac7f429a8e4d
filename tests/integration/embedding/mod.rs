//! rowtime inside a DataFusion session, and fed by hand.

#[cfg(feature = "cli")]
mod agreement;
mod frames;
mod order;
mod pipeline;
mod saving;
mod session;
mod unbounded;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
// `record_batch!` expects this name.
use arrow::datatypes as arrow_schema;
use arrow::util::display::array_value_to_string;
use datafusion::prelude::*;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rowtime::{Output, Run, Script};

/// Depends on the order of every row, and finds some late.
const COUNTS: &str = "SELECT k, COUNT(*) AS n, LATEST_BY_OFFSET(seq) AS latest FROM events
    WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 100 MILLISECONDS) GROUP BY k EMIT CHANGES;";

/// A session that splits and shuffles whatever it may.
fn hostile() -> SessionContext {
    let config = SessionConfig::new()
        .with_target_partitions(16)
        .with_batch_size(37)
        .set_usize("datafusion.optimizer.repartition_file_min_size", 1)
        .set_bool("datafusion.execution.split_file_groups_by_statistics", true)
        .set_bool("datafusion.execution.parquet.pushdown_filters", true);
    SessionContext::new_with_config(config)
}

/// `seq` counts the rows. `ts` is up to half a second out of order, and often ties.
fn events(rows: i64, seed: u64) -> RecordBatch {
    let mut random = StdRng::seed_from_u64(seed);
    let times: Int64Array =
        (0..rows).map(|row| (row + random.random_range(0..25)) / 2 * 40).collect();
    let keys: StringArray =
        (0..rows).map(|_| Some(format!("k{}", random.random_range(0..7)))).collect();
    let values: Float64Array = (0..rows).map(|_| random.random::<f64>()).collect();
    let columns: [(_, ArrayRef); 4] = [
        ("seq", Arc::new(Int64Array::from_iter_values(0..rows))),
        ("ts", Arc::new(times)),
        ("k", Arc::new(keys)),
        ("v", Arc::new(values)),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn pieces(batch: &RecordBatch, rows: usize) -> Vec<RecordBatch> {
    let starts = (0..batch.num_rows()).step_by(rows);
    starts.map(|start| batch.slice(start, rows.min(batch.num_rows() - start))).collect()
}

/// Files named `part-0` to `part-N`, whose natural order is not their alphabetical one.
fn write_parquet(folder: &std::path::Path, batches: &[RecordBatch]) {
    std::fs::create_dir_all(folder).unwrap();
    for (index, batch) in batches.iter().enumerate() {
        let file = std::fs::File::create(folder.join(format!("part-{index}.parquet"))).unwrap();
        let properties = parquet::file::properties::WriterProperties::builder();
        let properties = properties.set_max_row_group_row_count(Some(20)).build();
        let mut writer =
            parquet::arrow::ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
        writer.write(batch).unwrap();
        writer.close().unwrap();
    }
}

fn timed(sql: &str) -> Script {
    Script::new(sql).time("events", "ts", None)
}

/// What the engine gives with no DataFusion session in sight.
fn replayed(sql: &str, batch: &RecordBatch) -> Vec<String> {
    let run = Run::new(sql).input_batches("events", batch.schema(), vec![batch.clone()]);
    let outcome = run.time("events", "ts", None).output(Output::memory()).execute().unwrap();
    lines(&outcome.results[0].batches)
}

fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let line = |batch: &RecordBatch, row| {
        let cell = |column: &ArrayRef| match column.is_null(row) {
            true => "NULL".into(),
            false => array_value_to_string(column, row).unwrap(),
        };
        batch.columns().iter().map(cell).join(" ")
    };
    batches
        .iter()
        .flat_map(|batch| (0..batch.num_rows()).map(move |row| line(batch, row)))
        .collect()
}

async fn rows(frame: DataFrame) -> Vec<String> {
    lines(&frame.collect().await.unwrap())
}

async fn sorted_rows(frame: DataFrame) -> Vec<String> {
    rows(frame).await.into_iter().sorted().collect()
}

/// The message of the first step that fails.
async fn refusal(frame: datafusion::error::Result<DataFrame>) -> String {
    match frame {
        Ok(frame) => frame.collect().await.unwrap_err().to_string(),
        Err(error) => error.to_string(),
    }
}

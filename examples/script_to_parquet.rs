//! Runs a script in a DataFusion session and writes its result with DataFusion's Parquet writer.
//! Timed beside `rowtime run`, it shows what embedding costs.
//!
//! `cargo run --release --example script_to_parquet SCRIPT.sql OUT.parquet NAME=FILE.parquet…`
//!
//! `DATAFUSION_*` variables configure the session, as in `DATAFUSION_EXECUTION_BATCH_SIZE=4096`.

use datafusion::common::{DFSchema, plan_datafusion_err, plan_err};
use datafusion::config::TableParquetOptions;
use datafusion::dataframe::DataFrameWriteOptions;
use datafusion::error::Result;
use datafusion::prelude::*;
use rowtime::SessionContextExt;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [script, output, inputs @ ..] = &arguments[..] else {
        return plan_err!("usage: script_to_parquet SCRIPT.sql OUT.parquet NAME=FILE.parquet…");
    };
    let ctx = SessionContext::new_with_config(SessionConfig::from_env()?);
    for input in inputs {
        let named = input.split_once('=');
        let (name, path) = named.ok_or_else(|| plan_datafusion_err!("{input} is not NAME=FILE"))?;
        ctx.register_parquet(name, path, ParquetReadOptions::default()).await?;
    }
    let result = ctx.ksql(std::fs::read_to_string(script)?).await?;
    let options = like_rowtime_run(result.schema());
    result.write_parquet(output, DataFrameWriteOptions::new(), Some(options)).await?;
    Ok(())
}

/// Snappy, with integers as deltas. DataFusion's defaults would cost more than most queries do.
fn like_rowtime_run(schema: &DFSchema) -> TableParquetOptions {
    let mut options = TableParquetOptions::new();
    options.global.compression = Some("snappy".into());
    options.global.statistics_enabled = Some("chunk".into());
    for field in schema.fields().iter().filter(|field| field.data_type().is_integer()) {
        let column = options.column_specific_options.entry(field.name().clone()).or_default();
        column.encoding = Some("delta_binary_packed".into());
        column.dictionary_enabled = Some(false);
    }
    options
}

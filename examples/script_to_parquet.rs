//! Runs a script in a DataFusion session and writes its result to a Parquet file.
//! Timed beside `rowtime run`, it shows what embedding costs.
//!
//! `cargo run --release --example script_to_parquet SCRIPT.sql OUT.parquet NAME=FILE.parquet…`
//!
//! `DATAFUSION_*` variables configure the session, as in `DATAFUSION_EXECUTION_BATCH_SIZE=4096`.

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::prelude::*;
use rowtime::{DataFrameExt, SessionContextExt};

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
    result.save_parquet(output).await?;
    Ok(())
}

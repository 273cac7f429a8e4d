//! Writes a `DataFrame` with the command line's Parquet writer.

use std::io::Write;
use std::path::PathBuf;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use datafusion::prelude::DataFrame;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::scan::blocking;
use crate::dataflow::Workers;
use crate::error::Result;
use crate::sink::parquet::ParquetWriter;
use crate::sink::{DiscardOnDrop, Place, Staging};

pub(super) async fn save_parquet(
    frame: DataFrame,
    path: PathBuf,
) -> datafusion::error::Result<u64> {
    // The query keeps the other half of the threads busy.
    let workers = Workers::new(frame.task_ctx().session_config().target_partitions() / 2);
    let (stream, runtime) = (frame.execute_stream().await?, Handle::current());
    let (_until_the_future_is_dropped, abandoned) = watch::channel(());
    let draft = DiscardOnDrop(Staging::default());
    let staging = draft.0.clone();
    let task = SpawnedTask::spawn_blocking(move || -> Result<u64> {
        let outlet = Place::of(&path)?.open(&staging)?;
        let (mut writer, mut rows) = (ParquetWriter::try_new(outlet, stream.schema(), workers)?, 0);
        for batch in blocking(stream, runtime, abandoned) {
            let batch = batch?;
            writer.write(batch.columns())?;
            rows += batch.num_rows() as u64;
        }
        writer.finish()?.flush()?;
        Ok(rows)
    });
    let rows =
        task.join_unwind().await.map_err(|it| DataFusionError::ExecutionJoin(it.into()))??;
    // Here rather than in the task, which goes on when the future is dropped.
    draft.0.commit()?;
    Ok(rows)
}

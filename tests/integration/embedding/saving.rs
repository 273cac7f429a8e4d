//! `DataFrameExt::save_parquet`.

use std::fs;
use std::sync::mpsc;

use rowtime::{DataFrameExt, SessionContextExt};
use tempfile::TempDir;
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;

use super::*;

fn with_events() -> SessionContext {
    let ctx = hostile();
    ctx.register_batch("events", events(500, 1)).unwrap();
    ctx
}

async fn saved_rows(frame: DataFrame) -> Vec<String> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("out.parquet");
    let count = frame.save_parquet(&path).await.unwrap();
    let ctx = SessionContext::new();
    let saved = ctx.read_parquet(path.to_str().unwrap(), Default::default());
    let saved = rows(saved.await.unwrap()).await;
    assert_eq!(saved.len() as u64, count);
    saved
}

#[tokio::test]
async fn a_changelog_is_saved_in_order() {
    let frame = with_events().ksql(timed(COUNTS)).await.unwrap();
    assert_eq!(saved_rows(frame).await, replayed(COUNTS, &events(500, 1)));
}

#[tokio::test]
async fn types_that_ksqldb_lacks_are_saved() {
    let types = [
        "UInt64",
        "Int16",
        "Float32",
        "Utf8View",
        "Dictionary(Int32, Int64)",
        "Dictionary(Int16, Utf8)",
        "Timestamp(Nanosecond, None)",
    ];
    let cast = |of| format!("arrow_cast(CASE WHEN seq > 2 THEN seq END, '{of}') AS \"{of}\"");
    let columns = types.map(cast).join(", ");
    for limit in [0, 100] {
        let sql = format!("SELECT {columns} FROM events ORDER BY seq LIMIT {limit}");
        let frame = with_events().sql(&sql).await.unwrap();
        assert_eq!(saved_rows(frame.clone()).await, rows(frame).await);
    }
}

#[tokio::test]
async fn a_failed_query_leaves_the_earlier_file_and_nothing_else() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("out.parquet");
    fs::write(&path, "earlier").unwrap();
    let frame = with_events().sql("SELECT 1 / (seq - 400) FROM events").await.unwrap();
    let error = frame.save_parquet(&path).await.unwrap_err().to_string();
    assert!(error.contains("Divide by zero"), "{error}");
    assert_eq!(fs::read_to_string(&path).unwrap(), "earlier");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_dropped_future_leaves_the_earlier_file_though_every_row_was_written() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("out.parquet");
    fs::write(&path, "earlier").unwrap();
    let files = || fs::read_dir(&folder).unwrap().count();
    // With one blocking thread, the file is written between the two tasks spawned here.
    let runtime = Builder::new_multi_thread().max_blocking_threads(1).build().unwrap();
    runtime.block_on(async {
        let (start, started) = mpsc::channel();
        spawn_blocking(move || started.recv());
        let frame = SessionContext::new().sql("SELECT 1").await.unwrap();
        let mut saving = Box::pin(frame.save_parquet(&path));
        assert!(futures::poll!(&mut saving).is_pending());
        start.send(()).unwrap();
        spawn_blocking(|| ()).await.unwrap();
        assert_eq!(files(), 2);
    });
    assert_eq!(fs::read_to_string(&path).unwrap(), "earlier");
    assert_eq!(files(), 1);
}

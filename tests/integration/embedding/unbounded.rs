//! Inputs that stay open.

use std::time::Duration;

use arrow::array::record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::StreamExt;
use parking_lot::Mutex;
use rowtime::SessionContextExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::*;

#[derive(Debug)]
struct Channel(SchemaRef, Mutex<Option<UnboundedReceiver<RecordBatch>>>);

impl PartitionStream for Channel {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut receiver = self.1.lock().take().unwrap();
        let batches = futures::stream::poll_fn(move |context| receiver.poll_recv(context));
        Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), batches.map(Ok)))
    }
}

fn at(ts: i64) -> RecordBatch {
    record_batch!(("ts", Int64, [ts]), ("k", Utf8, ["a"])).unwrap()
}

fn with_open_events() -> (SessionContext, UnboundedSender<RecordBatch>) {
    let (ctx, (sender, receiver)) = (hostile(), unbounded_channel());
    let channel = Arc::new(Channel(at(0).schema(), Mutex::new(Some(receiver))));
    let table = StreamingTable::try_new(at(0).schema(), vec![channel]).unwrap();
    ctx.register_table("events", Arc::new(table.with_infinite_table(true))).unwrap();
    (ctx, sender)
}

/// Fails rather than hangs.
async fn eventually<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), future).await.unwrap()
}

const WINDOWS: &str = "CREATE TABLE t AS SELECT k, COUNT(*) AS n, WINDOWSTART AS at FROM events
    WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY k;";

async fn gives_closed_windows_then_stops_when_dropped() {
    let (ctx, sender) = with_open_events();
    let result = ctx.ksql(timed(WINDOWS)).await.unwrap().select_columns(&["at", "n"]).unwrap();
    let mut stream = result.execute_stream().await.unwrap();
    for (times, closed) in [([100, 200, 1000], "0 2"), ([1500, 1600, 5000], "1000 3")] {
        times.into_iter().for_each(|ts| sender.send(at(ts)).unwrap());
        assert_eq!(lines(&[eventually(stream.next()).await.unwrap().unwrap()]), [closed]);
    }
    drop(stream);
    eventually(sender.closed()).await;
}

#[tokio::test]
async fn windows_close_while_the_input_is_open_on_one_thread() {
    gives_closed_windows_then_stops_when_dropped().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn windows_close_while_the_input_is_open_on_several_threads() {
    gives_closed_windows_then_stops_when_dropped().await;
}

#[tokio::test]
async fn outer_limit_ends_a_query_over_an_open_input() {
    let (ctx, sender) = with_open_events();
    (0..3).for_each(|second| sender.send(at(second * 1000)).unwrap());
    let result = ctx.ksql(timed(WINDOWS)).await.unwrap().select_columns(&["at"]).unwrap();
    assert_eq!(eventually(rows(result.limit(0, Some(2)).unwrap())).await, ["0", "1000"]);
    eventually(sender.closed()).await;
}

#[tokio::test]
async fn what_needs_the_end_of_an_open_input_is_refused() {
    let (ctx, _sender) = with_open_events();
    let totals = "CREATE TABLE t AS SELECT k, COUNT(*) AS n FROM events GROUP BY k;";
    let message = eventually(refusal(ctx.ksql(totals).await)).await;
    assert!(message.contains("T never has final contents"), "{message}");
    let sorted = ctx.ksql(timed(WINDOWS).order_by("events", "ts")).await;
    assert!(eventually(refusal(sorted)).await.contains("never ends"));
}

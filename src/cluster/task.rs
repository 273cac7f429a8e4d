//! One run on one worker: a thread that works, and streams to and from the others.
//!
//! Failure goes through the coordinator. A member tells only it, and keeps its other streams open
//! until it hangs up on all of them. So the first error that it hears is the cause, not an echo.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use datafusion::execution::TaskContext;
use datafusion_distributed::{
    DistributedTaskContext, ExecuteTaskRequest, ProducerHead, TaskKey, WorkerChannel,
};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::JoinSet;
use uuid::Uuid;

use super::Secret;
use super::links::{Link, Links, from_engine};
use super::wire::{self, Receipts};
use crate::dataflow::team::{Mail, Mailbox, Team};
use crate::error::{Error, Result};
use crate::run::{Means, WorkerReport};

pub(super) const STAGE: usize = 1;

/// How many parcels may wait for the network in each stream.
const QUEUED_PARCELS: usize = 32;

/// An error travels in an HTTP/2 trailer, which has a limit.
const ERROR_CHARS: usize = 2000;

type Carried = datafusion::error::Result<RecordBatch>;

pub(super) type Outlet = Receiver<Carried>;

/// What the coordinator tells every worker.
#[derive(Serialize, Deserialize)]
pub(super) struct Assignment {
    pub run: u128,
    pub workers: Vec<String>,
    /// The certificate by which they know each other, under TLS.
    pub authority: Option<Vec<u8>>,
    #[serde(with = "serde_bytes")]
    pub job: Vec<u8>,
}

/// What a worker gives each of its runs: an extension of their `SessionConfig`.
pub(super) struct Host {
    pub means: Means,
    pub secret: Option<Secret>,
    pub on_end: fn(&Result<WorkerReport>),
}

/// A member's streams, in the order of its partitions, each with how many parcels it has taken.
struct Outbox {
    member: usize,
    streams: Vec<(Sender<Carried>, AtomicU64)>,
    runtime: Handle,
}

impl Host {
    /// Gives the task's output partitions.
    pub fn start(
        self: Arc<Self>,
        assignment: Arc<Assignment>,
        context: Arc<TaskContext>,
    ) -> Result<Vec<Outlet>> {
        let Assignment { run, workers, authority, .. } = &*assignment;
        let links = Links::new(workers, authority.as_deref(), self.secret.as_ref())?;
        let member = DistributedTaskContext::from_ctx(&context).task_index;
        let (senders, outlets): (Vec<_>, _) =
            (0..=workers.len()).map(|_| channel(QUEUED_PARCELS)).unzip();
        let streams = senders.into_iter().map(|sender| (sender, AtomicU64::new(0))).collect();
        let outbox = Arc::new(Outbox { member, streams, runtime: Handle::current() });
        let mailbox = Arc::new(Mailbox::new(workers.len()));

        let mut listeners = JoinSet::new();
        for (from, link) in links.iter().cloned().enumerate().filter(|&(from, _)| from != member) {
            let request = ExecuteTaskRequest {
                task_key: TaskKey {
                    query_id: Uuid::from_u128(*run),
                    stage_id: STAGE,
                    task_number: from,
                },
                target_partition_start: 1 + member,
                target_partition_end: 2 + member,
                producer_head: ProducerHead::None,
            };
            let (context, mailbox) = (context.clone(), mailbox.clone());
            listeners.spawn(async move {
                let Err(cause) = listen(link, request, &context, &mailbox).await;
                mailbox.close(cause);
            });
        }
        let (coordinator, closing) = (outbox.coordinator().clone(), mailbox.clone());
        listeners.spawn(async move {
            coordinator.closed().await;
            closing.close(Error::Cancelled);
        });

        let post = outbox.clone();
        let team = Team::new(member, mailbox, Arc::new(move |to, packed| post.send(to, packed)));
        let work = move || {
            let _until_the_end = listeners;
            let outcome = self.means.work(&assignment.job, &team);
            (self.on_end)(&outcome);
            outbox.close(outcome.err());
        };
        std::thread::Builder::new().name("member".into()).spawn(work)?;
        Ok(outlets)
    }
}

/// Delivers another member's parcels until something goes wrong.
async fn listen(
    mut link: Link,
    request: ExecuteTaskRequest,
    context: &Arc<TaskContext>,
    mailbox: &Mailbox,
) -> Result<std::convert::Infallible> {
    let streams = link.execute_task(Default::default(), request, Default::default(), context).await;
    let mut batches = futures::stream::iter(streams.map_err(from_engine)?).flatten();
    let mut receipts = Receipts::new(mailbox.senders());
    while let Some(batch) = batches.next().await {
        let (from, packed) = receipts.unwrap(&batch.map_err(from_engine)?)?;
        mailbox.deliver(from, Mail::Packed(packed))?;
    }
    Err(Error::Failed(format!("worker {} left the run", link.address)))
}

impl Outbox {
    fn coordinator(&self) -> &Sender<Carried> {
        &self.streams[0].0
    }

    /// A member that is gone is not this one's to report: it waits for the coordinator to hang up.
    fn send(&self, to: usize, packed: Buffer) -> Result<()> {
        let (stream, sent) = &self.streams[(1 + to) % self.streams.len()];
        let batch = wire::wrap(self.member, sent.fetch_add(1, Ordering::Relaxed), packed)?;
        self.runtime.block_on(async {
            tokio::select! {
                Ok(()) = stream.send(Ok(batch)) => Ok(()),
                () = self.coordinator().closed() => Err(Error::Cancelled),
            }
        })
    }

    fn close(&self, failure: Option<Error>) {
        if let Some(failure) = failure {
            let why = failure.to_string().chars().take(ERROR_CHARS).collect();
            let failure = if matches!(failure, Error::Invalid(_)) {
                Error::Invalid(why)
            } else {
                Error::Failed(why)
            };
            // If the coordinator has hung up, there is nobody left to tell.
            self.coordinator().blocking_send(Err(failure.into())).ok();
        }
        self.runtime.block_on(self.coordinator().closed());
    }
}

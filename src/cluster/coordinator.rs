//! Gives a job to the workers, and gathers what they send.

use std::sync::Arc;

use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedExec, DistributedExt, GetWorkerInfoRequest, NetworkBoundary, NetworkCoalesceExec,
    RouteTasksEvent, RouteTasksEventResponse, RouteTasksHandler, Stage, WorkerChannel,
};
use futures::StreamExt;
use futures::future::try_join_all;
use itertools::Itertools;
use tokio::runtime::Runtime;
use url::Url;
use uuid::Uuid;

use super::exec::{Codec, MemberExec};
use super::links::{Link, Links, PATIENCE, from_engine};
use super::task::{Assignment, STAGE};
use super::wire::Receipts;
use super::{Secret, VERSION};
use crate::dataflow::team::{Mail, Parcel, Spool};
use crate::error::{Error, Result};
use crate::run::Members;

/// How much of each worker's results may wait in the engine, so that it need not wait its turn.
const BUFFERED_BYTES: usize = 32 << 20;

/// The workers of one run. Dropping it hangs up on them.
pub(crate) struct Cluster {
    results: Option<SendableRecordBatchStream>,
    receipts: Receipts,
    /// By member, what came before its turn.
    early: Vec<Spool>,
    links: Links,
    authority: Option<Vec<u8>>,
    runtime: Runtime,
}

impl Cluster {
    /// With the PEM certificate of an `authority`, connections use TLS and trust only that.
    pub fn new(
        addresses: &[String],
        authority: Option<Vec<u8>>,
        secret: Option<Secret>,
    ) -> Result<Self> {
        if let Some(address) = addresses.iter().duplicates().next() {
            return Err(Error::Invalid(format!("--workers names {address} twice")));
        }
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let links = runtime
            .block_on(async { Links::new(addresses, authority.as_deref(), secret.as_ref()) })?;
        let (receipts, count) = (Receipts::new(addresses.len()), addresses.len());
        let early = (0..count).map(|_| Spool::one_of(count)).collect();
        Ok(Self { results: None, receipts, early, links, authority, runtime })
    }

    /// One stage, with a task for each worker.
    fn plan(&self, job: Vec<u8>) -> Result<DistributedExec> {
        let (run, workers) = (Uuid::new_v4(), self.names());
        let (tasks, authority) = (workers.len(), self.authority.clone());
        let member =
            MemberExec::for_coordinator(Assignment { run: run.as_u128(), workers, authority, job });
        let gather = NetworkCoalesceExec::try_new(Arc::new(member), tasks, 1)?;
        let mut stage = gather.input_stage().clone();
        if let Stage::Local(stage) = &mut stage {
            (stage.query_id, stage.num) = (run, STAGE);
        }
        Ok(DistributedExec::new(Arc::new(CoalescePartitionsExec::new(
            gather.with_input_stage(stage)?,
        ))))
    }
}

impl Members for Cluster {
    fn names(&self) -> Vec<String> {
        self.links.iter().map(|link| link.address.to_string()).collect()
    }

    fn check(&self) -> Result<()> {
        self.runtime.block_on(try_join_all(self.links.iter().cloned().map(greet))).map(drop)
    }

    fn start(&mut self, job: Vec<u8>) -> Result<()> {
        let config = SessionConfig::new()
            .with_distributed_user_codec(Codec)
            .with_distributed_channel_resolver(self.links.clone())
            .with_distributed_route_tasks_handler(InOrder(
                self.links.iter().map(|it| it.url.clone()).collect(),
            ))
            .with_distributed_compression(None)?
            .with_distributed_metrics_collection(false)?
            .with_distributed_worker_connection_buffer_budget_bytes(BUFFERED_BYTES)?;
        let context = Arc::new(TaskContext::default().with_session_config(config));
        let _within = self.runtime.enter();
        self.results = Some(self.plan(job)?.execute(0, context)?);
        Ok(())
    }

    fn receive(&mut self, member: usize) -> Result<Parcel> {
        loop {
            if let Some(mail) = self.early[member].pop() {
                return mail.open();
            }
            let next =
                self.results.as_mut().and_then(|results| self.runtime.block_on(results.next()));
            let left = || Error::Failed(format!("worker {} left the run", self.names()[member]));
            let (from, packed) =
                self.receipts.unwrap(&next.ok_or_else(left)?.map_err(from_engine)?)?;
            self.early[from].push(Mail::Packed(packed))?;
        }
    }
}

/// Task `n` goes to worker `n`.
struct InOrder(Vec<Url>);

impl RouteTasksHandler for InOrder {
    fn handle(
        &self,
        _: RouteTasksEvent,
    ) -> Option<datafusion::error::Result<RouteTasksEventResponse>> {
        Some(Ok(RouteTasksEventResponse::new(self.0.clone())))
    }
}

async fn greet(mut link: Link) -> Result<()> {
    let answer =
        tokio::time::timeout(PATIENCE, link.get_worker_info(GetWorkerInfoRequest {})).await;
    let fault = match answer {
        Ok(answer) => match answer.map_err(from_engine)?.version {
            version if version == VERSION => return Ok(()),
            version => {
                format!("runs `{version}`, and this is `{VERSION}`; run the same on every machine")
            }
        },
        Err(_) => format!("did not answer in {} s", PATIENCE.as_secs()),
    };
    Err(Error::Failed(format!("worker {} {fault}", link.address)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Worker;

    #[test]
    fn worker_of_another_version_is_refused_by_name() {
        let worker = Worker::on_loopback();
        let (tell, told) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            worker.serve_as("rowtime 0.0.1", |at, _| tell.send(at).unwrap(), |_| {})
        });
        let address = told.recv().unwrap().to_string();
        let cluster = Cluster::new(std::slice::from_ref(&address), None, None).unwrap();
        let error = cluster.check().unwrap_err().to_string();
        assert!(error.starts_with(&format!("worker {address} runs `rowtime 0.0.1`")), "{error}");
    }
}

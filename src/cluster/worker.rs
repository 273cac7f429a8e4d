//! A server that does its part of any run that it is given.

use std::net::SocketAddr;
use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::error::Result as EngineResult;
use datafusion_distributed::{
    DistributedExt, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};

use super::exec::{Codec, MemberExec};
use super::links::{PATIENCE, PING_AFTER, first_cause};
use super::task::Host;
use super::{Secret, VERSION};
use crate::error::{Error, Result};
use crate::run::{Means, WorkerReport};
use crate::source::Allowed;

/// One thread for the network keeps up with about this many that work.
const THREADS_PER_CARRIER: usize = 4;

pub(crate) use tonic::transport::Identity;

pub(crate) struct Worker {
    pub address: SocketAddr,
    /// Where it may read. On loopback, none means the current folder.
    pub allowed: Vec<String>,
    pub identity: Option<Identity>,
    pub secret: Option<Secret>,
    pub threads: usize,
    pub memory_limit: Option<usize>,
}

impl Worker {
    /// Serves until the process ends. `on_start` is told its address and where it may read.
    pub fn serve(
        self,
        on_start: impl FnOnce(SocketAddr, &Allowed),
        on_end: fn(&Result<WorkerReport>),
    ) -> Result<()> {
        self.serve_as(VERSION, on_start, on_end)
    }

    pub(super) fn serve_as(
        self,
        version: &'static str,
        on_start: impl FnOnce(SocketAddr, &Allowed),
        on_end: fn(&Result<WorkerReport>),
    ) -> Result<()> {
        self.check_exposure()?;
        let Self { address, mut allowed, identity, secret, threads, memory_limit } = self;
        allowed.extend(allowed.is_empty().then(|| ".".into()));
        let means = Means { allowed: Allowed::new(&allowed)?, threads, memory_limit };
        let host = Arc::new(Host { means, secret: secret.clone(), on_end });

        let mut server = Server::builder()
            .http2_keepalive_interval(Some(PING_AFTER))
            .http2_keepalive_timeout(Some(PATIENCE));
        if let Some(identity) = identity {
            let tls = ServerTlsConfig::new().identity(identity).timeout(PATIENCE);
            server = server.tls_config(tls).map_err(|error| {
                Error::Invalid(format!(
                    "cannot use --tls-cert and --tls-key: {}",
                    first_cause(&error)
                ))
            })?;
        }
        let service = engine(host.clone()).with_version(version).into_worker_server();
        let service = InterceptedService::new(service, move |request| {
            secret.iter().try_for_each(|secret| secret.check(&request)).map(|()| request)
        });

        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime
            .worker_threads(threads.div_ceil(THREADS_PER_CARRIER))
            .enable_all()
            .build()?
            .block_on(async {
                let failed =
                    |why: String| Error::Failed(format!("cannot listen on {address}: {why}"));
                let incoming =
                    TcpIncoming::bind(address).map_err(|error| failed(error.to_string()))?;
                on_start(incoming.local_addr()?, &host.means.allowed);
                let served = server
                    .add_service(service)
                    .serve_with_incoming(incoming.with_nodelay(Some(true)));
                served.await.map_err(|error| failed(first_cause(&error)))
            })
    }

    fn check_exposure(&self) -> Result<()> {
        let needs = [
            (self.identity.is_none(), "--tls-cert and --tls-key"),
            (self.secret.is_none(), "--secret-file"),
            (self.allowed.is_empty(), "--allow"),
        ];
        let missing: Vec<_> =
            needs.iter().filter(|(lacks, _)| *lacks).map(|(_, what)| *what).collect();
        if self.address.ip().is_loopback() || missing.is_empty() {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "other machines can reach {}, so a worker there needs {}",
            self.address,
            missing.join(", ")
        )))
    }
}

fn engine(host: Arc<Host>) -> datafusion_distributed::Worker {
    datafusion_distributed::Worker::from_session_builder(move |query: WorkerQueryContext| {
        let mut session = query
            .builder
            .with_distributed_user_codec(Codec)
            .with_distributed_worker_plan_rewrite_handler(only_members);
        session.config().get_or_insert_default().set_extension(host.clone());
        std::future::ready(Ok(session.build()))
    })
}

/// The engine would run any DataFusion plan, and those can read and write any file.
fn only_members(event: WorkerPlanRewriteEvent) -> EngineResult<WorkerPlanRewriteEventResponse> {
    if !event.plan.is::<MemberExec>() {
        return exec_err!("it runs only rowtime's plans");
    }
    Ok(WorkerPlanRewriteEventResponse::new(event.plan))
}

#[cfg(test)]
impl Worker {
    pub(super) fn on_loopback() -> Self {
        let (address, allowed) = (([127, 0, 0, 1], 0).into(), Vec::new());
        Self { address, allowed, identity: None, secret: None, threads: 1, memory_limit: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_may_go_without_tls_a_secret_and_allowed_locations() {
        let mut worker = Worker::on_loopback();
        assert!(worker.check_exposure().is_ok());
        worker.address.set_ip(std::net::Ipv4Addr::UNSPECIFIED.into());
        let refusal = |worker: &Worker| worker.check_exposure().unwrap_err().to_string();
        assert!(
            refusal(&worker).ends_with("needs --tls-cert and --tls-key, --secret-file, --allow")
        );
        (worker.identity, worker.allowed) = (Some(Identity::from_pem("", "")), vec![".".into()]);
        assert!(refusal(&worker).ends_with("needs --secret-file"));
        let secret = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&secret, "sixteen letters or more").unwrap();
        worker.secret = Some(Secret::read(secret.path()).unwrap());
        assert!(worker.check_exposure().is_ok());
    }
}

//! Connections to workers, whose every error names its worker.

use std::error::Error as StdError;
use std::iter::successors;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tonic::codegen::http::{HeaderMap, Request};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};
use tower::ServiceExt;
use url::Url;

use super::Secret;
use crate::error::{Error, Result};

/// A machine that has said nothing for the first is pinged, and is lost after the second.
pub(super) const PING_AFTER: Duration = Duration::from_secs(5);
pub(super) const PATIENCE: Duration = Duration::from_secs(15);

/// HTTP/2's defaults would stop a sender many times in each stretch.
const WINDOW_BYTES: u32 = 16 << 20;
const FRAME_BYTES: u32 = 1 << 20;

const LOST: &str = "was lost";

#[derive(Clone)]
pub(super) struct Links(Arc<[Link]>);

#[derive(Clone)]
pub(super) struct Link {
    /// As the user wrote it.
    pub address: Arc<str>,
    pub url: Url,
    channel: BoxCloneSyncChannel,
}

impl Links {
    /// Each connects when it is first used. With the certificate of an `authority`, all use TLS.
    pub fn new(
        addresses: &[String],
        authority: Option<&[u8]>,
        secret: Option<&Secret>,
    ) -> Result<Self> {
        let links = addresses.iter().map(|address| Link::new(address, authority, secret.cloned()));
        Ok(Self(links.collect::<Result<_>>()?))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Link> {
        self.0.iter()
    }
}

#[async_trait]
impl ChannelResolver for Links {
    async fn get_worker_client_for_url(&self, url: &Url) -> EngineResult<Box<dyn WorkerChannel>> {
        let link = self.iter().find(|link| link.url == *url);
        Ok(Box::new(link.ok_or_else(|| Error::Failed(format!("{url} is not a worker")))?.clone()))
    }
}

impl Link {
    fn new(address: &str, authority: Option<&[u8]>, secret: Option<Secret>) -> Result<Self> {
        let host = host_of(address, authority.is_some() && secret.is_some())?;
        let scheme = if authority.is_some() { "https" } else { "http" };
        let url = Url::parse(&format!("{scheme}://{address}")).map_err(|_| malformed())?;
        let mut endpoint = Endpoint::from_shared(url.to_string())
            .map_err(|_| malformed())?
            .connect_timeout(PATIENCE)
            .http2_keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PATIENCE)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(2 * WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES);
        if let Some(authority) = authority {
            let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority));
            endpoint = endpoint.tls_config(tls.domain_name(host)).map_err(|error| {
                Error::Invalid(format!("cannot use --tls-ca: {}", first_cause(&error)))
            })?;
        }
        let channel = endpoint.connect_lazy().map_request(move |mut request: Request<_>| {
            secret.iter().for_each(|secret| secret.add_to(request.headers_mut()));
            request
        });
        Ok(Self { address: address.into(), url, channel: BoxCloneSyncChannel::new(channel) })
    }

    fn client(&self) -> Box<dyn WorkerChannel> {
        create_worker_client(self.channel.clone())
    }

    /// Puts the worker's name to an error. `lost` says what it means if the connection failed.
    fn namer(&self, lost: &'static str) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
        let address = self.address.clone();
        move |error| {
            let status = causes(&error).find_map(|cause| cause.downcast_ref::<Status>());
            DataFusionError::from(match (error.find_root(), status.map(Status::code)) {
                (DataFusionError::Plan(why), _) => {
                    Error::Invalid(format!("worker {address}: {why}"))
                }
                (DataFusionError::Execution(why), _) => {
                    Error::Failed(format!("worker {address}: {why}"))
                }
                (_, Some(Code::Unauthenticated)) => Error::Failed(format!(
                    "worker {address} refused the run, since the secret is wrong or missing; give \
                     --secret-file the one that it was started with"
                )),
                _ => Error::Failed(format!("worker {address} {lost} ({})", first_cause(&error))),
            })
        }
    }
}

#[async_trait]
impl WorkerChannel for Link {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        plan: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> EngineResult<BoxStream<'static, EngineResult<WorkerToCoordinatorMsg>>> {
        let answers =
            self.client().coordinator_channel(headers, plan, messages, metrics, context).await;
        Ok(answers.map_err(self.namer(LOST))?.map_err(self.namer(LOST)).boxed())
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> EngineResult<Vec<BoxStream<'static, EngineResult<RecordBatch>>>> {
        let streams = self.client().execute_task(headers, request, metrics, context).await;
        let streams = streams.map_err(self.namer(LOST))?.into_iter();
        Ok(streams.map(|stream| stream.map_err(self.namer(LOST)).boxed()).collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> EngineResult<GetWorkerInfoResponse> {
        let lost = "cannot be reached; check that it runs, and that both ends agree on TLS";
        self.client().get_worker_info(request).await.map_err(self.namer(lost))
    }
}

/// Refuses to send a job or a secret off this machine unless the way `is_secure`.
fn host_of(address: &str, is_secure: bool) -> Result<&str> {
    let has_port = |(_, port): &(&str, &str)| port.parse::<u16>().is_ok();
    let parts = address.rsplit_once(':').filter(|_| !address.contains(['/', '@', '?', '#']));
    let host = parts.filter(has_port).ok_or_else(malformed)?.0.trim_matches(['[', ']']);
    if is_secure || host.parse().map_or(host == "localhost", |ip: IpAddr| ip.is_loopback()) {
        return Ok(host);
    }
    Err(Error::Invalid(format!(
        "worker {address} is not on loopback, so reaching it takes --tls-ca and --secret-file"
    )))
}

/// It does not repeat the address, which may be a URL with a password.
fn malformed() -> Error {
    Error::Invalid("write each of --workers as HOST:PORT".into())
}

/// The inverse of `From<Error>`, without the wrappings that the engine adds.
pub(super) fn from_engine(error: DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::Plan(why) => Error::Invalid(why.clone()),
        DataFusionError::Execution(why) => Error::Failed(why.clone()),
        _ => Error::DataFusion(error),
    }
}

fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    successors(Some(error), |&error| error.source())
}

/// The layers above it say little more than "transport error".
pub(super) fn first_cause(error: &(dyn StdError + 'static)) -> String {
    let first = causes(error).last().unwrap_or(error);
    first
        .downcast_ref::<Status>()
        .map_or_else(|| first.to_string(), |status| status.message().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_reached_in_the_clear() {
        let addresses =
            ["127.0.0.2:1", "[::1]:1", "localhost:1", "localhost.invalid:1", "a@localhost:1"];
        let hosts = |is_secure| addresses.map(|address| host_of(address, is_secure).ok());
        assert_eq!(hosts(false), [Some("127.0.0.2"), Some("::1"), Some("localhost"), None, None]);
        assert_eq!(hosts(true)[3..], [Some("localhost.invalid"), None]);
    }
}

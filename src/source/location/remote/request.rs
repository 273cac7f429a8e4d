//! Runs requests in the background, and words their errors without what the request held.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use object_store::{Error, Result};
use tokio::runtime::{Builder, Runtime};

/// How long a server may take over one answer, retries included.
const PATIENCE: Duration = Duration::from_secs(120);

/// Not the caller's runtime, if it has one: that may be the very thread that waits.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).thread_name("rowtime-io").enable_all().build()
});

/// An answer that is on its way.
pub(super) struct Request<T>(io::Result<mpsc::Receiver<Result<T>>>);

impl<T: Send + 'static> Request<T> {
    pub fn start(request: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        let runtime = RUNTIME.as_ref().map_err(|error| io::Error::other(error.to_string()));
        Self(runtime.map(|runtime| {
            let (sender, receiver) = mpsc::channel();
            // Sending fails only when a block that was read ahead is no longer wanted.
            runtime.spawn(async move { sender.send(request.await).ok() });
            receiver
        }))
    }

    pub fn wait(self) -> io::Result<T> {
        self.0?
            .recv()
            .map_err(|_| io::Error::other("the request could not be made"))?
            .map_err(reworded)
    }
}

pub(super) async fn patiently<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(PATIENCE, request).await.unwrap_or_else(|_| {
        Err(Error::Generic { store: "", source: "the server has stopped answering".into() })
    })
}

/// The crate's messages quote the URL and the server's answer, which may repeat a token.
fn reworded(error: Error) -> io::Error {
    let mut cause = error.source().unwrap_or(&error);
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    let cause = cause.to_string();
    let status = cause.split_once("status code: ").and_then(|(_, rest)| rest.split(':').next());
    let code = cause.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
    let answer = match (status, code) {
        (Some(status), Some(code)) => format!("the server answered {status} ({code})"),
        (Some(status), None) => format!("the server answered {status}"),
        (None, _) => {
            cause.split(' ').filter(|word| !word.contains("://")).collect::<Vec<_>>().join(" ")
        }
    };
    match status.and_then(|status| status.get(..3)) {
        _ if matches!(error, Error::NotFound { .. }) => io::Error::new(ErrorKind::NotFound, answer),
        Some("404") => io::Error::new(ErrorKind::NotFound, answer),
        Some("401" | "403") => io::Error::new(ErrorKind::PermissionDenied, answer),
        Some("412") => io::Error::other("it was replaced while it was being read"),
        _ => io::Error::other(answer),
    }
}

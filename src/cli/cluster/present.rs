//! What those arguments do in a build with the `cluster` feature.

use std::net::ToSocketAddrs;
use std::path::PathBuf;

use super::{Arguments, Workers};
use crate::cli::{say, summary};
use crate::cluster::{Cluster, Identity, Secret, Worker};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::run::{Outcome, Run};

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let address = self.listen.to_socket_addrs().ok().and_then(|mut found| found.next());
        let wrong = || Error::Invalid("write --listen as HOST:PORT, such as 127.0.0.1:7700".into());
        let (certificate, key) = (read_pem(self.tls_cert)?, read_pem(self.tls_key)?);
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let worker = Worker {
            address: address.ok_or_else(wrong)?,
            allowed: self.allow,
            identity: certificate.zip(key).map(|(it, key)| Identity::from_pem(it, key)),
            secret: self.secret_file.as_deref().map(Secret::read).transpose()?,
            threads: self.threads.unwrap_or_else(cores),
            memory_limit: self.memory_limit,
        };
        worker.serve(
            |address, allowed| {
                say(None, &format!("Listening on {address}, to read under {allowed}"))
            },
            |outcome| match outcome {
                Ok(work) => say(None, &format!("Finished a run: {}", summary::work(work))),
                Err(error) => say(None, &format!("Left a run: {error}")),
            },
        )
    }
}

impl Workers {
    pub fn execute(self, run: Run) -> Result<Outcome> {
        let secret = self.secret_file.as_deref().map(Secret::read).transpose()?;
        run.coordinate(Cluster::new(&self.workers, read_pem(self.tls_ca)?, secret)?)
    }

    /// It needs only their number, and reaches none of them.
    pub fn placements(&self, run: &Run, plan: &Plan) -> Result<Vec<String>> {
        run.placements(plan, self.workers.len())
    }
}

fn read_pem(path: Option<PathBuf>) -> Result<Option<Vec<u8>>> {
    let Some(path) = path else { return Ok(None) };
    let invalid = |why: String| Error::Invalid(format!("cannot read {}: {why}", path.display()));
    let pem = std::fs::read(&path).map_err(|error| invalid(error.to_string()))?;
    match memchr::memmem::find(&pem, b"-----BEGIN ") {
        Some(_) => Ok(Some(pem)),
        None => Err(invalid("it is not in PEM format".into())),
    }
}

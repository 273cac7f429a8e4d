//! `rowtime worker`, and the options of a run that uses workers. Every build takes these
//! arguments, so that one without the `cluster` feature can say how to get it.

#[cfg(not(feature = "cluster"))]
mod absent;
#[cfg(feature = "cluster")]
mod present;

use std::path::PathBuf;

use clap::Args;

use super::values;

const EXAMPLES: &str = "\
Examples:
  Two workers on this machine, and a run that uses them:
    rowtime worker --listen 127.0.0.1:7701 --allow archive/ &
    rowtime worker --listen 127.0.0.1:7702 --allow archive/ &
    rowtime run orders.sql --input orders=archive/ --workers 127.0.0.1:7701,127.0.0.1:7702

  One that other machines can reach:
    rowtime worker --listen 0.0.0.0:7700 --allow s3://lake/topics \\
      --tls-cert worker.pem --tls-key worker.key --secret-file secret";

/// Do part of the runs that name this machine in --workers
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// Where to listen. Any address but loopback needs TLS, a secret and --allow
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7700")]
    listen: String,

    /// Read under this folder or URL, and no other [default on loopback: the current folder]
    #[arg(long, value_name = "LOCATION")]
    allow: Vec<String>,

    /// Its certificate chain, in PEM, for the name that --workers gives it
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Serve only those who know the secret in this file
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,

    /// How many threads each run uses [default: one for each core]
    #[arg(long, value_name = "N", value_parser = values::threads())]
    threads: Option<usize>,

    /// Fail a run that would need more than this, such as 48GiB [default: half of the machine's memory]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    memory_limit: Option<usize>,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct Workers {
    /// Share the run among these machines, each of which runs `rowtime worker`
    #[arg(long, value_name = "HOST:PORT,…", value_delimiter = ',')]
    workers: Vec<String>,

    /// Use TLS, and trust the workers' certificates if this one, in PEM, signed them
    #[arg(long, value_name = "FILE", requires = "workers")]
    tls_ca: Option<PathBuf>,

    /// The file that holds the workers' secret
    #[arg(long, value_name = "FILE", requires = "workers")]
    secret_file: Option<PathBuf>,
}

impl Workers {
    pub fn are_given(&self) -> bool {
        !self.workers.is_empty()
    }
}

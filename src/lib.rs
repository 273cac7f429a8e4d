//! ksqlDB's time and window SQL as DataFusion operators over Arrow batches.
//!
//! Tumbling, hopping and session windows, grace periods and `WITHIN` joins give the rows that
//! ksqlDB would give record by record. Results depend on the script and on the order in which rows
//! arrive, and never on batch size, threads or file layout.
//!
//! | To | Start at |
//! |---|---|
//! | Run ksqlDB SQL over a DataFusion session's tables | [`SessionContextExt`] |
//! | Window or join a `DataFrame`, with no SQL | [`DataFrameExt`] |
//! | Feed a script record batches from a service | [`Pipeline`] |
//! | Go from files to files, as `rowtime run` does | [`Run`] |
//! | Call ksqlDB's functions from DataFusion's SQL | [`udfs`] |
//!
//! ```
//! use datafusion::prelude::*;
//! use rowtime::SessionContextExt;
//!
//! # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
//! let ctx = SessionContext::new();
//! ctx.register_parquet("orders", "data/orders.parquet", Default::default()).await?;
//! let updates = ctx
//!     .ksql(
//!         "SELECT order_zipcode, COUNT(*) AS n FROM orders
//!          WINDOW TUMBLING (SIZE 5 MINUTES, GRACE PERIOD 1 MINUTE)
//!          GROUP BY order_zipcode EMIT CHANGES;",
//!     )
//!     .await?;
//! // Of the 1,000 orders, 12 come after their window has closed.
//! assert_eq!(updates.count().await?, 988);
//! # Ok(()) }
//! ```
//!
//! The default features are those of the `rowtime` command. A library needs none of them: depend on
//! this crate with `default-features = false`.

mod aggregate;
mod argument;
pub mod bench;
mod checkpoint;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "cluster")]
mod cluster;
mod dataflow;
mod embed;
mod error;
mod evaluate;
mod expression;
mod kafka;
mod kernels;
mod operators;
mod plan;
mod record;
mod reference;
mod run;
mod sink;
mod source;
mod sql;
mod state;
mod time;
#[cfg(feature = "cli")]
mod workbench;

pub use {datafusion, rowtime_udfs as udfs};

pub use dataflow::{AtEnd, Reason};
pub use embed::{DataFrameExt, Events, Pipeline, Script, SessionContextExt, Window, Within};
pub use error::{Error, Result};
pub use evaluate::{Evaluation, evaluate};
pub use plan::Contents;
pub use reference::function_reference;
pub use run::{
    Canceller, Checked, Collected, Counts, Follow, OperatorReport, Outcome, Output, OutputReport,
    Progress, Report, Run, SourceReport, WorkerReport,
};
pub use sink::{Format, Period};

/// Runs the manual's Rust examples.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/embedding.md")]
struct Manual;

//! ksqlDB's time and window SQL as DataFusion operators over Arrow batches.

mod aggregate;
pub mod bench;
mod checkpoint;
#[cfg(feature = "cli")]
pub mod cli;
mod dataflow;
mod error;
mod evaluate;
mod expression;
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

pub use dataflow::{AtEnd, Reason};
pub use error::{Error, Result};
pub use evaluate::{Evaluation, evaluate};
pub use plan::Contents;
pub use reference::function_reference;
pub use run::{
    Canceller, Checked, Collected, Counts, OperatorReport, Outcome, Output, OutputReport, Progress,
    Report, Run, SourceReport,
};
pub use sink::{Format, Period};

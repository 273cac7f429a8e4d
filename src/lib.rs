//! ksqlDB's time and window SQL as DataFusion operators over Arrow batches.

mod aggregate;
mod dataflow;
mod error;
mod expression;
mod operators;
mod plan;
mod record;
mod sink;
mod source;
mod sql;
mod state;
mod time;

pub use dataflow::{AtEnd, Reason};
pub use error::{Error, Result};
pub use plan::Contents;

//! What every operator shares: batches, the plan's nodes, and the loop that drives them.

mod batch;
mod drops;
mod exec;
mod feed;
mod graph;
mod inbox;
mod ledger;
mod metrics;
mod operator;
pub(crate) mod snapshot;
mod spill;
#[cfg(feature = "cluster")]
pub(crate) mod team;
mod workers;

pub(crate) use batch::{Batch, END_OF_INPUT, Step, flatten};
#[cfg(feature = "cluster")]
pub(crate) use drops::Dropped;
pub(crate) use exec::{Node, OperatorExec, Role};
pub(crate) use feed::{Feed, Steps};
pub(crate) use graph::Dataflow;
pub(crate) use inbox::Inbox;
pub(crate) use ledger::Ledger;
pub use ledger::Reason;
#[cfg(feature = "cluster")]
pub(crate) use ledger::Totals;
pub use operator::AtEnd;
pub(crate) use operator::{Core, Operator, Runtime};
pub(crate) use spill::{Extent, SpillFile};
pub(crate) use workers::{Lane, Promise, Workers, take_due};

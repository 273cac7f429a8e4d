//! The folder of `--state`: a run's latest checkpoint, and the outputs that it has written so far.
//!
//! ```text
//! rowtime.lock         held by the process that uses the folder
//! rowtime.checkpoint   input positions, operator state, and how much of each draft counts
//! rowtime.drafts/      the outputs' bytes
//! rowtime.id           names its transactions, if it writes topics
//! ```
//!
//! Drafts only grow, and a checkpoint replaces the last by a rename, once it and the drafts are on
//! disk. So whenever a run dies, the checkpoint is whole and the drafts hold at least what it says.

mod drafts;
mod file;
mod identity;
mod partner;
mod schedule;
mod store;
#[cfg(test)]
mod tests;
mod writeback;

pub(crate) use drafts::{Draft, Drafts};
pub(crate) use file::Pieces;
pub(crate) use identity::Identity;
pub(crate) use partner::Partner;
pub(crate) use schedule::Schedule;
pub(crate) use store::{Saved, Store};

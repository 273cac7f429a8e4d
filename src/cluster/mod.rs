//! Replays across machines, on `datafusion-distributed`.
//!
//! The engine's plan is one stage, with a task on each worker. A task is a member of a
//! [`Team`](crate::dataflow::team::Team), with an output partition for the coordinator and one for
//! each other member.
//!
//! ```text
//! DistributedExec ─ CoalescePartitionsExec ─ NetworkCoalesceExec ─┬─ MemberExec ◄─┐ each reads its
//!                                                                 └─ MemberExec ◄─┘ partition of the others
//! ```
//!
//! `NetworkShuffleExec` would not do. Its stages form a tree, while stream time and results must go
//! back and forth, and it mixes its inputs while declaring their order.

mod coordinator;
mod exec;
mod links;
mod secret;
mod task;
mod wire;
mod worker;

pub(crate) use coordinator::Cluster;
pub(crate) use secret::Secret;
pub(crate) use worker::{Identity, Worker};

/// Both ends must have the same. The protocol's number rises whenever what members send changes.
const VERSION: &str = concat!("rowtime ", env!("CARGO_PKG_VERSION"), ", protocol 2");

//! Random queries over random histories, compared with the model.
//!
//! Each property runs a few [`seeds`](crate::seeds::seeds). A failure prints its script and the
//! fewest records that still show it.

mod aggregates;
mod check;
mod engine;
mod history;
mod input;
mod joins;
mod rowtime_rules;

//! What the functions are written with: overloads, typed arguments and result builders.
//!
//! A function downcasts its arguments once for a batch, then gives a builder a closure that computes
//! one row. In that closure `?` on a NULL argument makes the row NULL, and `?` on an error makes it
//! a [`Failure`](crate::Failure).

mod batch;
mod compiled;
mod elements;
pub(crate) mod overload;
mod runs;

pub(crate) use batch::{Batch, Column, Miss, Row};
pub(crate) use elements::{Identities, Lists, Order, in_use, java_order};
pub(crate) use runs::Picks;

//! Aggregate functions, each keeping its state for many groups in numbered slots.

mod accumulator;
mod definition;
mod encoding;
mod fold;
mod functions;
mod rank;
#[cfg(test)]
mod tests;
mod user;

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;

pub(crate) use accumulator::{Accumulator, Action, NO_SLOT};
pub(crate) use definition::{Argument, Bound, CollectLimits};
pub(crate) use functions::{all, bind, is_aggregate};
pub(crate) use user::{Modifiers, bind_user};

/// An aggregate function with its argument types and constant arguments settled.
pub(crate) trait AggregateFunction: fmt::Debug + Send + Sync {
    fn return_type(&self) -> DataType;

    /// Whether it supports [`Action::Undo`], which aggregating a table needs.
    fn can_undo(&self) -> bool;

    /// Whether splitting rows into parts in any way, and merging those in any order, gives exactly
    /// the result of adding them one by one. It holds for integer sums, but not for DOUBLE sums.
    fn merges_exactly(&self) -> bool;

    /// Whether adding a row takes only a few instructions.
    fn is_light(&self) -> bool {
        false
    }

    fn accumulator(&self) -> Box<dyn Accumulator>;
}

/// An aggregate function applied to columns of an operator's input.
#[derive(Debug, Clone)]
pub(crate) struct AggregateCall {
    pub function: Arc<dyn AggregateFunction>,
    /// The input columns, without constants such as TOPK's `k`. None for `COUNT(*)`.
    pub arguments: Vec<usize>,
    /// The call as written, such as `SUM(BYTES)`: its output column's name.
    pub name: String,
}

//! The syntax tree.

mod display;
mod expression;
mod query;
mod statement;

pub(crate) use expression::*;
pub(crate) use query::*;
pub(crate) use statement::*;

//! The syntax tree.

mod display;
mod expression;
mod query;
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "some are only for the workbench"))]
mod statement;

pub(crate) use expression::*;
pub(crate) use query::*;
pub(crate) use statement::*;

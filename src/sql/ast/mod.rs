//! The syntax tree.

mod display;
mod expression;

pub(crate) use expression::*;

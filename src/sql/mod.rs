//! ksqlDB text to a syntax tree with spans.

pub(crate) mod ast;
mod error;

pub(crate) use error::{Span, SqlError, SqlResult};

/// The deepest that an expression or a type may nest. Each `+` of a chain counts as a level;
/// the terms of AND, OR, `||`, IN and CASE do not.
pub(crate) const MAX_DEPTH: usize = 128;

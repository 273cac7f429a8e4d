//! ksqlDB text to a syntax tree with spans.

pub(crate) mod ast;
mod error;
mod lexer;
mod parser;
#[cfg(feature = "cli")]
mod split;
#[cfg(test)]
mod tests;
mod variables;

pub(crate) use error::{Span, SqlError, SqlResult};
pub(crate) use parser::{parse_expression, parse_script};
#[cfg(feature = "cli")]
pub(crate) use {
    lexer::TokenKind,
    split::{Piece, blank, statements, tokens},
};

/// The deepest that an expression or a type may nest. Each `+` of a chain counts as a level;
/// the terms of AND, OR, `||`, IN and CASE do not.
pub(crate) const MAX_DEPTH: usize = 128;

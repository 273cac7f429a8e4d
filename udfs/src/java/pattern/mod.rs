//! `DateTimeFormatter.ofPattern`.

use super::Zone;

/// A pattern is malformed, or a value does not fit it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DateTimeError(String);

/// A compiled Java date pattern, such as `yyyy-MM-dd'T'HH:mm:ss`.
#[derive(Debug, Clone)]
pub struct DatePattern {}

impl DatePattern {
    /// Compiles a pattern.
    pub fn compile(pattern: &str) -> Result<Self, DateTimeError> {
        Err(DateTimeError(format!("date pattern '{pattern}' is not supported yet")))
    }

    /// Reads `text` as epoch milliseconds, in `zone` unless the text names its own.
    pub fn parse(&self, text: &str, _zone: Zone) -> Result<i64, DateTimeError> {
        Err(DateTimeError(format!("cannot parse '{text}'")))
    }

    /// Appends an instant, as seen in `zone`, to `out`.
    pub fn format(
        &self,
        epoch_ms: i64,
        _zone: Zone,
        _out: &mut String,
    ) -> Result<(), DateTimeError> {
        Err(DateTimeError(format!("cannot format {epoch_ms}")))
    }
}

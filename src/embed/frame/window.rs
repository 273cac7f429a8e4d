//! A window's shape and grace period.

use std::time::Duration;

use datafusion::common::plan_err;
use datafusion::error::{DataFusionError, Result};

use super::millis;
use crate::dataflow::{Node, OperatorExec};
use crate::operators::{Emit, Grouping, SessionAggregate, StreamTime, WindowAggregate};
use crate::time::{DEFAULT_GRACE_MS, Length, TimeWindows};

/// The windows of [`Events::aggregate`](super::Events::aggregate).
///
/// Each gives one row for each key when it closes, as with `EMIT FINAL`.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Window {
    shape: Shape,
    grace: Option<Duration>,
    emit: Emit,
}

#[derive(Debug, Clone, Copy)]
enum Shape {
    Time { size: Duration, advance: Duration },
    Session { gap: Duration },
}

impl Window {
    /// Windows of `size` that follow one another from the epoch. The end is exclusive.
    pub fn tumbling(size: Duration) -> Self {
        Self::hopping(size, size)
    }

    /// Windows of `size`, one starting every `advance`.
    pub fn hopping(size: Duration, advance: Duration) -> Self {
        Self { shape: Shape::Time { size, advance }, grace: None, emit: Emit::Final }
    }

    /// Runs of a key's rows that are at most `gap` apart. The bounds are its first and last times.
    pub fn session(gap: Duration) -> Self {
        Self { shape: Shape::Session { gap }, grace: None, emit: Emit::Final }
    }

    /// How long a window waits for late rows: by default 24 hours. [`Duration::MAX`] is for ever.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    /// Gives a row after every update, as with `EMIT CHANGES`. Sessions then get a last column
    /// `_deleted`, which is true for a session that another has absorbed.
    pub fn emit_changes(self) -> Self {
        Self { emit: Emit::Changes, ..self }
    }

    pub(super) fn has_tombstones(&self) -> bool {
        self.emit == Emit::Changes && matches!(self.shape, Shape::Session { .. })
    }

    pub(super) fn aggregate(self, grouping: Grouping, input: Node) -> Result<Node> {
        let grace_ms = self.grace.map_or(Ok(DEFAULT_GRACE_MS), |grace| millis("grace", grace))?;
        let (name, emit, stream_time) = (input.relation.clone(), self.emit, StreamTime::Rows);
        Ok(match self.shape {
            Shape::Time { size, advance } => {
                let size = Length::Millis(millis("a window's size", size)?);
                let advance = Length::Millis(millis("a window's advance", advance)?);
                let windows =
                    TimeWindows::try_new(size, advance, 0, None).map_err(DataFusionError::Plan)?;
                let operator = WindowAggregate { grouping, windows, grace_ms, emit, stream_time };
                OperatorExec::operator(&name, operator, vec![input])
            }
            Shape::Session { gap: Duration::ZERO } => {
                return plan_err!("a session's gap must be above zero");
            }
            Shape::Session { gap } => {
                let (gap_ms, retention_ms) = (millis("a session's gap", gap)?, None);
                let operator = SessionAggregate {
                    grouping,
                    gap_ms,
                    grace_ms,
                    retention_ms,
                    emit,
                    stream_time,
                };
                OperatorExec::operator(&name, operator, vec![input])
            }
        })
    }
}

//! GROUP BY, with and without windows.
//!
//! The output is the keys, then one column for each call, then WINDOWSTART and WINDOWEND if there
//! are windows. Tombstones and rows with a NULL in any key are dropped, and do not advance stream
//! time.

use std::fmt;

use arrow::datatypes::{DataType, SchemaRef};
use itertools::Itertools;

use super::{columns_at, schema_of};
use crate::aggregate::AggregateCall;
use crate::time::TimeWindows;

/// What to aggregate, by what.
#[derive(Debug, Clone)]
pub(crate) struct Grouping {
    /// With none, all rows form one group.
    pub keys: Vec<usize>,
    pub calls: Vec<AggregateCall>,
}

/// When an aggregate gives its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Emit {
    /// After every row.
    Changes,
    /// Once, when the window closes.
    Final,
    /// Like `Final`, but the end of input gives even the windows that it holds open.
    Contents,
    /// Like `Final`, for a window over these windows. Each row's ROWTIME is its WINDOWSTART, and
    /// among the rows are *ticks*: tombstones whose time no later row will be before.
    Rollup,
}

/// What advances a windowed aggregate's stream time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StreamTime {
    Rows,
    /// Only the ticks of an [`Emit::Rollup`] upstream, so that no row is late.
    Ticks,
}

impl Grouping {
    fn schema(&self, input: &SchemaRef, windowed: bool) -> SchemaRef {
        let mut columns = columns_at(input, &self.keys);
        columns
            .extend(self.calls.iter().map(|call| (call.name.clone(), call.function.return_type())));
        if windowed {
            columns.extend(["WINDOWSTART", "WINDOWEND"].map(|name| (name.into(), DataType::Int64)));
        }
        schema_of(columns)
    }
}

impl fmt::Display for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.calls.iter().map(|call| &call.name).format(", "))
    }
}

impl fmt::Display for Emit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Changes => "every change",
            Self::Final | Self::Rollup => "final rows",
            Self::Contents => "final contents",
        })
    }
}

/// Tumbling and hopping windows.
#[derive(Debug)]
pub(crate) struct WindowAggregate {
    pub grouping: Grouping,
    pub windows: TimeWindows,
    pub grace_ms: i64,
    pub emit: Emit,
    pub stream_time: StreamTime,
}

/// Session windows.
#[derive(Debug)]
pub(crate) struct SessionAggregate {
    pub grouping: Grouping,
    pub gap_ms: i64,
    pub grace_ms: i64,
    /// A RETENTION beyond gap plus grace lets a row absorb a closed session. Always `None` for a
    /// query with EMIT FINAL.
    pub retention_ms: Option<i64>,
    pub emit: Emit,
    pub stream_time: StreamTime,
}

/// GROUP BY without a window.
#[derive(Debug)]
pub(crate) struct RunningAggregate {
    pub grouping: Grouping,
    /// `Changes`, or `Contents` for one row a group at the end of input.
    pub emit: Emit,
    /// Over a table: the input's BOOLEAN column from [`super::Retract`].
    pub retraction: Option<usize>,
}

crate::operators::unbuilt!(WindowAggregate, |s, i| s.grouping.schema(&i[0], true));
crate::operators::unbuilt!(SessionAggregate, |s, i| s.grouping.schema(&i[0], true));
crate::operators::unbuilt!(RunningAggregate, |s, i| s.grouping.schema(&i[0], false));

//! What a step does. Most become the operator of the same name.

use std::collections::HashSet;
use std::ops::Range;

use super::{Column, ColumnId, Stamp};
use crate::aggregate::AggregateCall;
use crate::expression::{Expression, TableCall};
use crate::operators::{Emit, JoinKind, OldRow, Padding, Projected, StreamTime};
use crate::time::TimeWindows;

#[derive(Debug, Clone)]
pub(in crate::plan) enum Op {
    /// The input of the catalog's relation with this index.
    Source {
        relation: usize,
        columns: Vec<Column>,
        has_stated_time: bool,
    },
    /// Any number of inputs that define the same columns.
    Merge,
    /// The same, for records that a relation with another key may read.
    Topic,
    Extend(Vec<Definition>),
    Filter {
        predicate: Expression,
        keep_tombstones: bool,
    },
    TableFilter {
        predicate: Expression,
        keys: Vec<ColumnId>,
        expiry: Option<(ColumnId, i64)>,
        old_row: OldRow,
    },
    Explode(Vec<(ColumnId, TableCall)>),
    Restamp(Stamp),
    Aggregate(Box<Aggregation>),
    Join(Box<Joining>),
    /// A table's final rows. [`super::Graph::settle`] works out how to get them.
    Settle {
        emit: Emit,
        keys: Vec<ColumnId>,
        bounds: Vec<Column>,
    },
    FinalContents {
        keys: Vec<ColumnId>,
        bounds: Vec<ColumnId>,
    },
    /// By this column, or else by ROWTIME.
    TimeRange(Option<ColumnId>, Range<i64>),
    SkipTombstones,
    SkipKeyless(Vec<ColumnId>),
    /// Exactly these columns, for a sink.
    Output(Vec<(String, Projected)>),
    Limit(usize),
}

pub(in crate::plan) type Definition = (Column, Projected);

#[derive(Debug, Clone)]
pub(in crate::plan) struct Aggregation {
    pub keys: Vec<ColumnId>,
    pub calls: Vec<AggregateCall>,
    /// The keys, the calls' results, then any window's bounds.
    pub output: Vec<ColumnId>,
    pub over: Over,
    pub emit: Emit,
}

#[derive(Debug, Clone)]
pub(in crate::plan) enum Over {
    Stream,
    /// A table with this identity.
    Table(Vec<ColumnId>),
    Windows {
        windows: Windows,
        grace_ms: i64,
        stream_time: StreamTime,
    },
}

#[derive(Debug, Clone)]
pub(in crate::plan) enum Windows {
    Time(TimeWindows),
    Session { gap_ms: i64, retention_ms: Option<i64> },
}

#[derive(Debug, Clone)]
pub(in crate::plan) struct Joining {
    pub kind: JoinKind,
    pub method: Method,
    pub keys: [Vec<ColumnId>; 2],
    pub condition: Option<Expression>,
    /// The input that this join adds to the query, and its columns.
    pub added: (usize, HashSet<ColumnId>),
    /// The key that a join of two tables puts after its other columns.
    pub output_key: Vec<ColumnId>,
}

#[derive(Debug, Clone)]
pub(in crate::plan) enum Method {
    Interval { before_ms: i64, after_ms: i64, grace_ms: i64, padding: Padding },
    StreamTable,
    Temporal { grace_ms: i64 },
    Table,
    ForeignKey { primary_key: Vec<ColumnId> },
}

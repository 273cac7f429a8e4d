//! SELECT and its clauses. Durations are in milliseconds.

use super::{Expr, Ident};
use crate::sql::Span;

#[derive(Debug, Clone)]
pub(crate) struct Query {
    pub select: Vec<SelectItem>,
    pub from: Relation,
    pub joins: Vec<JoinClause>,
    pub window: Option<WindowClause>,
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub partition_by: Vec<Expr>,
    pub having: Option<Expr>,
    pub emit: Option<(Refinement, Span)>,
    pub limit: Option<(usize, Span)>,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub(crate) enum SelectItem {
    Expr {
        expr: Expr,
        alias: Option<Ident>,
    },
    /// `*` or `source.*`
    Columns {
        source: Option<Ident>,
        span: Span,
    },
    /// `struct->*`
    Fields(Expr),
}

#[derive(Debug, Clone)]
pub(crate) struct Relation {
    pub name: Ident,
    pub alias: Option<Ident>,
}

#[derive(Debug, Clone)]
pub(crate) struct JoinClause {
    pub kind: JoinType,
    pub right: Relation,
    pub timing: Option<JoinTiming>,
    pub grace_ms: Option<i64>,
    pub on: Expr,
    /// The clause without its ON.
    pub span: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum JoinType {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Debug, Clone)]
pub(crate) enum JoinTiming {
    Within {
        before_ms: i64,
        after_ms: i64,
    },
    /// `FOR SYSTEM_TIME AS OF`
    AsOf(Expr),
}

#[derive(Debug, Clone)]
pub(crate) struct WindowClause {
    pub shape: WindowShape,
    pub retention_ms: Option<i64>,
    pub grace_ms: Option<i64>,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub(crate) enum WindowShape {
    /// A tumbling window advances by its size.
    Time {
        size: Period,
        advance: Period,
        offset_ms: Option<i64>,
        zone: Option<(String, Span)>,
    },
    Session {
        gap_ms: i64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Period {
    Millis(i64),
    Weeks(i64),
    Months(i64),
}

/// What follows EMIT.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refinement {
    Changes,
    Final,
}

impl Query {
    /// The expressions of its SELECT list.
    pub fn selected(&self) -> impl Iterator<Item = &Expr> {
        self.select.iter().filter_map(|item| match item {
            SelectItem::Expr { expr, .. } | SelectItem::Fields(expr) => Some(expr),
            SelectItem::Columns { .. } => None,
        })
    }

    /// The expressions of all its clauses.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let conditions = self.joins.iter().map(|join| &join.on).chain(&self.filter);
        let keys = self.group_by.iter().chain(&self.partition_by);
        self.selected().chain(conditions).chain(keys).chain(&self.having)
    }

    /// The streams and tables that it reads, in written order.
    pub fn relations(&self) -> impl Iterator<Item = &Relation> {
        [&self.from].into_iter().chain(self.joins.iter().map(|join| &join.right))
    }
}

impl Relation {
    /// The name that qualifies its columns.
    pub fn qualifier(&self) -> &Ident {
        self.alias.as_ref().unwrap_or(&self.name)
    }
}

//! Statements.

use std::fmt;

use arrow::datatypes::DataType;

use super::{Expr, Ident, Query};
use crate::sql::Span;

#[derive(Debug, Clone)]
pub(crate) struct Statement {
    pub kind: StatementKind,
    /// Without the semicolon.
    pub span: Span,
}

#[derive(Debug, Clone)]
pub(crate) enum StatementKind {
    Query(Box<Query>),
    Create(Create),
    InsertSelect {
        target: Ident,
        properties: Vec<Property>,
        query: Box<Query>,
    },
    InsertValues(Row),
    Alter {
        kind: RelationKind,
        name: Ident,
        added: Vec<ColumnDefinition>,
    },
    Drop {
        kind: RelationKind,
        name: Ident,
        if_exists: bool,
        delete_topic: bool,
    },
    /// SET, or with no value UNSET.
    Set {
        key: String,
        value: Option<String>,
    },
    /// CREATE TYPE, DROP TYPE, DEFINE or UNDEFINE, which the parser itself carries out.
    Definition,
    /// A statement that manages a server, by its first words, such as `TERMINATE`.
    Server(String),
    Shell(ShellCommand),
    Assert(Assertion),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RelationKind {
    Stream,
    Table,
}

impl fmt::Display for RelationKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Stream { "stream" } else { "table" })
    }
}

/// CREATE STREAM or CREATE TABLE, from a declaration or from a query.
#[derive(Debug, Clone)]
pub(crate) struct Create {
    pub kind: RelationKind,
    pub name: Ident,
    pub or_replace: bool,
    pub if_not_exists: bool,
    /// `CREATE SOURCE …`
    pub read_only: bool,
    pub columns: Vec<ColumnDefinition>,
    pub properties: Vec<Property>,
    pub query: Option<Box<Query>>,
}

#[derive(Debug, Clone)]
pub(crate) struct ColumnDefinition {
    pub name: Ident,
    pub data_type: DataType,
    pub constraint: Option<Constraint>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Constraint {
    Key,
    PrimaryKey,
    Headers,
    Header(String),
}

/// An entry of `WITH (…)`. Numbers and booleans are kept as text.
#[derive(Debug, Clone)]
pub(crate) struct Property {
    pub name: Ident,
    pub value: String,
    pub value_span: Span,
}

/// `target (columns) VALUES (values)`. The columns may be left out.
#[derive(Debug, Clone)]
pub(crate) struct Row {
    pub target: Ident,
    pub columns: Vec<Ident>,
    pub values: Vec<Expr>,
}

#[derive(Debug, Clone)]
pub(crate) enum ShellCommand {
    /// SHOW or LIST, with what to list in upper case, such as `STREAMS`.
    Show(Ident),
    Describe(Ident),
    DescribeFunction(Ident),
    /// EXPLAIN of a stream or table.
    ExplainName(Ident),
    /// EXPLAIN of the statement at this place.
    Explain(Span),
    RunScript(String),
    /// The topic's name is in the letter case that it was written in.
    Print {
        topic: String,
        limit: Option<usize>,
    },
}

/// A check in a test file.
#[derive(Debug, Clone)]
pub(crate) enum Assertion {
    /// The target's next record is this row.
    Values(Row),
    /// The target's next record is a tombstone with this key.
    Tombstone(Row),
    /// A stream or table has these columns and properties.
    Relation(Create),
}

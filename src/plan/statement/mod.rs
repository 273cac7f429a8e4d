//! A script's statements, taken in order.

mod create;
mod declare;
pub(super) mod insert;
mod registered;

use super::catalog::Catalog;
use super::context::Context;
use super::logical::{Graph, Owner};
use super::query::{self, Selection};
use crate::error::Error;
use crate::sql::ast::{Ident, Query, RelationKind, ShellCommand, Statement, StatementKind};
use crate::sql::{Span, SqlError};

/// The statements so far.
pub(super) struct Script<'c> {
    pub context: Context<'c>,
    pub catalog: Catalog,
    pub graph: Graph,
    pub queries: Vec<BareQuery>,
    /// The result of the last statement that has one.
    pub last: Option<Subject>,
}

/// A SELECT that stands alone: a push or a pull query.
pub(super) struct BareQuery {
    pub owner: Owner,
    pub selection: Selection,
    /// The first relation that it reads.
    pub source: usize,
    pub is_pull: bool,
    pub limit: Option<usize>,
}

/// What a result can be of: an index into the catalog's relations, or into the bare queries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Relation(usize),
    Query(usize),
}

/// Why a statement cannot be planned.
pub(super) enum Fault {
    Script(SqlError),
    /// The columns of an input could not be read.
    Input(Error),
}

type Planned<T = ()> = Result<T, Fault>;

impl From<SqlError> for Fault {
    fn from(error: SqlError) -> Self {
        Self::Script(error)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Input(error)
    }
}

impl<'c> Script<'c> {
    pub fn new(context: Context<'c>) -> Self {
        let (catalog, graph) = Default::default();
        Self { context, catalog, graph, queries: Vec::new(), last: None }
    }

    /// Takes the statement at `index` of the script `text`.
    pub fn add(&mut self, statement: &Statement, index: usize, text: &str) -> Planned {
        let span = statement.span;
        match &statement.kind {
            StatementKind::Query(query) => self.bare_query(query)?,
            StatementKind::Create(create) => self.create(create)?,
            StatementKind::InsertSelect { target, properties, query } => {
                self.insert_query(target, properties, query)?;
            }
            StatementKind::InsertValues(row) => self.insert_row(row, index)?,
            StatementKind::Alter { kind, name, added } => self.alter(*kind, name, added)?,
            StatementKind::Drop { name, if_exists: true, .. }
                if self.catalog.get(&name.name).is_none() => {}
            StatementKind::Drop { kind, name, delete_topic, .. } => {
                self.drop(*kind, name, *delete_topic)?;
            }
            StatementKind::Set { key, value } => {
                let set = self.context.settings.set(key, value.as_deref());
                set.map_err(|message| SqlError::new(message, span))?;
            }
            StatementKind::Definition => {}
            StatementKind::Shell(ShellCommand::RunScript(_)) => {
                let error = SqlError::new("RUN SCRIPT is only for the shell", span);
                return Err(error.with_help("put that file's statements here").into());
            }
            StatementKind::Assert(_) => {
                let error = SqlError::new("ASSERT is only for test files", span);
                return Err(error.with_help("run this file with `rowtime test`").into());
            }
            StatementKind::Server(words) => self.skip(words, "manages a server", span, text),
            StatementKind::Shell(_) => {
                let word = text[span.range()].split_whitespace().next().unwrap_or_default();
                self.skip(&word.to_uppercase(), "is for the shell", span, text);
            }
        }
        Ok(())
    }

    fn skip(&mut self, words: &str, reason: &str, span: Span, text: &str) {
        let line = text[..span.start].matches('\n').count() + 1;
        self.context.notes.push(format!("skipped {words} on line {line}, which {reason}"));
    }

    fn bare_query(&mut self, query: &Query) -> Planned {
        let owner = Owner { name: format!("QUERY_{}", self.queries.len() + 1), span: query.span };
        let (selection, reads) = self.query(query, &owner, false)?;
        self.last = Some(Subject::Query(self.queries.len()));
        let (is_pull, limit) = (query.emit.is_none(), query.limit.map(|(rows, _)| rows));
        self.queries.push(BareQuery { owner, selection, source: reads[0], is_pull, limit });
        Ok(())
    }

    /// Plans `query`, and also gives the relations that it reads.
    fn query(
        &mut self,
        query: &Query,
        owner: &Owner,
        persistent: bool,
    ) -> Planned<(Selection, Vec<usize>)> {
        let reads = query.relations().map(|written| self.readable(&written.name));
        let reads = reads.collect::<Planned<Vec<_>>>()?;
        let relations: Vec<_> = reads.iter().map(|&index| &self.catalog.relations[index]).collect();
        self.graph.owner = owner.clone();
        let selection =
            query::plan(query, &relations, persistent, &mut self.context, &mut self.graph);
        Ok((selection?, reads))
    }

    /// The relation `name`, which must be of `kind`.
    fn existing(&self, kind: RelationKind, name: &Ident) -> Planned<usize> {
        let index = self.catalog.find(name)?;
        let actual = self.catalog.relations[index].rows.kind;
        if actual != kind {
            let error = SqlError::new(format!("{name} is a {actual}, not a {kind}"), name.span);
            return Err(error.into());
        }
        Ok(index)
    }

    fn drop(&mut self, kind: RelationKind, name: &Ident, delete_topic: bool) -> Planned {
        let index = self.existing(kind, name)?;
        if delete_topic && self.catalog.relations[index].is_read_only() {
            let message = format!("cannot delete the topic of the SOURCE {kind} {name}");
            return Err(SqlError::new(message, name.span)
                .with_help("leave out DELETE TOPIC")
                .into());
        }
        if let Some((_, reader)) = self.catalog.iter().find(|(_, it)| it.reads.contains(&index)) {
            let reader = reader.name();
            let error =
                SqlError::new(format!("cannot drop {name}, which {reader} reads"), name.span);
            return Err(error.with_help(format!("drop {reader} first")).into());
        }
        self.catalog.remove(index);
        if self.last == Some(Subject::Relation(index)) {
            let written = self.catalog.iter().filter(|(_, relation)| !relation.writers.is_empty());
            self.last = written.last().map(|(index, _)| Subject::Relation(index));
        }
        Ok(())
    }
}

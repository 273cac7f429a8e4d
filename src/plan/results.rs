//! The last steps of each wanted result: which of its rows, and which columns.

use std::collections::HashSet;

use itertools::Itertools;

use super::catalog::Relation;
use super::encoding::encoding;
use super::logical::{Column, Graph, Op, Rows, StepId};
use super::properties::Properties;
use super::query::{Selection, claim};
use super::statement::{Fault, Script, Subject};
use super::{Contents, Options};
use crate::error::Error;
use crate::operators::{Emit, Projected};
use crate::record::Encoding;
use crate::sink::TopicSpec;
use crate::sql::ast::Ident;
use crate::sql::{Span, SqlError};

/// An output of the plan, before it has operators.
pub(super) struct Wanted {
    pub name: String,
    pub step: StepId,
    pub topic: Option<TopicSpec>,
}

impl Script<'_> {
    /// The result called `name`, in any letter case, or else the script's last.
    pub fn subject(&mut self, name: Option<&str>) -> Result<Subject, Fault> {
        let Some(name) = name else {
            let message =
                "the script has no query; add a SELECT, or name a source with --output NAME=FILE";
            return Ok(self.last.ok_or_else(|| Error::Invalid(message.into()))?);
        };
        let relations =
            self.catalog.iter().map(|(index, it)| (it.name(), Subject::Relation(index)));
        let queries = self.queries.iter().enumerate();
        let queries = queries.map(|(index, query)| (&*query.owner.name, Subject::Query(index)));
        let all = relations.chain(queries).collect_vec();
        let exact = all.iter().find(|(own, _)| *own == name);
        let folded = || all.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
        if let Some((_, subject)) = exact.or_else(folded) {
            return Ok(*subject);
        } else if self.context.inputs.names().iter().any(|bound| bound.eq_ignore_ascii_case(name)) {
            let name = Ident { name: name.to_uppercase(), quoted: false, span: Span::default() };
            return self.readable(&name).map(Subject::Relation);
        }
        let names = all.iter().map(|(name, _)| name);
        Err(argument_error(&format!("the script has no result {name}"), name, names).into())
    }

    /// The rows of `subject`, as a file or a terminal gets them.
    pub fn result(&mut self, subject: Subject) -> Wanted {
        let (owner, selection, is_push, limit) = match subject {
            Subject::Relation(index) => {
                let relation = &self.catalog.relations[index];
                (&relation.owner, &relation.selection, false, None)
            }
            Subject::Query(index) => {
                let query = &self.queries[index];
                (&query.owner, &query.selection, !query.is_pull, query.limit)
            }
        };
        let (graph, options) = (&mut self.graph, self.context.options);
        graph.owner = owner.clone();
        let mut rows = selection.rows.clone();
        if !rows.is_table() && graph.has_tombstones(rows.step) {
            graph.apply(&mut rows, Op::SkipTombstones);
        } else if rows.is_table() && options.emit.map_or(!is_push, |emit| emit == Contents::Table) {
            graph.final_rows(&mut rows, Emit::Contents);
        }
        restrict(&mut rows, options, graph);
        let is_named = matches!(subject, Subject::Relation(_));
        let columns = columns(selection, is_named, graph.has_tombstones(rows.step));
        graph.apply(&mut rows, Op::Output(columns));
        if let Some(limit) = limit {
            graph.apply(&mut rows, Op::Limit(limit));
        }
        Wanted { name: owner.name.clone(), step: rows.step, topic: None }
    }

    /// The records of `subject`, as a topic gets them. A bare query has its source's formats.
    pub fn records(&mut self, subject: Subject) -> Result<Wanted, Fault> {
        let (graph, options) = (&mut self.graph, self.context.options);
        let query = match subject {
            Subject::Relation(index) => {
                return Ok(topic(&self.catalog.relations[index], options, graph));
            }
            Subject::Query(index) => &self.queries[index],
        };
        let (selection, span) = (&query.selection, query.owner.span);
        let columns = [&selection.rows.keys[..], &selection.values().cloned().collect_vec()];
        let inherited = Some(&self.catalog.relations[query.source].encoding);
        let encoding =
            encoding(Properties::of_query(&[])?, inherited, columns, &mut self.context, span)?;
        graph.owner = query.owner.clone();
        let (mut rows, name) = (selection.rows.clone(), &query.owner.name);
        let topic = into_records(&mut rows, selection, (name, encoding), options, graph);
        query.limit.into_iter().for_each(|limit| graph.apply(&mut rows, Op::Limit(limit)));
        Ok(Wanted { name: name.clone(), step: rows.step, topic: Some(topic) })
    }

    /// The records that each relation's queries write.
    pub fn topics(&mut self) -> Vec<Wanted> {
        let written = self.catalog.relations.iter().filter(|relation| relation.writes_topic());
        written.map(|relation| topic(relation, self.context.options, &mut self.graph)).collect()
    }
}

/// What queries write to the relation's topic, or if none does, what it reads.
fn topic(relation: &Relation, options: &Options, graph: &mut Graph) -> Wanted {
    graph.owner = relation.owner.clone();
    let mut rows = relation.rows.clone();
    if !relation.writers.is_empty() {
        rows.step = graph.add(Op::Merge, relation.writers.iter().map(|it| it.step).collect());
    }
    let form = (relation.topic_or_name(), relation.encoding.clone());
    let topic = into_records(&mut rows, &relation.selection, form, options, graph);
    Wanted { name: relation.name().into(), step: rows.step, topic: Some(topic) }
}

fn into_records(
    rows: &mut Rows,
    selection: &Selection,
    (topic, encoding): (&str, Encoding),
    options: &Options,
    graph: &mut Graph,
) -> TopicSpec {
    restrict(rows, options, graph);
    let columns = selection.stored().map(|column| (column.name.clone(), column.kept()));
    graph.apply(rows, Op::Output(columns.collect()));
    let window = rows.window.as_ref().map(|window| window.kind);
    TopicSpec { topic: topic.into(), key_columns: rows.keys.len(), window, encoding }
}

/// `--from` and `--to`
fn restrict(rows: &mut Rows, options: &Options, graph: &mut Graph) {
    let (from, to) = options.range;
    if from.is_some() || to.is_some() {
        let window_start = rows.bounds().first().map(|start| start.id);
        graph.apply(
            rows,
            Op::TimeRange(window_start, from.unwrap_or(i64::MIN)..to.unwrap_or(i64::MAX)),
        );
    }
}

/// The selected columns, then those without which a row could not be told apart or replayed.
fn columns(selection: &Selection, is_named: bool, has_deletes: bool) -> Vec<(String, Projected)> {
    let Selection { rows, columns: selected, mentions_bounds, shows_bounds } = selection;
    let mut taken: HashSet<_> = selected.iter().map(|column| column.name.clone()).collect();
    let bounds = rows.bounds().iter().zip(shows_bounds);
    let bounds = bounds.filter(|(_, shown)| !mentions_bounds || (has_deletes && !**shown));
    let is_missing = |key: &&Column| selected.iter().all(|column| column.id != key.id);
    let keys = rows.keys.iter().filter(is_missing).filter(|_| is_named || has_deletes);
    let rowtime = (is_named && !taken.contains("ROWTIME")).then(Column::rowtime);
    let added = bounds.map(|(bound, _)| bound).chain(keys).chain(&rowtime);
    let added = added.map(|column| (&*column.name, column.kept()));
    let added = added.chain(has_deletes.then_some(("_DELETED", Projected::Deleted)));
    let selected = selected.iter().map(|column| (column.name.clone(), column.kept()));
    selected.chain(added.map(|(name, value)| (claim(name, &mut taken), value))).collect()
}

/// An argument holds `name`, which is none of `known`.
pub(super) fn argument_error<S: AsRef<str>>(
    message: &str,
    name: &str,
    known: impl Iterator<Item = S> + Clone,
) -> Error {
    let near = SqlError::new("", Span::default()).suggest(name, known.clone()).help;
    let listed = known.take(20).map(|name| name.as_ref().to_string()).join(", ");
    Error::Invalid(match near {
        Some(help) => format!("{message}; {help}"),
        None if listed.is_empty() => message.into(),
        None => format!("{message}; it has {listed}"),
    })
}

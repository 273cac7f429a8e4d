//! Plays one test's statements, so that each assertion sees what the inserts before it caused.
//!
//! A test is cut into *acts* wherever a definition follows an insert or an assertion. An act is
//! one run of everything up to its end, from which it takes the records that its own inserts cause.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use arrow::array::RecordBatch;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::assertion::{self, Record};
use crate::dataflow::AtEnd;
use crate::error::{Error, Result};
use crate::plan::{Contents, Outline};
use crate::run::Run;
use crate::sql::ast::{Assertion, Statement, StatementKind};
use crate::sql::{SqlError, blank, parse_script};
use crate::workbench::Rehearsal;

/// By stream or table, the records that no assertion has taken, each after the number of the
/// statement that caused it. Assertions are not numbered.
type Queues = HashMap<String, VecDeque<(u64, Record)>>;

pub(super) fn play(text: &str, path: &Path, prepare: &dyn Fn(Run) -> Run) -> Result<()> {
    let fault = |error: SqlError| Error::Invalid(error.render(&path.to_string_lossy(), text));
    let empty = tempfile::NamedTempFile::new()?;
    let mut run = prepare(Run::new("")).records(empty.path()).at_end(AtEnd::Hold);
    let statements = parse_script(text, &run.options().variables).map_err(fault)?;
    let is_assertion = |statement: &Statement| matches!(statement.kind, StatementKind::Assert(_));
    let acts = |statement: &Statement| {
        is_assertion(statement) || matches!(statement.kind, StatementKind::InsertValues(_))
    };

    let (mut script, mut queues, mut played) = (text.to_owned(), Queues::new(), 0);
    statements
        .iter()
        .filter(|each| is_assertion(each))
        .for_each(|each| blank(&mut script, each.span.range()));
    for act in statements.chunk_by(|before, after| !acts(before) || acts(after)) {
        run.rewrite(script[..act[act.len() - 1].span.end].into(), 0, Some(path));
        let outline = run.outline()?;
        record(&mut run, &outline, played, &mut queues)?;
        for statement in act {
            let StatementKind::Assert(assertion) = &statement.kind else {
                played += 1;
                continue;
            };
            let (Assertion::Values(row) | Assertion::Tombstone(row)) = assertion else {
                assertion::check(assertion, &outline, None, statement.span).map_err(fault)?;
                continue;
            };
            let queue = queues.get_mut(&row.target.name);
            let next = queue.and_then(|queue| queue.pop_front_if(|(cause, _)| *cause < played));
            assertion::check(assertion, &outline, next.map(|next| next.1), statement.span)
                .map_err(fault)?;
        }
    }
    if statements.iter().any(is_assertion) || text.contains("--@") {
        return Ok(());
    }
    Err(Error::Invalid("the file has no --@test: line and no ASSERT, so it tests nothing".into()))
}

/// Queues the records that statements from number `first` on cause, and all of a new relation's.
fn record(run: &mut Run, outline: &Outline, first: u64, queues: &mut Queues) -> Result<()> {
    queues.retain(|name, _| outline.relations.iter().any(|relation| relation.name == *name));
    let plan = run.plan(|options| {
        let sources = outline.relations.iter().filter(|relation| !relation.is_written);
        options.results = sources.map(|relation| Some(relation.name.clone())).collect();
        (options.topics, options.emit) = (true, Some(Contents::Changes));
    })?;
    let is_new = plan.outputs.iter().map(|output| !queues.contains_key(&output.name)).collect_vec();
    plan.outputs.iter().for_each(|output| _ = queues.entry(output.name.clone()).or_default());
    Rehearsal::open(run, &plan)?.perform(run, |index, batch, reader| {
        let output = &plan.outputs[index];
        let rows: RecordBatch = batch.to_record_batch(&output.node.schema())?;
        let records = (0..batch.len()).filter_map(|row| {
            let cause = reader.inserted_by(batch.positions[row]).unwrap_or(0);
            let (rowtime, is_tombstone) = (batch.times[row], batch.is_deleted(row));
            (is_new[index] || cause >= first)
                .then(|| (cause, Record { row: rows.slice(row, 1), rowtime, is_tombstone }))
        });
        queues.entry(output.name.clone()).or_default().extend(records);
        Ok(())
    })
}

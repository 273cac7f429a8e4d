//! The rows that a run did not use, as a result of their own.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringBuilder};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::report::label;
use crate::dataflow::{
    END_OF_INPUT, Extent, Ledger, OperatorExec, Reason, Role, SpillFile, snapshot,
};
use crate::error::Result;
use crate::sink::{Sink, json_field};
use crate::source::{Reader, SourceRow};

const TEXT_COLUMNS: [&str; 5] = ["source", "position", "reason", "detail", "operator"];

pub(super) struct DroppedRows {
    sink: Box<dyn Sink>,
    operators: Vec<(String, Ledger)>,
    /// The steps that a spilled operator has yet to apply: what their sources dropped, and their
    /// rows, from which to describe what the operator will drop.
    owed: Vec<(Extent, Extent)>,
    file: SpillFile,
}

type AtSources = Vec<(SourceRow, Reason, String)>;

impl DroppedRows {
    pub fn schema() -> SchemaRef {
        let text = TEXT_COLUMNS.map(|name| Field::new(name, DataType::Utf8, true));
        Arc::new(Schema::new(text.into_iter().chain([json_field("row")]).collect::<Vec<_>>()))
    }

    pub fn new(sink: Box<dyn Sink>, nodes: &[&OperatorExec]) -> Self {
        let operators = nodes.iter().filter(|node| matches!(node.role, Role::Operator(_)));
        let operators = operators.filter(|node| !node.is_repeat);
        let operators: Vec<_> = operators.map(|node| (label(node), node.ledger.clone())).collect();
        operators.iter().for_each(|(_, ledger)| ledger.itemize());
        Self { sink, operators, owed: Vec::new(), file: SpillFile::default() }
    }

    /// Writes what the latest step dropped, unless the dataflow `is_behind` and cannot say yet.
    pub fn gather(&mut self, reader: &mut Reader, is_behind: bool) -> Result<()> {
        let at_sources = reader.take_dropped();
        if !is_behind && self.owed.is_empty() {
            return self.write(at_sources, reader, END_OF_INPUT);
        }
        let at_sources = self.file.write(&snapshot::to_bytes(&at_sources)?)?;
        self.owed.push((at_sources, self.file.write(&reader.save_step()?)?));
        if is_behind {
            return Ok(());
        }
        self.file = SpillFile::default();
        for (at_sources, step) in std::mem::take(&mut self.owed) {
            reader.recall_step(&step.read()?)?;
            let last = reader.step_positions().last().unwrap_or(0);
            self.write(snapshot::from_bytes(&at_sources.read()?)?, reader, last)?;
        }
        self.write(Vec::new(), reader, END_OF_INPUT)
    }

    /// Writes one step's rows: those dropped at the sources, then in the operators up to `last`.
    fn write(&mut self, at_sources: AtSources, reader: &Reader, last: u64) -> Result<()> {
        let mut in_operators = Vec::new();
        for (label, ledger) in &self.operators {
            in_operators.extend(ledger.take_dropped(last)?.into_iter().map(|row| (row, label)));
        }
        if at_sources.is_empty() && in_operators.is_empty() {
            return Ok(());
        }
        in_operators.sort_by_key(|(dropped, _)| dropped.position);

        let mut columns: [StringBuilder; TEXT_COLUMNS.len() + 1] = Default::default();
        let mut append = |row: Option<&SourceRow>, reason: Reason, detail: &str, operator| {
            let part = |part: fn(&SourceRow) -> &str| row.map(part);
            let (source, place, json) =
                (part(|row| &row.source), part(|row| &row.place), part(|row| &row.row));
            let values = [source, place, Some(reason.name()), Some(detail), operator, json];
            columns.iter_mut().zip(values).for_each(|(column, value)| column.append_option(value));
        };
        for (row, reason, detail) in &at_sources {
            append(Some(row), *reason, detail, None);
        }
        for (dropped, operator) in &in_operators {
            let row = reader.describe(dropped.position);
            append(row.as_ref(), dropped.reason, &dropped.detail, Some(operator.as_str()));
        }
        self.sink.write(&columns.map(|mut column| Arc::new(column.finish()) as ArrayRef))
    }

    pub fn sink(&mut self) -> &mut dyn Sink {
        self.sink.as_mut()
    }

    pub fn finish(self) -> Result<()> {
        self.sink.finish()
    }
}

//! A source whose rows are in memory.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::Supply;
use crate::dataflow::snapshot;
use crate::error::Result;
use crate::source::bindings::Order;
use crate::source::conform::{Clock, Conformed, Conformer, Spelling};
use crate::source::order::sort_by;
use crate::source::rows::{Places, Stored};
use crate::source::tally::Tally;
use crate::source::{Rows, SourceSpec};

pub(in crate::source) struct Batches {
    index: usize,
    name: String,
    conformer: Conformer,
    order: Order,
    unread: VecDeque<RecordBatch>,
    rows_read: u64,
}

impl Batches {
    pub fn new(
        (index, spec): (usize, &SourceSpec),
        (schema, batches): (&SchemaRef, &[RecordBatch]),
        order: Order,
        itemize: bool,
    ) -> Result<Self> {
        let fields = schema.fields();
        let conformer = Conformer::new(spec, Clock::choose(spec, fields, false)?, itemize);
        let conformer = conformer.sorted_by(order.column(), spec, fields);
        conformer.sight(fields);
        if let Some(column) = conformer.unseen() {
            return Err(column.missing_from(&format!("the input of {}", spec.name), fields));
        }
        let (name, unread) = (spec.name.clone(), batches.iter().cloned().collect());
        Ok(Self { index, name, conformer, order, unread, rows_read: 0 })
    }

    fn conform_next(&mut self) -> Option<Result<Conformed>> {
        let stored = Stored::new(self.unread.pop_front()?, Places::From(self.rows_read + 1));
        self.rows_read += stored.batch.num_rows() as u64;
        Some(self.conformer.conform(stored, Spelling::default(), Vec::new()))
    }
}

impl Supply for Batches {
    fn clocks(&self) -> Vec<(usize, &Clock)> {
        vec![(self.index, self.conformer.clock())]
    }

    fn next(&mut self, tallies: &mut [Tally]) -> Result<Option<Vec<(usize, Rows)>>> {
        let (index, key) = (self.index, self.conformer.sort_column());
        let batches = std::iter::from_fn(|| self.conform_next());
        let batches = batches.take(if key.is_some() { usize::MAX } else { 1 });
        let parts = batches.map(|conformed| Ok(tallies[index].admit(conformed?)));
        let Some(mut rows) = Rows::concat(parts.collect::<Result<_>>()?)? else { return Ok(None) };
        if let Some(key) = key {
            rows = sort_by(rows, key)?;
        }
        Ok(Some(vec![(index, rows)]))
    }

    fn locate(&self, place: u64) -> String {
        format!("row {place} of {}", self.name)
    }

    fn save(&mut self, _: &mut [Tally]) -> Result<Vec<u8>> {
        snapshot::to_bytes(&self.rows_read)
    }

    fn resume(&mut self, saved: &[u8], _: &mut [Tally]) -> Result<()> {
        self.rows_read = snapshot::from_bytes(saved)?;
        let mut passed = self.rows_read as usize;
        for batch in &mut self.unread {
            let len = passed.min(batch.num_rows());
            *batch = batch.slice(len, batch.num_rows() - len);
            passed -= len;
        }
        Ok(())
    }

    fn is_plain(&self) -> bool {
        true
    }

    fn guesses_order(&self) -> bool {
        self.order == Order::Unstated
    }
}

//! A source whose rows come as record batches: from memory, or from a DataFusion plan.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::Supply;
use crate::dataflow::{Runtime, snapshot};
use crate::error::Result;
use crate::source::bindings::Order;
use crate::source::bookmark::changed;
use crate::source::conform::{Clock, Conformer, Spelling};
use crate::source::order::{Feed, Sorted, Sorter};
use crate::source::rows::{Places, Stored};
use crate::source::tally::Tally;
use crate::source::{Bindings, Rows, SourceSpec};

/// Starts the batches, which need hold only the columns with these indices.
pub(crate) type OpenBatches = Arc<dyn Fn(&[usize]) -> Result<BatchIterator> + Send + Sync>;

/// It may block.
pub(crate) type BatchIterator = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(in crate::source) struct Batches {
    index: usize,
    name: String,
    order: Order,
    runtime: Runtime,
    unread: Unread,
    /// If the rows are to be sorted, once they have been. Empty if there are none.
    sorted: Option<Vec<Sorted>>,
}

struct Unread {
    conformer: Conformer,
    batches: BatchIterator,
    rows_read: u64,
    /// The rows that an earlier run took.
    resumed_at: u64,
}

impl Batches {
    pub fn open(
        (index, spec): (usize, &SourceSpec),
        (schema, open): (&SchemaRef, &OpenBatches),
        bindings: &Bindings,
        runtime: &Runtime,
    ) -> Result<Self> {
        let (fields, order) = (schema.fields(), bindings.order(spec));
        let conformer = Conformer::new(spec, Clock::choose(spec, fields, false)?, bindings.itemize);
        let conformer = conformer.sorted_by(order.column(), spec, fields);
        conformer.require(&format!("the input of {}", spec.name), fields)?;
        let wanted = conformer.wanted();
        let columns =
            fields.iter().positions(|of| wanted.iter().any(|name| name.matches(of.name())));
        let batches = open(&columns.collect_vec())?;
        let unread = Unread { conformer, batches, rows_read: 0, resumed_at: 0 };
        let (name, runtime) = (spec.name.clone(), runtime.clone());
        Ok(Self { index, name, order, runtime, unread, sorted: None })
    }

    fn sort(&mut self, key: usize, tally: &mut Tally) -> Result<Vec<Sorted>> {
        let mut sorter = Sorter::new(key, None, &self.runtime);
        sorter.read(Box::new(&mut self.unread), tally)?;
        sorter.finish()
    }
}

impl Feed for &mut Unread {
    fn next(&mut self, tally: &mut Tally) -> Result<Option<Rows>> {
        let Some(batch) = self.batches.next().transpose()? else { return Ok(None) };
        let len = batch.num_rows();
        let passed = self.resumed_at.saturating_sub(self.rows_read).min(len as u64);
        let places = Places::From(self.rows_read + passed + 1);
        self.rows_read += len as u64;
        let stored = Stored::new(batch.slice(passed as usize, len - passed as usize), places);
        Ok(Some(tally.admit(self.conformer.conform(stored, Spelling::default(), Vec::new())?)))
    }
}

impl Supply for Batches {
    fn clocks(&self) -> Vec<(usize, &Clock)> {
        vec![(self.index, self.unread.conformer.clock())]
    }

    fn next(&mut self, tallies: &mut [Tally]) -> Result<Option<Vec<(usize, Rows)>>> {
        let tally = &mut tallies[self.index];
        if let (Some(key), None) = (self.unread.conformer.sort_column(), &self.sorted) {
            self.sorted = Some(self.sort(key, tally)?);
        }
        let rows = match &mut self.sorted {
            Some(sorted) => sorted.first_mut().map_or(Ok(None), |sorted| sorted.next(tally))?,
            None => (&mut self.unread).next(tally)?,
        };
        Ok(rows.map(|rows| vec![(self.index, rows)]))
    }

    fn locate(&self, place: u64) -> String {
        format!("row {place} of {}", self.name)
    }

    fn save(&mut self, _: &mut [Tally]) -> Result<Vec<u8>> {
        snapshot::to_bytes(&self.unread.rows_read.max(self.unread.resumed_at))
    }

    fn resume(&mut self, saved: &[u8], tallies: &mut [Tally]) -> Result<()> {
        let rows_read = snapshot::from_bytes(saved)?;
        let Some(key) = self.unread.conformer.sort_column().filter(|_| rows_read > 0) else {
            self.unread.resumed_at = rows_read;
            return Ok(());
        };
        // The earlier run counted every row before it gave any.
        let mut sorted = self.sort(key, &mut Tally::default())?;
        if self.unread.rows_read != rows_read {
            return Err(changed(&format!("the sorted input of {}", self.name), "has changed"));
        }
        for sorted in &mut sorted {
            sorted.resume(&mut tallies[self.index], |_| false)?;
        }
        self.sorted = Some(sorted);
        Ok(())
    }

    fn is_plain(&self) -> bool {
        true
    }

    fn guesses_order(&self) -> bool {
        self.order == Order::Unstated
    }
}

//! Sources whose rows a program hands over, in the order in which they are to arrive.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Fields, SchemaRef};
use parking_lot::Mutex;

use super::Supply;
use crate::error::Result;
use crate::source::conform::{Clock, Conformed, Conformer, Spelling};
use crate::source::rows::{Places, Stored};
use crate::source::tally::Tally;
use crate::source::{Rows, SourceSpec};

/// One supply for all sources. Clones share what has been pushed.
#[derive(Clone)]
pub(crate) struct Inlet {
    /// By source, with its name.
    conformers: Arc<[(String, Conformer)]>,
    pushed: Arc<Mutex<Pushed>>,
}

#[derive(Default)]
struct Pushed {
    rows: u64,
    unread: Vec<(usize, Conformed)>,
    is_closed: bool,
}

impl Inlet {
    /// A source with no `schema` will be given its declared columns.
    pub fn new(
        specs: &[SourceSpec],
        schema: impl Fn(&SourceSpec) -> Option<SchemaRef>,
    ) -> Result<Self> {
        let conformer = |spec: &SourceSpec| {
            let declared =
                spec.columns.iter().map(|it| Field::new(&it.name, it.data_type.clone(), true));
            let fields: Fields = schema(spec).map_or(declared.collect(), |it| it.fields().clone());
            Ok((
                spec.name.clone(),
                Conformer::new(spec, Clock::choose(spec, &fields, false)?, false),
            ))
        };
        let conformers = specs.iter().map(conformer).collect::<Result<_>>()?;
        Ok(Self { conformers, pushed: Arc::default() })
    }

    /// Gives each row to each of `sources` in turn. The last batch must have been read.
    pub fn push(&self, sources: &[usize], batch: &RecordBatch) -> Result<()> {
        let mut pushed = self.pushed.lock();
        let conform = |&source: &usize| {
            let (name, conformer) = &self.conformers[source];
            conformer.require(&format!("the batch for {name}"), batch.schema_ref().fields())?;
            let stored = Stored::new(batch.clone(), Places::From(pushed.rows + 1));
            Ok((source, conformer.conform(stored, Spelling::default(), Vec::new())?))
        };
        pushed.unread = sources.iter().map(conform).collect::<Result<_>>()?;
        pushed.rows += batch.num_rows() as u64;
        Ok(())
    }

    pub fn close(&self) {
        self.pushed.lock().is_closed = true;
    }
}

impl Supply for Inlet {
    fn clocks(&self) -> Vec<(usize, &Clock)> {
        self.conformers.iter().map(|(_, conformer)| conformer.clock()).enumerate().collect()
    }

    fn next(&mut self, tallies: &mut [Tally]) -> Result<Option<Vec<(usize, Rows)>>> {
        let unread = std::mem::take(&mut self.pushed.lock().unread);
        let admit = |(source, rows): (usize, _)| (source, tallies[source].admit(rows));
        Ok((!unread.is_empty()).then(|| unread.into_iter().map(admit).collect()))
    }

    fn is_waiting(&self) -> bool {
        let pushed = self.pushed.lock();
        pushed.unread.is_empty() && !pushed.is_closed
    }

    fn locate(&self, place: u64) -> String {
        format!("pushed row {place}")
    }

    fn is_plain(&self) -> bool {
        true
    }
}

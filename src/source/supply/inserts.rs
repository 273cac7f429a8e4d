//! The rows of `INSERT INTO … VALUES`, in the script's order.

use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::buffer::BooleanBuffer;

use super::Supply;
use crate::dataflow::snapshot;
use crate::error::Result;
use crate::source::conform::{Clock, Conformed, Conformer, Spelling};
use crate::source::rows::{Places, Stored, named_batch};
use crate::source::tally::Tally;
use crate::source::{Rows, SourceSpec};

pub(in crate::source) struct Inserts {
    /// With their sources. `None` once they have been read.
    rows: Option<Vec<(usize, Vec<Conformed>)>>,
}

impl Inserts {
    /// A row with no time of its own is at time 0, where ksqlDB would use the clock.
    pub fn new(specs: &[SourceSpec], itemize: bool) -> Result<Self> {
        let conform = |spec: &SourceSpec| {
            let row = |inserted: &crate::source::Inserted| {
                let names = spec.columns.iter().map(|column| &column.name);
                let batch = named_batch(names.zip(inserted.row.columns().iter().cloned()), 1)?;
                let clock =
                    Clock::choose(spec, batch.schema_ref().fields(), inserted.rowtime.is_some());
                let stored = Stored {
                    record_times: inserted
                        .rowtime
                        .map(|t| Arc::new(Int64Array::from(vec![t])) as _),
                    deleted: inserted.is_tombstone.then(|| BooleanBuffer::new_set(1)),
                    ..Stored::new(batch, Places::From(inserted.statement as u64))
                };
                let conformer = Conformer::new(spec, clock.unwrap_or(Clock::Untimed), itemize);
                conformer.conform(stored, Spelling::default(), Vec::new())
            };
            spec.inserted.iter().map(row).collect::<Result<Vec<_>>>()
        };
        let rows = specs.iter().enumerate().map(|(index, spec)| Ok((index, conform(spec)?)));
        Ok(Self { rows: Some(rows.collect::<Result<_>>()?) })
    }
}

impl Supply for Inserts {
    fn clocks(&self) -> Vec<(usize, &Clock)> {
        Vec::new()
    }

    fn next(&mut self, tallies: &mut [Tally]) -> Result<Option<Vec<(usize, Rows)>>> {
        let Some(sources) = self.rows.take() else { return Ok(None) };
        let mut parts = Vec::new();
        for (index, rows) in sources {
            let rows = rows.into_iter().map(|row| tallies[index].admit(row));
            parts.extend(Rows::concat(rows.collect())?.map(|rows| (index, rows)));
        }
        Ok(Some(parts))
    }

    fn locate(&self, place: u64) -> String {
        format!("statement {}", place + 1)
    }

    fn save(&mut self, _: &mut [Tally]) -> Result<Vec<u8>> {
        snapshot::to_bytes(&self.rows.is_none())
    }

    fn resume(&mut self, saved: &[u8], _: &mut [Tally]) -> Result<()> {
        let were_read = snapshot::from_bytes(saved)?;
        self.rows.take_if(|_| were_read);
        Ok(())
    }
}

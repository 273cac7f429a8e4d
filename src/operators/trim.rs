//! The rows that a result leaves out, whatever its query says.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int64Type, SchemaRef};

use super::stateless;
use crate::dataflow::{Batch, Core, Ledger, Operator, Reason, Runtime};
use crate::error::Result;

#[derive(Debug)]
pub(crate) enum Trim {
    /// A stream's tombstones, which have no row to show.
    Tombstones,
    /// `--from` and `--to`: the rows whose WINDOWSTART, or else ROWTIME, is outside `range`.
    Outside { window_start: Option<usize>, range: Range<i64> },
}

impl Trim {
    fn apply(&self, batch: Batch, ledger: &Ledger) -> Result<Batch> {
        match (self, &batch.deleted) {
            (Self::Tombstones, None) => Ok(batch),
            (Self::Tombstones, Some(deleted)) => {
                for row in deleted.set_indices() {
                    let detail = || "a stream's tombstone has no row to show".into();
                    ledger.drop_row(Reason::Tombstone, batch.positions[row], detail);
                }
                batch.filter(!deleted)
            }
            (Self::Outside { window_start, range }, _) => {
                let starts =
                    window_start.map(|start| batch.columns[start].as_primitive::<Int64Type>());
                let times = starts.map_or(&batch.times, |starts| starts.values());
                batch.filter(BooleanBuffer::collect_bool(times.len(), |row| {
                    range.contains(&times[row])
                }))
            }
        }
    }
}

impl Operator for Trim {
    fn name(&self) -> &'static str {
        "TrimExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        inputs[0].clone()
    }

    fn start(
        self: Arc<Self>,
        _: &[SchemaRef],
        ledger: Ledger,
        _: &Runtime,
    ) -> Result<Box<dyn Core>> {
        Ok(stateless(move |batch| self.apply(batch, &ledger)))
    }
}

impl fmt::Display for Trim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tombstones => "leaves out tombstones",
            Self::Outside { window_start: Some(_), .. } => "keeps a range of WINDOWSTART",
            Self::Outside { window_start: None, .. } => "keeps a range of ROWTIME",
        })
    }
}

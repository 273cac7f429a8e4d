//! The rows that are left out whatever a query says.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{Int64Type, SchemaRef};

use super::stateless;
use crate::dataflow::{Batch, Core, Ledger, Operator, Reason, Runtime};
use crate::error::Result;

#[derive(Debug)]
pub(crate) enum Trim {
    /// A table's rows that have NULL in all of these key columns.
    Keyless(Vec<usize>),
    /// A stream's tombstones, which have no row to show.
    Tombstones,
    /// `--from` and `--to`: the rows whose WINDOWSTART, or else ROWTIME, is outside `range`.
    Outside { window_start: Option<usize>, range: Range<i64> },
}

impl Trim {
    fn apply(&self, batch: Batch, ledger: &Ledger) -> Result<Batch> {
        let drop_unless = |keep: BooleanBuffer, reason, detail: &str| {
            for row in (!&keep).set_indices() {
                ledger.drop_row(reason, batch.positions[row], || detail.into());
            }
            batch.filter(keep)
        };
        match (self, &batch.deleted) {
            (Self::Keyless(keys), _) => {
                let nulls = keys.iter().map(|&key| batch.columns[key].logical_nulls());
                let valid = nulls.map(|nulls| nulls.map(NullBuffer::into_inner));
                match valid.reduce(|a, b| Some(&a? | &b?)).flatten() {
                    Some(keyed) => drop_unless(keyed, Reason::NullKey, "its primary key is NULL"),
                    None => Ok(batch),
                }
            }
            (Self::Tombstones, None) => Ok(batch),
            (Self::Tombstones, Some(deleted)) => {
                drop_unless(!deleted, Reason::Tombstone, "a stream's tombstone has no row to show")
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

    fn start(
        self: Arc<Self>,
        _: &[SchemaRef],
        ledger: Ledger,
        _: &Runtime,
    ) -> Result<Box<dyn Core>> {
        Ok(stateless::inline(move |batch, ledger: &Ledger| self.apply(batch, ledger), ledger))
    }
}

impl fmt::Display for Trim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Keyless(_) => "leaves out rows with no key",
            Self::Tombstones => "leaves out tombstones",
            Self::Outside { window_start: Some(_), .. } => "keeps a range of WINDOWSTART",
            Self::Outside { window_start: None, .. } => "keeps a range of ROWTIME",
        })
    }
}

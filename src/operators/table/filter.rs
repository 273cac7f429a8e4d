//! WHERE on a table, and HAVING under EMIT CHANGES.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use arrow::datatypes::{Int64Type, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::dataflow::{Batch, Core, Ledger, Operator, Runtime, snapshot};
use crate::error::Result;
use crate::expression::Expression;
use crate::operators::keyed::{self, Arrivals, Context, Keyed, Ranked, Shard, Stamped};
use crate::state::{CodeMap, Keys, map_bytes};
use crate::time::Watermark;

/// A row that stops passing becomes a tombstone, and a tombstone passes only if the row that it
/// deletes did.
#[derive(Debug)]
pub(crate) struct TableFilter {
    pub predicate: Expression,
    pub keys: Vec<usize>,
    /// For a windowed table, whose keys can be forgotten: the WINDOWEND column, and how long after
    /// it, by the largest ROWTIME seen here, a window can still change.
    pub expiry: Option<(usize, i64)>,
    pub old_row: OldRow,
}

/// What a failing row is taken to replace. It gives a tombstone if that passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OldRow {
    /// The key's last row, if any.
    Last,
    /// The key's last row, or else one that passes.
    LastOrPassing,
    /// Nothing, as with sessions, even where a second row at the same instant updates `[t, t]`
    /// without a tombstone (KStreamSessionWindowAggregate).
    Absent,
}

struct FilterShard {
    operator: Arc<TableFilter>,
    ledger: Ledger,
    state: State,
    output: Option<Batch>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    keys: Keys,
    /// The keys that pass if a new one does not, and the reverse, each with the last time at which
    /// it can change.
    changed: CodeMap<i64>,
    latest: i64,
}

impl Shard for FilterShard {
    fn push(&mut self, mut inputs: Vec<Batch>, _: Arc<Stamped>) -> Result<()> {
        let TableFilter { predicate, keys: key_columns, expiry, old_row } = &*self.operator;
        let passes_at_first = *old_row == OldRow::LastOrPassing;
        let (State { keys, changed, latest }, rows) = (&mut self.state, inputs.remove(0));
        if keys.is_crowded(0) {
            changed.retain(|_, expires| *expires >= *latest);
            keys.collect(changed.keys().copied());
        }
        *latest = rows.times.iter().copied().fold(*latest, i64::max);
        let mut passes = predicate.holds(&rows, &self.ledger)?;
        if let Some(deleted) = &rows.deleted {
            passes = &passes & &!deleted;
        }
        if changed.is_empty() && !passes_at_first && !passes.has_true() {
            return Ok(());
        }
        let codes = keys.encode(&rows.select(key_columns), rows.len())?;
        let ends =
            expiry.map(|(end, after)| (rows.columns[end].as_primitive::<Int64Type>(), after));
        let keep = BooleanBuffer::collect_bool(rows.len(), |row| {
            let was_changed = if passes.value(row) == passes_at_first {
                changed.remove(&codes[row]).is_some()
            } else {
                let expires =
                    ends.map_or(i64::MAX, |(ends, after)| ends.value(row).saturating_add(after));
                changed.insert(codes[row], expires).is_some()
            };
            let replaces = *old_row != OldRow::Absent || rows.is_deleted(row);
            passes.value(row) || (replaces && was_changed != passes_at_first)
        });
        let mut output = Batch { deleted: Some(!&passes), ..rows }.filter(keep)?;
        output.deleted.take_if(|deleted| !deleted.has_true());
        if let Some(deleted) = output.deleted.clone().map(BooleanArray::from) {
            for (index, column) in output.columns.iter_mut().enumerate() {
                if !key_columns.contains(&index) && !column.data_type().is_null() {
                    *column = nullif(column, &deleted)?;
                }
            }
        }
        self.output = Some(output);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Ranked>> {
        Ok(self.output.take().map(Ranked::from))
    }

    fn bytes(&self) -> usize {
        self.state.keys.bytes() + map_bytes(&self.state.changed)
    }

    fn save(&self) -> Result<Vec<u8>> {
        snapshot::to_bytes(&self.state)
    }

    fn save_part(&mut self, share: &Range<u64>) -> Result<Vec<u8>> {
        let mut keys = self.state.keys.part(share);
        let adopt = |(&code, &expires): (&u64, &i64)| Some((keys.adopt(code)?, expires));
        let changed = self.state.changed.iter().filter_map(adopt).collect();
        snapshot::to_bytes(&State { keys: keys.finish(), changed, latest: self.state.latest })
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        snapshot::from_bytes(saved).map(|state| self.state = state)
    }
}

impl Keyed for TableFilter {
    fn keys(&self, _: usize) -> &[usize] {
        &self.keys
    }

    fn admit(&self, arrivals: &mut Arrivals, _: &mut Watermark) -> Result<Vec<i64>> {
        super::admit(&self.keys, arrivals)
    }

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard> {
        let ledger = context.ledger.clone();
        Box::new(FilterShard { operator: self, ledger, state: State::default(), output: None })
    }
}

impl Operator for TableFilter {
    fn name(&self) -> &'static str {
        "TableFilterExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        inputs[0].clone()
    }

    fn state_bound(&self) -> Option<String> {
        let until = if self.expiry.is_some() { ", until their windows close" } else { "" };
        let verb = if self.old_row == OldRow::LastOrPassing { "fail" } else { "pass" };
        Some(format!("the keys whose rows {verb}{until}"))
    }

    fn start(
        self: Arc<Self>,
        inputs: &[SchemaRef],
        ledger: Ledger,
        runtime: &Runtime,
    ) -> Result<Box<dyn Core>> {
        keyed::start(self, inputs, ledger, runtime)
    }
}

impl fmt::Display for TableFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.predicate.fmt(f)
    }
}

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
    /// HAVING over sessions: `KStreamSessionWindowAggregate` gives a session's row with no old row,
    /// so one that fails never becomes a tombstone.
    pub rows_are_new: bool,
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
    /// The keys whose rows pass, each with the last time at which it can change.
    passing: CodeMap<i64>,
    latest: i64,
}

impl Shard for FilterShard {
    fn push(&mut self, mut inputs: Vec<Batch>, _: Arc<Stamped>) -> Result<()> {
        let TableFilter { predicate, keys: key_columns, expiry, rows_are_new } = &*self.operator;
        let (State { keys, passing, latest }, rows) = (&mut self.state, inputs.remove(0));
        if keys.is_crowded(0) {
            passing.retain(|_, expires| *expires >= *latest);
            keys.collect(passing.keys().copied());
        }
        *latest = rows.times.iter().copied().fold(*latest, i64::max);
        let mut passes = predicate.holds(&rows, &self.ledger)?;
        if let Some(deleted) = &rows.deleted {
            passes = &passes & &!deleted;
        }
        if passing.is_empty() && !passes.has_true() {
            return Ok(());
        }
        let codes = keys.encode(&rows.select(key_columns), rows.len())?;
        let ends =
            expiry.map(|(end, after)| (rows.columns[end].as_primitive::<Int64Type>(), after));
        let keep = BooleanBuffer::collect_bool(rows.len(), |row| {
            if !passes.value(row) {
                let passed = passing.remove(&codes[row]).is_some();
                return passed && (!rows_are_new || rows.is_deleted(row));
            }
            let expires =
                ends.map_or(i64::MAX, |(ends, after)| ends.value(row).saturating_add(after));
            passing.insert(codes[row], expires);
            true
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
        self.state.keys.bytes() + map_bytes(&self.state.passing)
    }

    fn save(&self) -> Result<Vec<u8>> {
        snapshot::to_bytes(&self.state)
    }

    fn save_part(&mut self, share: &Range<u64>) -> Result<Vec<u8>> {
        let mut keys = self.state.keys.part(share);
        let adopt = |(&code, &expires): (&u64, &i64)| Some((keys.adopt(code)?, expires));
        let passing = self.state.passing.iter().filter_map(adopt).collect();
        snapshot::to_bytes(&State { keys: keys.finish(), passing, latest: self.state.latest })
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
        Some(format!("the keys whose rows pass{until}"))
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

//! Table-table joins, key to key.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use serde::{Deserialize, Serialize};

use super::{Join, LEFT, Pairs, RIGHT, by_side};
use crate::dataflow::{Batch, Core, Ledger, Operator, Runtime, snapshot};
use crate::error::Result;
use crate::operators::keyed::{
    self, Arrivals, Context, Keyed, Ranked, Shard, Stamped, merge_order,
};
use crate::state::{Keys, NO_ROW, Table};
use crate::time::Watermark;

/// A change on one side meets the other side's current row, and takes the later of their times.
/// The output ends with the key, which even tombstones have. A FULL join has no further condition.
#[derive(Debug)]
pub(crate) struct TableJoin {
    pub join: Join,
}

struct TableShard {
    operator: Arc<TableJoin>,
    ledger: Ledger,
    key_types: Vec<DataType>,
    types: [Vec<DataType>; 2],
    state: State,
    output: Option<Batch>,
}

#[derive(Serialize, Deserialize)]
struct State {
    keys: Keys,
    tables: [Table; 2],
}

impl Shard for TableShard {
    fn push(&mut self, inputs: Vec<Batch>, _: Arc<Stamped>) -> Result<()> {
        let (join, State { keys, tables }) = (&self.operator.join, &mut self.state);
        if keys.is_crowded(0) {
            keys.collect(tables.iter().flat_map(Table::codes));
        }
        let mut staged = Vec::new();
        for (side, changes) in inputs.iter().enumerate() {
            tables[side].compact(&self.types[side])?;
            let codes = keys.encode(&changes.select(&join.sides[side].keys), changes.len())?;
            staged.push((tables[side].stage(&codes, changes, &join.sides[side].columns)?, codes));
        }
        let (mut pairs, mut changed) = (Pairs::default(), Vec::new());
        for turn in merge_order(&inputs[LEFT].positions, &inputs[RIGHT].positions) {
            let (side, row) = (turn.side(), turn.row());
            let (own, code) = (staged[side].0[row], staged[side].1[row]);
            let (old, other) = (tables[side].set(code, own), tables[1 - side].get(code));
            let ids = match (own != NO_ROW, other != NO_ROW) {
                (false, true) if !join.is_outer(1 - side) => [NO_ROW; 2],
                (_, true) => by_side(side, own, other),
                (_, false) if join.is_outer(side) && (own & old) != NO_ROW => {
                    by_side(side, own, other)
                }
                (_, false) => continue,
            };
            let time = inputs[side].times[row].max(tables[1 - side].time(other));
            pairs.push(ids, time, inputs[side].positions[row]);
            changed.push(code);
        }
        let gather = |side: usize, ids: &[u64]| tables[side].gather(ids, &self.types[side]);
        let mut output = join.after_changes(pairs, gather, &self.ledger)?;
        output.columns.extend(keys.decode(changed, &self.key_types)?);
        self.output = Some(output);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Ranked>> {
        Ok(self.output.take().map(Ranked::from))
    }

    fn bytes(&self) -> usize {
        self.state.keys.bytes() + self.state.tables.iter().map(Table::bytes).sum::<usize>()
    }

    fn save(&self) -> Result<Vec<u8>> {
        snapshot::to_bytes(&self.state)
    }

    fn save_part(&mut self, share: &Range<u64>) -> Result<Vec<u8>> {
        let mut keys = self.state.keys.part(share);
        let [left, right] =
            [LEFT, RIGHT].map(|side| self.state.tables[side].part(&mut keys, &self.types[side]));
        snapshot::to_bytes(&State { keys: keys.finish(), tables: [left?, right?] })
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        snapshot::from_bytes(saved).map(|state| self.state = state)
    }
}

impl Keyed for TableJoin {
    fn keys(&self, input: usize) -> &[usize] {
        &self.join.sides[input].keys
    }

    fn admit(&self, arrivals: &mut Arrivals, _: &mut Watermark) -> Result<Vec<i64>> {
        [LEFT, RIGHT]
            .into_iter()
            .try_for_each(|side| arrivals.drop_null_keys(side, self.keys(side)))?;
        Ok(Vec::new())
    }

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard> {
        let types = self.join.carried_types(context);
        let tables = types.each_ref().map(|types| Table::new(types.len()));
        Box::new(TableShard {
            ledger: context.ledger.clone(),
            key_types: context.types(LEFT, self.keys(LEFT)),
            types,
            state: State { keys: Keys::default(), tables },
            output: None,
            operator: self,
        })
    }
}

impl Operator for TableJoin {
    fn name(&self) -> &'static str {
        "TableJoinExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        self.join.schema(inputs, self.keys(LEFT))
    }

    fn state_bound(&self) -> Option<String> {
        Some("both tables' current rows".into())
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

impl fmt::Display for TableJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.join.fmt(f)
    }
}

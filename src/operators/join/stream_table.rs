//! Stream-table joins.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::UInt64Array;
use arrow::compute::take_arrays;
use arrow::datatypes::{DataType, SchemaRef};
use serde::{Deserialize, Serialize};

use super::{Join, LEFT, Pairs, RIGHT};
use crate::dataflow::{Batch, Core, Ledger, Operator, Runtime, snapshot};
use crate::error::Result;
use crate::operators::keyed::{self, Arrivals, Context, Keyed, Ranked, Shard, Stamped, null_keys};
use crate::state::{Keys, NO_ROW, Table};
use crate::time::Watermark;

/// Each row of the stream (left) meets the table (right) as it stands when the row arrives, and
/// keeps its own ROWTIME. The table's changes give nothing.
#[derive(Debug)]
pub(crate) struct StreamTableJoin {
    pub join: Join,
}

struct StreamTableShard {
    operator: Arc<StreamTableJoin>,
    ledger: Ledger,
    types: Vec<DataType>,
    state: State,
    output: Option<Batch>,
}

#[derive(Serialize, Deserialize)]
struct State {
    keys: Keys,
    table: Table,
}

impl Shard for StreamTableShard {
    fn push(&mut self, inputs: Vec<Batch>, _: Arc<Stamped>) -> Result<()> {
        let (join, State { keys, table }) = (&self.operator.join, &mut self.state);
        table.tidy(keys, &self.types)?;
        let (stream, changes) = (&inputs[LEFT], &inputs[RIGHT]);
        let wanted = keys.encode(&stream.select(&join.sides[LEFT].keys), stream.len())?;
        let changed = keys.encode(&changes.select(&join.sides[RIGHT].keys), changes.len())?;
        let staged = table.stage(&changed, changes, &join.sides[RIGHT].columns)?;
        // The ordinals between two changes are all the stream's, unless other shards have some.
        let mut seen = 0;
        let earlier = changes.positions.iter().scan(0, |next, &ordinal| {
            let rest = &stream.positions[seen..];
            let most = rest.len().min((ordinal - *next) as usize);
            let all_here = most == 0 || rest[most - 1] < ordinal;
            seen += if all_here { most } else { rest.iter().take_while(|&&o| o < ordinal).count() };
            *next = ordinal + 1;
            Some(seen)
        });
        let mut found = table.look_up_amid_changes(&wanted, (&changed, &staged), earlier);
        if let Some(nulls) = null_keys(stream, &join.sides[LEFT].keys) {
            (!nulls.inner()).set_indices().for_each(|row| found[row] = NO_ROW);
        }
        let pairs = Pairs {
            ids: [(0..stream.len() as u64).collect(), found],
            times: stream.times.to_vec(),
            ordinals: stream.positions.to_vec(),
        };
        let carried = stream.select(&join.sides[LEFT].columns);
        let gather = |side: usize, ids: &[u64]| match side {
            LEFT if ids.len() == stream.len() => Ok(carried.clone()),
            LEFT => Ok(take_arrays(&carried, &UInt64Array::from(ids.to_vec()), None)?),
            _ => table.gather(ids, &self.types),
        };
        self.output = Some(join.after_lookup(pairs, gather, &self.ledger)?);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Ranked>> {
        Ok(self.output.take().map(Ranked::from))
    }

    fn bytes(&self) -> usize {
        self.state.keys.bytes() + self.state.table.bytes()
    }

    fn save(&self) -> Result<Vec<u8>> {
        snapshot::to_bytes(&self.state)
    }

    fn save_part(&mut self, share: &Range<u64>) -> Result<Vec<u8>> {
        let mut keys = self.state.keys.part(share);
        let table = self.state.table.part(&mut keys, &self.types)?;
        snapshot::to_bytes(&State { keys: keys.finish(), table })
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        snapshot::from_bytes(saved).map(|state| self.state = state)
    }
}

impl Keyed for StreamTableJoin {
    fn keys(&self, input: usize) -> &[usize] {
        &self.join.sides[input].keys
    }

    fn admit(&self, arrivals: &mut Arrivals, _: &mut Watermark) -> Result<Vec<i64>> {
        self.join.admit_stream(LEFT, arrivals)?;
        arrivals.drop_null_keys(RIGHT, self.keys(RIGHT))?;
        Ok(Vec::new())
    }

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard> {
        let [_, types] = self.join.carried_types(context);
        let state = State { keys: Keys::default(), table: Table::new(types.len()) };
        let ledger = context.ledger.clone();
        Box::new(StreamTableShard { operator: self, ledger, types, state, output: None })
    }
}

impl Operator for StreamTableJoin {
    fn name(&self) -> &'static str {
        "StreamTableJoinExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        self.join.schema(inputs, &[])
    }

    fn state_bound(&self) -> Option<String> {
        Some("the table's current rows".into())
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

impl fmt::Display for StreamTableJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.join.fmt(f)
    }
}

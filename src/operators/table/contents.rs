//! A table as it stands at the end of input.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, UInt64Array};
use arrow::datatypes::{DataType, Int64Type, SchemaRef, UInt64Type};
use serde::{Deserialize, Serialize};

use crate::dataflow::{AtEnd, Batch, Core, END_OF_INPUT, Ledger, Operator, Runtime, snapshot};
use crate::error::Result;
use crate::operators::keyed::{self, Arrivals, Context, Keyed, Rank, Ranked, Shard, Stamped};
use crate::state::{Keys, Table};
use crate::time::Watermark;

/// Gives each key's last row at the end of input, in the order those rows arrived, window by window.
#[derive(Debug)]
pub(crate) struct FinalContents {
    pub keys: Vec<usize>,
    /// WINDOWSTART and WINDOWEND, if the table is windowed.
    pub bounds: Vec<usize>,
}

struct ContentsShard {
    operator: Arc<FinalContents>,
    batch_size: usize,
    /// A stored row is its ordinal, then the input's columns.
    types: Vec<DataType>,
    state: State,
    /// The ranks and ids of the rows still to give, the next one last.
    remaining: Vec<(Rank, u64)>,
}

#[derive(Serialize, Deserialize)]
struct State {
    keys: Keys,
    table: Table,
}

impl Shard for ContentsShard {
    fn push(&mut self, mut inputs: Vec<Batch>, _: Arc<Stamped>) -> Result<()> {
        let (State { keys, table }, mut changes) = (&mut self.state, inputs.remove(0));
        table.tidy(keys, &self.types)?;
        let codes = keys.encode(&changes.select(&self.operator.keys), changes.len())?;
        changes.columns.insert(0, Arc::new(UInt64Array::new(changes.positions.clone(), None)));
        let ids = table.stage(&codes, &changes, &Vec::from_iter(0..self.types.len()))?;
        codes.iter().zip(ids).for_each(|(&code, id)| _ = table.set(code, id));
        Ok(())
    }

    fn finish(&mut self, _: AtEnd) -> Result<()> {
        let ids: Vec<u64> = self.state.table.ids().collect();
        let bounds = &self.operator.bounds;
        let width = bounds.iter().max().map_or(1, |last| last + 2);
        let columns = self.state.table.gather(&ids, &self.types[..width])?;
        let arrived = columns[0].as_primitive::<UInt64Type>().values();
        let [starts, ends] = [0, 1].map(|which| {
            bounds.get(which).map(|index| columns[index + 1].as_primitive::<Int64Type>())
        });
        let rank = |row: usize| {
            let [start, end] =
                [starts, ends].map(|bound| bound.map_or(0, |bound| bound.value(row)));
            (end, start, arrived[row])
        };
        self.remaining = (0..ids.len()).map(rank).zip(ids).collect();
        self.remaining.sort_unstable_by(|a, b| b.cmp(a));
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Ranked>> {
        let rest = self.remaining.len().saturating_sub(self.batch_size);
        let rows = self.remaining.drain(rest..).rev();
        let (ranks, ids): (Vec<_>, Vec<_>) = rows.unzip();
        if ids.is_empty() {
            return Ok(None);
        }
        let table = &mut self.state.table;
        let batch = Batch {
            columns: table.gather(&ids, &self.types)?.split_off(1),
            times: ids.iter().map(|&id| table.time(id)).collect(),
            positions: vec![END_OF_INPUT; ids.len()].into(),
            deleted: None,
        };
        Ok(Some(Ranked { batch, ranks }))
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

impl Keyed for FinalContents {
    fn keys(&self, _: usize) -> &[usize] {
        &self.keys
    }

    fn admit(&self, arrivals: &mut Arrivals, _: &mut Watermark) -> Result<Vec<i64>> {
        super::admit(&self.keys, arrivals)
    }

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard> {
        let columns = context.output.fields().iter().map(|field| field.data_type().clone());
        let types: Vec<_> = [DataType::UInt64].into_iter().chain(columns).collect();
        let state = State { keys: Keys::default(), table: Table::new(types.len()) };
        let batch_size = context.batch_size;
        Box::new(ContentsShard { operator: self, batch_size, types, state, remaining: Vec::new() })
    }
}

impl Operator for FinalContents {
    fn name(&self) -> &'static str {
        "FinalContentsExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        inputs[0].clone()
    }

    fn waits_for_end(&self) -> bool {
        true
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

impl fmt::Display for FinalContents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("each key's last row")
    }
}

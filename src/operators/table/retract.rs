//! A table's changes as rows to add and rows to take back, for an aggregate over it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, Int32Array};
use arrow::datatypes::{DataType, Int32Type, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::dataflow::{Batch, Core, Ledger, Operator, Runtime, snapshot};
use crate::error::Result;
use crate::operators::keyed::{self, Arrivals, Context, Keyed, Ranked, Shard, Stamped};
use crate::operators::{columns_at, schema_of};
use crate::state::{Keys, NO_ROW, Table};
use crate::time::Watermark;

/// The output has no tombstones, and one more column: each row's [`Change`], as an INT. An old row
/// has the ROWTIME of the record that ends it.
#[derive(Debug)]
pub(crate) struct Retract {
    pub keys: Vec<usize>,
}

pub(in crate::operators) enum Change {
    New,
    /// The old row of an update. The new one is next, in the same batch.
    Replaced,
    Deleted,
}

struct RetractShard {
    operator: Arc<Retract>,
    columns: Vec<usize>,
    types: Vec<DataType>,
    state: State,
    output: Option<Batch>,
}

#[derive(Serialize, Deserialize)]
struct State {
    keys: Keys,
    table: Table,
}

impl Shard for RetractShard {
    fn push(&mut self, inputs: Vec<Batch>, _: Arc<Stamped>) -> Result<()> {
        let (State { keys, table }, changes) = (&mut self.state, &inputs[0]);
        table.tidy(keys, &self.types)?;
        let codes = keys.encode(&changes.select(&self.operator.keys), changes.len())?;
        let (mut sources, mut ids, mut kinds) = (Vec::new(), Vec::new(), Vec::new());
        for (row, new) in table.stage(&codes, changes, &self.columns)?.into_iter().enumerate() {
            let old = table.set(codes[row], new);
            let ended = if new == NO_ROW { Change::Deleted } else { Change::Replaced };
            for (id, kind) in [(old, ended), (new, Change::New)] {
                if id != NO_ROW {
                    sources.push(row as u32);
                    ids.push(id);
                    kinds.push(kind as i32);
                }
            }
        }
        let mut columns = table.gather(&ids, &self.types)?;
        columns.push(Arc::new(Int32Array::from(kinds)));
        let causes = changes.with_columns(Vec::new()).take(sources)?;
        self.output = Some(Batch { columns, deleted: None, ..causes });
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

impl Keyed for Retract {
    fn keys(&self, _: usize) -> &[usize] {
        &self.keys
    }

    fn admit(&self, arrivals: &mut Arrivals, _: &mut Watermark) -> Result<Vec<i64>> {
        super::admit(&self.keys, arrivals)
    }

    fn may_cut(&self, output: &Batch, row: usize) -> bool {
        let changes = output.columns[output.columns.len() - 1].as_primitive::<Int32Type>();
        changes.value(row - 1) != Change::Replaced as i32
    }

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard> {
        let columns: Vec<_> = (0..context.inputs[0].fields().len()).collect();
        let state = State { keys: Keys::default(), table: Table::new(columns.len()) };
        let types = context.types(0, &columns);
        Box::new(RetractShard { operator: self, columns, types, state, output: None })
    }
}

impl Operator for Retract {
    fn name(&self) -> &'static str {
        "RetractExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        let mut columns = columns_at(&inputs[0], &Vec::from_iter(0..inputs[0].fields().len()));
        columns.push(("CHANGE".into(), DataType::Int32));
        schema_of(columns)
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

impl fmt::Display for Retract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("each update's old and new row")
    }
}

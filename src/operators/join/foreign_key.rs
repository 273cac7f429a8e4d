//! Foreign-key joins of tables.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, SchemaRef};
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::{Join, JoinKind, LEFT, Pairs, RIGHT};
use crate::dataflow::{Batch, Core, Ledger, Operator, Runtime, snapshot};
use crate::error::Result;
use crate::operators::keyed::{
    self, Arrivals, Context, Keyed, Ranked, Shard, Stamped, Turn, merge_order, null_keys,
};
use crate::state::{CodeMap, Keys, NO_ROW, Table, map_bytes};
use crate::time::Watermark;

/// The left `keys` refer to the right table's key. A change on the right gives every left row that
/// refers to it again, with the right record's time alone (ForeignTableJoinProcessorSupplier).
///
/// The output ends with the left table's own key, which even tombstones have.
#[derive(Debug)]
pub(crate) struct ForeignKeyJoin {
    pub join: Join,
    pub primary_key: Vec<usize>,
}

struct ForeignKeyShard {
    operator: Arc<ForeignKeyJoin>,
    context: Context,
    types: [Vec<DataType>; 2],
    state: State,
    staged: Vec<Staged>,
    /// The foreign key of each left change, unless that is NULL.
    foreign: (ScalarBuffer<u64>, Option<NullBuffer>),
    order: std::vec::IntoIter<Turn>,
}

#[derive(Serialize, Deserialize)]
struct State {
    /// Each table's own keys. Foreign keys are among the right table's.
    keys: [Keys; 2],
    tables: [Table; 2],
    refers_to: CodeMap<u64>,
    referrers: CodeMap<HashSet<u64>>,
}

struct Staged {
    changes: Batch,
    codes: ScalarBuffer<u64>,
    ids: Vec<u64>,
}

impl State {
    /// Points a left key at `foreign`, and gives the other key that it pointed at, if any.
    fn refer(&mut self, code: u64, foreign: Option<u64>) -> Option<u64> {
        let old = match foreign {
            Some(foreign) => self.refers_to.insert(code, foreign),
            None => self.refers_to.remove(&code),
        };
        if old == foreign {
            return None;
        }
        if let Some(hashbrown::hash_map::Entry::Occupied(mut referrers)) =
            old.map(|old| self.referrers.entry(old))
            && referrers.get_mut().remove(&code)
            && referrers.get().is_empty()
        {
            referrers.remove();
        }
        foreign.map(|foreign| self.referrers.entry(foreign).or_default().insert(code));
        old
    }
}

impl ForeignKeyShard {
    /// Applies one change, and adds its results and their left keys.
    fn apply(&mut self, turn: Turn, pairs: &mut Pairs, changed: &mut Vec<u64>) {
        let (Staged { changes, codes, ids }, row) = (&self.staged[turn.side()], turn.row());
        let (code, id, time) = (codes[row], ids[row], changes.times[row]);
        let (state, is_inner) = (&mut self.state, self.operator.join.kind == JoinKind::Inner);
        let existed = state.tables[turn.side()].set(code, id) != NO_ROW;
        let mut give = |code: u64, [left, right]: [u64; 2], time: i64| {
            let left = if is_inner && right == NO_ROW { NO_ROW } else { left };
            pairs.push([left, right], time, changes.positions[row]);
            changed.push(code);
        };
        if turn.side() == RIGHT {
            let mut referrers: Vec<u64> =
                state.referrers.get(&code).into_iter().flatten().copied().collect();
            referrers.sort_unstable_by(|&a, &b| state.keys[LEFT].compare(a, b));
            return referrers
                .into_iter()
                .for_each(|left| give(left, [state.tables[LEFT].get(left), id], time));
        }
        let (foreign, nulls) = &self.foreign;
        let has_foreign = id != NO_ROW && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let let_go = state.refer(code, has_foreign.then(|| foreign[row]));
        let right = if has_foreign { state.tables[RIGHT].get(foreign[row]) } else { NO_ROW };
        // An inner join gives a tombstone whenever a row lets go of a foreign key, whether or not
        // that had a match (SubscriptionSendProcessorSupplier).
        let gives =
            if is_inner { right != NO_ROW || let_go.is_some() } else { id != NO_ROW || existed };
        // With no new foreign key, that tombstone is no earlier than the row that it had matched.
        let former = let_go.filter(|_| is_inner && !has_foreign);
        let met = former.map_or(right, |former| state.tables[RIGHT].get(former));
        if gives {
            give(code, [id, right], time.max(state.tables[RIGHT].time(met)));
        }
    }
}

impl Shard for ForeignKeyShard {
    fn push(&mut self, inputs: Vec<Batch>, _: Arc<Stamped>) -> Result<()> {
        let ForeignKeyJoin { join, primary_key } = &*self.operator;
        let State { keys, tables, referrers, .. } = &mut self.state;
        self.order = merge_order(&inputs[LEFT].positions, &inputs[RIGHT].positions).into_iter();
        self.staged.clear();
        for (side, changes) in inputs.into_iter().enumerate() {
            tables[side].compact(&self.types[side])?;
            if keys[side].is_crowded(0) {
                let referred = referrers.keys().copied().filter(|_| side == RIGHT);
                keys[side].collect(tables[side].codes().chain(referred));
            }
            let own_key = [primary_key, &join.sides[RIGHT].keys][side];
            let codes = keys[side].encode(&changes.select(own_key), changes.len())?;
            let ids = tables[side].stage(&codes, &changes, &join.sides[side].columns)?;
            self.staged.push(Staged { changes, codes, ids });
        }
        let (left, foreign_key) = (&self.staged[LEFT].changes, &join.sides[LEFT].keys);
        let foreign = keys[RIGHT].encode(&left.select(foreign_key), left.len())?;
        self.foreign = (foreign, null_keys(left, foreign_key));
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Ranked>> {
        let (mut pairs, mut changed) = (Pairs::default(), Vec::new());
        while pairs.len() < self.context.batch_size
            && let Some(turn) = self.order.next()
        {
            self.apply(turn, &mut pairs, &mut changed);
        }
        if changed.is_empty() {
            return Ok(None);
        }
        let State { keys, tables, .. } = &mut self.state;
        let gather = |side: usize, ids: &[u64]| tables[side].gather(ids, &self.types[side]);
        let mut output = self.operator.join.after_changes(pairs, gather, &self.context.ledger)?;
        let key_types = self.context.types(LEFT, &self.operator.primary_key);
        output.columns.extend(keys[LEFT].decode(changed, &key_types)?);
        Ok(Some(output.into()))
    }

    fn bytes(&self) -> usize {
        let State { keys, tables, refers_to, referrers } = &self.state;
        let sides = keys.iter().zip(tables).map(|(keys, table)| keys.bytes() + table.bytes());
        sides.sum::<usize>() + 2 * map_bytes(refers_to) + map_bytes(referrers)
    }

    fn save(&self) -> Result<Vec<u8>> {
        snapshot::to_bytes(&self.state)
    }

    /// Never asked for a part, as the operator has no keys to split by.
    fn save_part(&mut self, _: &Range<u64>) -> Result<Vec<u8>> {
        self.save()
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        snapshot::from_bytes(saved).map(|state| self.state = state)
    }
}

impl Keyed for ForeignKeyJoin {
    /// A left row's foreign key can change, so neither key can split the rows.
    fn keys(&self, _: usize) -> &[usize] {
        &[]
    }

    fn admit(&self, arrivals: &mut Arrivals, _: &mut Watermark) -> Result<Vec<i64>> {
        arrivals.drop_null_keys(LEFT, &self.primary_key)?;
        arrivals.drop_null_keys(RIGHT, &self.join.sides[RIGHT].keys)?;
        Ok(Vec::new())
    }

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard> {
        let types = self.join.carried_types(context);
        let state = State {
            keys: Default::default(),
            tables: types.each_ref().map(|types| Table::new(types.len())),
            refers_to: CodeMap::default(),
            referrers: CodeMap::default(),
        };
        Box::new(ForeignKeyShard {
            operator: self,
            context: context.clone(),
            types,
            state,
            staged: Vec::new(),
            foreign: (Vec::new().into(), None),
            order: Vec::new().into_iter(),
        })
    }
}

impl Operator for ForeignKeyJoin {
    fn name(&self) -> &'static str {
        "ForeignKeyJoinExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        self.join.schema(inputs, &self.primary_key)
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

impl fmt::Display for ForeignKeyJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.join.fmt(f)
    }
}

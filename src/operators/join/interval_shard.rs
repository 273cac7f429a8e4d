//! Runs an interval join over some keys: stores a step's rows, then walks their chains.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type};
use serde::{Deserialize, Serialize};

use super::buffer::{Buffers, Incoming};
use super::padding::Pending;
use super::search::{Arrived, Search};
use super::{IntervalJoin, JoinKind, JoinSide, LEFT, RIGHT, assemble};
use crate::dataflow::{AtEnd, Batch, snapshot};
use crate::error::Result;
use crate::operators::keyed::{Context, Ranked, Shard, Stamped, null_keys};
use crate::state::Keys;

pub(super) struct IntervalShard {
    operator: Arc<IntervalJoin>,
    context: Context,
    layouts: [Layout; 2],
    state: State,
    search: Search,
}

/// How a side's rows are stored. A lone key that is carried is not, since its code says as much.
struct Layout {
    columns: Vec<usize>,
    types: Vec<DataType>,
    /// Where among the carried columns the key is, and its type.
    key: Option<(usize, DataType)>,
}

#[derive(Serialize, Deserialize)]
struct State {
    keys: Keys,
    buffers: Buffers,
    pending: Pending,
}

impl Layout {
    fn new(side: usize, JoinSide { keys, columns }: &JoinSide, context: &Context) -> Self {
        let (mut columns, is_key) = (columns.clone(), |column: &usize| keys[..] == [*column]);
        let mut types = context.types(side, &columns);
        let key = columns.iter().position(is_key).map(|at| {
            columns.remove(at);
            (at, types.remove(at))
        });
        Self { columns, types, key }
    }
}

impl State {
    /// The carried columns of the rows `ids` of `side`.
    fn gather(&mut self, side: usize, ids: &[u64], layout: &Layout) -> Result<Vec<ArrayRef>> {
        let side = &mut self.buffers.sides[side];
        let (codes, mut columns) = side.gather(ids, &layout.types, layout.key.is_some())?;
        if let Some((at, data_type)) = &layout.key {
            let nulls = side.null_keys(ids);
            let key = self.keys.decode_or_null(codes, nulls, std::slice::from_ref(data_type))?;
            columns.splice(at..at, key);
        }
        Ok(columns)
    }
}

impl IntervalShard {
    pub fn new(operator: Arc<IntervalJoin>, context: &Context) -> Self {
        let layouts =
            [LEFT, RIGHT].map(|side| Layout::new(side, &operator.join.sides[side], context));
        let waits = [LEFT, RIGHT].map(|side| operator.waits(side));
        let widths = layouts.each_ref().map(|layout| layout.columns.len());
        let buffers = Buffers::new(operator.span(), widths, waits);
        Self {
            operator,
            context: context.clone(),
            layouts,
            state: State { keys: Keys::default(), buffers, pending: Pending::default() },
            search: Search::default(),
        }
    }

    /// Frees the rows that are neither visible nor waiting to be padded.
    fn forget(&mut self) {
        let State { keys, buffers, pending } = &mut self.state;
        for (index, side) in buffers.sides.iter_mut().enumerate() {
            let visible = self.operator.visible_from(side.latest());
            let oldest = side.forget_before(visible.min(pending.earliest(index)));
            pending.forget_before(index, oldest);
        }
        if keys.is_crowded(buffers.sides.iter().map(|side| side.rows.len()).sum()) {
            keys.collect(buffers.codes());
        }
    }
}

impl Shard for IntervalShard {
    fn push(&mut self, inputs: Vec<Batch>, step: Arc<Stamped>) -> Result<()> {
        self.forget();
        let (operator, State { keys, buffers, pending }) = (&self.operator, &mut self.state);
        let mut arrived = Vec::new();
        for (side, rows) in inputs.into_iter().enumerate() {
            let stamps = &rows.columns[self.context.inputs[side].fields().len()..];
            let first_id = buffers.sides[side].rows.ids().end;
            if let Some(at_once) = stamps.get(1) {
                pending.add(side, &rows, first_id, at_once.as_boolean().values());
            }
            arrived.push(Arrived {
                codes: keys.encode(&rows.select(&operator.join.sides[side].keys), rows.len())?,
                earliest: stamps[0].as_primitive::<Int64Type>().values().clone(),
                reach: operator.reach(side),
                first_id,
                rows,
            });
        }
        let incoming = [LEFT, RIGHT].map(|side| {
            let Arrived { rows, codes, earliest, .. } = &arrived[side];
            Incoming {
                codes,
                times: &rows.times,
                ordinals: &rows.positions,
                waits: operator.waits(side),
                earliest,
                reach: operator.reach(side),
                null_keys: null_keys(rows, &operator.join.sides[side].keys),
                is_outer: operator.join.is_outer(side),
                columns: rows.select(&self.layouts[side].columns),
            }
        });
        let probes = buffers.insert(&incoming)?;
        self.search.start(arrived, probes);
        pending.release(operator, buffers, Some(&step.clock));
        Ok(())
    }

    fn finish(&mut self, at_end: AtEnd) -> Result<()> {
        if at_end == AtEnd::Flush {
            self.state.pending.release(&self.operator, &self.state.buffers, None);
        }
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Ranked>> {
        let Self { operator, context, layouts, state, search } = self;
        let mut pairs = search.next(&state.buffers, context.batch_size);
        if pairs.len() == 0 && state.pending.is_empty() {
            return Ok(None);
        }
        let more = if search.is_done() { context.batch_size } else { 0 };
        let mut gather = |side: usize, ids: &[u64]| state.gather(side, ids, &layouts[side]);
        let mismatches = operator.join.mismatches(&pairs, &mut gather, &context.ledger)?;
        if !mismatches.is_empty() {
            let mut keep = vec![true; pairs.len()];
            mismatches.into_iter().for_each(|row| keep[row] = false);
            pairs.retain(&keep.into());
        }
        let mut ranks = Vec::new();
        if operator.join.kind != JoinKind::Inner {
            let sides = &mut state.buffers.sides;
            let padded = state.pending.weave(&mut pairs, more, sides);
            if context.wants_ranks && !padded.is_empty() {
                ranks.resize(pairs.len(), Ranked::LAST);
                padded.into_iter().for_each(|(row, padded)| ranks[row] = padded.rank(sides));
            }
        }
        let mut gather = |side: usize, ids: &[u64]| state.gather(side, ids, &layouts[side]);
        Ok(Some(Ranked { batch: assemble(pairs, &mut gather)?, ranks }))
    }

    fn bytes(&self) -> usize {
        self.state.keys.bytes() + self.state.buffers.bytes()
    }

    fn save(&self) -> Result<Vec<u8>> {
        snapshot::to_bytes(&self.state)
    }

    fn save_part(&mut self, share: &Range<u64>) -> Result<Vec<u8>> {
        let mut keys = self.state.keys.part(share);
        let types = self.layouts.each_ref().map(|layout| &layout.types[..]);
        let buffers = self.state.buffers.part(&mut keys, types)?;
        let pending = Pending::of(&buffers);
        snapshot::to_bytes(&State { keys: keys.finish(), buffers, pending })
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        snapshot::from_bytes(saved).map(|state| self.state = state)
    }
}

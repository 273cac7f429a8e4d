//! Runs an interval join over some keys: stores a step's rows, then walks their chains.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Int64Type};
use serde::{Deserialize, Serialize};

use super::buffer::{Buffers, Incoming, Probe};
use super::padding::Pending;
use super::{IntervalJoin, JoinKind, LEFT, Pairs, RIGHT, assemble, by_side};
use crate::dataflow::{AtEnd, Batch, snapshot};
use crate::error::Result;
use crate::operators::keyed::{self, Context, Ranked, Shard, Stamped, merge_order, null_keys};
use crate::state::Keys;

pub(super) struct IntervalShard {
    operator: Arc<IntervalJoin>,
    context: Context,
    types: [Vec<DataType>; 2],
    state: State,
    arrived: Vec<Arrived>,
    probes: std::iter::Peekable<std::vec::IntoIter<Probe>>,
    /// The row being given its partners, and those not yet given, the next one last.
    current: Option<keyed::Turn>,
    partners: Vec<(i64, u64)>,
}

#[derive(Serialize, Deserialize)]
struct State {
    keys: Keys,
    buffers: Buffers,
    pending: Pending,
}

/// One side's rows of the current step.
struct Arrived {
    rows: Batch,
    codes: ScalarBuffer<u64>,
    earliest: ScalarBuffer<i64>,
    first_id: u64,
}

impl IntervalShard {
    pub fn new(operator: Arc<IntervalJoin>, context: &Context) -> Self {
        let types = operator.join.carried_types(context);
        let waits = [LEFT, RIGHT].map(|side| operator.waits(side));
        let buffers = Buffers::new(operator.span(), types.each_ref().map(Vec::len), waits);
        Self {
            operator,
            context: context.clone(),
            types,
            state: State { keys: Keys::default(), buffers, pending: Pending::default() },
            arrived: Vec::new(),
            probes: Vec::new().into_iter().peekable(),
            current: None,
            partners: Vec::new(),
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

    /// The next matches in output order: by arriving row, then by its partners' time and arrival.
    fn matches(&mut self) -> Pairs {
        let mut pairs = Pairs::with_capacity(self.context.batch_size.min(2 * self.probes.len()));
        while pairs.len() < self.context.batch_size {
            let Some(turn) = self.current.take().or_else(|| self.find_partners()) else { break };
            let (arrived, row) = (&self.arrived[turn.side()], turn.row());
            let (id, time) = (arrived.first_id + row as u64, arrived.rows.times[row]);
            let rest = self.partners.len().saturating_sub(self.context.batch_size - pairs.len());
            for (other_time, other) in self.partners.drain(rest..).rev() {
                let ids = by_side(turn.side(), id, other);
                pairs.push(ids, time.max(other_time), arrived.rows.positions[row]);
            }
            self.current = (rest > 0).then_some(turn);
        }
        pairs
    }

    /// Goes on to the next row that has partners.
    #[inline]
    fn find_partners(&mut self) -> Option<keyed::Turn> {
        loop {
            let probe = self.probes.next()?;
            let (side, row) = (probe.turn.side(), probe.turn.row());
            let Arrived { rows, codes, earliest, .. } = &self.arrived[side];
            let times = earliest[row]..=rows.times[row].saturating_add(self.operator.reach(side));
            self.state.buffers.walk(probe, codes[row], times, &mut self.partners);
            let is_last = self.probes.peek().is_none_or(|next| next.turn != probe.turn);
            if is_last && !self.partners.is_empty() {
                self.partners.sort_unstable_by(|a, b| b.cmp(a));
                return Some(probe.turn);
            }
        }
    }
}

impl Shard for IntervalShard {
    fn push(&mut self, inputs: Vec<Batch>, step: Arc<Stamped>) -> Result<()> {
        self.forget();
        let (operator, State { keys, buffers, pending }) = (&self.operator, &mut self.state);
        self.arrived.clear();
        for (side, rows) in inputs.into_iter().enumerate() {
            let stamps = &rows.columns[self.context.inputs[side].fields().len()..];
            let first_id = buffers.sides[side].rows.ids().end;
            if let Some(at_once) = stamps.get(1) {
                pending.add(side, &rows, first_id, at_once.as_boolean().values());
            }
            self.arrived.push(Arrived {
                codes: keys.encode(&rows.select(&operator.join.sides[side].keys), rows.len())?,
                earliest: stamps[0].as_primitive::<Int64Type>().values().clone(),
                first_id,
                rows,
            });
        }
        let incoming = [LEFT, RIGHT].map(|side| {
            let Arrived { rows, codes, earliest, .. } = &self.arrived[side];
            Incoming {
                codes,
                times: &rows.times,
                ordinals: operator.waits(side).then_some(&rows.positions),
                earliest,
                reach: operator.reach(side),
                null_keys: null_keys(rows, &operator.join.sides[side].keys),
                is_outer: operator.join.is_outer(side),
                columns: rows.select(&operator.join.sides[side].columns),
            }
        });
        let order =
            merge_order(&self.arrived[LEFT].rows.positions, &self.arrived[RIGHT].rows.positions);
        self.probes = buffers.insert(&incoming, &order)?.into_iter().peekable();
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
        let mut pairs = self.matches();
        let State { buffers, pending, .. } = &mut self.state;
        if pairs.len() == 0 && pending.is_empty() {
            return Ok(None);
        }
        let (join, types, sides) = (&self.operator.join, &self.types, &mut buffers.sides);
        let more = if pairs.len() < self.context.batch_size { self.context.batch_size } else { 0 };
        let mut gather = |side: usize, ids: &[u64]| sides[side].rows.gather(ids, &types[side]);
        pairs.remove(&join.mismatches(&pairs, &mut gather, &self.context.ledger)?);
        let mut ranks = Vec::new();
        if join.kind != JoinKind::Inner {
            (pairs, ranks) = pending.weave(&pairs, more, sides);
        }
        let mut gather = |side: usize, ids: &[u64]| sides[side].rows.gather(ids, &types[side]);
        Ok(Some(Ranked { batch: assemble(&pairs, &mut gather)?, ranks }))
    }

    fn bytes(&self) -> usize {
        self.state.keys.bytes() + self.state.buffers.bytes()
    }

    fn save(&self) -> Result<Vec<u8>> {
        snapshot::to_bytes(&self.state)
    }

    fn save_part(&mut self, share: &Range<u64>) -> Result<Vec<u8>> {
        let mut keys = self.state.keys.part(share);
        let buffers = self.state.buffers.part(&mut keys, &self.types)?;
        let pending = Pending::of(&buffers);
        snapshot::to_bytes(&State { keys: keys.finish(), buffers, pending })
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        snapshot::from_bytes(saved).map(|state| self.state = state)
    }
}

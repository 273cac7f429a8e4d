//! Session windows.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder};
use arrow::datatypes::{DataType, SchemaRef};
use itertools::izip;
use serde::{Deserialize, Serialize};

use super::groups::Groups;
use super::sessions::{Horizon, Session, Sessions};
use super::{Emit, Grouping, StreamTime, bounds};
use crate::aggregate::{Action, NO_SLOT};
use crate::dataflow::{
    AtEnd, Batch, Core, END_OF_INPUT, Ledger, Operator, Reason, Runtime, snapshot,
};
use crate::error::Result;
use crate::kernels::mapped;
use crate::operators::keyed::{self, Arrivals, Context, Keyed, Ranked, Shard, Stamped};
use crate::state::{Keys, LOOKUPS, Place};
use crate::time::{Millis, Watermark};

/// With a gap of 5, rows at 10 and 20 make two sessions, and a row at 15 merges them. EMIT CHANGES
/// then gives a tombstone for `[10, 10]`, one for `[20, 20]`, and the row `[10, 20]`.
///
/// Lateness is judged on the merged session, so a very old row that touches an open one is taken.
#[derive(Debug)]
pub(crate) struct SessionAggregate {
    pub grouping: Grouping,
    pub gap_ms: i64,
    pub grace_ms: i64,
    /// A RETENTION beyond gap plus grace lets a row absorb a closed session. Always `None` for a
    /// query with EMIT FINAL.
    pub retention_ms: Option<i64>,
    pub emit: Emit,
    pub stream_time: StreamTime,
}

impl SessionAggregate {
    /// How long after its end a session is open: with 7, `[0, 3]` closes as stream time passes 10.
    fn open_for(&self) -> i64 {
        self.gap_ms.saturating_add(self.grace_ms)
    }

    /// How long after its end a session can be absorbed.
    fn kept_for(&self) -> i64 {
        self.open_for().max(self.retention_ms.map_or(0, |retention| retention - 1))
    }
}

struct SessionShard {
    operator: Arc<SessionAggregate>,
    context: Context,
    key_types: Vec<DataType>,
    state: State,
    groups: Groups,
    step: Arc<Stamped>,
    changes: Option<Batch>,
    /// The slots of the sessions to give, the next one last.
    due: Vec<u32>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    keys: Keys,
    sessions: Sessions,
}

/// The rows of EMIT CHANGES, apart from their keys and values.
struct Changes {
    /// The input row that caused each.
    sources: Vec<u32>,
    starts: Vec<i64>,
    ends: Vec<i64>,
    deleted: BooleanBufferBuilder,
}

impl Changes {
    #[inline]
    fn push(&mut self, row: usize, session: Session, deleted: bool) {
        self.sources.push(row as u32);
        self.starts.push(session.start);
        self.ends.push(session.end);
        self.deleted.append(deleted);
    }
}

impl SessionShard {
    /// Places each row in a session, and lists what the accumulators must do about it.
    #[inline(never)]
    fn place<const CHANGES: bool>(
        &mut self,
        rows: &Batch,
        codes: &[u64],
        changes: &mut Changes,
    ) -> Vec<Action> {
        let (sessions, clock) = (&mut self.state.sessions, &self.step.clock);
        let (open_for, kept_for) = (self.operator.open_for(), self.operator.kept_for());
        let gap = self.operator.gap_ms;
        let mut actions = Vec::with_capacity(rows.len() * if CHANGES { 3 } else { 1 } + 64);
        let mut places = [Place::NOWHERE; LOOKUPS];
        for (row, (&time, &arrived, &code)) in
            izip!(&rows.times, &rows.positions, codes).enumerate()
        {
            if row % LOOKUPS == 0 {
                places = sessions.places(&codes[row..codes.len().min(row + LOOKUPS)]);
            }
            let (now, place) = (clock.at(arrived), sessions.place_now(places[row % LOOKUPS], code));
            let horizon =
                Horizon { gap, closed_before: now - open_for, expired_before: now - kept_for };
            // Even a session whose bounds stay is deleted first, unless it is this one instant
            // (KStreamSessionWindowAggregate).
            let mut delete = |old: Session, actions: &mut Vec<Action>| {
                if CHANGES && (old.start, old.end) != (time, time) {
                    actions.push(Action::EmitNull);
                    changes.push(row, old, true);
                }
            };
            let slot = if let Some((slot, old)) = sessions.extend(place, time, horizon) {
                delete(old, &mut actions);
                slot
            } else {
                let (alone, mut into) =
                    (Session { start: time, end: time, code, arrived }, NO_SLOT);
                let absorb = |slot: u32, old: Session| {
                    if into == NO_SLOT {
                        into = slot;
                    } else {
                        actions.extend([Action::Merge { into, from: slot }, Action::Clear(slot)]);
                    }
                    delete(old, &mut actions);
                };
                let Some(slot) = sessions.insert(alone, place, horizon, absorb) else {
                    let detail = move || {
                        format!("ROWTIME {time}: it touches no open session at stream time {now}")
                    };
                    self.context.ledger.drop_row(Reason::Late, self.step.position(arrived), detail);
                    continue;
                };
                slot
            };
            actions.push(Action::Add { slot, row: row as u32 });
            if CHANGES {
                actions.push(Action::Emit(slot));
                changes.push(row, sessions.get(slot), false);
            }
        }
        actions
    }

    /// Lines up the sessions that end before `time`, in the order in which they are given.
    fn expire(&mut self, time: i64) {
        let sessions = &mut self.state.sessions;
        self.due = sessions.ending_before(time);
        if self.operator.emit != Emit::Changes {
            // Single words sort fastest: how long after the first it ends, then the slot.
            let first = self.due.iter().map(|&slot| sessions.get(slot).end).min().unwrap_or(0);
            let after = |slot: u32| first.abs_diff(sessions.get(slot).end).min(u32::MAX.into());
            let mut order: Vec<u64> =
                self.due.iter().map(|&it| after(it) << 32 | u64::from(it)).collect();
            order.sort_unstable_by(|a, b| b.cmp(a));
            for tied in order.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|tied| tied.len() > 1)
            {
                tied.sort_unstable_by_key(|&it| std::cmp::Reverse(rank(sessions.get(it as u32))));
            }
            self.due = order.into_iter().map(|it| it as u32).collect();
        }
    }

    fn close(&mut self) -> Result<Ranked> {
        let State { keys, sessions } = &mut self.state;
        let mut slots = self.due.split_off(self.due.len().saturating_sub(self.context.batch_size));
        slots.reverse();
        let closed: Vec<Session> = slots.iter().map(|&slot| sessions.get(slot)).collect();
        let codes: Vec<u64> = closed.iter().map(|session| session.code).collect();
        sessions.remove(&slots, &codes);
        if self.operator.emit == Emit::Changes {
            self.groups.clear(&slots)?;
            return Ok(Batch::empty(&self.context.output).into());
        }
        let kept_for = self.operator.kept_for();
        let starts: Vec<i64> = closed.iter().map(|session| session.start).collect();
        let ends: Vec<i64> = closed.iter().map(|session| session.end).collect();
        let expiries = mapped(&ends, |end| end.saturating_add(kept_for).saturating_add(1));
        let triggers = self.step.clock.reaches_each(&expiries);
        let positions = triggers.map(|trigger| trigger.unwrap_or(END_OF_INPUT)).collect();
        let times = if self.operator.emit == Emit::Rollup { &starts } else { &ends }.clone().into();
        let mut columns = keys.decode(codes, &self.key_types)?;
        columns.extend(self.groups.drain(&slots)?.into_iter().chain(bounds(starts, ends)));
        let batch = Batch { columns, times, positions, deleted: None };
        let ranks = self.context.wants_ranks.then(|| closed.into_iter().map(rank).collect());
        Ok(Ranked { batch, ranks: ranks.unwrap_or_default() })
    }
}

fn rank(session: Session) -> keyed::Rank {
    (session.end, session.start, session.arrived)
}

impl Shard for SessionShard {
    fn push(&mut self, mut inputs: Vec<Batch>, step: Arc<Stamped>) -> Result<()> {
        let State { keys, sessions } = &mut self.state;
        if keys.is_crowded(0) {
            keys.collect(sessions.codes());
        }
        let mut rows = inputs.remove(0);
        let codes = self.operator.grouping.encode(&mut rows, keys)?;
        self.step = step;
        let deleted = BooleanBufferBuilder::new(0);
        let mut changes = Changes { sources: vec![], starts: vec![], ends: vec![], deleted };
        let actions = match self.operator.emit {
            Emit::Changes => self.place::<true>(&rows, &codes, &mut changes),
            _ => self.place::<false>(&rows, &codes, &mut changes),
        };
        self.groups.cover(&self.state.sessions.slots);
        let values = self.groups.perform(&actions, Some(&rows))?;
        if !changes.sources.is_empty() {
            let key_columns = rows.select(&self.operator.grouping.keys);
            let mut batch = rows.with_columns(key_columns).take(changes.sources)?;
            batch.times = changes.ends.clone().into();
            batch.columns.extend(values.into_iter().chain(bounds(changes.starts, changes.ends)));
            batch.deleted = Some(changes.deleted.finish());
            self.changes = Some(batch);
        }
        self.expire(self.step.clock.now() - self.operator.kept_for());
        Ok(())
    }

    fn finish(&mut self, at_end: AtEnd) -> Result<()> {
        if self.operator.emit.closes_everything(at_end) {
            self.step = Arc::default();
            self.expire(i64::MAX);
        }
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Ranked>> {
        if let Some(changes) = self.changes.take() {
            return Ok(Some(changes.into()));
        }
        (!self.due.is_empty()).then(|| self.close()).transpose()
    }

    fn bytes(&self) -> usize {
        self.state.keys.bytes() + self.state.sessions.bytes() + self.groups.bytes()
    }

    fn save(&self) -> Result<Vec<u8>> {
        snapshot::to_bytes(&(&self.state, self.groups.save(None)?))
    }

    fn save_part(&mut self, share: &Range<u64>) -> Result<Vec<u8>> {
        let (mut keys, mut slots) = (self.state.keys.part(share), Vec::new());
        let sessions = self.state.sessions.part(&mut keys, &mut slots);
        let state = State { keys: keys.finish(), sessions };
        snapshot::to_bytes(&(state, self.groups.save(Some(&slots))?))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let groups: Vec<&[u8]>;
        (self.state, groups) = snapshot::from_bytes(saved)?;
        self.groups.restore(&groups)
    }
}

impl Keyed for SessionAggregate {
    fn keys(&self, _: usize) -> &[usize] {
        &self.grouping.keys
    }

    fn admit(&self, arrivals: &mut Arrivals, watermark: &mut Watermark) -> Result<Vec<i64>> {
        self.stream_time.admit(&self.grouping, i64::MAX - 1, arrivals, watermark)
    }

    fn prepare(&self, _: usize, rows: &mut Batch) -> Result<Vec<ArrayRef>> {
        self.grouping.prepare(rows)
    }

    fn weight(&self) -> usize {
        self.grouping.weight(40)
    }

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard> {
        Box::new(SessionShard {
            context: context.clone(),
            key_types: context.types(0, &self.grouping.keys),
            state: State::default(),
            groups: Groups::new(&self.grouping),
            step: Arc::default(),
            changes: None,
            due: Vec::new(),
            operator: self,
        })
    }
}

impl Operator for SessionAggregate {
    fn name(&self) -> &'static str {
        "SessionAggregateExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        self.grouping.schema(&inputs[0], true)
    }

    fn state_bound(&self) -> Option<String> {
        Some(match self.kept_for() {
            i64::MAX => "every session, since none closes".into(),
            kept => format!("each session, until {} after its last row", Millis(kept)),
        })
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

impl fmt::Display for SessionAggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { grouping, gap_ms, grace_ms, emit, .. } = self;
        write!(f, "{grouping}; session {}, grace {}; {emit}", Millis(*gap_ms), Millis(*grace_ms))
    }
}

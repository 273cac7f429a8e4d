//! Tumbling and hopping windows.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, SchemaRef};
use serde::{Deserialize, Serialize};

use super::groups::Groups;
use super::panes::{Group, NO_PANE, Pane, Panes};
use super::router::{Routed, Router};
use super::slider::{Member, Merges, Slider};
use super::ticks::Ticks;
use super::{Emit, Grouping, StreamTime, bounds};
use crate::dataflow::{
    AtEnd, Batch, Core, END_OF_INPUT, Ledger, Operator, Reason, Runtime, snapshot,
};
use crate::error::Result;
use crate::operators::keyed::{self, Arrivals, Context, Keyed, Rank, Ranked, Shard, Stamped};
use crate::state::Keys;
use crate::time::{Millis, TimeWindows, Watermark};

/// `SELECT k, COUNT(*) FROM s WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 2 SECONDS) GROUP BY k`
/// keeps a group for each key of `[0s, 10s)` until stream time reaches 12s, then forgets them all.
///
/// A step finds each row's pane and then its slot, runs one loop for each aggregate, and closes
/// windows. Closing can wait until then, since a row after a window's close is routed past it.
#[derive(Debug)]
pub(crate) struct WindowAggregate {
    pub grouping: Grouping,
    pub windows: TimeWindows,
    pub grace_ms: i64,
    pub emit: Emit,
    pub stream_time: StreamTime,
}

impl WindowAggregate {
    /// The stream time at which `window` closes.
    pub(super) fn close_time(&self, window: i64) -> i64 {
        self.windows.end(window).saturating_add(self.grace_ms)
    }

    /// The most panes that a row goes to.
    fn fan_out(&self) -> usize {
        if self.shares_panes() { 1 } else { self.windows.overlap() }
    }

    fn shares_panes(&self) -> bool {
        let exact = self.grouping.calls.iter().all(|call| call.function.merges_exactly());
        exact && self.emit != Emit::Changes && !self.windows.is_tumbling()
    }
}

struct WindowShard {
    operator: Arc<WindowAggregate>,
    context: Context,
    key_types: Vec<DataType>,
    state: State,
    groups: Groups,
    router: Router,
    step: Arc<Stamped>,
    /// The step's rows that are still to be added, and their keys' codes.
    input: Option<(Batch, ScalarBuffer<u64>)>,
    closing: Closing,
    ended: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    keys: Keys,
    panes: Panes,
    slider: Slider,
}

/// The window whose rows are being given, which may take many batches.
#[derive(Default)]
struct Closing {
    window: i64,
    /// The ordinal of the row that closed it.
    trigger: u64,
    /// Its groups until all are given, unless it shares panes.
    pane: Option<Pane>,
    remaining: Range<usize>,
}

impl WindowShard {
    /// Adds each row to each of its open panes, and gives the changes if they are wanted.
    fn add(&mut self, rows: &Batch, codes: &[u64]) -> Result<Option<Batch>> {
        let (operator, clock) = (&self.operator, &self.step.clock);
        let Routed { mut panes, rows: mut sources, late, partly_late } = match operator.fan_out() {
            1 => self.router.one_pane(&mut self.state.panes, rows, clock),
            _ => self.router.each_pane(&mut self.state.panes, rows, clock),
        };
        self.context.ledger.partly_late.add(partly_late);
        late.iter().for_each(|&row| self.drop_late(rows, row));
        if operator.emit == Emit::Changes && sources.is_none() && !late.is_empty() {
            let on_time = (0..).zip(&panes).filter(|(_, pane)| **pane != NO_PANE);
            sources = Some(on_time.map(|(row, _)| row).collect());
            panes.retain(|&pane| pane != NO_PANE);
        }
        let taken: (Vec<u64>, Batch);
        let (codes, rows) = match sources {
            Some(sources) => {
                taken =
                    (sources.iter().map(|&row| codes[row as usize]).collect(), rows.take(sources)?);
                (&taken.0[..], &taken.1)
            }
            None => (codes, rows),
        };

        let slots = self.state.panes.enter(&panes, codes, &rows.positions);
        self.groups.cover(&self.state.panes.slots);
        let times = self.state.panes.stamp(&slots, &rows.times);
        if operator.emit != Emit::Changes {
            times.for_each(drop);
            return self.groups.add(&slots, rows).map(|()| None);
        }
        let times = times.collect::<Vec<_>>().into();
        let (starts, ends) = self.state.panes.bounds(&panes);
        let mut columns = rows.select(&operator.grouping.keys);
        columns.extend(self.groups.add_and_emit(&slots, rows)?);
        columns.extend(bounds(starts, ends));
        Ok(Some(Batch { columns, times, positions: rows.positions.clone(), deleted: None }))
    }

    fn drop_late(&self, rows: &Batch, row: usize) {
        let (time, ordinal) = (rows.times[row], rows.positions[row]);
        self.context.ledger.drop_row(Reason::Late, self.step.position(ordinal), || {
            let closed = self.operator.close_time(self.operator.windows.pane(time).last);
            let now = self.step.clock.at(ordinal);
            format!("ROWTIME {time}: its window closed at {closed}, and stream time was {now}")
        });
    }

    /// Gives the next rows of closed windows, or just forgets the windows under EMIT CHANGES.
    fn close(&mut self) -> Result<Option<Ranked>> {
        let operator = &self.operator;
        let State { keys, panes, slider } = &mut self.state;
        let mut merges = Merges { panes, actions: Vec::new() };
        let (mut closed, mut slots) = (Closed::default(), Vec::new());
        let (closing, shared) = (&mut self.closing, operator.shares_panes());
        while closed.codes.len() < self.context.batch_size {
            if closing.remaining.is_empty() {
                let next = [merges.panes.first_window(), slider.next_window()];
                let Some(window) = next.into_iter().flatten().min() else { break };
                let trigger = self.step.clock.reaches(operator.close_time(window));
                let Some(trigger) = self.ended.then_some(END_OF_INPUT).or(trigger) else { break };
                let pane = (!shared).then(|| merges.panes.take(window).unwrap_or_default().1);
                let members =
                    pane.as_ref().map_or_else(|| slider.slide_to(window, &mut merges), Pane::len);
                *closing = Closing { window, trigger, pane, remaining: 0..members };
            }
            let Range { start, end } = closing.remaining;
            let rows = start..end.min(start + self.context.batch_size - closed.codes.len());
            closing.remaining.start = rows.end;
            let members: Vec<Member> = if let Some(pane) = &closing.pane {
                slots.extend(pane.groups(rows.clone()).map(|group| group.slot));
                let times = &merges.panes.times[..];
                let member = |Group { code, arrived, slot }| Member {
                    code,
                    joined: (0, arrived),
                    time: times[slot as usize],
                };
                pane.groups(rows).map(member).collect()
            } else {
                rows.map(|at| slider.emit(at, &mut merges)).collect()
            };
            if let Some(pane) = closing.pane.take_if(|_| closing.remaining.is_empty()) {
                merges.panes.recycle(pane);
            }
            closed.add(&members, closing, &operator.windows);
            if self.context.wants_ranks {
                let rank = |member: &Member| (closing.window, member.joined.0, member.joined.1);
                closed.ranks.extend(members.iter().map(rank));
            }
        }
        let Merges { panes, actions } = merges;
        if closed.codes.is_empty() && actions.is_empty() {
            return Ok(None);
        }
        self.groups.cover(&panes.slots);
        panes.slots.release_all(&slots);
        let values = match operator.emit {
            Emit::Changes => return self.groups.clear(&slots).map(|()| Some(self.nothing())),
            _ if shared => self.groups.perform(&actions, None)?,
            _ => self.groups.drain(&slots)?,
        };
        let Closed { codes, starts, ends, times, triggers, ranks } = closed;
        let times = if operator.emit == Emit::Rollup {
            starts.iter().map(|&s| s.max(0)).collect()
        } else {
            times
        };
        let mut columns = keys.decode(codes, &self.key_types)?;
        columns.extend(values.into_iter().chain(bounds(starts, ends)));
        let batch =
            Batch { columns, times: times.into(), positions: triggers.into(), deleted: None };
        Ok(Some(Ranked { batch, ranks }))
    }

    fn nothing(&self) -> Ranked {
        Batch::empty(&self.context.output).into()
    }
}

#[derive(Default)]
struct Closed {
    codes: Vec<u64>,
    starts: Vec<i64>,
    ends: Vec<i64>,
    times: Vec<i64>,
    triggers: Vec<u64>,
    ranks: Vec<Rank>,
}

impl Closed {
    fn add(&mut self, members: &[Member], closing: &Closing, windows: &TimeWindows) {
        self.codes.extend(members.iter().map(|member| member.code));
        self.times.extend(members.iter().map(|member| member.time));
        self.starts.resize(self.codes.len(), windows.start(closing.window));
        self.ends.resize(self.codes.len(), windows.end(closing.window));
        self.triggers.resize(self.codes.len(), closing.trigger);
    }
}

impl Shard for WindowShard {
    fn push(&mut self, mut inputs: Vec<Batch>, step: Arc<Stamped>) -> Result<()> {
        let State { keys, panes, slider } = &mut self.state;
        if keys.is_crowded(panes.slots.count()) {
            keys.collect(panes.codes().chain(slider.codes()));
        }
        let mut rows = inputs.remove(0);
        let codes = self.operator.grouping.encode(&mut rows, keys)?;
        self.step = step;
        self.input = Some((rows, codes));
        Ok(())
    }

    fn finish(&mut self, at_end: AtEnd) -> Result<()> {
        self.ended = self.operator.emit.closes_everything(at_end);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Ranked>> {
        while let Some((rows, codes)) = self.input.take() {
            let most = self.context.batch_size.div_ceil(self.operator.fan_out());
            let (now, rest) = (most.min(rows.len()), rows.len().saturating_sub(most));
            self.input = (rest > 0).then(|| (rows.slice(now, rest), codes.slice(now, rest)));
            if let Some(changes) = self.add(&rows.slice(0, now), &codes[..now])? {
                return Ok(Some(changes.into()));
            }
        }
        self.close()
    }

    fn bytes(&self) -> usize {
        let State { keys, panes, slider } = &self.state;
        keys.bytes() + panes.bytes() + slider.bytes() + self.groups.bytes()
    }

    fn save(&self) -> Result<Vec<u8>> {
        snapshot::to_bytes(&(&self.state, self.groups.save(None)?))
    }

    fn save_part(&mut self, share: &Range<u64>) -> Result<Vec<u8>> {
        let (mut keys, mut slots) = (self.state.keys.part(share), Vec::new());
        let mut panes = self.state.panes.part(&mut keys, &mut slots);
        let slider = self.state.slider.part(&mut keys, &mut slots);
        panes.number(&slots, &self.state.panes);
        let state = State { keys: keys.finish(), panes, slider };
        snapshot::to_bytes(&(state, self.groups.save(Some(&slots))?))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let groups: Vec<&[u8]>;
        (self.state, groups) = snapshot::from_bytes(saved)?;
        self.groups.restore(&groups)
    }
}

impl Keyed for WindowAggregate {
    fn keys(&self, _: usize) -> &[usize] {
        &self.grouping.keys
    }

    fn admit(&self, arrivals: &mut Arrivals, watermark: &mut Watermark) -> Result<Vec<i64>> {
        self.stream_time.admit(&self.grouping, self.windows.latest_time(), arrivals, watermark)
    }

    fn prepare(&self, _: usize, rows: &mut Batch) -> Result<Vec<ArrayRef>> {
        self.grouping.prepare(rows)
    }

    fn weight(&self) -> usize {
        self.grouping.weight(10)
    }

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard> {
        Box::new(WindowShard {
            context: context.clone(),
            key_types: context.types(0, &self.grouping.keys),
            state: State::default(),
            groups: Groups::new(&self.grouping),
            router: Router::new(&self.windows, self.grace_ms, self.shares_panes()),
            step: Arc::default(),
            input: None,
            closing: Closing::default(),
            ended: false,
            operator: self,
        })
    }

    fn timekeeper(self: Arc<Self>, context: &Context) -> Option<Box<dyn Shard>> {
        (self.emit == Emit::Rollup).then(|| Box::new(Ticks::new(self, &context.output)) as _)
    }
}

impl Operator for WindowAggregate {
    fn name(&self) -> &'static str {
        "WindowAggregateExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        self.grouping.schema(&inputs[0], true)
    }

    fn state_bound(&self) -> Option<String> {
        Some(match self.grace_ms {
            i64::MAX => "every key of every window, since none closes".into(),
            grace => format!("the keys of each window, until {} after its end", Millis(grace)),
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

impl fmt::Display for WindowAggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { grouping, windows, grace_ms, emit, .. } = self;
        write!(f, "{grouping}; {windows}, grace {}; {emit}", Millis(*grace_ms))
    }
}

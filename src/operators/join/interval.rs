//! Stream-stream joins: the rule, and what time means for each row.

use std::fmt;
use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, Int64Array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::SchemaRef;

use super::interval_shard::IntervalShard;
use super::{Join, JoinKind, LEFT, RIGHT};
use crate::dataflow::{Core, Ledger, Operator, Reason, Runtime};
use crate::error::Result;
use crate::kernels::{mapped, rows_where};
use crate::operators::keyed::{self, Arrivals, Context, Keyed, Shard, null_keys};
use crate::time::{Millis, Watermark, extent, running_max};

/// Rows with equal keys match if `left − before ≤ right ≤ left + after`.
///
/// There is no lateness test as such (KStreamKStreamJoin). A stored row just stops being visible
/// once its *own* side has stored a time that is a retention period later. With `WITHIN 10` and no
/// grace, left@0, left@100, right@5 finds nothing, but left@0, right@100, right@5 joins left@0.
#[derive(Debug)]
pub(crate) struct IntervalJoin {
    pub join: Join,
    pub before_ms: i64,
    pub after_ms: i64,
    pub grace_ms: i64,
    pub padding: Padding,
}

/// When an outer join gives a row that has no match.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Padding {
    /// On arrival, as ksqlDB does without GRACE PERIOD.
    Eager,
    /// When its grace period has passed, or on arrival if stream time is past its range.
    AtClose,
    /// Only when its grace period has passed, so that no row in time is both padded and matched.
    AfterGrace,
}

/// What one side stores of a step.
struct Stored {
    /// Each row's time, or −1 if it has no key and is not stored.
    times: ScalarBuffer<i64>,
    all: bool,
    /// The side's largest time, before the step and after it.
    latest_before: i64,
    latest: i64,
}

impl IntervalJoin {
    /// How far after a row of `side` its partners may be.
    pub(super) fn reach(&self, side: usize) -> i64 {
        [self.after_ms, self.before_ms][side]
    }

    pub(super) fn span(&self) -> i64 {
        self.before_ms.saturating_add(self.after_ms)
    }

    pub(super) fn retention(&self) -> i64 {
        self.span().saturating_add(self.grace_ms)
    }

    /// Whether the side's rows may wait to be padded.
    pub(super) fn waits(&self, side: usize) -> bool {
        self.join.is_outer(side) && self.padding != Padding::Eager
    }

    /// The earliest visible time on a side that has stored `latest`.
    pub(super) fn visible_from(&self, latest: i64) -> i64 {
        latest.saturating_sub(self.retention()).saturating_add(1)
    }

    /// The earliest time at which each row of `side` can see a partner. Counts the rows that lose
    /// by that. The `other` side is looked into only for a row that it may have left behind.
    fn earliest_partners(&self, side: usize, arrivals: &Arrivals, other: &Stored) -> Int64Array {
        let (rows, reach) = (&arrivals.inputs[side], self.reach(1 - side));
        let mut earliest = mapped(&rows.times, |time| (time - reach).max(0));
        let horizon = self.visible_from(other.latest);
        let no_key = null_keys(rows, &self.join.sides[side].keys);
        let mut others = arrivals.inputs[1 - side].positions.iter().zip(&other.times).peekable();
        let mut latest = other.latest_before;
        for row in rows_where(&earliest, |wanted| wanted < horizon) {
            let (time, ordinal, wanted) =
                (rows.times[row], rows.positions[row], &mut earliest[row]);
            while let Some((_, &stored)) = others.next_if(|&(&other, _)| other < ordinal) {
                latest = latest.max(stored);
            }
            let visible = self.visible_from(latest);
            if visible > *wanted && no_key.as_ref().is_none_or(|keys| keys.is_valid(row)) {
                if visible > time.saturating_add(self.reach(side)) {
                    let detail =
                        || format!("ROWTIME {time}: partners before {visible} had expired");
                    arrivals.ledger.drop_row(Reason::Late, arrivals.position(side, row), detail);
                } else {
                    arrivals.ledger.partly_late.add(1);
                }
            }
            *wanted = visible.max(*wanted);
        }
        earliest.into()
    }

    fn stored(&self, side: usize, arrivals: &Arrivals, latest_before: i64) -> Stored {
        let rows = &arrivals.inputs[side];
        let times = match null_keys(rows, &self.join.sides[side].keys) {
            Some(keys) => {
                keys.iter().zip(&rows.times).map(|(is, &t)| if is { t } else { -1 }).collect()
            }
            None => rows.times.clone(),
        };
        let (least, greatest) = extent(&times);
        Stored { times, all: least >= 0, latest_before, latest: latest_before.max(greatest) }
    }

    /// The rows of an outer `side` that cannot wait for a partner.
    fn pads_at_once(&self, side: usize, arrivals: &Arrivals, stream_time: &[i64]) -> BooleanArray {
        let rows = &arrivals.inputs[side];
        if self.padding == Padding::Eager {
            return BooleanBuffer::new_set(rows.len()).into();
        }
        // In ksqlDB the grace period has no part in this test (KStreamKStreamJoin).
        let grace_ms = if self.padding == Padding::AfterGrace { self.grace_ms } else { 0 };
        let wait = self.reach(side).saturating_add(grace_ms);
        let mut passed = BooleanBufferBuilder::new(rows.len());
        passed.advance(rows.len());
        let latest = stream_time.last().copied().unwrap_or(-1);
        for row in rows_where(&rows.times, |time| time < latest.saturating_sub(wait)) {
            let now = stream_time[(rows.positions[row] - arrivals.first) as usize];
            passed.set_bit(row, rows.times[row] < now - wait);
        }
        let passed = passed.finish();
        match null_keys(rows, &self.join.sides[side].keys) {
            Some(nulls) => (&passed | &!nulls.inner()).into(),
            None => passed.into(),
        }
    }
}

impl Keyed for IntervalJoin {
    fn keys(&self, input: usize) -> &[usize] {
        &self.join.sides[input].keys
    }

    /// Appends to each row its earliest visible partner's time and, on an outer side, whether it
    /// pads at once. The clock is the one that releases padded rows: only a stored row that is at
    /// the front of stream time moves it.
    fn admit(&self, arrivals: &mut Arrivals, watermark: &mut Watermark) -> Result<Vec<i64>> {
        let (is_outer, before) = (self.join.kind != JoinKind::Inner, watermark.stream_time);
        let stream_time = if is_outer { watermark.stamp(&arrivals.times()) } else { Vec::new() };
        let all_times = [LEFT, RIGHT].map(|side| arrivals.inputs[side].times.clone());
        for side in [LEFT, RIGHT] {
            self.join.admit_stream(side, arrivals)?;
        }
        let stored = [LEFT, RIGHT].map(|side| self.stored(side, arrivals, watermark.sides[side]));
        let admitted = stored.iter().map(|side| side.times.len()).sum::<usize>();
        let all_stored = admitted == arrivals.positions.len() && stored.iter().all(|side| side.all);
        watermark.sides = stored.each_ref().map(|side| side.latest);
        let latest = if all_stored { watermark.sides } else { all_times.map(|all| extent(&all).1) };
        watermark.stream_time = latest.into_iter().fold(watermark.stream_time, i64::max);
        for side in [LEFT, RIGHT] {
            let earliest = self.earliest_partners(side, arrivals, &stored[1 - side]);
            arrivals.inputs[side].columns.push(Arc::new(earliest));
            if self.join.is_outer(side) {
                let at_once = self.pads_at_once(side, arrivals, &stream_time);
                arrivals.inputs[side].columns.push(Arc::new(at_once));
            }
        }
        if !is_outer || (all_stored && watermark.released == before) {
            watermark.released = stream_time.last().copied().unwrap_or(watermark.released);
            return Ok(stream_time);
        }
        let mut releasing = vec![-1; stream_time.len()];
        for (rows, stored) in arrivals.inputs.iter().zip(&stored) {
            for (ordinal, &time) in rows.positions.iter().zip(&stored.times) {
                let at = (ordinal - arrivals.first) as usize;
                releasing[at] = if time == stream_time[at] { time } else { -1 };
            }
        }
        Ok(running_max(&mut watermark.released, &releasing))
    }

    fn shard(self: Arc<Self>, context: &Context) -> Box<dyn Shard> {
        Box::new(IntervalShard::new(self, context))
    }
}

impl Operator for IntervalJoin {
    fn name(&self) -> &'static str {
        "IntervalJoinExec"
    }

    fn schema(&self, inputs: &[SchemaRef]) -> SchemaRef {
        self.join.schema(inputs, &[])
    }

    fn state_bound(&self) -> Option<String> {
        Some(match self.retention() {
            i64::MAX => "every row of both sides".into(),
            retention => format!("the last {} of each side", Millis(retention)),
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

impl fmt::Display for IntervalJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after, grace] = [self.before_ms, self.after_ms, self.grace_ms].map(Millis);
        write!(f, "{}; within ({before}, {after}), grace {grace}", self.join)?;
        match (self.join.kind, self.padding) {
            (JoinKind::Inner, _) => Ok(()),
            (_, Padding::Eager) => f.write_str("; pads at once"),
            (_, Padding::AtClose | Padding::AfterGrace) => f.write_str("; pads at close"),
        }
    }
}

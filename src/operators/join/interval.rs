//! Stream-stream joins: the rule, and what time means for each row.

use std::fmt;
use std::sync::Arc;

use arrow::array::{BooleanArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;

use super::interval_shard::IntervalShard;
use super::{Join, JoinKind, LEFT, RIGHT};
use crate::dataflow::{Core, Ledger, Operator, Reason, Runtime};
use crate::error::Result;
use crate::operators::keyed::{self, Arrivals, Context, Keyed, Shard, null_keys};
use crate::time::{Millis, Watermark, running_max};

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

    /// The earliest time at which each row of `side` can see a partner, given the largest time
    /// that the other side had stored at each ordinal. Counts the rows that lose by that.
    fn earliest_partners(&self, side: usize, arrivals: &Arrivals, stored: &[i64]) -> Int64Array {
        let rows = &arrivals.inputs[side];
        let wanted = |time: i64| (time - self.reach(1 - side)).max(0);
        let visible = |ordinal: u64| self.visible_from(stored[(ordinal - arrivals.first) as usize]);
        let oldest = rows.times.iter().copied().min().unwrap_or(i64::MAX);
        if rows.positions.last().is_none_or(|&last| visible(last) <= wanted(oldest)) {
            return Int64Array::from_iter_values(rows.times.iter().map(|&time| wanted(time)));
        }
        let no_key = null_keys(rows, &self.join.sides[side].keys);
        let earliest = |(row, (&time, &ordinal)): (usize, (&i64, &u64))| {
            let visible = visible(ordinal);
            if visible > wanted(time) && no_key.as_ref().is_none_or(|keys| keys.is_valid(row)) {
                if visible > time.saturating_add(self.reach(side)) {
                    let detail =
                        || format!("ROWTIME {time}: partners before {visible} had expired");
                    arrivals.ledger.drop_row(Reason::Late, arrivals.position(side, row), detail);
                } else {
                    arrivals.ledger.partly_late.add(1);
                }
            }
            visible.max(wanted(time))
        };
        Int64Array::from_iter_values(
            rows.times.iter().zip(&rows.positions).enumerate().map(earliest),
        )
    }

    /// By ordinal, the times of the rows that `side` stores, and −1 for all other rows.
    fn stored_times(&self, side: usize, arrivals: &Arrivals) -> Vec<i64> {
        let rows = &arrivals.inputs[side];
        let at = |row: usize| (rows.positions[row] - arrivals.first) as usize;
        let mut times = vec![-1; arrivals.positions.len()];
        (0..rows.len()).for_each(|row| times[at(row)] = rows.times[row]);
        if let Some(nulls) = null_keys(rows, &self.join.sides[side].keys) {
            (!nulls.inner()).set_indices().for_each(|row| times[at(row)] = -1);
        }
        times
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
        let passed = BooleanBuffer::collect_bool(rows.len(), |row| {
            let now = stream_time[(rows.positions[row] - arrivals.first) as usize];
            rows.times[row] < now - wait
        });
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
        let is_outer = self.join.kind != JoinKind::Inner;
        let stream_time = if is_outer { watermark.stamp(arrivals.times()) } else { Vec::new() };
        let all_times = arrivals.inputs.iter().filter_map(|rows| rows.times.iter().copied().max());
        watermark.stream_time = all_times.fold(watermark.stream_time, i64::max);
        for side in [LEFT, RIGHT] {
            self.join.admit_stream(side, arrivals)?;
        }
        let [left, right] = [LEFT, RIGHT].map(|side| self.stored_times(side, arrivals));
        let releasing = stream_time.iter().zip(&left).zip(&right);
        let releasing = releasing.map(|((&now, &l), &r)| if l.max(r) == now { now } else { -1 });
        let clock = running_max(&mut watermark.released, releasing.collect());
        let [left_max, right_max] = &mut watermark.sides;
        let stored = [running_max(left_max, left), running_max(right_max, right)];
        for side in [LEFT, RIGHT] {
            let earliest = self.earliest_partners(side, arrivals, &stored[1 - side]);
            arrivals.inputs[side].columns.push(Arc::new(earliest));
            if self.join.is_outer(side) {
                let at_once = self.pads_at_once(side, arrivals, &stream_time);
                arrivals.inputs[side].columns.push(Arc::new(at_once));
            }
        }
        Ok(clock)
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

//! Every key's sessions under every grace period at once.
//!
//! A late row is taken if it touches an open session, and which sessions exist depends on which
//! earlier rows were taken. But more grace only adds rows and lengthens sessions, so each instant
//! has a least grace under which it lies in a session that can still be absorbed. A key's state is
//! that function, as [`Span`]s. Its sessions under grace `g` are the unbroken runs of spans whose
//! `grace` is `g` or less.
//!
//! With a gap of 5, rows at 20, 40 and 16: the row at 16 needs 19 on its own, but it touches
//! `[20, 20]`, which is still open with 15. So it needs 15, and the spans are `[16, 20]` at 15 and
//! `[40, 40]` at 0.
//!
//! Under a long enough grace nothing expires, so past a budget the oldest spans are forgotten. If
//! a row then needs more grace than they were kept for, its answer may be too high, and
//! [`Sessions::unsure`] says for how long a second pass must keep each key.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::dataflow::Batch;
use crate::error::Result;
use crate::state::{CodeMap, Keys, key_hashes};

/// About 50 MB, if each span has a key to itself.
const SPAN_BUDGET: usize = 1 << 19;

/// Keys share a horizon by their hash, so that one very late row keeps few keys for long.
const KEY_GROUPS: usize = 1 << 16;

/// The longest grace for which answers must be exact.
#[derive(Debug, Clone, Default)]
pub(super) struct Horizons {
    all_ms: i64,
    /// For each group of keys, or empty.
    groups_ms: Arc<Vec<i64>>,
}

impl Horizons {
    pub fn up_to(all_ms: i64) -> Self {
        Self { all_ms, groups_ms: Arc::default() }
    }

    fn of(&self, group: usize) -> i64 {
        self.groups_ms.get(group).map_or(self.all_ms, |&ms| ms.max(self.all_ms))
    }
}

/// From `start` to `end`, both inclusive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Span {
    start: i64,
    end: i64,
    grace: i64,
}

/// In order of time, and never overlapping.
type Spans = SmallVec<Span, 1>;

#[derive(Clone, Copy)]
struct Moment {
    gap: i64,
    now: i64,
    /// RETENTION keeps a session that ends at this time or later, whatever the grace.
    retained_from: i64,
}

pub(super) struct Sessions {
    gap_ms: i64,
    retention_ms: i64,
    keys: Keys,
    by_key: CodeMap<(usize, Spans)>,
    scratch: Vec<Span>,
    spans: usize,
    budget: usize,
    next_sweep: usize,
    required: Horizons,
    /// The grace for which even the other keys' spans have been kept so far.
    kept_ms: i64,
    /// The most that a row of each group of keys has needed.
    needed_ms: Arc<Vec<i64>>,
    is_sure: bool,
}

impl Sessions {
    pub fn new(gap_ms: i64, retention_ms: Option<i64>, required: Horizons) -> Self {
        Self {
            gap_ms,
            retention_ms: retention_ms.unwrap_or(0),
            keys: Keys::default(),
            by_key: CodeMap::default(),
            scratch: Vec::new(),
            spans: 0,
            budget: SPAN_BUDGET,
            next_sweep: 0,
            required,
            kept_ms: i64::MAX,
            needed_ms: Arc::new(vec![0; KEY_GROUPS]),
            is_sure: true,
        }
    }

    /// The least grace that keeps each of `rows`, whose columns are its key.
    pub fn place(&mut self, rows: &Batch, stream_times: &[i64]) -> Result<Vec<i64>> {
        let codes = self.keys.encode(&rows.columns, rows.len())?;
        let hashes =
            if rows.columns.is_empty() { vec![0; rows.len()] } else { key_hashes(&rows.columns)? };
        let mut needs = Vec::with_capacity(rows.len());
        for (row, (&time, &now)) in rows.times.iter().zip(stream_times).enumerate() {
            let (group, moment) = (hashes[row] as usize % KEY_GROUPS, self.moment(now));
            let (_, spans) = self.by_key.entry(codes[row]).or_insert_with(|| (group, Spans::new()));
            self.spans -= spans.len();
            let need = moment.place(time, spans, &mut self.scratch);
            self.spans += spans.len();
            if need > 0 && need > self.needed_ms[group] {
                Arc::make_mut(&mut self.needed_ms)[group] = need;
            }
            self.is_sure &= need <= self.kept_ms || need <= self.required.of(group);
            needs.push(need);
        }
        if let Some(&now) = stream_times.last()
            && self.spans > self.next_sweep
        {
            self.sweep(self.moment(now));
        }
        Ok(needs)
    }

    /// If an answer may have been too high, the horizons with which none will be.
    pub fn unsure(&self) -> Option<Horizons> {
        (!self.is_sure).then(|| Horizons { all_ms: 0, groups_ms: self.needed_ms.clone() })
    }

    fn moment(&self, now: i64) -> Moment {
        Moment { gap: self.gap_ms, now, retained_from: (now - self.retention_ms).saturating_add(1) }
    }

    /// Shortens the grace for which spans are kept, until they fit the budget or are all required.
    fn sweep(&mut self, moment: Moment) {
        while self.spans > self.budget {
            let (mut count, mut longest_optional) = (0, 0);
            self.by_key.retain(|_, (group, spans)| {
                let required = self.required.of(*group);
                moment.expire(spans);
                spans.retain(|span| span.grace <= required.max(self.kept_ms));
                let optional =
                    spans.iter().map(|span| span.grace).filter(|&grace| grace > required);
                longest_optional = optional.fold(longest_optional, i64::max);
                count += spans.len();
                !spans.is_empty()
            });
            self.spans = count;
            if count <= self.budget || longest_optional == 0 {
                break;
            }
            self.kept_ms = longest_optional / 2;
        }
        self.next_sweep = 2 * self.spans;
        if self.keys.is_crowded(0) {
            self.keys.collect(self.by_key.keys().copied());
        }
    }
}

impl Moment {
    /// The least grace under which a session that ends at `end` is open.
    fn opens(self, end: i64) -> i64 {
        (self.now - end).saturating_sub(self.gap).max(0)
    }

    /// Each span's least grace for which its session passes a test, from the last span to the first.
    /// `of_end` is that grace for a session that ends with the span.
    fn backwards(
        spans: &mut [Span],
        of_end: impl Fn(i64) -> i64,
        mut visit: impl FnMut(&mut Span, i64),
    ) {
        let (mut next_start, mut next_grace) = (0, i64::MAX);
        for span in spans.iter_mut().rev() {
            let through_next = if span.end + 1 == next_start { next_grace } else { i64::MAX };
            (next_start, next_grace) =
                (span.start, span.grace.max(of_end(span.end).min(through_next)));
            visit(span, next_grace);
        }
    }

    /// Removes, under each grace, the sessions that can no longer be absorbed.
    fn expire(self, spans: &mut [Span]) {
        let visible = |end| if end >= self.retained_from { 0 } else { self.opens(end) };
        Self::backwards(spans, visible, |span, grace| span.grace = grace);
    }

    /// Adds a row to a key's `spans`, and gives the least grace under which it is not late.
    fn place(self, time: i64, spans: &mut Spans, new: &mut Vec<Span>) -> i64 {
        let (from, to) = (time - self.gap, time.saturating_add(self.gap));
        // One instant further back, so that the row cannot come to abut an expired session.
        let after = spans.iter().rev().take(4).take_while(|span| span.end >= from - 1).count();
        let first = if after < 4 {
            spans.len() - after
        } else {
            spans.partition_point(|span| span.end < from - 1)
        };
        let mut end = first;
        while spans
            .get(end)
            .is_some_and(|span| span.start <= to || span.start == spans[end.max(1) - 1].end + 1)
        {
            end += 1;
        }
        let near = &mut spans[first..end];
        self.expire(near);
        let mut need = self.opens(time);
        if need > 0 {
            Self::backwards(
                near,
                |end| self.opens(end),
                |span, grace| {
                    need =
                        if span.start <= to && span.end >= time { need.min(grace) } else { need };
                },
            );
        }
        new.clear();
        bridge(Span { start: time, end: time, grace: need }, (from, to), near, new);
        let common = new.len().min(near.len());
        near[..common].copy_from_slice(&new[..common]);
        if common < new.len() {
            spans.insert_from_slice_copy(end, &new[common..]);
        } else {
            spans.drain(first + common..end);
        }
        need
    }
}

/// Puts in `out` the spans of `near`, with `row` joined to all that reach into `from..=to`. An
/// instant between the row and such a span is covered under any grace that has them both.
fn bridge(row: Span, (from, to): (i64, i64), near: &[Span], out: &mut Vec<Span>) {
    let time = row.start;
    let reaches = |span: &Span| span.end >= from && span.start <= to;
    let before = near.iter().filter(|span| span.start < time);
    let before = before.map(|span| (Span { end: span.end.min(time - 1), ..*span }, reaches(span)));
    approach(before, row, out);
    let holder = near.iter().find(|span| (span.start..=span.end).contains(&time));
    out.push(Span { grace: holder.map_or(row.grace, |span| span.grace.min(row.grace)), ..row });

    // The later side is the earlier one in a mirror.
    let mirror = |span: Span| Span { start: -span.end, end: -span.start, ..span };
    let after = near.iter().rev().filter(|span| span.end > time);
    let after = after
        .map(|span| (mirror(Span { start: span.start.max(time + 1), ..*span }), reaches(span)));
    let middle = out.len();
    approach(after, mirror(row), out);
    out[middle..].reverse();
    out[middle..].iter_mut().for_each(|span| *span = mirror(*span));

    out.dedup_by(|next, span| {
        let continues = span.end + 1 == next.start && span.grace == next.grace;
        span.end = if continues { next.end } else { span.end };
        continues
    });
}

/// Appends `spans`, which lead up to `row`, and fills the holes after any that the row reaches.
fn approach(spans: impl Iterator<Item = (Span, bool)>, row: Span, out: &mut Vec<Span>) {
    // The next instant, and the least grace under which it is covered.
    let mut filling: Option<(i64, i64)> = None;
    let hole = |filling: Option<(i64, i64)>, until: i64| {
        filling.filter(|&(start, _)| start < until).map(|(start, grace)| Span {
            start,
            end: until - 1,
            grace,
        })
    };
    for (span, is_reached) in spans {
        out.extend(hole(filling, span.start));
        let grace = filling.map_or(span.grace, |(_, grace)| grace.min(span.grace));
        out.push(Span { grace, ..span });
        filling = is_reached.then_some((span.end + 1, grace.max(row.grace)));
    }
    out.extend(hole(filling, row.start));
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Which rows are late under one grace period, by the rule as it is written.
    fn late_rows(rows: &[(i64, i64)], gap: i64, retention: Option<i64>, grace: i64) -> Vec<bool> {
        let (mut sessions, mut now) = (Vec::<(i64, i64, i64)>::new(), 0);
        let is_late = |&(key, time): &(i64, i64)| {
            now = time.max(now);
            sessions.retain(|s| s.2 >= now - (gap + grace).max(retention.unwrap_or(0) - 1));
            let touches =
                |s: &(i64, i64, i64)| s.0 == key && s.2 >= time - gap && s.1 <= time + gap;
            let touched = sessions.iter().filter(|s| touches(s));
            let merged = touched.fold((key, time, time), |m, s| (key, m.1.min(s.1), m.2.max(s.2)));
            let is_late = merged.2 < now - gap - grace;
            if !is_late {
                sessions.retain(|s| !touches(s));
                sessions.push(merged);
            }
            is_late
        };
        rows.iter().map(is_late).collect()
    }

    fn needs(sessions: &mut Sessions, rows: &[(i64, i64)]) -> Vec<i64> {
        let mut now = 0;
        let need = |&(key, time): &(i64, i64)| {
            now = time.max(now);
            let columns = vec![Arc::new(Int64Array::from(vec![key])) as _];
            let row = Batch {
                columns,
                times: vec![time].into(),
                positions: vec![0].into(),
                deleted: None,
            };
            sessions.place(&row, &[now]).unwrap()[0]
        };
        rows.iter().map(need).collect()
    }

    #[test]
    fn row_needs_less_grace_if_it_touches_a_later_session() {
        let mut sessions = Sessions::new(5, None, Horizons::default());
        assert_eq!(needs(&mut sessions, &[(1, 20), (1, 40), (1, 16), (2, 16)]), [0, 0, 15, 19]);
    }

    #[test]
    fn each_rows_need_is_the_least_grace_that_keeps_it_even_on_a_small_budget() {
        let mut second_passes = 0;
        for seed in 0..400 {
            let mut random = StdRng::seed_from_u64(seed);
            let (gap, disorder, pace) =
                (random.random_range(1..8), random.random_range(1..50), random.random_range(1..4));
            let retention = random.random_bool(0.5).then(|| gap + random.random_range(0..30));
            let row =
                |n: i64| (random.random_range(0..3), n * pace + random.random_range(0..disorder));
            let rows: Vec<(i64, i64)> = (0..60).map(row).collect();

            let budget = if seed % 2 == 0 { 3 } else { SPAN_BUDGET };
            let start = |horizons| Sessions { budget, ..Sessions::new(gap, retention, horizons) };
            let mut sessions = start(Horizons::default());
            let mut found = needs(&mut sessions, &rows);
            if let Some(horizons) = sessions.unsure() {
                second_passes += 1;
                sessions = start(horizons);
                found = needs(&mut sessions, &rows);
                assert!(sessions.unsure().is_none(), "seed {seed}");
            }
            for grace in 0..disorder {
                let late: Vec<bool> = found.iter().map(|&need| need > grace).collect();
                assert_eq!(
                    late,
                    late_rows(&rows, gap, retention, grace),
                    "seed {seed}, grace {grace}"
                );
            }
        }
        assert!(second_passes > 50);
    }
}

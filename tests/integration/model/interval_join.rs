//! Stream with stream.

use std::collections::HashMap;

use super::{Condition, DAY, Drops, JoinKind, Joined, Record};

/// A join as written.
#[derive(Debug, Clone, Copy)]
pub struct IntervalJoin {
    pub kind: JoinKind,
    pub before: i64,
    pub after: i64,
    pub grace: Option<i64>,
    pub condition: Option<Condition>,
}

/// A join in progress. Sides are as written, so a RIGHT JOIN's *leading* side is 1.
pub struct Joining {
    join: IntervalJoin,
    stream_time: i64,
    stored: [HashMap<u32, Vec<Record>>; 2],
    largest_stored: [i64; 2],
    /// Unmatched records of outer sides, in arrival order.
    pending: Vec<(usize, Record)>,
    pub drops: Drops,
}

impl IntervalJoin {
    pub fn start(self) -> Joining {
        Joining {
            join: self,
            stream_time: -1,
            stored: Default::default(),
            largest_stored: [-1; 2],
            pending: Vec::new(),
            drops: Drops::default(),
        }
    }

    /// ksqlDB swaps the sides of a RIGHT JOIN, but not the bounds.
    fn leads(&self, side: usize) -> bool {
        side == usize::from(self.kind == JoinKind::Right)
    }

    /// The times of the records that can match `record`.
    fn range(&self, side: usize, record: &Record) -> (i64, i64) {
        if self.leads(side) {
            (record.time - self.before, record.time + self.after)
        } else {
            (record.time - self.after, record.time + self.before)
        }
    }
}

fn padded(side: usize, record: Record) -> Joined {
    Joined::new(record.time, side, Some(record), None)
}

impl Joining {
    pub fn push(&mut self, side: usize, record: Record) -> Vec<Joined> {
        let join = self.join;
        let outer = join.kind.is_outer(side);
        self.stream_time = self.stream_time.max(record.time);
        if record.tombstone {
            return Vec::new();
        }
        let Some(key) = record.key else {
            self.drops.null_key += u64::from(!outer);
            return outer.then(|| padded(side, record)).into_iter().collect();
        };
        let mut output = match join.grace {
            Some(grace) if record.time == self.stream_time => self.release(record.time - grace),
            _ => Vec::new(),
        };

        let retention = join.before + join.after + join.grace.unwrap_or(DAY);
        let hidden = self.largest_stored[1 - side] - retention;
        let (earliest, latest) = join.range(side, &record);
        self.drops.late += u64::from(latest <= hidden);
        self.drops.partly_late += u64::from(earliest.max(0) <= hidden && hidden < latest);

        let mut others = self.stored[1 - side].get(&key).cloned().unwrap_or_default();
        others.retain(|other| {
            let (left, right) = if side == 0 { (&record, other) } else { (other, &record) };
            let passes = join.condition.is_none_or(|condition| condition(left, right));
            (earliest..=latest).contains(&other.time) && other.time > hidden && passes
        });
        others.sort_by_key(|other| other.time);
        for &other in &others {
            output.push(Joined::new(record.time.max(other.time), side, Some(record), Some(other)));
            self.pending.retain(|waiting| *waiting != (1 - side, other));
        }

        if outer && others.is_empty() {
            if join.grace.is_none() || latest < self.stream_time {
                output.push(padded(side, record));
            } else {
                self.pending.push((side, record));
            }
        }
        self.stored[side].entry(key).or_default().push(record);
        self.largest_stored[side] = self.largest_stored[side].max(record.time);
        output
    }

    pub fn flush(&mut self) -> Vec<Joined> {
        self.release(i64::MAX)
    }

    /// Pads the pending records whose range ends before `time`.
    fn release(&mut self, time: i64) -> Vec<Joined> {
        let join = self.join;
        let due = self.pending.extract_if(.., |(side, record)| join.range(*side, record).1 < time);
        let mut due: Vec<_> = due.collect();
        due.sort_by_key(|&(side, record)| (record.time, join.leads(side)));
        due.into_iter().map(|(side, record)| padded(side, record)).collect()
    }
}

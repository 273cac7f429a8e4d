//! Watches a source's times as they arrive, so as to say afterwards why many rows were late.

use serde::{Deserialize, Serialize};

use super::Rows;
use crate::time::DAY_MS;

/// Smaller steps in time are not looked into, so most batches are judged by their span alone.
const NOTABLE_MS: i64 = 3_600_000;

/// How many rows after a leap must fall back, for the row that leapt to count as a stray.
const WITNESSES: u8 = 2;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Watch {
    pub stream_time: Option<i64>,
    /// The rows that were more than an hour behind stream time, and those more than a day.
    pub hour_behind: u64,
    pub day_behind: u64,
    /// The first of the former, and the stream time at which it came.
    pub first_fall: Option<(Sighting, i64)>,
    /// The row that set stream time, if it leapt ahead to do so.
    leap: Option<Leap>,
    worst: Option<Leap>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Sighting {
    pub place: u64,
    pub time: i64,
}

/// A row far ahead of its neighbours.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Leap {
    pub row: Sighting,
    /// The time of its neighbours. For a source's first row, it is taken from the second.
    pub around: Option<i64>,
    /// The rows that it left more than an hour behind.
    pub shadowed: u64,
}

impl Watch {
    pub fn observe(&mut self, rows: &Rows) {
        if rows.is_empty() {
            return;
        }
        let (least, greatest) = rows.span();
        let Some(mut now) = self.stream_time else {
            let row = Sighting { place: rows.places.get(0), time: rows.times[0] };
            self.leap = Some(Leap { row, around: None, shadowed: 0 });
            self.stream_time = Some(row.time);
            return self.observe(rows);
        };
        self.stream_time = Some(now.max(greatest));
        if is_calm(now, (least, greatest)) {
            if greatest > now {
                self.end_leap();
            }
            return;
        }
        for (row, &time) in rows.times.iter().enumerate() {
            let sighting = || Sighting { place: rows.places.get(row), time };
            if time - now > NOTABLE_MS {
                self.end_leap();
                self.leap = Some(Leap { row: sighting(), around: Some(now), shadowed: 0 });
            } else if now - time > NOTABLE_MS {
                self.fall(sighting(), now);
            } else if time > now && self.leap.is_some() {
                self.end_leap();
            }
            now = now.max(time);
        }
    }

    /// The stray row that left most rows behind.
    pub fn stray(&self) -> Option<Leap> {
        let leaps = self.worst.into_iter().chain(self.leap);
        leaps.filter(|leap| leap.shadowed > 0).max_by_key(|leap| leap.shadowed)
    }

    fn fall(&mut self, row: Sighting, now: i64) {
        self.hour_behind += 1;
        self.day_behind += u64::from(now - row.time > DAY_MS);
        self.first_fall.get_or_insert((row, now));
        let Some(leap) = &mut self.leap else { return };
        let around = *leap.around.get_or_insert(row.time);
        let carries_on = row.time.abs_diff(around) <= leap.row.time.abs_diff(around) / 4;
        if carries_on || leap.shadowed >= WITNESSES.into() {
            leap.shadowed += 1;
        } else {
            self.leap = None;
        }
    }

    fn end_leap(&mut self) {
        self.worst = self.stray();
        self.leap = None;
    }
}

/// Whether rows of this span, arriving at stream time `now`, matter only for their latest time.
pub(super) fn is_calm(now: i64, (least, greatest): (i64, i64)) -> bool {
    now.max(greatest) - now.min(least) <= NOTABLE_MS
}

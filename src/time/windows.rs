//! Which tumbling or hopping windows a time belongs to.
//!
//! Windows are numbered in time order. Window `k` starts when the clock on the wall first shows
//! `k × advance + offset`, and ends when it first shows one size later. In UTC that is plain
//! arithmetic; in a zone, the day on which summer time begins lasts 23 hours.

use std::fmt;
use std::ops::Range;

use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};
use chrono_tz::{GapInfo, Tz};

use super::{DAY_MS, Millis};

/// The most windows that one row may belong to.
const MAX_OVERLAP: i64 = 100_000;

/// The end of the year 9999: as far as windows go that need a calendar.
const CALENDAR_END: i64 = 253_402_300_800_000;

/// A window's size or advance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Length {
    Millis(i64),
    /// Weeks start on Monday.
    Weeks(i64),
    Months(i64),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct TimeWindows {
    /// In months if `monthly`, and otherwise in milliseconds.
    size: i64,
    advance: i64,
    monthly: bool,
    offset_ms: i64,
    zone: Option<Tz>,
    /// ksqlDB has no window that starts before 1970. With an offset or a zone the earliest rows
    /// would then have none, so there the rule does not apply.
    earliest: i64,
}

/// A stretch of time over which rows belong to the same windows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Pane {
    pub times: Range<i64>,
    pub first: i64,
    pub last: i64,
}

impl TimeWindows {
    /// Tumbling windows have `advance` equal to `size`. The error says what is wrong with them.
    pub fn try_new(
        size: Length,
        advance: Length,
        offset_ms: i64,
        zone: Option<Tz>,
    ) -> Result<Self, String> {
        let monthly = matches!(size, Length::Months(_));
        if monthly != matches!(advance, Length::Months(_)) {
            return Err("SIZE and ADVANCE BY must both be in months, or neither".into());
        }
        // 1970 began on a Thursday.
        let to_monday = if matches!(advance, Length::Weeks(_)) { -3 * DAY_MS } else { 0 };
        let (size, advance) = (size.units(), advance.units());
        let plain = !monthly && zone.is_none() && offset_ms == 0 && to_monday == 0;
        let longest = if monthly { 120_000 } else { CALENDAR_END };
        if size <= 0 {
            return Err("a window's SIZE must be above zero".into());
        } else if advance <= 0 || advance > size {
            return Err("ADVANCE BY must be above zero and no more than SIZE".into());
        } else if size > longest || offset_ms.unsigned_abs() > CALENDAR_END as u64 {
            return Err("a window's SIZE and OFFSET must be under 8,000 years".into());
        } else if size / advance > MAX_OVERLAP {
            return Err(format!(
                "each row would be in {} windows, and the limit is {MAX_OVERLAP}: raise ADVANCE BY",
                size / advance
            ));
        }
        let earliest = if plain { 0 } else { i64::MIN };
        Ok(Self { size, advance, monthly, offset_ms: offset_ms + to_monday, zone, earliest })
    }

    pub fn is_tumbling(&self) -> bool {
        self.size == self.advance
    }

    /// The most windows that a row belongs to.
    pub fn overlap(&self) -> usize {
        (self.size as usize).div_ceil(self.advance as usize)
    }

    /// No window lasts longer.
    pub fn longest_ms(&self) -> i64 {
        let on_the_wall = if self.monthly { self.size * 31 * DAY_MS } else { self.size };
        on_the_wall + if self.zone.is_some() { DAY_MS } else { 0 }
    }

    /// The last time whose windows can all be written down.
    pub fn latest_time(&self) -> i64 {
        if self.monthly || self.zone.is_some() { CALENDAR_END } else { i64::MAX - 4 * CALENDAR_END }
    }

    pub fn start(&self, window: i64) -> i64 {
        self.instant(window * self.advance)
    }

    /// Exclusive.
    pub fn end(&self, window: i64) -> i64 {
        self.instant(window * self.advance + self.size)
    }

    /// The windows of `time`, which must lie between 0 and [`Self::latest_time`].
    pub fn pane(&self, time: i64) -> Pane {
        let wall = self.wall(time);
        let first = ((wall - self.size).div_euclid(self.advance) + 1).max(self.earliest);
        let last = wall.div_euclid(self.advance);
        let opened = self.start(last);
        let from = if first > self.earliest { opened.max(self.end(first - 1)) } else { opened };
        Pane { times: from..self.end(first).min(self.start(last + 1)), first, last }
    }

    /// The first window whose end is after `watermark`: with no grace, `[0, 10)` closes as stream
    /// time reaches 10.
    pub fn first_open(&self, watermark: i64) -> i64 {
        self.pane(watermark.clamp(0, self.latest_time())).first
    }

    /// The furthest that the wall clock has got at `time`, less the offset, in units of the size.
    fn wall(&self, time: i64) -> i64 {
        let local = self.zone.map_or(time, |zone| furthest_local(zone, time)) - self.offset_ms;
        if !self.monthly {
            return local;
        }
        let date = DateTime::from_timestamp_millis(local).unwrap_or_default();
        i64::from(date.year() - 1970) * 12 + i64::from(date.month0())
    }

    /// The first time at which [`Self::wall`] is `wall` or more.
    fn instant(&self, wall: i64) -> i64 {
        let local = if self.monthly { month_start(wall) } else { wall } + self.offset_ms;
        self.zone.map_or(local, |zone| first_instant(zone, local))
    }
}

impl Length {
    fn units(self) -> i64 {
        match self {
            Self::Millis(units) | Self::Months(units) => units,
            Self::Weeks(weeks) => weeks.saturating_mul(7 * DAY_MS),
        }
    }
}

fn month_start(months_since_1970: i64) -> i64 {
    let (years, month) = (months_since_1970.div_euclid(12), months_since_1970.rem_euclid(12));
    let date = NaiveDate::from_ymd_opt(1970 + years as i32, month as u32 + 1, 1);
    date.map_or(i64::MAX, |date| i64::from(date.to_epoch_days()) * DAY_MS)
}

fn local(zone: Tz, time: i64) -> i64 {
    let utc = DateTime::from_timestamp_millis(time).unwrap_or_default().naive_utc();
    time + i64::from(zone.offset_from_utc_datetime(&utc).fix().local_minus_utc()) * 1000
}

/// Local time, except that it stands still while an hour is repeated.
fn furthest_local(zone: Tz, time: i64) -> i64 {
    let now = local(zone, time);
    let (mut before, mut after) = (first_instant(zone, now), time);
    // The clock went back between the two; find the last moment before it did.
    let earlier_offset = now - before;
    while after - before > 1 {
        let middle = before + (after - before) / 2;
        *if local(zone, middle) - middle == earlier_offset { &mut before } else { &mut after } =
            middle;
    }
    before + earlier_offset
}

/// When the zone's clocks first show `local`, or jump past it.
fn first_instant(zone: Tz, local: i64) -> i64 {
    let wall = DateTime::from_timestamp_millis(local).unwrap_or_default().naive_utc();
    let shown = zone.from_local_datetime(&wall).earliest();
    let instant = shown.or_else(|| GapInfo::new(&wall, &zone)?.end);
    instant.map_or(local, |instant| instant.timestamp_millis())
}

impl fmt::Display for TimeWindows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = |units: i64| match (self.monthly, units) {
            (true, 1) => "1 month".into(),
            (true, _) => format!("{units} months"),
            (false, _) => Millis(units).to_string(),
        };
        if self.is_tumbling() {
            write!(f, "tumbling {}", length(self.size))?;
        } else {
            write!(f, "hopping {} by {}", length(self.size), length(self.advance))?;
        }
        if self.offset_ms != 0 {
            write!(f, " offset {}", Millis(self.offset_ms))?;
        }
        self.zone.map_or(Ok(()), |zone| write!(f, " in {zone}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    fn at(text: &str) -> i64 {
        DateTime::parse_from_rfc3339(text).unwrap().timestamp_millis()
    }

    fn bounds(windows: &TimeWindows, time: i64) -> Vec<(i64, i64)> {
        let pane = windows.pane(time);
        (pane.first..=pane.last).map(|k| (windows.start(k), windows.end(k))).collect()
    }

    fn tumbling(size: Length, zone: Option<Tz>) -> TimeWindows {
        TimeWindows::try_new(size, size, 0, zone).unwrap()
    }

    #[test]
    fn size_need_not_be_a_multiple_of_the_advance() {
        let windows = TimeWindows::try_new(Length::Millis(10), Length::Millis(4), 0, None).unwrap();
        assert_eq!(bounds(&windows, 1), [(0, 10)]);
        assert_eq!(bounds(&windows, 9), [(0, 10), (4, 14), (8, 18)]);
        assert_eq!(bounds(&windows, 11), [(4, 14), (8, 18)]);
    }

    #[test]
    fn local_days_stretch_with_summer_time() {
        let days = tumbling(Length::Millis(DAY_MS), Some(Tz::America__Denver));
        let spring = at("2024-03-10T00:00:00-07:00");
        assert_eq!(bounds(&days, spring + HOUR), [(spring, spring + 23 * HOUR)]);
        let autumn = at("2024-11-03T00:00:00-06:00");
        assert_eq!(bounds(&days, autumn + 24 * HOUR), [(autumn, autumn + 25 * HOUR)]);
    }

    #[test]
    fn weeks_start_on_monday_and_months_on_the_first() {
        let time = at("2024-02-29T12:00:00Z");
        let week = (at("2024-02-26T00:00:00Z"), at("2024-03-04T00:00:00Z"));
        assert_eq!(bounds(&tumbling(Length::Weeks(1), None), time), [week]);
        let month = (at("2024-02-01T00:00:00Z"), at("2024-03-01T00:00:00Z"));
        assert_eq!(bounds(&tumbling(Length::Months(1), None), time), [month]);
    }

    #[test]
    fn every_time_lies_in_its_pane_and_windows_when_the_clocks_change() {
        for change in ["2024-03-10T00:00:00-07:00", "2024-11-03T00:00:00-06:00"] {
            for (size, advance) in [(20, 20), (60, 60), (90, 25), (1440, 60)] {
                let minutes = |n: i64| Length::Millis(n * 60_000);
                let zone = Some(Tz::America__Denver);
                let windows = TimeWindows::try_new(minutes(size), minutes(advance), 0, zone);
                let windows = windows.unwrap();
                for time in (0..240).map(|minute| at(change) + minute * 60_000) {
                    assert!(windows.pane(time).times.contains(&time));
                    let bounds = bounds(&windows, time);
                    assert!(bounds.iter().all(|(start, end)| (start..end).contains(&&time)));
                }
            }
        }
    }
}

//! Parsed fields to dates, times and instants, as Java's `ResolverStyle.SMART` does it.

use std::ops::RangeInclusive;

use chrono::{Datelike, NaiveDate};

use super::field::{EPOCH_JULIAN_DAY, date_of};
use super::{DAY_MS, Field, Zone};

type Resolved<T> = Result<T, &'static str>;

const OUT_OF_RANGE: &str = "a field is out of range";
const CONFLICT: &str = "its fields contradict each other";

/// The bits of `Parsed::present` that belong to dates, whose fields come first.
const DATE_FIELDS: u32 = (1 << Field::OF_DATE.len()) - 1;

/// What a text said.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Parsed {
    values: [i64; Field::COUNT],
    /// One bit for each field.
    present: u32,
    offset_seconds: Option<i32>,
    pub zone: Option<Zone>,
}

/// A date, and whether the text gave all of it.
struct Date {
    days: i32,
    is_whole: bool,
}

impl Parsed {
    /// Records a field; `None` if it already has another value.
    pub fn set(&mut self, field: Field, value: i64) -> Option<()> {
        if self.get(field).is_some_and(|earlier| earlier != value) {
            return None;
        }
        self.values[field as usize] = value;
        self.present |= 1 << field as u32;
        Some(())
    }

    /// Records the offset from UTC; `None` if the text already gave another.
    pub fn set_offset(&mut self, seconds: i32) -> Option<()> {
        (*self.offset_seconds.get_or_insert(seconds) == seconds).then_some(())
    }

    fn get(&self, field: Field) -> Option<i64> {
        (self.present >> field as u32 & 1 == 1).then_some(self.values[field as usize])
    }

    fn within(&self, field: Field, range: RangeInclusive<i64>) -> Resolved<Option<i64>> {
        match self.get(field) {
            Some(value) if !range.contains(&value) => Err(OUT_OF_RANGE),
            value => Ok(value),
        }
    }

    pub fn instant(&self, default_zone: Zone) -> Resolved<i64> {
        let (date, time) = (self.date()?, self.time()?.unwrap_or(0));
        // 24:00 is the start of the next day, if there is a day.
        let time = if date.is_whole { time } else { time % DAY_MS };
        let zone = self.offset_seconds.map(Zone::Offset).or(self.zone).unwrap_or(default_zone);
        zone.to_instant(i64::from(date.days) * DAY_MS + time).ok_or(OUT_OF_RANGE)
    }

    pub fn whole_date(&self) -> Resolved<i32> {
        match (self.date()?, self.time()?) {
            (Date { is_whole: false, .. }, _) => Err("the pattern does not give a whole date"),
            (Date { days, .. }, time) => Ok(days + i32::from(time == Some(DAY_MS))),
        }
    }

    pub fn midnight(&self) -> Resolved<i32> {
        match self.instant(Zone::UTC)? {
            instant if instant % DAY_MS == 0 => Ok((instant / DAY_MS) as i32),
            _ => Err("a DATE has no time of day"),
        }
    }

    pub fn time_alone(&self) -> Resolved<i32> {
        if self.present & DATE_FIELDS != 0 {
            return Err("a TIME has no date");
        }
        Ok((self.time()?.ok_or("the pattern has no time of day")? % DAY_MS) as i32)
    }

    fn year(&self) -> Resolved<Option<i64>> {
        let of_era = self.within(Field::YearOfEra, 1..=i32::MAX.into())?;
        let before_christ = self.get(Field::Era) == Some(0);
        agree(self.get(Field::Year), of_era.map(|year| if before_christ { 1 - year } else { year }))
    }

    fn date(&self) -> Resolved<Date> {
        let given_year = self.year()?;
        let year = i32::try_from(given_year.unwrap_or(1970)).map_err(|_| OUT_OF_RANGE)?;
        let (month, day) = (self.within(Field::Month, 1..=12)?, self.within(Field::Day, 1..=31)?);
        let has_calendar_date = given_year.is_some() && month.is_some() && day.is_some();
        let (date, is_whole) = match self.within(Field::DayOfYear, 1..=366)? {
            _ if has_calendar_date => (calendar_date(year, month, day), true),
            // With no year, day 366 needs the first leap year after 1970.
            Some(366) if given_year.is_none() => (NaiveDate::from_yo_opt(1972, 366), false),
            Some(ordinal) => (NaiveDate::from_yo_opt(year, ordinal as u32), given_year.is_some()),
            None => match self.counted_days()? {
                Some(days) => (date_of(days), true),
                None => (calendar_date(year, month, day), false),
            },
        };
        let date = date.ok_or(OUT_OF_RANGE)?;
        if is_whole {
            self.cross_check(date)?;
        }
        Ok(Date { days: date.to_epoch_days(), is_whole })
    }

    /// The date as a Julian day or a day of a numbered week, in days since the epoch.
    fn counted_days(&self) -> Resolved<Option<i64>> {
        if let Some(julian) = self.get(Field::JulianDay) {
            return Ok(Some(julian.saturating_sub(EPOCH_JULIAN_DAY)));
        }
        let (week, weekday) =
            (self.within(Field::Week, 1..=53)?, self.within(Field::Weekday, 1..=7)?);
        let (Some(year), Some(week), Some(weekday)) = (self.get(Field::WeekYear), week, weekday)
        else {
            return Ok(None);
        };
        let new_year = year.try_into().ok().and_then(|year| NaiveDate::from_yo_opt(year, 1));
        let new_year = new_year.ok_or(OUT_OF_RANGE)?;
        let first_sunday = i64::from(new_year.to_epoch_days())
            - i64::from(new_year.weekday().num_days_from_sunday());
        Ok(Some(first_sunday + (week - 1) * 7 + weekday - 1))
    }

    /// Checks fields that were not needed, such as a weekday, against the date.
    fn cross_check(&self, date: NaiveDate) -> Resolved<()> {
        // The day is left out, since it may have been moved to the end of its month.
        let mut unchecked = self.present & DATE_FIELDS & !(1 << Field::Day as u32);
        while unchecked != 0 {
            let field = Field::OF_DATE[unchecked.trailing_zeros() as usize];
            agree(self.get(field), field.of_date(date))?;
            unchecked &= unchecked - 1;
        }
        Ok(())
    }

    fn hour(&self) -> Resolved<Option<i64>> {
        let half_day = self.get(Field::HalfDay);
        let of_day = agree(
            self.within(Field::Hour, 0..=24)?,
            self.within(Field::HourFrom1, 0..=24)?.map(|hour| hour % 24),
        )?;
        let of_half_day = agree(
            self.within(Field::HalfDayHour, 0..=11)?,
            self.within(Field::HalfDayHourFrom1, 0..=12)?.map(|hour| hour % 12),
        )?;
        let Some(hour) = of_day else {
            return Ok(half_day
                .or(of_half_day)
                .map(|_| half_day.unwrap_or(0) * 12 + of_half_day.unwrap_or(0)));
        };
        agree(half_day, Some(hour % 24 / 12))?;
        agree(of_half_day, Some(hour % 12))?;
        Ok(of_day)
    }

    /// Milliseconds since midnight, up to a whole day for `24:00`; `None` if no time was given.
    fn time(&self) -> Resolved<Option<i64>> {
        if self.present & !DATE_FIELDS == 0 {
            return Ok(None);
        }
        let of_day = agree(
            self.within(Field::MilliOfDay, 0..=DAY_MS - 1)?,
            self.within(Field::NanoOfDay, 0..=DAY_MS * 1_000_000 - 1)?
                .map(|nanos| nanos / 1_000_000),
        )?;
        let millis = self.hour()?.unwrap_or(0) * 3_600_000
            + self.within(Field::Minute, 0..=59)?.unwrap_or(0) * 60_000
            + self.within(Field::Second, 0..=59)?.unwrap_or(0) * 1000
            + self.within(Field::Nano, 0..=999_999_999)?.unwrap_or(0) / 1_000_000;
        if millis > DAY_MS { Err(OUT_OF_RANGE) } else { Ok(of_day.or(Some(millis))) }
    }
}

/// A day past the end of its month is the last day: 31 June is 30 June.
fn calendar_date(year: i32, month: Option<i64>, day: Option<i64>) -> Option<NaiveDate> {
    let (month, day) = (month.unwrap_or(1) as u32, day.unwrap_or(1) as u32);
    (day.min(28)..=day).rev().find_map(|day| NaiveDate::from_ymd_opt(year, month, day))
}

/// The value of a field that may have been given in two ways.
fn agree(a: Option<i64>, b: Option<i64>) -> Resolved<Option<i64>> {
    match (a, b) {
        (Some(a), Some(b)) if a != b => Err(CONFLICT),
        _ => Ok(a.or(b)),
    }
}

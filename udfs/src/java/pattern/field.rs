//! The fields of a date and time, and their names.

use chrono::{Datelike, NaiveDate};

use super::{DAY_MS, Style, Zone};

/// The Modified Julian Day of 1970-01-01.
pub(super) const EPOCH_JULIAN_DAY: i64 = 40_587;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Era,
    Year,
    YearOfEra,
    Quarter,
    Month,
    Day,
    DayOfYear,
    JulianDay,
    WeekYear,
    Week,
    WeekOfMonth,
    /// From 1 for Sunday.
    Weekday,
    /// The day of a week that starts with the month.
    AlignedWeekday,
    /// 0 before noon, then 1.
    HalfDay,
    Hour,
    HourFrom1,
    HalfDayHour,
    HalfDayHourFrom1,
    Minute,
    Second,
    Nano,
    MilliOfDay,
    NanoOfDay,
}

impl Field {
    pub const COUNT: usize = Self::NanoOfDay as usize + 1;

    pub const OF_DATE: [Self; 13] = {
        use Field::*;
        [
            Era,
            Year,
            YearOfEra,
            Quarter,
            Month,
            Day,
            DayOfYear,
            JulianDay,
            WeekYear,
            Week,
            WeekOfMonth,
            Weekday,
            AlignedWeekday,
        ]
    };

    /// The value that the first name stands for, and the names.
    pub fn names(self, style: Style) -> (i64, &'static [&'static str]) {
        match (self, style) {
            (Self::Era, Style::Short) => (0, &["BC", "AD"]),
            (Self::Era, Style::Full) => (0, &["Before Christ", "Anno Domini"]),
            (Self::Era, Style::Narrow) => (0, &["B", "A"]),
            (Self::Quarter, Style::Short) => (1, &["Q1", "Q2", "Q3", "Q4"]),
            (Self::Quarter, Style::Full) => {
                (1, &["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"])
            }
            (Self::Quarter, Style::Narrow) => (1, &["1", "2", "3", "4"]),
            (Self::Month, Style::Short) => (
                1,
                &[
                    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov",
                    "Dec",
                ],
            ),
            (Self::Month, Style::Full) => (
                1,
                &[
                    "January",
                    "February",
                    "March",
                    "April",
                    "May",
                    "June",
                    "July",
                    "August",
                    "September",
                    "October",
                    "November",
                    "December",
                ],
            ),
            (Self::Month, Style::Narrow) => {
                (1, &["J", "F", "M", "A", "M", "J", "J", "A", "S", "O", "N", "D"])
            }
            (Self::Weekday, Style::Short) => {
                (1, &["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"])
            }
            (Self::Weekday, Style::Full) => {
                (1, &["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"])
            }
            (Self::Weekday, Style::Narrow) => (1, &["S", "M", "T", "W", "T", "F", "S"]),
            (Self::HalfDay, _) => (0, &["AM", "PM"]),
            _ => (0, &[]),
        }
    }

    /// This field of a date, if it is a field of dates.
    pub fn of_date(self, date: NaiveDate) -> Option<i64> {
        let year = i64::from(date.year());
        let weekday = || i64::from(date.weekday().number_from_sunday());
        // Week 1 holds the first day, so a week belongs to the year of its Saturday.
        let saturday = || date_of(i64::from(date.to_epoch_days()) + 7 - weekday());
        Some(match self {
            Self::Era => (year >= 1).into(),
            Self::Year => year,
            Self::YearOfEra => year.max(1 - year),
            Self::Quarter => date.quarter().into(),
            Self::Month => date.month().into(),
            Self::Day => date.day().into(),
            Self::DayOfYear => date.ordinal().into(),
            Self::JulianDay => i64::from(date.to_epoch_days()) + EPOCH_JULIAN_DAY,
            Self::WeekYear => saturday()?.year().into(),
            Self::Week => i64::from(saturday()?.ordinal0()) / 7 + 1,
            Self::WeekOfMonth => (i64::from(date.day0()) + 7 - weekday()) / 7 + 1,
            Self::Weekday => weekday(),
            Self::AlignedWeekday => i64::from(date.day0()) % 7 + 1,
            _ => return None,
        })
    }

    /// This field of a time in milliseconds since midnight, if it is a field of times.
    fn of_time(self, millis: i64) -> Option<i64> {
        let hour = millis / 3_600_000;
        Some(match self {
            Self::HalfDay => hour / 12,
            Self::Hour => hour,
            Self::HourFrom1 => (hour + 23) % 24 + 1,
            Self::HalfDayHour => hour % 12,
            Self::HalfDayHourFrom1 => (hour + 11) % 12 + 1,
            Self::Minute => millis / 60_000 % 60,
            Self::Second => millis / 1000 % 60,
            Self::Nano => millis % 1000 * 1_000_000,
            Self::MilliOfDay => millis,
            Self::NanoOfDay => millis * 1_000_000,
            _ => return None,
        })
    }
}

/// The date so many days after the epoch.
pub(super) fn date_of(days: i64) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(days.try_into().ok()?)
}

/// A value to format: a DATE, a TIME, or an instant in a zone.
pub(super) struct Moment {
    date: Option<NaiveDate>,
    millis_of_day: Option<i64>,
    pub place: Option<Place>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub zone: Zone,
    pub epoch_ms: i64,
    pub offset_seconds: i32,
}

impl Moment {
    pub fn at(epoch_ms: i64, zone: Zone) -> Option<Self> {
        let offset_seconds = zone.offset_at(epoch_ms)?;
        let local = epoch_ms.checked_add(i64::from(offset_seconds) * 1000)?;
        Some(Self {
            date: Some(date_of(local.div_euclid(DAY_MS))?),
            millis_of_day: Some(local.rem_euclid(DAY_MS)),
            place: Some(Place { zone, epoch_ms, offset_seconds }),
        })
    }

    pub fn date(days: i32) -> Option<Self> {
        Some(Self { date: Some(date_of(days.into())?), millis_of_day: None, place: None })
    }

    pub fn time(millis: i32) -> Self {
        Self { date: None, millis_of_day: Some(i64::from(millis).rem_euclid(DAY_MS)), place: None }
    }

    pub fn get(&self, field: Field) -> Option<i64> {
        self.millis_of_day
            .and_then(|millis| field.of_time(millis))
            .or_else(|| field.of_date(self.date?))
    }
}

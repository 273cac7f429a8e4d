//! Formatting and parsing with Java date patterns.

use arrow::datatypes::DataType::{self, Utf8};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Int32Type, Int64Type, Time32MillisecondType,
    TimestampMillisecondType,
};

use super::zone;
use crate::java::{DatePattern, DateTimeError};
use crate::kernel::overload::{fixed, with_defaults};
use crate::{Call, Family, Function};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "DATETOSTRING",
        family: Family::Time,
        syntax: "DATETOSTRING(days INT, pattern STRING)",
        description: "Like `FORMAT_DATE`, for a number of days since 1970-01-01.",
        example: "DATETOSTRING(59, 'yyyy/MM/dd') => 1970/03/01",
        overload: |given| format::<Int32Type>(given, DatePattern::format_date),
    },
    Function {
        name: "FORMAT_DATE",
        family: Family::Time,
        syntax: "FORMAT_DATE(DATE, pattern STRING)",
        description: "A date as text. A pattern with a time of day fails.",
        example: "FORMAT_DATE('2024-02-29', 'EEE d MMM') => Thu 29 Feb",
        overload: |given| format::<Date32Type>(given, DatePattern::format_date),
    },
    Function {
        name: "FORMAT_TIME",
        family: Family::Time,
        syntax: "FORMAT_TIME(TIME, pattern STRING)",
        description: "A time as text. A pattern with a date fails.",
        example: "FORMAT_TIME('15:04:05', 'h:mm a') => 3:04 PM",
        overload: |given| format::<Time32MillisecondType>(given, DatePattern::format_time),
    },
    Function {
        name: "FORMAT_TIMESTAMP",
        family: Family::Time,
        syntax: "FORMAT_TIMESTAMP(TIMESTAMP, pattern STRING [, zone STRING])",
        description: "A timestamp as text, as seen in a zone (by default UTC). Patterns are \
            those of Java's `DateTimeFormatter`: `MM` is the month, `mm` the minute, \
            `HH` the hour of 24, `SSS` the fraction, `yyyy` the year and `YYYY` the \
            week-based year. Names are English.",
        example: "FORMAT_TIMESTAMP('2024-01-15T12:00', 'HH:mm z', 'Europe/Paris') => 13:00 CET",
        overload: format_instant::<TimestampMillisecondType>,
    },
    Function {
        name: "PARSE_DATE",
        family: Family::Time,
        syntax: "PARSE_DATE(STRING, pattern STRING)",
        description: "The date at the start of the text. Leading zeros may be missing, and a \
            missing month or day is the first. A time other than midnight fails.",
        example: "PARSE_DATE('5/3/2024', 'dd/MM/yyyy') => 2024-03-05",
        overload: |given| parse::<Date32Type>(given, DatePattern::parse_leading_date),
    },
    Function {
        name: "PARSE_TIME",
        family: Family::Time,
        syntax: "PARSE_TIME(STRING, pattern STRING)",
        description: "The time in the text. A pattern with a date fails.",
        example: "PARSE_TIME('9.15.30 pm', 'h.mm.ss a') => 21:15:30",
        overload: |given| parse::<Time32MillisecondType>(given, DatePattern::parse_time),
    },
    Function {
        name: "PARSE_TIMESTAMP",
        family: Family::Time,
        syntax: "PARSE_TIMESTAMP(STRING, pattern STRING [, zone STRING])",
        description: "The timestamp in the text, read in the text's own zone or else the given \
            one (by default UTC). Letter case is ignored, and missing fields are those \
            of 1970-01-01T00:00.",
        example: "PARSE_TIMESTAMP('2024-01-15 13h', 'yyyy-MM-dd HH''h''', 'Europe/Paris') => 2024-01-15T12:00:00.000",
        overload: parse_instant::<TimestampMillisecondType>,
    },
    Function {
        name: "STRINGTODATE",
        family: Family::Time,
        syntax: "STRINGTODATE(STRING, pattern STRING)",
        description: "The days since 1970-01-01 of the date in the text, which must be whole and \
            match exactly.",
        example: "STRINGTODATE('19700201', 'yyyyMMdd') => 31",
        overload: |given| parse::<Int32Type>(given, DatePattern::parse_whole_date),
    },
    Function {
        name: "STRINGTOTIMESTAMP",
        family: Family::Time,
        syntax: "STRINGTOTIMESTAMP(STRING, pattern STRING [, zone STRING])",
        description: "Like `PARSE_TIMESTAMP`, giving milliseconds since 1970 began.",
        example: "STRINGTOTIMESTAMP('00:01', 'HH:mm') => 60000",
        overload: parse_instant::<Int64Type>,
    },
    Function {
        name: "TIMESTAMPTOSTRING",
        family: Family::Time,
        syntax: "TIMESTAMPTOSTRING(milliseconds BIGINT, pattern STRING [, zone STRING])",
        description: "Like `FORMAT_TIMESTAMP`, for milliseconds since 1970 began.",
        example: "TIMESTAMPTOSTRING(90000, 'mm:ss') => 01:30",
        overload: format_instant::<Int64Type>,
    },
];

type Written = Result<(), DateTimeError>;

fn format<T: ArrowPrimitiveType<Native = i32>>(
    given: &[DataType],
    write: fn(&DatePattern, i32, &mut String) -> Written,
) -> Option<Call> {
    fixed(given, &[T::DATA_TYPE, Utf8], Utf8, move |batch| {
        let (values, patterns) = (batch.numbers::<T>(0)?, batch.compiled(1, DatePattern::compile)?);
        batch.map_strings(|row, out| {
            let value = values.at(row)?;
            Ok(write(patterns.at(row)?, value, out)?)
        })
    })
}

fn parse<T: ArrowPrimitiveType<Native = i32>>(
    given: &[DataType],
    read: fn(&DatePattern, &str) -> Result<i32, DateTimeError>,
) -> Option<Call> {
    fixed(given, &[Utf8, Utf8], T::DATA_TYPE, move |batch| {
        let (texts, patterns) = (batch.strings(0)?, batch.compiled(1, DatePattern::compile)?);
        batch.map_numbers::<T>(|row| {
            let text = texts.at(row)?;
            Ok(read(patterns.at(row)?, text)?)
        })
    })
}

fn format_instant<T: ArrowPrimitiveType<Native = i64>>(given: &[DataType]) -> Option<Call> {
    with_defaults(given, &[T::DATA_TYPE, Utf8], &["UTC".into()], Utf8, |batch| {
        let (instants, patterns) =
            (batch.numbers::<T>(0)?, batch.compiled(1, DatePattern::compile)?);
        let zones = batch.compiled(2, zone)?;
        batch.map_strings(|row, out| {
            let instant = instants.at(row)?;
            Ok(patterns.at(row)?.format(instant, *zones.at(row)?, out)?)
        })
    })
}

fn parse_instant<T: ArrowPrimitiveType<Native = i64>>(given: &[DataType]) -> Option<Call> {
    with_defaults(given, &[Utf8, Utf8], &["UTC".into()], T::DATA_TYPE, |batch| {
        let (texts, patterns) = (batch.strings(0)?, batch.compiled(1, DatePattern::compile)?);
        let zones = batch.compiled(2, zone)?;
        batch.map_numbers::<T>(|row| {
            let text = texts.at(row)?;
            Ok(patterns.at(row)?.parse(text, *zones.at(row)?)?)
        })
    })
}

//! Moving dates and times, and converting them to and from numbers.

use std::time::SystemTime;

use arrow::compute::cast;
use arrow::datatypes::DataType::{self, Date32, Int32, Int64, Utf8};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Int32Type, Int64Type, Time32MillisecondType,
    TimestampMillisecondType,
};
use datafusion_common::Result;

use super::zone;
use crate::java::DAY_MS;
use crate::kernel::Batch;
use crate::kernel::overload::{fixed, volatile};
use crate::types::TIMESTAMP;
use crate::{Call, Family, Function, Outcome};

const OUT_OF_RANGE: &str = "the result is out of range";

const UNITS: &[(&str, i64)] = &[
    ("MILLISECONDS", 1),
    ("SECONDS", 1000),
    ("MINUTES", 60_000),
    ("HOURS", 3_600_000),
    ("DAYS", DAY_MS),
    ("MILLISECOND", 1),
    ("SECOND", 1000),
    ("MINUTE", 60_000),
    ("HOUR", 3_600_000),
    ("DAY", DAY_MS),
];

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "CONVERT_TZ",
        family: Family::Time,
        syntax: "CONVERT_TZ(TIMESTAMP, from STRING, to STRING)",
        description: "What clocks in one zone show when those in another show the timestamp. A \
            zone is a name such as `'Europe/Oslo'` or an offset such as `'+02:00'`.",
        example: "CONVERT_TZ('2024-07-01T12:00', 'UTC', 'Asia/Tokyo') => 2024-07-01T21:00:00.000",
        overload: |given| fixed(given, &[TIMESTAMP, Utf8, Utf8], TIMESTAMP, convert_zone),
    },
    Function {
        name: "DATEADD",
        family: Family::Time,
        syntax: "DATEADD(unit, INT, DATE)",
        description: "The date so many `MILLISECONDS`, `SECONDS`, `MINUTES`, `HOURS` or `DAYS` \
            after its midnight.",
        example: "DATEADD(DAYS, 2, '2024-02-28') => 2024-03-01",
        overload: |given| shift::<Date32Type>(given, 1, shift_date),
    },
    Function {
        name: "DATESUB",
        family: Family::Time,
        syntax: "DATESUB(unit, INT, DATE)",
        description: "Like `DATEADD`, backwards.",
        example: "DATESUB(DAYS, 1, '2024-03-01') => 2024-02-29",
        overload: |given| shift::<Date32Type>(given, -1, shift_date),
    },
    Function {
        name: "FROM_DAYS",
        family: Family::Time,
        syntax: "FROM_DAYS(INT)",
        description: "The date so many days after 1970-01-01.",
        example: "FROM_DAYS(31) => 1970-02-01",
        overload: |given| fixed(given, &[Int32], Date32, reinterpret),
    },
    Function {
        name: "FROM_UNIXTIME",
        family: Family::Time,
        syntax: "FROM_UNIXTIME(BIGINT)",
        description: "The timestamp so many milliseconds (not seconds) after 1970 began.",
        example: "FROM_UNIXTIME(1500) => 1970-01-01T00:00:01.500",
        overload: |given| fixed(given, &[Int64], TIMESTAMP, reinterpret),
    },
    Function {
        name: "TIMEADD",
        family: Family::Time,
        syntax: "TIMEADD(unit, INT, TIME)",
        description: "The time so many units later, wrapping at midnight. The units are those of \
            `DATEADD`.",
        example: "TIMEADD(HOURS, 3, '22:30:15') => 01:30:15",
        overload: |given| shift::<Time32MillisecondType>(given, 1, shift_time),
    },
    Function {
        name: "TIMESTAMPADD",
        family: Family::Time,
        syntax: "TIMESTAMPADD(unit, INT, TIMESTAMP)",
        description: "The timestamp so many units later. The units are those of `DATEADD`.",
        example: "TIMESTAMPADD(MINUTES, 90, '2024-01-01') => 2024-01-01T01:30:00.000",
        overload: |given| shift::<TimestampMillisecondType>(given, 1, i64::checked_add),
    },
    Function {
        name: "TIMESTAMPSUB",
        family: Family::Time,
        syntax: "TIMESTAMPSUB(unit, INT, TIMESTAMP)",
        description: "Like `TIMESTAMPADD`, backwards.",
        example: "TIMESTAMPSUB(SECONDS, 1, '2024-01-01') => 2023-12-31T23:59:59.000",
        overload: |given| shift::<TimestampMillisecondType>(given, -1, i64::checked_add),
    },
    Function {
        name: "TIMESUB",
        family: Family::Time,
        syntax: "TIMESUB(unit, INT, TIME)",
        description: "Like `TIMEADD`, backwards.",
        example: "TIMESUB(SECONDS, 1, '00:00:00') => 23:59:59",
        overload: |given| shift::<Time32MillisecondType>(given, -1, shift_time),
    },
    Function {
        name: "UNIX_DATE",
        family: Family::Time,
        syntax: "UNIX_DATE([DATE])",
        description: "The days since 1970-01-01, as an INT. With no argument, those of today in \
            UTC, by the machine's clock.",
        example: "UNIX_DATE('1970-02-01') => 31",
        overload: |given| {
            fixed(given, &[Date32], Int32, reinterpret).or_else(|| volatile(given, Int32, today))
        },
    },
    Function {
        name: "UNIX_TIMESTAMP",
        family: Family::Time,
        syntax: "UNIX_TIMESTAMP([TIMESTAMP])",
        description: "The milliseconds (not seconds) since 1970 began. With no argument, those \
            of now, by the machine's clock.",
        example: "UNIX_TIMESTAMP('1970-01-01T00:01') => 60000",
        overload: |given| {
            fixed(given, &[TIMESTAMP], Int64, reinterpret).or_else(|| volatile(given, Int64, now))
        },
    },
];

fn reinterpret(batch: &Batch) -> Result<Outcome> {
    Ok(cast(&batch.expanded(0)?, batch.return_type)?.into())
}

fn clock() -> i64 {
    chrono::DateTime::<chrono::Utc>::from(SystemTime::now()).timestamp_millis()
}

fn now(batch: &Batch) -> Result<Outcome> {
    let now = clock();
    batch.map_numbers::<Int64Type>(|_| Ok(now))
}

fn today(batch: &Batch) -> Result<Outcome> {
    let today = clock().div_euclid(DAY_MS) as i32;
    batch.map_numbers::<Int32Type>(|_| Ok(today))
}

fn convert_zone(batch: &Batch) -> Result<Outcome> {
    let times = batch.numbers::<TimestampMillisecondType>(0)?;
    let (from, to) = (batch.compiled(1, zone)?, batch.compiled(2, zone)?);
    batch.map_numbers::<TimestampMillisecondType>(|row| {
        let (time, from, to) = (times.at(row)?, from.at(row)?, to.at(row)?);
        Ok(from.to_instant(time).and_then(|instant| to.to_local(instant)).ok_or(OUT_OF_RANGE)?)
    })
}

fn shift<T: ArrowPrimitiveType>(
    given: &[DataType],
    direction: i64,
    add_millis: impl Fn(T::Native, i64) -> Option<T::Native> + Send + Sync + 'static,
) -> Option<Call> {
    fixed(given, &[Utf8, Int32, T::DATA_TYPE], T::DATA_TYPE, move |batch| {
        let (units, counts, values) =
            (batch.option(0, UNITS)?, batch.numbers::<Int32Type>(1)?, batch.numbers::<T>(2)?);
        batch.map_numbers::<T>(|row| {
            let (value, count) = (values.at(row)?, i64::from(counts.at(row)?));
            Ok(add_millis(value, direction * count * units.at(row)?).ok_or(OUT_OF_RANGE)?)
        })
    })
}

/// Part of a day is dropped toward 1970, as `TimeUnit.toDays` drops it.
fn shift_date(days: i32, millis: i64) -> Option<i32> {
    ((i64::from(days) * DAY_MS + millis) / DAY_MS).try_into().ok()
}

fn shift_time(time: i32, millis: i64) -> Option<i32> {
    (i64::from(time) + millis).rem_euclid(DAY_MS).try_into().ok()
}

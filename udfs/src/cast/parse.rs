//! Casts from STRING. The text is trimmed first.

use arrow::array::ArrowPrimitiveType;
use chrono::{NaiveTime, Timelike};
use datafusion_common::Result;

use super::text_refusal;
use crate::Outcome;
use crate::java::{DAY_MS, parse_timestamp};
use crate::kernel::Batch;

/// The BOOLEAN that `text` spells: any non-empty start of `true`, `yes`, `false` or `no`.
pub fn exact_boolean(text: &str) -> Option<bool> {
    let text = trimmed(text);
    let starts =
        |word: &str| word.get(..text.len()).is_some_and(|of| of.eq_ignore_ascii_case(text));
    let words = [("true", true), ("yes", true), ("false", false), ("no", false)];
    words.into_iter().find(|(word, _)| !text.is_empty() && starts(word)).map(|(_, value)| value)
}

/// Text that spells no BOOLEAN is false, as in ksqlDB's `SqlBooleans`.
pub(super) fn booleans(batch: &Batch) -> Result<Outcome> {
    let texts = batch.strings(0)?;
    batch.map_booleans(|row| Ok(exact_boolean(texts.at(row)?) == Some(true)))
}

pub(super) fn each<T: ArrowPrimitiveType>(
    batch: &Batch,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Result<Outcome> {
    let texts = batch.strings(0)?;
    batch.map_numbers::<T>(|row| {
        let text = texts.at(row)?;
        parse(trimmed(text)).ok_or_else(|| text_refusal(text, batch.return_type))
    })
}

/// `String.trim`.
pub(super) fn trimmed(text: &str) -> &str {
    text.trim_matches(|c| c <= ' ')
}

/// Java allows a type suffix. ksqlDB's `SqlDoubles` refuses NaN and the infinities.
pub(super) fn double(text: &str) -> Option<f64> {
    let digits = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    digits.parse().ok().filter(|value: &f64| value.is_finite())
}

/// `yyyy[-MM[-dd]]`
pub(super) fn date(text: &str) -> Option<i32> {
    let millis = parse_timestamp(text).filter(|_| !text.contains('T'))?;
    i32::try_from(millis.div_euclid(DAY_MS)).ok()
}

/// `HH:mm[:ss[.SSS]]`
pub(super) fn time(text: &str) -> Option<i32> {
    let time: NaiveTime = text.parse().ok()?;
    let millis = time.nanosecond() / 1_000_000;
    // chrono reads a leap second as a fraction above one.
    (millis < 1000).then(|| (time.num_seconds_from_midnight() * 1000 + millis) as i32)
}

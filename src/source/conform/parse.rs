//! Values from their text, as files spell them. Text that could mean two things is refused.

use std::borrow::Cow;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::{NaiveTime, Timelike, Utc};
use rowtime_udfs::java::parse_timestamp;

use crate::time::DAY_MS;

/// Days up to the year 9999. A larger number, such as 20240131, is not a count of days.
const MAX_DAYS: i64 = 2_932_896;

/// Every integer with this many digits is exact as a DOUBLE.
const EXACT_DIGITS: usize = 15;

/// How a batch's text is to be read.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Spelling {
    /// The format has only text, so BYTES are in base64.
    pub is_text: bool,
    pub is_csv: bool,
    pub decimal_comma: bool,
    /// The type is a guess, so `007` must not become a number.
    pub is_inferred: bool,
}

/// Whether `text` stands for NULL in a column that is not a STRING.
pub(crate) fn is_null_word(text: &str) -> bool {
    let text = text.trim_ascii();
    ["", "NA", "N/A", "#N/A", "NULL", "None", "NaN", "NaT", "\\N"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word))
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|w| text.trim_ascii().eq_ignore_ascii_case(w));
    (is_any(["true", "t", "yes", "y", "1"]).then_some(true))
        .or_else(|| is_any(["false", "f", "no", "n", "0"]).then_some(false))
}

impl Spelling {
    pub fn integer(self, text: &str) -> Option<i64> {
        if self.hides_digits(text) {
            return None;
        }
        text.parse().ok().or_else(|| {
            // Dataframes write a column with gaps as `3.0`. But `3.000` may be three thousand.
            let text = self.number(text)?;
            text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(&text).parse().ok()
        })
    }

    pub fn double(self, text: &str) -> Option<f64> {
        let text = self.number(text)?;
        let value: f64 = text.parse().ok()?;
        let overflowed = value.is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit());
        let rounded = text.len() > EXACT_DIGITS
            && text.parse::<i128>().is_ok_and(|whole| whole != value as i128);
        (!overflowed && !rounded).then_some(value)
    }

    /// `text` trimmed, and with a point for its decimal mark.
    pub fn number(self, text: &str) -> Option<Cow<'_, str>> {
        let text = text.trim_ascii();
        match self.decimal_comma {
            _ if self.hides_digits(text) => None,
            true if text.contains('.') => None,
            true if text.contains(',') => Some(text.replace(',', ".").into()),
            _ => Some(text.into()),
        }
    }

    /// Whether `text` is more likely a code than a number, like a postcode or a telephone number.
    fn hides_digits(self, text: &str) -> bool {
        self.is_inferred && matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..])
    }
}

/// Epoch milliseconds from a number of them, or from a date that starts with its year.
pub(crate) fn timestamp(text: &str) -> Option<i64> {
    let text = text.trim_ascii();
    calendar_time(text).or_else(|| Spelling::default().integer(text))
}

/// ISO 8601 and its near relatives, in UTC unless the text says otherwise.
pub(crate) fn calendar_time(text: &str) -> Option<i64> {
    if text.len() < "yyyy-MM-dd".len() || !matches!(text.as_bytes()[4], b'-' | b'/' | b'.') {
        return None;
    }
    string_to_datetime(&Utc, text).map(|time| time.timestamp_millis()).ok().or_else(|| {
        let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, ""));
        parse_timestamp(&format!("{}T{}", date.replace(['/', '.'], "-"), time.replace(' ', "")))
    })
}

pub(crate) fn date(text: &str, spelling: Spelling) -> Option<i32> {
    let text = text.trim_ascii();
    let days = match calendar_time(text) {
        Some(time) => (time % DAY_MS == 0).then_some(time / DAY_MS)?,
        None if spelling.is_inferred || (spelling.is_csv && is_serial_date(text)) => return None,
        None => text.parse().ok().filter(|days| (-MAX_DAYS..=MAX_DAYS).contains(days))?,
    };
    days.try_into().ok()
}

/// Whether `text` may count days from 1900, as spreadsheets do. From 1970 it would be past 2039.
pub(crate) fn is_serial_date(text: &str) -> bool {
    text.parse().is_ok_and(|days| (25_569..100_000).contains(&days))
}

pub(crate) fn time_of_day(text: &str) -> Option<i32> {
    let text = text.trim_ascii();
    let ms = match text.parse::<NaiveTime>() {
        Ok(time) => {
            (time.num_seconds_from_midnight() * 1000 + time.nanosecond() / 1_000_000).into()
        }
        Err(_) => text.parse().ok()?,
    };
    (0..DAY_MS).contains(&ms).then_some(ms as i32)
}

/// What to do about `text`, which did not parse, if its shape gives the cause away.
pub(crate) fn advice(text: &str) -> Option<&'static str> {
    let shape: Vec<_> = text.trim().splitn(3, ['/', '.', '-']).collect();
    let is_short = |part: &str| part.len() <= 2 && part.parse::<u8>().is_ok();
    if matches!(shape[..], [first, second, _] if is_short(first) && is_short(second)) {
        return Some(
            "day and month are never guessed: declare it a STRING and give a TIMESTAMP_FORMAT, \
             or use PARSE_TIMESTAMP",
        );
    }
    let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
    let magnitude = text.strip_prefix('−').or(text.strip_suffix('-')).or_else(in_brackets);
    if magnitude.is_some_and(|digits| digits.replace(',', ".").parse::<f64>().is_ok()) {
        return Some("a negative number must start with a plain minus sign, as in -12");
    }
    let is_numeric = text.chars().all(|c| c.is_ascii_digit() || "-,. \u{a0}\u{202f}".contains(c));
    (is_numeric && text.contains(',')).then_some(
        "thousands separators are not read; for decimal commas, pass --read NAME=decimal=comma",
    )
}

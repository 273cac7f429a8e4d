//! The values of options. clap puts each error after the option's name and its value.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use rowtime_udfs::java::parse_timestamp;

pub(super) use crate::argument::{Pair, TimeColumn, named, pair, time_column};

pub(super) type Location = (Option<String>, PathBuf);

/// `[NAME=]LOCATION`. A name has no slash, so `./day=1/out.csv` is all location.
pub(super) fn location(text: &str) -> Result<Location, &'static str> {
    match text.split_once('=') {
        Some((name, _)) if !name.contains(['/', '\\']) => {
            named(text).map(|(name, path)| (Some(name), path.into()))
        }
        _ if text.is_empty() => Err("it is empty"),
        _ => Ok((None, text.into())),
    }
}

/// In milliseconds.
pub(super) fn duration(text: &str) -> Result<i64, &'static str> {
    let text = text.to_ascii_lowercase().replace("milliseconds", "ms").replace("millisecond", "ms");
    let duration = humantime::parse_duration(text.trim())
        .map_err(|_| "write a number and a unit, such as 500ms, 90s, 15m, 1h30m or 2d")?;
    if duration.subsec_nanos() % 1_000_000 != 0 {
        return Err("it must be a whole number of milliseconds");
    }
    duration.as_millis().try_into().map_err(|_| "it is too long")
}

pub(super) fn interval(text: &str) -> Result<Duration, &'static str> {
    duration(text).map(|ms| Duration::from_millis(ms.unsigned_abs()))
}

/// In bytes.
pub(super) fn size(text: &str) -> Result<usize, &'static str> {
    let size = text.trim().parse::<ByteSize>().ok().filter(|size| size.0 > 0);
    size.map(|size| size.0.try_into().unwrap_or(usize::MAX))
        .ok_or("write a number above 0 and a unit, such as 512MiB or 4GB")
}

pub(super) fn grace(text: &str) -> Result<i64, String> {
    if text.eq_ignore_ascii_case("unbounded") {
        return Ok(i64::MAX);
    }
    duration(text).map_err(|error| format!("{error}, or write unbounded"))
}

/// In epoch milliseconds.
pub(super) fn time(text: &str) -> Result<i64, &'static str> {
    text.parse().ok().or_else(|| parse_timestamp(&text.trim().replacen(' ', "T", 1))).ok_or(
        "write a date such as 2024-03-10, a time such as 2024-03-10T08:30 (UTC unless an offset \
         such as -07:00 follows), or epoch milliseconds",
    )
}

pub(super) fn threads() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=1024).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn duration_needs_a_unit_unless_it_is_zero() {
        let cases = [("0", 0), ("1h30m", 5_400_000), ("2 MINUTES", 120_000), ("5 milliseconds", 5)];
        for (text, ms) in cases {
            assert_eq!(duration(text), Ok(ms), "{text}");
        }
        for text in ["", "15", "-1s", "10us", "9999999999999d"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn size_is_in_binary_or_decimal_units() {
        assert_eq!(
            ["256MiB", "1.5 gb", "4096"].map(size),
            [256 << 20, 1_500_000_000, 4096].map(Ok)
        );
        assert!(["", "0", "-1MiB", "lots", "5 parsecs"].iter().all(|text| size(text).is_err()));
    }

    #[test]
    fn time_is_iso_or_epoch_milliseconds() {
        assert_eq!(time("1970-01-02 01:00+01:00"), Ok(86_400_000));
        assert_eq!(time("2000"), Ok(2000));
        assert!(time("10/03/2024").is_err());
    }

    #[test]
    fn equals_sign_inside_a_path_does_not_make_a_name() {
        assert_eq!(location("out/day=1/a.csv"), Ok((None, "out/day=1/a.csv".into())));
        assert_eq!(location("t=day=1/a.csv"), Ok((Some("t".into()), "day=1/a.csv".into())));
    }
}

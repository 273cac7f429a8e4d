//! ksqlDB's `PartialStringToTimestampParser`.

use chrono::NaiveDate;

use super::Zone;

/// Reads `yyyy[-MM[-dd]][THH[:mm[:ss[.SSS]]]][offset]` as epoch milliseconds.
///
/// Missing parts are the earliest possible, and the zone is UTC unless an offset or `Z` follows
/// the time. Digits finer than a millisecond are dropped.
///
/// ```
/// use rowtime_udfs::java::parse_timestamp;
///
/// assert_eq!(parse_timestamp("1970-01-02"), Some(86_400_000));
/// assert_eq!(parse_timestamp("1970-01-01T03+02:00"), Some(3_600_000));
/// ```
pub fn parse_timestamp(text: &str) -> Option<i64> {
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    let (time, zone) = match time.find(['+', '-', 'Z']) {
        Some(at) => (&time[..at], Zone::parse(&time[at..])?),
        None => (time, Zone::UTC),
    };
    let [year, month, day] = numbers(date, '-', [4, 2, 2], 1)?;
    let (clock, millis) = match time.split_once('.') {
        Some((clock, fraction)) if clock.len() == "00:00:00".len() => (clock, millis(fraction)?),
        _ => (time, 0),
    };
    let [hour, minute, second] =
        if clock.is_empty() { [0; 3] } else { numbers(clock, ':', [2; 3], 0)? };
    let local = NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)?
        .and_hms_milli_opt(hour, minute, second, millis)?;
    zone.to_instant(local.and_utc().timestamp_millis())
}

/// Up to three numbers of fixed widths, with `missing` for those left off the end.
fn numbers(text: &str, separator: char, widths: [usize; 3], missing: u32) -> Option<[u32; 3]> {
    let mut numbers = [missing; 3];
    for (index, part) in text.split(separator).enumerate() {
        if part.len() != *widths.get(index)? || !is_digits(part) {
            return None;
        }
        numbers[index] = part.parse().ok()?;
    }
    Some(numbers)
}

fn millis(fraction: &str) -> Option<u32> {
    let digits = fraction.bytes().chain(*b"00").take(3);
    is_digits(fraction).then(|| digits.fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0')))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn completes_partial_text() {
        assert_eq!(parse_timestamp("1971"), Some(365 * 86_400_000));
        assert_eq!(parse_timestamp("1970-01-01T"), Some(0));
        assert_eq!(parse_timestamp("1970-01-01T00:00:01.5Z"), Some(1500));
        assert_eq!(parse_timestamp("1970-01-01T00:00-0100"), Some(3_600_000));
    }

    #[test]
    fn refuses_other_text() {
        for text in ["", "70", "1970-13", "1970-01-01 00:00", "1970-01-01T00.5", "1970T00+99"] {
            assert_eq!(parse_timestamp(text), None, "{text}");
        }
    }
}

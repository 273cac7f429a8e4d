//! `ZoneId` and `ZoneOffset`.

use chrono::{DateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;

/// Java refuses offsets beyond 18 hours.
const MAX_OFFSET_SECONDS: i32 = 18 * 3600;

/// A time zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    /// A fixed number of seconds east of Greenwich.
    Offset(i32),
    /// A zone of the IANA database.
    Region(Tz),
}

impl Zone {
    /// The default zone.
    pub const UTC: Self = Self::Region(Tz::UTC);

    /// Reads what `ZoneId.of` does: `Europe/Oslo`, `Z`, `+02:00`, `-0830`, `GMT+2`.
    pub fn parse(id: &str) -> Option<Self> {
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| id.strip_prefix(prefix));
        match offset.unwrap_or(id) {
            _ if id == "Z" || id == "UT" => Some(Self::Offset(0)),
            offset if offset.starts_with(['+', '-']) => parse_offset(offset).map(Self::Offset),
            _ => id.parse().ok().map(Self::Region),
        }
    }

    /// Seconds east of Greenwich at an instant; `None` outside the calendar's range.
    pub(crate) fn offset_at(self, epoch_ms: i64) -> Option<i32> {
        match self {
            Self::Offset(seconds) => Some(seconds),
            Self::UTC => Some(0),
            Self::Region(region) => {
                let utc = DateTime::from_timestamp_millis(epoch_ms)?.naive_utc();
                Some(region.offset_from_utc_datetime(&utc).fix().local_minus_utc())
            }
        }
    }

    /// What the zone's clocks show at an instant, in milliseconds since they showed 1970.
    pub(crate) fn to_local(self, epoch_ms: i64) -> Option<i64> {
        epoch_ms.checked_add(i64::from(self.offset_at(epoch_ms)?) * 1000)
    }

    /// The instant at which the zone's clocks show `local_ms`.
    ///
    /// A time that clocks skip or repeat takes the offset from before the change.
    pub(crate) fn to_instant(self, local_ms: i64) -> Option<i64> {
        let offset = match self {
            Self::Offset(seconds) => seconds,
            Self::UTC => 0,
            Self::Region(region) => {
                let local = DateTime::from_timestamp_millis(local_ms)?.naive_utc();
                let offset = match region.offset_from_local_datetime(&local).earliest() {
                    Some(offset) => offset,
                    None => region
                        .offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1))?),
                };
                offset.fix().local_minus_utc()
            }
        };
        local_ms.checked_sub(i64::from(offset) * 1000)
    }
}

/// Seconds east of Greenwich for `±h`, `±hh`, `±hhmm`, `±hhmmss`, `±hh:mm` or `±hh:mm:ss`.
fn parse_offset(text: &str) -> Option<i32> {
    let (sign, digits) = text.as_bytes().split_first()?;
    let [hours, minutes, seconds] = match *digits {
        [h] => [[b'0', h], *b"00", *b"00"],
        [h, i] => [[h, i], *b"00", *b"00"],
        [h, i, m, n] | [h, i, b':', m, n] => [[h, i], [m, n], *b"00"],
        [h, i, m, n, s, t] | [h, i, b':', m, n, b':', s, t] => [[h, i], [m, n], [s, t]],
        _ => return None,
    }
    .map(two_digits);
    offset_seconds(*sign == b'-', hours?, minutes?, seconds?)
}

pub(super) fn two_digits([tens, ones]: [u8; 2]) -> Option<i32> {
    (tens.is_ascii_digit() && ones.is_ascii_digit())
        .then(|| i32::from(tens - b'0') * 10 + i32::from(ones - b'0'))
}

pub(super) fn offset_seconds(west: bool, hours: i32, minutes: i32, seconds: i32) -> Option<i32> {
    let total = hours * 3600 + minutes * 60 + seconds;
    (minutes < 60 && seconds < 60 && total <= MAX_OFFSET_SECONDS).then_some(if west {
        -total
    } else {
        total
    })
}

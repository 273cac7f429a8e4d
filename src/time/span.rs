//! Durations in words.

use std::fmt;

use super::DAY_MS;

/// Shows a duration as `1h 30m`, and `i64::MAX` as `unbounded`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Millis(pub i64);

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = match self.0 {
            i64::MAX => return f.pad("unbounded"),
            0 => return f.pad("0s"),
            ms => ms.unsigned_abs(),
        };
        let units = [(DAY_MS as u64, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
        let mut parts = Vec::new();
        for (ms, unit) in units {
            if rest >= ms {
                parts.push(format!("{}{unit}", rest / ms));
                rest %= ms;
            }
        }
        f.pad(&format!("{}{}", if self.0 < 0 { "-" } else { "" }, parts.join(" ")))
    }
}

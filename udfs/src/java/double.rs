//! `Double.toString`.

use std::fmt::{self, Write};

/// Displays a double as Java does: plainly from 10⁻³ up to 10⁷, and otherwise like `1.0E10`.
///
/// ```
/// use rowtime_udfs::java::JavaDouble;
///
/// assert_eq!(JavaDouble(1e10).to_string(), "1.0E10");
/// assert_eq!(JavaDouble(25.0).to_string(), "25.0");
/// ```
#[derive(Debug, Clone, Copy)]
pub struct JavaDouble(pub f64);

impl fmt::Display for JavaDouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.0;
        if value.is_infinite() {
            f.write_str(if value < 0.0 { "-Infinity" } else { "Infinity" })
        } else if value.is_nan() || value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
            write!(f, "{value:?}")
        } else if value.is_subnormal() && !format!("{value:E}").contains('.') {
            // Java gives at least two digits, and down here the second need not be 0.
            write!(f, "{value:.1E}")
        } else {
            write!(WithFraction { out: f, has_point: false }, "{value:E}")
        }
    }
}

/// Turns Rust's `1E10` into `1.0E10` on its way out.
struct WithFraction<W> {
    out: W,
    has_point: bool,
}

impl<W: Write> Write for WithFraction<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.has_point |= text.contains('.');
        match text.split_once('E') {
            Some((digits, exponent)) if !self.has_point => {
                write!(self.out, "{digits}.0E{exponent}")
            }
            _ => self.out.write_str(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_to_an_exponent_where_java_does() {
        let cases = [
            (9_999_999.0, "9999999.0"),
            (1e7, "1.0E7"),
            (0.001, "0.001"),
            (-0.000_25, "-2.5E-4"),
            (5e-324, "4.9E-324"),
            (-0.0, "-0.0"),
            (f64::NAN, "NaN"),
            (f64::NEG_INFINITY, "-Infinity"),
        ];
        for (value, text) in cases {
            assert_eq!(JavaDouble(value).to_string(), text);
        }
    }
}

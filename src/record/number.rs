//! Numbers from their text, as Java reads them.

use arrow::datatypes::{ArrowNativeTypeOp, DecimalType};

/// A number's significant digits and where the point falls among them.
struct Digits<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i64,
}

impl<'a> Digits<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?.into()),
            None => (text, 0),
        };
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        let negative = mantissa.starts_with('-');
        (all_digits && whole.len() + fraction.len() > 0).then_some(Self {
            negative,
            whole,
            fraction,
            exponent,
        })
    }

    /// The whole part of this number times 10^`scale`, and whether nothing was cut off.
    fn scaled<N: ArrowNativeTypeOp>(&self, scale: i8) -> Option<(N, bool)> {
        let ten = N::usize_as(10);
        let mut places = self.whole.len() as i64 + self.exponent + i64::from(scale);
        let (mut value, mut exact) = (N::ZERO, true);
        for byte in self.whole.bytes().chain(self.fraction.bytes()) {
            if places > 0 {
                let digit = N::usize_as(usize::from(byte - b'0'));
                value = value.mul_checked(ten).ok()?.add_checked(digit).ok()?;
                places -= 1;
            } else {
                exact &= byte == b'0';
            }
        }
        while places > 0 && !value.is_zero() {
            value = value.mul_checked(ten).ok()?;
            places -= 1;
        }
        Some((if self.negative { value.neg_wrapping() } else { value }, exact))
    }
}

/// `None` if the number needs rounding or has too many digits, as with `DecimalUtil.ensureFit`.
pub(crate) fn decimal<T: DecimalType>(text: &str, precision: u8, scale: i8) -> Option<T::Native> {
    let (value, exact) = Digits::parse(text)?.scaled(scale)?;
    (exact && T::is_valid_decimal_precision(value, precision)).then_some(value)
}

/// A JSON number without its fraction.
pub(super) fn truncated(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| Digits::parse(text)?.scaled::<i128>(0)?.0.try_into().ok())
}

/// `Double.parseDouble`, which trims, allows a type suffix, and knows one spelling of infinity.
pub(super) fn double(text: &str) -> Option<f64> {
    let text = text.trim_ascii();
    match text.strip_prefix(['-', '+']).unwrap_or(text) {
        "NaN" | "Infinity" => text.parse().ok(),
        unsigned if unsigned.starts_with(char::is_alphabetic) => None,
        _ => text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text).parse().ok(),
    }
}

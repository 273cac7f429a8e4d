//! Casts to and from DECIMAL. Rounding is half away from zero, and too many digits is a failure.

use std::fmt::Write;

use arrow::array::{Array, ArrowNativeTypeOp};
use arrow::datatypes::{
    ArrowNativeType, DataType, Decimal128Type, Decimal256Type, DecimalType, Float64Type, Int32Type,
    Int64Type,
};
use arrow::util::display::array_value_to_string;
use datafusion_common::Result;

use super::{parse, refusal};
use crate::java::JavaDouble;
use crate::kernel::Batch;
use crate::types::{MAX_PRECISION, decimal, precision_and_scale};
use crate::{Failure, Outcome};

/// Doubles hold integers up to 2⁵³ and powers of ten up to 10²² exactly, so their quotient is
/// correctly rounded.
const EXACT_INTEGER: u64 = 1 << 53;
const EXACT_POWER: i8 = 22;

pub(super) trait Decimal: DecimalType {
    fn low_bits(unscaled: Self::Native) -> i64;
}

impl Decimal for Decimal128Type {
    fn low_bits(unscaled: i128) -> i64 {
        unscaled as i64
    }
}

impl Decimal for Decimal256Type {
    fn low_bits(unscaled: Self::Native) -> i64 {
        unscaled.as_i128() as i64
    }
}

/// The first of INT, BIGINT and DECIMAL that holds the number written in `text` exactly.
pub fn narrowest_number(text: &str) -> Option<DataType> {
    let numeral = Numeral::parse(parse::trimmed(text))?;
    let scale = (numeral.fraction.trim_end_matches('0').len() as i64 - numeral.exponent).max(0);
    let whole = (numeral.whole.trim_start_matches('0').len() as i64 + numeral.exponent).max(1);
    let precision = u8::try_from(whole + scale).ok().filter(|digits| *digits <= MAX_PRECISION)?;
    let integer = numeral.unscaled::<Decimal128Type>(19, 0).filter(|_| scale == 0);
    Some(match integer {
        Some(integer) if i32::try_from(integer).is_ok() => DataType::Int32,
        Some(integer) if i64::try_from(integer).is_ok() => DataType::Int64,
        _ => decimal(precision, scale as i8),
    })
}

/// From an integer or another DECIMAL.
pub(super) fn rescale(batch: &Batch) -> Result<Outcome> {
    let input = batch.expanded(0)?;
    let values = arrow::compute::cast(&input, batch.return_type)?;
    let mut failures = Vec::new();
    if values.null_count() > input.null_count() {
        for row in (0..batch.rows).filter(|&row| values.is_null(row) && input.is_valid(row)) {
            let message = refusal(array_value_to_string(&input, row)?, batch.return_type);
            failures.push(Failure { row, message });
        }
    }
    Ok(Outcome { values, failures })
}

pub(super) fn from_text<T: Decimal>(batch: &Batch) -> Result<Outcome> {
    let (precision, scale) = precision_and_scale(batch.return_type).unwrap_or_default();
    parse::each::<T>(batch, |text| Numeral::parse(text)?.unscaled::<T>(precision, scale))
}

/// Rounds the digits that the double prints as, like `BigDecimal.valueOf`: 1.005 becomes 1.01.
pub(super) fn from_double<T: Decimal>(batch: &Batch) -> Result<Outcome> {
    let (precision, scale) = precision_and_scale(batch.return_type).unwrap_or_default();
    let (doubles, mut text) = (batch.numbers::<Float64Type>(0)?, String::new());
    batch.map_numbers::<T>(|row| {
        let value = doubles.at(row)?;
        text.clear();
        write!(text, "{value:e}")?;
        let unscaled = Numeral::parse(&text).and_then(|of| of.unscaled::<T>(precision, scale));
        unscaled.ok_or_else(|| refusal(JavaDouble(value), batch.return_type).into())
    })
}

/// To an integer, the fraction is cut off and the rest wraps.
pub(super) fn to_primitive<T: Decimal>(batch: &Batch) -> Result<Outcome> {
    let (precision, scale) =
        precision_and_scale(batch.argument(0)?.array.data_type()).unwrap_or_default();
    let one = T::Native::usize_as(10).pow_wrapping(scale as u32);
    let whole = |unscaled: T::Native| T::low_bits(unscaled.div_wrapping(one));
    let divisor = (0..scale).fold(1.0, |power, _| power * 10.0);
    match batch.return_type {
        DataType::Int32 => batch.unary::<T, Int32Type>(|unscaled| whole(unscaled) as i32),
        DataType::Int64 => batch.unary::<T, Int64Type>(whole),
        _ => batch.unary::<T, Float64Type>(|unscaled| match unscaled.to_i64() {
            Some(small) if small.unsigned_abs() <= EXACT_INTEGER && scale <= EXACT_POWER => {
                small as f64 / divisor
            }
            _ => T::format_decimal(unscaled, precision, scale).parse().unwrap_or(f64::NAN),
        }),
    }
}

/// A number as `BigDecimal` reads it, such as `-1.50e3`.
struct Numeral<'a> {
    is_negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i64,
}

impl<'a> Numeral<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let exponent = exponent.parse::<i32>().ok()?.into();
        let numeral = Self { is_negative: text.starts_with('-'), whole, fraction, exponent };
        let has_digits = whole.len() + fraction.len() > 0;
        (has_digits && numeral.digits().all(|digit| digit.is_ascii_digit())).then_some(numeral)
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    fn unscaled<T: DecimalType>(&self, precision: u8, scale: i8) -> Option<T::Native> {
        let (ten, mut value) = (T::Native::usize_as(10), T::Native::ZERO);
        let Ok(kept) = usize::try_from(self.whole.len() as i64 + self.exponent + i64::from(scale))
        else {
            return Some(value);
        };
        // More zeros than any DECIMAL holds either overflow or change nothing.
        let zeros = std::iter::repeat_n(b'0', usize::from(MAX_PRECISION) + 1);
        let mut digits = self.digits().chain(zeros).map(|digit| usize::from(digit - b'0'));
        for digit in digits.by_ref().take(kept) {
            value = value.mul_checked(ten).ok()?.add_checked(T::Native::usize_as(digit)).ok()?;
        }
        if digits.next() >= Some(5) {
            value = value.add_checked(T::Native::ONE).ok()?;
        }
        let signed = if self.is_negative { value.neg_wrapping() } else { value };
        T::is_valid_decimal_precision(signed, precision).then_some(signed)
    }
}

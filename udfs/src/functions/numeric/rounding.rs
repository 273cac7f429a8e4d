//! CEIL, FLOOR, ROUND and TRUNC.

use std::fmt::Write;

use arrow::array::{ArrowNativeTypeOp, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, Decimal128, Decimal256, Float64, Int32, Int64, Null};
use arrow::datatypes::{
    ArrowNativeType, Decimal128Type, Decimal256Type, DecimalType, Float64Type, Int32Type, Int64Type,
};
use datafusion_common::Result;

use crate::kernel::overload::{fixed, with_defaults};
use crate::kernel::{Batch, Row};
use crate::types::{decimal, precision_and_scale};
use crate::{Call, Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "CEIL",
        family: Family::Numeric,
        syntax: "CEIL(number)",
        description: "The nearest whole number at or above the argument, of the same type. A \
            DECIMAL gains a digit, so that 9.5 can become 10.0.",
        example: "CEIL(-1.5) => -1.0",
        overload: |given| keeping_type(given, Mode::Ceiling, f64::ceil),
    },
    Function {
        name: "FLOOR",
        family: Family::Numeric,
        syntax: "FLOOR(number)",
        description: "The nearest whole number at or below the argument, of the same type. A \
            DECIMAL gains a digit, so that -9.5 can become -10.0.",
        example: "FLOOR(-1.5) => -2.0",
        overload: |given| keeping_type(given, Mode::Floor, f64::floor),
    },
    Function {
        name: "ROUND",
        family: Family::Numeric,
        syntax: "ROUND(number [, places INT])",
        description: "The nearest number with so many decimal places; negative places round to \
            tens, hundreds and so on. Halves go up, so -2.5 becomes -2. Without \
            `places` the result is a BIGINT, or a DECIMAL of scale 0. With it, a \
            DECIMAL keeps its scale and any other number gives a DOUBLE.",
        example: "ROUND(12.345, 2) => 12.350",
        overload: |given| to_places(given, Mode::HalfCeiling, java_round),
    },
    Function {
        name: "TRUNC",
        family: Family::Numeric,
        syntax: "TRUNC(number [, places INT])",
        description: "Drops the digits after so many decimal places. The types are those of \
            `ROUND`.",
        example: "TRUNC(-12.9) => -12",
        overload: |given| to_places(given, Mode::Down, |value| value as i64),
    },
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mode {
    Ceiling,
    Floor,
    /// To the nearest, and halves toward +∞.
    HalfCeiling,
    /// Toward zero.
    Down,
}

impl Mode {
    /// `value / unit`, rounded, for a positive `unit`.
    fn divide<N: ArrowNativeTypeOp>(self, value: N, unit: N) -> N {
        let quotient = value.div_wrapping(unit);
        let remainder = value.sub_wrapping(quotient.mul_wrapping(unit));
        let (up, down) = match self {
            Self::Ceiling => (remainder.is_gt(N::ZERO), false),
            Self::Floor => (false, remainder.is_lt(N::ZERO)),
            Self::HalfCeiling if remainder.is_gt(N::ZERO) => {
                (remainder.is_ge(unit.sub_wrapping(remainder)), false)
            }
            Self::HalfCeiling => {
                (false, remainder.neg_wrapping().is_gt(unit.add_wrapping(remainder)))
            }
            Self::Down => (false, false),
        };
        quotient.add_wrapping(N::usize_as(up.into())).sub_wrapping(N::usize_as(down.into()))
    }
}

fn unchanged(batch: &Batch) -> Result<Outcome> {
    Ok(batch.expanded(0)?.into())
}

fn keeping_type(given: &[DataType], mode: Mode, on_double: fn(f64) -> f64) -> Option<Call> {
    match given {
        [Null | Int32] => fixed(given, &[Int32], Int32, unchanged),
        [Int64] => fixed(given, given, Int64, unchanged),
        [Decimal128(_, scale) | Decimal256(_, scale)] => on_decimal(given, mode, *scale),
        _ => fixed(given, &[Float64], Float64, move |batch| {
            batch.unary::<Float64Type, Float64Type>(on_double)
        }),
    }
}

fn to_places(given: &[DataType], mode: Mode, to_bigint: fn(f64) -> i64) -> Option<Call> {
    match given {
        [Null | Int32 | Int64] => fixed(given, &[Int64], Int64, unchanged),
        [Decimal128(..) | Decimal256(..)] => on_decimal(given, mode, 0),
        [Decimal128(_, scale) | Decimal256(_, scale), _] => on_decimal(given, mode, *scale),
        [_] => fixed(given, &[Float64], Int64, move |batch| {
            batch.unary::<Float64Type, Int64Type>(to_bigint)
        }),
        _ => fixed(given, &[Float64, Int32], Float64, move |batch| {
            let (values, places) =
                (batch.numbers::<Float64Type>(0)?, batch.numbers::<Int32Type>(1)?);
            let mut text = String::new();
            batch.map_numbers::<Float64Type>(|row| {
                round_double(values.at(row)?, places.at(row)?, mode, &mut text)
            })
        }),
    }
}

/// `Math.round`, which saturates and makes NaN 0.
fn java_round(value: f64) -> i64 {
    let floor = value.floor();
    (if value - floor >= 0.5 { floor + 1.0 } else { floor }) as i64
}

/// Rounds the shortest decimal form of `value`, as `BigDecimal.valueOf` makes ksqlDB do:
/// 1.005 rounds to 1.01, though the double is a little less.
fn round_double(value: f64, places: i32, mode: Mode, text: &mut String) -> Row<f64> {
    if let Some(rounded) = round_clear_of_a_boundary(value, places, mode) {
        return Ok(rounded);
    }
    if !value.is_finite() {
        return Err(format!("{value} has no decimal places").into());
    }
    round_digits(value, places, mode, text).ok_or_else(|| format!("cannot round {value}").into())
}

/// Plain arithmetic, where its error (under 10⁻⁶ below 10⁹) cannot change the result.
fn round_clear_of_a_boundary(value: f64, places: i32, mode: Mode) -> Option<f64> {
    let unit = 10u32.checked_pow(places.try_into().ok()?)? as f64;
    let scaled = value * unit + if mode == Mode::HalfCeiling { 0.5 } else { 0.0 };
    let floor = scaled.floor();
    let whole = if mode == Mode::Down { scaled.trunc() } else { floor };
    // Adding zero turns -0.0 into 0.0, which is all that BigDecimal has.
    (scaled.abs() < 1e9 && (1e-6..1.0 - 1e-6).contains(&(scaled - floor)))
        .then(|| whole / unit + 0.0)
}

fn round_digits(value: f64, places: i32, mode: Mode, text: &mut String) -> Option<f64> {
    text.clear();
    write!(text, "{:e}", value.abs()).ok()?;
    let (mantissa, exponent) = text.split_once('e')?;
    let digits = mantissa.bytes().filter(u8::is_ascii_digit);
    let scale = digits.clone().count() as i64 - 1 - exponent.parse::<i64>().ok()?;
    let magnitude = digits.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
    let rounded = match scale - i64::from(places) {
        ..=0 => return Some(value + 0.0),
        dropped @ 1..=18 => {
            mode.divide(if value < 0.0 { -magnitude } else { magnitude }, 10i64.pow(dropped as u32))
        }
        _ => return Some(0.0),
    };
    text.clear();
    write!(text, "{rounded}e{}", -i64::from(places)).ok()?;
    text.parse().ok()
}

fn on_decimal(given: &[DataType], mode: Mode, result_scale: i8) -> Option<Call> {
    match given.first()? {
        Decimal128(..) => decimal_call::<Decimal128Type>(given, mode, result_scale),
        _ => decimal_call::<Decimal256Type>(given, mode, result_scale),
    }
}

fn decimal_call<T: DecimalType>(given: &[DataType], mode: Mode, result_scale: i8) -> Option<Call> {
    let (precision, scale) = precision_and_scale(given.first()?)?;
    let shed = u8::try_from(scale - result_scale).ok()?;
    let carry = u8::from(mode != Mode::Down);
    let precision = (precision.checked_sub(shed)? + carry).clamp(1, T::MAX_PRECISION);
    let returns = decimal(precision, result_scale);
    let ten = T::Native::usize_as(10);
    let powers: Vec<_> =
        (0..=T::MAX_PRECISION).map(|power| ten.pow_wrapping(power.into())).collect();
    with_defaults(given, &given[..1], &[0.into()], returns, move |batch| {
        let (values, places) = (batch.numbers::<T>(0)?, batch.numbers::<Int32Type>(1)?);
        let Outcome { values, failures } = batch.map_numbers::<T>(|row| {
            let (value, places) = (values.at(row)?, places.at(row)?);
            let dropped = (i64::from(scale) - i64::from(places)).max(0) as usize;
            let Some(unit) = powers.get(dropped) else { return Ok(T::Native::ZERO) };
            let rounded =
                mode.divide(value, *unit).mul_wrapping(powers[dropped - usize::from(shed)]);
            let fits = T::is_valid_decimal_precision(rounded, precision);
            fits.then_some(rounded)
                .ok_or_else(|| format!("the rounded value exceeds {precision} digits").into())
        })?;
        let values =
            values.as_primitive::<T>().clone().with_precision_and_scale(precision, result_scale)?;
        Ok(Outcome { values: cast(&values, batch.return_type)?, failures })
    })
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn doubles_round_by_their_shortest_decimal_form() {
        let round =
            |value, places| round_double(value, places, Mode::HalfCeiling, &mut String::new());
        assert_eq!(round(1.005, 2), Ok(1.01));
        assert_eq!(round(-1.005, 2), Ok(-1.0));
        assert_eq!(round(1250.0, -2), Ok(1300.0));
        assert_eq!(round(1.5, i32::MIN), Ok(0.0));
        assert_eq!(round(1.5, i32::MAX), Ok(1.5));
    }

    #[test]
    fn the_arithmetic_shortcut_agrees_with_the_digits() {
        let (mut random, mut text) = (StdRng::seed_from_u64(3), String::new());
        for _ in 0..50_000 {
            let value = f64::from(random.random::<i32>() >> random.random_range(0..28))
                / 10f64.powi(random.random_range(0..9));
            let (places, mode) = (
                random.random_range(0..8),
                *[Mode::HalfCeiling, Mode::Down].choose(&mut random).unwrap(),
            );
            let exact = round_digits(value, places, mode, &mut text).unwrap();
            let quick = round_double(value, places, mode, &mut text).unwrap();
            assert_eq!(quick.to_bits(), exact.to_bits(), "{value} to {places} places");
        }
    }
}

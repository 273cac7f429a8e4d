//! The functions of `java.lang.Math`.

use arrow::array::{ArrowNativeTypeOp, ArrowPrimitiveType};
use arrow::datatypes::DataType::{self, Decimal128, Decimal256, Float64, Int32, Int64, Null};
use arrow::datatypes::{Decimal128Type, Decimal256Type, Float64Type, Int32Type, Int64Type};
use datafusion_common::Result;
use rand::RngExt;

use crate::kernel::Batch;
use crate::kernel::overload::{fixed, volatile};
use crate::{Call, Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "ABS",
        family: Family::Numeric,
        syntax: "ABS(number)",
        description: "The absolute value, of the same type. The least INT or BIGINT has none, \
            and fails.",
        example: "ABS(-2.50) => 2.50",
        overload: abs,
    },
    Function {
        name: "ACOS",
        family: Family::Numeric,
        syntax: "ACOS(DOUBLE)",
        description: "The inverse cosine, in radians; NaN outside -1 to 1.",
        example: "ACOS(1) => 0.0",
        overload: |given| unary(given, f64::acos),
    },
    Function {
        name: "ASIN",
        family: Family::Numeric,
        syntax: "ASIN(DOUBLE)",
        description: "The inverse sine, in radians; NaN outside -1 to 1.",
        example: "ASIN(1) => 1.5707963267948966",
        overload: |given| unary(given, f64::asin),
    },
    Function {
        name: "ATAN",
        family: Family::Numeric,
        syntax: "ATAN(DOUBLE)",
        description: "The inverse tangent, in radians.",
        example: "ATAN(1) => 0.7853981633974483",
        overload: |given| unary(given, f64::atan),
    },
    Function {
        name: "ATAN2",
        family: Family::Numeric,
        syntax: "ATAN2(y DOUBLE, x DOUBLE)",
        description: "The angle of the point (x, y), in radians.",
        example: "ATAN2(0, -1) => 3.141592653589793",
        overload: |given| binary(given, f64::atan2),
    },
    Function {
        name: "CBRT",
        family: Family::Numeric,
        syntax: "CBRT(DOUBLE)",
        description: "The cube root.",
        example: "CBRT(-64) => -4.0",
        overload: |given| unary(given, f64::cbrt),
    },
    Function {
        name: "COS",
        family: Family::Numeric,
        syntax: "COS(radians DOUBLE)",
        description: "The cosine.",
        example: "COS(PI()) => -1.0",
        overload: |given| unary(given, f64::cos),
    },
    Function {
        name: "COSH",
        family: Family::Numeric,
        syntax: "COSH(DOUBLE)",
        description: "The hyperbolic cosine.",
        example: "COSH(0) => 1.0",
        overload: |given| unary(given, f64::cosh),
    },
    Function {
        name: "COT",
        family: Family::Numeric,
        syntax: "COT(radians DOUBLE)",
        description: "The cotangent.",
        example: "COT(0) => Infinity",
        overload: |given| unary(given, |angle| angle.tan().recip()),
    },
    Function {
        name: "DEGREES",
        family: Family::Numeric,
        syntax: "DEGREES(radians DOUBLE)",
        description: "An angle in degrees.",
        example: "DEGREES(PI()) => 180.0",
        overload: |given| unary(given, f64::to_degrees),
    },
    Function {
        name: "EXP",
        family: Family::Numeric,
        syntax: "EXP(DOUBLE)",
        description: "e raised to a power.",
        example: "EXP(0) => 1.0",
        overload: |given| unary(given, f64::exp),
    },
    Function {
        name: "LN",
        family: Family::Numeric,
        syntax: "LN(DOUBLE)",
        description: "The natural logarithm; NaN below zero.",
        example: "LN(1) => 0.0",
        overload: |given| unary(given, f64::ln),
    },
    Function {
        name: "LOG",
        family: Family::Numeric,
        syntax: "LOG(DOUBLE)\n\
            LOG(base DOUBLE, DOUBLE)",
        description: "The logarithm, natural unless a base is given. A base of 1, or of 0 or \
            less, gives NaN.",
        example: "LOG(2, 16) => 4.0",
        overload: |given| unary(given, f64::ln).or_else(|| binary(given, log)),
    },
    Function {
        name: "PI",
        family: Family::Numeric,
        syntax: "PI()",
        description: "The number π.",
        example: "PI() => 3.141592653589793",
        overload: |given| fixed(given, &[], Float64, pi),
    },
    Function {
        name: "POWER",
        family: Family::Numeric,
        syntax: "POWER(base DOUBLE, exponent DOUBLE)",
        description: "A number raised to a power.",
        example: "POWER(2, 10) => 1024.0",
        overload: |given| binary(given, power),
    },
    Function {
        name: "RADIANS",
        family: Family::Numeric,
        syntax: "RADIANS(degrees DOUBLE)",
        description: "An angle in radians.",
        example: "RADIANS(180) => 3.141592653589793",
        overload: |given| unary(given, f64::to_radians),
    },
    Function {
        name: "RANDOM",
        family: Family::Numeric,
        syntax: "RANDOM()",
        description: "A random DOUBLE from 0 up to, but not including, 1. It differs on every \
            run.",
        example: "RANDOM() < 1 => true",
        overload: |given| volatile(given, Float64, random),
    },
    Function {
        name: "SIGN",
        family: Family::Numeric,
        syntax: "SIGN(DOUBLE)",
        description: "The INT -1, 0 or 1. NaN gives 0.",
        example: "SIGN(-0.5) => -1",
        overload: |given| fixed(given, &[Float64], Int32, sign),
    },
    Function {
        name: "SIN",
        family: Family::Numeric,
        syntax: "SIN(radians DOUBLE)",
        description: "The sine.",
        example: "SIN(PI() / 2) => 1.0",
        overload: |given| unary(given, f64::sin),
    },
    Function {
        name: "SINH",
        family: Family::Numeric,
        syntax: "SINH(DOUBLE)",
        description: "The hyperbolic sine.",
        example: "SINH(0) => 0.0",
        overload: |given| unary(given, f64::sinh),
    },
    Function {
        name: "SQRT",
        family: Family::Numeric,
        syntax: "SQRT(DOUBLE)",
        description: "The square root; NaN below zero.",
        example: "SQRT(6.25) => 2.5",
        overload: |given| unary(given, f64::sqrt),
    },
    Function {
        name: "TAN",
        family: Family::Numeric,
        syntax: "TAN(radians DOUBLE)",
        description: "The tangent.",
        example: "TAN(0) => 0.0",
        overload: |given| unary(given, f64::tan),
    },
    Function {
        name: "TANH",
        family: Family::Numeric,
        syntax: "TANH(DOUBLE)",
        description: "The hyperbolic tangent.",
        example: "TANH(100) => 1.0",
        overload: |given| unary(given, f64::tanh),
    },
];

fn unary(given: &[DataType], compute: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Option<Call> {
    fixed(given, &[Float64], Float64, move |batch| {
        batch.unary::<Float64Type, Float64Type>(&compute)
    })
}

fn binary(given: &[DataType], compute: fn(f64, f64) -> f64) -> Option<Call> {
    fixed(given, &[Float64, Float64], Float64, move |batch| {
        let (a, b) = (batch.numbers::<Float64Type>(0)?, batch.numbers::<Float64Type>(1)?);
        batch.map_numbers::<Float64Type>(|row| Ok(compute(a.at(row)?, b.at(row)?)))
    })
}

fn abs(given: &[DataType]) -> Option<Call> {
    let same =
        |body: fn(&Batch) -> Result<Outcome>| fixed(given, &given[..1], given[0].clone(), body);
    match given.first()? {
        Null | Int32 => fixed(given, &[Int32], Int32, abs_integer::<Int32Type>),
        Int64 => same(abs_integer::<Int64Type>),
        Decimal128(..) => {
            same(|batch| batch.unary::<Decimal128Type, Decimal128Type>(i128::wrapping_abs))
        }
        Decimal256(..) => same(|batch| {
            batch.unary::<Decimal256Type, Decimal256Type>(|value| value.wrapping_abs())
        }),
        _ => unary(given, f64::abs),
    }
}

fn abs_integer<T: ArrowPrimitiveType>(batch: &Batch) -> Result<Outcome> {
    let values = batch.numbers::<T>(0)?;
    batch.map_numbers::<T>(|row| match values.at(row)? {
        value if value.is_ge(T::Native::ZERO) => Ok(value),
        value => {
            value.neg_checked().map_err(|_| format!("ABS({value:?}) overflows its type").into())
        }
    })
}

fn log(base: f64, value: f64) -> f64 {
    if base <= 0.0 || base == 1.0 { f64::NAN } else { value.ln() / base.ln() }
}

/// Unlike C, Java has no value for 1 raised to NaN or an infinity.
fn power(base: f64, exponent: f64) -> f64 {
    if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { base.powf(exponent) }
}

fn pi(batch: &Batch) -> Result<Outcome> {
    batch.map_numbers::<Float64Type>(|_| Ok(std::f64::consts::PI))
}

fn random(batch: &Batch) -> Result<Outcome> {
    let mut random = rand::rng();
    batch.map_numbers::<Float64Type>(|_| Ok(random.random()))
}

fn sign(batch: &Batch) -> Result<Outcome> {
    batch.unary::<Float64Type, Int32Type>(|value| i32::from(value > 0.0) - i32::from(value < 0.0))
}

//! `+`, `-`, `*`, `/` and `%`. Overflow and exact division by zero fail their row.

use std::sync::Arc;

use arrow::array::{ArrowNativeTypeOp, ArrowNumericType, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Float64Type, Int32Type, Int64Type, i256,
};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::ColumnarValue;

use crate::kernel::overload::exact;
use crate::kernel::{Batch, Miss};
use crate::types::{MAX_PRECISION, common_type, decimal, precision_and_scale, sql_name};
use crate::{Call, Outcome};

/// The fewest digits after the point of a DECIMAL quotient.
const MIN_QUOTIENT_SCALE: i16 = 6;

/// An arithmetic operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    /// Also joins two STRINGs.
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// Integers are cut toward zero, and DECIMALs are rounded half away from it.
    Divide,
    /// The result has the dividend's sign.
    Modulo,
}

/// What arithmetic on a NULL number does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnNull {
    /// It gives NULL.
    Null,
    /// It fails the row.
    Fail,
}

/// Why an operator does not apply to two types.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ArithmeticError {
    /// An operand is not a number.
    #[error("arithmetic needs numbers, and + also joins two STRINGs")]
    NotNumbers,
    /// The result would need this many digits.
    #[error("it needs {0} digits, and a DECIMAL holds {MAX_PRECISION}; CAST an operand to fewer")]
    TooManyDigits(i16),
}

impl Arithmetic {
    /// As SQL writes it.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Modulo => "%",
        }
    }

    /// The call for operands of these types, widened along INT, BIGINT, DECIMAL, DOUBLE.
    pub fn bind(
        self,
        left: &DataType,
        right: &DataType,
        on_null: OnNull,
    ) -> Result<Call, ArithmeticError> {
        use DataType::{Float64, Int32, Int64, Null, Utf8};
        let (left, right) = match (left, right) {
            (Null, Null) => (&Int32, &Int32),
            (Null, other) | (other, Null) => (other, other),
            both => both,
        };
        let (parameters, result) =
            match (common_type(left, right), precision_and_scale(left), precision_and_scale(right))
            {
                (Some(Utf8), ..) if self == Self::Add => {
                    return Ok(exact(vec![Utf8; 2], Utf8, join));
                }
                (Some(common @ (Int32 | Int64 | Float64)), ..) => (vec![common.clone(); 2], common),
                (_, Some(left), Some(right)) => self.decimal_types(left, right)?,
                _ => return Err(ArithmeticError::NotNumbers),
            };
        let call = self.call(parameters, result, on_null);
        Ok(if self == Self::Modulo { narrowed_remainder(call, left, right) } else { call })
    }

    fn call(self, parameters: Vec<DataType>, result: DataType, on_null: OnNull) -> Call {
        use DataType::{Decimal128, Decimal256, Int32, Int64};
        exact(parameters, result, move |batch| match batch.return_type {
            Int32 => self.on_exact::<Int32Type>(batch, on_null),
            Int64 => self.on_exact::<Int64Type>(batch, on_null),
            Decimal128(..) => self.on_exact::<Decimal128Type>(batch, on_null),
            Decimal256(..) => self.on_exact::<Decimal256Type>(batch, on_null),
            _ => self.on_doubles(batch, on_null),
        })
    }

    /// The operands' types and the result's. All have the result's precision, and the operands
    /// have the scales that make the operation one on their unscaled integers.
    fn decimal_types(
        self,
        left: (u8, i8),
        right: (u8, i8),
    ) -> Result<(Vec<DataType>, DataType), ArithmeticError> {
        let [(p1, s1), (p2, s2)] = [left, right].map(|(p, s)| (i16::from(p), i16::from(s)));
        let (whole, finer) = ((p1 - s1).max(p2 - s2), s1.max(s2));
        let (precision, scale, scales) = match self {
            Self::Add | Self::Subtract => (whole + finer + 1, finer, [finer; 2]),
            Self::Multiply => (p1 + p2 + 1, s1 + s2, [s1, s2]),
            Self::Divide => {
                let scale = MIN_QUOTIENT_SCALE.max(s1 + p2 + 1);
                (p1 - s1 + s2 + scale, scale, [scale + s2, s2])
            }
            Self::Modulo => (whole + finer, finer, [finer; 2]),
        };
        if precision > i16::from(MAX_PRECISION) {
            return Err(ArithmeticError::TooManyDigits(precision));
        }
        let with_scale = |scale: i16| decimal(precision as u8, scale as i8);
        Ok((scales.map(with_scale).to_vec(), with_scale(scale)))
    }

    fn on_exact<T: ArrowNumericType>(self, batch: &Batch, on_null: OnNull) -> Result<Outcome> {
        match self {
            Self::Add => pairwise::<T>(batch, on_null, |a, b| a.add_checked(b).ok()),
            Self::Subtract => pairwise::<T>(batch, on_null, |a, b| a.sub_checked(b).ok()),
            Self::Multiply => pairwise::<T>(batch, on_null, |a, b| a.mul_checked(b).ok()),
            Self::Divide if batch.return_type.is_integer() => {
                pairwise::<T>(batch, on_null, |a, b| a.div_checked(b).ok())
            }
            Self::Divide => pairwise::<T>(batch, on_null, rounded_quotient),
            Self::Modulo => {
                pairwise::<T>(batch, on_null, |a, b| (!b.is_zero()).then(|| a.mod_wrapping(b)))
            }
        }
    }

    fn on_doubles(self, batch: &Batch, on_null: OnNull) -> Result<Outcome> {
        match self {
            Self::Add => pairwise::<Float64Type>(batch, on_null, |a, b| Some(a + b)),
            Self::Subtract => pairwise::<Float64Type>(batch, on_null, |a, b| Some(a - b)),
            Self::Multiply => pairwise::<Float64Type>(batch, on_null, |a, b| Some(a * b)),
            Self::Divide => pairwise::<Float64Type>(batch, on_null, |a, b| Some(a / b)),
            Self::Modulo => pairwise::<Float64Type>(batch, on_null, |a, b| Some(a % b)),
        }
    }
}

/// A DECIMAL remainder is smaller than both operands, and its type says so.
fn narrowed_remainder(call: Call, left: &DataType, right: &DataType) -> Call {
    let (DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale)) = call.return_type else {
        return call;
    };
    let whole =
        |of| precision_and_scale(of).map_or(0, |(precision, scale)| precision - scale as u8);
    let return_type = decimal(whole(left).min(whole(right)) + scale as u8, scale);
    let (remainder, narrow) = (call.kernel, return_type.clone());
    let kernel = Arc::new(move |values: &[ColumnarValue], rows| {
        let Outcome { values, failures } = remainder(values, rows)?;
        Ok(Outcome { values: arrow::compute::cast(&values, &narrow)?, failures })
    });
    Call { return_type, kernel, ..call }
}

/// The call for unary minus, if `of` is a number.
pub fn negation(of: &DataType, on_null: OnNull) -> Option<Call> {
    let of = if of.is_null() { &DataType::Int32 } else { of };
    let minus_one = ColumnarValue::Scalar(match of {
        DataType::Int32 => (-1_i32).into(),
        DataType::Int64 => (-1_i64).into(),
        DataType::Float64 => (-1.0_f64).into(),
        DataType::Decimal128(..) => ScalarValue::Decimal128(Some(-1), 1, 0),
        DataType::Decimal256(..) => ScalarValue::Decimal256(Some(i256::MINUS_ONE), 1, 0),
        _ => return None,
    });
    let product = Arithmetic::Multiply.call(vec![of.clone()], of.clone(), on_null);
    let multiply = product.kernel.clone();
    let kernel = Arc::new(move |values: &[ColumnarValue], rows| {
        multiply(&[values, std::slice::from_ref(&minus_one)].concat(), rows)
    });
    Some(Call { kernel, ..product })
}

fn join(batch: &Batch) -> Result<Outcome> {
    let (left, right) = (batch.strings(0)?, batch.strings(1)?);
    batch.map_strings(|row, out| {
        out.extend([left.at(row)?, right.at(row)?]);
        Ok(())
    })
}

fn rounded_quotient<N: ArrowNativeTypeOp>(a: N, b: N) -> Option<N> {
    let quotient = a.div_checked(b).ok()?;
    let magnitude = |n: N| if n < N::ZERO { n.neg_wrapping() } else { n };
    let remainder = magnitude(a.mod_wrapping(b));
    Some(if remainder < magnitude(b).sub_wrapping(remainder) {
        quotient
    } else if (a < N::ZERO) == (b < N::ZERO) {
        quotient.add_wrapping(N::ONE)
    } else {
        quotient.sub_wrapping(N::ONE)
    })
}

/// Computes every slot, NULL or not, and looks at single rows only if something went wrong.
fn pairwise<T: ArrowNumericType>(
    batch: &Batch,
    on_null: OnNull,
    compute: impl Fn(T::Native, T::Native) -> Option<T::Native>,
) -> Result<Outcome> {
    let (left, right) = (batch.numbers::<T>(0)?, batch.numbers::<T>(1)?);
    let nulls = NullBuffer::union(batch.nulls(0)?.as_ref(), batch.nulls(1)?.as_ref());
    let mut is_clean = on_null == OnNull::Null || nulls.is_none();
    let mut apply = |a, b| {
        let result = compute(a, b);
        is_clean &= result.is_some();
        result.unwrap_or_default()
    };
    let (a, b) = (left.array.values(), right.array.values());
    let values: Vec<_> = match (left.is_constant(), right.is_constant()) {
        (false, false) => a.iter().zip(b.iter()).map(|(&a, &b)| apply(a, b)).collect(),
        (false, true) => a.iter().map(|&a| apply(a, b[0])).collect(),
        (true, false) => b.iter().map(|&b| apply(a[0], b)).collect(),
        (true, true) => vec![apply(a[0], b[0]); batch.rows],
    };
    if is_clean {
        let values = PrimitiveArray::<T>::try_new(values.into(), nulls)?;
        return Ok(Outcome {
            values: Arc::new(values.with_data_type(batch.return_type.clone())),
            failures: Vec::new(),
        });
    }
    batch.map_numbers::<T>(|row| match (left.get(row), right.get(row)) {
        (Some(a), Some(b)) => compute(a, b).ok_or_else(|| match b.is_zero() {
            true => "division by zero".into(),
            false => format!("the result overflows {}", sql_name(batch.return_type)).into(),
        }),
        _ if on_null == OnNull::Fail => Err("arithmetic on NULL inside a lambda".into()),
        _ => Err(Miss::Null),
    })
}

//! CAST between [SQL types](crate::types), by the rules of ksqlDB's `CastEvaluator`.

mod decimals;
mod nested;
mod parse;
mod render;

use arrow::array::new_null_array;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Decimal256Type, Float64Type, Int32Type, Int64Type,
    Time32MillisecondType, TimestampMillisecondType,
};
use datafusion_common::Result;

pub use decimals::narrowest_number;
pub use parse::exact_boolean;

use crate::java::DAY_MS;
use crate::kernel::overload::exact;
use crate::kernel::{Batch, Miss};
use crate::types::sql_name;
use crate::{Call, Outcome};

/// How much of a text that cannot be cast is quoted, in characters.
const QUOTED_CHARS: usize = 100;

/// The call that casts `from` to `to`, or `None` if there is no such cast.
///
/// ```
/// use arrow::datatypes::DataType;
/// use datafusion_expr::ColumnarValue;
///
/// let cast = rowtime_udfs::cast::bind(&DataType::Utf8, &DataType::Int32).unwrap();
/// let outcome = (cast.kernel)(&[ColumnarValue::Scalar("1.5".into())], 1).unwrap();
/// assert_eq!(outcome.failures[0].message, "cannot cast '1.5' to INTEGER");
/// ```
pub fn bind(from: &DataType, to: &DataType) -> Option<Call> {
    use DataType::*;
    let body: fn(&Batch) -> Result<Outcome> = match (from, to) {
        _ if from == to => |batch| Ok(batch.expanded(0)?.into()),
        (Null, _) => |batch| Ok(new_null_array(batch.return_type, batch.rows).into()),
        (List(_), List(_)) | (Map(..), Map(..)) | (Struct(_), Struct(_)) => {
            return nested::bind(from, to);
        }
        (Binary, _) => return None,
        (_, Utf8) => render::to_string,

        (Int32, Int64) => |batch| batch.unary::<Int32Type, Int64Type>(i64::from),
        (Int32, Float64) => |batch| batch.unary::<Int32Type, Float64Type>(f64::from),
        // Java narrows as Rust does: integers wrap, doubles saturate, and NaN becomes 0.
        (Int64, Int32) => |batch| batch.unary::<Int64Type, Int32Type>(|value| value as i32),
        (Int64, Float64) => |batch| batch.unary::<Int64Type, Float64Type>(|value| value as f64),
        (Float64, Int32) => |batch| batch.unary::<Float64Type, Int32Type>(|value| value as i32),
        (Float64, Int64) => |batch| batch.unary::<Float64Type, Int64Type>(|value| value as i64),

        (Int32 | Int64 | Decimal128(..) | Decimal256(..), Decimal128(..) | Decimal256(..)) => {
            decimals::rescale
        }
        (Float64, Decimal128(..)) => decimals::from_double::<Decimal128Type>,
        (Float64, Decimal256(..)) => decimals::from_double::<Decimal256Type>,
        (Utf8, Decimal128(..)) => decimals::from_text::<Decimal128Type>,
        (Utf8, Decimal256(..)) => decimals::from_text::<Decimal256Type>,
        (Decimal128(..), Int32 | Int64 | Float64) => decimals::to_primitive::<Decimal128Type>,
        (Decimal256(..), Int32 | Int64 | Float64) => decimals::to_primitive::<Decimal256Type>,

        (Utf8, Boolean) => parse::booleans,
        (Utf8, Int32) => |batch| parse::each::<Int32Type>(batch, |text| text.parse().ok()),
        (Utf8, Int64) => |batch| parse::each::<Int64Type>(batch, |text| text.parse().ok()),
        (Utf8, Float64) => |batch| parse::each::<Float64Type>(batch, parse::double),
        (Utf8, Date32) => |batch| parse::each::<Date32Type>(batch, parse::date),
        (Utf8, Time32(_)) => |batch| parse::each::<Time32MillisecondType>(batch, parse::time),
        (Utf8, Timestamp(..)) => {
            |batch| parse::each::<TimestampMillisecondType>(batch, crate::java::parse_timestamp)
        }

        (Date32, Timestamp(..)) => |batch| {
            batch.unary::<Date32Type, TimestampMillisecondType>(|days| i64::from(days) * DAY_MS)
        },
        (Timestamp(..), Time32(_)) => |batch| {
            batch.unary::<TimestampMillisecondType, Time32MillisecondType>(|millis| {
                millis.rem_euclid(DAY_MS) as i32
            })
        },
        (Timestamp(..), Date32) => timestamp_to_date,
        _ => return None,
    };
    Some(exact(vec![from.clone()], to.clone(), body))
}

fn timestamp_to_date(batch: &Batch) -> Result<Outcome> {
    let timestamps = batch.numbers::<TimestampMillisecondType>(0)?;
    batch.map_numbers::<Date32Type>(|row| {
        let days = timestamps.at(row)?.div_euclid(DAY_MS);
        Ok(i32::try_from(days).map_err(|_| refusal(format!("day {days}"), batch.return_type))?)
    })
}

fn refusal(value: impl std::fmt::Display, to: &DataType) -> String {
    format!("cannot cast {value} to {}", sql_name(to))
}

fn text_refusal(text: &str, to: &DataType) -> Miss {
    refusal(format_args!("'{text:.QUOTED_CHARS$}'"), to).into()
}

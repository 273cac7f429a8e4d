//! ksqlDB's types, as Arrow types.
//!
//! | SQL | Arrow |
//! |---|---|
//! | BOOLEAN, INT, BIGINT, DOUBLE | `Boolean`, `Int32`, `Int64`, `Float64` |
//! | DECIMAL | `Decimal128` up to 38 digits, `Decimal256` up to 76 |
//! | STRING, BYTES | `Utf8`, `Binary` |
//! | DATE, TIME, TIMESTAMP | `Date32`, [`TIME`], [`TIMESTAMP`] |
//! | ARRAY, MAP, STRUCT | `List`, `Map`, `Struct`, as built by [`array()`], [`map`] and [`structure`] |
//! | the literal NULL | `Null` |
//!
//! Each SQL type has one Arrow form, so `==` compares SQL types.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, TimeUnit};
use itertools::Itertools;

/// Milliseconds since midnight.
pub const TIME: DataType = DataType::Time32(TimeUnit::Millisecond);

/// Milliseconds since the epoch, with no zone.
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Millisecond, None);

/// The most digits that a DECIMAL holds.
pub const MAX_PRECISION: u8 = arrow::datatypes::DECIMAL256_MAX_PRECISION;

/// `DECIMAL(precision, scale)`. The caller keeps `precision` within [`MAX_PRECISION`].
pub fn decimal(precision: u8, scale: i8) -> DataType {
    if precision <= DECIMAL128_MAX_PRECISION {
        DataType::Decimal128(precision, scale)
    } else {
        DataType::Decimal256(precision, scale)
    }
}

/// `ARRAY<element>`.
pub fn array(element: DataType) -> DataType {
    DataType::new_list(element, true)
}

/// `MAP<key, value>`. Arrow allows no NULL key.
pub fn map(key: DataType, value: DataType) -> DataType {
    let entry = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
}

/// `STRUCT<name type, …>`.
pub fn structure<N: Into<String>>(fields: impl IntoIterator<Item = (N, DataType)>) -> DataType {
    DataType::Struct(fields.into_iter().map(|(name, of)| Field::new(name, of, true)).collect())
}

/// The element type of an ARRAY.
pub fn element_type(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::List(element) => Some(element.data_type()),
        _ => None,
    }
}

/// The key and value types of a MAP.
pub fn entry_types(data_type: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entries, _) = data_type else { return None };
    let DataType::Struct(entry) = entries.data_type() else { return None };
    entry.iter().map(|field| field.data_type()).collect_tuple()
}

/// The precision and scale of a DECIMAL, or of the one that INT or BIGINT widens to.
pub fn precision_and_scale(data_type: &DataType) -> Option<(u8, i8)> {
    match data_type {
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 => Some((19, 0)),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Some((*precision, *scale))
        }
        _ => None,
    }
}

/// The type as SQL spells it, such as `MAP<STRING, DECIMAL(4, 2)>`.
pub fn sql_name(data_type: &DataType) -> String {
    if let Some((key, value)) = entry_types(data_type) {
        return format!("MAP<{}, {}>", sql_name(key), sql_name(value));
    }
    match data_type {
        DataType::Null => "NULL".into(),
        DataType::Boolean => "BOOLEAN".into(),
        DataType::Int32 => "INTEGER".into(),
        DataType::Int64 => "BIGINT".into(),
        DataType::Float64 => "DOUBLE".into(),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            format!("DECIMAL({precision}, {scale})")
        }
        DataType::Utf8 => "STRING".into(),
        DataType::Binary => "BYTES".into(),
        DataType::Date32 => "DATE".into(),
        DataType::Time32(_) => "TIME".into(),
        DataType::Timestamp(..) => "TIMESTAMP".into(),
        DataType::List(element) => format!("ARRAY<{}>", sql_name(element.data_type())),
        DataType::Struct(fields) => {
            let mut fields = fields
                .iter()
                .map(|field| format!("{} {}", field.name(), sql_name(field.data_type())));
            format!("STRUCT<{}>", fields.join(", "))
        }
        other => other.to_string(),
    }
}

/// The narrowest type that both `a` and `b` widen to.
///
/// Numbers widen along INT, BIGINT, DECIMAL, DOUBLE, and NULL to anything. Arrays and maps widen
/// by their contents, and so do structs with the same field names in the same order.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Float64, Int32, Int64, List, Map, Null, Struct};
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        (Int32, Int64) | (Int64, Int32) => Some(Int64),
        (Float64, other) | (other, Float64) => precision_and_scale(other).map(|_| Float64),
        (List(a), List(b)) => common_type(a.data_type(), b.data_type()).map(array),
        (Map(..), Map(..)) => {
            let (a, b) = (entry_types(a)?, entry_types(b)?);
            Some(map(common_type(a.0, b.0)?, common_type(a.1, b.1)?))
        }
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let fields = a.iter().zip(b).map(|(a, b)| {
                let common = common_type(a.data_type(), b.data_type())?;
                (a.name() == b.name()).then_some((a.name(), common))
            });
            fields.collect::<Option<Vec<_>>>().map(structure)
        }
        _ => {
            let (a, b) = (precision_and_scale(a)?, precision_and_scale(b)?);
            let whole_digits = |(precision, scale)| i16::from(precision) - i16::from(scale);
            decimal_holding(whole_digits(a).max(whole_digits(b)), a.1.max(b.1))
        }
    }
}

fn decimal_holding(whole_digits: i16, scale: i8) -> Option<DataType> {
    let precision = u8::try_from(whole_digits + i16::from(scale)).ok()?;
    (precision <= MAX_PRECISION).then(|| decimal(precision, scale))
}

/// The SQL type that holds values of any Arrow type; `None` for intervals, durations and unions.
///
/// Times finer than a millisecond lose their extra digits.
pub fn canonical(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match data_type {
        Null | Boolean => data_type.clone(),
        Int8 | Int16 | Int32 | UInt8 | UInt16 => Int32,
        Int64 | UInt32 => Int64,
        UInt64 => decimal(20, 0),
        Float16 | Float32 | Float64 => Float64,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            decimal_holding(i16::from(*precision) - i16::from(*scale), (*scale).max(0))?
        }
        Utf8 | LargeUtf8 | Utf8View => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date32 | Date64 => Date32,
        Time32(_) | Time64(_) => TIME,
        Timestamp(..) => TIMESTAMP,
        List(element)
        | LargeList(element)
        | ListView(element)
        | LargeListView(element)
        | FixedSizeList(element, _) => array(canonical(element.data_type())?),
        Map(..) => {
            let (key, value) = entry_types(data_type)?;
            map(canonical(key)?, canonical(value)?)
        }
        Struct(fields) => {
            let fields =
                fields.iter().map(|field| Some((field.name(), canonical(field.data_type())?)));
            structure(fields.collect::<Option<Vec<_>>>()?)
        }
        Dictionary(_, values) => canonical(values)?,
        RunEndEncoded(_, values) => canonical(values.data_type())?,
        Duration(_) | Interval(_) | Union(..) => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use DataType::*;

    #[test]
    fn numbers_widen_without_losing_digits() {
        assert_eq!(common_type(&Int32, &Int64), Some(Int64));
        assert_eq!(common_type(&Int64, &decimal(3, 2)), Some(decimal(21, 2)));
        assert_eq!(common_type(&decimal(38, 0), &decimal(3, 2)), Some(Decimal256(40, 2)));
        assert_eq!(common_type(&decimal(76, 0), &decimal(3, 2)), None);
        assert_eq!(common_type(&array(Null), &array(Float64)), Some(array(Float64)));
        assert_eq!(common_type(&Utf8, &Float64), None);
    }

    #[test]
    fn foreign_arrow_types_have_one_sql_type() {
        let tags = DataType::new_large_list(Dictionary(Int8.into(), Utf8View.into()), false);
        assert_eq!(canonical(&tags), Some(array(Utf8)));
        assert_eq!(canonical(&Decimal64(5, -2)), Some(decimal(7, 0)));
        assert_eq!(canonical(&Duration(TimeUnit::Second)), None);
    }
}

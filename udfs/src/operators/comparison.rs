//! Comparisons. Their result is never NULL.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::datatypes::{DataType, Float64Type};
use datafusion_common::Result;

use crate::Call;
use crate::kernel::overload::exact;
use crate::kernel::{Batch, Identities};
use crate::types::{TIMESTAMP, common_type};

/// A comparison operator. With a NULL or a NaN, all but the last two are false.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// `=`
    Equal,
    /// `<>`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
    /// `IS DISTINCT FROM`, for which NULL and NaN are values like any other.
    DistinctFrom,
    /// `IS NOT DISTINCT FROM`
    NotDistinctFrom,
}

impl Comparison {
    /// As SQL writes it.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::DistinctFrom => "IS DISTINCT FROM",
            Self::NotDistinctFrom => "IS NOT DISTINCT FROM",
        }
    }

    /// Whether it can be true of a NULL.
    pub fn sees_nulls(self) -> bool {
        matches!(self, Self::DistinctFrom | Self::NotDistinctFrom)
    }

    /// The call for operands of these types, if they can be compared so.
    ///
    /// Numbers compare with numbers, a DATE with a TIMESTAMP, and a STRING with any kind of time.
    /// BOOLEANs, ARRAYs, MAPs and STRUCTs have equality but no order.
    pub fn bind(self, left: &DataType, right: &DataType) -> Option<Call> {
        use DataType::{Boolean, Date32, Int32, Null, Timestamp, Utf8};
        let common = match (left, right) {
            (Null, Null) => Int32,
            (Date32, Timestamp(..)) | (Timestamp(..), Date32) => TIMESTAMP,
            (Utf8, time) | (time, Utf8) if time.is_temporal() => time.clone(),
            _ => common_type(left, right)?,
        };
        if self.is_ordering() && (common == Boolean || common.is_nested()) {
            return None;
        }
        Some(exact(vec![common; 2], Boolean, move |batch| {
            Ok((Arc::new(BooleanArray::new(self.of_rows(batch)?, None)) as ArrayRef).into())
        }))
    }

    fn is_ordering(self) -> bool {
        !self.sees_nulls() && !matches!(self, Self::Equal | Self::NotEqual)
    }

    fn of_rows(self, batch: &Batch) -> Result<BooleanBuffer> {
        let holds = self.of_values(batch)?;
        let nulls = [batch.nulls(0)?, batch.nulls(1)?];
        if nulls.iter().all(Option::is_none) {
            return Ok(holds);
        }
        let [a, b] = nulls.map(|nulls| match nulls {
            Some(nulls) => nulls.into_inner(),
            None => BooleanBuffer::new_set(batch.rows),
        });
        let holds = &holds & &(&a & &b);
        Ok(match self {
            Self::DistinctFrom => &holds | &(&a ^ &b),
            Self::NotDistinctFrom => &holds | &!&(&a | &b),
            _ => holds,
        })
    }

    /// Meaningless where either side is NULL.
    fn of_values(self, batch: &Batch) -> Result<BooleanBuffer> {
        let (a, b, rows) = (batch.argument(0)?, batch.argument(1)?, batch.rows);
        let is_ascii = |texts: &ArrayRef| texts.as_string::<i32>().is_ascii();
        Ok(match a.array.data_type() {
            // Arrow's kernels order NaN, and tell -0.0 from 0.0.
            DataType::Float64 => {
                let [x, y] =
                    [a, b].map(|side| &side.array.as_primitive::<Float64Type>().values()[..]);
                self.of_pairs(rows, |row| (x[a.index(row)], y[b.index(row)]))
            }
            // Java orders UTF-16 units. UTF-8 bytes agree with them if either side is ASCII.
            DataType::Utf8 if self.is_ordering() && !is_ascii(&b.array) && !is_ascii(&a.array) => {
                let [x, y] = [a, b].map(|side| side.array.as_string::<i32>());
                self.of_pairs(rows, |row| {
                    let (x, y) = (x.value(a.index(row)), y.value(b.index(row)));
                    (x.encode_utf16().cmp(y.encode_utf16()), Ordering::Equal)
                })
            }
            // Java's bytes are signed.
            DataType::Binary if self.is_ordering() => {
                let [x, y] = [a, b].map(|side| side.array.as_binary::<i32>());
                self.of_pairs(rows, |row| {
                    let pair = [x.value(a.index(row)), y.value(b.index(row))];
                    let [x, y] = pair.map(|bytes| bytes.iter().map(|byte| byte.cast_signed()));
                    (x.cmp(y), Ordering::Equal)
                })
            }
            nested if nested.is_nested() => {
                let (x, y) = (Identities::try_new(&a.array)?, Identities::try_new(&b.array)?);
                self.of_pairs(rows, |row| (x.get(a.index(row)), y.get(b.index(row))))
            }
            _ => {
                let kernel = match self {
                    Self::Equal | Self::NotDistinctFrom => cmp::eq,
                    Self::NotEqual | Self::DistinctFrom => cmp::neq,
                    Self::Less => cmp::lt,
                    Self::LessOrEqual => cmp::lt_eq,
                    Self::Greater => cmp::gt,
                    Self::GreaterOrEqual => cmp::gt_eq,
                };
                let holds = if a.is_constant() && b.is_constant() {
                    kernel(&batch.expanded(0)?, b)
                } else {
                    kernel(a, b)
                };
                holds?.into_parts().0
            }
        })
    }

    fn of_pairs<T: PartialOrd>(self, rows: usize, pair: impl Fn(usize) -> (T, T)) -> BooleanBuffer {
        fn each<T>(
            rows: usize,
            pair: impl Fn(usize) -> (T, T),
            test: impl Fn(&T, &T) -> bool,
        ) -> BooleanBuffer {
            BooleanBuffer::collect_bool(rows, |row| {
                let (a, b) = pair(row);
                test(&a, &b)
            })
        }
        let is_nan = |value: &T| value.partial_cmp(value).is_none();
        let same = |a: &T, b: &T| a == b || (is_nan(a) && is_nan(b));
        match self {
            Self::Equal => each(rows, pair, T::eq),
            Self::NotEqual => {
                each(rows, pair, |a, b| a.partial_cmp(b).is_some_and(Ordering::is_ne))
            }
            Self::Less => each(rows, pair, T::lt),
            Self::LessOrEqual => each(rows, pair, T::le),
            Self::Greater => each(rows, pair, T::gt),
            Self::GreaterOrEqual => each(rows, pair, T::ge),
            Self::DistinctFrom => !&each(rows, pair, same),
            Self::NotDistinctFrom => each(rows, pair, same),
        }
    }
}

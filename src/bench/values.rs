//! Random values of any SQL type.

use std::fmt::Write;
use std::num::NonZeroU32;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, Int64Array, ListArray, MapArray, StringBuilder, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use itertools::Itertools;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::error::{Error, Result};

const ARRAY_LENGTH: usize = 3;

pub(super) struct Values<'a> {
    pub random: &'a mut SmallRng,
    pub distinct: NonZeroU32,
}

impl Values<'_> {
    /// Columns of one type draw from the same values, so that joins on them find partners.
    pub fn array(&mut self, data_type: &DataType, rows: usize) -> Result<ArrayRef> {
        Ok(match data_type {
            DataType::Boolean => cast(&self.numbers(rows, 2), data_type)?,
            DataType::Float64 => {
                let hundredths = self.numbers(rows, i64::MAX);
                let values: Float64Array = hundredths.unary(|number| number as f64 / 100.0);
                Arc::new(values)
            }
            // Fractions of one fit any precision, and leave room for sums.
            DataType::Decimal128(..) | DataType::Decimal256(..) => {
                let fractions: Float64Array = self.numbers(rows, 90).unary(|it| it as f64 / 100.0);
                cast(&fractions, data_type)?
            }
            DataType::Utf8 | DataType::Binary => {
                let mut texts = StringBuilder::with_capacity(rows, rows * 12);
                for number in self.numbers(rows, i64::MAX).values() {
                    write!(texts, "value-{number}").map_err(|it| Error::Failed(it.to_string()))?;
                    texts.append_value("");
                }
                cast(&texts.finish(), data_type)?
            }
            DataType::Int32 | DataType::Date32 | DataType::Time32(_) => {
                // No more than the milliseconds of a day, so that each is a valid TIME.
                cast(&cast(&self.numbers(rows, 86_400_000), &DataType::Int32)?, data_type)?
            }
            DataType::List(element) => {
                let elements = self.array(element.data_type(), rows * ARRAY_LENGTH)?;
                let offsets = OffsetBuffer::from_repeated_length(ARRAY_LENGTH, rows);
                Arc::new(ListArray::try_new(element.clone(), offsets, elements, None)?)
            }
            // One entry, so that no key repeats.
            DataType::Map(entry, sorted) => {
                let entries = self.array(entry.data_type(), rows)?.to_data().into();
                let offsets = OffsetBuffer::from_repeated_length(1, rows);
                Arc::new(MapArray::try_new(entry.clone(), offsets, entries, None, *sorted)?)
            }
            DataType::Struct(fields) => {
                let arrays = fields.iter().map(|field| self.array(field.data_type(), rows));
                let arrays = arrays.try_collect()?;
                Arc::new(StructArray::try_new_with_length(fields.clone(), arrays, None, rows)?)
            }
            _ => cast(&self.numbers(rows, i64::MAX), data_type)?,
        })
    }

    fn numbers(&mut self, rows: usize, at_most_distinct: i64) -> Int64Array {
        let end = at_most_distinct.min(self.distinct.get().into());
        Int64Array::from_iter_values((0..rows).map(|_| self.random.random_range(0..end)))
    }
}

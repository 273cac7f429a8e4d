//! A call's arguments for one batch, and results of fixed width.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayAccessor, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, BooleanArray,
    BooleanBufferBuilder, NullBufferBuilder, PrimitiveArray, StringArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion_common::{Result, internal_datafusion_err};
use datafusion_expr::ColumnarValue;

use super::compiled::Cache;
use crate::java::DateTimeError;
use crate::{Failure, Outcome};

/// Why a row has no value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Miss {
    /// The result is NULL, and nothing is wrong.
    Null,
    /// ksqlDB would throw.
    Failed(String),
}

/// The result for one row.
pub(crate) type Row<T> = Result<T, Miss>;

impl From<String> for Miss {
    fn from(message: String) -> Self {
        Self::Failed(message)
    }
}

impl From<&str> for Miss {
    fn from(message: &str) -> Self {
        Self::Failed(message.to_owned())
    }
}

impl From<DateTimeError> for Miss {
    fn from(error: DateTimeError) -> Self {
        Self::Failed(error.0)
    }
}

impl From<std::fmt::Error> for Miss {
    fn from(error: std::fmt::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// An argument that is a column or a constant, read alike.
pub(crate) struct Column<A> {
    pub array: A,
    /// Turns a row into an index: all ones for a column, zero for a constant.
    mask: usize,
}

impl<A> Column<A> {
    pub fn index(&self, row: usize) -> usize {
        row & self.mask
    }

    pub fn is_constant(&self) -> bool {
        self.mask == 0
    }

    pub(super) fn with<B>(&self, array: B) -> Column<B> {
        Column { array, mask: self.mask }
    }
}

impl<A> Column<A>
where
    for<'a> &'a A: ArrayAccessor,
{
    #[inline]
    pub fn get(&self, row: usize) -> Option<<&A as ArrayAccessor>::Item> {
        let (array, index) = (&self.array, self.index(row));
        Array::is_valid(&array, index).then(|| ArrayAccessor::value(&array, index))
    }

    /// The row's value, for a function whose result is NULL if this argument is.
    #[inline]
    pub fn at(&self, row: usize) -> Row<<&A as ArrayAccessor>::Item> {
        self.get(row).ok_or(Miss::Null)
    }
}

impl arrow::array::Datum for Column<ArrayRef> {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.is_constant())
    }
}

/// The arguments of a call, for one batch of rows.
pub(crate) struct Batch<'a> {
    pub arguments: Vec<Column<ArrayRef>>,
    pub rows: usize,
    pub return_type: &'a DataType,
    pub(super) cache: &'a Cache,
}

impl<'a> Batch<'a> {
    pub(super) fn try_new<'v>(
        values: impl Iterator<Item = &'v ColumnarValue>,
        rows: usize,
        return_type: &'a DataType,
        cache: &'a Cache,
    ) -> Result<Self> {
        let arguments = values.map(|value| match value {
            ColumnarValue::Array(array) => Ok(Column { array: array.clone(), mask: usize::MAX }),
            ColumnarValue::Scalar(scalar) => Ok(Column { array: scalar.to_array()?, mask: 0 }),
        });
        Ok(Self { arguments: arguments.collect::<Result<_>>()?, rows, return_type, cache })
    }

    pub fn argument(&self, index: usize) -> Result<&Column<ArrayRef>> {
        self.arguments
            .get(index)
            .ok_or_else(|| internal_datafusion_err!("argument {index} is missing"))
    }

    pub fn column<A: Array + Clone + 'static>(&self, index: usize) -> Result<Column<A>> {
        let argument = self.argument(index)?;
        let array = argument.array.as_any().downcast_ref::<A>().ok_or_else(|| {
            internal_datafusion_err!(
                "argument {index} was not cast from {}",
                argument.array.data_type()
            )
        })?;
        Ok(argument.with(array.clone()))
    }

    pub fn numbers<T: ArrowPrimitiveType>(
        &self,
        index: usize,
    ) -> Result<Column<PrimitiveArray<T>>> {
        self.column(index)
    }

    pub fn strings(&self, index: usize) -> Result<Column<StringArray>> {
        self.column(index)
    }

    /// A BYTES argument, or the UTF-8 of a STRING.
    pub fn bytes(&self, index: usize) -> Result<Column<BinaryArray>> {
        let argument = self.argument(index)?;
        match argument.array.as_string_opt::<i32>() {
            Some(strings) => Ok(argument.with(strings.clone().into())),
            None => self.column(index),
        }
    }

    /// An argument with a value for each row, even if it is a constant.
    pub fn expanded(&self, index: usize) -> Result<ArrayRef> {
        let argument = self.argument(index)?;
        if !argument.is_constant() {
            return Ok(argument.array.clone());
        }
        let first = arrow::array::UInt32Array::from_value(0, self.rows);
        Ok(arrow::compute::take(&argument.array, &first, None)?)
    }

    /// The rows in which an argument is NULL, if there are any.
    pub fn nulls(&self, index: usize) -> Result<Option<NullBuffer>> {
        let argument = self.argument(index)?;
        let nulls = argument.array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(if argument.is_constant() {
            nulls.map(|_| NullBuffer::new_null(self.rows))
        } else {
            nulls
        })
    }

    /// Applies a function that cannot fail to every value of the first argument.
    pub fn unary<T: ArrowPrimitiveType, U: ArrowPrimitiveType>(
        &self,
        compute: impl Fn(T::Native) -> U::Native,
    ) -> Result<Outcome> {
        let input = self.expanded(0)?;
        let input = datafusion_common::cast::as_primitive_array::<T>(&input)?;
        let values = input.unary::<_, U>(compute).with_data_type(self.return_type.clone());
        Ok(Outcome { values: Arc::new(values), failures: Vec::new() })
    }

    pub fn map_numbers<T: ArrowPrimitiveType>(
        &self,
        mut compute: impl FnMut(usize) -> Row<T::Native>,
    ) -> Result<Outcome> {
        let mut misses = Misses::new(self.rows);
        let values = (0..self.rows)
            .map(|row| misses.record(row, compute(row)).unwrap_or_default())
            .collect();
        let (nulls, failures) = misses.finish();
        let mut values = PrimitiveArray::<T>::try_new(values, nulls)?;
        // A DECIMAL's precision and scale are not part of `T`.
        if PrimitiveArray::<T>::is_compatible(self.return_type) {
            values = values.with_data_type(self.return_type.clone());
        }
        Ok(Outcome { values: Arc::new(values), failures })
    }

    pub fn map_booleans(&self, mut compute: impl FnMut(usize) -> Row<bool>) -> Result<Outcome> {
        let mut misses = Misses::new(self.rows);
        let mut values = BooleanBufferBuilder::new(self.rows);
        for row in 0..self.rows {
            values.append(misses.record(row, compute(row)).unwrap_or_default());
        }
        let (nulls, failures) = misses.finish();
        Ok(Outcome { values: Arc::new(BooleanArray::new(values.finish(), nulls)), failures })
    }

    /// Takes each row's result from the argument whose number `choose` gives.
    ///
    /// Arguments are numbered from `first`, and those from there on have the return type.
    pub fn map_choices(
        &self,
        first: usize,
        mut choose: impl FnMut(usize) -> Option<usize>,
    ) -> Result<Outcome> {
        let candidates = self.arguments.get(first..).unwrap_or_default();
        let sources: Vec<_> = candidates.iter().map(|argument| argument.array.as_ref()).collect();
        self.map_picks(&sources, |row| {
            let chosen = choose(row)?;
            Some((chosen, candidates.get(chosen)?.index(row)))
        })
    }

    /// Takes each row's result from `sources`, by the number of an array and an index in it.
    pub fn map_picks(
        &self,
        sources: &[&dyn Array],
        mut pick: impl FnMut(usize) -> Option<(usize, usize)>,
    ) -> Result<Outcome> {
        let null = arrow::array::new_null_array(self.return_type, 1);
        let picks: Vec<_> =
            (0..self.rows).map(|row| pick(row).unwrap_or((sources.len(), 0))).collect();
        Ok(arrow::compute::interleave(&[sources, &[null.as_ref()]].concat(), &picks)?.into())
    }
}

/// The rows of a result that have no value.
pub(super) struct Misses {
    nulls: NullBufferBuilder,
    failures: Vec<Failure>,
}

impl Misses {
    pub fn new(rows: usize) -> Self {
        Self { nulls: NullBufferBuilder::new(rows), failures: Vec::new() }
    }

    #[inline]
    pub fn record<T>(&mut self, row: usize, result: Row<T>) -> Option<T> {
        self.nulls.append(result.is_ok());
        match result {
            Ok(value) => return Some(value),
            Err(Miss::Failed(message)) => self.failures.push(Failure { row, message }),
            Err(Miss::Null) => {}
        }
        None
    }

    pub fn finish(mut self) -> (Option<NullBuffer>, Vec<Failure>) {
        (self.nulls.finish(), self.failures)
    }
}

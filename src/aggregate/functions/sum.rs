//! SUM, SUM_LIST and AVG.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, i256};
use rowtime_udfs::types::{self, MAX_PRECISION, sql_name};

use super::total::{Addend, Averaged};
use crate::aggregate::definition::{Bound, Definition, Refusal, only};
use crate::aggregate::encoding::{number_array, numbers};
use crate::aggregate::fold::Fold;
use crate::error::{Error, Result};

pub(super) const FUNCTIONS: &[Definition] = &[
    Definition {
        name: "SUM",
        syntax: "SUM(INTEGER | BIGINT | DOUBLE | DECIMAL)",
        description: "The sum of the values that are not NULL, in the argument's type, or 0 if \
            there are none. A result that does not fit that type stops the run.",
        example: "SUM(x) over 1, NULL, 2 => 3",
        overload: |arguments, _| {
            let of = only(arguments)?;
            match of {
                DataType::Int32 => Ok(sum::<i32, Single>(&of)),
                DataType::Int64 => Ok(sum::<i64, Single>(&of)),
                DataType::Float64 => Ok(sum::<f64, Single>(&of)),
                DataType::Decimal128(..) => Ok(sum::<i128, Single>(&of)),
                DataType::Decimal256(..) => Ok(sum::<i256, Single>(&of)),
                _ => Err(Refusal::NoOverload),
            }
        },
    },
    Definition {
        name: "SUM_LIST",
        syntax: "SUM_LIST(ARRAY<INTEGER | BIGINT | DOUBLE | DECIMAL>)",
        description: "Like SUM, over the elements of all the arrays.",
        example: "SUM_LIST(x) over ARRAY[1, 2], ARRAY[4] => 7",
        overload: |arguments, _| {
            let list = only(arguments)?;
            let of = types::element_type(&list).ok_or(Refusal::NoOverload)?.clone();
            match of {
                DataType::Int32 => Ok(sum::<i32, Elements>(&of)),
                DataType::Int64 => Ok(sum::<i64, Elements>(&of)),
                DataType::Float64 => Ok(sum::<f64, Elements>(&of)),
                DataType::Decimal128(..) => Ok(sum::<i128, Elements>(&of)),
                DataType::Decimal256(..) => Ok(sum::<i256, Elements>(&of)),
                _ => Err(Refusal::NoOverload),
            }
        },
    },
    Definition {
        name: "AVG",
        syntax: "AVG(INTEGER | BIGINT | DOUBLE | DECIMAL)",
        description: "The mean of the values that are not NULL, as a DOUBLE, or 0.0 if there are \
            none. Integers are added exactly, however large their sum.",
        example: "AVG(x) over 1, NULL, 2 => 1.5",
        overload: |arguments, _| match only(arguments)? {
            DataType::Int32 => Ok(Bound::new(Mean::<i32>(PhantomData), [DataType::Int32])),
            DataType::Int64 => Ok(Bound::new(Mean::<i64>(PhantomData), [DataType::Int64])),
            of if of.is_numeric() => Ok(Bound::new(Mean::<f64>(PhantomData), [DataType::Float64])),
            _ => Err(Refusal::NoOverload),
        },
    },
];

/// What a row adds to a sum.
trait Terms: Clone + fmt::Debug + Send + Sync + 'static {
    type Input<N: Addend>;

    const FUNCTION: &str;

    fn read<N: Addend>(column: &dyn Array) -> Self::Input<N>;

    fn term<N: Addend>(input: &Self::Input<N>, row: usize) -> N::Total;

    /// The type of a column that holds numbers of type `number`.
    fn column_type(number: DataType) -> DataType;
}

#[derive(Debug, Clone)]
struct Single;

impl Terms for Single {
    type Input<N: Addend> = ScalarBuffer<N>;

    const FUNCTION: &str = "SUM";

    fn read<N: Addend>(column: &dyn Array) -> ScalarBuffer<N> {
        numbers(column)
    }

    fn term<N: Addend>(input: &ScalarBuffer<N>, row: usize) -> N::Total {
        input[row].widen()
    }

    fn column_type(number: DataType) -> DataType {
        number
    }
}

#[derive(Debug, Clone)]
struct Elements;

impl Terms for Elements {
    type Input<N: Addend> = (ListArray, ScalarBuffer<N>);

    const FUNCTION: &str = "SUM_LIST";

    fn read<N: Addend>(column: &dyn Array) -> Self::Input<N> {
        let lists: &ListArray = column.as_list();
        (lists.clone(), numbers(lists.values()))
    }

    fn term<N: Addend>((lists, elements): &Self::Input<N>, row: usize) -> N::Total {
        let (offsets, nulls) = (lists.value_offsets(), lists.values().nulls());
        let mut total = N::Total::default();
        for at in offsets[row] as usize..offsets[row + 1] as usize {
            if nulls.is_none_or(|nulls| nulls.is_valid(at)) {
                total += elements[at].widen();
            }
        }
        total
    }

    fn column_type(number: DataType) -> DataType {
        types::array(number)
    }
}

#[derive(Debug, Clone)]
struct Sum<N, T> {
    data_type: DataType,
    /// For a DECIMAL: as many nines as its precision.
    largest: i256,
    adds: PhantomData<(N, T)>,
}

fn sum<N: Addend, T: Terms>(data_type: &DataType) -> Bound {
    let digits = types::precision_and_scale(data_type).map_or(0, |(precision, _)| precision);
    let largest = i256::from(10).wrapping_pow(digits.into()) - i256::ONE;
    let sum = Sum::<N, T> { data_type: data_type.clone(), largest, adds: PhantomData };
    Bound::new(sum, [T::column_type(data_type.clone())])
}

/// The next type to try when a sum does not fit `data_type`.
fn wider(data_type: &DataType) -> DataType {
    match types::precision_and_scale(data_type) {
        _ if *data_type == DataType::Int32 => DataType::Int64,
        Some((..38, scale)) => types::decimal(38, scale),
        Some((..MAX_PRECISION, scale)) => types::decimal(MAX_PRECISION, scale),
        _ => DataType::Float64,
    }
}

impl<N: Addend, T: Terms> Fold for Sum<N, T> {
    type Input = T::Input<N>;
    type State = N::Total;
    type Value = Option<N>;

    const CAN_UNDO: bool = true;

    fn return_type(&self) -> DataType {
        self.data_type.clone()
    }

    fn merges_exactly(&self) -> bool {
        N::EXACT
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Self::Input> {
        Ok(T::read(&arguments[0]))
    }

    fn add(&mut self, total: &mut N::Total, input: &Self::Input, row: usize) {
        *total += T::term(input, row);
    }

    fn undo(&self, total: &mut N::Total, input: &Self::Input, row: usize) {
        *total -= T::term(input, row);
    }

    fn merge(&self, into: &mut N::Total, from: &N::Total) {
        *into += *from;
    }

    fn value(&self, total: &N::Total) -> Option<N> {
        N::narrow(*total, self.largest)
    }

    fn array(&self, sums: Vec<Option<N>>) -> Result<ArrayRef> {
        if sums.iter().any(Option::is_none) {
            return Err(Error::Failed(format!(
                "a {0} does not fit its type, {1}; write {0}(CAST(… AS {2}))",
                T::FUNCTION,
                sql_name(&self.data_type),
                sql_name(&T::column_type(wider(&self.data_type))),
            )));
        }
        let sums = sums.iter().map(|sum| sum.unwrap_or_default()).collect();
        number_array(sums, None, &self.data_type)
    }
}

#[derive(Debug, Clone)]
struct Mean<N>(PhantomData<N>);

impl<N: Averaged> Fold for Mean<N> {
    type Input = ScalarBuffer<N>;
    type State = (N::Total, i64);
    type Value = f64;

    const CAN_UNDO: bool = true;

    fn return_type(&self) -> DataType {
        DataType::Float64
    }

    fn merges_exactly(&self) -> bool {
        N::EXACT
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Self::Input> {
        Ok(numbers(&arguments[0]))
    }

    fn add(&mut self, state: &mut Self::State, input: &Self::Input, row: usize) {
        self.merge(state, &(input[row].widen(), 1));
    }

    fn undo(&self, (total, count): &mut Self::State, input: &Self::Input, row: usize) {
        *total -= input[row].widen();
        *count -= 1;
    }

    fn merge(&self, (total, count): &mut Self::State, from: &Self::State) {
        *total += from.0;
        *count += from.1;
    }

    fn value(&self, &(total, count): &Self::State) -> f64 {
        if count == 0 { 0.0 } else { N::to_double(total) / count as f64 }
    }

    fn array(&self, means: Vec<f64>) -> Result<ArrayRef> {
        Ok(Arc::new(Float64Array::from(means)))
    }
}

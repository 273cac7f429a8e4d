//! GREATEST and LEAST.

use arrow::array::Array;
use arrow::compute::concat;
use arrow::datatypes::DataType;
use datafusion_common::Result;

use crate::kernel::overload::{variadic, widest};
use crate::kernel::{Batch, Order, java_order};
use crate::{Call, Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "GREATEST",
        family: Family::Numeric,
        syntax: "GREATEST(T, ...) for numbers, STRING, BYTES, DATE, TIME or TIMESTAMP",
        description: "The largest argument that is not NULL.",
        example: "GREATEST(3, NULL, 7) => 7",
        overload: |given| overload(given, Order::Greatest),
    },
    Function {
        name: "LEAST",
        family: Family::Numeric,
        syntax: "LEAST(T, ...) for numbers, STRING, BYTES, DATE, TIME or TIMESTAMP",
        description: "The smallest argument that is not NULL.",
        example: "LEAST('pear', NULL, 'fig') => fig",
        overload: |given| overload(given, Order::Least),
    },
];

fn overload(given: &[DataType], order: Order) -> Option<Call> {
    let common =
        given.iter().find(|given| given.is_temporal()).cloned().or_else(|| widest(given))?;
    if common.is_nested() || matches!(common, DataType::Null | DataType::Boolean) {
        return None;
    }
    variadic(given, 1, common.clone(), common, move |batch| extreme(batch, order))
}

fn extreme(batch: &Batch, order: Order) -> Result<Outcome> {
    let arrays: Vec<_> = batch.arguments.iter().map(|argument| argument.array.as_ref()).collect();
    let all = concat(&arrays)?;
    let (compare, nulls) = (java_order(&all)?, all.nulls());
    let starts =
        arrays.iter().scan(0, |end, array| Some(std::mem::replace(end, *end + array.len())));
    let arguments: Vec<_> = starts.zip(&batch.arguments).collect();
    batch.map_picks(&[&all], |row| {
        let candidates = arguments.iter().map(|(start, argument)| start + argument.index(row));
        let present = candidates.filter(|index| nulls.is_none_or(|nulls| nulls.is_valid(*index)));
        Some((0, present.min_by(|a, b| order.apply(compare(*a, *b)))?))
    })
}

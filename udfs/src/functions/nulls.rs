//! Functions that choose by NULL, and AS_VALUE.

use std::ops::RangeInclusive;

use arrow::array::Array;
use arrow::datatypes::DataType;
use datafusion_common::Result;

use crate::kernel::overload::{variadic, widest};
use crate::kernel::{Batch, Identities};
use crate::{Call, Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "AS_VALUE",
        family: Family::Nulls,
        syntax: "AS_VALUE(T)",
        description: "Its argument. In a projection it copies a key column into the value.",
        example: "AS_VALUE(7) => 7",
        overload: |given| of_one_type(given, 1..=1, |batch| Ok(batch.expanded(0)?.into())),
    },
    Function {
        name: "COALESCE",
        family: Family::Nulls,
        syntax: "COALESCE(T, ...)",
        description: "The first argument that is not NULL.",
        example: "COALESCE(NULL, 'b', 'c') => b",
        overload: |given| of_one_type(given, 1..=usize::MAX, coalesce),
    },
    Function {
        name: "IFNULL",
        family: Family::Nulls,
        syntax: "IFNULL(T [, otherwise T])",
        description: "The first argument or, if that is NULL, the second.",
        example: "IFNULL(CAST(NULL AS INT), 0) => 0",
        overload: |given| of_one_type(given, 1..=2, coalesce),
    },
    Function {
        name: "NULLIF",
        family: Family::Nulls,
        syntax: "NULLIF(T, T)",
        description: "NULL if the arguments are equal, and otherwise the first.",
        example: "NULLIF('n/a', 'n/a') => NULL",
        overload: |given| of_one_type(given, 2..=2, null_if),
    },
];

fn of_one_type(
    given: &[DataType],
    count: RangeInclusive<usize>,
    body: fn(&Batch) -> Result<Outcome>,
) -> Option<Call> {
    let common = widest(given).filter(|_| count.contains(&given.len()))?;
    variadic(given, 1, common.clone(), common, body)
}

fn coalesce(batch: &Batch) -> Result<Outcome> {
    let nulls: Vec<_> =
        batch.arguments.iter().map(|argument| argument.array.logical_nulls()).collect();
    if nulls.first().is_some_and(Option::is_none) {
        return Ok(batch.expanded(0)?.into());
    }
    batch.map_choices(0, |row| {
        let mut arguments = batch.arguments.iter().zip(&nulls);
        arguments.position(|(argument, nulls)| {
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(argument.index(row)))
        })
    })
}

fn null_if(batch: &Batch) -> Result<Outcome> {
    let (a, b) = (batch.argument(0)?, batch.argument(1)?);
    let (of_a, of_b) = (Identities::try_new(&a.array)?, Identities::try_new(&b.array)?);
    batch.map_choices(0, |row| (of_a.get(a.index(row)) != of_b.get(b.index(row))).then_some(0))
}

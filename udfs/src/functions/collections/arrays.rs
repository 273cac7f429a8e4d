//! Functions that measure, search, cut and order one array.

use std::fmt::Write;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, Boolean, Float64, Int32, Utf8};
use arrow::datatypes::{Float64Type, Int32Type};
use datafusion_common::Result;

use crate::java::JavaDouble;
use crate::kernel::overload::{element, fixed, with_defaults};
use crate::kernel::{Batch, Identities, Miss, Order, java_order};
use crate::types::{array, common_type};
use crate::{Call, Family, Function, Outcome};

const DIRECTIONS: &[(&str, Order)] = &[
    ("ASC", Order::Least),
    ("ASCENDING", Order::Least),
    ("DESC", Order::Greatest),
    ("DESCENDING", Order::Greatest),
];

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "ARRAY_CONTAINS",
        family: Family::Collections,
        syntax: "ARRAY_CONTAINS(ARRAY<T>, T)",
        description: "Whether the array holds the value, which may be NULL. False for a NULL \
            array.",
        example: "ARRAY_CONTAINS(ARRAY[1, 2], 2) => true",
        overload: |given| {
            let of = searched(given)?;
            fixed(given, &[array(of.clone()), of], Boolean, contains)
        },
    },
    Function {
        name: "ARRAY_JOIN",
        family: Family::Collections,
        syntax: "ARRAY_JOIN(ARRAY<T> [, delimiter STRING]) where T is not nested",
        description: "The elements as text, with the delimiter (by default a comma) between \
            them. A NULL element is written `null`, and a NULL delimiter is empty.",
        example: "ARRAY_JOIN(ARRAY[1, 2, 3], '-') => 1-2-3",
        overload: |given| {
            with_defaults(given, &[array(flat_element(given)?)], &[",".into()], Utf8, join)
        },
    },
    Function {
        name: "ARRAY_LENGTH",
        family: Family::Collections,
        syntax: "ARRAY_LENGTH(ARRAY<T>)",
        description: "The number of elements.",
        example: "ARRAY_LENGTH(ARRAY['a', 'b']) => 2",
        overload: |given| fixed(given, &[first_array(given)?], Int32, length),
    },
    Function {
        name: "ARRAY_MAX",
        family: Family::Collections,
        syntax: "ARRAY_MAX(ARRAY<T>) where T is not nested",
        description: "The largest element that is not NULL, or NULL if there is none.",
        example: "ARRAY_MAX(ARRAY[4, NULL, 9]) => 9",
        overload: |given| extreme(given, Order::Greatest),
    },
    Function {
        name: "ARRAY_MIN",
        family: Family::Collections,
        syntax: "ARRAY_MIN(ARRAY<T>) where T is not nested",
        description: "The smallest element that is not NULL, or NULL if there is none.",
        example: "ARRAY_MIN(ARRAY[4, NULL, 9]) => 4",
        overload: |given| extreme(given, Order::Least),
    },
    Function {
        name: "ARRAY_REMOVE",
        family: Family::Collections,
        syntax: "ARRAY_REMOVE(ARRAY<T>, T)",
        description: "The array without the elements that equal the value, which may be NULL.",
        example: "ARRAY_REMOVE(ARRAY[1, 2, 1], 1) => [2]",
        overload: |given| {
            let of = searched(given)?;
            fixed(given, &[array(of.clone()), of.clone()], array(of), remove)
        },
    },
    Function {
        name: "ARRAY_SORT",
        family: Family::Collections,
        syntax: "ARRAY_SORT(ARRAY<T> [, direction STRING]) where T is not nested",
        description: "The elements in order: `'ASC'` (the default) or `'DESC'`. NULLs come last \
            either way.",
        example: "ARRAY_SORT(ARRAY[2, NULL, 5], 'DESC') => [5, 2, null]",
        overload: |given| {
            let of = array(flat_element(given)?);
            with_defaults(given, std::slice::from_ref(&of), &["ASC".into()], of.clone(), sort)
        },
    },
    Function {
        name: "SLICE",
        family: Family::Collections,
        syntax: "SLICE(ARRAY<T>, from INT, to INT)",
        description: "The elements at positions `from` to `to`, counting from 1 and including \
            both. A NULL bound is that end of the array; a bound outside the array \
            gives NULL.",
        example: "SLICE(ARRAY[10, 20, 30, 40], 2, 3) => [20, 30]",
        overload: |given| {
            fixed(given, &[first_array(given)?, Int32, Int32], first_array(given)?, slice)
        },
    },
];

fn first_array(given: &[DataType]) -> Option<DataType> {
    element(given.first()?).cloned().map(array)
}

fn flat_element(given: &[DataType]) -> Option<DataType> {
    element(given.first()?).filter(|element| !element.is_nested()).cloned()
}

/// The type in which an array's elements are compared with the second argument.
fn searched(given: &[DataType]) -> Option<DataType> {
    common_type(element(given.first()?)?, given.get(1)?)
}

fn contains(batch: &Batch) -> Result<Outcome> {
    let (lists, wanted) = (batch.lists(0)?, batch.argument(1)?);
    let (elements, values) =
        (Identities::try_new(&lists.values)?, Identities::try_new(&wanted.array)?);
    batch.map_booleans(|row| {
        let wanted = values.get(wanted.index(row));
        Ok(lists.at(row).unwrap_or_default().any(|index| elements.get(index) == wanted))
    })
}

fn remove(batch: &Batch) -> Result<Outcome> {
    let (lists, victims) = (batch.lists(0)?, batch.argument(1)?);
    let (elements, values) =
        (Identities::try_new(&lists.values)?, Identities::try_new(&victims.array)?);
    batch.map_elements(&[&lists.values], |row, picks| {
        let victim = values.get(victims.index(row));
        picks.extend(
            lists.at(row)?.filter(|index| elements.get(*index) != victim).map(|index| (0, index)),
        );
        Ok(())
    })
}

fn join(batch: &Batch) -> Result<Outcome> {
    let (lists, delimiters) = (batch.lists(0)?, batch.strings(1)?);
    // Arrow writes every type but DOUBLE as Java does.
    let elements = if *lists.values.data_type() == Float64 {
        lists.values.clone()
    } else {
        cast(&lists.values, &Utf8)?
    };
    let (texts, doubles) =
        (elements.as_string_opt::<i32>(), elements.as_primitive_opt::<Float64Type>());
    batch.map_strings(|row, out| {
        for (position, index) in lists.at(row)?.enumerate() {
            if position > 0 {
                out.push_str(delimiters.get(row).unwrap_or_default());
            }
            match (texts, doubles) {
                (Some(texts), _) if texts.is_valid(index) => out.push_str(texts.value(index)),
                (_, Some(doubles)) if doubles.is_valid(index) => {
                    write!(out, "{}", JavaDouble(doubles.value(index)))?
                }
                _ => out.push_str("null"),
            }
        }
        Ok(())
    })
}

fn length(batch: &Batch) -> Result<Outcome> {
    let lists = batch.lists(0)?;
    batch.map_numbers::<Int32Type>(|row| Ok(lists.at(row)?.len() as i32))
}

fn extreme(given: &[DataType], order: Order) -> Option<Call> {
    fixed(given, &[first_array(given)?], flat_element(given)?, move |batch| {
        let lists = batch.lists(0)?;
        let (compare, nulls) = (java_order(&lists.values)?, lists.values.logical_nulls());
        batch.map_picks(&[&lists.values], |row| {
            let present = lists
                .at(row)
                .ok()?
                .filter(|index| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*index)));
            Some((0, present.min_by(|a, b| order.apply(compare(*a, *b)))?))
        })
    })
}

fn sort(batch: &Batch) -> Result<Outcome> {
    let (lists, directions) = (batch.lists(0)?, batch.option(1, DIRECTIONS)?);
    let (compare, nulls) = (java_order(&lists.values)?, lists.values.logical_nulls());
    let is_null = |index: &usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(*index));
    batch.map_elements(&[&lists.values], |row, picks| {
        let (list, order, start) = (lists.at(row)?, directions.at(row)?, picks.len());
        picks.extend(list.clone().filter(|index| !is_null(index)).map(|index| (0, index)));
        picks[start..].sort_unstable_by(|a, b| order.apply(compare(a.1, b.1)));
        picks.extend(list.filter(is_null).map(|index| (0, index)));
        Ok(())
    })
}

fn slice(batch: &Batch) -> Result<Outcome> {
    let (lists, from, to) =
        (batch.lists(0)?, batch.numbers::<Int32Type>(1)?, batch.numbers::<Int32Type>(2)?);
    batch.map_elements(&[&lists.values], |row, picks| {
        let list = lists.at(row)?;
        let start = from.get(row).map_or(0, |from| i64::from(from) - 1);
        let end = to.get(row).map_or(list.len() as i64, i64::from);
        if start < 0 || end > list.len() as i64 {
            return Err(Miss::Null);
        }
        if start > end {
            return Err(format!("the slice starts at {}, after its end at {end}", start + 1).into());
        }
        picks.extend((start..end).map(|offset| (0, list.start + offset as usize)));
        Ok(())
    })
}

//! COUNT.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;

use crate::aggregate::definition::{Argument, Bound, Definition, only};
use crate::aggregate::fold::Fold;
use crate::error::Result;

pub(super) const FUNCTIONS: &[Definition] = &[Definition {
    name: "COUNT",
    syntax: "COUNT(*)\nCOUNT(value)",
    description: "The number of rows, or of those where `value` is not NULL, as a BIGINT.",
    example: "COUNT(x) over 7, NULL, 7 => 2",
    overload: |arguments, _| match arguments {
        [] => Ok(Bound::new(Count, [])),
        [Argument { constant: Some(value), .. }] if !value.is_null() => Ok(Bound::new(Count, [])),
        _ => Ok(Bound::new(Count, [only(arguments)?])),
    },
}];

#[derive(Debug, Clone)]
struct Count;

impl Fold for Count {
    type Input = ();
    type State = i64;
    type Value = i64;

    const CAN_UNDO: bool = true;

    fn return_type(&self) -> DataType {
        DataType::Int64
    }

    fn merges_exactly(&self) -> bool {
        true
    }

    fn read(&self, _: &[ArrayRef]) -> Result<()> {
        Ok(())
    }

    fn add(&mut self, count: &mut i64, (): &(), _: usize) {
        *count += 1;
    }

    fn undo(&self, count: &mut i64, (): &(), _: usize) {
        *count -= 1;
    }

    fn merge(&self, into: &mut i64, from: &i64) {
        *into += from;
    }

    fn value(&self, count: &i64) -> i64 {
        *count
    }

    fn array(&self, counts: Vec<i64>) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from(counts)))
    }
}

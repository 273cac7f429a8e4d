//! An aggregate function's description, and what binding it takes and gives.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;

use super::AggregateFunction;
use super::fold::{Fold, Folded};

/// One of ksqlDB's aggregate functions, with all its overloads.
#[derive(Debug)]
pub(crate) struct Definition {
    pub name: &'static str,
    /// The accepted signatures, one a line.
    pub syntax: &'static str,
    /// What it returns, in Markdown.
    pub description: &'static str,
    /// A call, the values of `x`, and the result cast to STRING, as in `SUM(x) over 1, 2 => 3`.
    pub example: &'static str,
    pub(super) overload: fn(&[Argument], CollectLimits) -> Result<Bound, Refusal>,
}

/// One argument of a call. `COUNT(*)` has none.
#[derive(Debug, Clone)]
pub(crate) struct Argument {
    pub data_type: DataType,
    /// Its value, if that is the same for every row.
    pub constant: Option<ScalarValue>,
}

/// The settings `ksql.functions.collect_list.limit` and `ksql.functions.collect_set.limit`.
/// A negative setting is no limit.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct CollectLimits {
    pub list: Option<usize>,
    pub set: Option<usize>,
}

/// One overload of a function, ready to run.
#[derive(Debug, Clone)]
pub(crate) struct Bound {
    pub function: Arc<dyn AggregateFunction>,
    /// The types that the leading arguments must be cast to. Those are the function's input
    /// columns; any further arguments were constants, and are part of `function`.
    pub parameters: Vec<DataType>,
}

/// Why a call cannot be bound.
#[derive(Debug)]
pub(super) enum Refusal {
    NoOverload,
    Because(String),
}

impl Bound {
    pub(super) fn new(fold: impl Fold, parameters: impl Into<Vec<DataType>>) -> Self {
        Self { function: Arc::new(Folded(fold)), parameters: parameters.into() }
    }
}

impl Argument {
    /// The type of its column. An untyped NULL is read as an INTEGER.
    pub(super) fn column_type(&self) -> DataType {
        match &self.data_type {
            DataType::Null => DataType::Int32,
            other => other.clone(),
        }
    }
}

/// A constant argument that says how many values to keep.
pub(super) fn size(argument: &Argument, name: &str) -> Result<usize, Refusal> {
    let size = match argument.constant {
        _ if !argument.data_type.is_integer() => return Err(Refusal::NoOverload),
        Some(ScalarValue::Int32(Some(size))) => usize::try_from(size).ok(),
        Some(ScalarValue::Int64(Some(size))) => usize::try_from(size).ok(),
        _ => None,
    };
    size.filter(|&size| size > 0)
        .ok_or_else(|| Refusal::Because(format!("{name} must be a constant, 1 or more")))
}

/// The column type of a call's only argument.
pub(super) fn only(arguments: &[Argument]) -> Result<DataType, Refusal> {
    match arguments {
        [argument] => Ok(argument.column_type()),
        _ => Err(Refusal::NoOverload),
    }
}

impl From<crate::Error> for Refusal {
    fn from(error: crate::Error) -> Self {
        Self::Because(error.to_string())
    }
}

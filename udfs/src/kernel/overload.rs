//! Matching argument types to a signature.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::ColumnarValue;

use super::compiled::Cache;
use super::{Batch, Row};
use crate::types::{common_type, element_type};
use crate::{Call, Outcome};

/// The body of a function.
pub(crate) trait Body: Fn(&Batch) -> Result<Outcome> + Send + Sync + 'static {}

impl<F: Fn(&Batch) -> Result<Outcome> + Send + Sync + 'static> Body for F {}

/// The call, if the `given` arguments fit these parameters.
pub(crate) fn fixed(
    given: &[DataType],
    parameters: &[DataType],
    returns: DataType,
    body: impl Body,
) -> Option<Call> {
    with_defaults(given, parameters, &[], returns, body)
}

/// Like [`fixed`], with further parameters that may be left off the end. The body sees them all.
pub(crate) fn with_defaults(
    given: &[DataType],
    required: &[DataType],
    defaults: &[ScalarValue],
    returns: DataType,
    body: impl Body,
) -> Option<Call> {
    let (overridden, left_off) =
        defaults.split_at_checked(given.len().checked_sub(required.len())?)?;
    let parameters: Vec<_> =
        required.iter().cloned().chain(overridden.iter().map(ScalarValue::data_type)).collect();
    if !given.iter().zip(&parameters).all(|(given, parameter)| fits(given, parameter)) {
        return None;
    }
    Some(call(parameters, left_off, returns, body))
}

/// The call with just these parameters, for a caller that has settled the types itself.
pub(crate) fn exact(parameters: Vec<DataType>, returns: DataType, body: impl Body) -> Call {
    call(parameters, &[], returns, body)
}

fn call(
    parameters: Vec<DataType>,
    left_off: &[ScalarValue],
    returns: DataType,
    body: impl Body,
) -> Call {
    let left_off: Vec<_> = left_off.iter().cloned().map(ColumnarValue::Scalar).collect();
    let (return_type, cache) = (returns.clone(), Cache::default());
    let kernel = Arc::new(move |values: &[ColumnarValue], rows| {
        body(&Batch::try_new(values.iter().chain(&left_off), rows, &returns, &cache)?)
    });
    Call { parameters, return_type, volatile: false, kernel }
}

/// The call, if there are at least `at_least` arguments and each fits `parameter`.
pub(crate) fn variadic(
    given: &[DataType],
    at_least: usize,
    parameter: DataType,
    returns: DataType,
    body: impl Body,
) -> Option<Call> {
    fixed(given, &vec![parameter; given.len().max(at_least)], returns, body)
}

/// A call with no arguments whose result differs each time.
pub(crate) fn volatile(given: &[DataType], returns: DataType, body: impl Body) -> Option<Call> {
    fixed(given, &[], returns, body).map(|call| Call { volatile: true, ..call })
}

/// A function from one STRING to another.
pub(crate) fn rewrite(
    given: &[DataType],
    append: impl Fn(&str, &mut String) -> Row<()> + Send + Sync + 'static,
) -> Option<Call> {
    fixed(given, &[DataType::Utf8], DataType::Utf8, move |batch| {
        let texts = batch.strings(0)?;
        batch.map_strings(|row, out| append(texts.at(row)?, out))
    })
}

/// Tries an overload for STRING, then for BYTES.
pub(crate) fn string_or_bytes(overload: impl Fn(DataType) -> Option<Call>) -> Option<Call> {
    overload(DataType::Utf8).or_else(|| overload(DataType::Binary))
}

/// The type that all of `given` widen to.
pub(crate) fn widest<'a>(given: impl IntoIterator<Item = &'a DataType>) -> Option<DataType> {
    given.into_iter().try_fold(DataType::Null, |widest, next| common_type(&widest, next))
}

/// The element type of an argument that should be an array. A NULL is an array of NULLs.
pub(crate) fn element(given: &DataType) -> Option<&DataType> {
    element_type(given).or(given.is_null().then_some(given))
}

/// ksqlDB's implicit casts: numbers widen, and text stands for a date or time.
fn fits(given: &DataType, parameter: &DataType) -> bool {
    common_type(given, parameter).as_ref() == Some(parameter)
        || (*given == DataType::Utf8 && parameter.is_temporal())
}

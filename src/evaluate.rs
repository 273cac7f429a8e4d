//! One expression on its own, with no script around it.

use datafusion::common::ScalarValue;

use crate::dataflow::{Batch, Ledger};
use crate::error::{Error, Result};
use crate::plan::expression::{NoColumns, bind};
use crate::sql::parse_expression;

/// What an expression gives in a SELECT list.
#[derive(Debug, Clone, PartialEq)]
pub struct Evaluation {
    /// NULL if the expression as a whole failed.
    pub value: ScalarValue,
    /// The first failure in it, which a run would count and report.
    pub failure: Option<String>,
}

/// Computes a ksqlDB expression that reads no columns.
///
/// ```
/// let evaluation = rowtime::evaluate("COALESCE(CAST('n/a' AS INT), 0)")?;
/// assert_eq!(evaluation.value, 0.into());
/// assert!(evaluation.failure.unwrap().ends_with("cannot cast 'n/a' to INTEGER"));
/// # Ok::<(), rowtime::Error>(())
/// ```
pub fn evaluate(expression: &str) -> Result<Evaluation> {
    let bound = parse_expression(expression).and_then(|expr| bind(&expr, &mut NoColumns));
    let bound = bound.map_err(|error| Error::Invalid(error.render("expression", expression)))?;
    let (times, positions) = (vec![0].into(), vec![0].into());
    let (row, ledger) =
        (Batch { columns: Vec::new(), times, positions, deleted: None }, Ledger::default());
    let value = ScalarValue::try_from_array(&bound.evaluate(&row, &ledger)?, 0)?;
    Ok(Evaluation { value, failure: ledger.first_failure() })
}

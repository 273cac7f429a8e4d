//! What a kernel returns: values, and the rows on which it failed.

use arrow::array::ArrayRef;

/// The result of a kernel on one batch.
///
/// Where ksqlDB would throw, the row's value is NULL and the row is listed in `failures`:
/// a batch never fails for one row.
#[derive(Debug, Clone)]
pub struct Outcome {
    /// One value for each row.
    pub values: ArrayRef,
    /// The rows that failed, in rising order.
    pub failures: Vec<Failure>,
}

/// Why one row has no value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    /// The row's index in its batch.
    pub row: usize,
    /// What was wrong with it.
    pub message: String,
}

impl From<ArrayRef> for Outcome {
    fn from(values: ArrayRef) -> Self {
        Self { values, failures: Vec::new() }
    }
}

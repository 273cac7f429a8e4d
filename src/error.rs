//! What can go wrong, sorted by whose problem it is.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;

/// Why a script was refused or a run failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The script or the arguments are wrong. The command exits with status 2.
    #[error("{0}")]
    Invalid(String),
    /// The data or the machine stopped the run. The command exits with status 1.
    #[error("{0}")]
    Failed(String),
    /// The run was cancelled, as by Ctrl-C.
    #[error("the run was cancelled")]
    Cancelled,
    /// DataFusion or Arrow stopped the run.
    #[error(transparent)]
    DataFusion(#[from] DataFusionError),
}

/// A result whose error is rowtime's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::DataFusion(error.into())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => Self::Plan(message),
            Error::Failed(message) => Self::Execution(message),
            Error::Cancelled => Self::Execution(error.to_string()),
            Error::DataFusion(error) => error,
        }
    }
}

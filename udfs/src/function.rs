//! A function's description, and the step that binds it to argument types.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::Result;
use datafusion_expr::ColumnarValue;
use itertools::Itertools;

use crate::Outcome;
use crate::types::sql_name;

/// Computes a batch from its arguments and its number of rows.
///
/// Pass constants as [`ColumnarValue::Scalar`]. A kernel keeps the patterns, paths and zones
/// that it has compiled, so a constant one is compiled once for all batches.
pub type Kernel = Arc<dyn Fn(&[ColumnarValue], usize) -> Result<Outcome> + Send + Sync>;

/// A group of functions: one section of the reference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    /// Mathematics and rounding.
    Numeric,
    /// Arrays and maps.
    Collections,
    /// Text and regular expressions.
    Strings,
    /// JSON held in strings.
    Json,
    /// Conversions to and from BYTES.
    Bytes,
    /// NULL handling, and `AS_VALUE`.
    Nulls,
    /// Dates, times and timestamps.
    Time,
    /// Parts of URLs.
    Urls,
}

impl Family {
    /// The heading of its section.
    pub fn title(self) -> &'static str {
        match self {
            Self::Numeric => "Numbers",
            Self::Collections => "Arrays and maps",
            Self::Strings => "Strings",
            Self::Json => "JSON",
            Self::Bytes => "Bytes",
            Self::Nulls => "Nulls and keys",
            Self::Time => "Dates and times",
            Self::Urls => "URLs",
        }
    }
}

/// One of ksqlDB's scalar functions, with all its overloads.
///
/// The unit that `DATEADD`, `TIMESTAMPADD` and their siblings take first is a STRING here,
/// such as `'DAYS'`.
#[derive(Debug)]
pub struct Function {
    /// The name, in upper case.
    pub name: &'static str,
    /// The family that it belongs to.
    pub family: Family,
    /// The accepted signatures, one a line.
    pub syntax: &'static str,
    /// What it returns, in Markdown.
    pub description: &'static str,
    /// A call and its result cast to STRING, as in `LEN('abc') => 3`.
    pub example: &'static str,
    pub(crate) overload: fn(&[DataType]) -> Option<Call>,
}

impl Function {
    /// Picks the overload for arguments of these [SQL types](crate::types).
    pub fn bind(&self, arguments: &[DataType]) -> Result<Call, BindError> {
        (self.overload)(arguments).ok_or_else(|| BindError {
            name: self.name,
            given: arguments.iter().map(sql_name).join(", "),
            accepted: self.syntax.lines().join("; "),
        })
    }
}

/// No overload of a function takes the given arguments.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("function {name} does not accept ({given}); it accepts {accepted}")]
pub struct BindError {
    name: &'static str,
    given: String,
    accepted: String,
}

/// One overload of a function, ready to run.
#[derive(Clone)]
pub struct Call {
    /// The type that each argument must be cast to before it reaches the kernel.
    pub parameters: Vec<DataType>,
    /// The type of the kernel's values.
    pub return_type: DataType,
    /// Whether equal arguments may give different results, so that the call cannot be folded.
    pub volatile: bool,
    /// The computation.
    pub kernel: Kernel,
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters = self.parameters.iter().map(sql_name).join(", ");
        write!(f, "({parameters}) -> {}", sql_name(&self.return_type))
    }
}

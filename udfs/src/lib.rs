//! ksqlDB's scalar functions, casts and operators as DataFusion UDFs.

mod function;
mod functions;
pub mod java;
mod kernel;
mod outcome;
pub mod types;

pub use function::{BindError, Call, Family, Function, Kernel};
pub use functions::{all, lookup};
pub use outcome::{Failure, Outcome};

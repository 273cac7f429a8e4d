//! ksqlDB's scalar functions, casts and operators as DataFusion UDFs.
//!
//! # In DataFusion
//!
//! [`register`] adds the functions whose names are free to a `SessionContext`, or to any other
//! registry. [`register_as`] can also add all of them under a prefix, or replace DataFusion's own.
//!
//! ```
//! use datafusion_expr::registry::{FunctionRegistry, MemoryFunctionRegistry};
//! use rowtime_udfs::Naming;
//!
//! let mut context = MemoryFunctionRegistry::new();
//! rowtime_udfs::register(&mut context)?;
//! rowtime_udfs::register_as(&mut context, Naming::Prefixed("ksql_"))?;
//! assert!(context.udf("extractjsonfield").is_ok() && context.udf("ksql_substring").is_ok());
//! # Ok::<(), datafusion_common::DataFusionError>(())
//! ```
//!
//! # On Arrow arrays
//!
//! [`Function::bind`] picks an overload for some [`types`]. Its kernel never fails a batch for one
//! row: that row is NULL, and the [`Outcome`] says why.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow::array::{Date32Array, StringArray};
//! use arrow::datatypes::DataType::Utf8;
//! use datafusion_expr::ColumnarValue;
//!
//! let parse_date = rowtime_udfs::lookup("parse_date").unwrap().bind(&[Utf8, Utf8])?;
//! let texts = ColumnarValue::Array(Arc::new(StringArray::from(vec!["3 Jan 1970", "soon"])));
//! let pattern = ColumnarValue::Scalar("d MMM yyyy".into());
//!
//! let outcome = (parse_date.kernel)(&[texts, pattern], 2)?;
//! assert_eq!(outcome.values.as_ref(), &Date32Array::from(vec![Some(2), None]));
//! assert_eq!(outcome.failures[0].row, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`reference()`] renders the documentation of every function as Markdown.

pub mod cast;
mod function;
mod functions;
pub mod java;
mod kernel;
pub mod operators;
mod outcome;
mod reference;
pub mod types;
mod udf;

pub use function::{BindError, Call, Family, Function, Kernel};
pub use functions::{all, lookup};
pub use outcome::{Failure, Outcome};
pub use reference::{Entry, reference, reference_section};
pub use udf::{Naming, register, register_as};

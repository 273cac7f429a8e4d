//! ksqlDB's operators, each bound to its operands' [SQL types](crate::types) as a [`Call`](crate::Call).
//!
//! Logic is two-valued: a comparison or a LIKE with NULL is false, and so NOT of it is true.

mod arithmetic;
mod collections;
mod comparison;
mod predicates;

pub use arithmetic::{Arithmetic, ArithmeticError, OnNull, negation};
pub use collections::{RepeatedKey, field, new_array, new_struct, subscript, zip_maps};
pub use comparison::Comparison;
pub use predicates::{in_set, is_null, like, not};

pub(crate) use collections::zip;

//! Avro as a topic holds it: one datum in each payload, whose schema is in a Schema Registry.
//!
//! A datum is read into its JSON form, so that it meets the declared columns under the same rules
//! as in a record log, and so that a damaged one costs only its own record.

mod read;
mod schema;
mod write;

pub(crate) use schema::Schema;
pub(super) use write::{Write, describe, writer};

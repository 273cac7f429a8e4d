//! The integration tests, linked as one binary.
mod expressions;
mod udfs_in_datafusion;

//! The integration tests, linked as one binary.
mod udfs_in_datafusion;

//! The integration tests, linked as one binary.
mod bench;
mod expressions;
mod samples;
mod udfs_in_datafusion;

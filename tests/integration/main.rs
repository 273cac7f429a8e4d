//! The integration tests, linked as one binary.
mod bench;
mod expressions;
mod formats;
mod manual;
mod samples;
mod scripts;
mod udfs_in_datafusion;

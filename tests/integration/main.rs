//! The integration tests, linked as one binary.
mod bench;
mod expressions;
mod formats;
mod fuzz;
mod manual;
mod model;
mod properties;
mod samples;
mod scripts;
mod seeds;
mod udfs_in_datafusion;

//! The integration tests, linked as one binary.
mod bench;
mod embedding;
mod expressions;
mod formats;
mod fuzz;
mod long_runs;
mod manual;
mod model;
mod plans;
mod properties;
mod ranges;
mod refusals;
mod samples;
mod scripts;
mod seeds;
mod sources;
mod udfs_in_datafusion;

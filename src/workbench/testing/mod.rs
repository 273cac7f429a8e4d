//! ksqlDB's two kinds of test: SQL files with assertions, and the three files of its test runner.
//!
//! As in ksqlDB, the end of a test's input closes no window.

mod assertion;
mod cases;
mod runner;
mod stage;

pub(crate) use cases::Case;
pub(crate) use runner::RunnerFiles;

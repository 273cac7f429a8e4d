//! ksqlDB's two kinds of test: SQL files with assertions, and the three files of its test runner.
//!
//! As in ksqlDB, the end of a test's input closes no window.

mod assertion;
mod cases;
mod runner;
mod stage;

pub(crate) use cases::Case;
pub(crate) use runner::RunnerFiles;

use std::path::Path;

use crate::error::{Error, Result};

fn read(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| Error::Invalid(format!("cannot read {}: {error}", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

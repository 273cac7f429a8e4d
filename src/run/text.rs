//! Reads the files that people write: scripts and tests.

use std::fs;
use std::path::Path;

use crate::error::{Error, Result};

/// The text is UTF-8, unless a byte-order mark says otherwise.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let unreadable = |why: &str| Error::Invalid(format!("cannot read {}: {why}", path.display()));
    let bytes = fs::read(path).map_err(|error| unreadable(&error.to_string()))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        _ => Err(unreadable("it is not UTF-8 text, as a script or a test must be")),
    }
}

//! What a run must have in common with the one whose state it continues.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

/// A hash of each thing that decides the results, by its name in the user's words. Only hashes are
/// kept, since a script or a setting may hold a secret.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Identity(IndexMap<String, String>);

impl Identity {
    /// An empty `value` is the same as none, so that a new option does not outdate saved state.
    pub fn with(mut self, name: &str, value: impl AsRef<str>) -> Self {
        if !value.as_ref().is_empty() {
            let hash = XxHash64::oneshot(0, value.as_ref().as_bytes());
            self.0.insert(name.into(), format!("{hash:016x}"));
        }
        self
    }

    /// The name of the first thing that differs.
    pub(super) fn difference<'a>(&'a self, other: &'a Self) -> Option<&'a String> {
        self.0.keys().chain(other.0.keys()).find(|&name| self.0.get(name) != other.0.get(name))
    }
}

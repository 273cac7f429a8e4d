//! State as a sequence of byte strings, so that no more than one need be in memory at once.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Takes the next piece of a snapshot.
pub(crate) type Saver<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Gives the pieces back, in the same order.
pub(crate) type Loader<'a> = &'a mut dyn FnMut() -> Result<Vec<u8>>;

pub(crate) fn to_bytes(state: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(state).map_err(|error| Error::Failed(format!("cannot save state: {error}")))
}

pub(crate) fn from_bytes<'a, T: Deserialize<'a>>(saved: &'a [u8]) -> Result<T> {
    let damaged = |error| Error::Failed(format!("the saved state is damaged: {error}"));
    postcard::from_bytes(saved).map_err(damaged)
}

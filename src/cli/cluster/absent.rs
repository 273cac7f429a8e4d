//! What those arguments do in a build without the `cluster` feature.

use super::{Arguments, Workers};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::run::{Outcome, Run};

impl Arguments {
    pub fn execute(self) -> Result<()> {
        Err(not_built())
    }
}

impl Workers {
    pub fn execute(self, _: Run) -> Result<Outcome> {
        Err(not_built())
    }

    pub fn placements(&self, _: &Run, _: &Plan) -> Result<Vec<String>> {
        Err(not_built())
    }
}

fn not_built() -> Error {
    Error::Invalid(
        "this rowtime was built without workers; build one that has them with \
         `cargo install --path . --features cluster`"
            .into(),
    )
}

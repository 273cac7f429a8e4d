//! The arguments of the commands that study a script instead of writing its results.

use clap::Args;

use super::run::{Means, at_end};
use crate::dataflow::AtEnd;
use crate::error::Result;
use crate::run::Run;

#[derive(Args)]
#[command(next_help_heading = "Results")]
pub(super) struct Tuning {
    /// Only what this stream or table needs [default: every query]
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,

    /// Close open windows at the end of input, or leave them open as ksqlDB does
    #[arg(long, value_name = "WHAT", default_value = "flush", value_parser = at_end())]
    at_end: AtEnd,

    #[command(flatten)]
    means: Means,
}

impl Tuning {
    /// Also gives the results to study.
    pub fn apply(self, run: Run) -> Result<(Run, Vec<Option<String>>)> {
        let names = if self.only.is_empty() { run.outline()?.results } else { self.only };
        // Asking for the last result of a script that has none gives the error that a run would.
        let results =
            if names.is_empty() { vec![None] } else { names.into_iter().map(Some).collect() };
        Ok((self.means.add_to(run).at_end(self.at_end), results))
    }
}

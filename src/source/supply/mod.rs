//! The kinds of input, each as rows in its own arrival order.

mod batches;
mod files;
mod inserts;
mod log;
mod pushed;
#[cfg(feature = "kafka")]
mod topic;

use std::path::PathBuf;

pub(super) use batches::Batches;
pub(crate) use batches::{BatchIterator, OpenBatches};
#[cfg(feature = "cluster")]
pub(super) use files::Findings;
#[cfg(feature = "cluster")]
pub(crate) use files::Lanes;
pub(super) use files::{Files, infer_schema};
pub(super) use inserts::Inserts;
pub(super) use log::Log;
pub(crate) use pushed::Inlet;
#[cfg(feature = "kafka")]
pub(super) use topic::Topic;

use super::conform::Clock;
use super::order::Pace;
use super::tally::Tally;
use super::{Rows, TimeRange};
use crate::error::Result;
use crate::record::Header;

/// One input of a run. It serves one source, or several whose order it knows.
///
/// `tallies` has one entry for each of the run's sources. A [`Conformer`](super::Conformer) turns
/// any batch into rows, and [`Tally::admit`] counts those that it drops.
pub(crate) trait Supply: Send {
    /// The sources that it serves, each with where its ROWTIME comes from.
    fn clocks(&self) -> Vec<(usize, &Clock)>;

    /// The next rows, perhaps none, each with its source; or `None` at the end. The rows of several
    /// sources arrive in the order of their places.
    fn next(&mut self, tallies: &mut [Tally]) -> Result<Option<Vec<(usize, Rows)>>>;

    /// Whether it has neither ended nor any rows until its owner gives it more.
    fn is_waiting(&self) -> bool {
        false
    }

    /// What it means that it has just given no rows.
    fn pace(&self) -> Pace {
        Pace::Flowing
    }

    /// A place in words, such as `orders.csv line 7`.
    fn locate(&self, place: u64) -> String;

    /// Whatever [`Self::resume`] needs besides the tallies, to which it may add.
    fn save(&mut self, _tallies: &mut [Tally]) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Called before any row is read, once `tallies` are as they were saved.
    fn resume(&mut self, _saved: &[u8], _tallies: &mut [Tally]) -> Result<()> {
        Ok(())
    }

    /// Whether its rows are in plain files, where nothing vouches for what a column holds.
    fn is_plain(&self) -> bool {
        false
    }

    /// Whether nobody has said that its order is arrival order.
    fn guesses_order(&self) -> bool {
        false
    }

    /// A stream time by which all of its rows in `range` have arrived, if it can tell.
    fn horizon(&mut self, _range: TimeRange) -> Result<Option<i64>> {
        Ok(None)
    }

    /// The bytes read, and the bytes in all, if it knows.
    fn extent(&self) -> Option<(u64, u64)> {
        None
    }

    /// The headers of a record among the latest rows.
    fn headers(&self, _place: u64) -> &[Header] {
        &[]
    }

    /// If it is files, with their source. Only those can be shared among machines.
    #[cfg(feature = "cluster")]
    fn as_files(&self) -> Option<(usize, &Files)> {
        None
    }

    /// Its local files.
    fn paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// For the closing summary.
    fn notes(&self, _tallies: &[Tally]) -> Vec<String> {
        Vec::new()
    }
}

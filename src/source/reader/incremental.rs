//! Applies the [frontier](crate::source::frontier) rule to a reader.
//!
//! Whether any row is new, and how many are left, lie beyond where the reader stops. A *scout*
//! finds out: a second reader of the same input, which goes on from the first one's position.

use super::Reader;
use crate::error::Result;
use crate::source::tally::Tally;

/// Opens the same input again.
pub(crate) type Reopen<'a> = &'a dyn Fn() -> Result<Reader>;

impl Reader {
    /// Makes the input end at the frontier. Comes before the first step.
    pub fn stop_at_frontier(&mut self, reopen: Reopen) -> Result<()> {
        let tallies = self.specs.iter().zip(&mut self.state.tallies);
        tallies.for_each(|(spec, tally)| tally.frontier.applies = !spec.is_table);
        if self.can_leave_rows() && self.streams().any(Tally::was_known) {
            let mut scout = self.scout(reopen)?;
            while !scout.streams().any(Tally::has_given_new_rows) && !self.is_at_frontier {
                self.is_at_frontier = scout.next_step()?.is_none();
            }
        }
        Ok(())
    }

    /// If the input has ended at the frontier, notes what it holds: to a later run, that is not new.
    pub fn note_frontier(&mut self, reopen: Reopen) -> Result<()> {
        if !self.is_at_frontier {
            return Ok(());
        }
        let mut scout = self.can_leave_rows().then(|| self.scout(reopen)).transpose()?;
        while let Some(scout) = &mut scout
            && scout.next_step()?.is_some()
        {}
        let ended = &scout.as_ref().unwrap_or(self).state.tallies;
        let frontiers: Vec<_> = ended.iter().map(Tally::to_frontier).collect();
        let tallies = self.state.tallies.iter_mut();
        tallies.zip(frontiers).for_each(|(tally, frontier)| tally.frontier = frontier);
        Ok(())
    }

    /// Whether there is more than one input or partition, besides the `INSERT` statements.
    fn can_leave_rows(&self) -> bool {
        let is_partitioned = |tally: &Tally| tally.bookmark.partitions.len() > 1;
        self.supplies.len() > 2 || self.streams().any(is_partitioned)
    }

    fn streams(&self) -> impl Iterator<Item = &Tally> {
        let tallies = self.specs.iter().zip(&self.state.tallies);
        tallies.filter(|(spec, _)| !spec.is_table).map(|(_, tally)| tally)
    }

    fn scout(&mut self, reopen: Reopen) -> Result<Self> {
        let mut scout = reopen()?;
        scout.restore(&self.save()?)?;
        scout.state.tallies.iter_mut().for_each(|tally| tally.itemize = false);
        Ok(scout)
    }
}

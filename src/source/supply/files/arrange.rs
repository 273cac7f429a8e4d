//! Chooses how a source's files are put in arrival order.

use super::Files;
use super::chain::Chain;
use crate::error::Result;
use crate::source::Rows;
use crate::source::bookmark::changed;
use crate::source::order::{Feed, Sorted, Sorter};
use crate::source::rows::file_and_line;
use crate::source::tally::Tally;

impl Files {
    pub(super) fn arrange(&self, tally: &mut Tally) -> Result<Box<dyn Feed>> {
        if let Some(key) = self.dataset.conformer.sort_column()
            && let Some((sorted, strays)) = self.sort(key, None, tally)?.pop()
        {
            return match strays.first() {
                Some(rows) => Err(changed(
                    &crate::source::supply::Supply::locate(self, rows.places.get(0)),
                    "sorts before rows that have been processed, and is new",
                )),
                None => Ok(Box::new(sorted)),
            };
        }
        Ok(Box::new(Chain::new(&self.entries, &tally.bookmark, &self.dataset, &self.runtime)))
    }

    /// Sorts all the files, and passes over what earlier runs took. Each partition comes with the
    /// rows of new files that sorted among those.
    fn sort(
        &self,
        key: usize,
        partition: Option<usize>,
        tally: &mut Tally,
    ) -> Result<Vec<(Sorted, Vec<Rows>)>> {
        let counted = tally.bookmark.files.clone();
        let (old, new): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|(number, _)| counted.contains_key(number));
        let mut sorter = Sorter::new(key, partition, &self.runtime);
        for (files, tally) in [(old, &mut Tally::default()), (new, &mut *tally)] {
            sorter.read(Chain::new(files, &tally.bookmark, &self.dataset, &self.runtime), tally)?;
        }
        let resume = |mut sorted: Sorted| {
            let strays =
                sorted.resume(tally, |place| !counted.contains_key(&file_and_line(place).0))?;
            Ok((sorted, strays))
        };
        sorter.finish()?.into_iter().map(resume).collect()
    }
}

//! The sources whose records are in a record log.

use std::path::{Path, PathBuf};

use arrow::datatypes::Fields;

use super::Supply;
use crate::dataflow::{Runtime, snapshot};
use crate::error::{Error, Result};
use crate::record::Header;
use crate::source::conform::{Clock, Conformer, Spelling};
use crate::source::location::{self, Entry};
use crate::source::record_log::RecordLog;
use crate::source::tally::Tally;
use crate::source::{Rows, SourceSpec};

pub(in crate::source) struct Log {
    entry: Entry,
    log: RecordLog,
    sources: Vec<(usize, Conformer)>,
    /// Of the latest stretch, by place.
    headers: Vec<(u64, Vec<Header>)>,
}

impl Log {
    pub fn open(
        path: &Path,
        sources: &[(usize, &SourceSpec)],
        itemize: bool,
        runtime: &Runtime,
    ) -> Result<Self> {
        let Ok([entry]) = <[Entry; 1]>::try_from(location::list(&path.to_string_lossy())?) else {
            return Err(Error::Invalid(format!(
                "a record log is one file, unlike {}",
                path.display()
            )));
        };
        let input = entry.content().and_then(|content| content.read());
        let input = input.map_err(|e| Error::Failed(format!("cannot read {}: {e}", entry.name)))?;
        let specs: Vec<_> = sources.iter().map(|(_, spec)| *spec).collect();
        let conformer = |&(index, spec): &(usize, &SourceSpec)| {
            Ok((index, Conformer::new(spec, Clock::choose(spec, &Fields::empty(), true)?, itemize)))
        };
        Ok(Self {
            log: RecordLog::new(entry.name.clone(), input, &specs, itemize, &runtime.workers),
            sources: sources.iter().map(conformer).collect::<Result<_>>()?,
            headers: Vec::new(),
            entry,
        })
    }
}

impl Supply for Log {
    fn clocks(&self) -> Vec<(usize, &Clock)> {
        self.sources.iter().map(|(index, conformer)| (*index, conformer.clock())).collect()
    }

    fn next(&mut self, tallies: &mut [Tally]) -> Result<Option<Vec<(usize, Rows)>>> {
        let Some(stretch) = self.log.next_stretch()? else { return Ok(None) };
        self.headers = stretch.headers;
        let mut parts = Vec::new();
        for ((index, conformer), stored) in self.sources.iter().zip(stretch.sources) {
            let Some(stored) = stored else { continue };
            let conformed = conformer.conform(stored, Spelling::default(), Vec::new())?;
            parts.push((*index, tallies[*index].admit(conformed)));
        }
        Ok(Some(parts))
    }

    fn locate(&self, place: u64) -> String {
        format!("{} line {place}", self.entry.name)
    }

    fn save(&mut self, _: &mut [Tally]) -> Result<Vec<u8>> {
        snapshot::to_bytes(&(self.log.mark(), &self.headers))
    }

    fn resume(&mut self, saved: &[u8], _: &mut [Tally]) -> Result<()> {
        let mark;
        (mark, self.headers) = snapshot::from_bytes(saved)?;
        self.log.resume(mark)
    }

    fn extent(&self) -> Option<(u64, u64)> {
        Some((self.log.bytes_read(), self.entry.len?))
    }

    fn headers(&self, place: u64) -> &[Header] {
        let found = self.headers.binary_search_by_key(&place, |(place, _)| *place);
        found.map_or(&[], |index| &self.headers[index].1)
    }

    fn paths(&self) -> Vec<PathBuf> {
        self.entry.path().map(PathBuf::from).into_iter().collect()
    }

    fn notes(&self, _: &[Tally]) -> Vec<String> {
        self.log.note().into_iter().collect()
    }
}

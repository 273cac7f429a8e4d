//! Feeds a writer of records, to which its topics' rows must come in the order of the records that caused them.
//!
//! A spilled operator gives its rows many steps late. Until it has, the other topics' rows wait, and
//! so do the input records' headers, which the reader knows only for its latest step.

use std::collections::{BTreeMap, VecDeque};

use crate::dataflow::{Batch, Extent, Inbox, SpillFile, snapshot};
use crate::error::Result;
use crate::record::Header;
use crate::sink::RecordWriter;
use crate::source::Reader;

pub(super) struct Records {
    writer: Box<dyn RecordWriter>,
    topics: usize,
    waiting: Inbox,
    /// Whether rows of earlier steps are still to come.
    is_behind: bool,
    /// For each such step that has headers, the first and last position with any, and the headers.
    headers: VecDeque<(u64, u64, Extent)>,
    file: SpillFile,
}

impl Records {
    pub fn new(writer: Box<dyn RecordWriter>, topics: usize) -> Self {
        let (headers, file) = Default::default();
        Self { writer, topics, waiting: Inbox::new(topics), is_behind: false, headers, file }
    }

    pub fn write(&mut self, topic: usize, batch: Batch, reader: &Reader) -> Result<()> {
        if self.topics > 1 || self.is_behind {
            return self.waiting.push(topic, batch);
        }
        self.writer.write(topic, batch, &|position| reader.headers(position))?;
        self.writer.end_stretch()
    }

    pub fn end_step(&mut self, reader: &Reader, is_behind: bool) -> Result<()> {
        self.is_behind = is_behind;
        if is_behind {
            return self.keep_headers(reader);
        }
        while let Some(stretch) = self.waiting.pop()? {
            let kept = self.recall_headers(&stretch)?;
            let headers = |at| kept.get(&at).map_or_else(|| reader.headers(at), Vec::as_slice);
            for (topic, batch) in stretch.into_iter().enumerate() {
                batch
                    .into_iter()
                    .try_for_each(|batch| self.writer.write(topic, batch, &headers))?;
            }
            self.writer.end_stretch()?;
        }
        (self.headers, self.file) = Default::default();
        Ok(())
    }

    /// Writes every row. Only rows with later positions may follow.
    pub fn flush(&mut self) -> Result<()> {
        self.writer.flush()
    }

    fn keep_headers(&mut self, reader: &Reader) -> Result<()> {
        let all = reader.step_positions().map(|position| (position, reader.headers(position)));
        let headers: Vec<_> = all.filter(|(_, headers)| !headers.is_empty()).collect();
        if let (Some(&(first, _)), Some(&(last, _))) = (headers.first(), headers.last()) {
            self.headers.push_back((first, last, self.file.write(&snapshot::to_bytes(&headers)?)?));
        }
        Ok(())
    }

    /// The kept headers at the positions in `stretch`. Those before it are forgotten.
    fn recall_headers(&mut self, stretch: &[Option<Batch>]) -> Result<BTreeMap<u64, Vec<Header>>> {
        let lists = || stretch.iter().flatten().map(|batch| &batch.positions);
        let end = lists().filter_map(|list| list.last().copied()).max().unwrap_or(0);
        let is_wanted = |position: &u64| lists().any(|list| list.binary_search(position).is_ok());
        let mut wanted = BTreeMap::new();
        for (_, _, extent) in self.headers.iter().take_while(|&&(first, ..)| first <= end) {
            let headers: Vec<(u64, Vec<Header>)> = snapshot::from_bytes(&extent.read()?)?;
            wanted.extend(headers.into_iter().filter(|(position, _)| is_wanted(position)));
        }
        while self.headers.pop_front_if(|(_, last, _)| *last < end).is_some() {}
        Ok(wanted)
    }
}

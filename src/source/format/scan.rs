//! A file as chunks: cut in order on one thread, decoded on any, and handed over in order.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;

use crate::dataflow::{Promise, Workers};
use crate::error::Result;
use crate::source::rows::{Places, Stored};

/// Rows that can be decoded without the others.
pub(super) struct Chunk {
    /// The line or row that it ends with, counted from 1.
    pub last_line: u64,
    /// Gives the rows, with their lines for places.
    pub decode: Box<dyn FnOnce() -> Result<Stored> + Send>,
}

pub(super) type Chunks = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

impl Chunk {
    /// The chunks of a format whose own reader decodes it, after `rows` earlier rows.
    pub fn each_of(
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
        mut rows: u64,
    ) -> Chunks {
        Box::new(batches.map(move |batch| {
            let (batch, first) = (batch?, rows + 1);
            rows += batch.num_rows() as u64;
            let stored = Stored::new(batch, Places::From(first));
            Ok(Self { last_line: rows, decode: Box::new(|| Ok(stored)) })
        }))
    }
}

type Finish<T> = Arc<dyn Fn(Chunk) -> Result<T> + Send + Sync>;

/// What [`DataFile::scan`](super::DataFile::scan) makes of each chunk. It ends after an error.
pub(crate) struct Scan<T> {
    chunks: Option<Chunks>,
    finish: Finish<T>,
    workers: Workers,
    queued: VecDeque<Promise<Result<T>>>,
    fraction: Box<dyn Fn(u64) -> Option<f64> + Send>,
    last_line: u64,
}

impl<T: Send + 'static> Scan<T> {
    pub(super) fn new(
        chunks: Chunks,
        finish: Finish<T>,
        fraction: Box<dyn Fn(u64) -> Option<f64> + Send>,
        workers: &Workers,
    ) -> Self {
        let (chunks, workers) = (Some(chunks), workers.clone());
        Self { chunks, finish, workers, queued: VecDeque::new(), fraction, last_line: 0 }
    }

    /// How much of the file has been read, from 0 to 1, if its size is known.
    pub fn fraction(&self) -> Option<f64> {
        (self.fraction)(self.last_line)
    }

    /// Starts work on the next chunks.
    pub fn prefetch(&mut self) {
        while self.queued.len() < 2 * self.workers.threads() - 1 {
            let Some(chunk) = self.chunks.as_mut().and_then(Iterator::next) else {
                return self.chunks = None;
            };
            match &chunk {
                Ok(chunk) => self.last_line = chunk.last_line,
                Err(_) => self.chunks = None,
            }
            let finish = self.finish.clone();
            self.queued.push_back(self.workers.spawn(move || finish(chunk?)));
        }
    }
}

impl<T: Send + 'static> Iterator for Scan<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        self.prefetch();
        let next = self.queued.pop_front()?.wait();
        if next.is_err() {
            self.chunks = None;
            self.queued.clear();
        }
        Some(next)
    }
}

//! Decodes ahead of the reader on the workers, and hands the batches over in order.
//!
//! Each column chunk is a lane, and a job decodes one **stretch** of it: a few batches. Stretches
//! are queued in file order, a bounded number of rows ahead, so memory does not depend on the size
//! of a row group. With enough threads the look-ahead spans row groups, which then decode at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::vec;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};

use super::ParquetFile;
use super::chunk::{Chunk, batch_sizes};
use crate::dataflow::{Lane, Promise, Runtime, Workers};
use crate::error::Result;

const STRETCH_ROWS: usize = 32 << 10;

/// The batches of [`ParquetFile::read`]. It ends after an error.
pub(crate) struct ParquetScan {
    file: ParquetFile,
    columns: Vec<usize>,
    workers: Workers,
    batch_size: usize,
    unopened: VecDeque<usize>,
    /// The row group being queued, and how many of its rows are not queued yet.
    lanes: Vec<Lane<Chunk>>,
    unqueued_rows: usize,
    queued: VecDeque<Stretch>,
    ready: vec::IntoIter<RecordBatch>,
}

struct Stretch {
    rows: usize,
    columns: Vec<Promise<Result<Vec<ArrayRef>>>>,
}

impl ParquetScan {
    pub(super) fn new(
        file: ParquetFile,
        columns: Vec<usize>,
        row_groups: VecDeque<usize>,
        runtime: &Runtime,
    ) -> Self {
        Self {
            file,
            columns,
            workers: runtime.workers.clone(),
            batch_size: runtime.batch_size,
            unopened: row_groups,
            lanes: Vec::new(),
            unqueued_rows: 0,
            queued: VecDeque::new(),
            ready: Vec::new().into_iter(),
        }
    }

    /// How many stretches to keep queued.
    fn look_ahead(&self) -> usize {
        let threads = self.workers.threads();
        // One row group can occupy only a thread per column. The rest need later row groups.
        let further_groups = (threads / 2).saturating_sub(1) / self.columns.len().max(1);
        let group_rows = self.unopened.front().map_or(0, |&group| self.file.row_counts()[group]);
        threads.min(4) + further_groups * group_rows.div_ceil(STRETCH_ROWS).min(32)
    }

    fn queue(&mut self) {
        while self.queued.len() < self.look_ahead() {
            while self.unqueued_rows == 0 {
                self.lanes.clear();
                let Some(group) = self.unopened.pop_front() else { return };
                let chunk = |&column| Chunk::new(&self.file, group, column, self.batch_size);
                self.lanes.extend(self.columns.iter().map(|c| self.workers.lane(chunk(c))));
                self.unqueued_rows = self.file.row_counts()[group];
            }
            let whole_batches = (STRETCH_ROWS / self.batch_size).clamp(1, 64) * self.batch_size;
            let rows = whole_batches.min(self.unqueued_rows);
            self.unqueued_rows -= rows;
            let columns = self.lanes.iter().map(|lane| lane.submit(move |c| c.decode(rows)));
            self.queued.push_back(Stretch { rows, columns: columns.collect() });
        }
    }

    fn wait_for(&self, stretch: Stretch) -> Result<Vec<RecordBatch>> {
        let arrays = stretch.columns.into_iter().map(Promise::wait).collect::<Result<_>>()?;
        assemble(self.file.schema(), &self.columns, arrays, stretch.rows, self.batch_size)
    }
}

impl Iterator for ParquetScan {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.len() == 0 {
            self.queue();
            let stretch = self.queued.pop_front()?;
            self.queue();
            match self.wait_for(stretch) {
                Ok(batches) => self.ready = batches.into_iter(),
                Err(error) => {
                    self.unopened.clear();
                    self.queued.clear();
                    self.unqueued_rows = 0;
                    return Some(Err(error));
                }
            }
        }
        self.ready.next().map(Ok)
    }
}

/// Turns each column's arrays into batches.
pub(super) fn assemble(
    stored: &Schema,
    columns: &[usize],
    arrays: Vec<Vec<ArrayRef>>,
    rows: usize,
    batch_size: usize,
) -> Result<Vec<RecordBatch>> {
    let mut arrays: Vec<_> = arrays.into_iter().map(Vec::into_iter).collect();
    let batch = |rows| {
        let arrays: Vec<_> = arrays.iter_mut().filter_map(Iterator::next).collect();
        let fields = columns.iter().zip(&arrays).map(|(&column, array)| {
            let field = &stored.fields()[column];
            if field.data_type() == array.data_type() {
                return field.clone();
            }
            Arc::new(Field::clone(field).with_data_type(array.data_type().clone()))
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
    };
    batch_sizes(rows, batch_size).map(batch).collect()
}

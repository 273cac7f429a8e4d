//! Cuts batches into row groups, at places that depend only on the rows.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Int32Type};

use crate::dataflow::flatten;
use crate::error::Result;

/// About DuckDB's 122,880. A row group is held unencoded, so this sets the writer's memory.
pub(super) const GROUP_ROWS: usize = 128 << 10;

/// A row group of wide rows ends with the row that brings it to this size.
const GROUP_BYTES: usize = 16 << 20;

/// A shorter string counts as this long, so a dictionary of short ones is measured without its keys.
const SHORT_STRING_BYTES: usize = 32;

/// Batches under this size are joined, since each array costs about 200 bytes of its own.
const SMALL_BATCH_ROWS: usize = 256;

/// For each column, its values in pieces.
pub(super) type RowGroup = Vec<Vec<ArrayRef>>;

pub(super) struct Gatherer {
    group: RowGroup,
    rows: usize,
    bytes: usize,
    /// How many of the latest pieces are small.
    small_pieces: usize,
}

impl Gatherer {
    pub fn new(columns: usize) -> Self {
        Self { group: vec![Vec::new(); columns], rows: 0, bytes: 0, small_pieces: 0 }
    }

    /// Adds a batch, and gives the row groups that it completes.
    pub fn push(&mut self, columns: &[ArrayRef]) -> Result<Vec<RowGroup>> {
        let len = columns.first().map_or(0, |column| column.len());
        let mut complete = Vec::new();
        let mut start = 0;
        while start < len {
            let (end, bytes) = self.fit(columns, start..len.min(start + GROUP_ROWS - self.rows));
            let rows = end - start;
            if rows >= SMALL_BATCH_ROWS || self.small_pieces == SMALL_BATCH_ROWS {
                self.join_small_pieces()?;
            }
            for (pieces, column) in self.group.iter_mut().zip(columns) {
                pieces.push(if rows == len { column.clone() } else { column.slice(start, rows) });
            }
            self.small_pieces += usize::from(rows < SMALL_BATCH_ROWS);
            self.rows += rows;
            self.bytes += bytes;
            if self.rows == GROUP_ROWS || self.bytes >= GROUP_BYTES {
                complete.extend(self.take());
            }
            start = end;
        }
        Ok(complete)
    }

    /// The rows gathered so far, if there are any.
    pub fn take(&mut self) -> Option<RowGroup> {
        let taken = std::mem::replace(self, Self::new(self.group.len()));
        (taken.rows > 0).then_some(taken.group)
    }

    /// A copy of the rows gathered so far, as one array for each column, or as none.
    pub fn pending(&self) -> Result<Vec<ArrayRef>> {
        self.group.iter().filter(|_| self.rows > 0).map(|pieces| join(pieces)).collect()
    }

    /// Where this row group's share of `rows` ends, and the size of that share.
    fn fit(&self, columns: &[ArrayRef], rows: Range<usize>) -> (usize, usize) {
        let size = |end| columns.iter().map(|c| size(c, rows.start..end)).sum::<usize>();
        let whole = size(rows.end);
        if self.bytes + whole < GROUP_BYTES {
            return (rows.end, whole);
        }
        let (mut below, mut full) = (rows.start, rows.end);
        while below + 1 < full {
            let middle = below.midpoint(full);
            *if self.bytes + size(middle) < GROUP_BYTES { &mut below } else { &mut full } = middle;
        }
        (full, size(full))
    }

    fn join_small_pieces(&mut self) -> Result<()> {
        if self.small_pieces > 1 {
            for pieces in &mut self.group {
                let small = pieces.split_off(pieces.len() - self.small_pieces);
                pieces.push(join(&small)?);
            }
        }
        self.small_pieces = 0;
        Ok(())
    }
}

/// The pieces as one array with no dictionary.
pub(super) fn join(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    let pieces = pieces.iter().map(flatten).collect::<Result<Vec<_>>>()?;
    Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// The bytes in some rows' values. It ignores whatever lies under a null, which varies by kernel.
fn size(array: &dyn Array, rows: Range<usize>) -> usize {
    let Some(nulls) = array.nulls().filter(|_| array.data_type().primitive_width().is_none())
    else {
        return size_of_valid(array, rows);
    };
    let nulls = nulls.inner().slice(rows.start, rows.len());
    let run = |(start, end)| size_of_valid(array, rows.start + start..rows.start + end);
    nulls.set_slices().map(run).sum()
}

fn size_of_valid(array: &dyn Array, rows: Range<usize>) -> usize {
    let span = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    match array.data_type() {
        DataType::Utf8 => {
            let offsets = &array.as_string::<i32>().offsets()[rows.start..=rows.end];
            offsets.windows(2).map(string_size).sum()
        }
        DataType::Binary => span(array.as_binary::<i32>().offsets()).len(),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            size(lists.values(), span(lists.offsets()))
        }
        DataType::Map(..) => size(array.as_map().entries(), span(array.as_map().offsets())),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|field| size(field, rows.clone())).sum()
        }
        DataType::Dictionary(key, _) if **key == DataType::Int32 => {
            let keyed = array.as_dictionary::<Int32Type>();
            let keys = keyed.keys().values()[rows].iter().map(|&key| key as usize);
            match keyed.values().as_string_opt::<i32>().filter(|values| values.null_count() == 0) {
                Some(values)
                    if values.len() < keys.len()
                        && size(values, 0..values.len()) == values.len() * SHORT_STRING_BYTES =>
                {
                    keys.len() * SHORT_STRING_BYTES
                }
                Some(values) => keys.map(|key| string_size(&values.offsets()[key..])).sum(),
                None => keys.map(|key| size(keyed.values(), key..key + 1)).sum(),
            }
        }
        other => rows.len() * other.primitive_width().unwrap_or(1),
    }
}

fn string_size(offsets: &[i32]) -> usize {
    (offsets[1] - offsets[0]).max(SHORT_STRING_BYTES as i32) as usize
}

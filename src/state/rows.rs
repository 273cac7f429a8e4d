//! Rows kept for later: appended at one end, forgotten from the other, and read by id.
//!
//! Ids count up from 0 and are never reused. A row is a run of words: the owner's header, then one
//! word for each column, so that a join's match costs one cache miss rather than one a column.
//! A value too long for a word lies in its chunk's bytes. Nothing refers to the input's buffers,
//! which a single kept row would otherwise pin whole.

use std::collections::VecDeque;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use itertools::Itertools;
use prefetch_index::prefetch_index;
use serde::{Deserialize, Serialize};

use super::encoding::{fits_a_word, from_bytes, from_words, to_bytes, to_words};
use super::interner::Interner;
use super::{KeyPart, LOOKUPS};
use crate::error::Result;

/// In place of an id: gathers as a row of NULLs.
pub(crate) const NO_ROW: u64 = u64::MAX;

const CHUNK_ROWS: usize = 1024;

/// Strings that arrive as dictionaries are kept as numbers, and leave as dictionaries, until a
/// column's distinct strings take this much room. They are never forgotten.
const LABEL_BYTES: usize = 1 << 20;

/// Marks a word as a label's number rather than an offset into the chunk's bytes.
const LABEL: u64 = 1 << 63;

#[derive(Serialize, Deserialize)]
pub(crate) struct RowStore {
    header: usize,
    stride: usize,
    columns: Vec<Column>,
    chunks: VecDeque<Chunk>,
    /// The id of the first chunk's first row.
    start: u64,
    end: u64,
    long_value_bytes: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct Column {
    has_nulls: bool,
    labels: Interner,
}

#[derive(Default, Serialize, Deserialize)]
struct Chunk {
    words: Vec<u64>,
    /// Long values, each after its length in four bytes.
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    /// A bit for each word, set if it is NULL. Empty while none is.
    nulls: Vec<u64>,
}

impl RowStore {
    pub fn new(header: usize, columns: usize) -> Self {
        Self {
            header,
            stride: header + columns,
            columns: (0..columns).map(|_| Column::default()).collect(),
            chunks: VecDeque::new(),
            start: 0,
            end: 0,
            long_value_bytes: 0,
        }
    }

    /// The rows that have not been forgotten.
    pub fn ids(&self) -> std::ops::Range<u64> {
        self.start..self.end
    }

    pub fn len(&self) -> usize {
        (self.end - self.start) as usize
    }

    /// The row's words, its header first.
    #[inline]
    pub fn row(&self, id: u64) -> &[u64] {
        let (chunk, at) = self.locate(id);
        &self.chunks[chunk].words[at..at + self.stride]
    }

    #[inline]
    pub fn row_mut(&mut self, id: u64) -> &mut [u64] {
        let (chunk, at) = self.locate(id);
        &mut self.chunks[chunk].words[at..at + self.stride]
    }

    /// The words of every row, a stretch of rows at a time, and how many words a row has.
    pub fn stretches_mut(&mut self) -> (impl Iterator<Item = &mut [u64]>, usize) {
        (self.chunks.iter_mut().map(|chunk| &mut chunk.words[..]), self.stride)
    }

    #[inline]
    fn locate(&self, id: u64) -> (usize, usize) {
        let row = (id - self.start) as usize;
        (row / CHUNK_ROWS, row % CHUNK_ROWS * self.stride)
    }

    /// Appends rows, given as one slice for each word of the header and one array for each column.
    /// Returns the first one's id.
    pub fn append(&mut self, rows: usize, header: &[&[u64]], columns: &[ArrayRef]) -> Result<u64> {
        let first = self.end;
        self.grow(rows);
        let mut values = Vec::with_capacity(columns.len());
        for (index, column) in columns.iter().enumerate() {
            values.push(self.words_for(first, index, column)?);
            if let Some(nulls) = column.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
                self.mark_nulls(first, index, &nulls);
            }
        }
        let mut words: Vec<&[u64]> =
            header.iter().copied().chain(values.iter().map(|it| &it[..])).collect();
        let mut id = first;
        while id < self.end {
            let count = (self.end - id).min(CHUNK_ROWS as u64 - id % CHUNK_ROWS as u64);
            let (chunk, _) = self.locate(id);
            interleave(&words, count as usize, &mut self.chunks[chunk].words);
            words.iter_mut().for_each(|words| *words = &words[count as usize..]);
            id += count;
        }
        Ok(first)
    }

    fn grow(&mut self, mut rows: usize) {
        while rows > 0 {
            let used = self.end as usize % CHUNK_ROWS;
            if used == 0 {
                let words = Vec::with_capacity(CHUNK_ROWS * self.stride);
                self.chunks.push_back(Chunk { words, ..Chunk::default() });
            }
            let added = rows.min(CHUNK_ROWS - used);
            self.end += added as u64;
            rows -= added;
        }
    }

    fn words_for(
        &mut self,
        first: u64,
        index: usize,
        column: &ArrayRef,
    ) -> Result<ScalarBuffer<u64>> {
        if fits_a_word(column.data_type()) {
            return Ok(to_words(column));
        }
        let labels = &mut self.columns[index].labels;
        let column = std::slice::from_ref(column);
        if matches!(column[0].data_type(), DataType::Dictionary(..)) && labels.bytes() < LABEL_BYTES
        {
            return Ok(labels.intern(column)?.into_iter().map(|number| number | LABEL).collect());
        }
        let values = to_bytes(column)?;
        let store = |row: usize| {
            let (value, (chunk, _)) = (values.value(row), self.locate(first + row as u64));
            let bytes = &mut self.chunks[chunk].bytes;
            let (offset, capacity) = (bytes.len(), bytes.capacity());
            bytes.extend_from_slice(&(value.len() as u32).to_le_bytes());
            bytes.extend_from_slice(value);
            self.long_value_bytes += bytes.capacity() - capacity;
            offset as u64
        };
        Ok((0..values.len()).map(store).collect())
    }

    fn mark_nulls(&mut self, first: u64, index: usize, nulls: &NullBuffer) {
        self.columns[index].has_nulls = true;
        for row in (!nulls.inner()).set_indices() {
            let (chunk, at) = self.locate(first + row as u64);
            let (bits, bit) = (&mut self.chunks[chunk].nulls, at + self.header + index);
            bits.resize(CHUNK_ROWS * self.stride / 64, 0);
            bits[bit / 64] |= 1 << (bit % 64);
        }
    }

    /// The rows' first columns, as many as there are `types`.
    pub fn gather(&mut self, ids: &[u64], types: &[DataType]) -> Result<Vec<ArrayRef>> {
        Ok(self.gather_with(ids, None, types)?.1)
    }

    /// [`Self::gather`], with a word of each row's header if one is named.
    pub fn gather_with(
        &mut self,
        ids: &[u64],
        header_word: Option<usize>,
        types: &[DataType],
    ) -> Result<(Vec<u64>, Vec<ArrayRef>)> {
        let wanted: Vec<_> = (self.header..self.header + types.len()).chain(header_word).collect();
        let mut words = self.words(ids, &wanted);
        let header = words.split_off(types.len()).pop().unwrap_or_default();
        let padded = ids.contains(&NO_ROW);
        let mut columns = Vec::with_capacity(types.len());
        for ((index, mut words), data_type) in words.into_iter().enumerate().zip(types) {
            let nulls = (padded || self.columns[index].has_nulls).then(|| self.nulls(ids, index));
            let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
            let types = std::slice::from_ref(data_type);
            if fits_a_word(data_type) {
                columns.push(from_words(words, nulls, data_type)?);
            } else if words.iter().all(|word| word & LABEL != 0) {
                words.iter_mut().for_each(|word| *word &= !LABEL);
                columns.extend(self.columns[index].labels.decode(&words, nulls, types)?);
            } else {
                let valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                let value = |row| valid(row).then(|| self.long_value(ids[row], index, words[row]));
                let values: Vec<_> = (0..ids.len()).map(value).collect();
                columns.extend(from_bytes(values.iter().copied(), types)?);
            }
        }
        Ok((header, columns))
    }

    /// The `wanted` words of each row, a few rows at a time so that each is fetched once.
    fn words(&self, ids: &[u64], wanted: &[usize]) -> Vec<Vec<u64>> {
        let mut words: Vec<_> = wanted.iter().map(|_| Vec::with_capacity(ids.len())).collect();
        let Some((&first, &last)) = wanted.iter().minmax().into_option() else { return words };
        let (absent, mut rows) = (vec![LABEL; self.stride], Vec::with_capacity(LOOKUPS));
        for ids in ids.chunks(LOOKUPS) {
            rows.clear();
            rows.extend(ids.iter().map(|&id| {
                let row = if id == NO_ROW { &absent } else { self.row(id) };
                prefetch_index(row, first);
                prefetch_index(row, last);
                row
            }));
            for (words, &word) in words.iter_mut().zip(wanted) {
                words.extend(rows.iter().map(|row| row[word]));
            }
        }
        words
    }

    fn nulls(&self, ids: &[u64], index: usize) -> NullBuffer {
        if !self.columns[index].has_nulls {
            return BooleanBuffer::collect_bool(ids.len(), |row| ids[row] != NO_ROW).into();
        }
        let is_set = |id: u64| {
            let (chunk, at) = self.locate(id);
            let bit = at + self.header + index;
            self.chunks[chunk].nulls.get(bit / 64).is_some_and(|bits| bits >> (bit % 64) & 1 == 1)
        };
        BooleanBuffer::collect_bool(ids.len(), |row| ids[row] != NO_ROW && !is_set(ids[row])).into()
    }

    fn long_value(&self, id: u64, index: usize, word: u64) -> &[u8] {
        if word & LABEL != 0 {
            return self.columns[index].labels.get(word & !LABEL);
        }
        let bytes = &self.chunks[self.locate(id).0].bytes[word as usize..];
        let length = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
        &bytes[4..4 + length as usize]
    }

    /// Appends copies of the rows `ids` of `from`, header and all, and returns the first one's id.
    pub fn copy(&mut self, from: &mut Self, ids: &[u64], types: &[DataType]) -> Result<u64> {
        let first = self.end;
        for ids in ids.chunks(8 * CHUNK_ROWS) {
            let word = |at: usize| ids.iter().map(|&id| from.row(id)[at]).collect::<Vec<_>>();
            let header: Vec<_> = (0..self.header).map(word).collect();
            let header: Vec<_> = header.iter().map(Vec::as_slice).collect();
            self.append(ids.len(), &header, &from.gather(ids, types)?)?;
        }
        Ok(first)
    }

    /// The rows among `ids` whose keys are in `keys`, where a header starts with the key's code.
    pub fn part(
        &mut self,
        ids: impl Iterator<Item = u64>,
        keys: &mut KeyPart,
        types: &[DataType],
    ) -> Result<Self> {
        let adopt = |id: u64| Some((id, keys.adopt(self.row(id)[0])?));
        let (ids, codes): (Vec<u64>, Vec<u64>) = ids.filter_map(adopt).unzip();
        let mut part = Self::new(self.header, self.columns.len());
        part.copy(self, &ids, types)?;
        (0..).zip(codes).for_each(|(id, code)| part.row_mut(id)[0] = code);
        Ok(part)
    }

    /// The ids of the oldest chunk, if it is full: the least that can be forgotten.
    pub fn oldest(&self) -> Option<std::ops::Range<u64>> {
        (self.len() >= CHUNK_ROWS).then_some(self.start..self.start + CHUNK_ROWS as u64)
    }

    /// Forgets the chunks that lie wholly before `id`.
    pub fn forget_before(&mut self, id: u64) {
        while self.start + CHUNK_ROWS as u64 <= id.min(self.end) {
            let freed = self.chunks.pop_front().map_or(0, |chunk| chunk.bytes.capacity());
            self.long_value_bytes = self.long_value_bytes.saturating_sub(freed);
            self.start += CHUNK_ROWS as u64;
        }
    }

    pub fn bytes(&self) -> usize {
        let labels: usize = self.columns.iter().map(|column| column.labels.bytes()).sum();
        self.chunks.len() * CHUNK_ROWS * self.stride * 8 + self.long_value_bytes + labels
    }
}

/// Appends the first `rows` rows of `words`, which has a slice for each word of a row.
fn interleave(words: &[&[u64]], rows: usize, out: &mut Vec<u64>) {
    fn of_width<const N: usize>(words: &[&[u64]], rows: usize, out: &mut Vec<u64>) {
        let words: [&[u64]; N] = std::array::from_fn(|word| &words[word][..rows]);
        out.extend(
            (0..rows).flat_map(|row| std::array::from_fn::<_, N, _>(|word| words[word][row])),
        );
    }
    // The room is cold, and the processor fetches for stores only a few lines at a time.
    let room = out.spare_capacity_mut();
    (0..room.len().min(rows * words.len())).step_by(8).for_each(|at| prefetch_index(&*room, at));
    match words.len() {
        3 => of_width::<3>(words, rows, out),
        4 => of_width::<4>(words, rows, out),
        5 => of_width::<5>(words, rows, out),
        stride => {
            let start = out.len();
            out.resize(start + rows * stride, 0);
            for (word, values) in words.iter().enumerate() {
                let rows = out[start..].chunks_exact_mut(stride);
                rows.zip(*values).for_each(|(row, &value)| row[word] = value);
            }
        }
    }
}

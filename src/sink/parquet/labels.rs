//! Strings that repeat, as a dictionary.
//!
//! The crate hashes and compares every row's string, even from an Arrow dictionary. So the strings
//! are numbered here in order of first appearance, and the crate encodes the numbers. Its own
//! dictionary is then 0, 1, 2, …, and the strings take its place.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Int32Type;
use indexmap::IndexSet;
use parquet::basic::{Encoding, Type as Physical};
use parquet::data_type::{self, ByteArray};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor, Type};

use super::chunk::{self, Chunk};
use super::gather::GROUP_ROWS;

/// Past a quarter of a full row group, the dictionary is most of the chunk and saves little.
const MOST_LABELS: usize = GROUP_ROWS / 4;

/// Longer bounds are left out, since readers load the whole footer.
const LONGEST_BOUND: usize = 256;

const UNSEEN: i32 = -1;

#[derive(Default)]
struct Labels<'a> {
    strings: IndexSet<&'a str, foldhash::fast::RandomState>,
    /// The latest piece's dictionary, with our number for each of its entries.
    translation: Option<(&'a ArrayRef, Vec<i32>)>,
}

/// `None` if there are too many distinct strings.
pub(super) fn encode(leaf: &ColumnDescPtr, pieces: &[ArrayRef]) -> Result<Option<Chunk>> {
    let mut labels = Labels::default();
    let numbers = pieces.iter().map(|piece| labels.number(piece));
    let Some(numbers) = numbers.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let mut dictionary = Vec::new();
    for string in &labels.strings {
        dictionary.extend((string.len() as u32).to_le_bytes());
        dictionary.extend(string.as_bytes());
    }

    let integer = Type::primitive_type_builder(leaf.name(), Physical::INT32).build()?;
    let integer =
        ColumnDescriptor::new(Arc::new(integer), leaf.max_def_level(), 0, leaf.path().clone());
    let stretches = numbers.iter().map(Vec::as_slice).zip(pieces);
    let mut chunk = chunk::write::<data_type::Int32Type>(
        &Arc::new(integer),
        Encoding::RLE_DICTIONARY,
        stretches,
        Some(dictionary),
    )?;
    chunk.closed.metadata = describe_as(leaf, &chunk.closed.metadata)?;

    let bounds = (labels.strings.iter().min().zip(labels.strings.iter().max()))
        .filter(|(least, greatest)| least.len().max(greatest.len()) <= LONGEST_BOUND)
        .map(|(least, greatest)| (ByteArray::from(*least), ByteArray::from(*greatest)));
    chunk.with_bounds(bounds, pieces).map(Some)
}

fn describe_as(leaf: &ColumnDescPtr, chunk: &ColumnChunkMetaData) -> Result<ColumnChunkMetaData> {
    ColumnChunkMetaData::builder(leaf.clone())
        .set_compression(chunk.compression())
        .set_encodings(chunk.encodings().collect())
        .set_page_encoding_stats(chunk.page_encoding_stats().cloned().unwrap_or_default())
        .set_num_values(chunk.num_values())
        .set_dictionary_page_offset(chunk.dictionary_page_offset())
        .set_data_page_offset(chunk.data_page_offset())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .build()
}

impl<'a> Labels<'a> {
    /// The number of each string that is not null.
    fn number(&mut self, piece: &'a ArrayRef) -> Option<Vec<i32>> {
        let strings = &mut self.strings;
        let mut intern = |string| strings.insert_full(string).0 as i32;
        let numbers = match piece.as_dictionary_opt::<Int32Type>() {
            None => {
                let values = piece.as_string_opt::<i32>()?;
                present(piece, |row| intern(values.value(row)))
            }
            Some(keyed) => {
                let (keys, values) = (&keyed.keys().values()[..], keyed.values());
                self.translation.take_if(|(known, _)| !Arc::ptr_eq(known, values));
                let (_, known) =
                    self.translation.get_or_insert_with(|| (values, vec![UNSEEN; values.len()]));
                let (known, values) = (&mut known[..], values.as_string_opt::<i32>()?);
                present(piece, |row| {
                    let key = keys[row] as usize;
                    if known[key] == UNSEEN {
                        known[key] = intern(values.value(key));
                    }
                    known[key]
                })
            }
        };
        (self.strings.len() <= MOST_LABELS).then_some(numbers)
    }
}

fn present(piece: &ArrayRef, number: impl FnMut(usize) -> i32) -> Vec<i32> {
    match piece.logical_nulls() {
        Some(nulls) => nulls.valid_indices().map(number).collect(),
        None => (0..piece.len()).map(number).collect(),
    }
}

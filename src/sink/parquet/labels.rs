//! Strings that repeat, as a dictionary. The `parquet` crate would hash every row's string, even
//! from an Arrow dictionary.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Int32Type;
use indexmap::IndexSet;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{self, Chunk, Values, extend_present};
use super::gather::GROUP_ROWS;
use crate::kernels::{UNKNOWN, translated};

/// Past a quarter of a full row group, the dictionary is most of the chunk and saves little.
const MOST_LABELS: usize = GROUP_ROWS / 4;

/// Longer bounds are left out, since readers load the whole footer.
const LONGEST_BOUND: usize = 256;

#[derive(Default)]
struct Labels<'a> {
    strings: IndexSet<&'a str, foldhash::fast::RandomState>,
    /// The latest piece's dictionary, with our number for each of its entries.
    translation: Option<(&'a ArrayRef, Vec<u32>)>,
}

/// `None` if there are too many distinct strings.
pub(super) fn encode(leaf: &ColumnDescPtr, pieces: &[ArrayRef]) -> Result<Option<Chunk>> {
    let mut labels = Labels::default();
    let mut keys = Vec::with_capacity(pieces.iter().map(|piece| piece.len()).sum());
    if pieces.iter().try_for_each(|piece| labels.number(piece, &mut keys)).is_none() {
        return Ok(None);
    }
    let mut dictionary = Vec::new();
    for string in &labels.strings {
        dictionary.extend((string.len() as u32).to_le_bytes());
        dictionary.extend(string.as_bytes());
    }
    let bounds = (labels.strings.iter().min().zip(labels.strings.iter().max()))
        .filter(|(least, greatest)| least.len().max(greatest.len()) <= LONGEST_BOUND)
        .map(|(least, greatest)| (ByteArray::from(*least), ByteArray::from(*greatest)));
    let values = Values::Keyed { dictionary, entries: labels.strings.len(), keys };
    chunk::write(leaf, pieces, values, bounds).map(Some)
}

impl<'a> Labels<'a> {
    /// Appends the number of each string that is not null, in order of first appearance.
    fn number(&mut self, piece: &'a ArrayRef, numbers: &mut Vec<u32>) -> Option<()> {
        let strings = &mut self.strings;
        let mut intern = |string| strings.insert_full(string).0 as u32;
        match piece.as_dictionary_opt::<Int32Type>() {
            None => {
                let values = piece.as_string_opt::<i32>()?;
                extend_present(numbers, piece, |row| intern(values.value(row)));
            }
            Some(keyed) => {
                let (mut keys, values) = (&keyed.keys().values()[..], keyed.values());
                self.translation.take_if(|(known, _)| !Arc::ptr_eq(known, values));
                let (_, known) =
                    self.translation.get_or_insert_with(|| (values, vec![UNKNOWN; values.len()]));
                let values = values.as_string_opt::<i32>()?;
                let mut present = Vec::new();
                if piece.logical_null_count() > 0 {
                    extend_present(&mut present, piece, |row| keys[row]);
                    keys = &present;
                }
                numbers.append(&mut translated(keys, known, |key| intern(values.value(key))));
            }
        }
        (self.strings.len() <= MOST_LABELS).then_some(())
    }
}

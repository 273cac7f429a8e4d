//! A flat column's chunk as one page, after its dictionary if it has one.

use arrow::array::{Array, ArrayRef};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::packing;

pub(super) struct Chunk {
    pub bytes: Bytes,
    pub closed: ColumnCloseResult,
}

/// The values that are not null.
pub(super) enum Values {
    /// Each is `base` plus its offset, which is under 2³¹.
    Offsets { base: i64, offsets: Vec<u32> },
    /// The dictionary has `entries` values, in the PLAIN encoding.
    Keyed { dictionary: Vec<u8>, entries: usize, keys: Vec<u32> },
    /// In the PLAIN encoding.
    Plain(Vec<u8>),
}

/// `pieces` say where the nulls go. `bounds` are the least value and the greatest.
pub(super) fn write<T>(
    leaf: &ColumnDescPtr,
    pieces: &[ArrayRef],
    values: Values,
    bounds: Option<(T, T)>,
) -> Result<Chunk>
where
    Statistics: From<ValueStatistics<T>>,
{
    let rows: usize = pieces.iter().map(|piece| piece.len()).sum();
    let nulls: usize = pieces.iter().map(|piece| piece.logical_null_count()).sum();
    let mut data = Vec::with_capacity(3 * rows);
    if leaf.max_def_level() > 0 {
        levels(pieces, rows, nulls, &mut data);
    }
    let mut pages = Vec::new();
    let encoding = match values {
        Values::Offsets { base, offsets } => {
            packing::deltas(base, &offsets, &mut data);
            Encoding::DELTA_BINARY_PACKED
        }
        Values::Keyed { dictionary, entries, keys } => {
            pages.push(compress(&dictionary, |buf| Page::DictionaryPage {
                buf,
                num_values: entries as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            })?);
            let width = entries.max(2).next_power_of_two().ilog2() as u8;
            data.push(width);
            packing::hybrid(&keys, width, &mut data);
            Encoding::RLE_DICTIONARY
        }
        Values::Plain(mut bytes) => {
            data.append(&mut bytes);
            Encoding::PLAIN
        }
    };
    pages.push(compress(&data, |buf| Page::DataPage {
        buf,
        num_values: rows as u32,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    })?);

    let kinds = pages.iter().map(|page| PageEncodingStats {
        page_type: page.page_type(),
        encoding: page.encoding(),
        count: 1,
    });
    let (least, greatest) = bounds.unzip();
    let statistics = ValueStatistics::new(least, greatest, None, Some(nulls as u64), false)
        .with_backwards_compatible_min_max(leaf.sort_order().is_signed());
    let metadata = ColumnChunkMetaData::builder(leaf.clone())
        .set_compression(Compression::SNAPPY)
        .set_encodings(pages.iter().map(CompressedPage::encoding).chain([Encoding::RLE]).collect())
        .set_page_encoding_stats(kinds.collect())
        .set_statistics(statistics.into())
        .set_num_values(rows as i64)
        .set_dictionary_page_offset((pages.len() > 1).then_some(0));

    let size = pages.iter().map(|page| page.compressed_size() + 64).sum();
    let mut sink = TrackedWrite::new(Vec::with_capacity(size));
    let (mut last_offset, mut uncompressed) = (0, 0);
    for page in pages {
        let written = SerializedPageWriter::new(&mut sink).write_page(page)?;
        (last_offset, uncompressed) = (written.offset, uncompressed + written.uncompressed_size);
    }
    let bytes = Bytes::from(sink.into_inner()?);
    let closed = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: rows as u64,
        metadata: metadata
            .set_data_page_offset(last_offset as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed as i64)
            .build()?,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok(Chunk { bytes, closed })
}

/// Which rows have a value, after the length of that in four bytes.
fn levels(pieces: &[ArrayRef], rows: usize, nulls: usize, out: &mut Vec<u8>) {
    let mut encoded = Vec::new();
    if nulls == 0 {
        packing::run(1, rows, 1, &mut encoded);
    } else {
        let mut levels = Vec::with_capacity(rows);
        for piece in pieces {
            match piece.logical_nulls() {
                Some(nulls) => levels.extend(nulls.iter().map(u32::from)),
                None => levels.resize(levels.len() + piece.len(), 1),
            }
        }
        packing::hybrid(&levels, 1, &mut encoded);
    }
    out.extend((encoded.len() as u32).to_le_bytes());
    out.extend(encoded);
}

fn compress(plain: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<CompressedPage> {
    let compressed = snap::raw::Encoder::new().compress_vec(plain)?;
    Ok(CompressedPage::new(page(compressed.into()), plain.len()))
}

/// Appends what `make` gives for each row of `piece` that is not null.
pub(super) fn extend_present<T>(out: &mut Vec<T>, piece: &ArrayRef, make: impl FnMut(usize) -> T) {
    match piece.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => out.extend(nulls.valid_indices().map(make)),
        None => out.extend((0..piece.len()).map(make)),
    }
}

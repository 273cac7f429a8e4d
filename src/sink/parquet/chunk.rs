//! A flat column's chunk, through the crate's typed column writer. Unlike its Arrow writer, that
//! takes values where they lie, and lets each chunk have its own encoding.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriteSpec, PageWriter};
use parquet::column::writer::{ColumnCloseResult, get_column_writer, get_typed_column_writer};
use parquet::data_type::DataType;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::gather::GROUP_ROWS;

/// The crate starts a page with a megabyte of buffer, so few pages are cheaper than many.
const PAGE_ROWS: usize = GROUP_ROWS / 2;

pub(super) struct Chunk {
    pub bytes: Bytes,
    pub closed: ColumnCloseResult,
}

/// A stretch of a column: the values that are not null, and the array that says where they go.
pub(super) type Stretch<'a, T> = (&'a [<T as DataType>::T], &'a ArrayRef);

pub(super) fn properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
}

/// The chunk has no statistics. `dictionary`, if given, is stored in place of the writer's own.
pub(super) fn write<'a, T: DataType>(
    leaf: &ColumnDescPtr,
    encoding: Encoding,
    stretches: impl Iterator<Item = Stretch<'a, T>>,
    dictionary: Option<Vec<u8>>,
) -> Result<Chunk> {
    let properties = properties()
        .set_statistics_enabled(EnabledStatistics::None)
        .set_write_batch_size(PAGE_ROWS)
        .set_data_page_row_count_limit(PAGE_ROWS);
    let properties = match encoding {
        Encoding::RLE_DICTIONARY => properties.set_dictionary_page_size_limit(usize::MAX),
        other => properties.set_dictionary_enabled(false).set_encoding(other),
    };
    let mut sink = TrackedWrite::new(Vec::new());
    let pages = Box::new(Pages { sink: SerializedPageWriter::new(&mut sink), dictionary });
    let writer = get_column_writer(leaf.clone(), Arc::new(properties.build()), pages);
    let mut writer = get_typed_column_writer::<T>(writer);

    // Pages end where a write does, so writes must not depend on where the stretches end.
    let (mut values, mut levels) = (Vec::with_capacity(PAGE_ROWS), Vec::with_capacity(PAGE_ROWS));
    let mut flush = |values: &mut Vec<T::T>, levels: &mut Vec<i16>| {
        writer.write_batch(values, (leaf.max_def_level() > 0).then_some(levels), None)?;
        values.clear();
        levels.clear();
        Result::<()>::Ok(())
    };
    for (mut present, array) in stretches {
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let mut row = 0;
        while row < array.len() {
            let rows = (array.len() - row).min(PAGE_ROWS - levels.len());
            let nulls = nulls.as_ref().map(|nulls| nulls.slice(row, rows));
            match &nulls {
                Some(nulls) => levels.extend(nulls.iter().map(i16::from)),
                None => levels.resize(levels.len() + rows, 1),
            }
            let now;
            (now, present) = present.split_at(rows - nulls.map_or(0, |nulls| nulls.null_count()));
            values.extend_from_slice(now);
            row += rows;
            if levels.len() == PAGE_ROWS {
                flush(&mut values, &mut levels)?;
            }
        }
    }
    flush(&mut values, &mut levels)?;
    let closed = writer.close()?;
    Ok(Chunk { bytes: sink.into_inner()?.into(), closed })
}

impl Chunk {
    /// The crate would compare values one at a time, asking their type for each.
    pub fn with_bounds<T>(mut self, bounds: Option<(T, T)>, pieces: &[ArrayRef]) -> Result<Self>
    where
        Statistics: From<ValueStatistics<T>>,
    {
        let nulls = pieces.iter().map(|piece| piece.logical_null_count() as u64).sum();
        let is_signed = self.closed.metadata.column_descr().sort_order().is_signed();
        let (least, greatest) = bounds.unzip();
        let statistics = ValueStatistics::new(least, greatest, None, Some(nulls), false)
            .with_backwards_compatible_min_max(is_signed);
        self.closed.metadata =
            self.closed.metadata.into_builder().set_statistics(statistics.into()).build()?;
        Ok(self)
    }
}

struct Pages<P> {
    sink: P,
    dictionary: Option<Vec<u8>>,
}

impl<P: PageWriter> PageWriter for Pages<P> {
    fn write_page(&mut self, page: CompressedPage) -> Result<PageWriteSpec> {
        let Some(plain) = self.dictionary.take_if(|_| page.compressed_page().is_dictionary_page())
        else {
            return self.sink.write_page(page);
        };
        let page = Page::DictionaryPage {
            buf: snap::raw::Encoder::new().compress_vec(&plain)?.into(),
            num_values: page.num_values(),
            encoding: page.encoding(),
            is_sorted: false,
        };
        self.sink.write_page(CompressedPage::new(page, plain.len()))
    }

    fn close(&mut self) -> Result<()> {
        self.sink.close()
    }
}

//! Continues a file from a checkpoint, so that it ends with the bytes of one written in one go.
//!
//! What the file still lacks is saved: the footer so far, and the rows of the unfinished row group.

use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataOptions,
    ParquetMetaDataReader, ParquetMetaDataWriter,
};
use parquet::file::statistics::Statistics;

use super::ParquetWriter;
use crate::dataflow::snapshot::{self, Loader, Saver};
use crate::error::Result;
use crate::sink::Outlet;

impl ParquetWriter<Outlet> {
    pub fn save(&mut self, saver: Saver) -> Result<()> {
        self.settle()?;
        let mut writer = self.file.state();
        writer.flush()?;
        let schema = self.leaves.clone().into();
        let file = FileMetaData::new(1, 0, None, None, schema, None);
        let metadata = ParquetMetaData::new(file, writer.flushed_row_groups().to_vec());
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &metadata).finish()?;
        saver(&footer)?;
        saver(&snapshot::columns_to_bytes(&self.gatherer.pending()?)?)
    }

    /// Copies each finished row group, undecoded, for the file writer to note in its footer.
    pub fn restore(&mut self, loader: Loader) -> Result<()> {
        let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
        let footer =
            ParquetMetaDataReader::decode_metadata_with_options(&loader()?, Some(&options))?;
        let mut writer = self.file.state();
        let written = writer.inner().written()?.into_inner();
        for saved in footer.row_groups() {
            let mut group = writer.next_row_group()?;
            for column in saved.columns() {
                let closed = ColumnCloseResult {
                    bytes_written: column.compressed_size() as u64,
                    rows_written: saved.num_rows() as u64,
                    metadata: as_written(column)?,
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                group.append_column(&written, closed)?;
            }
            group.close()?;
        }
        writer.flush()?;
        drop(writer);
        self.row_groups = footer.num_row_groups();
        self.write(&snapshot::columns_from_bytes(loader()?)?)
    }
}

/// Signed bounds are also written in Parquet's deprecated fields, which reading a footer forgets.
fn as_written(column: &ColumnChunkMetaData) -> Result<ColumnChunkMetaData> {
    let Some(statistics) = column.statistics().cloned() else { return Ok(column.clone()) };
    let is_signed = column.column_descr().sort_order().is_signed();
    let statistics: Statistics = match statistics {
        Statistics::Boolean(it) => it.with_backwards_compatible_min_max(is_signed).into(),
        Statistics::Int32(it) => it.with_backwards_compatible_min_max(is_signed).into(),
        Statistics::Int64(it) => it.with_backwards_compatible_min_max(is_signed).into(),
        Statistics::Int96(it) => it.with_backwards_compatible_min_max(is_signed).into(),
        Statistics::Float(it) => it.with_backwards_compatible_min_max(is_signed).into(),
        Statistics::Double(it) => it.with_backwards_compatible_min_max(is_signed).into(),
        Statistics::ByteArray(it) => it.with_backwards_compatible_min_max(is_signed).into(),
        Statistics::FixedLenByteArray(it) => it.with_backwards_compatible_min_max(is_signed).into(),
    };
    Ok(column.clone().into_builder().set_statistics(statistics).build()?)
}

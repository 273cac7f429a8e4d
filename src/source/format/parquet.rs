//! A Parquet file's row groups as chunks.

use std::iter::once;

use itertools::Itertools;

use super::Request;
use super::input::Input;
use super::scan::{Chunk, Chunks};
use crate::dataflow::Runtime;
use crate::error::Result;
use crate::source::location::Seekable;
use crate::source::parquet::ParquetFile;

pub(super) fn open(input: &Input) -> Result<ParquetFile> {
    match input.by_position()? {
        Seekable::File(path) => ParquetFile::open(&path),
        Seekable::Held(bytes) => ParquetFile::from_bytes(&*input.name, bytes),
        #[cfg(feature = "cloud")]
        Seekable::Remote(object) => ParquetFile::from_reader(&*input.name, object.blocks()),
    }
}

/// With no `runtime`, the whole file is decoded at once, on this thread.
pub(super) fn chunks(
    file: &ParquetFile,
    request: &Request,
    runtime: Option<&Runtime>,
    batch_size: usize,
) -> Result<Chunks> {
    let columns = request.columns.indexes(file.schema().fields());
    let ends = file.row_counts().iter().scan(0, |end, &rows| {
        *end += rows as u64;
        Some(*end)
    });
    let starts: Vec<u64> = once(0).chain(ends).collect();
    let mut groups = request.row_groups.clone().unwrap_or_else(|| (0..starts.len() - 1).collect());
    groups.retain(|&group| starts[group + 1] > request.after_line);

    let Some(runtime) = runtime else {
        let chunks = Chunk::each_of(file.read_whole(&columns, batch_size)?.into_iter().map(Ok), 0);
        return Ok(Box::new(chunks.filter_ok(move |chunk| {
            let group = starts.partition_point(|&start| start < chunk.last_line).saturating_sub(1);
            groups.binary_search(&group).is_ok()
        })));
    };
    let (file, runtime) = (file.clone(), runtime.clone());
    let runs: Vec<_> = groups.chunk_by(|a, b| a + 1 == *b).map(<[usize]>::to_vec).collect();
    Ok(Box::new(runs.into_iter().flat_map(move |run| {
        let start = starts[run[0]];
        Chunk::each_of(file.read(&columns, run, &runtime), start)
    })))
}

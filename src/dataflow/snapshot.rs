//! State as a sequence of byte strings, so that no more than one need be in memory at once.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};

use super::flatten;
use crate::error::{Error, Result};

/// Takes the next piece of a snapshot.
pub(crate) type Saver<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Gives the pieces back, in the same order.
pub(crate) type Loader<'a> = &'a mut dyn FnMut() -> Result<Vec<u8>>;

pub(crate) fn to_bytes(state: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_vec(state).map_err(|error| Error::Failed(format!("cannot save state: {error}")))
}

pub(crate) fn from_bytes<'a, T: Deserialize<'a>>(saved: &'a [u8]) -> Result<T> {
    let damaged = |error| Error::Failed(format!("the saved state is damaged: {error}"));
    postcard::from_bytes(saved).map_err(damaged)
}

/// Columns of one length as an Arrow stream, or nothing if there are none.
pub(crate) fn columns_to_bytes(columns: &[ArrayRef]) -> Result<Vec<u8>> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let columns = columns.iter().map(|column| Ok(("", flatten(column)?)));
    let rows = RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?;
    let size = |column: &ArrayRef| column.to_data().get_slice_memory_size().unwrap_or(0);
    let size: usize = rows.columns().iter().map(|column| size(column) + 512).sum();
    let bytes = Vec::with_capacity(size + size / 32);
    let mut writer = StreamWriter::try_new(bytes, rows.schema_ref())?;
    writer.write(&rows)?;
    Ok(writer.into_inner()?)
}

pub(crate) fn columns_from_bytes(saved: Vec<u8>) -> Result<Vec<ArrayRef>> {
    let rows = StreamDecoder::new().decode(&mut Buffer::from_vec(saved))?;
    Ok(rows.map_or(Vec::new(), |rows| rows.into_parts().1))
}

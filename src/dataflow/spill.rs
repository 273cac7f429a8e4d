//! Bytes and batches set aside on disk.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, UInt64Array};
use arrow::datatypes::{Int64Type, UInt64Type};
use parking_lot::Mutex;

use super::{Batch, snapshot};
use crate::error::{Error, Result};

/// A file in the system's temporary folder. It has no name, so it is gone with the last
/// [`Extent`] in it, however the process ends.
#[derive(Debug, Default)]
pub(crate) struct SpillFile(Option<Arc<Mutex<File>>>);

/// Something written to a [`SpillFile`].
#[derive(Debug, Clone)]
pub(crate) struct Extent {
    file: Arc<Mutex<File>>,
    offset: u64,
    len: usize,
}

impl SpillFile {
    pub fn write(&mut self, bytes: &[u8]) -> Result<Extent> {
        let file = match &self.0 {
            Some(file) => file,
            None => self.0.insert(Arc::new(Mutex::new(tempfile::tempfile().map_err(failed)?))),
        };
        let mut open = file.lock();
        let offset = open.seek(SeekFrom::End(0)).map_err(failed)?;
        open.write_all(bytes).map_err(failed)?;
        Ok(Extent { file: file.clone(), offset, len: bytes.len() })
    }

    pub fn write_batch(&mut self, batch: &Batch) -> Result<Extent> {
        let deleted = batch.deleted.clone().map(|bits| Arc::new(BooleanArray::from(bits)) as _);
        let mut columns: Vec<ArrayRef> = deleted.into_iter().collect();
        columns.push(Arc::new(Int64Array::new(batch.times.clone(), None)));
        columns.push(Arc::new(UInt64Array::new(batch.positions.clone(), None)));
        columns.extend_from_slice(&batch.columns);
        self.write(&snapshot::columns_to_bytes(&columns)?)
    }
}

impl Extent {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len];
        self.read_into(&mut bytes).map(|()| bytes)
    }

    pub fn read_into(&self, bytes: &mut [u8]) -> Result<()> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.offset)).and_then(|_| file.read_exact(bytes)).map_err(failed)
    }

    pub fn read_batch(&self) -> Result<Batch> {
        let columns = snapshot::columns_from_bytes(self.read()?)?;
        let first = columns.first().ok_or_else(|| failed(io::ErrorKind::UnexpectedEof.into()))?;
        let deleted = first.as_boolean_opt().map(|bits| bits.values().clone());
        let columns = &columns[usize::from(deleted.is_some())..];
        Ok(Batch {
            times: columns[0].as_primitive::<Int64Type>().values().clone(),
            positions: columns[1].as_primitive::<UInt64Type>().values().clone(),
            columns: columns[2..].to_vec(),
            deleted,
        })
    }
}

fn failed(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::Failed(format!(
        "cannot spill to {}: {error}; make room there, point TMPDIR elsewhere, or raise the \
         memory limit",
        folder.display()
    ))
}

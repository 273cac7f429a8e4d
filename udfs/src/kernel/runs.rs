//! Results of varying length: each row appends a run to one shared buffer.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, ListArray, MapArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use datafusion_common::{DataFusionError, Result, exec_datafusion_err, internal_err};

use super::batch::Misses;
use super::{Batch, Row};
use crate::{Failure, Outcome};

/// The most memory that one result may take. Arrow's 32-bit offsets reach no further.
const MAX_BYTES: usize = i32::MAX as usize;

/// A buffer that can drop what a row appended before it turned out to have no value.
pub(crate) trait Buffer: Default {
    fn len(&self) -> usize;
    fn truncate(&mut self, len: usize);
    fn bytes(&self) -> usize {
        self.len()
    }
}

impl Buffer for String {
    fn len(&self) -> usize {
        self.len()
    }

    fn truncate(&mut self, len: usize) {
        self.truncate(len);
    }
}

impl<T> Buffer for Vec<T> {
    fn len(&self) -> usize {
        self.len()
    }

    fn truncate(&mut self, len: usize) {
        self.truncate(len);
    }

    fn bytes(&self) -> usize {
        size_of_val(self.as_slice())
    }
}

/// The keys and values of maps.
impl Buffer for (Pieces, Pieces) {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
        self.1.truncate(len);
    }

    fn bytes(&self) -> usize {
        self.0.bytes().max(self.1.bytes())
    }
}

/// Values to gather, each as the number of an array and an index in it.
pub(crate) type Picks = Vec<(usize, usize)>;

/// The STRING or BYTES elements of arrays.
pub(crate) struct Pieces {
    bytes: Vec<u8>,
    offsets: Vec<i32>,
    valid: Vec<bool>,
}

impl Default for Pieces {
    fn default() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0], valid: Vec::new() }
    }
}

impl Buffer for Pieces {
    fn len(&self) -> usize {
        self.valid.len()
    }

    fn truncate(&mut self, len: usize) {
        self.bytes.truncate(self.offsets[len] as usize);
        self.offsets.truncate(len + 1);
        self.valid.truncate(len);
    }

    fn bytes(&self) -> usize {
        self.bytes.len().max(self.offsets.bytes())
    }
}

impl Pieces {
    pub fn push(&mut self, piece: impl AsRef<[u8]>) {
        self.push_option(Some(piece));
    }

    pub fn push_option(&mut self, piece: Option<impl AsRef<[u8]>>) {
        self.valid.push(piece.is_some());
        self.bytes.extend_from_slice(piece.as_ref().map_or(&[], AsRef::as_ref));
        self.offsets.push(self.bytes.len() as i32);
    }

    fn finish(self, data_type: &DataType) -> Result<ArrayRef> {
        let nulls = self.valid.contains(&false).then(|| self.valid.into());
        byte_array(data_type, OffsetBuffer::new(self.offsets.into()), self.bytes, nulls)
    }
}

fn byte_array(
    data_type: &DataType,
    offsets: OffsetBuffer<i32>,
    bytes: Vec<u8>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    Ok(match data_type {
        DataType::Binary => Arc::new(BinaryArray::try_new(offsets, bytes.into(), nulls)?),
        _ => Arc::new(StringArray::try_new(offsets, bytes.into(), nulls)?),
    })
}

/// Where each row's run lies, and which rows have none.
pub(crate) struct Runs<'a> {
    data_type: &'a DataType,
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
    failures: Vec<Failure>,
}

impl Runs<'_> {
    /// Arrays of the elements in `columns[0]`, or of structs or map entries made of all `columns`.
    pub fn nest(self, columns: Vec<ArrayRef>) -> Result<Outcome> {
        let (DataType::List(field) | DataType::Map(field, _)) = self.data_type else {
            return internal_err!("{} has no elements", self.data_type);
        };
        let structs = |fields| StructArray::try_new(fields, columns.clone(), None);
        let (offsets, nulls) = (self.offsets, self.nulls);
        let values: ArrayRef = match (self.data_type, field.data_type(), columns.as_slice()) {
            (_, _, [elements]) => {
                Arc::new(ListArray::try_new(field.clone(), offsets, elements.clone(), nulls)?)
            }
            (DataType::Map(..), DataType::Struct(fields), _) => Arc::new(MapArray::try_new(
                field.clone(),
                offsets,
                structs(fields.clone())?,
                nulls,
                false,
            )?),
            (_, DataType::Struct(fields), _) => Arc::new(ListArray::try_new(
                field.clone(),
                offsets,
                Arc::new(structs(fields.clone())?),
                nulls,
            )?),
            _ => return internal_err!("{} has no fields", self.data_type),
        };
        Ok(Outcome { values, failures: self.failures })
    }

    /// Like [`Self::nest`], with each column gathered from its own list of arrays.
    pub fn gather(self, picks: &Picks, columns: &[&[&dyn Array]]) -> Result<Outcome> {
        self.nest(
            columns.iter().map(|sources| interleave(sources, picks)).collect::<Result<_, _>>()?,
        )
    }
}

impl Batch<'_> {
    pub fn runs<B: Buffer>(
        &self,
        mut append: impl FnMut(usize, &mut B) -> Row<()>,
    ) -> Result<(B, Runs<'_>)> {
        let (mut buffer, mut misses) = (B::default(), Misses::new(self.rows));
        let mut offsets = Vec::with_capacity(self.rows + 1);
        offsets.push(0);
        for row in 0..self.rows {
            let start = buffer.len();
            if misses.record(row, append(row, &mut buffer)).is_none() {
                buffer.truncate(start);
            }
            if buffer.bytes() > MAX_BYTES {
                return Err(too_large());
            }
            offsets.push(buffer.len() as i32);
        }
        let (offsets, (nulls, failures)) = (OffsetBuffer::new(offsets.into()), misses.finish());
        Ok((buffer, Runs { data_type: self.return_type, offsets, nulls, failures }))
    }

    pub fn map_strings(
        &self,
        append: impl FnMut(usize, &mut String) -> Row<()>,
    ) -> Result<Outcome> {
        self.flat(append)
    }

    /// Builds BYTES or, if that is the return type, a STRING from its UTF-8.
    pub fn map_bytes(&self, append: impl FnMut(usize, &mut Vec<u8>) -> Row<()>) -> Result<Outcome> {
        self.flat(append)
    }

    fn flat<B: Buffer + Into<Vec<u8>>>(
        &self,
        append: impl FnMut(usize, &mut B) -> Row<()>,
    ) -> Result<Outcome> {
        let (bytes, Runs { data_type, offsets, nulls, failures }) = self.runs(append)?;
        Ok(Outcome { values: byte_array(data_type, offsets, bytes.into(), nulls)?, failures })
    }

    /// Builds an `ARRAY<STRING>` or an `ARRAY<BYTES>`.
    pub fn map_pieces(&self, append: impl FnMut(usize, &mut Pieces) -> Row<()>) -> Result<Outcome> {
        let (pieces, runs) = self.runs(append)?;
        let element = crate::types::element_type(self.return_type).unwrap_or(&DataType::Utf8);
        runs.nest(vec![pieces.finish(element)?])
    }

    /// Builds a `MAP<STRING, STRING>`.
    pub fn map_pairs(
        &self,
        append: impl FnMut(usize, &mut (Pieces, Pieces)) -> Row<()>,
    ) -> Result<Outcome> {
        let ((keys, values), runs) = self.runs(append)?;
        runs.nest(vec![keys.finish(&DataType::Utf8)?, values.finish(&DataType::Utf8)?])
    }

    /// Builds arrays whose elements are picked from `sources`.
    pub fn map_elements(
        &self,
        sources: &[&dyn Array],
        append: impl FnMut(usize, &mut Picks) -> Row<()>,
    ) -> Result<Outcome> {
        let (picks, runs) = self.runs(append)?;
        runs.gather(&picks, &[sources])
    }
}

fn too_large() -> DataFusionError {
    exec_datafusion_err!(
        "a function's results for one batch exceed 2 GiB; use a smaller batch size"
    )
}

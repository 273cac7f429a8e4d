//! Rows in flight: their columns, and what the dataflow knows of each row besides.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Int32DictionaryArray, Int64Array,
    RecordBatch, RecordBatchOptions, UInt32Array, UInt64Array, new_empty_array,
};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::{FilterBuilder, concat, take};
use arrow::datatypes::{Int32Type, Int64Type, SchemaRef, UInt64Type};

use crate::error::Result;

/// The position of the rows that the end of input releases.
pub(crate) const END_OF_INPUT: u64 = u64::MAX;

/// One batch for each source, in the plan's order of sources, together holding a stretch of the
/// arrival order. A source with no rows in that stretch has `None`.
pub(crate) type Step = Vec<Option<Batch>>;

/// Rows in arrival order.
#[derive(Debug, Clone)]
pub(crate) struct Batch {
    /// Of the types in the operator's schema, except that a STRING column may be a
    /// `Dictionary(Int32, Utf8)` in any batch. [`flatten`] undoes that.
    pub columns: Vec<ArrayRef>,
    /// Each row's ROWTIME, never negative.
    pub times: ScalarBuffer<i64>,
    /// The place in the run's arrival order of the input record that caused each row. It never
    /// falls, and rows caused by one record share it.
    pub positions: ScalarBuffer<u64>,
    /// Which rows are tombstones. These keep their key and window; other columns are NULL.
    pub deleted: Option<BooleanBuffer>,
}

impl Batch {
    pub fn empty(schema: &SchemaRef) -> Self {
        let columns = schema.fields().iter().map(|field| new_empty_array(field.data_type()));
        let (times, positions) = (Vec::new().into(), Vec::new().into());
        Self { columns: columns.collect(), times, positions, deleted: None }
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// About how much memory the rows would take in a batch of their own.
    pub fn bytes(&self) -> usize {
        let bytes = |column: &ArrayRef| match column.as_any_dictionary_opt() {
            Some(labels) => {
                let label = labels.values().get_buffer_memory_size() / labels.values().len().max(1);
                column.len() * (4 + label)
            }
            None => column.to_data().get_slice_memory_size().unwrap_or(0),
        };
        self.columns.iter().map(|column| 128 + bytes(column)).sum::<usize>() + 16 * self.len() + 256
    }

    pub fn is_deleted(&self, row: usize) -> bool {
        self.deleted.as_ref().is_some_and(|deleted| deleted.value(row))
    }

    /// The columns at `indices`.
    pub fn select(&self, indices: &[usize]) -> Vec<ArrayRef> {
        indices.iter().map(|&index| self.columns[index].clone()).collect()
    }

    /// The same rows with other columns.
    pub fn with_columns(&self, columns: Vec<ArrayRef>) -> Self {
        Self {
            columns,
            times: self.times.clone(),
            positions: self.positions.clone(),
            deleted: self.deleted.clone(),
        }
    }

    pub fn slice(&self, offset: usize, len: usize) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(offset, len)).collect(),
            times: self.times.slice(offset, len),
            positions: self.positions.slice(offset, len),
            deleted: self.deleted.as_ref().map(|deleted| deleted.slice(offset, len)),
        }
    }

    /// The rows whose bit in `keep` is set.
    pub fn filter(&self, keep: BooleanBuffer) -> Result<Self> {
        if keep.count_set_bits() == self.len() {
            return Ok(self.clone());
        }
        let predicate = FilterBuilder::new(&BooleanArray::new(keep, None)).optimize().build();
        self.map_arrays(|array| Ok(predicate.filter(array)?))
    }

    /// The rows at `rows`, which may repeat.
    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let rows = UInt32Array::from(rows);
        self.map_arrays(|array| Ok(take(array, &rows, None)?))
    }

    /// All rows of `batches`, one batch after another, or `None` if there is no batch.
    pub fn concat(mut batches: Vec<Self>) -> Result<Option<Self>> {
        if batches.len() <= 1 {
            return Ok(batches.pop());
        }
        let column = |index: usize| {
            concat_column(&batches.iter().map(|batch| &batch.columns[index]).collect::<Vec<_>>())
        };
        let deleted = batches.iter().any(|batch| batch.deleted.is_some()).then(|| {
            let mut all = BooleanBufferBuilder::new(0);
            for batch in &batches {
                match &batch.deleted {
                    Some(deleted) => all.append_buffer(deleted),
                    None => all.append_n(batch.len(), false),
                }
            }
            all.finish()
        });
        let times: Vec<&[i64]> = batches.iter().map(|batch| &*batch.times).collect();
        let positions: Vec<&[u64]> = batches.iter().map(|batch| &*batch.positions).collect();
        Ok(Some(Self {
            columns: (0..batches[0].columns.len()).map(column).collect::<Result<_>>()?,
            times: times.concat().into(),
            positions: positions.concat().into(),
            deleted,
        }))
    }

    /// The columns alone, in exactly the types of `schema`.
    pub fn to_record_batch(&self, schema: &SchemaRef) -> Result<RecordBatch> {
        let columns = self.columns.iter().map(flatten).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(self.len()));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
    }

    fn map_arrays(&self, kernel: impl Fn(&dyn Array) -> Result<ArrayRef>) -> Result<Self> {
        let times = kernel(&Int64Array::new(self.times.clone(), None))?;
        let positions = kernel(&UInt64Array::new(self.positions.clone(), None))?;
        let deleted = self.deleted.clone().map(|bits| kernel(&BooleanArray::new(bits, None)));
        Ok(Self {
            columns: self.columns.iter().map(|column| kernel(column)).collect::<Result<_>>()?,
            times: times.as_primitive::<Int64Type>().values().clone(),
            positions: positions.as_primitive::<UInt64Type>().values().clone(),
            deleted: deleted.transpose()?.map(|bits| bits.as_boolean().values().clone()),
        })
    }
}

/// Dictionaries are kept where together they are far smaller than the rows.
fn concat_column(parts: &[&ArrayRef]) -> Result<ArrayRef> {
    let rows: usize = parts.iter().map(|part| part.len()).sum();
    let keyed: Option<Vec<_>> =
        parts.iter().map(|it| it.as_dictionary_opt::<Int32Type>()).collect();
    let is_small = |keyed: &Vec<&Int32DictionaryArray>| {
        2 * keyed.iter().map(|part| part.values().len()).sum::<usize>() < rows
    };
    let Some(keyed) = keyed.filter(is_small) else {
        let parts = parts.iter().copied().map(flatten).collect::<Result<Vec<_>>>()?;
        return Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
    };
    let mut shift = 0;
    let shifted = |part: &&Int32DictionaryArray| {
        let by = shift;
        shift += part.values().len() as i32;
        part.keys().unary::<_, Int32Type>(|key| key.wrapping_add(by))
    };
    let keys: Vec<_> = keyed.iter().map(shifted).collect();
    let keys = concat(&keys.iter().map(|keys| keys as &dyn Array).collect::<Vec<_>>())?;
    let values = concat(&keyed.iter().map(|part| part.values().as_ref()).collect::<Vec<_>>())?;
    Ok(Arc::new(Int32DictionaryArray::try_new(keys.as_primitive().clone(), values)?))
}

/// `column` without a dictionary.
pub(crate) fn flatten(column: &ArrayRef) -> Result<ArrayRef> {
    match column.as_any_dictionary_opt() {
        Some(dictionary) => Ok(take(dictionary.values(), dictionary.keys(), None)?),
        None => Ok(column.clone()),
    }
}

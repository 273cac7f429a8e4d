//! Casts between ARRAYs, between MAPs and between STRUCTs. One part that fails takes the value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, NullArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion_common::Result;
use datafusion_expr::ColumnarValue;

use crate::kernel::in_use;
use crate::kernel::overload::exact;
use crate::operators::{RepeatedKey, zip_maps};
use crate::types::{element_type, entry_types};
use crate::{Call, Failure, Outcome};

type Conversion = Box<dyn Fn(&ArrayRef) -> Result<Outcome> + Send + Sync>;

pub(super) fn bind(from: &DataType, to: &DataType) -> Option<Call> {
    let convert: Conversion = match (from, to) {
        (DataType::Struct(from), DataType::Struct(to)) => {
            // Fields match by name, and one that is missing is NULL.
            let casts = to.iter().map(|field| {
                let source = from.find(field.name());
                let of = source.map_or(&DataType::Null, |(_, source)| source.data_type());
                Some((source.map(|(index, _)| index), super::bind(of, field.data_type())?))
            });
            let (casts, to) = (casts.collect::<Option<Vec<_>>>()?, to.clone());
            Box::new(move |array| structs(array.as_struct(), &casts, &to))
        }
        (DataType::Map(..), _) => {
            let (from, to) = (entry_types(from)?, entry_types(to)?);
            let (key, value) = (super::bind(from.0, to.0)?, super::bind(from.1, to.1)?);
            let zip = zip_maps(to.0, to.1, RepeatedKey::Fails);
            Box::new(move |array| {
                let maps = array.as_map();
                let keys = lists(maps.offsets(), maps.keys(), maps.nulls(), &key)?;
                let values = lists(maps.offsets(), maps.values(), maps.nulls(), &value)?;
                let zipped = (zip.kernel)(&[keys.values.into(), values.values.into()], maps.len())?;
                let failures = [keys.failures, values.failures, zipped.failures].concat();
                Ok(Outcome { values: zipped.values, failures: first_of_each_row(failures) })
            })
        }
        _ => {
            let element = super::bind(element_type(from)?, element_type(to)?)?;
            Box::new(move |array| {
                let array = array.as_list::<i32>();
                lists(array.offsets(), array.values(), array.nulls(), &element)
            })
        }
    };
    Some(exact(vec![from.clone()], to.clone(), move |batch| convert(&batch.expanded(0)?)))
}

fn lists(
    offsets: &OffsetBuffer<i32>,
    elements: &ArrayRef,
    nulls: Option<&NullBuffer>,
    cast: &Call,
) -> Result<Outcome> {
    let Outcome { values, mut failures } = apply(cast, in_use(elements, offsets))?;
    let offsets = OffsetBuffer::<i32>::from_lengths(offsets.lengths());
    for failure in &mut failures {
        failure.row = offsets.partition_point(|&start| start as usize <= failure.row) - 1;
    }
    let (nulls, failures) = with_failures(nulls, offsets.len() - 1, failures);
    let field = Field::new_list_field(cast.return_type.clone(), true);
    let values = Arc::new(ListArray::try_new(field.into(), offsets, values, nulls)?);
    Ok(Outcome { values, failures })
}

fn structs(array: &StructArray, casts: &[(Option<usize>, Call)], to: &Fields) -> Result<Outcome> {
    let (rows, mut columns, mut failures) = (array.len(), Vec::new(), Vec::new());
    for (source, cast) in casts {
        let missing = || Arc::new(NullArray::new(rows)) as ArrayRef;
        let outcome = apply(cast, source.map_or_else(missing, |at| array.column(at).clone()))?;
        columns.push(outcome.values);
        failures.extend(outcome.failures);
    }
    let (nulls, failures) = with_failures(array.nulls(), rows, failures);
    let values = Arc::new(StructArray::try_new_with_length(to.clone(), columns, nulls, rows)?);
    Ok(Outcome { values, failures })
}

fn apply(cast: &Call, values: ArrayRef) -> Result<Outcome> {
    let rows = values.len();
    (cast.kernel)(&[ColumnarValue::Array(values)], rows)
}

/// Makes the failed rows NULL. What lies beneath a row that was NULL already cannot fail it.
fn with_failures(
    nulls: Option<&NullBuffer>,
    rows: usize,
    mut failures: Vec<Failure>,
) -> (Option<NullBuffer>, Vec<Failure>) {
    failures.retain(|failure| nulls.is_none_or(|nulls| nulls.is_valid(failure.row)));
    if failures.is_empty() {
        return (nulls.cloned(), failures);
    }
    let mut valid = vec![true; rows];
    failures.iter().for_each(|failure| valid[failure.row] = false);
    (NullBuffer::union(nulls, Some(&valid.into())), first_of_each_row(failures))
}

fn first_of_each_row(mut failures: Vec<Failure>) -> Vec<Failure> {
    failures.sort_by_key(|failure| failure.row);
    failures.dedup_by_key(|failure| failure.row);
    failures
}

//! The constructors of ARRAY, MAP and STRUCT, and `[]` and `->`, which read from them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_null_array};
use arrow::compute::{interleave, is_null, nullif};
use arrow::datatypes::{DataType, Field, Fields, Int64Type};
use datafusion_common::Result;
use indexmap::IndexMap;

use crate::kernel::overload::exact;
use crate::kernel::{Batch, Identities, Picks};
use crate::types::{array, common_type, element_type, entry_types, map};
use crate::{Call, Outcome};

/// What to do when a map being built meets a key again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RepeatedKey {
    /// The key keeps its place and takes the later value.
    Replaces,
    /// The row fails.
    Fails,
}

/// `ARRAY[…]` with `count` elements.
pub fn new_array(element: &DataType, count: usize) -> Call {
    let none = new_null_array(element, 0);
    exact(vec![element.clone(); count], array(element.clone()), move |batch| {
        let arrays = batch.arguments.iter().map(|argument| argument.array.as_ref());
        batch.map_elements(&arrays.chain([none.as_ref()]).collect::<Vec<_>>(), |row, picks| {
            picks.extend(batch.arguments.iter().map(|argument| argument.index(row)).enumerate());
            Ok(())
        })
    })
}

/// A MAP from an ARRAY of keys and an ARRAY of values, as far as both go. A NULL key fails its row.
pub fn zip_maps(key: &DataType, value: &DataType, repeated: RepeatedKey) -> Call {
    let parameters = vec![array(key.clone()), array(value.clone())];
    exact(parameters, map(key.clone(), value.clone()), move |batch| zip(batch, repeated))
}

pub(crate) fn zip(batch: &Batch, repeated: RepeatedKey) -> Result<Outcome> {
    let (keys, values) = (batch.lists(0)?, batch.lists(1)?);
    let (identities, nulls) = (Identities::try_new(&keys.values)?, keys.values.logical_nulls());
    let mut entries = IndexMap::with_hasher(foldhash::fast::RandomState::default());
    let mut value_picks = Picks::new();
    let (key_picks, runs) = batch.runs(|row, key_picks: &mut Picks| {
        entries.clear();
        for (key, value) in keys.at(row)?.zip(values.at(row)?) {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(key)) {
                return Err("a map's key cannot be NULL".into());
            }
            let earlier = entries.insert(identities.get(key), (key, value));
            if earlier.is_some() && repeated == RepeatedKey::Fails {
                return Err("two of a map's keys are the same".into());
            }
        }
        key_picks.extend(entries.values().map(|(key, _)| (0, *key)));
        value_picks.extend(entries.values().map(|(_, value)| (0, *value)));
        Ok(())
    })?;
    runs.nest(vec![
        interleave(&[&keys.values], &key_picks)?,
        interleave(&[&values.values], &value_picks)?,
    ])
}

/// `STRUCT(…)` with these fields.
pub fn new_struct(fields: Vec<(String, DataType)>) -> Call {
    let parameters = fields.iter().map(|(_, of)| of.clone()).collect();
    let fields: Fields = fields.into_iter().map(|(name, of)| Field::new(name, of, true)).collect();
    exact(parameters, DataType::Struct(fields.clone()), move |batch| {
        let columns =
            (0..fields.len()).map(|index| batch.expanded(index)).collect::<Result<_>>()?;
        let structs = StructArray::try_new_with_length(fields.clone(), columns, None, batch.rows)?;
        Ok((Arc::new(structs) as ArrayRef).into())
    })
}

/// `collection[index]`, which is NULL if there is no such element or key.
///
/// An ARRAY's first element is 1, and its last is -1.
pub fn subscript(collection: &DataType, index: &DataType) -> Option<Call> {
    if let Some(element) = element_type(collection) {
        let position = common_type(index, &DataType::Int64).filter(DataType::is_integer)?;
        return Some(exact(vec![collection.clone(), position], element.clone(), element_at));
    }
    let (key, value) = entry_types(collection)?;
    let key = common_type(key, index)?;
    Some(exact(vec![map(key.clone(), value.clone()), key], value.clone(), value_at))
}

fn element_at(batch: &Batch) -> Result<Outcome> {
    let (arrays, positions) = (batch.lists(0)?, batch.numbers::<Int64Type>(1)?);
    batch.map_picks(&[&arrays.values], |row| {
        let (mut elements, position) = (arrays.at(row).ok()?, positions.get(row)?);
        let skipped = usize::try_from(position.unsigned_abs().checked_sub(1)?).ok()?;
        Some((0, if position > 0 { elements.nth(skipped) } else { elements.nth_back(skipped) }?))
    })
}

fn value_at(batch: &Batch) -> Result<Outcome> {
    let (maps, wanted) = (batch.lists(0)?, batch.argument(1)?);
    let (keys, key) = (Identities::try_new(&maps.keys)?, Identities::try_new(&wanted.array)?);
    batch.map_picks(&[&maps.values], |row| {
        let key = key.get(wanted.index(row));
        Some((0, maps.at(row).ok()?.rfind(|&entry| keys.get(entry) == key)?))
    })
}

/// `structure->field`, by the field's index. It is NULL if the STRUCT is.
pub fn field(structure: &DataType, index: usize) -> Option<Call> {
    let DataType::Struct(fields) = structure else { return None };
    Some(exact(vec![structure.clone()], fields.get(index)?.data_type().clone(), move |batch| {
        let structs = batch.expanded(0)?;
        let values = structs.as_struct().column(index);
        if structs.null_count() == 0 || values.data_type().is_null() {
            return Ok(values.clone().into());
        }
        Ok(nullif(values, &is_null(&structs)?)?.into())
    }))
}

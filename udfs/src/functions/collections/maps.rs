//! Functions of maps. A map keeps its keys in the order in which they were first given.

use arrow::array::{Array, BooleanArray};
use arrow::datatypes::DataType::{self, Boolean, Utf8};
use datafusion_common::Result;
use indexmap::IndexMap;

use crate::kernel::overload::{element, fixed, widest};
use crate::kernel::{Batch, Identities, Lists, Miss, Picks, java_order};
use crate::operators::{RepeatedKey, zip};
use crate::types::{array, entry_types, map, structure};
use crate::{Call, Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "AS_MAP",
        family: Family::Collections,
        syntax: "AS_MAP(keys ARRAY<STRING>, values ARRAY<V>)",
        description: "Pairs keys with values, up to the end of the shorter array. A repeated key \
            takes its last value, and a NULL key fails.",
        example: "AS_MAP(ARRAY['a', 'b'], ARRAY[1, 2]) => {a=1, b=2}",
        overload: |given| {
            let value = element(given.get(1)?)?;
            fixed(given, &[array(Utf8), array(value.clone())], map(Utf8, value.clone()), |batch| {
                zip(batch, RepeatedKey::Replaces)
            })
        },
    },
    Function {
        name: "ENTRIES",
        family: Family::Collections,
        syntax: "ENTRIES(MAP<K, V>, sorted BOOLEAN)",
        description: "The entries as an array of structs with fields `K` and `V`, in key order \
            if `sorted`.",
        example: "ENTRIES(MAP('b' := 2, 'a' := 1), true)[1]->K => a",
        overload: |given| {
            let (key, value) = key_and_value(given.first()?)?;
            let entry = structure([("K", key.clone()), ("V", value.clone())]);
            fixed(given, &[map(key, value), Boolean], array(entry), entries)
        },
    },
    Function {
        name: "MAP_KEYS",
        family: Family::Collections,
        syntax: "MAP_KEYS(MAP<K, V>)",
        description: "The keys, as an array.",
        example: "MAP_KEYS(MAP('a' := 1, 'b' := 2)) => [a, b]",
        overload: |given| {
            let (key, value) = key_and_value(given.first()?)?;
            fixed(given, &[map(key.clone(), value)], array(key), |batch| {
                side(batch, |maps| &maps.keys)
            })
        },
    },
    Function {
        name: "MAP_UNION",
        family: Family::Collections,
        syntax: "MAP_UNION(MAP<K, V>, MAP<K, V>)",
        description: "The entries of both maps; the second wins where they share a key. NULL \
            only if both are NULL.",
        example: "MAP_UNION(MAP('a' := 1, 'b' := 2), MAP('b' := 9)) => {a=1, b=9}",
        overload: union_overload,
    },
    Function {
        name: "MAP_VALUES",
        family: Family::Collections,
        syntax: "MAP_VALUES(MAP<K, V>)",
        description: "The values, as an array.",
        example: "MAP_VALUES(MAP('a' := 1, 'b' := 2)) => [1, 2]",
        overload: |given| {
            let (key, value) = key_and_value(given.first()?)?;
            fixed(given, &[map(key, value.clone())], array(value), |batch| {
                side(batch, |maps| &maps.values)
            })
        },
    },
];

fn key_and_value(given: &DataType) -> Option<(DataType, DataType)> {
    let (key, value) = entry_types(given).or(given.is_null().then_some((&Utf8, given)))?;
    Some((key.clone(), value.clone()))
}

fn union_overload(given: &[DataType]) -> Option<Call> {
    let (key, value) = key_and_value(&widest(given)?)?;
    let common = map(key, value);
    fixed(given, &[common.clone(), common.clone()], common, union)
}

fn entries(batch: &Batch) -> Result<Outcome> {
    let (maps, sorted) = (batch.lists(0)?, batch.column::<BooleanArray>(1)?);
    let compare = java_order(&maps.keys)?;
    let (picks, runs) = batch.runs(|row, picks: &mut Picks| {
        let start = picks.len();
        picks.extend(maps.at(row)?.map(|index| (0, index)));
        if sorted.at(row)? {
            picks[start..].sort_unstable_by(|a, b| compare(a.1, b.1));
        }
        Ok(())
    })?;
    runs.gather(&picks, &[&[&maps.keys], &[&maps.values]])
}

fn side(batch: &Batch, select: fn(&Lists) -> &dyn Array) -> Result<Outcome> {
    let maps = batch.lists(0)?;
    batch.map_elements(&[select(&maps)], |row, picks| {
        picks.extend(maps.at(row)?.map(|index| (0, index)));
        Ok(())
    })
}

fn union(batch: &Batch) -> Result<Outcome> {
    let (left, right) = (batch.lists(0)?, batch.lists(1)?);
    let keys = [Identities::try_new(&left.keys)?, Identities::try_new(&right.keys)?];
    let mut entries = IndexMap::new();
    let (picks, runs) = batch.runs(|row, picks: &mut Picks| {
        let maps = [left.at(row), right.at(row)];
        if maps.iter().all(Result::is_err) {
            return Err(Miss::Null);
        }
        for (source, map) in maps.into_iter().enumerate() {
            entries.extend(
                map.unwrap_or_default().map(|index| (keys[source].get(index), (source, index))),
            );
        }
        picks.extend(entries.drain(..).map(|(_, pick)| pick));
        Ok(())
    })?;
    runs.gather(&picks, &[&[&left.keys, &right.keys], &[&left.values, &right.values]])
}

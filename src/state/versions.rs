//! A table with its history: for each key, the rows that it has had, in order of their times.
//!
//! A version may be forgotten once a later one is old enough to be the answer to every question
//! still to come. That is done for all keys at once, whenever the rows have doubled.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::{CodeMap, KeyPart, NO_ROW, RowStore, map_bytes};
use crate::dataflow::Batch;
use crate::error::Result;

const FEW_ROWS: usize = 4096;

#[derive(Serialize, Deserialize)]
pub(crate) struct Versions {
    /// The time and row of each key's latest version, which most lookups want.
    latest: CodeMap<(i64, u64)>,
    /// The others' rows, by key and time. A delete is a version with [`NO_ROW`].
    earlier: BTreeMap<(u64, i64), u64>,
    rows: RowStore,
    /// How many rows were left when versions were last forgotten.
    survivors: usize,
}

impl Versions {
    pub fn new(columns: usize) -> Self {
        let rows = RowStore::new(0, columns);
        Self { latest: CodeMap::default(), earlier: BTreeMap::new(), rows, survivors: 0 }
    }

    /// Stores `columns` of `changes` for [`Self::insert`], and gives their ids.
    pub fn stage(&mut self, changes: &Batch, columns: &[usize]) -> Result<Vec<u64>> {
        let first = self.rows.append(changes.len(), &[], &changes.select(columns))?;
        Ok(super::table::ids_of(changes, first))
    }

    /// Of two versions with the same time, the one inserted last counts.
    pub fn insert(&mut self, code: u64, time: i64, id: u64) {
        let latest = self.latest.entry(code).or_insert((time, id));
        let (old_time, old) =
            if time >= latest.0 { std::mem::replace(latest, (time, id)) } else { (time, id) };
        if old_time < latest.0 {
            self.earlier.insert((code, old_time), old);
        }
    }

    /// The key's row at `time`, or [`NO_ROW`].
    pub fn at(&self, code: u64, time: i64) -> u64 {
        match self.latest.get(&code) {
            Some(&(since, id)) if since <= time => id,
            Some(_) => self
                .earlier
                .range((code, 0)..=(code, time))
                .next_back()
                .map_or(NO_ROW, |(_, &id)| id),
            None => NO_ROW,
        }
    }

    pub fn gather(&mut self, ids: &[u64], types: &[DataType]) -> Result<Vec<ArrayRef>> {
        self.rows.gather(ids, types)
    }

    /// Promises that no time before `time` will be asked about. Ids from before are stale after.
    pub fn forget_before(&mut self, time: i64, types: &[DataType]) -> Result<()> {
        if self.rows.len() < (2 * self.survivors).max(FEW_ROWS) {
            return Ok(());
        }
        let mut successors = self.earlier.keys().copied().skip(1).collect::<Vec<_>>().into_iter();
        self.earlier.retain(|&(code, _), _| {
            let successor = successors.next().filter(|next| next.0 == code);
            successor.map_or(self.latest[&code].0, |(_, since)| since) > time
        });
        let mut rows = std::mem::replace(&mut self.rows, RowStore::new(0, types.len()));
        self.take_rows(&mut rows, types)
    }

    pub fn part(&mut self, keys: &mut KeyPart, types: &[DataType]) -> Result<Self> {
        let mut part = Self::new(types.len());
        let latest = self.latest.iter().filter_map(|(&code, &row)| Some((keys.adopt(code)?, row)));
        part.latest.extend(latest);
        let adopt =
            |(&(code, time), &id): (&(u64, i64), &u64)| Some(((keys.adopt(code)?, time), id));
        part.earlier.extend(self.earlier.iter().filter_map(adopt));
        part.take_rows(&mut self.rows, types).map(|()| part)
    }

    /// Copies the versions' rows here from `rows`, which their ids point into until then.
    fn take_rows(&mut self, rows: &mut RowStore, types: &[DataType]) -> Result<()> {
        let ids = self.latest.values_mut().map(|(_, id)| id).chain(self.earlier.values_mut());
        let ids: Vec<&mut u64> = ids.filter(|id| **id != NO_ROW).collect();
        let first = self.rows.copy(rows, &ids.iter().map(|id| **id).collect::<Vec<_>>(), types)?;
        ids.into_iter().zip(first..).for_each(|(id, moved)| *id = moved);
        self.survivors = self.latest.len() + self.earlier.len();
        Ok(())
    }

    pub fn codes(&self) -> impl Iterator<Item = u64> {
        self.latest.keys().copied()
    }

    pub fn bytes(&self) -> usize {
        map_bytes(&self.latest) + self.earlier.len() * 40 + self.rows.bytes()
    }
}

//! The last row of each key.
//!
//! Rows are appended and never changed, so an id that a lookup gave stays readable while later
//! changes are applied. Only [`Table::compact`] makes ids stale: once replaced rows far outnumber
//! live ones, it moves the oldest live rows to the end and forgets the space behind them.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use itertools::izip;
use serde::{Deserialize, Serialize};

use super::{Directory, KeyPart, Keys, NO_ROW, Place, RowStore};
use crate::dataflow::Batch;
use crate::error::Result;

/// A row's header is its key's code, then its ROWTIME.
const HEADER: usize = 2;

#[derive(Serialize, Deserialize)]
pub(crate) struct Table {
    current: Directory<u64>,
    rows: RowStore,
}

impl Table {
    pub fn new(columns: usize) -> Self {
        Self { current: Directory::default(), rows: RowStore::new(HEADER, columns) }
    }

    /// Stores `columns` of `changes` for [`Self::set`]. Gives their ids, and [`NO_ROW`] for a
    /// tombstone.
    pub fn stage(&mut self, codes: &[u64], changes: &Batch, columns: &[usize]) -> Result<Vec<u64>> {
        let times: Vec<u64> = changes.times.iter().map(|&time| time as u64).collect();
        let first = self.rows.append(codes.len(), &[codes, &times], &changes.select(columns))?;
        Ok(ids_of(changes, first))
    }

    /// The key's row, or [`NO_ROW`].
    #[inline]
    pub fn get(&self, code: u64) -> u64 {
        self.current.get(code)
    }

    /// Makes `id` the key's row, or deletes the key if that is [`NO_ROW`]. Returns the old row.
    #[inline]
    pub fn set(&mut self, code: u64, id: u64) -> u64 {
        self.current.set(code, id)
    }

    /// Sets each of `changed` to its row in `ids`, and gives the row of each of `wanted` as it
    /// stood in its turn. `earlier` says how many of those come before each change.
    pub fn look_up_amid_changes(
        &mut self,
        wanted: &[u64],
        (changed, ids): (&[u64], &[u64]),
        earlier: impl Iterator<Item = usize>,
    ) -> Vec<u64> {
        let current = &mut self.current;
        let mut targets = current.places(changed);
        for (target, &code) in targets.iter_mut().zip(changed) {
            *target = current.settle(*target, code, || NO_ROW);
        }
        let (places, mut found) = (current.places(wanted), Vec::with_capacity(wanted.len()));
        for ((&target, &id), earlier) in targets.iter().zip(ids).zip(earlier) {
            found.extend(places[found.len()..earlier].iter().map(|&place| current[place]));
            current[target] = id;
        }
        found.extend(places[found.len()..].iter().map(|&place| current[place]));
        for (&code, _) in changed.iter().zip(ids).filter(|&(_, &id)| id == NO_ROW) {
            if current.get(code) == NO_ROW {
                current.set(code, NO_ROW);
            }
        }
        found
    }

    /// The row's ROWTIME, or −1 for [`NO_ROW`].
    pub fn time(&self, id: u64) -> i64 {
        if id == NO_ROW { -1 } else { self.rows.row(id)[1] as i64 }
    }

    pub fn gather(&mut self, ids: &[u64], types: &[DataType]) -> Result<Vec<ArrayRef>> {
        self.rows.gather(ids, types)
    }

    /// Each key's row, in no order.
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.current.iter().map(|(_, id)| id)
    }

    pub fn codes(&self) -> impl Iterator<Item = u64> {
        self.current.codes()
    }

    /// Frees replaced rows and deleted keys, where `keys` serves this table alone.
    pub fn tidy(&mut self, keys: &mut Keys, types: &[DataType]) -> Result<()> {
        if keys.is_crowded(0) {
            keys.collect(self.codes());
        }
        self.compact(types)
    }

    pub fn compact(&mut self, types: &[DataType]) -> Result<()> {
        while self.rows.len() > 3 * self.current.len()
            && let Some(oldest) = self.rows.oldest()
        {
            let codes: Vec<u64> = oldest.clone().map(|id| self.rows.row(id)[0]).collect();
            let rows = izip!(oldest.clone(), self.current.places(&codes), codes);
            let (live, places, codes): (Vec<u64>, Vec<Place>, Vec<u64>) =
                rows.filter(|&(id, place, _)| self.current[place] == id).collect();
            let times: Vec<u64> = live.iter().map(|&id| self.rows.row(id)[1]).collect();
            let columns = self.rows.gather(&live, types)?;
            let first = self.rows.append(live.len(), &[&codes, &times], &columns)?;
            places.into_iter().zip(first..).for_each(|(place, id)| self.current[place] = id);
            self.rows.forget_before(oldest.end);
        }
        Ok(())
    }

    pub fn part(&mut self, keys: &mut KeyPart, types: &[DataType]) -> Result<Self> {
        let mine = self.current.iter().filter(|&(code, _)| keys.adopt(code).is_some());
        let ids: Vec<u64> = mine.map(|(_, id)| id).collect();
        let rows = self.rows.part(ids.into_iter(), keys, types)?;
        Ok(Self { current: rows.ids().map(|id| (rows.row(id)[0], id)).collect(), rows })
    }

    pub fn bytes(&self) -> usize {
        self.current.bytes() + self.rows.bytes()
    }
}

/// The ids of `changes` once appended at `first`, with [`NO_ROW`] for a tombstone.
pub(super) fn ids_of(changes: &Batch, first: u64) -> Vec<u64> {
    let id = |row: usize| if changes.is_deleted(row) { NO_ROW } else { first + row as u64 };
    (0..changes.len()).map(id).collect()
}

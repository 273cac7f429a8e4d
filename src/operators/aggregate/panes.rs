//! The open groups of tumbling and hopping windows.
//!
//! A *pane* holds a group for each key, and counts towards the windows `first..=last`. A tumbling
//! window is one pane. Hopping windows either have a pane each, so that a row updates several, or
//! *share* panes, so that it updates one. A pane is taken out whole when its first window closes.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::izip;
use serde::{Deserialize, Serialize};

use super::groups::{Slots, take_along};
use crate::aggregate::NO_SLOT;
use crate::kernels::{entry_or, map_into, only, rows_where};
use crate::state::{Directory, KeyPart, LOOKUPS, Place};
use crate::time::TimeWindows;

/// In place of a pane: the row is late.
pub(super) const NO_PANE: u32 = u32::MAX;

/// Codes below this, such as those of interned strings, are looked up by index before by hash.
const SMALL_CODES: u64 = 1 << 14;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Panes {
    by_windows: BTreeMap<(i64, i64), u32>,
    panes: Vec<Pane>,
    free: Vec<u32>,
    /// Where a late row looks for its group.
    #[serde(skip)]
    nowhere: Pane,
    pub slots: Slots,
    /// The largest ROWTIME in each slot.
    pub times: Vec<i64>,
    pane_bytes: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Pane {
    /// Each group's slot, in order of arrival.
    slots: Directory<u32>,
    /// The ordinal of each group's first row.
    arrived: Vec<u64>,
    /// Some of the slots again, by code.
    #[serde(skip)]
    small: Vec<u32>,
    start: i64,
    end: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Group {
    pub code: u64,
    /// The ordinal of its first row.
    pub arrived: u64,
    pub slot: u32,
}

impl Panes {
    /// The pane that counts towards the windows `first..=last`.
    pub fn open(&mut self, first: i64, last: i64, windows: &TimeWindows) -> u32 {
        *self.by_windows.entry((first, last)).or_insert_with(|| {
            let index = self.free.pop().unwrap_or_else(|| {
                self.pane_bytes += self.panes.push_mut(Pane::default()).bytes();
                self.panes.len() as u32 - 1
            });
            let pane = &mut self.panes[index as usize];
            (pane.start, pane.end) = (windows.start(first), windows.end(first));
            index
        })
    }

    /// The starts and the ends of the first windows of `panes`.
    pub fn bounds(&self, panes: &[u32]) -> (Vec<i64>, Vec<i64>) {
        let (all, mut starts, mut ends) = (&self.panes[..], Vec::new(), Vec::new());
        starts.reserve(panes.len());
        ends.reserve(panes.len());
        for panes in panes.chunks(LOOKUPS) {
            if let Some(only) = only(panes) {
                starts.resize(starts.len() + panes.len(), all[only as usize].start);
                ends.resize(ends.len() + panes.len(), all[only as usize].end);
            } else {
                starts.extend(panes.iter().map(|&pane| all[pane as usize].start));
                ends.extend(panes.iter().map(|&pane| all[pane as usize].end));
            }
        }
        (starts, ends)
    }

    /// The slot of each row's group in its pane, or [`NO_SLOT`] if it has no pane.
    pub fn enter(&mut self, panes: &[u32], codes: &[u64], ordinals: &[u64]) -> Vec<u32> {
        let mut slots = vec![0; panes.len()];
        for (first, slots) in (0..).step_by(LOOKUPS).zip(slots.chunks_mut(LOOKUPS)) {
            let rows = first..first + slots.len();
            let (panes, codes) = (&panes[rows.clone()], &codes[rows]);
            self.look_up(panes, codes, slots);
            for row in rows_where(slots, |slot| slot == NO_SLOT) {
                if panes[row] != NO_PANE {
                    slots[row] = self.find_or_add(panes[row], codes[row], ordinals[first + row]);
                }
            }
        }
        slots
    }

    #[inline(never)]
    fn look_up(&self, panes: &[u32], codes: &[u64], slots: &mut [u32]) {
        let (all, nowhere) = (&self.panes[..], &self.nowhere);
        let pane_at = |pane: u32| all.get(pane as usize).unwrap_or(nowhere);
        let are_small = codes.iter().fold(0, |bits, code| bits | code) < SMALL_CODES;
        let index = |pane: &Pane, code: u64| entry_or(&pane.small, code as usize, NO_SLOT);
        match (only(panes).map(pane_at), are_small) {
            (Some(pane), true) => map_into(codes, slots, |code| index(pane, code)),
            (None, true) => izip!(slots, codes, panes)
                .for_each(|(slot, &code, &at)| *slot = index(pane_at(at), code)),
            (Some(pane), false) => Directory::find_all(|_| &pane.slots, codes, |_, it| it, slots),
            (None, false) => {
                Directory::find_all(|row| &pane_at(panes[row]).slots, codes, |_, it| it, slots)
            }
        }
    }

    #[inline]
    fn find_or_add(&mut self, pane: u32, code: u64, arrived: u64) -> u32 {
        let pane = &mut self.panes[pane as usize];
        if let Some(&slot) = pane.small.get(code as usize).filter(|&&slot| slot != NO_SLOT) {
            return slot;
        }
        let bytes = pane.bytes();
        let place = pane.slots.settle(Place::NOWHERE, code, || {
            let slot = self.slots.allocate();
            pane.arrived.push(arrived);
            reset(&mut self.times, slot);
            slot
        });
        let slot = pane.slots[place];
        // The index may cost a few times what the groups do, and no more.
        if code < SMALL_CODES.min(64 * (pane.arrived.len() as u64 + 4)) {
            if pane.small.len() <= code as usize {
                pane.small.resize((code as usize + 1).next_power_of_two(), NO_SLOT);
            }
            pane.small[code as usize] = slot;
        }
        self.pane_bytes += pane.bytes() - bytes;
        slot
    }

    /// Counts rows' `times` in the ROWTIME of their `slots`, and leaves what that was after each.
    #[inline]
    pub fn stamp(&mut self, slots: &[u32], times: &[i64]) -> impl Iterator<Item = i64> {
        let latest = &mut self.times[..];
        slots.iter().zip(times).map(|(&slot, &time)| {
            latest.get_mut(slot as usize).map_or(time, |latest| {
                *latest = time.max(*latest);
                *latest
            })
        })
    }

    /// A slot that belongs to no pane.
    pub fn allocate(&mut self) -> u32 {
        let slot = self.slots.allocate();
        reset(&mut self.times, slot);
        slot
    }

    /// The earliest window that any pane counts towards.
    pub fn first_window(&self) -> Option<i64> {
        self.by_windows.first_key_value().map(|(&(first, _), _)| first)
    }

    /// Takes out the next pane whose first window is `window`, and gives its last window with it.
    pub fn take(&mut self, window: i64) -> Option<(i64, Pane)> {
        let entry = self.by_windows.first_entry().filter(|entry| entry.key().0 == window)?;
        let ((_, last), index) = entry.remove_entry();
        self.free.push(index);
        Some((last, self.replace(index, Pane::default())))
    }

    /// Has the pane that was last taken out serve again. The next window probably needs as much
    /// room; those after it can start small.
    pub fn recycle(&mut self, mut pane: Pane) {
        if let Some(&index) = self.free.last().filter(|_| self.free.len() <= 4) {
            pane.slots.clear();
            pane.arrived.clear();
            pane.small.fill(NO_SLOT);
            self.replace(index, pane);
        }
    }

    fn replace(&mut self, index: u32, pane: Pane) -> Pane {
        let held = &mut self.panes[index as usize];
        // A restored pane's size need not be what was counted.
        self.pane_bytes = (self.pane_bytes + pane.bytes()).saturating_sub(held.bytes());
        std::mem::replace(held, pane)
    }

    /// The groups of some keys. It is whole once it has been given [`Self::number`].
    pub fn part(&self, keys: &mut KeyPart, slots: &mut Vec<u32>) -> Self {
        let mut part = Self::default();
        for (&windows, &index) in &self.by_windows {
            let whole = &self.panes[index as usize];
            let adopt = |group: Group| {
                Some(Group {
                    code: keys.adopt(group.code)?,
                    slot: take_along(slots, group.slot),
                    ..group
                })
            };
            let groups: Vec<Group> = whole.groups(0..whole.len()).filter_map(adopt).collect();
            let slots = groups.iter().map(|group| (group.code, group.slot)).collect();
            let arrived = groups.iter().map(|group| group.arrived).collect();
            let pane = Pane { slots, arrived, small: Vec::new(), ..*whole };
            if !groups.is_empty() {
                part.pane_bytes += pane.bytes();
                part.by_windows.insert(windows, part.panes.len() as u32);
                part.panes.push(pane);
            }
        }
        part
    }

    /// Makes `slots` of `whole` this part's slots, from 0.
    pub fn number(&mut self, slots: &[u32], whole: &Self) {
        self.slots = Slots::full(slots.len());
        self.times = slots.iter().map(|&slot| whole.times[slot as usize]).collect();
    }

    pub fn codes(&self) -> impl Iterator<Item = u64> {
        self.panes.iter().flat_map(|pane| pane.slots.codes())
    }

    pub fn bytes(&self) -> usize {
        let per_pane = size_of::<Pane>() + 96;
        self.pane_bytes
            + self.panes.len() * per_pane
            + self.times.capacity() * 8
            + self.slots.bytes()
    }
}

impl Pane {
    pub fn len(&self) -> usize {
        self.arrived.len()
    }

    /// In order of arrival.
    pub fn groups(&self, groups: Range<usize>) -> impl Iterator<Item = Group> {
        let groups = self.slots.added(groups.clone()).zip(&self.arrived[groups]);
        groups.map(|((code, slot), &arrived)| Group { code, arrived, slot })
    }

    fn bytes(&self) -> usize {
        self.slots.bytes() + self.arrived.capacity() * 8 + self.small.capacity() * 4
    }
}

fn reset(times: &mut Vec<i64>, slot: u32) {
    match times.get_mut(slot as usize) {
        Some(time) => *time = -1,
        None => times.push(-1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Length;

    #[test]
    fn the_size_stays_true_as_panes_close_and_serve_again() {
        let windows = TimeWindows::try_new(Length::Millis(1), Length::Millis(1), 0, None).unwrap();
        let mut panes = Panes::default();
        for round in 0..3 {
            let open = 10 * round..10 * (round + 1);
            for window in open.clone() {
                let pane = panes.open(window, window, &windows);
                panes.enter(&[pane; 3], &[1, 2, 1 << 40], &[0; 3]);
            }
            for window in open {
                let (_, pane) = panes.take(window).unwrap();
                panes.recycle(pane);
                assert_eq!(panes.pane_bytes, panes.panes.iter().map(Pane::bytes).sum::<usize>());
            }
        }
    }
}

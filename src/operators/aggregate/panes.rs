//! The open groups of tumbling and hopping windows.
//!
//! A *pane* holds a group for each key, and counts towards the windows `first..=last`. A tumbling
//! window is one pane. Hopping windows either have a pane each, so that a row updates several, or
//! *share* panes, so that it updates one. A pane is taken out whole when its first window closes.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::groups::{Slots, take_along};
use crate::aggregate::NO_SLOT;
use crate::state::{CodeMap, KeyPart, map_bytes};
use crate::time::TimeWindows;

/// Routes are cached by time, in this many cells of at most a sixteenth of the advance each, so
/// that few cells hold a window's edge and rows up to eight advances late still find theirs.
const ROUTE_CELLS: usize = 256;

/// Codes below this, such as those of interned strings, are looked up by index before by hash.
const SMALL_CODES: u64 = 1 << 16;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Panes {
    by_windows: BTreeMap<(i64, i64), u32>,
    panes: Vec<Pane>,
    free: Vec<u32>,
    pub slots: Slots,
    /// The largest ROWTIME in each slot.
    pub times: Vec<i64>,
    pane_bytes: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct Pane {
    /// In order of arrival.
    groups: Vec<Group>,
    slots: CodeMap<u32>,
    #[serde(skip)]
    small: Vec<u32>,
    start: i64,
    end: i64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Group {
    pub code: u64,
    /// The ordinal of its first row.
    pub arrived: u64,
    pub slot: u32,
}

/// Where the rows of a stretch of time go, for as long as no more of their windows close.
#[derive(Default, Clone)]
pub(super) struct Route {
    times: Range<i64>,
    /// The stream time at which the next of their windows closes.
    closes: i64,
    /// None if the rows are late.
    pub panes: Vec<u32>,
    pub partly_late: bool,
}

pub(super) struct Router {
    windows: TimeWindows,
    grace_ms: i64,
    share_panes: bool,
    shift: u32,
    cells: Box<[Route; ROUTE_CELLS]>,
}

impl Router {
    pub fn new(windows: &TimeWindows, grace_ms: i64, share_panes: bool) -> Self {
        let advance = windows.start(1) - windows.start(0);
        Self {
            windows: windows.clone(),
            grace_ms,
            share_panes,
            shift: (advance / 16).max(1).ilog2(),
            cells: Box::new(std::array::from_fn(|_| Route::default())),
        }
    }

    #[inline]
    pub fn route(&mut self, panes: &mut Panes, time: i64, stream_time: i64) -> &Route {
        let cell = (time >> self.shift) as usize % ROUTE_CELLS;
        let route = &self.cells[cell];
        if !(route.times.contains(&time) && stream_time < route.closes) {
            self.reroute(cell, panes, time, stream_time);
        }
        &self.cells[cell]
    }

    #[cold]
    fn reroute(&mut self, cell: usize, panes: &mut Panes, time: i64, stream_time: i64) {
        let (windows, route) = (&self.windows, &mut self.cells[cell]);
        let own = windows.pane(time);
        let watermark = stream_time.saturating_sub(self.grace_ms);
        let first = if watermark <= time { own.first } else { windows.first_open(watermark) };
        let is_late = first > own.last;
        route.closes =
            if is_late { i64::MAX } else { windows.end(first).saturating_add(self.grace_ms) };
        route.partly_late = !is_late && first > own.first;
        route.times = own.times;
        route.panes.clear();
        if !self.share_panes {
            route.panes.extend((first..=own.last).map(|k| panes.open(k, k, windows)));
        } else if !is_late {
            route.panes.push(panes.open(first, own.last, windows));
        }
    }
}

impl Panes {
    fn open(&mut self, first: i64, last: i64, windows: &TimeWindows) -> u32 {
        *self.by_windows.entry((first, last)).or_insert_with(|| {
            let index = self.free.pop().unwrap_or_else(|| {
                self.panes.push(Pane::default());
                self.panes.len() as u32 - 1
            });
            let pane = &mut self.panes[index as usize];
            (pane.start, pane.end) = (windows.start(first), windows.end(first));
            index
        })
    }

    /// The bounds of the pane's first window.
    #[inline]
    pub fn bounds(&self, pane: u32) -> (i64, i64) {
        let pane = &self.panes[pane as usize];
        (pane.start, pane.end)
    }

    /// The slot of the row's group in `pane`, whose ROWTIME now counts the row.
    #[inline]
    pub fn enter(&mut self, pane: u32, code: u64, time: i64, ordinal: u64) -> u32 {
        let known = &self.panes[pane as usize];
        let slot = match known.small.get(code as usize) {
            Some(&slot) if slot != NO_SLOT => slot,
            _ => match known.slots.get(&code) {
                Some(&slot) if code >= SMALL_CODES => slot,
                _ => self.find_or_add(pane, code, ordinal),
            },
        };
        let latest = &mut self.times[slot as usize];
        *latest = time.max(*latest);
        slot
    }

    #[inline(never)]
    fn find_or_add(&mut self, pane: u32, code: u64, arrived: u64) -> u32 {
        let pane = &mut self.panes[pane as usize];
        let bytes = pane.bytes();
        let slot = *pane.slots.entry(code).or_insert_with(|| {
            let slot = self.slots.allocate();
            pane.groups.push(Group { code, arrived, slot });
            reset(&mut self.times, slot);
            slot
        });
        // The index may cost a few times what the hash table does, and no more.
        if code < SMALL_CODES.min(16 * (pane.groups.len() as u64 + 4)) {
            if pane.small.len() <= code as usize {
                pane.small.resize(code as usize + 1, NO_SLOT);
            }
            pane.small[code as usize] = slot;
        }
        self.pane_bytes += pane.bytes().saturating_sub(bytes);
        slot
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

    /// Takes out the next pane whose first window is `window`: its last window, and its groups.
    pub fn take(&mut self, window: i64) -> Option<(i64, Vec<Group>)> {
        let entry = self.by_windows.first_entry().filter(|entry| entry.key().0 == window)?;
        let ((_, last), index) = entry.remove_entry();
        let pane = &mut self.panes[index as usize];
        self.pane_bytes = self.pane_bytes.saturating_sub(pane.bytes());
        let groups = std::mem::take(&mut pane.groups);
        // The next window probably needs as much room; those after it can start small.
        if self.free.len() < 4 {
            pane.slots.clear();
            pane.slots.shrink_to(2 * groups.len());
            pane.small.clear();
        } else {
            *pane = Pane::default();
        }
        self.pane_bytes += pane.bytes();
        self.free.push(index);
        Some((last, groups))
    }

    /// The groups of some keys. It is whole once it has been given [`Self::number`].
    pub fn part(&self, keys: &mut KeyPart, slots: &mut Vec<u32>) -> Self {
        let mut part = Self::default();
        for (&windows, &index) in &self.by_windows {
            let whole = &self.panes[index as usize];
            let adopt = |group: &Group| {
                Some(Group {
                    code: keys.adopt(group.code)?,
                    slot: take_along(slots, group.slot),
                    ..*group
                })
            };
            let groups: Vec<Group> = whole.groups.iter().filter_map(adopt).collect();
            let slots = groups.iter().map(|group| (group.code, group.slot)).collect();
            let pane = Pane { groups, slots, small: Vec::new(), ..*whole };
            if !pane.groups.is_empty() {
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
        self.panes.iter().flat_map(|pane| &pane.groups).map(|group| group.code)
    }

    pub fn bytes(&self) -> usize {
        let per_pane = size_of::<Pane>() + 32;
        self.pane_bytes
            + self.panes.len() * per_pane
            + self.times.capacity() * 8
            + self.slots.bytes()
    }
}

impl Pane {
    fn bytes(&self) -> usize {
        self.groups.capacity() * size_of::<Group>()
            + map_bytes(&self.slots)
            + self.small.capacity() * 4
    }
}

fn reset(times: &mut Vec<i64>, slot: u32) {
    match times.get_mut(slot as usize) {
        Some(time) => *time = -1,
        None => times.push(-1),
    }
}

//! The sessions of every key, each in an accumulator slot.
//!
//! A key's sessions are in order of their ends. Its newest is one lookup away, since nearly every
//! row extends that one. A session that has expired may linger until the step's sweep; it always
//! ends before the key's live ones, and rows pass it by.

use std::collections::VecDeque;
use std::hint::select_unpredictable;

use itertools::izip;
use prefetch_index::prefetch_index;
use serde::{Deserialize, Serialize};

use super::groups::Slots;
use crate::aggregate::NO_SLOT;
use crate::state::{CodeMap, Deadlines, Directory, KeyPart, LOOKUPS, Place, map_bytes};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sessions {
    /// By slot.
    sessions: Vec<Session>,
    newest: Directory<u32>,
    /// The others, for the keys that have several.
    older: CodeMap<VecDeque<u32>>,
    ends: Deadlines,
    pub slots: Slots,
}

/// From its first row's time to its last's, both inclusive.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Session {
    pub start: i64,
    pub end: i64,
    pub code: u64,
    /// The ordinal of the first of its rows to arrive.
    pub arrived: u64,
}

/// What stream time means for sessions, at one row.
#[derive(Clone, Copy)]
pub(super) struct Horizon {
    pub gap: i64,
    /// A session that ends before this is closed, and a row that would be in it is late.
    pub closed_before: i64,
    /// A session that ends before this cannot be absorbed.
    pub expired_before: i64,
}

/// Marks a free slot. A row this late in time is refused before it gets here.
const VACANT: i64 = Deadlines::NEVER;

impl Sessions {
    #[inline]
    pub fn get(&self, slot: u32) -> Session {
        self.sessions[slot as usize]
    }

    /// Where each key's newest session is noted, which holds until a session is removed. The cache
    /// starts to fetch those sessions.
    #[inline(never)]
    pub fn places(&self, codes: &[u64]) -> [Place; LOOKUPS] {
        let (mut places, sessions) = ([Place::NOWHERE; LOOKUPS], &self.sessions[..]);
        let fetch = |place, slot: u32| {
            prefetch_index(sessions, sessions.len().min(slot as usize));
            place
        };
        Directory::find_all(|_| &self.newest, codes, fetch, &mut places);
        places
    }

    /// `place`, unless the key had no session then.
    #[inline]
    pub fn place_now(&self, place: Place, code: u64) -> Place {
        self.newest.refresh(place, code)
    }

    /// Puts a row into its key's newest session if it touches no other, as most rows do. Gives that
    /// session's slot, and the session as it was.
    #[inline]
    pub fn extend(&mut self, place: Place, time: i64, horizon: Horizon) -> Option<(u32, Session)> {
        let slot = self.newest[place];
        let session = self.sessions.get_mut(slot as usize)?;
        let (old, touches) = (*session, time - horizon.gap <= session.end);
        (touches && time >= old.start && old.end >= horizon.closed_before).then(|| {
            session.end = old.end.max(time);
            (slot, old)
        })
    }

    /// Puts `row`, a session of one instant, into its key's sessions, and returns the slot of the
    /// session that holds it, or `None` if it is late. `absorb` is called with each session that
    /// the row touches, as it was, in order. All but the first of their slots are then free.
    #[inline(never)]
    pub fn insert(
        &mut self,
        row: Session,
        place: Place,
        horizon: Horizon,
        absorb: impl FnMut(u32, Session),
    ) -> Option<u32> {
        let (time, slot) = (row.end, self.newest[place]);
        let Some(newest) = self.sessions.get(slot as usize) else {
            return (time >= horizon.closed_before).then(|| {
                let slot = self.open(row);
                self.newest.add(row.code, slot);
                slot
            });
        };
        if time - horizon.gap <= newest.end || time < horizon.closed_before {
            return self.insert_anywhere(row, place, horizon, absorb);
        }
        self.older.entry(row.code).or_default().push_back(slot);
        let slot = self.open(row);
        self.newest[place] = slot;
        Some(slot)
    }

    fn insert_anywhere(
        &mut self,
        row: Session,
        place: Place,
        horizon: Horizon,
        mut absorb: impl FnMut(u32, Session),
    ) -> Option<u32> {
        let mut list = self.older.remove(&row.code).unwrap_or_default();
        list.push_back(self.newest[place]);
        let earliest_end = (row.end - horizon.gap).max(horizon.expired_before);
        let first = list.partition_point(|&slot| self.get(slot).end < earliest_end);
        let reach = row.end.saturating_add(horizon.gap);
        let touched =
            list.range(first..).take_while(|&&slot| self.get(slot).start <= reach).count();
        let merged = list.range(first..first + touched).map(|&slot| self.get(slot)).fold(row, span);
        let slot = (merged.end >= horizon.closed_before).then(|| {
            if touched == 0 {
                list.insert(first, self.open(row));
                return list[first];
            }
            list.range(first..first + touched).for_each(|&slot| absorb(slot, self.get(slot)));
            list.drain(first + 1..first + touched).for_each(|slot| self.vacate(slot));
            self.sessions[list[first] as usize] = merged;
            list[first]
        });
        if let Some(newest) = list.pop_back() {
            self.newest[place] = newest;
        }
        if !list.is_empty() {
            self.older.insert(row.code, list);
        }
        slot
    }

    fn open(&mut self, session: Session) -> u32 {
        let slot = self.slots.allocate();
        match self.sessions.get_mut(slot as usize) {
            Some(vacant) => *vacant = session,
            None => self.sessions.push(session),
        }
        self.ends.set(slot.into(), session.end);
        slot
    }

    fn vacate(&mut self, slot: u32) {
        self.sessions[slot as usize].end = VACANT;
        self.slots.release(slot);
    }

    /// The slots of the sessions that end before `time`, in no order. Each must be removed.
    pub fn ending_before(&mut self, time: i64) -> Vec<u32> {
        let mut due = Vec::new();
        self.ends.sweep(0..self.sessions.len() as u64, time.saturating_sub(1), |slots| {
            let (mut count, mut earliest) = (due.len(), VACANT);
            due.resize(count + slots.clone().count(), 0);
            for slot in slots {
                let end = self.sessions[slot as usize].end;
                due[count] = slot as u32;
                count += usize::from(end < time);
                earliest = earliest.min(select_unpredictable(end < time, VACANT, end));
            }
            due.truncate(count);
            earliest
        });
        due
    }

    /// Forgets sessions from [`Self::ending_before`], whose keys are `codes`. Those are each key's
    /// oldest, so it does not matter which of them leaves the key's list.
    pub fn remove(&mut self, slots: &[u32], codes: &[u64]) {
        for (&slot, &code, place) in izip!(slots, codes, self.newest.places(codes)) {
            self.vacate(slot);
            match self.older.get_mut(&code) {
                Some(older) if older.len() > 1 => drop(older.pop_front()),
                Some(_) => drop(self.older.remove(&code)),
                None => self.newest.remove(place),
            }
        }
    }

    pub fn part(&self, keys: &mut KeyPart, slots: &mut Vec<u32>) -> Self {
        let mut part = Self::default();
        for (old_code, newest) in self.newest.iter() {
            let Some(code) = keys.adopt(old_code) else { continue };
            for &slot in self.older.get(&old_code).into_iter().flatten().chain([&newest]) {
                slots.push(slot);
                let slot = part.open(Session { code, ..self.get(slot) });
                let older = part.newest.set(code, slot);
                if older != NO_SLOT {
                    part.older.entry(code).or_default().push_back(older);
                }
            }
        }
        part
    }

    pub fn codes(&self) -> impl Iterator<Item = u64> {
        self.newest.codes()
    }

    pub fn bytes(&self) -> usize {
        self.sessions.capacity() * (size_of::<Session>() + 4)
            + self.newest.bytes()
            + map_bytes(&self.older)
            + self.ends.bytes()
            + self.slots.bytes()
    }
}

fn span(a: Session, b: Session) -> Session {
    let (start, end) = (a.start.min(b.start), a.end.max(b.end));
    Session { start, end, code: a.code, arrived: a.arrived.min(b.arrived) }
}

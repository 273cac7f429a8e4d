//! Hopping windows from shared panes, at a cost that does not grow with their overlap.
//!
//! Each key has a queue of its groups in the panes of the current window, by the last window that
//! they count towards. The queue is two stacks. In the *front*, each group has absorbed those
//! behind it; the *back* has one running total. So a window is two merges, dropping the oldest
//! group needs no undo, and MIN and MAX slide as cheaply as COUNT. When the front runs out, the
//! back becomes the front.
//!
//! ```text
//! groups    a      b      c   |  d   e
//! slots   a+b+c   b+c     c   |  d   e     total d+e      window = (a+b+c) + (d+e)
//! ```

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::groups::take_along;
use super::panes::{Group, Panes};
use crate::aggregate::Action;
use crate::state::{Directory, KeyPart, Place};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Slider {
    /// The window that was last slid to.
    window: i64,
    queues: Vec<Queue>,
    free: Vec<u32>,
    by_code: Directory<u32>,
    /// The queues in use, in the order that their keys joined.
    members: Vec<u32>,
    groups: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct Queue {
    code: u64,
    /// The window at which the key joined, and the ordinal of the row that brought it.
    joined: (i64, u64),
    /// Each group's last window and slot.
    groups: VecDeque<(i64, u32)>,
    front: usize,
    /// The slot of the back's total.
    total: u32,
}

/// One key's row of the current window.
pub(super) struct Member {
    pub code: u64,
    pub joined: (i64, u64),
    pub time: i64,
}

/// Merges for the accumulators to perform later, done at once to the slots' times.
pub(super) struct Merges<'a> {
    pub panes: &'a mut Panes,
    pub actions: Vec<Action>,
}

impl Merges<'_> {
    #[inline]
    fn merge(&mut self, into: u32, from: u32) {
        let times = &mut self.panes.times;
        times[into as usize] = times[into as usize].max(times[from as usize]);
        self.actions.push(Action::Merge { into, from });
    }

    #[inline]
    fn clear(&mut self, slot: u32) {
        self.panes.times[slot as usize] = -1;
        self.actions.push(Action::Clear(slot));
    }

    #[inline]
    fn release(&mut self, slot: u32) {
        self.clear(slot);
        self.panes.slots.release(slot);
    }
}

impl Slider {
    /// The next window that may have members without any new pane.
    pub fn next_window(&self) -> Option<i64> {
        (!self.members.is_empty()).then_some(self.window + 1)
    }

    /// Moves on to `window`, and returns how many members it has.
    pub fn slide_to(&mut self, window: i64, merges: &mut Merges) -> usize {
        self.window = window;
        self.members.retain(|&index| {
            let queue = &mut self.queues[index as usize];
            if let Some((_, slot)) = queue.groups.pop_front_if(|(last, _)| *last < window) {
                merges.release(slot);
                queue.front -= 1;
                self.groups -= 1;
            }
            if queue.groups.is_empty() {
                merges.release(queue.total);
                self.by_code.remove(self.by_code.find(queue.code));
                self.free.push(index);
            }
            !queue.groups.is_empty()
        });
        let old_members = self.members.len();
        while let Some((last, pane)) = merges.panes.take(window) {
            pane.groups(0..pane.len()).for_each(|group| self.insert(last, group, merges));
            merges.panes.recycle(pane);
        }
        let joined = |&index: &u32| self.queues[index as usize].joined;
        self.members[old_members..].sort_unstable_by_key(joined);
        self.members.len()
    }

    fn insert(&mut self, last: i64, group: Group, merges: &mut Merges) {
        let place = self.by_code.settle(Place::NOWHERE, group.code, || {
            let index = self.free.pop().unwrap_or_else(|| {
                self.queues.push(Queue::default());
                self.queues.len() as u32 - 1
            });
            let queue = &mut self.queues[index as usize];
            (queue.code, queue.joined) = (group.code, (self.window, group.arrived));
            queue.total = merges.panes.allocate();
            self.members.push(index);
            index
        });
        let queue = &mut self.queues[self.by_code[place] as usize];
        // Only a pane of partly late rows belongs anywhere but at the end.
        let at = match queue.groups.back() {
            Some(&(newest, _)) if newest >= last => queue.groups.partition_point(|g| g.0 < last),
            _ => queue.groups.len(),
        };
        let in_front = at < queue.front;
        if in_front {
            queue.groups.range(..at).for_each(|&(_, slot)| merges.merge(slot, group.slot));
        } else {
            merges.merge(queue.total, group.slot);
        }
        match queue.groups.get(at) {
            Some(&(same, slot)) if same == last => {
                merges.merge(slot, group.slot);
                return merges.release(group.slot);
            }
            Some(&(_, behind)) if in_front => merges.merge(group.slot, behind),
            _ => {}
        }
        if at == queue.groups.len() {
            queue.groups.push_back((last, group.slot));
        } else {
            queue.groups.insert(at, (last, group.slot));
        }
        queue.front += usize::from(in_front);
        self.groups += 1;
    }

    /// Has the accumulators emit the value of the current window's `member`th key.
    pub fn emit(&mut self, member: usize, merges: &mut Merges) -> Member {
        let queue = &mut self.queues[self.members[member] as usize];
        if queue.front == 0 {
            for at in (1..queue.groups.len()).rev() {
                merges.merge(queue.groups[at - 1].1, queue.groups[at].1);
            }
            queue.front = queue.groups.len();
            merges.clear(queue.total);
        }
        let oldest = queue.groups[0].1;
        let has_back = queue.front < queue.groups.len();
        let slot = if has_back { merges.panes.allocate() } else { oldest };
        if has_back {
            merges.merge(slot, oldest);
            merges.merge(slot, queue.total);
        }
        merges.actions.push(Action::Emit(slot));
        let time = merges.panes.times[slot as usize];
        if has_back {
            merges.release(slot);
        }
        Member { code: queue.code, joined: queue.joined, time }
    }

    pub fn part(&self, keys: &mut KeyPart, slots: &mut Vec<u32>) -> Self {
        let mut part = Self { window: self.window, ..Self::default() };
        for queue in self.members.iter().map(|&index| &self.queues[index as usize]) {
            let Some(code) = keys.adopt(queue.code) else { continue };
            let groups =
                queue.groups.iter().map(|&(last, slot)| (last, take_along(slots, slot))).collect();
            part.by_code.add(code, part.queues.len() as u32);
            part.members.push(part.queues.len() as u32);
            part.groups += queue.groups.len();
            part.queues.push(Queue {
                code,
                groups,
                total: take_along(slots, queue.total),
                ..*queue
            });
        }
        part
    }

    pub fn codes(&self) -> impl Iterator<Item = u64> {
        self.by_code.codes()
    }

    pub fn bytes(&self) -> usize {
        self.queues.len() * (size_of::<Queue>() + 64) + self.groups * 24 + self.by_code.bytes()
    }
}

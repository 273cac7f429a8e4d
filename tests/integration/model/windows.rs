//! Tumbling, hopping and session windows.

use std::collections::HashMap;

use super::groups::{Change, Group, contents, keyed};
use super::{DAY, Drops, Record};

#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Tumbling { size: i64 },
    Hopping { size: i64, advance: i64 },
    Session { gap: i64 },
}

/// A WINDOW clause as written.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub shape: Shape,
    pub grace: Option<i64>,
    pub retention: Option<i64>,
}

/// All that a windowed aggregate did.
pub struct History {
    pub changes: Vec<Change>,
    /// The last row of each window, in closing order, and whether the input closed it.
    pub last: Vec<(Group, bool)>,
    pub drops: Drops,
}

impl Window {
    /// The size, or the gap.
    pub fn length(&self) -> i64 {
        let (Shape::Tumbling { size: length }
        | Shape::Hopping { size: length, .. }
        | Shape::Session { gap: length }) = self.shape;
        length
    }

    /// A short RETENTION shortens a grace period that was not written.
    fn grace(&self) -> i64 {
        self.grace.unwrap_or(self.retention.map_or(DAY, |kept| DAY.min(kept - self.length())))
    }

    fn is_closed(&self, end: i64, stream_time: i64) -> bool {
        match self.shape {
            Shape::Session { gap } => end < stream_time - gap - self.grace(),
            _ => end + self.grace() <= stream_time,
        }
    }

    pub fn aggregate(&self, records: &[Record], emit_final: bool) -> History {
        let mut drops = Drops::default();
        let rows = keyed(records, &mut drops);
        let changes = match self.shape {
            Shape::Tumbling { size } => self.time_windows(&rows, size, size, &mut drops),
            Shape::Hopping { size, advance } => self.time_windows(&rows, size, advance, &mut drops),
            Shape::Session { gap } => self.sessions(&rows, gap, emit_final, &mut drops),
        };
        let stream_time = rows.iter().map(|(_, row)| row.time).max().unwrap_or(-1);
        let mut last = contents(&changes);
        last.sort_by_key(|group| {
            let (start, end) = group.window.unwrap();
            (end, start, group.rows.iter().map(|row| row.id).min())
        });
        let closed = |group: &Group| self.is_closed(group.window.unwrap().1, stream_time);
        let last = last.into_iter().map(|group| (group.clone(), closed(&group))).collect();
        History { changes, last, drops }
    }

    fn time_windows(
        &self,
        rows: &[(u32, Record)],
        size: i64,
        advance: i64,
        drops: &mut Drops,
    ) -> Vec<Change> {
        let mut groups = HashMap::new();
        let mut changes = Vec::new();
        let mut stream_time = -1;
        for &(key, row) in rows {
            stream_time = row.time.max(stream_time);
            let first = (row.time - size + advance).max(0) / advance * advance;
            let (closed, open): (Vec<_>, Vec<_>) = (first..=row.time)
                .step_by(advance as usize)
                .map(|start| (start, start + size))
                .partition(|&(_, end)| self.is_closed(end, stream_time));
            drops.late += u64::from(open.is_empty());
            drops.partly_late += u64::from(!open.is_empty() && !closed.is_empty());
            for window in open {
                let group = groups.entry((key, window)).or_insert(Group::new(key, Some(window)));
                group.add(row);
                changes.push(Change::Row(group.clone()));
            }
        }
        changes
    }

    fn sessions(
        &self,
        rows: &[(u32, Record)],
        gap: i64,
        emit_final: bool,
        drops: &mut Drops,
    ) -> Vec<Change> {
        let mut stored = HashMap::<u32, Vec<Group>>::new();
        let mut changes = Vec::new();
        let (mut stream_time, mut largest_end) = (-1, -1);
        for &(key, row) in rows {
            stream_time = row.time.max(stream_time);
            let absorbs = |session: &Group| {
                let (start, end) = session.window.unwrap();
                let retained = self.retention.is_some_and(|kept| end > largest_end - kept);
                let visible = !self.is_closed(end, stream_time) || (retained && !emit_final);
                visible && end >= row.time - gap && start <= row.time + gap
            };
            let sessions = stored.entry(key).or_default();
            let bounds = sessions.iter().filter(|s| absorbs(s)).map(|s| s.window.unwrap());
            let (start, end) =
                bounds.fold((row.time, row.time), |a, b| (a.0.min(b.0), a.1.max(b.1)));
            if self.is_closed(end, stream_time) {
                drops.late += 1;
                continue;
            }
            let mut absorbed: Vec<_> = sessions.extract_if(.., |s| absorbs(s)).collect();
            absorbed.sort_by_key(|session| session.window.map(|(start, end)| (end, start)));
            let mut merged = Group::new(key, Some((start, end)));
            for session in absorbed {
                merged.rows.extend(&session.rows);
                merged.tenths += session.tenths;
                if start != end {
                    changes.push(Change::Tombstone(session));
                }
            }
            merged.add(row);
            merged.time = end;
            largest_end = end.max(largest_end);
            sessions.push(merged.clone());
            changes.push(Change::Row(merged));
        }
        changes
    }
}

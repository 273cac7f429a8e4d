//! Joins with a table. Source 0 is the left side and source 1 the right.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::{Condition, Drops, JoinKind, Joined, Record};

/// The last record to arrive for each key.
#[derive(Default)]
struct Table(BTreeMap<u32, Record>);

impl Table {
    /// Gives the row that `record` replaces.
    fn apply(&mut self, key: u32, record: Record) -> Option<Record> {
        if record.tombstone { self.0.remove(&key) } else { self.0.insert(key, record) }
    }

    fn get(&self, key: Option<u32>) -> Option<Record> {
        self.0.get(&key?).copied()
    }
}

fn primary_key(record: &Record, drops: &mut Drops) -> Option<u32> {
    drops.null_key += u64::from(record.key.is_none());
    record.key
}

/// Stream with table.
#[derive(Debug, Clone, Copy)]
pub struct Lookup {
    pub kind: JoinKind,
    pub condition: Option<Condition>,
}

impl Lookup {
    fn join(&self, row: Record, found: Option<Record>, drops: &mut Drops) -> Option<Joined> {
        let found = found.filter(|found| self.condition.is_none_or(|passes| passes(&row, found)));
        drops.null_key += u64::from(row.key.is_none() && self.kind == JoinKind::Inner);
        let kept = found.is_some() || self.kind == JoinKind::Left;
        kept.then(|| Joined::new(row.time, 0, Some(row), found))
    }

    /// Each row sees the table as it stands when the row arrives.
    pub fn on_arrival(&self, records: &[Record], drops: &mut Drops) -> Vec<Joined> {
        let mut table = Table::default();
        let mut output = Vec::new();
        for &record in records {
            if record.source == 0 && !record.tombstone {
                output.extend(self.join(record, table.get(record.key), drops));
            } else if record.source == 1
                && let Some(key) = primary_key(&record, drops)
            {
                table.apply(key, record);
            }
        }
        output
    }

    /// Each row waits out the grace period, then sees the version valid at its own time.
    pub fn as_of(
        &self,
        records: &[Record],
        grace: i64,
        flush: bool,
        drops: &mut Drops,
    ) -> Vec<Joined> {
        let mut versions = HashMap::<Option<u32>, Vec<Record>>::new();
        let valid_for = |row: Record, versions: &HashMap<_, Vec<Record>>| {
            let earlier = versions.get(&row.key)?.iter().filter(|v| v.time <= row.time);
            earlier.max_by_key(|v| (v.time, v.id)).filter(|v| !v.tombstone).copied()
        };
        let mut waiting = VecDeque::new();
        let mut output = Vec::new();
        let (mut stream_time, mut stream_side_time) = (-1, -1);
        for &record in records {
            let needs_key = record.source == 1 || self.kind == JoinKind::Inner;
            if (record.source == 0 && record.tombstone)
                || (needs_key && primary_key(&record, drops).is_none())
            {
                continue;
            }
            stream_time = record.time.max(stream_time);
            while let Some((_, row)) = waiting.pop_front_if(|(due, _)| stream_time > *due) {
                output.extend(self.join(row, valid_for(row, &versions), drops));
            }
            if record.source == 1 {
                versions.entry(record.key).or_default().push(record);
                continue;
            }
            stream_side_time = record.time.max(stream_side_time);
            if record.time < stream_time - grace {
                drops.late += 1;
            } else {
                waiting.push_back((stream_side_time + grace, record));
            }
        }
        for (_, row) in waiting.into_iter().filter(|_| flush) {
            output.extend(self.join(row, valid_for(row, &versions), drops));
        }
        output
    }
}

/// Table with table, key to key.
pub fn key_to_key(kind: JoinKind, records: &[Record], drops: &mut Drops) -> Vec<Joined> {
    let mut tables = [Table::default(), Table::default()];
    let mut output = Vec::new();
    for &record in records {
        let Some(key) = primary_key(&record, drops) else { continue };
        let side = record.source;
        let existed = tables[side].apply(key, record).is_some();
        let other = tables[1 - side].get(record.key);
        let sides = match (record.tombstone, other) {
            (false, Some(_)) => (Some(record), other),
            (false, None) if kind.is_outer(side) => (Some(record), None),
            (true, Some(_)) if kind.is_outer(1 - side) => (None, other),
            (true, Some(_)) => (None, None),
            (true, None) if kind.is_outer(side) && existed => (None, None),
            _ => continue,
        };
        let time = other.map_or(record.time, |other| other.time.max(record.time));
        output.push(Joined { key: Some(key), ..Joined::new(time, side, sides.0, sides.1) });
    }
    output
}

/// Table with table, where the left `value` is the right key.
pub fn foreign_key(kind: JoinKind, records: &[Record], drops: &mut Drops) -> Vec<Joined> {
    let (mut lefts, mut rights) = (Table::default(), Table::default());
    let mut output = Vec::new();
    let mut emit = |key, time, left: Option<Record>, right: Option<Record>| {
        let visible = left.is_some() && (right.is_some() || kind == JoinKind::Left);
        let sides = if visible { [left, right] } else { [None, None] };
        output.push(Joined { time, key: Some(key), sides });
    };
    for &record in records {
        let Some(key) = primary_key(&record, drops) else { continue };
        if record.source == 1 {
            rights.apply(key, record);
            for (&left_key, &left) in lefts.0.iter().filter(|(_, left)| left.value == Some(key)) {
                emit(left_key, record.time, Some(left), rights.get(record.key));
            }
            continue;
        }
        let old = lefts.apply(key, record);
        let right = rights.get(record.value);
        let lets_go = old.is_some_and(|old| old.value.is_some() && old.value != record.value);
        if kind == JoinKind::Inner && lets_go && record.value.is_none() {
            let former = rights.get(old.and_then(|old| old.value));
            emit(key, former.map_or(record.time, |it| it.time.max(record.time)), None, None);
        } else if record.tombstone {
            if kind == JoinKind::Left && old.is_some() {
                emit(key, record.time, None, None);
            }
        } else if let Some(right) = right {
            emit(key, record.time.max(right.time), Some(record), Some(right));
        } else if kind == JoinKind::Left || lets_go {
            emit(key, record.time, Some(record), None);
        }
    }
    output
}

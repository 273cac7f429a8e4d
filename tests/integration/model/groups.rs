//! Groups, HAVING, and aggregates without windows.

use std::collections::HashMap;

use super::{Drops, Record};

/// One key's rows in one window, as they stand after some record.
#[derive(Debug, Clone, Default)]
pub struct Group {
    pub key: u32,
    pub window: Option<(i64, i64)>,
    /// ROWTIME.
    pub time: i64,
    /// In the order in which an aggregate folds them.
    pub rows: Vec<Record>,
    /// The same rows as a DOUBLE sum adds them up, which a session merge does by parts.
    pub tenths: f64,
}

impl Group {
    pub fn new(key: u32, window: Option<(i64, i64)>) -> Self {
        Self { key, window, ..Self::default() }
    }

    pub fn add(&mut self, record: Record) {
        self.time = self.time.max(record.time);
        self.tenths += tenths(&record);
        self.rows.push(record);
    }
}

fn tenths(record: &Record) -> f64 {
    record.value.map_or(0.0, |value| f64::from(value) / 10.0)
}

/// One row of a changelog.
#[derive(Debug, Clone)]
pub enum Change {
    Row(Group),
    Tombstone(Group),
}

/// What a changelog's rows are groups of.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Groups {
    /// A group's first row replaces one that holds nothing.
    OfStream,
    OfTable,
    /// No row replaces another. Only a tombstone does.
    Sessions,
}

/// A row that stops passing becomes a tombstone, and only a row that passed is deleted.
pub fn having(changes: Vec<Change>, of: Groups, passes: impl Fn(&Group) -> bool) -> Vec<Change> {
    let at_first = of == Groups::OfStream && passes(&Group::default());
    let mut passed = HashMap::new();
    let mut kept = Vec::new();
    for change in changes {
        let (Change::Row(group) | Change::Tombstone(group)) = &change;
        let is_row = matches!(change, Change::Row(_));
        let passes = is_row && passes(group);
        let passed = passed.insert((group.key, group.window), passes).unwrap_or(at_first);
        if passes {
            kept.push(change);
        } else if passed && !(is_row && of == Groups::Sessions) {
            kept.push(Change::Tombstone(group.clone()));
        }
    }
    kept
}

/// What is left after all of `changes`, in no stated order.
pub fn contents(changes: &[Change]) -> Vec<Group> {
    let mut table = HashMap::new();
    for change in changes {
        match change {
            Change::Row(group) => table.insert((group.key, group.window), group),
            Change::Tombstone(group) => table.remove(&(group.key, group.window)),
        };
    }
    table.into_values().cloned().collect()
}

/// The records that an aggregate over a stream takes, each with its key.
pub fn keyed(records: &[Record], drops: &mut Drops) -> Vec<(u32, Record)> {
    let rows = records.iter().filter(|record| !record.tombstone);
    drops.null_key += rows.clone().filter(|record| record.key.is_none()).count() as u64;
    rows.filter_map(|record| Some((record.key?, *record))).collect()
}

/// GROUP BY the key, over a stream.
pub fn over_stream(records: &[Record], drops: &mut Drops) -> Vec<Change> {
    let mut groups = HashMap::new();
    let mut changes = Vec::new();
    for (key, record) in keyed(records, drops) {
        let group = groups.entry(key).or_insert_with(|| Group::new(key, None));
        group.add(record);
        changes.push(Change::Row(group.clone()));
    }
    changes
}

/// GROUP BY `group_of`, over a table.
pub fn over_table(
    records: &[Record],
    group_of: impl Fn(&Record) -> Option<u32>,
    drops: &mut Drops,
) -> Vec<Change> {
    let mut table = HashMap::new();
    let mut groups = HashMap::<u32, Group>::new();
    let mut changes = Vec::new();
    for &record in records {
        let Some(key) = record.key else {
            drops.null_key += 1;
            continue;
        };
        let old = if record.tombstone { table.remove(&key) } else { table.insert(key, record) };
        let joins = group_of(&record).filter(|_| !record.tombstone);
        drops.null_key += u64::from(joins.is_none() && !record.tombstone);
        if let Some(old) = old
            && let Some(leaves) = group_of(&old)
        {
            let group = groups.get_mut(&leaves).unwrap();
            let last_equal = group.rows.iter().rposition(|row| row.value == old.value).unwrap();
            group.rows.remove(last_equal);
            group.tenths -= tenths(&old);
            group.time = group.time.max(record.time);
            if joins != Some(leaves) {
                changes.push(Change::Row(group.clone()));
            }
        }
        if let Some(joins) = joins {
            let group = groups.entry(joins).or_insert_with(|| Group::new(joins, None));
            group.add(record);
            changes.push(Change::Row(group.clone()));
        }
    }
    changes
}

//! What rowtime must give, worked out one record at a time.
//!
//! The model is meant to be read against the manual. It shares no code with the operators, never
//! frees state, and keeps a group as the list of its rows.

pub mod groups;
pub mod interval_join;
pub mod table_joins;
pub mod windows;

/// One input record.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Record {
    /// Its place in arrival order.
    pub id: usize,
    /// Which input it belongs to.
    pub source: usize,
    pub time: i64,
    /// A stream's grouping or join key, or a table's primary key.
    pub key: Option<u32>,
    /// A nullable column: an aggregate's argument, or a table's group or foreign key.
    pub value: Option<u32>,
    pub tombstone: bool,
}

/// How many records were not used, or not in full.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Drops {
    pub late: u64,
    pub partly_late: u64,
    pub null_key: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

impl JoinKind {
    /// Whether rows of `side`, 0 for the left, are kept without a match.
    pub fn is_outer(self, side: usize) -> bool {
        matches!((self, side), (Self::Full, _) | (Self::Left, 0) | (Self::Right, 1))
    }
}

/// The rest of a join's ON clause, given the left and the right record.
pub type Condition = fn(&Record, &Record) -> bool;

/// One output row of a join.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Joined {
    pub time: i64,
    /// The primary key, if the result is a table.
    pub key: Option<u32>,
    /// Left and right. A tombstone has neither.
    pub sides: [Option<Record>; 2],
}

impl Joined {
    /// `record` on `side`, and `other` across from it.
    fn new(time: i64, side: usize, record: Option<Record>, other: Option<Record>) -> Self {
        Self { time, key: None, sides: if side == 0 { [record, other] } else { [other, record] } }
    }
}

/// The grace period of a query that states none.
pub const DAY: i64 = 86_400_000;

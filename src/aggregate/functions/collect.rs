//! COLLECT_LIST.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use arrow::row::Rows;
use hashbrown::HashMap;
use rowtime_udfs::types;
use serde::{Deserialize, Serialize};

use crate::aggregate::definition::{Bound, Definition, only};
use crate::aggregate::encoding::{Codec, Encoded};
use crate::aggregate::fold::Fold;
use crate::error::Result;

pub(super) const FUNCTIONS: &[Definition] = &[Definition {
    name: "COLLECT_LIST",
    syntax: "COLLECT_LIST(value)",
    description: "An ARRAY of all the values, NULLs included, in arrival order. Sessions that \
        merge are joined in time order. Over a table, an update removes the last element that \
        equals the old value. With `ksql.functions.collect_list.limit` set, a full array ignores \
        further values.",
    example: "COLLECT_LIST(x) over 2, NULL, 2 => [2, null, 2]",
    overload: |arguments, limits| {
        let of = only(arguments)?;
        Ok(Bound::new(CollectList { codec: Codec::try_new(&of)?, limit: limits.list }, [of]))
    },
}];

#[derive(Debug, Clone)]
struct CollectList {
    codec: Codec,
    limit: Option<usize>,
}

/// A list as its additions and removals, so that a removal need not search for its element.
/// A removal cancels the nearest equal addition before it.
#[derive(Default, Serialize, Deserialize)]
struct Journal {
    entries: Vec<Entry>,
    removals: usize,
    spilled: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    value: Encoded,
    removes: bool,
}

impl Journal {
    fn push(&mut self, entry: Entry) {
        self.removals += usize::from(entry.removes);
        self.spilled += entry.value.heap_bytes();
        self.entries.push(entry);
    }

    fn list(&self) -> Vec<Encoded> {
        let mut owed = HashMap::<&Encoded, usize>::new();
        let mut list = Vec::with_capacity(self.entries.len() - self.removals);
        for Entry { value, removes } in self.entries.iter().rev() {
            if *removes {
                *owed.entry(value).or_default() += 1;
            } else if let Some(count @ 1..) = owed.get_mut(value) {
                *count -= 1;
            } else {
                list.push(value.clone());
            }
        }
        list.reverse();
        list
    }

    fn settle(&mut self) {
        for value in std::mem::take(self).list() {
            self.push(Entry { value, removes: false });
        }
    }
}

impl CollectList {
    fn room(&self, journal: &Journal) -> usize {
        self.limit.map_or(usize::MAX, |limit| limit.saturating_sub(journal.entries.len()))
    }
}

impl Fold for CollectList {
    type Input = Rows;
    type State = Journal;
    type Value = Vec<Encoded>;

    const CAN_UNDO: bool = true;

    fn return_type(&self) -> DataType {
        types::array(self.codec.data_type.clone())
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Rows> {
        self.codec.encode(&arguments[0])
    }

    fn required<'a>(&self, _: &'a [ArrayRef]) -> &'a [ArrayRef] {
        &[]
    }

    fn add(&mut self, journal: &mut Journal, input: &Rows, row: usize) {
        if self.room(journal) > 0 {
            journal.push(Entry { value: Encoded::at(input, row), removes: false });
        }
    }

    fn undo(&self, journal: &mut Journal, input: &Rows, row: usize) {
        journal.push(Entry { value: Encoded::at(input, row), removes: true });
        // A limit needs the true length, and the value may be one that it kept out.
        if self.limit.is_some() || journal.removals * 4 > journal.entries.len() {
            journal.settle();
        }
    }

    fn merge(&self, into: &mut Journal, from: &Journal) {
        from.entries.iter().take(self.room(into)).for_each(|entry| into.push(entry.clone()));
    }

    fn value(&self, journal: &Journal) -> Vec<Encoded> {
        journal.list()
    }

    fn array(&self, lists: Vec<Vec<Encoded>>) -> Result<ArrayRef> {
        self.codec.decode_lists(&lists)
    }

    fn heap_bytes(journal: &Journal) -> usize {
        journal.entries.capacity() * size_of::<Entry>() + journal.spilled
    }
}

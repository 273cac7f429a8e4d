//! Functions that combine arrays, most of them as sets that keep first-seen order.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion_common::Result;

use crate::kernel::overload::{element, fixed, widest};
use crate::kernel::{Batch, Identities, Miss};
use crate::types::array;
use crate::{Call, Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "ARRAY_CONCAT",
        family: Family::Collections,
        syntax: "ARRAY_CONCAT(ARRAY<T>, ARRAY<T>)",
        description: "The elements of one array, then those of the other. NULL only if both are \
            NULL.",
        example: "ARRAY_CONCAT(ARRAY[1, 2], ARRAY[2]) => [1, 2, 2]",
        overload: |given| of_arrays(given, 2, concat),
    },
    Function {
        name: "ARRAY_DISTINCT",
        family: Family::Collections,
        syntax: "ARRAY_DISTINCT(ARRAY<T>)",
        description: "The first occurrence of each element.",
        example: "ARRAY_DISTINCT(ARRAY[3, 1, 3]) => [3, 1]",
        overload: |given| of_arrays(given, 1, union),
    },
    Function {
        name: "ARRAY_EXCEPT",
        family: Family::Collections,
        syntax: "ARRAY_EXCEPT(ARRAY<T>, ARRAY<T>)",
        description: "The distinct elements of the first array that the second lacks.",
        example: "ARRAY_EXCEPT(ARRAY[1, 1, 2, 3], ARRAY[2]) => [1, 3]",
        overload: |given| of_arrays(given, 2, except),
    },
    Function {
        name: "ARRAY_INTERSECT",
        family: Family::Collections,
        syntax: "ARRAY_INTERSECT(ARRAY<T>, ARRAY<T>)",
        description: "The distinct elements of the first array that the second also holds.",
        example: "ARRAY_INTERSECT(ARRAY[1, 2, 2, 3], ARRAY[3, 2]) => [2, 3]",
        overload: |given| of_arrays(given, 2, intersect),
    },
    Function {
        name: "ARRAY_UNION",
        family: Family::Collections,
        syntax: "ARRAY_UNION(ARRAY<T>, ARRAY<T>)",
        description: "The distinct elements of both arrays.",
        example: "ARRAY_UNION(ARRAY[1, 2], ARRAY[2, 3]) => [1, 2, 3]",
        overload: |given| of_arrays(given, 2, union),
    },
];

fn of_arrays(
    given: &[DataType],
    count: usize,
    body: fn(&Batch) -> Result<Outcome>,
) -> Option<Call> {
    let common = array(element(&widest(given)?)?.clone());
    fixed(given, &vec![common.clone(); count], common, body)
}

fn concat(batch: &Batch) -> Result<Outcome> {
    let (left, right) = (batch.lists(0)?, batch.lists(1)?);
    batch.map_elements(&[&left.values, &right.values], |row, picks| {
        let (left, right) = (left.at(row), right.at(row));
        if left.is_err() && right.is_err() {
            return Err(Miss::Null);
        }
        picks.extend(left.unwrap_or_default().map(|index| (0, index)));
        picks.extend(right.unwrap_or_default().map(|index| (1, index)));
        Ok(())
    })
}

fn union(batch: &Batch) -> Result<Outcome> {
    let arrays =
        (0..batch.arguments.len()).map(|index| batch.lists(index)).collect::<Result<Vec<_>>>()?;
    let sources: Vec<_> = arrays.iter().map(|lists| lists.values.as_ref()).collect();
    let identities =
        sources.iter().map(|values| Identities::try_new(*values)).collect::<Result<Vec<_>>>()?;
    let mut seen = Seen::default();
    batch.map_elements(&sources, |row, picks| {
        seen.clear();
        for (source, (lists, elements)) in arrays.iter().zip(&identities).enumerate() {
            let new = lists.at(row)?.filter(|index| seen.insert(elements.get(*index)));
            picks.extend(new.map(|index| (source, index)));
        }
        Ok(())
    })
}

fn except(batch: &Batch) -> Result<Outcome> {
    sift(batch, |others, element| others.insert(element))
}

fn intersect(batch: &Batch) -> Result<Outcome> {
    sift(batch, |others, element| others.remove(element))
}

/// The left elements that `keep` passes. It is given the right ones, and changes them so that no
/// element passes twice.
fn sift(batch: &Batch, keep: impl for<'a> Fn(&mut Seen<'a>, &'a [u8]) -> bool) -> Result<Outcome> {
    let (left, right) = (batch.lists(0)?, batch.lists(1)?);
    let (of_left, of_right) =
        (Identities::try_new(&left.values)?, Identities::try_new(&right.values)?);
    let mut others = Seen::default();
    batch.map_elements(&[&left.values], |row, picks| {
        others.clear();
        for index in right.at(row)? {
            others.insert(of_right.get(index));
        }
        let kept = left.at(row)?.filter(|index| keep(&mut others, of_left.get(*index)));
        picks.extend(kept.map(|index| (0, index)));
        Ok(())
    })
}

/// A set of identities. Most arrays are short, and scanning a few is quicker than hashing them.
#[derive(Default)]
struct Seen<'a> {
    few: Vec<&'a [u8]>,
    rest: HashSet<&'a [u8]>,
}

impl<'a> Seen<'a> {
    const FEW: usize = 16;

    fn clear(&mut self) {
        self.few.clear();
        // Not `clear`, which would cost every later row the capacity that the longest one needed.
        if self.rest.capacity() > 0 {
            self.rest = HashSet::new();
        }
    }

    fn insert(&mut self, element: &'a [u8]) -> bool {
        if self.few.contains(&element) {
            false
        } else if self.few.len() < Self::FEW && self.rest.is_empty() {
            self.few.push(element);
            true
        } else {
            self.rest.insert(element)
        }
    }

    fn remove(&mut self, element: &[u8]) -> bool {
        let position = self.few.iter().position(|seen| *seen == element);
        position.map(|position| self.few.swap_remove(position)).is_some()
            || self.rest.remove(element)
    }
}

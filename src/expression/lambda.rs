//! FILTER, REDUCE and TRANSFORM. A body runs on the elements of all rows at once.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat, filter, interleave, take};
use arrow::datatypes::Field;
use itertools::Itertools;
use rowtime_udfs::Entry;
use rowtime_udfs::java::hash_map_order;
use rowtime_udfs::operators::{RepeatedKey, zip_maps};

use super::evaluated::{Evaluated, Fault, failed_rows};
use super::frame::Frame;
use super::node::Node;
use super::{Expression, Variable};
use crate::error::{Error, Result};

/// Each element gets a copy of what its body reads from its row. In `FILTER(a, x => x = a[1])` that
/// is the square of the array's length, so no more than this many values are copied at a time.
const MAX_CAPTURED: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traversal {
    Filter,
    Reduce,
    Transform,
}

impl Traversal {
    pub const ALL: [Self; 3] = [Self::Filter, Self::Reduce, Self::Transform];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|traversal| traversal.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.entry().name
    }

    pub fn entry(self) -> Entry {
        match self {
            Self::Filter => Entry {
                name: "FILTER",
                syntax: "FILTER(array, x => condition)\nFILTER(map, (k, v) => condition)",
                description: "The elements or entries for which the condition is true.",
                example: "FILTER(ARRAY[4, NULL, 9], x => x > 5) => [9]",
            },
            Self::Reduce => Entry {
                name: "REDUCE",
                syntax: "REDUCE(array, state, (s, x) => next)\nREDUCE(map, state, (s, k, v) => next)",
                description: "Folds each element or entry into the state. A NULL collection gives \
                    the initial state, and a NULL initial state gives NULL. A map with STRING keys \
                    is folded in the order of Java's `HashMap`, as in ksqlDB.",
                example: "REDUCE(ARRAY[1, 2, 3], 10, (s, x) => s + x) => 16",
            },
            Self::Transform => Entry {
                name: "TRANSFORM",
                syntax: "TRANSFORM(array, x => element)\n\
                    TRANSFORM(map, (k, v) => key, (k, v) => value)",
                description: "Replaces each element, or each key and value. A NULL key or a \
                    repeated one fails.",
                example: "TRANSFORM(ARRAY[1, 2], x => x * 10) => [10, 20]",
            },
        }
    }
}

pub(super) fn run(
    traversal: Traversal,
    parameters: &[Variable],
    node: &Node,
    frame: &Frame,
) -> Result<Evaluated> {
    let mut faults = Vec::new();
    let collections = Collections::new(&node.children[0].run_array(frame, &mut faults)?);
    let mut call = Call { collections, parameters, frame, faults };
    let values = match traversal {
        Traversal::Filter => call.filter(&node.children[1]),
        Traversal::Reduce => call.reduce(&node.children[1], &node.children[2]),
        Traversal::Transform => call.transform(&node.children[1..]),
    }?;
    Ok(Evaluated::new(values, call.faults))
}

/// An ARRAY or a MAP for each row.
struct Collections {
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
    /// The elements, or the keys and the values.
    parts: Vec<ArrayRef>,
}

impl Collections {
    fn new(array: &ArrayRef) -> Self {
        let (offsets, parts) = match array.as_map_opt() {
            Some(maps) => (maps.offsets(), maps.entries().columns().to_vec()),
            None => (array.as_list().offsets(), vec![array.as_list::<i32>().values().clone()]),
        };
        Self { offsets: offsets.clone(), nulls: array.nulls().cloned(), parts }
    }

    /// A NULL may still cover elements, which must not be computed.
    fn range(&self, row: usize) -> Range<u32> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return 0..0;
        }
        self.offsets[row] as u32..self.offsets[row + 1] as u32
    }

    fn take(&self, elements: Vec<u32>) -> Result<Vec<ArrayRef>> {
        let elements = UInt32Array::from(elements);
        self.parts.iter().map(|part| Ok(take(part, &elements, None)?)).collect()
    }
}

struct Call<'a> {
    collections: Collections,
    parameters: &'a [Variable],
    frame: &'a Frame,
    faults: Vec<Fault>,
}

impl Call<'_> {
    fn transform(&mut self, bodies: &[Expression]) -> Result<ArrayRef> {
        let (owners, parts) = self.elements()?;
        let results = bodies.iter().map(|body| self.apply(body, &owners, &parts)).try_collect()?;
        let lengths = (0..self.frame.rows).map(|row| self.collections.range(row).len());
        self.assemble(OffsetBuffer::from_lengths(lengths), results)
    }

    fn filter(&mut self, body: &Expression) -> Result<ArrayRef> {
        let (owners, parts) = self.elements()?;
        let keep =
            Evaluated::new(self.apply(body, &owners, &parts)?, Vec::new()).truth(owners.len());
        let mut lengths = vec![0; self.frame.rows];
        keep.set_indices().for_each(|element| lengths[owners.value(element) as usize] += 1);
        let keep = BooleanArray::new(keep, None);
        let kept = parts.iter().map(|part| filter(part, &keep)).try_collect()?;
        self.assemble(OffsetBuffer::from_lengths(lengths), kept)
    }

    /// Round `n` folds the `n`th element of every row that has one.
    fn reduce(&mut self, initial: &Expression, body: &Expression) -> Result<ArrayRef> {
        let order = self.folding_order();
        let mut states = initial.run_array(self.frame, &mut self.faults)?;
        // The rows still folding, beside their states. A NULL initial state is final.
        let mut rows = (0..self.frame.rows as u32).collect_vec();
        let mut stopped = states.logical_nulls().map(|nulls| !nulls.inner());
        let (mut finals, mut picks) = (Vec::new(), vec![(0, 0); self.frame.rows]);
        for round in 0.. {
            let (mut going, mut ended, mut elements) = (Vec::new(), Vec::new(), Vec::new());
            for (index, &row) in rows.iter().enumerate() {
                let is_stopped = stopped.as_ref().is_some_and(|stopped| stopped.value(index));
                match self.collections.range(row as usize).nth(round).filter(|_| !is_stopped) {
                    Some(element) => {
                        going.push(index as u32);
                        elements.push(order.as_ref().map_or(element, |o| o[element as usize]));
                    }
                    None => {
                        picks[row as usize] = (finals.len(), ended.len());
                        ended.push(index as u32);
                    }
                }
            }
            if !ended.is_empty() || going.is_empty() {
                finals.push(take(&states, &UInt32Array::from(ended), None)?);
                rows = going.iter().map(|&index| rows[index as usize]).collect();
                states = take(&states, &UInt32Array::from(going), None)?;
            }
            if rows.is_empty() {
                break;
            }
            let arguments = [vec![states], self.collections.take(elements)?].concat();
            let mut next = self.bound(body, &UInt32Array::from(rows.clone()), &arguments)?;
            stopped = failed_rows(&next.faults, rows.len());
            next.trace_to(&rows);
            self.faults.append(&mut next.faults);
            states = next.into_array(rows.len())?;
        }
        Ok(interleave(&finals.iter().map(AsRef::as_ref).collect_vec(), &picks)?)
    }

    /// ksqlDB's `Reduce` walks a `HashMap`, and that order shows in the result.
    fn folding_order(&self) -> Option<Vec<u32>> {
        let [keys, _] = &self.collections.parts[..] else { return None };
        let keys = keys.as_string_opt::<i32>()?;
        let mut order = (0..keys.len() as u32).collect_vec();
        for row in 0..self.frame.rows {
            let Range { start, end } = self.collections.range(row);
            hash_map_order(&mut order[start as usize..end as usize], |&at| keys.value(at as usize));
        }
        Some(order)
    }

    /// The row of each element, and the elements' parts.
    fn elements(&self) -> Result<(UInt32Array, Vec<ArrayRef>)> {
        let (mut owners, mut elements) = (Vec::new(), Vec::new());
        for row in 0..self.frame.rows {
            elements.extend(self.collections.range(row));
            owners.resize(elements.len(), row as u32);
        }
        let parts = &self.collections.parts;
        let is_whole = elements.len() == parts[0].len();
        Ok((owners.into(), if is_whole { parts.clone() } else { self.collections.take(elements)? }))
    }

    /// Runs `body` on elements, and charges its faults to their `owners`.
    fn apply(
        &mut self,
        body: &Expression,
        owners: &UInt32Array,
        parts: &[ArrayRef],
    ) -> Result<ArrayRef> {
        let mut results = Vec::new();
        for (start, end) in self.cuts(body, owners.values()).into_iter().tuple_windows() {
            let owners = owners.slice(start, end - start);
            let parts = parts.iter().map(|part| part.slice(start, end - start)).collect_vec();
            let mut evaluated = self.bound(body, &owners, &parts)?;
            evaluated.trace_to(owners.values());
            self.faults.append(&mut evaluated.faults);
            results.push(evaluated.into_array(end - start)?);
        }
        Ok(concat(&results.iter().map(AsRef::as_ref).collect_vec())?)
    }

    /// The bounds of the stretches of elements that `body` takes at a time.
    fn cuts(&self, body: &Expression, owners: &[u32]) -> Vec<usize> {
        let weights = (0..self.frame.rows).map(|row| self.frame.weight(&body.node.inputs, row));
        let (weights, mut cuts, mut load) = (weights.collect_vec(), vec![0], 0);
        for (element, &owner) in owners.iter().enumerate() {
            if load > MAX_CAPTURED {
                cuts.push(element);
                load = 0;
            }
            load += weights[owner as usize];
        }
        cuts.push(owners.len());
        cuts
    }

    /// Runs `body` on `arguments`, with whatever else it reads taken from the rows `owners`.
    fn bound(
        &self,
        body: &Expression,
        owners: &UInt32Array,
        arguments: &[ArrayRef],
    ) -> Result<Evaluated> {
        let mut frame = self.frame.take(&body.node.inputs, owners)?;
        for (parameter, argument) in self.parameters.iter().zip(arguments) {
            frame.bind(*parameter, argument.clone());
        }
        body.run_flat(&frame)
    }

    fn assemble(&mut self, offsets: OffsetBuffer<i32>, parts: Vec<ArrayRef>) -> Result<ArrayRef> {
        let lists = |elements: &ArrayRef| {
            let field = Field::new_list_field(elements.data_type().clone(), true).into();
            let nulls = self.collections.nulls.clone();
            let lists = ListArray::try_new(field, offsets.clone(), elements.clone(), nulls)?;
            Ok::<ArrayRef, Error>(Arc::new(lists))
        };
        let [keys, values] = &parts[..] else { return lists(&parts[0]) };
        let zip = zip_maps(keys.data_type(), values.data_type(), RepeatedKey::Fails).kernel;
        let maps = zip(&[lists(keys)?.into(), lists(values)?.into()], self.frame.rows)?;
        self.faults.extend(maps.failures.iter().map(Fault::from));
        Ok(maps.values)
    }
}

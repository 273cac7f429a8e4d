//! Merges inputs into steps, and gives each row its position.
//!
//! An input holds one source, or several whose order it knows, as a record log does. Rows arrive by
//! smallest head timestamp, and ties go to the earlier input. The merge reads nothing itself: it
//! says which input it needs, so any driver can feed it.

use std::collections::VecDeque;

use arrow::buffer::ScalarBuffer;
use itertools::Itertools;
use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::Rows;
use super::rows::ranks;
use crate::kernels::{LANES, leading};

/// The rank of rows that arrive before all others, whatever their times.
const FIRST: i64 = -1;

/// What [`Merge::poll`] has to say.
pub(crate) enum Next {
    /// Push this input's next rows, or its end.
    Need(usize),
    /// One stretch of the arrival order, with each source at most once.
    Step(Vec<Arrived>),
    /// Every input that has not ended was passed over.
    Lull,
    Done,
}

/// A source's rows in a step.
pub(crate) struct Arrived {
    pub input: usize,
    pub source: usize,
    pub rows: Rows,
    pub positions: ScalarBuffer<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Merge {
    inputs: Vec<Input>,
    next_position: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Input {
    goes_first: bool,
    /// The running maximum of the times that have been given a position.
    stream_time: i64,
    /// The rows that wait, by source.
    parts: Vec<(usize, Option<Rows>)>,
    /// Where there are several parts, the one that holds each row, in arrival order.
    owners: VecDeque<u32>,
    /// The running maximum at each waiting row. Computed only while inputs compete.
    #[serde(skip)]
    ranks: Option<ScalarBuffer<i64>>,
    #[serde(skip)]
    ended: bool,
    /// Whether the next step goes on without it.
    #[serde(skip)]
    is_idle: bool,
}

impl Merge {
    /// Of inputs in the order that breaks ties. Each flag says whether that input goes first.
    pub fn new(goes_first: impl IntoIterator<Item = bool>) -> Self {
        let input = |goes_first| Input { goes_first, ..Input::default() };
        Self { inputs: goes_first.into_iter().map(input).collect(), next_position: 0 }
    }

    /// Answers [`Next::Need`] with the rows of each source, which arrive in the order of their
    /// places if there are several. `None` ends the input.
    pub fn push(&mut self, input: usize, parts: Option<Vec<(usize, Rows)>>) {
        let input = &mut self.inputs[input];
        input.ended = parts.is_none();
        let mut parts = parts.unwrap_or_default();
        parts.retain(|(_, rows)| !rows.is_empty());
        if parts.len() > 1 {
            let places = parts.iter().zip(0..).map(|((_, rows), part)| {
                (0..rows.len()).map(move |row| (rows.places.get(row), part))
            });
            input.owners = places.kmerge().map(|(_, part)| part).collect();
        }
        input.parts = parts.into_iter().map(|(source, rows)| (source, Some(rows))).collect();
        input.ranks = None;
    }

    /// Lets the next step be taken although `input` has no rows.
    pub fn pass_over(&mut self, input: usize) {
        self.inputs[input].is_idle = true;
    }

    /// A step has at most `batch_size` rows of each input.
    pub fn poll(&mut self, batch_size: usize) -> Next {
        let mut live = Vec::new();
        for (index, input) in self.inputs.iter().enumerate() {
            match input.len() {
                0 if input.ended || input.is_idle => {}
                0 => return Next::Need(index),
                _ => live.push(index),
            }
        }
        let positions = match live[..] {
            [] if self.inputs.iter().any(|input| input.is_idle) => return Next::Lull,
            [] => return Next::Done,
            [only] => {
                let len = self.inputs[only].len().min(batch_size) as u64;
                vec![(self.next_position..self.next_position + len).collect()]
            }
            _ => self.contend(&live, batch_size),
        };
        let mut step = Vec::new();
        for (index, positions) in live.into_iter().zip(positions) {
            self.next_position += positions.len() as u64;
            self.inputs[index].take(index, positions, &mut step);
        }
        Next::Step(step)
    }

    /// Has every input that was passed over asked again.
    pub fn start_over(&mut self) {
        self.inputs.iter_mut().for_each(|input| input.is_idle = false);
    }

    /// Has an input that ended go on, further along in its order.
    #[cfg(feature = "cluster")]
    pub fn reopen(&mut self, input: usize, stream_time: i64) {
        (self.inputs[input].ended, self.inputs[input].stream_time) = (false, stream_time);
    }

    /// The rows that wait, each with its source.
    pub fn waiting(&mut self) -> impl Iterator<Item = (usize, &mut Rows)> {
        let parts = self.inputs.iter_mut().flat_map(|input| &mut input.parts);
        parts.filter_map(|(source, rows)| Some((*source, rows.as_mut()?)))
    }

    /// Places a whole batch of the input that is furthest behind, and of the others the rows that
    /// arrive before its last.
    fn contend(&mut self, live: &[usize], batch_size: usize) -> Vec<Vec<u64>> {
        let mut ranks: Vec<_> = live.iter().map(|&i| self.inputs[i].ranks(batch_size)).collect();
        let lasts = ranks.iter().enumerate().map(|(turn, ranks)| (ranks[ranks.len() - 1], turn));
        let bound = lasts.min().unwrap_or_default();
        for (turn, ranks) in ranks.iter_mut().enumerate() {
            *ranks = ranks.slice(0, ranks.partition_point(|&rank| (rank, turn) <= bound));
        }
        positions(&ranks, self.next_position)
    }
}

impl Input {
    fn len(&self) -> usize {
        self.parts.iter().filter_map(|(_, rows)| Some(rows.as_ref()?.len())).sum()
    }

    /// The ranks of the first `limit` waiting rows.
    fn ranks(&mut self, limit: usize) -> ScalarBuffer<i64> {
        let len = self.len();
        let all = self.ranks.get_or_insert_with(|| match &self.parts[..] {
            _ if self.goes_first => vec![FIRST; len].into(),
            [(_, Some(rows))] => ranks(&rows.times, self.stream_time),
            parts => {
                let times = parts.iter().map(|(_, rows)| rows.iter().flat_map(|rows| &rows.times));
                let mut times: Vec<_> = times.collect();
                let merged = self.owners.iter().filter_map(|&part| times[part as usize].next());
                ranks(&merged.copied().collect::<Vec<_>>(), self.stream_time)
            }
        });
        all.slice(0, limit.min(len))
    }

    /// Moves a row to `step` for each of `positions`.
    fn take(&mut self, input: usize, positions: Vec<u64>, step: &mut Vec<Arrived>) {
        let len = positions.len();
        let last_rank = self.ranks.as_ref().and_then(|ranks| ranks[..len].last().copied());
        self.ranks = self.ranks.take().map(|all| all.slice(len, all.len() - len));
        let mut by_part = vec![Vec::new(); self.parts.len()];
        match &mut by_part[..] {
            [only] => *only = positions,
            several => {
                let owned = self.owners.drain(..len).zip(positions);
                owned.for_each(|(part, position)| several[part as usize].push(position));
            }
        }
        for ((source, waiting), positions) in self.parts.iter_mut().zip(by_part) {
            let Some(rows) = Rows::take_front(waiting, positions.len()) else { continue };
            self.stream_time = self.stream_time.max(last_rank.unwrap_or_else(|| rows.span().1));
            step.push(Arrived { input, source: *source, rows, positions: positions.into() });
        }
    }
}

/// Each row's place, counted from `first`, in the merge of sorted lists. Earlier lists win ties.
fn positions<K: Ord + Copy>(lists: &[impl AsRef<[K]>], first: u64) -> Vec<Vec<u64>> {
    if let [left, right] = lists {
        return pair_positions(left.as_ref(), right.as_ref(), first).into();
    }
    let mut all: Vec<Vec<u64>> =
        lists.iter().map(|list| (first..).take(list.as_ref().len()).collect()).collect();
    for right in 1..lists.len() {
        for left in 0..right {
            let pair = pair_positions(lists[left].as_ref(), lists[right].as_ref(), 0);
            for (list, merged) in [left, right].into_iter().zip(pair) {
                for (own, (position, merged)) in all[list].iter_mut().zip(merged).enumerate() {
                    *position += merged - own as u64;
                }
            }
        }
    }
    all
}

/// The lists take turns to place as many rows as they can, up to [`LANES`]. Each turn numbers that
/// many, and the next turn overwrites those that were not placed.
#[multiversion(targets = "simd")]
fn pair_positions<K: Ord + Copy>(left: &[K], right: &[K], first: u64) -> [Vec<u64>; 2] {
    let [mut of_left, mut of_right] = [left, right].map(|list| vec![0; list.len() + LANES]);
    let number = |positions: &mut [u64], placed: usize| {
        positions.iter_mut().zip(first + placed as u64..).for_each(|(it, next)| *it = next);
    };
    let (mut i, mut j) = (0, 0);
    while let Some(&bound) = right.get(j) {
        number(&mut of_left[i..i + LANES], i + j);
        i += leading(&left[i..], |rank| rank <= bound);
        let Some(&bound) = left.get(i) else { break };
        number(&mut of_right[j..j + LANES], i + j);
        j += leading(&right[j..], |rank| rank < bound);
    }
    of_left.truncate(left.len());
    of_right.truncate(right.len());
    number(&mut of_left[i..], i + j);
    number(&mut of_right[j..], i + j);
    [of_left, of_right]
}

//! A reader that gives one member of a team its stretch of each round.
//!
//! Each member decodes some of the lanes or pieces, and sends every other the rows that fall in its
//! stretch. That member merges them as one machine would. Positions are its own: they put its rows
//! in order, and mean nothing to the others.

mod accounts;
mod cuts;
mod scan;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::Int64Array;
use itertools::Itertools;

use super::Reader;
use crate::dataflow::Step;
use crate::dataflow::team::Team;
use crate::error::{Error, Result};
use crate::source::merge::{Arrived, Next};
use crate::source::order::{Feed, Interleave, Run};
use crate::source::rows::ranks;
use crate::source::supply::{Files, Supply};
use crate::source::tally::Tally;
use crate::source::{Lanes, Rows};
pub(crate) use accounts::Accounts;
use accounts::Trace;
use scan::{Label, Scan};

pub(crate) struct SharedReader {
    reader: Reader,
    scan: Scan,
    /// By supply, after the `INSERT` statements.
    stretch: Vec<Stretch>,
    takes_inserts: bool,
    /// The round's steps so far, from which to describe dropped rows.
    arrived: Vec<Arrived>,
}

/// One source's rows in a stretch.
struct Stretch {
    feed: Box<dyn Feed>,
    trace: Trace,
}

struct Waiting(VecDeque<Rows>);

impl Feed for Waiting {
    fn next(&mut self, _: &mut Tally) -> Result<Option<Rows>> {
        Ok(self.0.pop_front())
    }
}

impl Reader {
    /// How `readers` would share each source that has files, with the source's index.
    pub fn lanes(&mut self, readers: usize) -> Result<Vec<(usize, Lanes)>> {
        let lanes = self.supplies[1..].iter().map(|supply| {
            let (source, files) = files(&**supply)?;
            Ok((source, files.lanes(readers, &mut self.state.tallies[source])?))
        });
        lanes.collect()
    }
}

impl SharedReader {
    /// `layouts` are the coordinator's [`Reader::lanes`].
    pub fn new(reader: Reader, layouts: Vec<Lanes>, team: &Team, stretch_rows: usize) -> Self {
        Self {
            scan: Scan::new(team, layouts, reader.horizon, stretch_rows),
            reader,
            stretch: Vec::new(),
            takes_inserts: team.member == 0,
            arrived: Vec::new(),
        }
    }

    /// Every member must call it. Returns whether this round is the last.
    pub fn begin_round(&mut self) -> Result<bool> {
        let rows = self.scan.round(&mut self.reader)?;
        let mut by_input = rows.into_iter().into_group_map_by(|(label, _)| label.input);
        let merge = &mut self.reader.state.merge;
        merge.reopen(0, 0);
        self.stretch.clear();
        for input in 1..self.reader.supplies.len() {
            let rows = by_input.remove(&input).unwrap_or_default();
            let rank = rows.iter().map(|(label, _)| label.rank).min().unwrap_or(0);
            merge.reopen(input, rank);
            self.stretch.push(Stretch { feed: merge_lanes(rows), trace: Trace::new(rank) });
        }
        Ok(self.scan.cuts().is_done())
    }

    /// `None` at the end of the stretch.
    pub fn next_step(&mut self) -> Result<Option<Step>> {
        loop {
            match self.reader.state.merge.poll(self.reader.batch_size) {
                Next::Need(input) => {
                    let parts = self.pull(input)?;
                    self.reader.state.merge.push(input, parts);
                }
                Next::Step(arrived) => {
                    self.reader.latest = arrived;
                    let step = self.reader.deliver();
                    if self.reader.state.itemize {
                        self.arrived.append(&mut self.reader.latest);
                    }
                    return Ok(Some(step));
                }
                _ => return Ok(None),
            }
        }
    }

    /// A reader whose latest step is the whole stretch.
    pub fn end_round(&mut self) -> &mut Reader {
        self.reader.latest = std::mem::take(&mut self.arrived);
        &mut self.reader
    }

    /// The usable rows that this member has decoded.
    pub fn rows_read(&self) -> u64 {
        self.scan.rows_read
    }

    fn pull(&mut self, input: usize) -> Result<Option<Vec<(usize, Rows)>>> {
        if input == 0 {
            return if self.takes_inserts { self.reader.pull(0) } else { Ok(None) };
        }
        let Stretch { feed, trace } = &mut self.stretch[input - 1];
        let Some(mut rows) = feed.next(&mut Tally::default())? else { return Ok(None) };
        rows.stamp_tombstones(trace.stream_time);
        trace.observe(&rows);
        Ok(Some(vec![(files(&*self.reader.supplies[input])?.0, rows)]))
    }
}

/// One source's rows, which are sorted by their labels, in arrival order.
fn merge_lanes(rows: Vec<(Label, Rows)>) -> Box<dyn Feed> {
    if rows.iter().map(|(label, _)| label.lane).all_equal() {
        return Box::new(Waiting(rows.into_iter().map(|(_, rows)| rows).collect()));
    }
    let rank_column = rows[0].1.columns.len();
    let ranked = |(label, mut rows): (Label, Rows)| {
        rows.columns.push(Arc::new(Int64Array::new(ranks(&rows.times, label.rank), None)));
        rows
    };
    let lanes = rows.into_iter().chunk_by(|(label, _)| label.lane);
    let runs = lanes.into_iter().map(|(_, lane)| Run {
        id: None,
        first: None,
        feed: Box::new(Waiting(lane.map(ranked).collect())),
    });
    Box::new(Interleave::new(runs.collect(), rank_column, 1))
}

/// The supply as files, with their source's index.
fn files(supply: &dyn Supply) -> Result<(usize, &Files)> {
    supply.as_files().ok_or_else(|| Error::Invalid("workers can read only files".into()))
}

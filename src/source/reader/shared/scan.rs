//! A member's part in reading: its lanes and pieces, handed out by stretch.

use std::collections::VecDeque;
use std::iter::StepBy;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::cuts::{Cut, Cuts, News, Placed};
use crate::dataflow::Batch;
use crate::dataflow::team::{Parcel, Team};
use crate::error::Result;
use crate::source::order::Feed;
use crate::source::reader::Reader;
use crate::source::rows::Places;
use crate::source::{Lanes, Rows};

/// How much of a lane a member holds at most, in stretches.
const HELD_STRETCHES: usize = 8;

pub(super) struct Scan {
    team: Team,
    stretch_rows: usize,
    /// By supply, after the `INSERT` statements.
    layouts: Vec<Lanes>,
    lanes: Vec<Lane>,
    cuts: Cuts,
    pub rows_read: u64,
}

struct Lane {
    input: usize,
    /// Among its supply's lanes.
    number: usize,
    /// This member's pieces.
    unopened: StepBy<Range<usize>>,
    open: Option<(usize, Box<dyn Feed>)>,
    held: VecDeque<Rows>,
    /// The latest time among the rows that have been handed out.
    reached: i64,
}

/// Where rows that go to a stretch are from. Within a stretch, this is their order in each lane.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Label {
    pub input: usize,
    pub lane: usize,
    batch: u64,
    /// The rank of the first row.
    pub rank: i64,
}

impl Scan {
    /// Pieces go to the members in turn. A lane with one for each starts at the first member, who
    /// has the first stretch, so that most rows can stay where they are decoded.
    pub fn new(
        team: &Team,
        layouts: Vec<Lanes>,
        horizon: Option<i64>,
        stretch_rows: usize,
    ) -> Self {
        let (mut lanes, mut lengths, mut dealt) = (Vec::new(), Vec::new(), 0);
        for (layout, input) in layouts.iter().zip(1..) {
            let (count, pieces) = layout.shape();
            for number in 0..count {
                let first = if pieces < team.size { dealt % team.size } else { 0 };
                let own = (team.member + team.size - first) % team.size;
                let (unopened, held) = ((own..pieces).step_by(team.size), VecDeque::new());
                lanes.push(Lane { input, number, unopened, open: None, held, reached: 0 });
                lengths.push(pieces);
                dealt = first + pieces;
            }
        }
        let cuts = Cuts::new(lengths, horizon);
        Self { team: team.clone(), stretch_rows, layouts, lanes, cuts, rows_read: 0 }
    }

    pub fn cuts(&self) -> &Cuts {
        &self.cuts
    }

    /// Reads on, hands out a round, and gives this member's stretch of it.
    pub fn round(&mut self, reader: &mut Reader) -> Result<Vec<(Label, Rows)>> {
        let mut news = Vec::new();
        for lane in 0..self.lanes.len() {
            news.extend(self.read(lane, reader)?);
        }
        for (holder, news) in self.team.confer(&news)?.into_iter().enumerate() {
            news.into_iter().for_each(|news| self.cuts.hear(holder, news));
        }
        let mut stretch = Vec::new();
        for (owner, cut) in self.cuts.choose(self.team.size).into_iter().enumerate() {
            let before = (0..self.lanes.len()).flat_map(|lane| self.take(lane, cut));
            let (labels, rows): (Vec<_>, Vec<_>) = before.unzip();
            if owner == self.team.member {
                stretch.extend(labels.into_iter().zip(rows));
            } else {
                self.team
                    .send(owner, Parcel::new(&labels, rows.into_iter().map(to_batch).collect())?)?;
            }
        }
        for holder in (0..self.team.size).filter(|&holder| holder != self.team.member) {
            let parcel = self.team.receive(holder)?;
            let labels: Vec<Label> = parcel.note()?;
            stretch.extend(labels.into_iter().zip(parcel.batches.into_iter().map(to_rows)));
        }
        stretch.sort_by_key(|(label, _)| *label);
        Ok(stretch)
    }

    /// Tops up a lane, to the end of one piece at most.
    fn read(&mut self, index: usize, reader: &mut Reader) -> Result<Option<News>> {
        let lane = &mut self.lanes[index];
        let layout = &self.layouts[lane.input - 1];
        let (source, files) = super::files(&*reader.supplies[lane.input])?;
        let width = reader.specs[source].fetched(reader.state.itemize).len();
        let tally = &mut reader.state.tallies[source];
        // No later piece has a place until this one has ended, so one that is begun is read through.
        let most = HELD_STRETCHES * self.stretch_rows;
        let (start_below, stop_at) = match layout.shape() {
            (lanes, 1) => {
                [most.min((self.stretch_rows * self.team.size).div_ceil(lanes)); 2].into()
            }
            _ => (self.stretch_rows, most),
        };
        let mut held: usize = lane.held.iter().map(Rows::len).sum();
        if held >= start_below || !self.cuts.wants_more(index) {
            return Ok(None);
        }
        if lane.open.is_none()
            && let Some(piece) = lane.unopened.next()
        {
            lane.open = Some((piece, files.read(layout, (lane.number, piece), tally)?));
        }
        let Some((piece, feed)) = &mut lane.open else { return Ok(None) };
        let mut news = News { lane: index, piece: *piece, batches: Vec::new(), ends_piece: false };
        while held < stop_at && !news.ends_piece {
            match feed.next(tally)? {
                Some(rows) if rows.is_empty() => {}
                Some(mut rows) => {
                    rows.columns.truncate(width);
                    rows.span = Some(rows.span());
                    news.batches.push((rows.len(), rows.span().1));
                    held += rows.len();
                    self.rows_read += rows.len() as u64;
                    lane.held.push_back(rows);
                }
                None => news.ends_piece = true,
            }
        }
        lane.open.take_if(|_| news.ends_piece);
        Ok(Some(news))
    }

    /// Removes this member's rows of a lane that come before `cut`.
    fn take(&mut self, index: usize, cut: Cut) -> Vec<(Label, Rows)> {
        let whole = self.cuts.take(index, cut).into_iter().map(|batch| (batch, None));
        let straddler = self.cuts.straddler(index, cut).map(|(batch, rank)| (batch, Some(rank)));
        let lane = &mut self.lanes[index];
        let own = whole.chain(straddler).filter(|(batch, _)| batch.holder == self.team.member);
        own.filter_map(|(batch, up_to)| lane.hand_out(batch, up_to)).collect()
    }
}

impl Lane {
    /// What is left of the first held batch, or its rows until one has a time above `up_to`.
    fn hand_out(&mut self, batch: Placed, up_to: Option<i64>) -> Option<(Label, Rows)> {
        let mut rest = self.held.pop_front();
        let times = &rest.as_ref()?.times;
        let above = up_to.and_then(|rank| times.iter().position(|&time| time > rank));
        let len = above.unwrap_or(times.len());
        let rows = Rows::take_front(&mut rest, len);
        rest.into_iter().for_each(|rest| self.held.push_front(rest));
        let rows = rows?;
        let rank = batch.floor.max(self.reached).max(rows.times[0]);
        self.reached = self.reached.max(rows.span().1);
        Some((Label { input: self.input, lane: self.number, batch: batch.end.batch, rank }, rows))
    }
}

/// With places for positions.
pub(super) fn to_batch(rows: Rows) -> Batch {
    let positions = rows.places.to_buffer(rows.len());
    Batch { columns: rows.columns, times: rows.times, positions, deleted: rows.deleted }
}

pub(super) fn to_rows(Batch { columns, times, positions, deleted }: Batch) -> Rows {
    Rows { columns, times, deleted, places: Places::Each(positions), span: None }
}

//! Decides where a round's stretches end, knowing only each batch's length and latest time.
//!
//! Rows arrive by **rank**, the running maximum of time in their lane, and ties go to the earlier
//! lane. So the end of any batch is a place in the arrival order, and the holder of any other batch
//! can tell which of its rows come before that place. Every member hears the same news and keeps
//! its own copy of this, so all reach the same cuts.

use std::collections::{BTreeMap, VecDeque};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// What a member has read of one piece since it last said.
#[derive(Serialize, Deserialize)]
pub(super) struct News {
    pub lane: usize,
    pub piece: usize,
    /// The length and the latest time of each batch.
    pub batches: Vec<(usize, i64)>,
    pub ends_piece: bool,
}

/// The place in the arrival order just after a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cut {
    pub rank: i64,
    pub lane: usize,
    /// The batch's number in its lane, from 1.
    pub batch: u64,
}

impl Cut {
    const START: Self = Self { rank: -1, lane: 0, batch: 0 };
}

/// A batch whose place is known.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub holder: usize,
    /// The rank that its lane had reached before it.
    pub floor: i64,
    pub end: Cut,
    rows: usize,
}

pub(super) struct Cuts {
    lanes: Vec<Lane>,
    /// No row of a higher rank is wanted.
    horizon: i64,
}

struct Lane {
    pieces: usize,
    /// The first piece that has not ended. News of later ones waits, with who gave it.
    piece: usize,
    early: BTreeMap<usize, Vec<(usize, News)>>,
    placed: VecDeque<Placed>,
    end: Cut,
}

impl Cuts {
    /// Of lanes with these numbers of pieces, in the order that breaks ties.
    pub fn new(pieces: impl IntoIterator<Item = usize>, horizon: Option<i64>) -> Self {
        let lane = |(lane, pieces)| {
            let (early, placed) = Default::default();
            Lane { pieces, piece: 0, early, placed, end: Cut { rank: 0, lane, batch: 0 } }
        };
        let lanes = pieces.into_iter().enumerate().map(lane).collect();
        Self { lanes, horizon: horizon.unwrap_or(i64::MAX) }
    }

    pub fn hear(&mut self, holder: usize, news: News) {
        let lane = &mut self.lanes[news.lane];
        lane.early.entry(news.piece).or_default().push((holder, news));
        while let Some(due) = lane.early.remove(&lane.piece) {
            for (holder, news) in due {
                for (rows, latest) in news.batches {
                    let floor = lane.end.rank;
                    lane.end =
                        Cut { rank: floor.max(latest), batch: lane.end.batch + 1, ..lane.end };
                    lane.placed.push_back(Placed { holder, floor, end: lane.end, rows });
                }
                lane.piece += usize::from(news.ends_piece);
            }
        }
    }

    pub fn wants_more(&self, lane: usize) -> bool {
        let Lane { piece, pieces, end, .. } = self.lanes[lane];
        piece < pieces && end.rank <= self.horizon
    }

    pub fn is_done(&self) -> bool {
        !(0..self.lanes.len()).any(|lane| self.wants_more(lane))
    }

    pub fn has_passed_horizon(&self) -> bool {
        self.lanes.iter().any(|lane| lane.end.rank > self.horizon)
    }

    /// The ends of `count` stretches of about one length, as far as every lane has been read.
    pub fn choose(&self, count: usize) -> Vec<Cut> {
        let open = (0..self.lanes.len()).filter(|&lane| self.wants_more(lane));
        let last = Cut { rank: self.horizon, lane: usize::MAX, batch: 0 };
        let last = open.map(|lane| self.lanes[lane].end).min().unwrap_or(last);
        let due = self.lanes.iter().map(|lane| lane.placed.iter().take_while(|it| it.end <= last));
        let due = due.kmerge_by(|a, b| a.end < b.end).collect_vec();
        let all_rows: usize = due.iter().map(|batch| batch.rows).sum();
        let (mut cuts, mut rows) = (vec![Cut::START; count], 0);
        for batch in due {
            cuts[(rows + batch.rows / 2) * count / all_rows..].fill(batch.end);
            rows += batch.rows;
        }
        cuts[count - 1] = last;
        cuts
    }

    /// Removes the batches of `lane` that end by `cut`.
    pub fn take(&mut self, lane: usize, cut: Cut) -> Vec<Placed> {
        let placed = &mut self.lanes[lane].placed;
        placed.drain(..placed.partition_point(|batch| batch.end <= cut)).collect()
    }

    /// After that, the batch that `cut` may fall within. Its rows come before the cut until one
    /// has a time above the one given.
    pub fn straddler(&self, lane: usize, cut: Cut) -> Option<(Placed, i64)> {
        let rank = if lane < cut.lane { cut.rank } else { cut.rank - 1 };
        let next = self.lanes[lane].placed.front().filter(|next| next.floor <= rank)?;
        Some((*next, rank))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn news(lane: usize, piece: usize, latest: &[i64], ends_piece: bool) -> News {
        News { lane, piece, batches: latest.iter().map(|&time| (10, time)).collect(), ends_piece }
    }

    #[test]
    fn piece_takes_its_rank_from_those_before_it() {
        let mut cuts = Cuts::new([2], None);
        cuts.hear(1, news(0, 1, &[5, 20], true));
        assert!(cuts.take(0, cuts.choose(1)[0]).is_empty());
        cuts.hear(0, news(0, 0, &[9, 7], true));
        let stretches = cuts.choose(2).into_iter().map(|cut| {
            cuts.take(0, cut).iter().map(|batch| (batch.holder, batch.floor)).collect_vec()
        });
        assert_eq!(stretches.collect_vec(), [[(0, 0), (0, 9)], [(1, 9), (1, 9)]]);
        assert!(cuts.is_done());
    }

    #[test]
    fn round_ends_with_the_lane_that_is_furthest_behind_and_earlier_lanes_win_ties() {
        let mut cuts = Cuts::new([1, 1, 1], None);
        [30, 10, 30]
            .iter()
            .enumerate()
            .for_each(|(i, &time)| cuts.hear(0, news(i, 0, &[time], false)));
        let cut = cuts.choose(1)[0];
        assert_eq!([0, 1, 2].map(|lane| cuts.take(lane, cut).len()), [0, 1, 0]);
        let ranks = [0, 1, 2].map(|lane| cuts.straddler(lane, cut).map(|(_, rank)| rank));
        assert_eq!(ranks, [Some(10), None, Some(9)]);
    }
}

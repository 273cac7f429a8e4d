//! How far behind stream time rows arrive, in a fixed amount of memory.

use serde::Serialize;

use crate::time::DAY_MS;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

/// Round durations: the edges of the histogram, and the grace periods tried by default.
pub(crate) const LADDER: [i64; 17] = [
    0,
    10,
    100,
    1000,
    5000,
    15_000,
    MINUTE,
    5 * MINUTE,
    15 * MINUTE,
    30 * MINUTE,
    HOUR,
    2 * HOUR,
    4 * HOUR,
    12 * HOUR,
    DAY_MS,
    7 * DAY_MS,
    30 * DAY_MS,
];

/// Delays that agree in their first 11 bits share a cell, so a percentile is within 0.1%.
const CELL_BITS: u32 = 10;

#[derive(Debug, Default)]
pub(super) struct Delays {
    /// How many rows are in each, and the largest delay among them.
    cells: Vec<(u64, i64)>,
    bands: [u64; LADDER.len() + 1],
}

/// The rows that came over `above_ms` and at most `up_to_ms` behind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) struct Band {
    pub above_ms: Option<i64>,
    pub up_to_ms: Option<i64>,
    pub rows: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(crate) struct Percentile {
    pub percent: f64,
    pub delay_ms: i64,
}

impl Delays {
    #[inline]
    pub fn add(&mut self, delay_ms: i64) {
        let shift = (delay_ms | 1 << CELL_BITS).ilog2() - CELL_BITS;
        let cell = ((shift as usize) << CELL_BITS) + (delay_ms >> shift) as usize;
        if self.cells.len() <= cell {
            self.cells.resize(cell + 1, (0, 0));
        }
        let (rows, largest) = &mut self.cells[cell];
        (*rows, *largest) = (*rows + 1, delay_ms.max(*largest));
        self.bands[LADDER.partition_point(|&edge| edge < delay_ms)] += 1;
    }

    pub fn rows(&self) -> u64 {
        self.bands.iter().sum()
    }

    pub fn percentiles(&self) -> Vec<Percentile> {
        let percentile = |thousandths: u64| {
            let (rank, mut seen) = ((self.rows() * thousandths).div_ceil(1000), 0);
            let cell = self.cells.iter().find(|(rows, _)| {
                seen += rows;
                seen >= rank
            });
            Percentile {
                percent: thousandths as f64 / 10.0,
                delay_ms: cell.map_or(0, |cell| cell.1),
            }
        };
        [500, 900, 990, 999, 1000].map(percentile).into()
    }

    /// The rows in order, and then the bands from the first that has a row to the last.
    pub fn histogram(&self) -> Vec<Band> {
        let mut used = (1..self.bands.len()).filter(|&band| self.bands[band] > 0);
        let behind = used.next().map_or(0..0, |first| first..used.next_back().unwrap_or(first) + 1);
        let band = |band: usize| Band {
            above_ms: band.checked_sub(1).map(|below| LADDER[below]),
            up_to_ms: LADDER.get(band).copied(),
            rows: self.bands[band],
        };
        [0].into_iter().chain(behind).map(band).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_real_delays_within_a_thousandth() {
        let mut delays = Delays::default();
        (1..=100_000).for_each(|n| delays.add(n * 7));
        for Percentile { percent, delay_ms } in delays.percentiles() {
            let exact = (percent * 7000.0).round() as i64;
            assert!((exact..=exact + exact / 1000).contains(&delay_ms) && delay_ms % 7 == 0);
        }
    }

    #[test]
    fn band_includes_its_upper_edge() {
        let mut delays = Delays::default();
        [0, 1000, 1001, 15_000].into_iter().for_each(|delay| delays.add(delay));
        let bands: Vec<_> =
            delays.histogram().iter().map(|band| (band.up_to_ms, band.rows)).collect();
        assert_eq!(bands, [(Some(0), 1), (Some(1000), 1), (Some(5000), 1), (Some(15_000), 1)]);
    }
}

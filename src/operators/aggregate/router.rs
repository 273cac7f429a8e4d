//! Which panes each row goes to, given its time and the stream time at which it arrives.

use std::ops::Range;

use multiversion::multiversion;

use super::panes::{NO_PANE, Panes};
use crate::dataflow::Batch;
use crate::kernels::rows_where;
use crate::state::LOOKUPS;
use crate::time::{Clock, TimeWindows};

/// Routes are cached by time, in this many cells.
const CELLS: usize = 256;

/// Enough that few cells hold the edge of a window with an offset. Others end where cells do.
const CELLS_PER_ADVANCE: u128 = 4;

/// Neighbouring rows share a few routes, so this many are swept over all of them at once.
const SWEEPS: usize = 3;

/// Fewer rows than this are routed faster one by one than by a sweep.
const FEW_ROWS: usize = 16;

const UNKNOWN: u32 = NO_PANE - 1;

/// Where the rows of a stretch of time go, for as long as no more of their windows close.
#[derive(Default)]
struct Route {
    times: Range<i64>,
    /// The stream time at which the next of their windows closes.
    closes: i64,
    /// The first of `panes`, or [`NO_PANE`].
    pane: u32,
    partly_late: bool,
    /// None if the rows are late.
    panes: Vec<u32>,
}

pub(super) struct Router {
    windows: TimeWindows,
    grace_ms: i64,
    share_panes: bool,
    /// Cells in a millisecond, times 2⁶⁴.
    density: u64,
    cells: Box<[Route; CELLS]>,
}

#[derive(Default)]
pub(super) struct Routed {
    pub panes: Vec<u32>,
    /// The row that goes to each of `panes`, unless they are one for each row.
    pub rows: Option<Vec<u32>>,
    pub late: Vec<usize>,
    pub partly_late: usize,
}

impl Route {
    #[inline]
    fn takes(&self, time: i64, stream_time: i64) -> bool {
        self.times.contains(&time) && stream_time < self.closes
    }
}

/// Gives `pane` to the [`UNKNOWN`] rows whose times are in `range`, and counts them.
#[multiversion(targets = "simd")]
fn assign(pane: u32, range: Range<i64>, times: &[i64], panes: &mut [u32]) -> usize {
    let mut count = 0_u32;
    for (time, found) in times.iter().zip(panes) {
        let is_in = (*found == UNKNOWN) & (range.start <= *time) & (*time < range.end);
        *found = if is_in { pane } else { *found };
        count += u32::from(is_in);
    }
    count as usize
}

impl Router {
    pub fn new(windows: &TimeWindows, grace_ms: i64, share_panes: bool) -> Self {
        let advance = (windows.start(1) - windows.start(0)).max(1) as u128;
        Self {
            windows: windows.clone(),
            grace_ms,
            share_panes,
            density: (CELLS_PER_ADVANCE << 64).div_ceil(advance).try_into().unwrap_or(u64::MAX),
            cells: Box::new(std::array::from_fn(|_| Route::default())),
        }
    }

    /// For rows that have one pane at most. A late row's is [`NO_PANE`].
    pub fn one_pane(&mut self, panes: &mut Panes, rows: &Batch, clock: &Clock) -> Routed {
        let mut routed = Routed { panes: vec![UNKNOWN; rows.len()], ..Routed::default() };
        let arrivals = rows.times.chunks(LOOKUPS).zip(rows.positions.chunks(LOOKUPS));
        for ((times, ordinals), found) in arrivals.zip(routed.panes.chunks_mut(LOOKUPS)) {
            let (now, mut unknown) = (clock.at(ordinals[ordinals.len() - 1]), times.len());
            for _ in 0..SWEEPS {
                if unknown < FEW_ROWS {
                    break;
                }
                let row = found.iter().position(|&pane| pane == UNKNOWN).unwrap_or_default();
                let route = self.route(panes, times[row], clock.at(ordinals[row]));
                if route.closes <= now {
                    break;
                }
                let count = assign(route.pane, route.times.clone(), times, found);
                routed.partly_late += count * usize::from(route.partly_late);
                unknown -= count;
            }
            if unknown == 0 {
                continue;
            }
            for row in rows_where(found, |pane| pane == UNKNOWN) {
                let route = self.route(panes, times[row], clock.at(ordinals[row]));
                found[row] = route.pane;
                routed.partly_late += usize::from(route.partly_late);
            }
        }
        Routed { late: rows_where(&routed.panes, |pane| pane == NO_PANE), ..routed }
    }

    /// Lists each row once for each of its panes.
    pub fn each_pane(&mut self, panes: &mut Panes, rows: &Batch, clock: &Clock) -> Routed {
        let (mut routed, mut sources) = (Routed::default(), Vec::new());
        for (row, (&time, &ordinal)) in rows.times.iter().zip(&rows.positions).enumerate() {
            let route = self.route(panes, time, clock.at(ordinal));
            routed.partly_late += usize::from(route.partly_late);
            routed.late.extend(route.panes.is_empty().then_some(row));
            routed.panes.extend(&route.panes);
            sources.resize(routed.panes.len(), row as u32);
        }
        Routed { rows: Some(sources), ..routed }
    }

    #[inline]
    fn cell(&self, time: i64) -> usize {
        ((u128::from(time as u64) * u128::from(self.density)) >> 64) as usize % CELLS
    }

    #[inline]
    fn route(&mut self, panes: &mut Panes, time: i64, stream_time: i64) -> &Route {
        let cell = self.cell(time);
        if !self.cells[cell].takes(time, stream_time) {
            self.reroute(cell, panes, time, stream_time);
        }
        &self.cells[cell]
    }

    #[cold]
    fn reroute(&mut self, cell: usize, panes: &mut Panes, time: i64, stream_time: i64) {
        let (windows, route) = (&self.windows, &mut self.cells[cell]);
        let own = windows.pane(time);
        let watermark = stream_time.saturating_sub(self.grace_ms);
        let first = if watermark <= time { own.first } else { windows.first_open(watermark) };
        let is_late = first > own.last;
        route.closes =
            if is_late { i64::MAX } else { windows.end(first).saturating_add(self.grace_ms) };
        route.partly_late = !is_late && first > own.first;
        route.times = own.times;
        route.panes.clear();
        if !self.share_panes {
            route.panes.extend((first..=own.last).map(|k| panes.open(k, k, windows)));
        } else if !is_late {
            route.panes.push(panes.open(first, own.last, windows));
        }
        route.pane = route.panes.first().copied().unwrap_or(NO_PANE);
    }
}

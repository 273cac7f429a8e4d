//! An operator that reads what a windowed operator reads, and notes the grace that each row needs.
//!
//! It keeps no window and no row, so one gauge answers for every grace period at once.

use std::fmt;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Schema, SchemaRef};
use itertools::Itertools;
use parking_lot::Mutex;

use super::readings::{Need, Readings, STRAGGLERS, Straggler};
use super::rule::{Rule, Timing};
use super::sessions::{Horizons, Sessions};
use crate::dataflow::{Batch, Core, Ledger, Node, Operator, OperatorExec, Runtime, flatten};
use crate::error::Result;
use crate::record::{Render, Times};

const LEFT: usize = 0;

#[derive(Debug)]
pub(super) struct Gauge {
    timing: Timing,
    horizons: Horizons,
    readings: Arc<Mutex<Readings>>,
}

impl Gauge {
    /// A node beside `operator`, and what it will have read once it has run.
    pub fn beside(
        operator: &OperatorExec,
        timing: Timing,
        horizons: Horizons,
    ) -> (Node, Arc<Mutex<Readings>>) {
        let readings = Arc::<Mutex<Readings>>::default();
        let gauge = Self { timing, horizons, readings: readings.clone() };
        (OperatorExec::operator(&operator.relation, gauge, operator.inputs.clone()), readings)
    }

    /// The rows of input `side` that the operator does not drop for another reason.
    fn usable(&self, side: usize, rows: &Batch) -> Result<Batch> {
        let Timing { rule, keys, .. } = &self.timing;
        let is_table = side != LEFT && matches!(rule, Rule::AsOf { .. });
        let needs_key = side != LEFT || *rule != Rule::AsOf { is_outer: true };
        let rows = rows.with_columns(rows.select(&keys[side]));
        let latest = match rule {
            Rule::Windows(windows) => windows.latest_time(),
            Rule::Sessions { .. } => i64::MAX - 1,
            _ => i64::MAX,
        };
        let mut keep = BooleanBuffer::collect_bool(rows.len(), |row| rows.times[row] <= latest);
        if let Some(deleted) = rows.deleted.as_ref().filter(|_| !is_table) {
            keep = &keep & &!deleted;
        }
        let nulls = rows.columns.iter().filter_map(|key| key.logical_nulls().filter(|_| needs_key));
        rows.filter(nulls.fold(keep, |keep, nulls| &keep & nulls.inner()))
    }
}

struct GaugeCore {
    gauge: Arc<Gauge>,
    inputs: Vec<SchemaRef>,
    /// The largest time of each input.
    latest: [i64; 2],
    sessions: Option<Sessions>,
}

impl GaugeCore {
    /// Stream time at each row of each input, and the latest time of the other input then.
    fn clocks(&mut self, inputs: &[Batch]) -> [[Vec<i64>; 2]; 2] {
        let mut clocks: [[Vec<i64>; 2]; 2] = Default::default();
        let turns = |side: usize| {
            let rows =
                inputs.get(side).map_or((&[][..], &[][..]), |rows| (&rows.positions, &rows.times));
            rows.0.iter().zip(rows.1).map(move |(&position, &time)| (position, side, time))
        };
        for (_, side, time) in turns(0).merge_by(turns(1), |left, right| left.0 <= right.0) {
            self.latest[side] = self.latest[side].max(time);
            let [now, other] = &mut clocks[side];
            now.push(self.latest[0].max(self.latest[1]));
            other.push(self.latest[1 - side]);
        }
        clocks
    }

    fn needs(
        &mut self,
        side: usize,
        rows: &Batch,
        [now, other]: &[Vec<i64>; 2],
    ) -> Result<Vec<Need>> {
        let times = rows.times.iter().copied();
        if let Some(sessions) = &mut self.sessions {
            return Ok(sessions
                .place(rows, now)?
                .into_iter()
                .map(|ms| Need::new(ms, ms))
                .collect());
        }
        Ok(match self.gauge.timing.rule {
            // With no grace `[0, 10)` closes at 10, so a row that comes at 12 needs 3.
            Rule::Windows(ref windows) => {
                let (mut pane, mut ends) = (0..0, [0; 2]);
                let need = |(time, &now): (i64, &i64)| {
                    if time < now && !pane.contains(&time) {
                        let own = windows.pane(time);
                        ends = [own.last, own.first].map(|window| windows.end(window));
                        pane = own.times;
                    }
                    let [some, all] = ends.map(|end| if time < now { now - end + 1 } else { 0 });
                    Need::new(some, all)
                };
                times.zip(now).map(need).collect()
            }
            Rule::Interval { before_ms, after_ms } => {
                let (ahead, back) =
                    if side == LEFT { (after_ms, before_ms) } else { (before_ms, after_ms) };
                let need = |(time, &other): (i64, &i64)| {
                    let visible =
                        other.saturating_sub(ahead.saturating_add(back)).saturating_add(1);
                    let partners = [time.saturating_add(ahead), (time - back).max(0)];
                    let [some, all] = partners.map(|partner| visible.saturating_sub(partner));
                    Need::new(some, all)
                };
                times.zip(other).map(need).collect()
            }
            Rule::AsOf { .. } => {
                times.zip(now).map(|(time, now)| Need::new(now - time, now - time)).collect()
            }
            Rule::Sessions { .. } | Rule::Rollup => vec![Need::new(0, 0); rows.len()],
        })
    }
}

impl Core for GaugeCore {
    fn push(&mut self, inputs: Vec<Option<Batch>>) -> Result<()> {
        let gauge = self.gauge.clone();
        let usable = |(side, rows): (usize, Option<Batch>)| {
            gauge.usable(side, &rows.unwrap_or_else(|| Batch::empty(&self.inputs[side])))
        };
        let inputs = inputs.into_iter().enumerate().map(usable).collect::<Result<Vec<_>>>()?;
        let clocks = self.clocks(&inputs);
        let mut readings = gauge.readings.lock();
        // A table's change is never late.
        let sides = if matches!(gauge.timing.rule, Rule::AsOf { .. }) { 1 } else { 2 };
        for (side, rows) in inputs.iter().enumerate().take(sides) {
            let needs = self.needs(side, rows, &clocks[side])?;
            let now = &clocks[side][0];
            readings.add(&rows.times, now, &needs)?;
            let least = readings.least_straggler_ms();
            let worse = (0..rows.len()).filter(|&row| needs[row].kept_ms > least);
            for row in worse.k_smallest_by_key(STRAGGLERS, |&row| (-needs[row].kept_ms, row)) {
                readings.add_straggler(Straggler {
                    key: key_text(rows, row)?,
                    rowtime: rows.times[row],
                    stream_time: now[row],
                    grace_ms: needs[row].kept_ms,
                    position: rows.positions[row],
                    place: None,
                });
            }
        }
        readings.again = self.sessions.as_ref().and_then(Sessions::unsure);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        Ok(None)
    }
}

fn key_text(keys: &Batch, row: usize) -> Result<String> {
    let part = |column: &arrow::array::ArrayRef| {
        let (column, mut text) = (flatten(&column.slice(row, 1))?, Vec::new());
        Render::new(&column, Times::Iso)?.text(0, &mut text);
        Ok(String::from_utf8_lossy(&text).into_owned())
    };
    Ok(keys.columns.iter().map(part).collect::<Result<Vec<_>>>()?.join(", "))
}

impl Operator for Gauge {
    fn name(&self) -> &'static str {
        "GaugeExec"
    }

    fn schema(&self, _: &[SchemaRef]) -> SchemaRef {
        Arc::new(Schema::empty())
    }

    fn start(
        self: Arc<Self>,
        inputs: &[SchemaRef],
        _: Ledger,
        _: &Runtime,
    ) -> Result<Box<dyn Core>> {
        let sessions = match self.timing.rule {
            Rule::Sessions { gap_ms, retention_ms } => {
                Some(Sessions::new(gap_ms, retention_ms, self.horizons.clone()))
            }
            _ => None,
        };
        Ok(Box::new(GaugeCore { inputs: inputs.into(), latest: [-1; 2], sessions, gauge: self }))
    }
}

impl fmt::Display for Gauge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timing.rule.fmt(f)
    }
}

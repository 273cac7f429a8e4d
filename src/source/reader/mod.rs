//! All of a run's sources, as one sequence of steps.

mod incremental;
#[cfg(feature = "cluster")]
mod shared;

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::audit::{Audit, late_rows};
use super::conform::Clock;
use super::merge::{Arrived, Merge, Next};
use super::order::Pace;
use super::supply::{Batches, Files, Inlet, Inserts, Log, Supply};
use super::tally::{Tally, UNIT_SAMPLE, render_row};
use super::watch::Watch;
use super::{Bindings, Input, Rows, SourceSpec};
use crate::dataflow::{Batch, OperatorExec, Reason, Runtime, Step, snapshot};
use crate::error::{Error, Result};
use crate::kafka::Address;
use crate::record::Header;
#[cfg(feature = "cluster")]
pub(crate) use shared::{Accounts, SharedReader};

/// Under `--follow`, the pause before topics that had nothing are asked again.
const LULL: Duration = Duration::from_millis(5);

/// The input times that can reach a wanted result: `[from, to)`, already widened by windows and
/// join ranges. The reader skips input only where that cannot change which of those rows are late.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct TimeRange {
    pub from: Option<i64>,
    /// Must be `None` unless the end of input closes everything.
    pub to: Option<i64>,
}

/// A source's accounts. `rows` includes those dropped.
#[derive(Debug, Clone, Default)]
pub(crate) struct SourceSummary {
    pub name: String,
    pub rows: u64,
    /// The rows beyond the frontier, which are not among `rows`.
    pub left: u64,
    /// By `Reason as usize`.
    pub dropped: [u64; Reason::ALL.len()],
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Progress {
    pub rows: u64,
    /// From 0 to 1, if the input's size is known.
    pub fraction: Option<f64>,
    pub stream_time: Option<i64>,
}

/// An input row, described for the user.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SourceRow {
    pub source: String,
    /// Such as `orders.csv line 7`.
    pub place: String,
    /// A JSON object.
    pub row: String,
}

pub(crate) struct Reader {
    specs: Vec<SourceSpec>,
    /// In the order that breaks ties: `INSERT` statements, tables with no time, tables, streams.
    supplies: Vec<Box<dyn Supply>>,
    state: State,
    batch_size: usize,
    /// No row that arrives after stream time passes this can change a wanted result.
    horizon: Option<i64>,
    /// Whether an incremental run has gone as far as it may.
    is_at_frontier: bool,
    latest: Vec<Arrived>,
    notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct State {
    merge: Merge,
    /// By source.
    tallies: Vec<Tally>,
    watches: Vec<Watch>,
    /// By supply, whether it has passed the horizon.
    passed: Vec<bool>,
    /// Whether the rows that wait carry every declared column.
    itemize: bool,
}

impl Reader {
    pub fn open(
        specs: &[SourceSpec],
        bindings: &Bindings,
        range: TimeRange,
        runtime: &Runtime,
    ) -> Result<Self> {
        bindings.check_names(specs)?;
        let itemize = bindings.itemize;
        let mut supplies = supplies(specs, bindings, range, runtime)?;
        supplies.sort_by_key(|supply| {
            let turn = |&(index, clock): &(usize, &Clock)| {
                let is_table = specs[index].is_table;
                (!is_table, is_table && !matches!(clock, Clock::Untimed), index)
            };
            supply.clocks().iter().map(turn).min()
        });
        let mut horizon = range.to;
        for supply in &mut supplies {
            let Some(known) = horizon else { break };
            horizon = supply.horizon(range)?.map(|own| own.max(known));
        }
        Self::over(specs, supplies, horizon, itemize, runtime)
    }

    /// A reader of what `inlet` is given. It has no next step until there is more.
    pub fn pushed(specs: &[SourceSpec], inlet: Inlet, runtime: &Runtime) -> Result<Self> {
        Self::over(specs, vec![Box::new(inlet)], None, false, runtime)
    }

    fn over(
        specs: &[SourceSpec],
        mut supplies: Vec<Box<dyn Supply>>,
        horizon: Option<i64>,
        itemize: bool,
        runtime: &Runtime,
    ) -> Result<Self> {
        supplies.insert(0, Box::new(Inserts::new(specs, itemize)?));
        let state = State {
            merge: Merge::new((0..supplies.len()).map(|input| input == 0)),
            tallies: specs.iter().map(|_| Tally { itemize, ..Tally::default() }).collect(),
            watches: specs.iter().map(|_| Watch::default()).collect(),
            passed: vec![false; supplies.len()],
            itemize,
        };
        let (specs, batch_size) = (specs.to_vec(), runtime.batch_size);
        Ok(Self {
            specs,
            supplies,
            state,
            batch_size,
            horizon,
            is_at_frontier: false,
            latest: Vec::new(),
            notes: Vec::new(),
        })
    }

    /// Where the reader stands after its latest step, with the identity of what it has read.
    pub fn save(&mut self) -> Result<Vec<u8>> {
        let tallies = &mut self.state.tallies;
        let unclaimed: Vec<_> = tallies.iter().map(|tally| tally.bookmark.held.clone()).collect();
        let supplies = self.supplies.iter_mut().map(|supply| supply.save(tallies));
        let supplies = supplies.collect::<Result<Vec<_>>>()?;
        let saved = snapshot::to_bytes(&(&self.state, supplies));
        self.state.tallies.iter_mut().zip(unclaimed).for_each(|(t, held)| t.bookmark.held = held);
        saved
    }

    /// Makes a reader that has read nothing continue from `saved`, with any files that are new.
    /// Refuses input that has changed. Batch size, threads and `itemize` may differ.
    pub fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let (mut state, supplies): (State, Vec<Vec<u8>>) = snapshot::from_bytes(saved)?;
        if (state.tallies.len(), supplies.len()) != (self.specs.len(), self.supplies.len()) {
            return Err(super::bookmark::changed("the set of inputs", "has changed"));
        }
        let (was, now) = (state.itemize, self.state.itemize);
        let reshape = |source: usize, rows: &mut Rows| {
            let (spec, kept) = (&self.specs[source], self.specs[source].projection.len());
            rows.reshape(kept, spec.fetched(was).len() - kept, &spec.fetched(now)[kept..]);
        };
        state.merge.waiting().for_each(|(source, rows)| reshape(source, rows));
        for (source, tally) in state.tallies.iter_mut().enumerate() {
            tally.itemize = now;
            tally.bookmark.held.values_mut().for_each(|rows| reshape(source, rows));
        }
        self.state = State { itemize: now, ..state };
        let mut supplies = self.supplies.iter_mut().zip(supplies);
        supplies.try_for_each(|(supply, saved)| supply.resume(&saved, &mut self.state.tallies))
    }

    /// The local files that will be read, which no output may overwrite.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.supplies.iter().flat_map(|supply| supply.paths()).collect()
    }

    /// Under `--follow` a step may have no rows, so that the caller is never kept long.
    pub fn next_step(&mut self) -> Result<Option<Step>> {
        self.state.merge.start_over();
        self.latest = loop {
            if self.is_at_frontier {
                return Ok(None);
            }
            match self.state.merge.poll(self.batch_size) {
                Next::Need(input) if self.supplies[input].is_waiting() => return Ok(None),
                Next::Need(input) => {
                    let parts = self.pull(input)?;
                    self.is_at_frontier = parts.is_none()
                        && self.audits(input).any(|audit| audit.tally.stops_at_end());
                    self.state.merge.push(input, parts);
                    match self.supplies[input].pace() {
                        Pace::Flowing => {}
                        Pace::Awaited => break self.lull()?,
                        Pace::Idle => self.state.merge.pass_over(input),
                    }
                }
                Next::Lull => break self.lull()?,
                Next::Step(arrived) => break arrived,
                Next::Done => return Ok(None),
            }
        };
        Ok(Some(self.deliver()))
    }

    /// Counts the latest step, and gives it as batches.
    fn deliver(&mut self) -> Step {
        let mut step = vec![None; self.specs.len()];
        for Arrived { source, rows, positions, .. } in &self.latest {
            self.state.tallies[*source].delivered += rows.len() as u64;
            step[*source] = Some(Batch {
                columns: rows.columns[..self.specs[*source].projection.len()].to_vec(),
                times: rows.times.clone(),
                positions: positions.clone(),
                deleted: rows.deleted.clone(),
            });
        }
        step
    }

    /// A step with no rows. Since the input may never end, this is when to judge it.
    fn lull(&self) -> Result<Vec<Arrived>> {
        let mut audits = (0..self.supplies.len()).flat_map(|input| self.audits(input));
        audits.try_for_each(|audit| audit.check_readable())?;
        std::thread::sleep(LULL);
        Ok(Vec::new())
    }

    fn pull(&mut self, input: usize) -> Result<Option<Vec<(usize, Rows)>>> {
        let State { tallies, watches, passed, .. } = &mut self.state;
        let sampled = |tallies: &[Tally]| {
            tallies.iter().filter(|tally| tally.bare_times.len() == UNIT_SAMPLE).count()
        };
        let before = sampled(tallies);
        let mut parts = if passed[input] { None } else { self.supplies[input].next(tallies)? };
        for (source, rows) in parts.iter_mut().flatten() {
            rows.stamp_tombstones(watches[*source].stream_time.unwrap_or(0));
            if input == 0 {
                continue;
            }
            if let Some(horizon) = self.horizon.filter(|&horizon| rows.span().1 > horizon) {
                *rows = rows.slice(0, rows.times.iter().take_while(|&&t| t <= horizon).count());
                passed[input] = true;
            }
            watches[*source].observe(rows);
        }
        if parts.is_none() || sampled(tallies) > before {
            for audit in self.audits(input) {
                if parts.is_none() || audit.tally.bare_times.len() == UNIT_SAMPLE {
                    audit.check_unit()?;
                }
                if parts.is_none() {
                    audit.check_readable()?;
                }
            }
        }
        Ok(parts)
    }

    fn audits(&self, input: usize) -> impl Iterator<Item = Audit<'_>> {
        let supply = &*self.supplies[input];
        supply.clocks().into_iter().map(move |(index, clock)| Audit {
            index,
            spec: &self.specs[index],
            clock,
            supply,
            tally: &self.state.tallies[index],
            watch: &self.state.watches[index],
        })
    }

    /// The rows that the sources have dropped since the last call, each with a reason and a detail.
    pub fn take_dropped(&mut self) -> Vec<(SourceRow, Reason, String)> {
        let mut dropped = Vec::new();
        for (index, tally) in self.state.tallies.iter_mut().enumerate() {
            let listed = std::mem::take(&mut tally.rejects.listed);
            if listed.is_empty() {
                continue;
            }
            let serving = self.supplies.iter().find(|it| it.clocks().iter().any(|c| c.0 == index));
            let supply = serving.unwrap_or(&self.supplies[0]);
            dropped.extend(listed.into_iter().map(|rejected| {
                let (source, place) =
                    (self.specs[index].name.clone(), supply.locate(rejected.place));
                (SourceRow { source, place, row: rejected.row }, rejected.reason, rejected.detail)
            }));
        }
        dropped
    }

    /// The row at `position` of the latest step.
    pub fn describe(&self, position: u64) -> Option<SourceRow> {
        let (Arrived { input, source, rows, .. }, row) = self.find(position)?;
        let spec = &self.specs[*source];
        let names = spec.fetched(self.state.itemize).into_iter().map(|column| column.name);
        let mut columns: Vec<_> = names.zip(rows.columns.iter().cloned()).collect();
        columns.sort_by_key(|(name, _)| spec.columns.iter().position(|c| c.name == *name));
        Some(SourceRow {
            source: spec.name.clone(),
            place: self.supplies[*input].locate(rows.places.get(row)),
            row: render_row(&columns, row),
        })
    }

    /// The headers of the record at `position` of the latest step.
    pub fn headers(&self, position: u64) -> &[Header] {
        self.find(position).map_or(&[], |(arrived, row)| {
            self.supplies[arrived.input].headers(arrived.rows.places.get(row))
        })
    }

    /// The positions of the latest step's rows.
    pub fn step_positions(&self) -> Range<u64> {
        let ends = self.latest.iter().filter_map(|part| part.positions.last());
        let end = ends.max().map_or(0, |last| last + 1);
        end - self.latest.iter().map(|part| part.rows.len() as u64).sum::<u64>()..end
    }

    /// The latest step, for [`Self::recall_step`].
    pub fn save_step(&self) -> Result<Vec<u8>> {
        let parts = self.latest.iter().map(|a| (a.input, a.source, &a.rows, &a.positions[..]));
        snapshot::to_bytes(&parts.collect::<Vec<_>>())
    }

    /// Has [`Self::describe`] take an earlier step for the latest.
    pub fn recall_step(&mut self, saved: &[u8]) -> Result<()> {
        let parts: Vec<(_, _, _, Vec<u64>)> = snapshot::from_bytes(saved)?;
        let arrived = |(input, source, rows, positions): (_, _, _, Vec<_>)| Arrived {
            input,
            source,
            rows,
            positions: positions.into(),
        };
        self.latest = parts.into_iter().map(arrived).collect();
        Ok(())
    }

    fn find(&self, position: u64) -> Option<(&Arrived, usize)> {
        self.latest
            .iter()
            .find_map(|part| Some((part, part.positions.binary_search(&position).ok()?)))
    }

    pub fn progress(&self) -> Progress {
        let mut extents = self.supplies[1..].iter().map(|supply| supply.extent());
        let extent = extents.fold_options((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        Progress {
            rows: self.state.tallies.iter().map(Tally::rows).sum(),
            fraction: extent.map(|(read, all)| (read as f64 / all.max(1) as f64).min(1.0)),
            stream_time: self.state.watches.iter().filter_map(|watch| watch.stream_time).max(),
        }
    }

    /// The checks that need the whole run, to be made before outputs are published. `roots` are the
    /// plan's outputs. With `expects_late_rows`, as under `--grace`, disorder is never refused.
    pub fn finish(&mut self, roots: &[&OperatorExec], expects_late_rows: bool) -> Result<()> {
        let audits: Vec<_> =
            (0..self.supplies.len()).flat_map(|input| self.audits(input)).collect();
        let mut notes = Vec::new();
        for (audit, late) in audits.iter().zip(late_rows(&audits, roots)) {
            audit.check_unit()?;
            if !expects_late_rows {
                audit.check_order(late)?;
            }
            notes.extend(audit.clock_note());
            notes.extend(audit.unreadable_note());
            notes.extend(audit.stray_row(late).map(|stray| stray + ", making later rows late"));
        }
        notes.extend(self.supplies.iter().flat_map(|supply| supply.notes(&self.state.tallies)));
        if self.state.passed.contains(&true) {
            notes.push("reading stopped where no later row could be before --to".into());
        }
        self.notes = notes;
        Ok(())
    }

    /// In the order of the specs.
    pub fn summaries(&self) -> Vec<SourceSummary> {
        let summary = |(spec, tally): (&SourceSpec, &Tally)| SourceSummary {
            name: spec.name.clone(),
            rows: tally.rows(),
            left: tally.rows_left(),
            dropped: tally.rejects.counts,
        };
        self.specs.iter().zip(&self.state.tallies).map(summary).collect()
    }

    /// For the closing summary, after [`Self::finish`].
    pub fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }
}

#[cfg(feature = "cli")]
impl Reader {
    /// How the rows of the source at `index` get their time and their order.
    pub fn arrival(&self, index: usize, bindings: &Bindings) -> super::Arrival {
        let mut audits = (0..self.supplies.len()).flat_map(|input| self.audits(input));
        let Some(Audit { spec, clock, supply, .. }) = audits.find(|audit| audit.index == index)
        else {
            return super::Arrival::unbound(&self.specs[index]);
        };
        let order = match bindings.order(spec).column() {
            Some(column) => format!("sorted by {column}"),
            None if supply.guesses_order() => {
                "as stored, which is assumed to be how they arrived".into()
            }
            None if supply.is_plain() => "as stored".into(),
            None => "that of the records in their log".into(),
        };
        super::Arrival::new(spec, clock, order)
    }

    /// The index of the INSERT statement that gave the row at `position` of the latest step.
    pub fn inserted_by(&self, position: u64) -> Option<u64> {
        let (arrived, row) = self.find(position).filter(|(arrived, _)| arrived.input == 0)?;
        Some(arrived.rows.places.get(row))
    }

    /// Describes each source's one row, if it has such, that made most of `late` rows late.
    pub fn stray_rows(&self, late: u64) -> Vec<String> {
        let audits = (0..self.supplies.len()).flat_map(|input| self.audits(input));
        audits.filter_map(|audit| audit.stray_row(late)).collect()
    }
}

/// The inputs that `specs` are bound to.
fn supplies(
    specs: &[SourceSpec],
    bindings: &Bindings,
    range: TimeRange,
    runtime: &Runtime,
) -> Result<Vec<Box<dyn Supply>>> {
    let (mut supplies, mut logged) = (Vec::<Box<dyn Supply>>::new(), Vec::new());
    for source @ (_, spec) in specs.iter().enumerate() {
        if let Some(address) = bindings.topic(spec)? {
            supplies.push(topic(source, address, bindings, range, runtime)?);
            continue;
        }
        match bindings.input(spec)? {
            Some(Input::Location(location)) => {
                supplies.push(Box::new(Files::open(source, &location, bindings, range, runtime)?));
            }
            Some(Input::Batches(schema, open)) => {
                supplies.push(Box::new(Batches::open(
                    source,
                    (&schema, &open),
                    bindings,
                    runtime,
                )?));
            }
            None if bindings.records.is_some() => logged.push(source),
            None if !spec.inserted.is_empty() => {}
            None => return Err(unbound(spec, bindings)),
        }
    }
    if let Some(path) = bindings.records.as_ref().filter(|_| !logged.is_empty()) {
        supplies.push(Box::new(Log::open(path, &logged, bindings.itemize, runtime)?));
    }
    Ok(supplies)
}

#[cfg(feature = "kafka")]
fn topic(
    source: (usize, &SourceSpec),
    address: Address,
    bindings: &Bindings,
    range: TimeRange,
    runtime: &Runtime,
) -> Result<Box<dyn Supply>> {
    Ok(Box::new(super::supply::Topic::open(source, address, bindings, range, runtime)?))
}

#[cfg(not(feature = "kafka"))]
fn topic(
    _: (usize, &SourceSpec),
    address: Address,
    _: &Bindings,
    _: TimeRange,
    _: &Runtime,
) -> Result<Box<dyn Supply>> {
    Err(crate::kafka::not_built(&address))
}

fn unbound(spec: &SourceSpec, bindings: &Bindings) -> Error {
    let (name, bound) = (&spec.name, bindings.names().join(", "));
    let others = if bound.is_empty() { bound } else { format!(" Inputs are given for {bound}.") };
    Error::Invalid(format!(
        "{name} has no input. Give one with --input {name}=FILE, WITH (PATH='…') or --records.{others}"
    ))
}

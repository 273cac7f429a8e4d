//! Brings the coordinator's reader, which reads no row, up to date with what the members have read.
//! It then makes the checks and the notes that it would on one machine.

use std::collections::BTreeMap;
use std::mem::take;

use serde::{Deserialize, Serialize};

use super::scan::{to_batch, to_rows};
use super::{SharedReader, files};
use crate::dataflow::{Batch, Reason};
use crate::error::Result;
use crate::source::Rows;
use crate::source::bookmark::PartitionMark;
use crate::source::reader::Reader;
use crate::source::rows::Places;
use crate::source::supply::Findings;
use crate::source::tally::{EXAMPLES, Rejected, Rejects, UNIT_SAMPLE};
use crate::source::watch::is_calm;

/// Rows that are not calm are halved in search of some that are, down to this many.
const TRACED_ROWS: usize = 1024;

/// What a member has read in a round.
#[derive(Serialize, Deserialize)]
pub(crate) struct Accounts {
    sources: Vec<Account>,
    /// By supply, after the `INSERT` statements.
    findings: Vec<Findings>,
    has_passed_horizon: bool,
}

#[derive(Serialize, Deserialize)]
struct Account {
    delivered: u64,
    dropped: [u64; Reason::ALL.len()],
    examples: Vec<Rejected>,
    bare_times: Vec<i64>,
    skipped: u64,
    /// In the last round.
    partitions: BTreeMap<i64, PartitionMark>,
}

/// The few of a stretch's rows that leave a watch as all of them would.
pub(super) struct Trace {
    pub stream_time: i64,
    times: Vec<i64>,
    places: Vec<u64>,
}

impl Trace {
    /// `rank` is that of the stretch's first row.
    pub fn new(rank: i64) -> Self {
        Self { stream_time: rank, times: Vec::new(), places: Vec::new() }
    }

    pub fn observe(&mut self, rows: &Rows) {
        if rows.is_empty() {
            return;
        }
        if self.times.is_empty() {
            self.keep(rows.times[0], rows.places.get(0));
            return self.observe(&rows.slice(1, rows.len() - 1));
        }
        let half = rows.len() / 2;
        if is_calm(self.stream_time, rows.span()) {
            self.keep(rows.span().1, rows.places.get(0));
        } else if rows.len() <= TRACED_ROWS {
            (0..rows.len()).for_each(|row| self.keep(rows.times[row], rows.places.get(row)));
        } else {
            self.observe(&rows.slice(0, half));
            self.observe(&rows.slice(half, rows.len() - half));
        }
    }

    fn keep(&mut self, time: i64, place: u64) {
        self.stream_time = self.stream_time.max(time);
        self.times.push(time);
        self.places.push(place);
    }

    fn into_batch(self) -> Batch {
        let (times, places) = (self.times.into(), Places::Each(self.places.into()));
        to_batch(Rows { columns: Vec::new(), times, deleted: None, places, span: None })
    }
}

impl SharedReader {
    /// Those since the last call, and each supply's trace of the stretch.
    pub fn take_accounts(&mut self) -> Result<(Accounts, Vec<Batch>)> {
        let (cuts, reader) = (self.scan.cuts(), &mut self.reader);
        let sources = reader.state.tallies.iter_mut().map(|tally| Account {
            delivered: take(&mut tally.delivered),
            dropped: take(&mut tally.rejects.counts),
            examples: take(&mut tally.examples),
            bare_times: take(&mut tally.bare_times),
            skipped: take(&mut tally.bookmark.skipped),
            partitions: if cuts.is_done() {
                take(&mut tally.bookmark.partitions)
            } else {
                BTreeMap::new()
            },
        });
        let findings = reader.supplies[1..].iter().map(|supply| Ok(files(&**supply)?.1.findings()));
        let accounts = Accounts {
            sources: sources.collect(),
            findings: findings.collect::<Result<_>>()?,
            has_passed_horizon: cuts.has_passed_horizon(),
        };
        Ok((accounts, self.stretch.drain(..).map(|it| it.trace.into_batch()).collect()))
    }
}

impl Reader {
    /// Takes what [`SharedReader::take_accounts`] gave, stretch by stretch in arrival order.
    pub fn add_accounts(&mut self, accounts: Accounts, traces: Vec<Batch>) -> Result<()> {
        for (tally, account) in self.state.tallies.iter_mut().zip(accounts.sources) {
            tally.delivered += account.delivered;
            tally.reject(Rejects { counts: account.dropped, listed: Vec::new() });
            tally.examples.extend(account.examples);
            tally.examples.sort_by_key(|row| row.place);
            tally.examples.truncate(EXAMPLES);
            let room = UNIT_SAMPLE - tally.bare_times.len();
            tally.bare_times.extend(account.bare_times.into_iter().take(room));
            tally.bookmark.skipped += account.skipped;
            tally.bookmark.partitions.extend(account.partitions);
        }
        for (supply, findings) in self.supplies[1..].iter().zip(accounts.findings) {
            files(&**supply)?.1.learn(findings)?;
        }
        for (supply, trace) in self.supplies[1..].iter().zip(traces) {
            self.state.watches[files(&**supply)?.0].observe(&to_rows(trace));
        }
        self.state.passed.fill(accounts.has_passed_horizon);
        let audits = (1..self.supplies.len()).flat_map(|input| self.audits(input));
        let mut sampled = audits.filter(|audit| audit.tally.bare_times.len() == UNIT_SAMPLE);
        sampled.try_for_each(|audit| audit.check_unit())
    }

    /// The checks that it would have made as each input ended.
    pub fn check_ends(&self) -> Result<()> {
        for audit in (1..self.supplies.len()).flat_map(|input| self.audits(input)) {
            if audit.tally.rows() > 0 && !self.state.passed.contains(&true) {
                files(audit.supply)?.1.check_columns()?;
            }
            audit.check_unit()?;
            audit.check_readable()?;
        }
        Ok(())
    }
}

//! The checks that tell a wrong script or a misread input from a few bad rows.

use std::collections::{BTreeSet, HashMap};
use std::ptr;

use chrono::{DateTime, SecondsFormat};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::SourceSpec;
use super::conform::Clock;
use super::supply::Supply;
use super::tally::Tally;
use super::watch::Watch;
use crate::dataflow::{OperatorExec, Reason, Role};
use crate::error::{Error, Result};
use crate::time::Millis;

/// This many rows may be late or unreadable, however small their source.
const TOLERATED_ROWS: u64 = 1000;

/// A source that has an input, with all that is known of it.
pub(super) struct Audit<'a> {
    pub index: usize,
    pub spec: &'a SourceSpec,
    pub clock: &'a Clock,
    pub supply: &'a dyn Supply,
    pub tally: &'a Tally,
    pub watch: &'a Watch,
}

impl Audit<'_> {
    /// Refuses times that are plainly not in milliseconds.
    pub fn check_unit(&self) -> Result<()> {
        let (Clock::Column(column), true) = (self.clock, self.supply.is_plain()) else {
            return Ok(());
        };
        let Some((&least, &greatest)) = self.tally.bare_times.iter().minmax().into_option() else {
            return Ok(());
        };
        let (unit, symbol, ms) = match (least, greatest) {
            (1_000_000_000.., ..=10_000_000_000) => ("seconds", "s", least * 1000),
            (100_000_000_000_000_000.., _) => ("nanoseconds", "ns", least / 1_000_000),
            (100_000_000_000_001.., _) => ("microseconds", "us", least / 1000),
            _ => return Ok(()),
        };
        let (source, column) = (&self.spec.name, &column.name.text);
        Err(Error::Invalid(format!(
            "{column} of {source} seems to be in {unit}: {least} would be {}, but in milliseconds it \
             is {}. Give its unit with --time {source}={column}:{symbol} or WITH \
             (TIMESTAMP='{column}', TIMESTAMP_UNIT='{symbol}'), or confirm milliseconds with ms.",
            iso(ms),
            iso(least)
        )))
    }

    /// Refuses a source of which too little could be read.
    pub fn check_readable(&self) -> Result<()> {
        let (bad, rows) = (self.tally.unreadable(), self.tally.rows());
        let is_all = bad > 0 && bad == rows && self.supply.is_plain();
        if !is_all && (bad <= TOLERATED_ROWS || bad * 2 <= rows) {
            return Ok(());
        }
        let examples = self.tally.examples.iter().format_with("", |row, f| {
            f(&format_args!("\n  {}: {}", self.supply.locate(row.place), row.detail))
        });
        Err(Error::Failed(format!(
            "{bad} of the {rows} rows of {} are malformed or have a bad timestamp, so the script \
             probably declares a column's type or the time wrongly. For example:{examples}",
            self.spec.name
        )))
    }

    /// Names the one row that made most of `late` rows late, if there is one.
    pub fn stray_row(&self, late: u64) -> Option<String> {
        let stray = self.watch.stray().filter(|stray| late > 0 && stray.shadowed * 2 >= late)?;
        Some(format!(
            "{} has the far-future time {} ({}), among rows from {}, and moved stream time there",
            self.supply.locate(stray.row.place),
            iso(stray.row.time),
            stray.row.time,
            iso(stray.around?),
        ))
    }

    /// Refuses a source whose order was a guess, if that lost `late` rows.
    pub fn check_order(&self, late: u64) -> Result<()> {
        let rows = self.tally.rows();
        if !self.supply.guesses_order() || late <= TOLERATED_ROWS || late * 10 <= rows {
            return Ok(());
        }
        let name = &self.spec.name;
        let cause = match (self.stray_row(late), self.watch.first_fall) {
            (Some(stray), _) => {
                format!("One row is the cause: {stray}. Correct it, or leave it out with WHERE.")
            }
            (None, Some((row, now))) => format!(
                "It does not seem to be stored in arrival order: time first goes back at {}, by {}.",
                self.supply.locate(row.place),
                Millis(now - row.time)
            ),
            (None, None) => {
                "Either it is not stored in arrival order, or the grace period is short for it."
                    .into()
            }
        };
        let column = match self.clock {
            Clock::Column(time) => &time.name.text,
            _ => "ROWTIME",
        };
        Err(Error::Failed(format!(
            "{late} of the {rows} rows of {name} came too late to be used. {cause}\n  \
             --order-by {name}={column}  sorts the rows first, by this or any other column\n  \
             --order-by {name}=file  confirms that they arrived as stored"
        )))
    }

    /// Names the first row that could not be read, and the cause.
    pub fn unreadable_note(&self) -> Option<String> {
        let row = self.tally.examples.first()?;
        Some(format!("{} was dropped: {}", self.supply.locate(row.place), row.detail))
    }

    /// Says that the time was guessed, if it was.
    pub fn clock_note(&self) -> Option<String> {
        let Clock::Column(time) = self.clock else { return None };
        let (source, column) = (&self.spec.name, &time.name.text);
        time.is_guess.then(|| format!("ROWTIME of {source} is {column}, its only TIMESTAMP column"))
    }
}

/// For each of `audits`, the most of its rows that any one operator found late.
///
/// A join does not say which side's rows it dropped. They are put down to the source that was most
/// often behind its own stream time, since under the merge only such rows can be late.
pub(super) fn late_rows(audits: &[Audit], roots: &[&OperatorExec]) -> Vec<u64> {
    let mut late = vec![0; audits.len()];
    let mut beneath: HashMap<*const OperatorExec, BTreeSet<usize>> = HashMap::new();
    for node in OperatorExec::walk(roots) {
        let sources: BTreeSet<usize> = match node.role {
            Role::Source(index) => audits.iter().positions(|audit| audit.index == index).collect(),
            _ => node
                .inputs
                .iter()
                .flat_map(|input| &beneath[&ptr::from_ref(&**input)])
                .copied()
                .collect(),
        };
        let blame = |&&i: &&usize| (audits[i].watch.hour_behind, audits[i].tally.rows());
        if let Some(&blamed) = sources.iter().max_by_key(blame) {
            late[blamed] = late[blamed].max(node.ledger.dropped(Reason::Late) as u64);
        }
        let is_timed_table =
            |&i: &usize| audits[i].spec.is_table && !matches!(audits[i].clock, Clock::Untimed);
        if node.name().ends_with("JoinExec") && sources.iter().any(is_timed_table) {
            sources.iter().for_each(|&i| late[i] = late[i].max(audits[i].watch.day_behind));
        }
        beneath.insert(ptr::from_ref(node), sources);
    }
    late
}

fn iso(ms: i64) -> String {
    let time = DateTime::from_timestamp_millis(ms);
    time.map_or("beyond any calendar".into(), |time| {
        time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
    })
}

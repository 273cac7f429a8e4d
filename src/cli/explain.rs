//! `rowtime explain`

use std::collections::HashMap;
use std::ptr;
use std::time::{Duration, Instant};

use clap::Args;
use console::style;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::grid::{aligned, time};
use super::script::Script;
use super::summary::{grouped, reasons};
use super::tuning::Tuning;
use super::{print, progress, say_notes, values};
use crate::dataflow::{OperatorExec, Role};
use crate::error::Result;
use crate::plan::Plan;
use crate::run::{Counts, OperatorReport, Run};
use crate::sink::printable;
use crate::source::{Arrival, SourceSummary};
use crate::workbench::Rehearsal;

const EXAMPLES: &str = "\
Examples:
  Show the operators, their grace periods and what bounds their state:
    rowtime explain data/flights.sql --input flights=data/flights.parquet

  Also run them, and count each one's rows, drops, state and time:
    rowtime explain data/flights.sql --input flights=data/flights.parquet --analyze";

/// Show a script's dataflow
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// Run it without writing results, and show what each operator did
    #[arg(long, conflicts_with = "workers")]
    analyze: bool,

    /// Override every grace period, such as 15m, or unbounded
    #[arg(long, value_name = "DURATION", value_parser = values::grace, allow_hyphen_values = true)]
    grace: Option<i64>,

    #[command(flatten)]
    script: Script,

    #[command(flatten)]
    tuning: Tuning,

    #[command(flatten)]
    workers: super::cluster::Workers,
}

type Facts = Vec<(&'static str, String)>;

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let (run, results) = self.tuning.apply(self.script.into_run()?)?;
        let mut run = self.grace.into_iter().fold(run, Run::grace_ms);
        let plan = run.plan(|options| options.results = results)?;
        if !self.analyze {
            let places = self.workers.are_given().then(|| self.workers.placements(&run, &plan));
            let places = places.transpose()?.unwrap_or_default();
            return show(&run, &plan, &places).map(|()| say_notes(&plan.notes));
        }
        let started = Instant::now();
        progress::start(&mut run);
        let mut rehearsal = Rehearsal::open(&run, &plan)?;
        let performed = rehearsal.perform(&mut run, |_, _, _| Ok(()));
        progress::end(&mut run);
        performed?;
        let reader = &rehearsal.reader;
        print(&dataflow(&plan, &run.arrivals(reader), Some(&reader.summaries()), &[]))?;
        print(&format!(
            "\nDone in {}. Reading and decoding the input is in no operator's time.\n",
            span(started.elapsed())
        ))?;
        say_notes(&[plan.notes.clone(), reader.notes()].concat());
        Ok(())
    }
}

/// Opens the inputs that are bound, to learn their time and order, but reads no row. `places`
/// says where each node would run on a cluster.
pub(super) fn show(run: &Run, plan: &Plan, places: &[String]) -> Result<()> {
    let is_bound: Vec<bool> =
        plan.sources.iter().map(|source| run.is_bound(source)).try_collect()?;
    let sources = || plan.sources.iter().zip(&is_bound);
    let bound = sources().filter(|(_, is_bound)| **is_bound).map(|(source, _)| source.clone());
    let mut known = run.arrivals(&run.open(&bound.collect_vec(), &run.runtime())?).into_iter();
    let arrivals =
        sources().flat_map(
            |(source, is_bound)| {
                if *is_bound { known.next() } else { Some(Arrival::unbound(source)) }
            },
        );
    let arrivals = arrivals.collect_vec();
    print(&dataflow(plan, &arrivals, None, places))
}

/// Numbered steps, each after its inputs. One names its inputs unless it reads the step before it.
fn dataflow(
    plan: &Plan,
    arrivals: &[Arrival],
    summaries: Option<&[SourceSummary]>,
    places: &[String],
) -> String {
    let nodes = OperatorExec::walk(&plan.outputs.iter().map(|output| &*output.node).collect_vec());
    let numbers: HashMap<_, usize> =
        nodes.iter().map(|&node| ptr::from_ref(node)).zip(1..).collect();
    let width = nodes.len().to_string().len();
    let step = |(&node, number): (&&OperatorExec, usize)| {
        let (mut facts, name) = (Facts::new(), style(node.name()).bold());
        let inputs =
            node.inputs.iter().map(|input| numbers[&ptr::from_ref(&**input)]).collect_vec();
        if !inputs.is_empty() && inputs != [number - 1] {
            facts.push(("reads", inputs.iter().join(" and ")));
        }
        let settings = match &node.role {
            Role::Source(index) => {
                let (source, Arrival { time, order }) = (&plan.sources[*index], &arrivals[*index]);
                facts.extend([("time", time.clone()), ("order", order.clone())]);
                if let Some(SourceSummary { rows, dropped, .. }) = summaries.map(|all| &all[*index])
                {
                    facts.push(("rows", format!("{} read", grouped(*rows))));
                    facts.extend(drops(&Counts(*dropped)));
                }
                let columns =
                    source.projection.iter().map(|&column| &source.columns[column].name).join(", ");
                let kind = if source.is_table { "table" } else { "stream" };
                format!("{kind}; {}", if columns.is_empty() { "no column" } else { &columns })
            }
            Role::Operator(operator) => {
                facts.extend(operator.state_bound().map(|bound| ("keeps", bound)));
                facts.extend(summaries.map(|_| measured(node)).into_iter().flatten());
                operator.to_string()
            }
        };
        facts.extend(places.get(number - 1).map(|place| ("runs", place.clone())));
        let results = plan.outputs.iter().filter(|output| ptr::eq(&*output.node, node));
        facts.extend(results.map(|output| ("result", output.name.clone())));
        let fact = |(name, text): (&str, String)| {
            vec![style(name).dim().to_string(), printable(&text).into()]
        };
        let facts =
            aligned(&" ".repeat(width + 4), "<<", &facts.into_iter().map(fact).collect_vec());
        format!(
            "{number:>width$}  {name} of {}: {}\n{facts}",
            printable(&node.relation),
            printable(&settings)
        )
    };
    nodes.iter().zip(1..).map(step).collect()
}

fn measured(node: &OperatorExec) -> Facts {
    let (report, ledger) = (OperatorReport::new(node), &node.ledger);
    let (rows_in, rows_out) = (grouped(report.rows_in), grouped(report.rows_out));
    let elapsed = span(Duration::from_nanos(ledger.elapsed.value() as u64));
    let mut facts = vec![("rows", format!("{rows_in} in, {rows_out} out, in {elapsed}"))];
    facts.extend(drops(&report.dropped));
    facts.extend((report.partly_late > 0).then(|| ("partly late", grouped(report.partly_late))));
    facts.extend(report.first_failure.map(|example| {
        ("failures", format!("{}, such as: {example}", grouped(report.failed_expressions)))
    }));
    if report.peak_state_bytes > 0 {
        let spilled = if ledger.spills.value() > 0 { ", then moved to disk" } else { "" };
        facts.push(("state", format!("{} at most{spilled}", size(report.peak_state_bytes))));
    }
    let stream_time = ledger.stream_time.value() as i64;
    facts.extend((stream_time > 0).then(|| ("reached", time(stream_time))));
    facts
}

fn drops(dropped: &Counts) -> Option<(&'static str, String)> {
    (dropped.total() > 0).then(|| ("dropped", reasons(dropped)))
}

fn span(elapsed: Duration) -> String {
    match elapsed.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds => format!("{:.1} ms", seconds * 1000.0),
    }
}

fn size(bytes: u64) -> String {
    match bytes.ilog(1024).min(3) {
        0 => format!("{bytes} B"),
        power => format!(
            "{:.1} {}iB",
            bytes as f64 / 1024f64.powi(power as i32),
            ["K", "M", "G"][power as usize - 1]
        ),
    }
}

//! Decides which gauges and trials each pass runs, and gathers their answers.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::delays::LADDER;
use super::gauge::Gauge;
use super::passes::{Gauged, Passes};
use super::readings::{Candidate, Readings};
use super::rule::{Rule, Timing};
use super::search::{self, Next, Verdict};
use super::sessions::Horizons;
use super::{Lateness, OperatorLateness, Smallest};
use crate::dataflow::{OperatorExec, Runtime};
use crate::error::{Error, Result};
use crate::plan::{Contents, Plan};
use crate::run::{Run, label};
use crate::source::Reader;

/// How many rows in a thousand may be late.
const GOALS: [u64; 3] = [10, 1, 0];

/// Trials that share a pass also share the memory.
const TRIALS_IN_A_PASS: usize = 24;

/// Trials that only confirm an answer stop at this many, or when they have read this many rows.
const CONFIRMING_TRIALS: u64 = 1000;
const CONFIRMING_ROWS: u64 = 20_000_000;

/// A script that is compiled and whose input is open, but not yet read.
pub(crate) struct Study {
    runtime: Runtime,
    results: Vec<Option<String>>,
    pub plan: Plan,
    pub reader: Reader,
}

/// A windowed operator of the script.
struct Subject {
    /// Among the plan's operators that have a grace period.
    index: usize,
    name: String,
    timing: Timing,
    after: Vec<String>,
    is_chained: bool,
    /// Of the script as it is written.
    readings: Readings,
    /// By grace, if it is chained.
    trials: BTreeMap<i64, (Candidate, [Verdict; GOALS.len()])>,
}

impl Study {
    /// Of the operators that `results` need.
    pub fn open(run: &Run, results: Vec<Option<String>>) -> Result<Self> {
        let plan = changes(run, &results, None)?;
        if timed(&plan).is_empty() {
            return Err(Error::Invalid(
                "no row can be late here: the script has no WINDOW, WITHIN or FOR SYSTEM_TIME AS OF".into(),
            ));
        }
        let runtime = run.runtime();
        let reader = run.open(&plan.sources, &runtime)?;
        Ok(Self { runtime, results, plan, reader })
    }

    /// Counts the late rows under each of `graces`, or if there are none, under round ones that
    /// suit the data.
    pub fn conduct(self, run: &mut Run, graces: &[i64]) -> Result<Lateness> {
        let Self { runtime, results, plan, reader } = self;
        let subjects = subjects(&plan, &changes(run, &results, Some(0))?);
        let may_repeat = |subject: &Subject| {
            subject.is_chained || matches!(subject.timing.rule, Rule::Sessions { .. })
        };
        let must_copy = subjects.iter().any(may_repeat) && !run.can_read_again(&plan);
        let passes = Passes::new(run, runtime, plan.sources.clone(), reader, must_copy);
        let mut bench = Bench { passes, results, subjects };

        let all = (0..bench.subjects.len()).map(|subject| (subject, Horizons::default()));
        bench.pass(all.collect(), [0].iter().chain(graces).copied().collect())?;
        let are_round = graces.is_empty();
        let graces = if are_round { bench.round_graces() } else { graces.to_vec() };
        let mut spare =
            CONFIRMING_TRIALS.min(CONFIRMING_ROWS / bench.passes.read.rows.max(1)) as usize;
        loop {
            let unsure = bench.subjects.iter_mut().map(|subject| subject.readings.again.take());
            let unsure = unsure
                .enumerate()
                .filter_map(|(subject, again)| Some((subject, again?)))
                .collect_vec();
            let (mut wanted, mut confirming) = (graces.clone(), Vec::new());
            for subject in bench.subjects.iter().filter(|subject| subject.is_chained) {
                for goal in 0..GOALS.len() {
                    match subject.search(goal) {
                        Next::Try(graces) => wanted.extend(graces),
                        Next::Confirm(_, graces) => confirming.extend(graces),
                        Next::Found(_) => {}
                    }
                }
            }
            confirming.truncate(spare.min(TRIALS_IN_A_PASS));
            spare -= confirming.len();
            if !bench.pass(unsure, [wanted, confirming].concat())? {
                break;
            }
        }
        let Bench { passes, subjects, .. } = bench;
        let mut operators: Vec<_> =
            subjects.into_iter().map(|it| it.conclude(&graces)).try_collect()?;
        for operator in operators.iter_mut().filter(|_| are_round) {
            operator.candidates.dedup_by_key(|each| (each.rows, each.late, each.partly_late));
        }
        Ok(Lateness {
            operators,
            input_rows: passes.read.rows,
            passes: passes.count,
            notes: [plan.notes, passes.notes].concat(),
        })
    }
}

struct Bench<'a> {
    passes: Passes<'a>,
    results: Vec<Option<String>>,
    subjects: Vec<Subject>,
}

impl Bench<'_> {
    /// Gauges the subjects in `as_written`, and gives the chained ones the first trials of `graces`
    /// that they have not had. Says whether there was anything to do.
    fn pass(&mut self, as_written: Vec<(usize, Horizons)>, graces: Vec<i64>) -> Result<bool> {
        let chained = self.subjects.iter().positions(|subject| subject.is_chained).collect_vec();
        let is_new =
            |grace: &i64| chained.iter().any(|&at| !self.subjects[at].trials.contains_key(grace));
        let graces = graces.into_iter().unique().filter(is_new).take(TRIALS_IN_A_PASS);
        let trials = graces.map(|grace| {
            (Some(grace), chained.iter().map(|&at| (at, Horizons::up_to(grace))).collect_vec())
        });
        let (mut gauges, mut purposes) = (Vec::new(), Vec::new());
        for (grace, subjects) in [(None, as_written)].into_iter().chain(trials) {
            let plan = changes(self.passes.run, &self.results, grace)?;
            let operators = timed(&plan);
            for (at, horizons) in subjects {
                gauges.push(self.subjects[at].gauge(&operators, horizons));
                purposes.push((at, grace));
            }
        }
        if gauges.is_empty() {
            return Ok(false);
        }
        for ((at, grace), readings) in purposes.into_iter().zip(self.passes.read(gauges)?) {
            match grace {
                None => self.subjects[at].readings = readings,
                Some(grace) => self.subjects[at].judge(grace, &readings)?,
            }
        }
        Ok(true)
    }

    /// Zero, and the ladder from the first grace that keeps a late row to the first that keeps all.
    fn round_graces(&self) -> Vec<i64> {
        let needs = self.subjects.iter().filter_map(|subject| subject.readings.needs_ms.clone());
        let rungs = needs.flat_map(|needs| {
            let rung =
                |need: &i64| LADDER.partition_point(|grace| grace < need).min(LADDER.len() - 1);
            rung(needs.start())..=rung(needs.end())
        });
        rungs.chain([0]).sorted().dedup().map(|rung| LADDER[rung]).collect()
    }
}

/// Asks for every update, since a table's final contents would take a second aggregate.
fn changes(run: &Run, results: &[Option<String>], grace_ms: Option<i64>) -> Result<Plan> {
    run.plan(|options| {
        (options.results, options.emit) = (results.into(), Some(Contents::Changes));
        options.grace_ms = grace_ms;
    })
}

fn timed(plan: &Plan) -> Vec<(&OperatorExec, Timing)> {
    let roots = plan.outputs.iter().map(|output| &*output.node).collect_vec();
    OperatorExec::walk(&roots)
        .into_iter()
        .filter_map(|node| Some((node, Timing::of(node)?)))
        .collect()
}

/// A long grace hides a session's RETENTION, so the rules are taken from the plan with none.
fn subjects(written: &Plan, graceless: &Plan) -> Vec<Subject> {
    let mut subjects: Vec<Subject> = Vec::new();
    for (index, ((node, timing), (_, bare))) in
        timed(written).into_iter().zip(timed(graceless)).enumerate()
    {
        let earlier = OperatorExec::walk(&node.inputs.iter().map(|input| &**input).collect_vec());
        let after =
            earlier.into_iter().filter(|node| Timing::of(node).is_some()).map(label).collect_vec();
        // A window over windows that only the end of input closes has an unbounded grace.
        let rule = if bare.grace_ms == 0 { bare.rule } else { Rule::Rollup };
        let (name, timing) = (label(node), Timing { rule, ..timing });
        // An aggregate runs twice if both its changes and its final rows are read.
        let is_twin = |other: &Subject| other.name == name && other.timing.rule == timing.rule;
        if timing.is_join() || !subjects.iter().any(is_twin) {
            let is_chained = !after.is_empty() && timing.rule != Rule::Rollup;
            let (readings, trials) = Default::default();
            subjects.push(Subject { index, name, timing, after, is_chained, readings, trials });
        }
    }
    subjects
}

impl Subject {
    fn gauge(&self, operators: &[(&OperatorExec, Timing)], horizons: Horizons) -> Gauged {
        Gauge::beside(operators[self.index].0, self.timing.clone(), horizons)
    }

    fn axis(&self) -> RangeInclusive<i64> {
        self.readings.stream_times.clone().unwrap_or(0..=0)
    }

    fn judge(&mut self, grace: i64, readings: &Readings) -> Result<()> {
        let outcome = readings.candidates(&[grace], &self.axis())?.remove(0);
        let mut verdicts = [Verdict { is_enough: false, hint_ms: grace }; GOALS.len()];
        for (verdict, goal) in verdicts.iter_mut().zip(GOALS) {
            let allowed = outcome.rows * goal / 1000;
            verdict.is_enough = outcome.late <= allowed;
            if verdict.is_enough || readings.again.is_none() {
                verdict.hint_ms = readings.least_grace(allowed)?;
            }
        }
        self.trials.insert(grace, (outcome, verdicts));
        Ok(())
    }

    fn search(&self, goal: usize) -> Next {
        search::next(
            &self.trials.iter().map(|(&grace, (_, verdicts))| (grace, verdicts[goal])).collect(),
        )
    }

    fn conclude(self, graces: &[i64]) -> Result<OperatorLateness> {
        let Self { readings, timing, .. } = &self;
        let clauses =
            GOALS.iter().map(|goal| readings.least_grace(readings.delays.rows() * goal / 1000));
        let clauses: Vec<i64> = clauses.try_collect()?;
        let asked = graces.iter().chain(&clauses).chain([&0, &timing.grace_ms]).copied();
        let all = asked
            .chain(readings.needs_ms.iter().flat_map(geometric))
            .sorted()
            .dedup()
            .collect_vec();
        let mut curve = readings.candidates(&all, &self.axis())?;
        let at = |curve: &[Candidate], grace: i64| {
            curve[curve.partition_point(|each| each.grace_ms < grace)].clone()
        };
        let as_written = at(&curve, timing.grace_ms);
        if self.is_chained {
            curve = self.trials.values().map(|(outcome, _)| outcome.clone()).collect();
        }
        let smallest = |(goal, &clause_ms): (usize, &i64)| {
            let (grace, exhaustive) = match self.is_chained.then(|| self.search(goal)) {
                Some(Next::Found(grace)) => (grace, true),
                Some(Next::Confirm(grace, _)) => (grace, false),
                Some(Next::Try(_)) | None => (clause_ms, true),
            };
            let percent = (1000 - GOALS[goal]) as f64 / 10.0;
            Smallest { percent, outcome: at(&curve, grace), exhaustive, clause_ms }
        };
        Ok(OperatorLateness {
            window: timing.rule.to_string(),
            as_written,
            candidates: graces.iter().map(|&grace| at(&curve, grace)).collect(),
            smallest_grace: clauses.iter().enumerate().map(smallest).collect(),
            percentiles: readings.delays.percentiles(),
            histogram: readings.delays.histogram(),
            axis: self.axis().into_inner(),
            curve,
            stragglers: self.readings.stragglers,
            name: self.name,
            after: self.after,
            is_chained: self.is_chained,
        })
    }
}

/// Enough graces across `range` for a smooth line on a logarithmic axis.
fn geometric(range: &RangeInclusive<i64>) -> impl Iterator<Item = i64> {
    const STEPS: i32 = 160;
    let (low, high) = (*range.start() as f64, *range.end() as f64);
    (0..STEPS).map(move |step| (low * (high / low).powf(f64::from(step) / f64::from(STEPS))) as i64)
}

//! Drives a plan's cores, one step of input at a time, on the calling thread.
//!
//! A batch goes all the way downstream before its operator is asked for the next, so little is in
//! flight. Only an operator with several inputs waits: it runs when everything before it has
//! dealt with the step, and so sees all its inputs up to the same position. Behind an operator that
//! has spilled and fallen behind, it waits for as many steps as that takes. Nothing before it may
//! [lag](Runtime::lag), or it would wait for ever.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ptr;

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::ExecutionPlan;

use super::inbox::Inbox;
use super::snapshot::{Loader, Saver};
use super::{AtEnd, Batch, Core, Ledger, OperatorExec, Role, Runtime, Step};
use crate::error::Result;

/// A running plan. After each `push`, `catch_up` or `finish`, pull it until it gives `None`.
pub(crate) struct Dataflow {
    /// Each comes after its inputs.
    stages: Vec<Stage>,
    /// The stage of each result.
    roots: Vec<usize>,
    step: Step,
    phase: Phase,
    /// The stages before this one have been given the step.
    next: usize,
    /// The stages that may have more output, the furthest downstream last.
    active: Vec<usize>,
    results: VecDeque<(usize, Batch)>,
}

/// What each stage is told once it has had its input.
#[derive(Clone, Copy)]
enum Phase {
    Step,
    CatchUp,
    Finish(AtEnd),
}

struct Stage {
    work: Work,
    ledger: Ledger,
    inputs: Vec<usize>,
    /// Stages that read this one, and as which of their inputs.
    readers: Vec<(usize, usize)>,
    /// Used if there are several inputs.
    inbox: Inbox,
    /// Whether it, or a stage before it, owes results for input that has been pushed.
    is_behind: bool,
}

enum Work {
    Source(usize),
    Operator { core: Box<dyn Core>, memory: MemoryReservation },
}

impl OperatorExec {
    /// Every node beneath `roots` once, each after its inputs.
    pub fn walk<'a>(roots: &[&'a Self]) -> Vec<&'a Self> {
        let mut seen = HashSet::new();
        let mut order = Vec::new();
        let mut stack: Vec<_> = roots.iter().rev().map(|&root| (root, false)).collect();
        while let Some((node, inputs_done)) = stack.pop() {
            if inputs_done {
                order.push(node);
            } else if seen.insert(ptr::from_ref(node)) {
                stack.push((node, true));
                stack.extend(node.inputs.iter().rev().map(|input| (&**input, false)));
            }
        }
        order
    }
}

impl Dataflow {
    pub fn new(roots: &[&OperatorExec], runtime: &Runtime) -> Result<Self> {
        let mut stages: Vec<Stage> = Vec::new();
        let mut stage_of = HashMap::new();
        let (prompt, awaited) = (Runtime { lag: 0, ..runtime.clone() }, awaited(roots));
        for node in OperatorExec::walk(roots) {
            let runtime = if awaited.contains(&ptr::from_ref(node)) { &prompt } else { runtime };
            let inputs: Vec<usize> =
                node.inputs.iter().map(|input| stage_of[&ptr::from_ref(&**input)]).collect();
            let stage = stages.len();
            for (side, &input) in inputs.iter().enumerate() {
                stages[input].readers.push((stage, side));
            }
            stage_of.insert(ptr::from_ref(node), stage);
            stages.push(Stage {
                work: Work::start(node, runtime)?,
                ledger: node.ledger.clone(),
                inbox: Inbox::new(inputs.len()),
                is_behind: false,
                inputs,
                readers: Vec::new(),
            });
        }
        Ok(Self {
            roots: roots.iter().map(|&root| stage_of[&ptr::from_ref(root)]).collect(),
            next: stages.len(),
            stages,
            step: Step::new(),
            phase: Phase::Step,
            active: Vec::new(),
            results: VecDeque::new(),
        })
    }

    pub fn push(&mut self, step: Step) {
        (self.step, self.phase, self.next) = (step, Phase::Step, 0);
    }

    /// Has spilled operators give all results of the input so far.
    pub fn catch_up(&mut self) {
        (self.step, self.phase, self.next) = (Step::new(), Phase::CatchUp, 0);
    }

    pub fn finish(&mut self, at_end: AtEnd) {
        (self.step, self.phase, self.next) = (Step::new(), Phase::Finish(at_end), 0);
    }

    /// Saves every stage's counts and state. It must have caught up, and have been pulled dry.
    pub fn save(&mut self, saver: Saver) -> Result<()> {
        for stage in &mut self.stages {
            saver(&stage.ledger.save()?)?;
            if let Work::Operator { core, .. } = &mut stage.work {
                core.save(saver)?;
            }
        }
        Ok(())
    }

    /// Continues from what a dataflow of the same plan saved.
    pub fn restore(&mut self, loader: Loader) -> Result<()> {
        for stage in &mut self.stages {
            stage.ledger.restore(&loader()?)?;
            if let Work::Operator { core, .. } = &mut stage.work {
                core.restore(loader)?;
            }
            stage.account_for_state()?;
        }
        Ok(())
    }

    /// The next batch of any result, with the index of that result's root.
    pub fn pull(&mut self) -> Result<Option<(usize, Batch)>> {
        while self.results.is_empty() {
            if let Some(&stage) = self.active.last() {
                match self.stages[stage].pull()? {
                    Some(batch) => self.deliver(stage, batch)?,
                    None => drop(self.active.pop()),
                }
            } else if self.next < self.stages.len() {
                self.visit(self.next)?;
            } else {
                break;
            }
        }
        Ok(self.results.pop_front())
    }

    /// Whether a spilled operator owes results for input that has been pushed.
    pub fn is_behind(&self) -> bool {
        self.stages.iter().any(|stage| stage.is_behind)
    }

    /// Whether no further input could change any result.
    pub fn is_satisfied(&self) -> bool {
        self.roots.iter().all(|&root| {
            matches!(&self.stages[root].work, Work::Operator { core, .. } if core.is_satisfied())
        })
    }

    /// Gives `index` what is left of the step, now that the stages before it are done with it.
    fn visit(&mut self, index: usize) -> Result<()> {
        let must_wait = self.stages[index].inputs.iter().any(|&input| self.stages[input].is_behind);
        let stage = &mut self.stages[index];
        if !must_wait && let Some(inputs) = stage.inbox.pop()? {
            self.active.push(index);
            return stage.push(inputs);
        }
        self.next += 1;
        let core = match &mut stage.work {
            Work::Operator { core, .. } => core,
            Work::Source(source) => {
                let batch = self.step.get(*source).cloned().flatten();
                return batch.map_or(Ok(()), |batch| self.deliver(index, batch));
            }
        };
        let _timer = stage.ledger.elapsed.timer();
        match self.phase {
            Phase::Step => {}
            Phase::CatchUp => core.catch_up()?,
            Phase::Finish(at_end) => core.finish(at_end)?,
        }
        stage.is_behind = must_wait || core.is_behind();
        self.active.extend((!matches!(self.phase, Phase::Step)).then_some(index));
        Ok(())
    }

    fn deliver(&mut self, from: usize, batch: Batch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        self.stages[from].ledger.output_rows.add(batch.len());
        let results = self.roots.iter().enumerate().filter(|&(_, &root)| root == from);
        self.results.extend(results.map(|(result, _)| (result, batch.clone())));
        for index in 0..self.stages[from].readers.len() {
            let (reader, side) = self.stages[from].readers[index];
            let stage = &mut self.stages[reader];
            if stage.inputs.len() > 1 {
                stage.inbox.push(side, batch.clone())?;
            } else {
                stage.push(vec![Some(batch.clone())])?;
                self.active.push(reader);
            }
        }
        Ok(())
    }
}

/// The nodes whose results of a step are needed before the next step is read.
fn awaited(roots: &[&OperatorExec]) -> HashSet<*const OperatorExec> {
    let waits = |node: &&OperatorExec| {
        node.inputs.len() > 1 || matches!(&node.role, Role::Operator(it) if it.may_stop_early())
    };
    let waiting = OperatorExec::walk(roots).into_iter().filter(waits);
    let inputs: Vec<_> = waiting.flat_map(|node| &node.inputs).map(|input| &**input).collect();
    OperatorExec::walk(&inputs).into_iter().map(ptr::from_ref).collect()
}

impl Work {
    fn start(node: &OperatorExec, runtime: &Runtime) -> Result<Self> {
        Ok(match &node.role {
            Role::Source(index) => Self::Source(*index),
            Role::Operator(operator) => {
                let schemas: Vec<_> = node.inputs.iter().map(|input| input.schema()).collect();
                let name = format!("{} of {}", node.name(), node.relation);
                Self::Operator {
                    core: operator.clone().start(&schemas, node.ledger.clone(), runtime)?,
                    memory: MemoryConsumer::new(name).register(&runtime.memory),
                }
            }
        })
    }
}

impl Stage {
    fn push(&mut self, inputs: Vec<Option<Batch>>) -> Result<()> {
        let Work::Operator { core, .. } = &mut self.work else { return Ok(()) };
        let _timer = self.ledger.elapsed.timer();
        self.ledger.input_rows.add(inputs.iter().flatten().map(Batch::len).sum());
        core.push(inputs)
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Work::Operator { core, .. } = &mut self.work else { return Ok(None) };
        let timer = self.ledger.elapsed.timer();
        let batch = core.pull()?;
        timer.done();
        if batch.is_none() {
            self.account_for_state()?;
        }
        Ok(batch)
    }

    /// Reserves the state's memory, or spills the state if the pool refuses.
    fn account_for_state(&mut self) -> Result<()> {
        let Work::Operator { core, memory } = &mut self.work else { return Ok(()) };
        self.ledger.spill_dropped()?;
        let bytes = core.state_bytes();
        self.ledger.peak_state_bytes.set_max(bytes);
        if memory.try_resize(bytes).is_err() {
            core.spill()?;
            memory.free();
        }
        Ok(())
    }
}

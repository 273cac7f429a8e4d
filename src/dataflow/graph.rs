//! Drives a plan's cores, one step of input at a time, on the calling thread.
//!
//! A batch goes all the way downstream before its operator is asked for the next, so little is in
//! flight. Only an operator with several inputs waits: it runs when everything before it has
//! dealt with the step, and so sees all its inputs up to the same position.

use std::collections::{HashMap, VecDeque};
use std::ptr;

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::ExecutionPlan;

use super::{AtEnd, Batch, Core, Ledger, OperatorExec, Role, Runtime, Step};
use crate::error::{Error, Result};

/// A running plan. After each `push`, and after `finish`, pull it until it gives `None`.
pub(crate) struct Dataflow {
    /// Each comes after its inputs.
    stages: Vec<Stage>,
    /// The stage of each result.
    roots: Vec<usize>,
    step: Step,
    at_end: Option<AtEnd>,
    /// The stages before this one have been given the step.
    next: usize,
    /// The stages that may have more output, the furthest downstream last.
    active: Vec<usize>,
    results: VecDeque<(usize, Batch)>,
}

struct Stage {
    work: Work,
    ledger: Ledger,
    inputs: Vec<usize>,
    /// Stages that read this one, and as which of their inputs.
    readers: Vec<(usize, usize)>,
    /// The step's batches so far, for each of several inputs.
    waiting: Vec<Vec<Batch>>,
}

enum Work {
    Source(usize),
    Operator { core: Box<dyn Core>, memory: MemoryReservation },
}

impl OperatorExec {
    /// Every node beneath `roots` once, each after its inputs.
    pub fn walk<'a>(roots: &[&'a Self]) -> Vec<&'a Self> {
        let mut seen = std::collections::HashSet::new();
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
        for node in OperatorExec::walk(roots) {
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
                waiting: vec![Vec::new(); inputs.len()],
                inputs,
                readers: Vec::new(),
            });
        }
        Ok(Self {
            roots: roots.iter().map(|&root| stage_of[&ptr::from_ref(root)]).collect(),
            next: stages.len(),
            stages,
            step: Step::new(),
            at_end: None,
            active: Vec::new(),
            results: VecDeque::new(),
        })
    }

    pub fn push(&mut self, step: Step) {
        self.step = step;
        self.next = 0;
    }

    pub fn finish(&mut self, at_end: AtEnd) {
        self.at_end = Some(at_end);
        self.push(Step::new());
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

    /// Whether no further input could change any result.
    pub fn is_satisfied(&self) -> bool {
        self.roots.iter().all(|&root| {
            matches!(&self.stages[root].work, Work::Operator { core, .. } if core.is_satisfied())
        })
    }

    /// Gives `index` what is left of the step, now that the stages before it are done with it.
    fn visit(&mut self, index: usize) -> Result<()> {
        let stage = &mut self.stages[index];
        if stage.waiting.iter().any(|batches| !batches.is_empty()) {
            let inputs = stage.waiting.iter_mut().map(std::mem::take).map(Batch::concat);
            let inputs = inputs.collect::<Result<_>>()?;
            self.active.push(index);
            return stage.push(inputs);
        }
        self.next += 1;
        match (&mut stage.work, self.at_end) {
            (Work::Source(source), _) => {
                if let Some(Some(batch)) = self.step.get(*source).cloned() {
                    self.deliver(index, batch)?;
                }
            }
            (Work::Operator { core, .. }, Some(at_end)) => {
                core.finish(at_end)?;
                self.active.push(index);
            }
            (Work::Operator { .. }, None) => {}
        }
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
                stage.waiting[side].push(batch.clone());
            } else {
                stage.push(vec![Some(batch.clone())])?;
                self.active.push(reader);
            }
        }
        Ok(())
    }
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
        let Work::Operator { core, memory } = &mut self.work else { return Ok(None) };
        let _timer = self.ledger.elapsed.timer();
        let batch = core.pull()?;
        if batch.is_none() {
            let bytes = core.state_bytes();
            self.ledger.peak_state_bytes.set_max(bytes);
            memory.try_resize(bytes).map_err(|error| {
                Error::Failed(format!(
                    "{} has more state than the memory limit allows; raise the limit or shorten \
                     the grace period ({error})",
                    memory.consumer().name()
                ))
            })?;
        }
        Ok(batch)
    }
}

//! Where each part of a plan would run, in words.

use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::{as_limit, roots};
use crate::dataflow::team::Team;
use crate::dataflow::{Ledger, OperatorExec, Role, Runtime};
use crate::error::Result;
use crate::plan::Plan;
use crate::run::Run;

impl Run {
    /// For each node, in the order of [`OperatorExec::walk`], with this many workers.
    pub(crate) fn placements(&self, plan: &Plan, workers: usize) -> Result<Vec<String>> {
        self.check_shareable(plan)?;
        let runtime = Runtime { team: Some(Team::alone()), ..self.runtime() };
        let placement = |node: &OperatorExec| match &node.role {
            Role::Source(index) => {
                let source = &plan.sources[*index..=*index];
                if !self.is_bound(&source[0])? {
                    return Ok("as its input allows, which is not given".into());
                }
                let lanes = self.open(source, &runtime)?.lanes(workers)?;
                Ok(lanes.iter().map(|(_, lanes)| lanes).join(""))
            }
            Role::Operator(_) if as_limit(node).is_some() => Ok("on the coordinator".into()),
            Role::Operator(operator) => {
                let inputs = node.inputs.iter().map(|input| input.schema()).collect_vec();
                let core = operator.clone().start(&inputs, Ledger::default(), &runtime)?;
                Ok(String::from(match core.is_split_by_key() {
                    Some(true) => "on every worker, split by key",
                    Some(false) => "on one worker, since no key splits its rows",
                    None => "on every worker, split by arrival order",
                }))
            }
        };
        OperatorExec::walk(&roots(plan)).into_iter().map(placement).collect()
    }
}

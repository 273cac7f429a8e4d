//! Which input times can reach the results that `--from` and `--to` leave.
//!
//! The reader may skip any row before the range, and the rest of the input once no row in the
//! range is to come. A row before the range cannot make one in it late, and it can only cause rows
//! that are before the range too. Where that argument fails, all times are needed.

use super::{ColumnId, Graph, Method, Op, Over, StepId, Windows};
use crate::operators::Emit;
use crate::source::TimeRange;

/// The rows of a step's output that must be right: those whose time is in `[from, to)`.
#[derive(Debug, Clone, Copy)]
struct Need {
    /// The time is this WINDOWSTART, or else ROWTIME.
    by: Option<ColumnId>,
    from: i64,
    to: i64,
    /// Whether the rows go on to an operator that has a stream time.
    is_timed: bool,
}

const ALL: Need = Need { by: None, from: i64::MIN, to: i64::MAX, is_timed: true };

impl Need {
    fn union(self, other: Self) -> Self {
        let (from, to) = (self.from.min(other.from), self.to.max(other.to));
        let is_timed = self.is_timed || other.is_timed;
        if self.by == other.by { Self { by: self.by, from, to, is_timed } } else { ALL }
    }

    /// The need for the input of an operator that reads so far around a result's time.
    fn widened(self, before_ms: i64, after_ms: i64) -> Self {
        let (from, to) = (self.from.saturating_sub(before_ms), self.to.saturating_add(after_ms));
        Self { by: None, from, to, is_timed: true }
    }

    /// What `op` needs of its inputs to meet this need.
    fn through(self, op: &Op) -> Self {
        match op {
            Op::TimeRange(by, range) => {
                Self { by: *by, from: range.start, to: range.end, is_timed: false }
            }
            Op::Extend(definitions) if definitions.iter().any(|(it, _)| Some(it.id) == self.by) => {
                ALL
            }
            Op::Merge | Op::Topic | Op::Extend(_) | Op::Filter { .. } | Op::Explode(_) => self,
            Op::SkipTombstones | Op::SkipKeyless(_) => self,
            Op::TableFilter { .. } | Op::FinalContents { .. } if self.by.is_some() => self,
            Op::Aggregate(aggregation) => match &aggregation.over {
                Over::Windows { windows: Windows::Time(windows), .. }
                    if self.by.is_some() || aggregation.emit == Emit::Rollup =>
                {
                    // Earlier rows order the keys of a hopping window, which an aggregate may see.
                    let has_history = self.is_timed && !windows.is_tumbling();
                    self.widened(if has_history { i64::MAX } else { 0 }, windows.longest_ms())
                }
                _ => ALL,
            },
            Op::Join(join) => match join.method {
                Method::Interval { before_ms, after_ms, .. } if self.by.is_none() => {
                    let reach_ms = before_ms.max(after_ms);
                    // The rows that pass before a padded row is released decide whether it is late.
                    self.widened(reach_ms, if self.is_timed { i64::MAX } else { reach_ms })
                }
                _ => ALL,
            },
            _ => ALL,
        }
    }
}

impl Graph {
    /// The input times that `roots` need, if the end of input closes everything.
    pub fn reach(&self, order: &[StepId], roots: &[StepId]) -> TimeRange {
        let mut needs: Vec<Option<Need>> = vec![None; self.steps.len()];
        roots.iter().for_each(|&root| needs[root] = Some(ALL));
        let mut of_sources = None;
        let add = |held: &mut Option<Need>, need: Need| {
            *held = Some(held.map_or(need, |it| it.union(need)))
        };
        for &id in order.iter().rev() {
            let (step, Some(need)) = (&self.steps[id], needs[id]) else { continue };
            if step.inputs.is_empty() {
                add(&mut of_sources, if need.by.is_none() { need } else { ALL });
            }
            step.inputs.iter().for_each(|&input| add(&mut needs[input], need.through(&step.op)));
        }
        let Need { from, to, .. } = of_sources.unwrap_or(ALL);
        TimeRange { from: (from > 0).then_some(from), to: (to < i64::MAX).then_some(to) }
    }
}

//! Which operators have a grace period, and what makes a row late at each.

use std::any::Any;
use std::fmt;

use crate::dataflow::{OperatorExec, Role};
use crate::operators::{
    IntervalJoin, Join, JoinKind, SessionAggregate, StreamTime, TemporalJoin, WindowAggregate,
};
use crate::time::{Millis, TimeWindows};

/// All that decides whether an operator finds a row late.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Timing {
    pub rule: Rule,
    /// The key columns of each input.
    pub keys: Vec<Vec<usize>>,
    pub grace_ms: i64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Rule {
    Windows(TimeWindows),
    Sessions {
        gap_ms: i64,
        retention_ms: Option<i64>,
    },
    /// A window over windows waits for the inner ones, so no row is late.
    Rollup,
    Interval {
        before_ms: i64,
        after_ms: i64,
    },
    /// An outer join keeps the stream's rows that have no key.
    AsOf {
        is_outer: bool,
    },
}

impl Timing {
    pub fn of(node: &OperatorExec) -> Option<Self> {
        let Role::Operator(operator) = &node.role else { return None };
        let operator: &dyn Any = &**operator;
        let over =
            |stream_time, rule| if stream_time == StreamTime::Rows { rule } else { Rule::Rollup };
        let sides = |join: &Join| join.sides.iter().map(|side| side.keys.clone()).collect();
        let (rule, keys, grace_ms) = if let Some(op) = operator.downcast_ref::<WindowAggregate>() {
            let rule = over(op.stream_time, Rule::Windows(op.windows.clone()));
            (rule, vec![op.grouping.keys.clone()], op.grace_ms)
        } else if let Some(op) = operator.downcast_ref::<SessionAggregate>() {
            let rule = Rule::Sessions { gap_ms: op.gap_ms, retention_ms: op.retention_ms };
            (over(op.stream_time, rule), vec![op.grouping.keys.clone()], op.grace_ms)
        } else if let Some(op) = operator.downcast_ref::<IntervalJoin>() {
            let rule = Rule::Interval { before_ms: op.before_ms, after_ms: op.after_ms };
            (rule, sides(&op.join), op.grace_ms)
        } else {
            let op = operator.downcast_ref::<TemporalJoin>()?;
            (Rule::AsOf { is_outer: op.join.kind != JoinKind::Inner }, sides(&op.join), op.grace_ms)
        };
        Some(Self { rule, keys, grace_ms })
    }

    pub fn is_join(&self) -> bool {
        self.keys.len() > 1
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Windows(ref windows) => windows.fmt(f),
            Self::Sessions { gap_ms, .. } => write!(f, "session {}", Millis(gap_ms)),
            Self::Rollup => f.write_str("windows over windows"),
            Self::Interval { before_ms, after_ms } => {
                write!(f, "within ({}, {})", Millis(before_ms), Millis(after_ms))
            }
            Self::AsOf { .. } => f.write_str("as of ROWTIME"),
        }
    }
}

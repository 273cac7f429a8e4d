//! Which kind of join two inputs get, and what each kind demands of them.

use std::collections::HashSet;

use itertools::Itertools;

use super::join_keys::Equality;
use super::{Key, Planner};
use crate::operators::{JoinKind, Padding};
use crate::plan::logical::{Column, Method, Rows};
use crate::record::WindowKind;
use crate::sql::ast::{Expr, ExprKind, JoinClause, JoinTiming, JoinType};
use crate::sql::{SqlError, SqlResult};
use crate::time::DEFAULT_GRACE_MS;

/// One input of a join.
pub(super) struct Side {
    pub rows: Rows,
    pub keys: Vec<Key>,
    /// Its topic's, if the script states them.
    pub partitions: Option<u32>,
}

impl Planner<'_, '_> {
    pub(super) fn method(
        &mut self,
        left: &Side,
        right: &Side,
        equalities: &[Equality],
        clause: &JoinClause,
    ) -> SqlResult<Method> {
        let refuse =
            |message: &str, help: &str| Err(SqlError::new(message, clause.span).with_help(help));
        let grace_ms =
            self.context.options.grace_ms.or(clause.grace_ms).unwrap_or(DEFAULT_GRACE_MS);
        let keeps_right = matches!(clause.kind, JoinType::Right | JoinType::Full);
        match (left.rows.is_table(), right.rows.is_table(), &clause.timing) {
            (false, false, Some(JoinTiming::Within { before_ms, after_ms })) => {
                let padding =
                    if clause.grace_ms.is_some() { Padding::AtClose } else { Padding::Eager };
                Ok(Method::Interval {
                    before_ms: *before_ms,
                    after_ms: *after_ms,
                    grace_ms,
                    padding,
                })
            }
            (false, false, _) => refuse(
                "a join of two streams needs a WITHIN clause",
                "say how far apart matching rows may be, as in JOIN b WITHIN 1 HOUR ON …",
            ),
            (true, false, _) => {
                refuse("a table cannot be joined to a stream", "put the stream first")
            }
            (_, true, Some(JoinTiming::Within { .. })) => refuse(
                "WITHIN is only for a join of two streams",
                "remove it, or use FOR SYSTEM_TIME AS OF to see the table as it was",
            ),
            (false, true, _) if keeps_right => {
                refuse("a stream-table join cannot be RIGHT or FULL", "use JOIN or LEFT JOIN")
            }
            (false, true, None) => Ok(Method::StreamTable),
            (false, true, Some(JoinTiming::AsOf(time))) => {
                self.check_as_of(time)?;
                self.context.beyond("there is no FOR SYSTEM_TIME AS OF", clause.span);
                Ok(Method::Temporal { grace_ms })
            }
            (true, true, Some(JoinTiming::AsOf(_))) => {
                refuse("FOR SYSTEM_TIME AS OF needs a stream on the left", "remove it")
            }
            (true, true, None) if left.is_keyed_by(equalities) => Ok(Method::Table),
            (true, true, None) if keeps_right => refuse(
                "a foreign-key join cannot be RIGHT or FULL",
                "use JOIN or LEFT JOIN, or join on both primary keys",
            ),
            (true, true, None) => {
                if self.sources.all.len() > 2 {
                    self.context.beyond("a foreign-key join must be the first join", clause.span);
                }
                Ok(Method::ForeignKey { primary_key: left.rows.identity() })
            }
        }
    }

    /// ksqlDB joins partition by partition, and cannot move windowed rows between them.
    pub(super) fn note_repartitioning(
        &mut self,
        [left, right]: [&Side; 2],
        equalities: &[Equality],
        method: &Method,
        clause: &JoinClause,
    ) {
        let differ =
            left.partitions.zip(right.partitions).is_some_and(|(left, right)| left != right);
        if differ && !matches!(method, Method::ForeignKey { .. }) {
            self.context.beyond("joined sources need the same number of PARTITIONS", clause.span);
        }
        let is_right_key =
            |on: &Equality| right.keys.iter().any(|key| key.forms.contains(&on.forms[1]));
        let on_keys = left.is_keyed_by(equalities) && equalities.iter().all(is_right_key);
        if let Some((left, right)) = left.rows.window.as_ref().zip(right.rows.window.as_ref())
            && (!on_keys || left.kind != right.kind)
        {
            self.context.beyond(
                "windowed sources join only on their keys, in windows of one size",
                clause.span,
            );
        }
    }

    fn check_as_of(&self, time: &Expr) -> SqlResult<()> {
        if let ExprKind::Column { source, name } = &time.kind {
            let (source, column) = self.sources.resolve(source.as_ref(), name)?;
            let table = self.sources.all.last().map(|table| &table.qualifier);
            if column.name == "ROWTIME" && source.map(|source| &source.qualifier) != table {
                return Ok(());
            }
        }
        Err(SqlError::new("AS OF takes the stream's ROWTIME", time.span)
            .with_help("to use another column, declare it with WITH (TIMESTAMP='…')"))
    }
}

impl Side {
    /// The column of this left side's key that `equality` compares, if it compares one.
    pub fn key_of(&self, equality: &Equality) -> Option<&Key> {
        self.keys.iter().find(|key| key.forms.contains(&equality.forms[0]))
    }

    fn is_keyed_by(&self, equalities: &[Equality]) -> bool {
        let compared = equalities.iter().map(|equality| Some(self.key_of(equality)?.column.id));
        let compared: Option<HashSet<_>> = compared.collect();
        equalities.len() == self.keys.len()
            && compared.is_some_and(|ids| ids.len() == self.keys.len())
    }

    /// The key that `equality` gives the result. After a FULL join neither operand stands for it.
    pub fn key_after(&self, equality: &Equality, column: &Column, kind: JoinKind) -> Key {
        let inherited = self.key_of(equality).into_iter().flat_map(|key| &key.forms);
        let forms = inherited.chain(&equality.forms).filter(|_| kind != JoinKind::Full);
        Key { column: column.clone(), forms: forms.cloned().collect() }
    }
}

/// One equality for each column of `table`'s key. The rest go to `others`.
pub(super) fn on_primary_key<'q>(
    mut equalities: Vec<Equality<'q>>,
    table: &Side,
    others: &mut Vec<&'q Expr>,
    clause: &JoinClause,
) -> SqlResult<Vec<Equality<'q>>> {
    let mut chosen = Vec::new();
    for key in &table.keys {
        let Some(index) = equalities.iter().position(|on| key.forms.contains(&on.forms[1])) else {
            let name = clause.right.qualifier();
            let key =
                table.keys.iter().map(|key| format!("{name}.{}", key.column.name)).join(" and ");
            return Err(SqlError::new("a table is joined on its primary key", clause.on.span)
                .with_help(format!("compare {key}, as it stands, with the other side")));
        };
        chosen.push(equalities.remove(index));
    }
    others.extend(equalities.iter().map(|equality| equality.written));
    Ok(chosen)
}

/// How many window bounds must be equal too: streams of time windows compare only the start.
pub(super) fn matching_bounds(left: &Rows, right: &Rows, clause: &JoinClause) -> SqlResult<usize> {
    use WindowKind::{Session, Time};
    let message = match [left, right].map(|rows| rows.window.as_ref().map(|window| window.kind)) {
        [None, None] => return Ok(0),
        [Some(Time { .. }), Some(Time { .. })] if !right.is_table() => return Ok(1),
        [Some(Time { .. }), Some(Time { .. })] | [Some(Session), Some(Session)] => return Ok(2),
        [Some(_), Some(_)] => "session windows can be joined only to session windows",
        _ => "a windowed source can be joined only to a windowed source",
    };
    Err(SqlError::new(message, clause.span).with_help("the window is part of a row's key"))
}

//! SELECT.

use super::{Parser, advice};
use crate::sql::ast::{
    Expr, Ident, JoinClause, JoinTiming, JoinType, Query, Refinement, Relation, SelectItem,
};
use crate::sql::lexer::TokenKind;
use crate::sql::{SqlError, SqlResult};

/// The most joins in one query.
const MAX_JOINS: usize = 64;

const JOINS: [(&str, JoinType); 9] = [
    ("JOIN", JoinType::Inner),
    ("INNER JOIN", JoinType::Inner),
    ("LEFT JOIN", JoinType::Left),
    ("LEFT OUTER JOIN", JoinType::Left),
    ("RIGHT JOIN", JoinType::Right),
    ("RIGHT OUTER JOIN", JoinType::Right),
    ("FULL JOIN", JoinType::Full),
    ("FULL OUTER JOIN", JoinType::Full),
    ("OUTER JOIN", JoinType::Full),
];

impl Parser<'_> {
    pub(super) fn query(&mut self) -> SqlResult<Box<Query>> {
        let start = self.peek().span;
        self.expect("SELECT")?;
        let select = self.list(Self::select_item)?;
        self.expect("FROM")?;
        let from = self.relation()?;
        let joins = self.joins()?;
        let window = self.clause("WINDOW", Self::window)?;
        let filter = self.clause("WHERE", Self::expression)?;
        let group_by = self.clause("GROUP BY", Self::keys)?.unwrap_or_default();
        let partition_by = self.clause("PARTITION BY", Self::keys)?.unwrap_or_default();
        let having = self.clause("HAVING", Self::expression)?;
        let at = self.peek().span;
        let emit = self.clause("EMIT", Self::refinement)?.map(|emit| (emit, self.since(at)));
        let at = self.peek().span;
        let limit = self.clause("LIMIT", |parser| parser.count("a number of rows"))?;
        let (limit, span) = (limit.map(|rows| (rows, self.since(at))), self.since(start));
        Ok(Box::new(Query {
            select,
            from,
            joins,
            window,
            filter,
            group_by,
            partition_by,
            having,
            emit,
            limit,
            span,
        }))
    }

    fn select_item(&mut self) -> SqlResult<SelectItem> {
        let start = self.peek().span;
        if self.eat("*") {
            return Ok(SelectItem::Columns { source: None, span: start });
        } else if (self.syntax(1), self.syntax(2)) == (".", "*") {
            let source = Some(self.name("a stream or table")?);
            self.expect(". *")?;
            return Ok(SelectItem::Columns { source, span: self.since(start) });
        }
        let expr = self.expression()?;
        if self.eat("-> *") {
            return Ok(SelectItem::Fields(expr));
        }
        let ends_item = matches!(self.syntax(1), "," | "FROM");
        Ok(SelectItem::Expr { expr, alias: self.alias(ends_item)? })
    }

    /// Without AS, a word is an alias only where it is `plausible`, so that a misspelt keyword is
    /// reported as itself.
    fn alias(&mut self, plausible: bool) -> SqlResult<Option<Ident>> {
        if self.eat("AS") || (plausible && self.at_name()) {
            return self.name("an alias").map(Some);
        }
        Ok(None)
    }

    fn relation(&mut self) -> SqlResult<Relation> {
        if self.at("( SELECT") {
            self.advance();
        }
        let name = self.name("a stream or table")?;
        let starts_clause = matches!(self.syntax(0), "WINDOW" | "WITHIN" | "EMIT" | "OUTER")
            || matches!(self.syntax(1), "BY" | "SYSTEM_TIME" | "CHANGES" | "FINAL")
            || matches!(self.syntax(1), "TUMBLING" | "HOPPING" | "SESSION")
            || advice(self.syntax(0)).is_some();
        Ok(Relation { name, alias: self.alias(!starts_clause)? })
    }

    fn joins(&mut self) -> SqlResult<Vec<JoinClause>> {
        let mut joins = Vec::new();
        loop {
            let start = self.peek().span;
            let Some(&(_, kind)) = JOINS.iter().find(|(phrase, _)| self.eat(phrase)) else {
                return Ok(joins);
            };
            if joins.len() == MAX_JOINS {
                return Err(SqlError::new(format!("a query may have {MAX_JOINS} joins"), start));
            }
            let mut right = self.relation()?;
            let mut timing = self.clause("WITHIN", Self::within)?;
            if timing.is_none() && self.eat("FOR SYSTEM_TIME AS OF") {
                timing = Some(JoinTiming::AsOf(self.value()?));
                if right.alias.is_none() {
                    right.alias = self.alias(!self.at("GRACE"))?;
                }
            }
            let grace_ms =
                if timing.is_some() { self.clause("GRACE PERIOD", Self::duration)? } else { None };
            let span = self.since(start);
            self.expect("ON")?;
            joins.push(JoinClause { kind, right, timing, grace_ms, on: self.expression()?, span });
        }
    }

    fn within(&mut self) -> SqlResult<JoinTiming> {
        let uneven = self.eat("(");
        let before_ms = self.duration()?;
        let mut after_ms = before_ms;
        if uneven {
            self.expect(",")?;
            after_ms = self.duration()?;
            self.expect(")")?;
        }
        Ok(JoinTiming::Within { before_ms, after_ms })
    }

    /// The list after GROUP BY or PARTITION BY, which may be in parentheses.
    fn keys(&mut self) -> SqlResult<Vec<Expr>> {
        if !self.at_parenthesized_list() {
            return self.list(Self::value);
        }
        self.advance();
        let keys = self.list(Self::value)?;
        self.expect(")").map(|()| keys)
    }

    /// Tells `(a, b)` from `(a + b) * 2`.
    fn at_parenthesized_list(&self) -> bool {
        let mut open = 0;
        for distance in 0.. {
            match self.syntax(distance) {
                "(" | "[" => open += 1,
                ")" | "]" => open -= 1,
                "," if open == 1 => return true,
                _ => {}
            }
            if open <= 0 || self.ahead(distance).kind == TokenKind::End {
                break;
            }
        }
        false
    }

    fn refinement(&mut self) -> SqlResult<Refinement> {
        if self.eat("CHANGES") {
            Ok(Refinement::Changes)
        } else if self.eat("FINAL") {
            Ok(Refinement::Final)
        } else {
            Err(self.expected("CHANGES or FINAL"))
        }
    }
}

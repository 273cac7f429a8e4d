//! Expressions, by precedence climbing.
//!
//! The functions on the recursive path are kept small, because an unoptimised build gives each a
//! stack frame with room for all of its branches.

use std::collections::HashSet;

use itertools::Itertools;

use super::Parser;
use super::window::interval_unit;
use crate::sql::ast::{Arithmetic, Comparison, Expr, ExprKind, Ident, Literal};
use crate::sql::lexer::TokenKind;
use crate::sql::{SqlError, SqlResult};

/// From the loosest to the tightest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Any,
    Or,
    And,
    Not,
    Predicate,
    Concat,
    Sum,
    Product,
    Sign,
    Access,
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> SqlResult<Expr> {
        self.tighter_than(Precedence::Any)
    }

    /// An expression with no comparison, AND or OR outside parentheses.
    pub(super) fn value(&mut self) -> SqlResult<Expr> {
        self.tighter_than(Precedence::Predicate)
    }

    fn tighter_than(&mut self, floor: Precedence) -> SqlResult<Expr> {
        self.depth += 1;
        self.check_depth(self.depth)?;
        let tallest_sibling = std::mem::take(&mut self.height);
        let start = self.peek().span;
        let mut kind = self.operand();
        loop {
            let expr = Expr { kind: kind?, span: self.since(start) };
            self.height += 1;
            self.check_depth(self.height)?;
            kind = match self.next_operator() {
                next if next <= floor => {
                    self.height = self.height.max(tallest_sibling);
                    self.depth -= 1;
                    return Ok(expr);
                }
                Precedence::Access => self.access(expr.into()),
                Precedence::Predicate => self.predicate(expr),
                next @ (Precedence::Sum | Precedence::Product) => self.arithmetic(expr, next),
                next => self.chain(expr, next),
            };
        }
    }

    fn next_operator(&self) -> Precedence {
        match self.syntax(0) {
            "OR" => Precedence::Or,
            "AND" => Precedence::And,
            "=" | "<>" | "!=" | "<" | "<=" | ">" | ">=" => Precedence::Predicate,
            "IS" | "NOT" | "BETWEEN" | "IN" | "LIKE" => Precedence::Predicate,
            "||" => Precedence::Concat,
            "+" | "-" => Precedence::Sum,
            "*" | "/" | "%" => Precedence::Product,
            "[" => Precedence::Access,
            "->" if self.syntax(1) != "*" => Precedence::Access,
            _ => Precedence::Any,
        }
    }

    /// AND, OR or `||`, with all its terms side by side.
    fn chain(&mut self, first: Expr, operator: Precedence) -> SqlResult<ExprKind> {
        let span = self.peek().span;
        let mut terms = vec![first];
        while self.next_operator() == operator {
            self.advance();
            terms.push(self.tighter_than(operator)?);
        }
        Ok(match operator {
            Precedence::Or => ExprKind::Or(terms),
            Precedence::And => ExprKind::And(terms),
            _ => {
                let name = Ident { name: "CONCAT".into(), quoted: false, span };
                ExprKind::Call { name, arguments: terms }
            }
        })
    }

    fn arithmetic(&mut self, left: Expr, precedence: Precedence) -> SqlResult<ExprKind> {
        let operator = match self.advance().text.as_str() {
            "+" => Arithmetic::Add,
            "-" => Arithmetic::Subtract,
            "*" => Arithmetic::Multiply,
            "/" => Arithmetic::Divide,
            _ => Arithmetic::Modulo,
        };
        let right = self.tighter_than(precedence)?.into();
        Ok(ExprKind::Arithmetic { left: left.into(), operator, right })
    }

    fn access(&mut self, base: Box<Expr>) -> SqlResult<ExprKind> {
        if self.advance().text == "->" {
            return Ok(ExprKind::Field { base, name: self.any_name("a field name")? });
        }
        let index = self.expression()?.into();
        self.expect("]")?;
        Ok(ExprKind::Subscript { base, index })
    }

    fn predicate(&mut self, left: Expr) -> SqlResult<ExprKind> {
        let comparisons = [
            ("=", Comparison::Equal),
            ("<>", Comparison::NotEqual),
            ("!=", Comparison::NotEqual),
            ("<", Comparison::Less),
            ("<=", Comparison::LessOrEqual),
            (">", Comparison::Greater),
            (">=", Comparison::GreaterOrEqual),
            ("IS DISTINCT FROM", Comparison::DistinctFrom),
            ("IS NOT DISTINCT FROM", Comparison::NotDistinctFrom),
        ];
        let (start, value) = (left.span, Box::new(left));
        if let Some(&(_, operator)) = comparisons.iter().find(|(symbol, _)| self.eat(symbol)) {
            return Ok(ExprKind::Comparison { left: value, operator, right: self.value()?.into() });
        }
        let (is, negated) = (self.eat("IS"), self.eat("NOT"));
        let kind = if is {
            self.expect("NULL").map(|()| ExprKind::IsNull(value))
        } else if self.eat("BETWEEN") {
            self.between(value)
        } else if self.eat("IN") {
            self.in_list(value)
        } else {
            self.like(value)
        }?;
        Ok(if negated {
            ExprKind::Not(Expr { kind, span: self.since(start) }.into())
        } else {
            kind
        })
    }

    fn between(&mut self, value: Box<Expr>) -> SqlResult<ExprKind> {
        let low = self.value()?.into();
        self.expect("AND")?;
        Ok(ExprKind::Between { value, low, high: self.value()?.into() })
    }

    fn in_list(&mut self, value: Box<Expr>) -> SqlResult<ExprKind> {
        self.expect("(")?;
        let list = self.list(Self::expression)?;
        self.expect(")")?;
        Ok(ExprKind::In { value, list })
    }

    fn like(&mut self, value: Box<Expr>) -> SqlResult<ExprKind> {
        if !self.eat("LIKE") {
            return Err(self.expected("BETWEEN, IN or LIKE"));
        }
        let pattern = self.value()?.into();
        let escape = self.clause("ESCAPE", |parser| {
            let span = parser.peek().span;
            let escape = parser.string("a character")?.chars().exactly_one().ok();
            escape.ok_or_else(|| SqlError::new("ESCAPE takes one character", span))
        })?;
        Ok(ExprKind::Like { value, pattern, escape })
    }

    fn operand(&mut self) -> SqlResult<ExprKind> {
        let read = match (self.syntax(0), self.syntax(1)) {
            ("-", _) if self.ahead(1).kind == TokenKind::Number => Self::constant,
            ("-" | "+" | "NOT", _) => Self::prefixed,
            ("(", _) => Self::parenthesized,
            ("CASE", _) => Self::case,
            ("CAST", _) => Self::cast,
            ("ARRAY", "[") => Self::array,
            ("MAP", "(") => Self::map,
            ("STRUCT", "(") => Self::structure,
            (_, "(") if self.at_name() => Self::call,
            _ if self.at_name() => Self::column,
            _ => Self::constant,
        };
        read(self)
    }

    fn prefixed(&mut self) -> SqlResult<ExprKind> {
        let operator = self.advance().text;
        let floor = if operator == "NOT" { Precedence::Not } else { Precedence::Sign };
        let operand = self.tighter_than(floor)?;
        Ok(match operator.as_str() {
            "NOT" => ExprKind::Not(operand.into()),
            "-" => ExprKind::Negate(operand.into()),
            _ => operand.kind,
        })
    }

    fn parenthesized(&mut self) -> SqlResult<ExprKind> {
        self.advance();
        let inner = self.expression()?;
        self.expect(")").map(|()| inner.kind)
    }

    fn constant(&mut self) -> SqlResult<ExprKind> {
        self.literal("an expression").map(ExprKind::Literal)
    }

    pub(super) fn literal(&mut self, what: &str) -> SqlResult<Literal> {
        let start = self.peek().span;
        let sign = if self.eat("-") { "-" } else { "" };
        let literal = match (self.peek().kind, self.syntax(0)) {
            (TokenKind::Number, _) => number(format!("{sign}{}", self.peek().text))
                .map_err(|message| SqlError::new(message, start.to(self.peek().span)))?,
            _ if !sign.is_empty() => return Err(self.expected("a number")),
            (TokenKind::String, _) => Literal::String(self.peek().text.clone()),
            (_, "NULL") => Literal::Null,
            (_, word @ ("TRUE" | "FALSE")) => Literal::Boolean(word == "TRUE"),
            _ => return Err(self.expected(what)),
        };
        self.advance();
        Ok(literal)
    }

    fn column(&mut self) -> SqlResult<ExprKind> {
        if self.ahead(1).kind == TokenKind::String {
            return self.typed_string();
        }
        let name = self.name("a column")?;
        Ok(match self.clause(".", |parser| parser.any_name("a column name"))? {
            Some(column) => ExprKind::Column { source: Some(name), name: column },
            None => ExprKind::Column { source: None, name },
        })
    }

    /// Such as `TIMESTAMP '2024-03-10T00:00:00'`.
    fn typed_string(&mut self) -> SqlResult<ExprKind> {
        let to = self.data_type()?;
        let span = self.peek().span;
        Ok(ExprKind::Cast { value: Expr { kind: self.constant()?, span }.into(), to })
    }

    fn case(&mut self) -> SqlResult<ExprKind> {
        self.advance();
        let operand = if self.at("WHEN") { None } else { Some(self.expression()?.into()) };
        let mut branches = Vec::new();
        while branches.is_empty() || self.at("WHEN") {
            self.expect("WHEN")?;
            branches.push(self.pair("THEN")?);
        }
        let otherwise = self.clause("ELSE", Self::expression)?.map(Box::new);
        self.expect("END").map(|()| ExprKind::Case { operand, branches, otherwise })
    }

    fn pair(&mut self, separator: &'static str) -> SqlResult<(Expr, Expr)> {
        let first = self.expression()?;
        self.expect(separator)?;
        Ok((first, self.expression()?))
    }

    fn cast(&mut self) -> SqlResult<ExprKind> {
        self.expect("CAST (")?;
        let value = self.expression()?.into();
        self.expect("AS")?;
        let to = self.data_type()?;
        self.expect(")").map(|()| ExprKind::Cast { value, to })
    }

    fn array(&mut self) -> SqlResult<ExprKind> {
        self.expect("ARRAY [")?;
        self.list_until("]", Self::expression).map(ExprKind::Array)
    }

    fn map(&mut self) -> SqlResult<ExprKind> {
        self.expect("MAP (")?;
        self.list_until(")", |parser| parser.pair(":=")).map(ExprKind::Map)
    }

    fn structure(&mut self) -> SqlResult<ExprKind> {
        self.expect("STRUCT (")?;
        let fields = self.list_until(")", |parser| {
            let name = parser.any_name("a field name")?;
            parser.expect(":=")?;
            Ok((name, parser.expression()?))
        })?;
        check_distinct("field", fields.iter().map(|(name, _)| name))?;
        Ok(ExprKind::Struct(fields))
    }

    fn call(&mut self) -> SqlResult<ExprKind> {
        let mut name = self.name("a function")?;
        (name.name, name.quoted) = (name.name.to_uppercase(), false);
        self.expect("(")?;
        if self.eat("* )") {
            return Ok(ExprKind::Call { name, arguments: Vec::new() });
        }
        // Anywhere else, DAY or SECONDS may well be a column.
        let takes_unit = name.name.ends_with("ADD") || name.name.ends_with("SUB");
        let unit = interval_unit(self.syntax(0)).filter(|_| takes_unit && self.syntax(1) == ",");
        let mut arguments = self.list_until(")", Self::argument)?;
        if let Some((unit, first)) = unit.zip(arguments.first_mut()) {
            first.kind = ExprKind::IntervalUnit(unit);
        }
        Ok(ExprKind::Call { name, arguments })
    }

    fn argument(&mut self) -> SqlResult<Expr> {
        let mut last_parameter = 0;
        if self.at("(") {
            last_parameter = 2;
            while self.syntax(last_parameter) == "," {
                last_parameter += 2;
            }
        }
        let is_lambda = self.syntax(last_parameter + 1) == "=>";
        if is_lambda { self.lambda() } else { self.expression() }
    }

    fn lambda(&mut self) -> SqlResult<Expr> {
        let start = self.peek().span;
        let parameter = |parser: &mut Self| parser.name("a parameter name");
        let parameters =
            if self.eat("(") { self.list_until(")", parameter)? } else { vec![parameter(self)?] };
        check_distinct("parameter", &parameters)?;
        self.expect("=>")?;
        let body = self.expression()?.into();
        Ok(Expr { kind: ExprKind::Lambda { parameters, body }, span: self.since(start) })
    }
}

fn number(text: String) -> Result<Literal, &'static str> {
    // A variable may have brought a sign of its own.
    let text = text.strip_prefix("--").map(String::from).unwrap_or(text);
    if text.contains(['e', 'E']) {
        let value = text.parse().ok().filter(|value: &f64| value.is_finite());
        value.map(Literal::Double).ok_or("this number is too large for a DOUBLE")
    } else if text.contains('.') {
        Ok(Literal::Decimal(text))
    } else {
        let too_large = "this number is too large for a BIGINT; with `.0` it is a DECIMAL";
        text.parse().map(Literal::Integer).map_err(|_| too_large)
    }
}

pub(super) fn check_distinct<'a>(
    what: &str,
    names: impl IntoIterator<Item = &'a Ident>,
) -> SqlResult<()> {
    let mut seen = HashSet::new();
    match names.into_iter().find(|name| !seen.insert(&name.name)) {
        Some(name) => Err(SqlError::new(format!("the {what} {name} appears twice"), name.span)),
        None => Ok(()),
    }
}

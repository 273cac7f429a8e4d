//! Comparisons, AND, OR, NOT, IN, BETWEEN, LIKE and CASE.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use rowtime_udfs::java::parse_timestamp;
use rowtime_udfs::operators::{self, Comparison};
use rowtime_udfs::types::{common_type, sql_name};

use super::{Binder, at, coercion, described};
use crate::expression::{Connective, Expression};
use crate::sql::ast::{self, Expr, ExprKind, Literal};
use crate::sql::{SqlError, SqlResult};

/// Up to this many constants, comparing whole arrays with each is taken to beat hashing each row.
const SHORT_IN_LIST: usize = 4;

/// An expression as written and as bound.
type Operand<'a> = (&'a Expr, Expression);

impl Binder<'_> {
    pub(super) fn comparison(
        &mut self,
        left: &Expr,
        operator: ast::Comparison,
        right: &Expr,
    ) -> SqlResult<Expression> {
        let operator = match operator {
            ast::Comparison::Equal => Comparison::Equal,
            ast::Comparison::NotEqual => Comparison::NotEqual,
            ast::Comparison::Less => Comparison::Less,
            ast::Comparison::LessOrEqual => Comparison::LessOrEqual,
            ast::Comparison::Greater => Comparison::Greater,
            ast::Comparison::GreaterOrEqual => Comparison::GreaterOrEqual,
            ast::Comparison::DistinctFrom => Comparison::DistinctFrom,
            ast::Comparison::NotDistinctFrom => Comparison::NotDistinctFrom,
        };
        compare(self.operand(left)?, operator, self.operand(right)?)
    }

    pub(super) fn logic(
        &mut self,
        connective: Connective,
        terms: &[Expr],
    ) -> SqlResult<Expression> {
        let word = if connective == Connective::And { "AND" } else { "OR" };
        let terms = terms.iter().map(|term| self.condition(term, word)).try_collect()?;
        Ok(Expression::logic(connective, terms))
    }

    pub(super) fn not(&mut self, value: &Expr) -> SqlResult<Expression> {
        let bound = self.condition(value, "NOT")?;
        Expression::slight_call("NOT", operators::not(), vec![bound]).map_err(at(value.span))
    }

    pub(super) fn is_null(&mut self, value: &Expr) -> SqlResult<Expression> {
        let bound = self.bind(value)?;
        let call = operators::is_null(bound.data_type());
        Expression::slight_call("IS NULL", call, vec![bound]).map_err(at(value.span))
    }

    pub(super) fn between(
        &mut self,
        value: &Expr,
        low: &Expr,
        high: &Expr,
    ) -> SqlResult<Expression> {
        let (bound, low, high) = (self.bind(value)?, self.operand(low)?, self.operand(high)?);
        bound.shared(self.new_variable(), |bound| {
            let above = compare((value, bound.clone()), Comparison::GreaterOrEqual, low)?;
            let below = compare((value, bound), Comparison::LessOrEqual, high)?;
            Ok(Expression::logic(Connective::And, vec![above, below]))
        })
    }

    pub(super) fn in_list(&mut self, value: &Expr, list: &[Expr]) -> SqlResult<Expression> {
        let mut members = vec![self.operand(value)?];
        for member in list {
            members.push((member, as_time(self.operand(member)?, &members[0])?));
        }
        let (data_type, mut members) = coercion::unify(members)?;
        let bound = members.remove(0);
        members.retain(|member| !member.as_constant().is_some_and(ScalarValue::is_null));
        bound.shared(self.new_variable(), |bound| {
            let constants = members.iter().filter_map(Expression::as_constant).collect_vec();
            let mut terms = Vec::new();
            if constants.len() > SHORT_IN_LIST {
                let call = operators::in_set(&data_type, &constants).map_err(at(value.span))?;
                terms.push(
                    Expression::call("IN", call, vec![bound.clone()]).map_err(at(value.span))?,
                );
                members.retain(|member| member.as_constant().is_none());
            }
            for member in members {
                terms.push(compare((value, bound.clone()), Comparison::Equal, (value, member))?);
            }
            Ok(Expression::logic(Connective::Or, terms))
        })
    }

    pub(super) fn like(
        &mut self,
        value: &Expr,
        pattern: &Expr,
        escape: Option<char>,
    ) -> SqlResult<Expression> {
        let mut text = |expr| of_type(self.bind(expr)?, expr, &DataType::Utf8, "LIKE");
        let arguments = vec![text(value)?, text(pattern)?];
        Expression::call("LIKE", operators::like(escape), arguments).map_err(at(pattern.span))
    }

    pub(super) fn case(
        &mut self,
        operand: Option<&Expr>,
        branches: &[(Expr, Expr)],
        otherwise: Option<&Expr>,
    ) -> SqlResult<Expression> {
        let Some(operand) = operand else { return self.branches(None, branches, otherwise) };
        self.bind(operand)?.shared(self.new_variable(), |bound| {
            self.branches(Some((operand, bound)), branches, otherwise)
        })
    }

    fn branches(
        &mut self,
        operand: Option<Operand>,
        branches: &[(Expr, Expr)],
        otherwise: Option<&Expr>,
    ) -> SqlResult<Expression> {
        let (mut conditions, mut results) = (Vec::new(), Vec::new());
        for (when, then) in branches {
            conditions.push(match &operand {
                Some(operand) => compare(operand.clone(), Comparison::Equal, self.operand(when)?)?,
                None => self.condition(when, "WHEN")?,
            });
            results.push(self.operand(then)?);
        }
        results.extend(otherwise.map(|otherwise| self.operand(otherwise)).transpose()?);
        let common = results.iter().try_fold(DataType::Null, |common, (expr, result)| {
            common_type(&common, result.data_type()).ok_or_else(|| {
                let (result, common) = (described(expr, result), sql_name(&common));
                let message = format!("this CASE gives {common}, so it cannot also give {result}");
                SqlError::new(message, expr.span).with_help("CAST its results to one type")
            })
        })?;
        let results =
            results.into_iter().map(|(expr, each)| each.cast(&common).map_err(at(expr.span)));
        let mut results: Vec<_> = results.try_collect()?;
        let otherwise = results.split_off(conditions.len()).pop();
        let branches = conditions.into_iter().zip(results).collect();
        Ok(Expression::case(branches, otherwise.unwrap_or_else(|| Expression::null(&common))))
    }

    fn operand<'e>(&mut self, expr: &'e Expr) -> SqlResult<Operand<'e>> {
        Ok((expr, self.bind(expr)?))
    }

    fn condition(&mut self, expr: &Expr, place: &str) -> SqlResult<Expression> {
        boolean(self.bind(expr)?, expr, place)
    }
}

pub(super) fn boolean(bound: Expression, expr: &Expr, place: &str) -> SqlResult<Expression> {
    of_type(bound, expr, &DataType::Boolean, place)
}

fn of_type(
    bound: Expression,
    expr: &Expr,
    wanted: &DataType,
    place: &str,
) -> SqlResult<Expression> {
    if bound.data_type() != wanted && !bound.data_type().is_null() {
        let message =
            format!("{place} needs a {}, not {}", sql_name(wanted), described(expr, &bound));
        return Err(SqlError::new(message, expr.span));
    }
    bound.cast(wanted).map_err(at(expr.span))
}

fn compare(left: Operand, operator: Comparison, right: Operand) -> SqlResult<Expression> {
    let (span, symbol) = (left.0.span.to(right.0.span), operator.symbol());
    let is_null = |(expr, _): &Operand| expr.kind == ExprKind::Literal(Literal::Null);
    if !operator.sees_nulls() && (is_null(&left) || is_null(&right)) {
        return Err(SqlError::new("a comparison with NULL is never true", span)
            .with_help("use IS NULL or IS NOT NULL"));
    }
    let (a, b) = (as_time(left.clone(), &right)?, as_time(right.clone(), &left)?);
    let call = operator.bind(a.data_type(), b.data_type()).ok_or_else(|| {
        let (a, b) = (described(left.0, &a), described(right.0, &b));
        SqlError::new(format!("cannot compare {a} to {b} with {symbol}"), span)
    })?;
    Expression::slight_call(symbol, call, vec![a, b]).map_err(at(span))
}

/// Reads a string literal that is compared with a time as one. ROWTIME and the window's bounds
/// count as times, though they are BIGINTs.
fn as_time((expr, bound): Operand, (other_expr, other): &Operand) -> SqlResult<Expression> {
    let ExprKind::Literal(Literal::String(text)) = &expr.kind else { return Ok(bound) };
    if other.data_type().is_temporal() {
        return coercion::constant_as(expr, bound, other.data_type());
    }
    let is_pseudocolumn = matches!(&other_expr.kind, ExprKind::Column { name, .. }
        if matches!(name.name.as_str(), "ROWTIME" | "WINDOWSTART" | "WINDOWEND"));
    if !is_pseudocolumn || other.data_type() != &DataType::Int64 {
        return Ok(bound);
    }
    parse_timestamp(text).map(|millis| Expression::literal(millis.into())).ok_or_else(|| {
        SqlError::new(format!("{expr} is not a time"), expr.span)
            .with_help("write it like '2024-03-01T09:30:00.000+01:00'; later parts may be left off")
    })
}

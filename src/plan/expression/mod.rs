//! The binder: an expression's syntax tree to a typed [`Expression`], by ksqlDB's rules.

mod calls;
mod coercion;
mod collections;
mod conditions;
mod lambdas;
mod literals;
mod table_functions;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ScalarUDF;
use rowtime_udfs::operators::{self, Arithmetic, OnNull};
use rowtime_udfs::types::sql_name;

pub(crate) use table_functions::bind_table_call;

use crate::expression::{Connective, Expression, Variable};
use crate::sql::ast::{self, Expr, ExprKind, Ident};
use crate::sql::{Span, SqlError, SqlResult};

/// What the names in an expression mean.
pub(crate) trait Scope {
    /// What `name` or `source.name` stands for: usually an [`Expression::column`].
    fn column(&mut self, source: Option<&Ident>, name: &Ident) -> SqlResult<Expression>;

    /// Sees each subexpression before it is bound, parents first, and may stand in for it. This is
    /// how GROUP BY expressions, aggregates and table functions become columns. A subexpression
    /// that reads a parameter of a lambda around it is not shown.
    fn intercept(&mut self, _expr: &Expr) -> SqlResult<Option<Expression>> {
        Ok(None)
    }

    /// The user's function of this upper-case name. It is asked only for names not built in.
    fn user_function(&self, _name: &str) -> Option<Arc<ScalarUDF>> {
        None
    }
}

/// The scope of an expression that stands alone.
pub(crate) struct NoColumns;

impl Scope for NoColumns {
    fn column(&mut self, _: Option<&Ident>, name: &Ident) -> SqlResult<Expression> {
        Err(SqlError::new(format!("there is no column {} here", name.name), name.span)
            .with_help("text goes in single quotes"))
    }
}

/// Checks `expr` and resolves its names. The literal NULL has the type [`DataType::Null`].
pub(crate) fn bind(expr: &Expr, scope: &mut dyn Scope) -> SqlResult<Expression> {
    let bound = Binder { scope, parameters: Vec::new(), variables: 0 }.bind(expr)?;
    Ok(bound.named(&expr.to_string()))
}

/// Binds the condition of `clause`, such as `WHERE`, which must be a BOOLEAN.
pub(crate) fn bind_condition(
    expr: &Expr,
    clause: &str,
    scope: &mut dyn Scope,
) -> SqlResult<Expression> {
    conditions::boolean(bind(expr, scope)?, expr, clause)
}

struct Binder<'a> {
    scope: &'a mut dyn Scope,
    /// Of the lambdas around the current subexpression, outermost first.
    parameters: Vec<(String, Expression)>,
    variables: usize,
}

impl Binder<'_> {
    fn bind(&mut self, expr: &Expr) -> SqlResult<Expression> {
        let reads_parameter = !self.parameters.is_empty()
            && expr.descendants().any(|inner| self.parameter(inner).is_some());
        if !reads_parameter && let Some(replacement) = self.scope.intercept(expr)? {
            return Ok(replacement);
        }
        let span = expr.span;
        match &expr.kind {
            ExprKind::Literal(literal) => literals::bind(literal, span),
            ExprKind::IntervalUnit(unit) => Ok(Expression::literal(unit_name(*unit))),
            ExprKind::Column { source, name } => match self.parameter(expr) {
                Some(parameter) => Ok(parameter.clone()),
                None => self.scope.column(source.as_ref(), name),
            },
            ExprKind::Negate(value) => self.negate(value, span),
            ExprKind::Arithmetic { left, operator, right } => {
                self.arithmetic(left, *operator, right, span)
            }
            ExprKind::Comparison { left, operator, right } => {
                self.comparison(left, *operator, right)
            }
            ExprKind::And(terms) => self.logic(Connective::And, terms),
            ExprKind::Or(terms) => self.logic(Connective::Or, terms),
            ExprKind::Not(value) => self.not(value),
            ExprKind::IsNull(value) => self.is_null(value),
            ExprKind::Between { value, low, high } => self.between(value, low, high),
            ExprKind::In { value, list } => self.in_list(value, list),
            ExprKind::Like { value, pattern, escape } => self.like(value, pattern, *escape),
            ExprKind::Case { operand, branches, otherwise } => {
                self.case(operand.as_deref(), branches, otherwise.as_deref())
            }
            ExprKind::Cast { value, to } => self.cast(value, to, span),
            ExprKind::Call { name, arguments } => self.call(name, arguments, span),
            ExprKind::Lambda { .. } => {
                Err(SqlError::new("only FILTER, REDUCE and TRANSFORM take a lambda", span))
            }
            ExprKind::Subscript { base, index } => self.subscript(base, index),
            ExprKind::Field { base, name } => self.field(base, name),
            ExprKind::Array(elements) => self.array(elements, span),
            ExprKind::Map(entries) => self.map(entries, span),
            ExprKind::Struct(fields) => self.structure(fields, span),
        }
    }

    /// The lambda parameter that `expr` names. It hides a column of the same name.
    fn parameter(&self, expr: &Expr) -> Option<&Expression> {
        let ExprKind::Column { source: None, name } = &expr.kind else { return None };
        self.parameters.iter().rfind(|(held, _)| *held == name.name).map(|(_, value)| value)
    }

    fn new_variable(&mut self) -> Variable {
        self.variables += 1;
        Variable(self.variables)
    }

    /// Inside a lambda, arithmetic on NULL fails the whole call, as it does in ksqlDB.
    fn on_null(&self) -> OnNull {
        if self.parameters.is_empty() { OnNull::Null } else { OnNull::Fail }
    }

    fn negate(&mut self, value: &Expr, span: Span) -> SqlResult<Expression> {
        let bound = self.bind(value)?;
        let call = operators::negation(bound.data_type(), self.on_null()).ok_or_else(|| {
            SqlError::new(format!("cannot negate {}", described(value, &bound)), span)
        })?;
        Expression::slight_call("-", call, vec![bound]).map_err(at(span))
    }

    fn arithmetic(
        &mut self,
        left: &Expr,
        operator: ast::Arithmetic,
        right: &Expr,
        span: Span,
    ) -> SqlResult<Expression> {
        let operator = match operator {
            ast::Arithmetic::Add => Arithmetic::Add,
            ast::Arithmetic::Subtract => Arithmetic::Subtract,
            ast::Arithmetic::Multiply => Arithmetic::Multiply,
            ast::Arithmetic::Divide => Arithmetic::Divide,
            ast::Arithmetic::Modulo => Arithmetic::Modulo,
        };
        let (a, b, symbol) = (self.bind(left)?, self.bind(right)?, operator.symbol());
        let call =
            operator.bind(a.data_type(), b.data_type(), self.on_null()).map_err(|error| {
                let (a, b) = (described(left, &a), described(right, &b));
                SqlError::new(format!("cannot compute {a} {symbol} {b}"), span)
                    .with_help(error.to_string())
            })?;
        // A division is often guarded by a test of its divisor, and a failure costs a message.
        match operator {
            Arithmetic::Divide | Arithmetic::Modulo => Expression::call(symbol, call, vec![a, b]),
            _ => Expression::slight_call(symbol, call, vec![a, b]),
        }
        .map_err(at(span))
    }

    fn cast(&mut self, value: &Expr, to: &DataType, span: Span) -> SqlResult<Expression> {
        use DataType::{Binary, Boolean, Int32, Int64, Timestamp, Utf8};
        let bound = self.bind(value)?;
        let help = match (bound.data_type(), to) {
            (Int32 | Int64, Timestamp(..)) => Some("FROM_UNIXTIME reads epoch milliseconds"),
            (Timestamp(..), Int64) => Some("UNIX_TIMESTAMP gives epoch milliseconds"),
            (Binary, Utf8) => Some("use FROM_BYTES, which takes an encoding"),
            (Utf8, Binary) => Some("use TO_BYTES, which takes an encoding"),
            (Boolean, _) => Some("use CASE WHEN … THEN 1 ELSE 0 END"),
            _ => None,
        };
        let refused = |error| SqlError { help: help.map(String::from), ..at(span)(error) };
        Ok(bound.cast(to).map_err(refused)?.contained())
    }
}

fn unit_name(unit: ast::IntervalUnit) -> ScalarValue {
    ScalarValue::from(match unit {
        ast::IntervalUnit::Milliseconds => "MILLISECONDS",
        ast::IntervalUnit::Seconds => "SECONDS",
        ast::IntervalUnit::Minutes => "MINUTES",
        ast::IntervalUnit::Hours => "HOURS",
        ast::IntervalUnit::Days => "DAYS",
    })
}

/// Such as `PRICE (DOUBLE)`.
fn described(expr: &Expr, bound: &Expression) -> String {
    format!("{expr} ({})", sql_name(bound.data_type()))
}

/// Gives an error its place in the script.
fn at<E: ToString>(span: Span) -> impl Fn(E) -> SqlError {
    move |error| SqlError::new(error.to_string(), span)
}

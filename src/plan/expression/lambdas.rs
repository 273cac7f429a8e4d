//! The types of FILTER, REDUCE and TRANSFORM.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use itertools::Itertools;
use rowtime_udfs::types::{array, common_type, decimal, element_type, entry_types, map, sql_name};

use super::{Binder, at, conditions, described};
use crate::expression::{Expression, Traversal, Variable};
use crate::sql::ast::{Expr, ExprKind};
use crate::sql::{Span, SqlError, SqlResult};

/// REDUCE may bind its body twice, so the work can double with each level.
const MAX_PARAMETERS_IN_REACH: usize = 24;

/// A lambda's parameters.
type Parameters = [(Variable, DataType)];

impl Binder<'_> {
    pub(super) fn lambda_call(
        &mut self,
        traversal: Traversal,
        arguments: &[Expr],
        span: Span,
    ) -> SqlResult<Expression> {
        let misuse = |message| SqlError::new(message, span).with_help(usage(traversal));
        let name = traversal.name();
        let [first, rest @ ..] = arguments else {
            return Err(misuse(format!("{name} needs arguments")));
        };
        let collection = self.argument(first)?;
        let of = collection.data_type().clone();
        let parts = match (element_type(&of), entry_types(&of)) {
            (Some(element), _) => vec![element],
            (_, Some((key, value))) => vec![key, value],
            _ => {
                let given = described(first, &collection);
                return Err(misuse(format!("{name} needs an ARRAY or a MAP, not {given}")));
            }
        };
        let mut parameters =
            parts.into_iter().map(|part| (self.new_variable(), part.clone())).collect_vec();
        let (operands, data_type) = match (traversal, rest, parameters.len()) {
            (Traversal::Filter, [lambda], _) => {
                let body = self.body(traversal, lambda, &parameters)?;
                (vec![conditions::boolean(body, lambda, name)?], of)
            }
            (Traversal::Transform, [lambda], 1) => {
                let body = self.body(traversal, lambda, &parameters)?;
                let data_type = array(body.data_type().clone());
                (vec![body], data_type)
            }
            (Traversal::Transform, [key, value], 2) => {
                let key = self.body(traversal, key, &parameters)?;
                let value = self.body(traversal, value, &parameters)?;
                let data_type = map(key.data_type().clone(), value.data_type().clone());
                (vec![key, value], data_type)
            }
            (Traversal::Reduce, [initial, lambda], _) => {
                let initial = self.argument(initial)?;
                parameters.insert(0, (self.new_variable(), initial.data_type().clone()));
                let body = self.reducer(lambda, &mut parameters)?;
                let state = body.data_type().clone();
                (vec![initial.cast(&state).map_err(at(span))?, body], state)
            }
            _ => {
                let (count, of) = (arguments.len(), sql_name(&of));
                return Err(misuse(format!("{name} of {of} does not take {count} arguments")));
            }
        };
        let variables = parameters.into_iter().map(|(variable, _)| variable).collect();
        Ok(Expression::lambda(
            traversal,
            variables,
            [vec![collection], operands].concat(),
            data_type,
        ))
    }

    /// REDUCE's body, in the type of the state, which is widened to hold what the body gives.
    fn reducer(&mut self, lambda: &Expr, parameters: &mut Parameters) -> SqlResult<Expression> {
        let mut body = self.body(Traversal::Reduce, lambda, parameters)?;
        let state = widened_state(&parameters[0].1, &body, lambda)?;
        if state != parameters[0].1 {
            parameters[0].1 = state.clone();
            body = self.body(Traversal::Reduce, lambda, parameters)?;
            widened_state(&state, &body, lambda)?;
        }
        body.cast(&state).map_err(at(lambda.span))
    }

    fn body(
        &mut self,
        traversal: Traversal,
        lambda: &Expr,
        parameters: &Parameters,
    ) -> SqlResult<Expression> {
        let (names, body) = match &lambda.kind {
            ExprKind::Lambda { parameters: names, body } if names.len() == parameters.len() => {
                (names, body)
            }
            _ => {
                let (name, count) = (traversal.name(), parameters.len());
                let plural = if count == 1 { "" } else { "s" };
                let message = format!("{name} needs a lambda with {count} parameter{plural} here");
                return Err(SqlError::new(message, lambda.span).with_help(usage(traversal)));
            }
        };
        let outer = self.parameters.len();
        if outer + names.len() > MAX_PARAMETERS_IN_REACH {
            let message =
                format!("nested lambdas may have {MAX_PARAMETERS_IN_REACH} parameters in all");
            return Err(SqlError::new(message, lambda.span));
        }
        for (name, (variable, data_type)) in names.iter().zip(parameters) {
            if self.parameters.iter().any(|(held, _)| *held == name.name) {
                let message = format!("the lambda parameter {} is already in use", name.name);
                return Err(SqlError::new(message, name.span).with_help("give it another name"));
            }
            let value = Expression::variable(*variable, data_type.clone()).named(&name.name);
            self.parameters.push((name.name.clone(), value));
        }
        let body = self.bind(body);
        self.parameters.truncate(outer);
        body
    }
}

/// A DECIMAL sum gains a digit in every round, so a DECIMAL state takes 38 at once.
fn widened_state(state: &DataType, body: &Expression, lambda: &Expr) -> SqlResult<DataType> {
    match common_type(state, body.data_type()) {
        Some(DataType::Decimal128(_, scale)) if state != body.data_type() => {
            Ok(decimal(DECIMAL128_MAX_PRECISION, scale))
        }
        Some(common) => Ok(common),
        None => {
            let (state, result) = (sql_name(state), sql_name(body.data_type()));
            let message = format!("REDUCE starts from {state}, but its lambda gives {result}");
            Err(SqlError::new(message, lambda.span))
        }
    }
}

fn usage(traversal: Traversal) -> String {
    format!("write {}", traversal.entry().syntax.lines().join(" or "))
}

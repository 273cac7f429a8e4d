//! Calls of scalar functions.

use itertools::Itertools;
use rowtime_udfs::lookup;
use rowtime_udfs::types::sql_name;

use super::{Binder, at};
use crate::aggregate;
use crate::expression::{Expression, TableFunction, Traversal};
use crate::sql::ast::{Expr, ExprKind, Ident};
use crate::sql::{Span, SqlError, SqlResult};

impl Binder<'_> {
    pub(super) fn call(
        &mut self,
        name: &Ident,
        arguments: &[Expr],
        span: Span,
    ) -> SqlResult<Expression> {
        if let Some(traversal) = Traversal::named(&name.name) {
            return self.lambda_call(traversal, arguments, span);
        }
        if let Some(function) = lookup(&name.name) {
            let arguments = self.arguments(arguments)?;
            let types = arguments.iter().map(|each| each.data_type().clone()).collect_vec();
            let call = function.bind(&types).map_err(at(span))?;
            return Expression::call(function.name, call, arguments).map_err(at(span));
        }
        let function = self.scope.user_function(&name.name).ok_or_else(|| unknown(name))?;
        let arguments = self.arguments(arguments)?;
        let given = arguments.iter().map(|each| sql_name(each.data_type())).join(", ");
        Expression::user_call(function, arguments).map_err(|error| {
            SqlError::new(format!("function {} does not accept ({given})", name.name), span)
                .with_help(error.to_string())
        })
    }

    /// As in ksqlDB's `SqlToJavaVisitor`, a call or a field that fails as an argument is just NULL.
    /// An operator that fails there takes the call with it.
    pub(super) fn argument(&mut self, expr: &Expr) -> SqlResult<Expression> {
        let bound = self.bind(expr)?;
        let contains = matches!(expr.kind, ExprKind::Call { .. } | ExprKind::Field { .. });
        Ok(if contains { bound.contained() } else { bound })
    }

    fn arguments(&mut self, exprs: &[Expr]) -> SqlResult<Vec<Expression>> {
        exprs.iter().map(|expr| self.argument(expr)).collect()
    }
}

fn unknown(Ident { name, span, .. }: &Ident) -> SqlError {
    if TableFunction::named(name).is_some() {
        return SqlError::new(format!("the table function {name} cannot be used here"), *span)
            .with_help("it belongs in a stream's SELECT list, outside any other table function");
    }
    if aggregate::is_aggregate(name) {
        return SqlError::new(format!("the aggregate {name} cannot be used here"), *span)
            .with_help(
                "it belongs in SELECT or HAVING with a GROUP BY, outside any other aggregate",
            );
    }
    let known = rowtime_udfs::all().map(|function| function.name);
    let known = known.chain(aggregate::all().map(|function| function.name));
    let known = known.chain(Traversal::ALL.map(Traversal::name));
    let known = known.chain(TableFunction::ALL.map(TableFunction::name));
    SqlError::new(format!("unknown function {name}"), *span).suggest(name, known)
}

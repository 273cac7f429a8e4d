//! Calls of EXPLODE and CUBE_EXPLODE.

use arrow::datatypes::DataType;

use super::{Scope, bind, described};
use crate::expression::{TableCall, TableFunction};
use crate::sql::ast::{Expr, ExprKind};
use crate::sql::{SqlError, SqlResult};

/// Binds `expr` if it is a call of a table function. `scope` holds the rows before they multiply.
pub(crate) fn bind_table_call(expr: &Expr, scope: &mut dyn Scope) -> SqlResult<Option<TableCall>> {
    let ExprKind::Call { name, arguments } = &expr.kind else { return Ok(None) };
    let Some(function) = TableFunction::named(&name.name) else { return Ok(None) };
    let [array] = &arguments[..] else {
        return Err(SqlError::new(format!("{} takes one ARRAY", name.name), expr.span));
    };
    let argument = bind(array, scope)?;
    if !matches!(argument.data_type(), DataType::List(_)) {
        let message = format!("{} needs an ARRAY, not {}", name.name, described(array, &argument));
        let is_map = matches!(argument.data_type(), DataType::Map(..));
        let help = is_map.then(|| format!("ENTRIES({array}, true) lists a MAP's entries"));
        return Err(SqlError { help, ..SqlError::new(message, array.span) });
    }
    Ok(Some(TableCall { function, argument, name: expr.to_string() }))
}

//! The types of literals.

use datafusion::common::ScalarValue;
use rowtime_udfs::types::{MAX_PRECISION, decimal};

use super::at;
use crate::expression::Expression;
use crate::sql::ast::Literal;
use crate::sql::{Span, SqlError, SqlResult};

pub(super) fn bind(literal: &Literal, span: Span) -> SqlResult<Expression> {
    Ok(Expression::literal(match literal {
        Literal::Null => ScalarValue::Null,
        Literal::Boolean(value) => (*value).into(),
        Literal::Integer(value) => i32::try_from(*value).map_or((*value).into(), Into::into),
        Literal::Double(value) => (*value).into(),
        Literal::String(value) => value.as_str().into(),
        Literal::Decimal(text) => return exact(text, span),
    }))
}

/// As in ksqlDB's `DecimalUtil`, the zero of `0.05` counts as a digit.
fn exact(text: &str, span: Span) -> SqlResult<Expression> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let precision = whole.trim_start_matches(['-', '+', '0']).len().max(1) + fraction.len();
    if precision > usize::from(MAX_PRECISION) {
        let message = format!("a DECIMAL holds {MAX_PRECISION} digits, and this has {precision}");
        return Err(SqlError::new(message, span).with_help("end it with E0 to make it a DOUBLE"));
    }
    let data_type = decimal(precision as u8, fraction.len() as i8);
    Expression::literal(text.into()).cast(&data_type).map_err(at(span))
}

//! One type for the members of an IN list or of a constructor, as ksqlDB's `CoercionUtil` finds it.
//!
//! The first member with a type sets the kind. Numbers widen, and structs pool their fields.
//! A constant is also read as the kind that it meets: `'2e1'` among numbers, `10` among strings.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Fields};
use indexmap::IndexMap;
use rowtime_udfs::cast::{exact_boolean, narrowest_number};
use rowtime_udfs::types::{array, common_type, decimal, entry_types, map, sql_name, structure};

use super::{at, described};
use crate::expression::Expression;
use crate::sql::ast::Expr;
use crate::sql::{SqlError, SqlResult};

/// The common type of `members`, and each of them in it.
pub(super) fn unify(members: Vec<(&Expr, Expression)>) -> SqlResult<(DataType, Vec<Expression>)> {
    let mut common = DataType::Null;
    for (expr, member) in &members {
        let constant = member.as_constant().and_then(|value| value.to_array().ok());
        common = merged(&common, member.data_type(), constant.as_ref()).ok_or_else(|| {
            let message =
                format!("{} does not match {}", described(expr, member), sql_name(&common));
            SqlError::new(message, expr.span).with_help("CAST one of them")
        })?;
    }
    let converted = members.into_iter().map(|(expr, member)| convert(expr, member, &common));
    Ok((common.clone(), converted.collect::<SqlResult<_>>()?))
}

/// The type that holds both `common` and a member of type `next`, whose values are known if it is
/// a constant.
fn merged(common: &DataType, next: &DataType, constant: Option<&ArrayRef>) -> Option<DataType> {
    use DataType::{Boolean, List, Map, Struct, Utf8};
    match (common, next, constant) {
        (List(a), List(b), _) => {
            let elements = constant.map(|lists| lists.as_list::<i32>().values());
            merged(a.data_type(), b.data_type(), elements).map(array)
        }
        (Map(..), Map(..), _) => {
            let (a, b) = (entry_types(common)?, entry_types(next)?);
            let key = merged(a.0, b.0, constant.map(|maps| maps.as_map().keys()))?;
            Some(map(key, merged(a.1, b.1, constant.map(|maps| maps.as_map().values()))?))
        }
        (Struct(a), Struct(b), _) => pooled(a, b, constant),
        (Utf8, other, Some(_)) if other.is_numeric() || *other == Boolean => Some(Utf8),
        (_, Utf8, Some(_)) if common.is_temporal() => Some(common.clone()),
        (Boolean, Utf8, Some(texts)) => {
            let mut texts = texts.as_string::<i32>().iter().flatten();
            texts.all(|text| exact_boolean(text).is_some()).then_some(Boolean)
        }
        (_, Utf8, Some(texts)) if common.is_numeric() => {
            let mut texts = texts.as_string::<i32>().iter().flatten();
            texts.try_fold(common.clone(), |so_far, text| {
                common_type(&so_far, &narrowest_number(text)?)
            })
        }
        _ => common_type(common, next),
    }
}

fn pooled(common: &Fields, next: &Fields, constant: Option<&ArrayRef>) -> Option<DataType> {
    let mut fields: IndexMap<_, _> =
        common.iter().map(|field| (field.name(), field.data_type().clone())).collect();
    for (index, field) in next.iter().enumerate() {
        let values = constant.map(|structs| structs.as_struct().column(index));
        let held = fields.entry(field.name()).or_insert(DataType::Null);
        *held = merged(held, field.data_type(), values)?;
    }
    Some(structure(fields))
}

fn convert(expr: &Expr, member: Expression, to: &DataType) -> SqlResult<Expression> {
    if member.data_type() == to || member.as_constant().is_none() {
        return member.cast(to).map_err(at(expr.span));
    }
    let member = member.cast(&without_integers(to)).map_err(at(expr.span))?;
    constant_as(expr, member, to)
}

/// Casts a constant, which must not fail.
pub(super) fn constant_as(expr: &Expr, value: Expression, to: &DataType) -> SqlResult<Expression> {
    let value = value.cast(to).map_err(at(expr.span))?;
    value.evaluate_constant().map(Expression::literal).map_err(at(expr.span))
}

/// `'2e1'` is a BIGINT here, but CAST takes it to one only by way of a DECIMAL.
fn without_integers(data_type: &DataType) -> DataType {
    if let Some((key, value)) = entry_types(data_type) {
        return map(without_integers(key), without_integers(value));
    }
    match data_type {
        DataType::Int32 | DataType::Int64 => decimal(19, 0),
        DataType::List(element) => array(without_integers(element.data_type())),
        DataType::Struct(fields) => {
            structure(fields.iter().map(|each| (each.name(), without_integers(each.data_type()))))
        }
        other => other.clone(),
    }
}

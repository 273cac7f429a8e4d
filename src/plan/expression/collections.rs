//! Building ARRAYs, MAPs and STRUCTs, and reading from them.

use arrow::datatypes::DataType;
use itertools::Itertools;
use rowtime_udfs::operators::{self, RepeatedKey};
use rowtime_udfs::types::{entry_types, sql_name};

use super::{Binder, at, coercion, described};
use crate::error::Result;
use crate::expression::Expression;
use crate::sql::ast::{Expr, Ident};
use crate::sql::{Span, SqlError, SqlResult};

impl Binder<'_> {
    pub(super) fn array(&mut self, elements: &[Expr], span: Span) -> SqlResult<Expression> {
        let (element, elements) = self.members(elements)?;
        array_of(&element, elements).map_err(at(span))
    }

    pub(super) fn map(&mut self, entries: &[(Expr, Expr)], span: Span) -> SqlResult<Expression> {
        let (key, keys) = self.members(entries.iter().map(|(key, _)| key))?;
        let (value, values) = self.members(entries.iter().map(|(_, value)| value))?;
        if key.is_null() && !keys.is_empty() {
            return Err(SqlError::new("a MAP's keys cannot all be NULL", span));
        }
        let build = || {
            let keys = keys.into_iter().map(never_null).try_collect()?;
            let arrays = vec![array_of(&key, keys)?, array_of(&value, values)?];
            Expression::call(
                "MAP",
                operators::zip_maps(&key, &value, RepeatedKey::Replaces),
                arrays,
            )
        };
        build().map_err(at(span))
    }

    pub(super) fn structure(
        &mut self,
        fields: &[(Ident, Expr)],
        span: Span,
    ) -> SqlResult<Expression> {
        let values = fields.iter().map(|(_, value)| Ok(self.bind(value)?.contained()));
        let values = values.collect::<SqlResult<Vec<_>>>()?;
        let types = fields.iter().zip(&values);
        let types = types.map(|((name, _), value)| (name.name.clone(), value.data_type().clone()));
        Expression::call("STRUCT", operators::new_struct(types.collect()), values).map_err(at(span))
    }

    pub(super) fn subscript(&mut self, base: &Expr, index: &Expr) -> SqlResult<Expression> {
        let (collection, key) = (self.bind(base)?, self.bind(index)?);
        let Some(call) = operators::subscript(collection.data_type(), key.data_type()) else {
            let wanted = match (collection.data_type(), entry_types(collection.data_type())) {
                (DataType::List(_), _) => "an INTEGER".into(),
                (_, Some((key, _))) => format!("a key of type {}", sql_name(key)),
                _ => {
                    let base_text = described(base, &collection);
                    let message =
                        format!("only an ARRAY or a MAP has a subscript, not {base_text}");
                    return Err(SqlError::new(message, base.span));
                }
            };
            let message =
                format!("{base} needs {wanted} as its subscript, not {}", described(index, &key));
            return Err(SqlError::new(message, index.span));
        };
        Expression::call("[]", call, vec![collection, key]).map_err(at(index.span))
    }

    pub(super) fn field(&mut self, base: &Expr, name: &Ident) -> SqlResult<Expression> {
        let bound = self.bind(base)?;
        let DataType::Struct(fields) = bound.data_type() else {
            let message = format!("only a STRUCT has fields, not {}", described(base, &bound));
            return Err(SqlError::new(message, base.span));
        };
        let names = || fields.iter().map(|field| field.name());
        // A file's schema keeps its own letter case, which an unquoted name need not match.
        let in_any_case = || {
            let matching =
                names().positions(|held| !name.quoted && held.to_uppercase() == name.name);
            matching.exactly_one().ok()
        };
        let index = names().position(|held| *held == name.name).or_else(in_any_case);
        let call = index.and_then(|index| operators::field(bound.data_type(), index)).ok_or_else(
            || {
                SqlError::new(format!("{base} has no field {}", name.name), name.span)
                    .with_help(format!("its type is {}", sql_name(bound.data_type())))
                    .suggest(&name.name, names())
            },
        )?;
        Expression::slight_call("->", call, vec![bound]).map_err(at(name.span))
    }

    /// A constructor's members in their common type. One that fails is NULL.
    fn members<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> SqlResult<(DataType, Vec<Expression>)> {
        let members = exprs.into_iter().map(|expr| Ok((expr, self.bind(expr)?.contained())));
        coercion::unify(members.collect::<SqlResult<_>>()?)
    }
}

fn array_of(element: &DataType, elements: Vec<Expression>) -> Result<Expression> {
    Expression::call("ARRAY", operators::new_array(element, elements.len()), elements)
}

/// Arrow has no NULL key, so a NULL STRING becomes the key that ksqlDB writes for it.
fn never_null(key: Expression) -> Result<Expression> {
    if key.data_type() != &DataType::Utf8 {
        return Ok(key);
    }
    Expression::coalesce(vec![key, Expression::literal("null".into())])
}

//! INSERT INTO, with a query or with values.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use rowtime_udfs::types::{common_type, element_type, entry_types, sql_name};

use super::{Planned, Script, Subject};
use crate::operators::Projected;
use crate::plan::catalog::{InsertedRow, Relation, Writer, unknown};
use crate::plan::expression::{NoColumns, bind};
use crate::plan::logical::{Column, Definition, Op, Owner};
use crate::plan::properties::Properties;
use crate::plan::query::Selection;
use crate::sql::ast::{Expr, ExprKind, Ident, Literal, Property, Query, Row, SelectItem};
use crate::sql::{SqlError, SqlResult};

impl Script<'_> {
    pub(super) fn insert_query(
        &mut self,
        target: &Ident,
        properties: &[Property],
        query: &Query,
    ) -> Planned {
        Properties::of_insert(properties)?;
        let index = self.writable(target)?;
        let owner = Owner { name: target.name.clone(), span: target.span };
        let query = with_decimal_literals(query, &self.catalog.relations[index])?;
        let (mut selection, _) = self.query(&query, &owner, true)?;
        let relation = &mut self.catalog.relations[index];
        let refuse = |message: String, help: String| {
            Err(SqlError::new(message, target.span).with_help(help).into())
        };
        if relation.rows.is_table() || selection.rows.is_table() {
            let message = "INSERT INTO … SELECT needs a stream on both sides".into();
            return refuse(message, "use CREATE TABLE … AS SELECT for a table".into());
        } else if let Some(header) = relation.headers().next() {
            let message =
                format!("cannot insert into {target}, which has the header column {}", header.name);
            return refuse(message, "declare a second stream on its topic, without headers".into());
        }
        let Some(mut definitions) = conformed(&selection, &relation.selection) else {
            let (given, wanted) = (layout(&selection), layout(&relation.selection));
            let message = format!("the query gives ({given}), but {target} has ({wanted})");
            return refuse(
                message,
                "make the names, types and key the same, with AS, CAST and PARTITION BY".into(),
            );
        };
        definitions.extend(relation.coordinates().map(Column::null));
        self.graph.apply(&mut selection.rows, Op::Extend(definitions));
        relation.writers.push(Writer { step: selection.rows.step, defines: false });
        self.last = Some(Subject::Relation(index));
        Ok(())
    }

    pub(super) fn insert_row(&mut self, row: &Row, statement: usize) -> Planned {
        let index = self.writable(&row.target)?;
        let relation = &mut self.catalog.relations[index];
        let columns = named_columns(relation, row)?;
        if columns.len() != row.values.len() {
            let names = columns.iter().map(|column| &column.name).join(", ");
            let message =
                format!("expected a value for each of {names}, but found {}", row.values.len());
            return Err(SqlError::new(message, row.target.span).into());
        }
        let mut values = HashMap::new();
        for (column, expr) in columns.iter().zip(&row.values) {
            values.insert(column.name.clone(), constant(expr, column)?);
        }
        let is_missing = |key: &&Column| values.get(&key.name).is_none_or(ScalarValue::is_null);
        if let Some(key) =
            relation.rows.keys.iter().find(is_missing).filter(|_| relation.rows.is_table())
        {
            let message = format!("a row of {} needs a value for its key {}", row.target, key.name);
            return Err(SqlError::new(message, row.target.span).into());
        }
        let rowtime = values.remove("ROWTIME").and_then(|time| i64::try_from(time).ok());
        relation.inserted.push(InsertedRow { statement, values, rowtime });
        Ok(())
    }

    fn writable(&self, target: &Ident) -> SqlResult<usize> {
        let index = self.catalog.find(target)?;
        if self.catalog.relations[index].is_read_only() {
            return Err(SqlError::new(
                format!("cannot insert into {target}, which is read-only"),
                target.span,
            )
            .with_help("declare it without SOURCE"));
        }
        Ok(index)
    }
}

/// `query`, with each number that it selects for a DECIMAL column of `target` in that type.
fn with_decimal_literals(query: &Query, target: &Relation) -> SqlResult<Query> {
    use Literal::{Decimal, Double, Integer};
    let mut query = query.clone();
    for item in &mut query.select {
        if let SelectItem::Expr { expr, alias: Some(alias) } = item
            && let ExprKind::Literal(Integer(_) | Decimal(_) | Double(_)) = expr.kind
            && let Some(column) = target.values().find(|column| column.name == alias.name)
            && column.data_type.is_decimal()
        {
            constant(expr, column)?;
            expr.kind = ExprKind::Cast { value: expr.clone().into(), to: column.data_type.clone() };
        }
    }
    Ok(query)
}

/// The columns of `target` from those of `given`, which must be the same but for DECIMALs that widen.
fn conformed(given: &Selection, target: &Selection) -> Option<Vec<Definition>> {
    let shape = |of: &Selection| (of.rows.keys.len(), of.values().count(), of.rows.bounds().len());
    let define = |(given, own): (&Column, &Column)| {
        let (from, to) = (&given.data_type, &own.data_type);
        let widens =
            from.is_decimal() && to.is_decimal() && common_type(from, to).as_ref() == Some(to);
        let value = given.expression().cast(to).ok().filter(|_| from == to || widens);
        Some((own.clone(), Projected::Key(value.filter(|_| given.name == own.name)?)))
    };
    (shape(given) == shape(target))
        .then(|| given.stored().zip(target.stored()).map(define).collect())?
}

/// The columns as a declaration would list them.
fn layout(selection: &Selection) -> String {
    let typed = |column: &Column| format!("{} {}", column.name, sql_name(&column.data_type));
    let keys = selection.rows.keys.iter().map(|key| typed(key) + " KEY");
    keys.chain(selection.values().chain(selection.rows.bounds()).map(typed)).join(", ")
}

/// The columns that `row` gives values for.
fn named_columns(relation: &Relation, row: &Row) -> SqlResult<Vec<Column>> {
    let is_header = |column: &Column| relation.headers().any(|header| header.id == column.id);
    if row.columns.is_empty() {
        return Ok(relation.columns.iter().filter(|column| !is_header(column)).cloned().collect());
    }
    let rowtime = Column::rowtime();
    let all = || relation.columns.iter().chain(relation.selection.stored()).chain([&rowtime]);
    let named = |name: &Ident| match all().find(|column| column.name == name.name) {
        Some(column) if is_header(column) => {
            Err(SqlError::new(format!("cannot insert into the header column {name}"), name.span))
        }
        Some(column) => Ok(column.clone()),
        None => Err(unknown("column", name, all().map(|column| column.name.as_str()))),
    };
    row.columns.iter().map(named).collect()
}

/// The value of `expr`, in the type of `column`.
pub(in crate::plan) fn constant(expr: &Expr, column: &Column) -> SqlResult<ScalarValue> {
    let value = bind(expr, &mut NoColumns)?;
    let (name, to) = (&column.name, &column.data_type);
    if !is_assignable(value.data_type(), to) {
        let (from, to) = (sql_name(value.data_type()), sql_name(to));
        let message = format!("cannot insert {expr} ({from}) into {name} ({to})");
        return Err(SqlError::new(message, expr.span).with_help("CAST it"));
    }
    let value = value.cast(to).map_err(|error| error.to_string());
    let value = value.and_then(|value| value.evaluate_constant());
    value.map_err(|fault| SqlError::new(format!("cannot insert into {name}: {fault}"), expr.span))
}

/// Numbers widen, and text stands for a date or a time.
fn is_assignable(from: &DataType, to: &DataType) -> bool {
    if let Some((from, to)) = entry_types(from).zip(entry_types(to)) {
        return is_assignable(from.0, to.0) && is_assignable(from.1, to.1);
    } else if let Some((from, to)) = element_type(from).zip(element_type(to)) {
        return is_assignable(from, to);
    }
    match (from, to) {
        (DataType::Struct(from), DataType::Struct(to)) => from.iter().all(|given| {
            to.find(given.name())
                .is_some_and(|(_, own)| is_assignable(given.data_type(), own.data_type()))
        }),
        (DataType::Utf8, to) if to.is_temporal() => true,
        (from, DataType::Decimal128(..) | DataType::Decimal256(..)) if from.is_numeric() => true,
        _ => common_type(from, to).is_some_and(|common| common == *to),
    }
}

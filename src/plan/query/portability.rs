//! What ksqlDB asks of a query's sources and functions, and rowtime does not.

use arrow::datatypes::DataType;
use rowtime_udfs::types::{element_type, entry_types};

use super::Planner;
use crate::expression::TableFunction;
use crate::plan::catalog::Relation;
use crate::record::Format;
use crate::sql::ast::{Expr, ExprKind};

/// The aggregates whose state ksqlDB stores, in the source's format, as a STRUCT or an ARRAY.
const NESTED_STATE: [&str; 6] = [
    "AVG",
    "CORRELATION",
    "COUNT_DISTINCT",
    "EARLIEST_BY_OFFSET",
    "LATEST_BY_OFFSET",
    "STDDEV_SAMPLE",
];

impl Planner<'_, '_> {
    pub(super) fn note_extensions(&mut self, relations: &[&Relation]) {
        let (query, context) = (self.query, &mut *self.context);
        let regroups = !query.joins.is_empty() || !query.group_by.is_empty();
        for (written, relation) in query.relations().zip(relations) {
            if regroups && relation.encoding.value == Format::Kafka {
                context.beyond("JOIN and GROUP BY cannot read KAFKA values", written.name.span);
            }
            if relation.rows.is_table()
                && relation.rows.window.is_some()
                && (self.persistent || query.window.is_some())
            {
                context.beyond(
                    "no persistent query or window can read a windowed table",
                    written.name.span,
                );
            }
        }
        if let Some(key) = query.partition_by.first().filter(|_| relations[0].rows.window.is_some())
        {
            context.beyond("a windowed source cannot be given a new key", key.span);
        }
        let is_delimited = matches!(relations[0].encoding.value, Format::Delimited(_));
        for part in query.expressions().flat_map(Expr::descendants) {
            let rule = match &part.kind {
                ExprKind::Case { operand: Some(_), .. } => {
                    "CASE cannot have an operand before WHEN".into()
                }
                ExprKind::Case { .. } if part.descendants().any(is_table_call) => {
                    "CASE cannot hold a table function".into()
                }
                ExprKind::Call { name, .. } if name.name == "VAR_SAMP" => {
                    "there is no VAR_SAMP; its STDDEV_SAMP gives the variance".into()
                }
                ExprKind::Call { name, .. }
                    if is_delimited && NESTED_STATE.contains(&&*name.name) =>
                {
                    format!("{name} cannot aggregate DELIMITED values")
                }
                _ => continue,
            };
            context.beyond(rule, part.span);
        }
    }
}

fn is_table_call(expr: &Expr) -> bool {
    matches!(&expr.kind, ExprKind::Call { name, .. } if TableFunction::named(&name.name).is_some())
}

/// Whether some part of `data_type` came from a NULL or an empty constructor, and so has no type.
pub(super) fn is_untyped(data_type: &DataType) -> bool {
    match (data_type, entry_types(data_type)) {
        (_, Some((key, value))) => is_untyped(key) || is_untyped(value),
        (DataType::Struct(fields), _) => fields.iter().any(|field| is_untyped(field.data_type())),
        _ => data_type.is_null() || element_type(data_type).is_some_and(is_untyped),
    }
}

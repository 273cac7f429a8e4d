//! DataFusion's expressions and a user's functions, as nodes of the tree.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, concat};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use itertools::Itertools;
use rowtime_udfs::types::canonical;
use rowtime_udfs::{Call, Failure, Outcome};

use super::Expression;
use crate::error::{Error, Result};

impl Expression {
    /// `expression` was planned over `schema`. Batches hold the same columns, in their SQL types.
    pub fn physical(expression: Arc<dyn PhysicalExpr>, schema: &Schema) -> Result<Self> {
        let read = collect_columns(&expression).into_iter().map(|column| column.index());
        let read = read.sorted().dedup().collect_vec();
        let schema = schema.project(&read)?;
        let arguments = read.iter().zip(schema.fields()).map(|(&index, field)| {
            Ok::<_, Error>(Self::column(index, field.name(), sql_type(field.data_type())?))
        });
        let arguments = arguments.try_collect()?;
        let text = expression.to_string();
        let renumbered = expression.transform(|node| {
            let Some(column) = node.downcast_ref::<Column>() else {
                return Ok(Transformed::no(node));
            };
            let index = read.partition_point(|&index| index < column.index());
            Ok(Transformed::yes(Arc::new(Column::new(column.name(), index)) as _))
        })?;
        Ok(Self::foreign(&text, renumbered.data, &schema, arguments)?.named(&text))
    }

    /// A call of `function`, with the coercions that DataFusion would make.
    pub fn user_call(function: Arc<ScalarUDF>, arguments: Vec<Self>) -> Result<Self> {
        let given = arguments.iter().map(|each| Field::new("", each.data_type().clone(), true));
        let fields = fields_with_udf(&given.map(Arc::new).collect_vec(), function.as_ref())?;
        let (mut columns, mut varying, mut operands) = (Vec::new(), Vec::new(), Vec::new());
        for (argument, field) in arguments.into_iter().zip(fields) {
            // Many functions insist on a literal, to work out their type or compile a pattern.
            if let Some(value) = argument.as_constant() {
                operands.push(Arc::new(Literal::new(value.cast_to(field.data_type())?)) as _);
            } else {
                operands.push(Arc::new(Column::new("", columns.len())) as _);
                columns.push(field);
                varying.push(argument);
            }
        }
        let (name, schema) = (function.name().to_uppercase(), Schema::new(columns));
        let call = ScalarFunctionExpr::try_new(function, operands, &schema, Arc::default())?;
        Self::foreign(&name, Arc::new(call), &schema, varying)
    }

    /// `arguments` give the columns of `schema`.
    fn foreign(
        name: &str,
        expression: Arc<dyn PhysicalExpr>,
        schema: &Schema,
        arguments: Vec<Self>,
    ) -> Result<Self> {
        let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let foreign = Foreign {
            return_type: sql_type(&expression.data_type(schema)?)?,
            schema: Arc::new(Schema::new(fields.collect_vec())),
            expression,
        };
        let call = Call {
            parameters: arguments.iter().map(|each| each.data_type().clone()).collect(),
            return_type: foreign.return_type.clone(),
            volatile: is_volatile(&foreign.expression),
            kernel: Arc::new(move |arguments, rows| foreign.run(arguments, rows)),
        };
        Self::call(name, call, arguments)
    }
}

fn sql_type(data_type: &DataType) -> Result<DataType> {
    canonical(data_type)
        .ok_or_else(|| Error::Invalid(format!("no SQL type holds {data_type}; cast it first")))
}

struct Foreign {
    expression: Arc<dyn PhysicalExpr>,
    schema: SchemaRef,
    return_type: DataType,
}

impl Foreign {
    /// An error fails a whole stretch of rows, so the stretch is halved until the culprits stand
    /// alone.
    fn run(&self, arguments: &[ColumnarValue], rows: usize) -> DataFusionResult<Outcome> {
        let columns: Vec<_> = arguments.iter().map(|each| each.to_array(rows)).try_collect()?;
        let mut pieces = vec![new_null_array(&self.return_type, 0)];
        let mut failures = Vec::new();
        let mut pending = Vec::from_iter((rows > 0).then_some(0..rows));
        while let Some(stretch) = pending.pop() {
            match self.attempt(&columns, &stretch) {
                Ok(values) if stretch.len() == rows => return Ok(values.into()),
                Ok(values) => pieces.push(values),
                Err(error) if stretch.len() == 1 => {
                    failures.push(Failure { row: stretch.start, message: error.strip_backtrace() });
                    pieces.push(new_null_array(&self.return_type, 1));
                }
                Err(_) => {
                    let middle = stretch.start.midpoint(stretch.end);
                    pending.extend([middle..stretch.end, stretch.start..middle]);
                }
            }
        }
        Ok(Outcome { values: concat(&pieces.iter().map(AsRef::as_ref).collect_vec())?, failures })
    }

    fn attempt(&self, columns: &[ArrayRef], rows: &Range<usize>) -> DataFusionResult<ArrayRef> {
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let columns = columns.iter().zip(self.schema.fields()).map(|(column, field)| {
            cast_with_options(&column.slice(rows.start, rows.len()), field.data_type(), &strict)
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        let batch = RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns.try_collect()?,
            &options,
        )?;
        let values = self.expression.evaluate(&batch)?.into_array_of_size(rows.len())?;
        Ok(cast_with_options(&values, &self.return_type, &strict)?)
    }
}

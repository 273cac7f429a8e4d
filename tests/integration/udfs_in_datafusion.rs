//! ksqlDB's scalar functions, called from DataFusion's own SQL.

use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::SessionContext;
use rowtime_udfs::{Naming, register, register_as};

/// A context that already has a function called `len`.
fn context() -> SessionContext {
    let context = SessionContext::new();
    let body = std::sync::Arc::new(|_: &[ColumnarValue]| Ok(ColumnarValue::Scalar("mine".into())));
    context.register_udf(create_udf(
        "len",
        vec![DataType::Utf8],
        DataType::Utf8,
        Volatility::Immutable,
        body,
    ));
    context
}

async fn column(context: &SessionContext, sql: &str) -> Result<Vec<String>> {
    let batches = context.sql(sql).await?.collect().await?;
    let rows = batches.iter().flat_map(|batch| {
        (0..batch.num_rows()).map(|row| array_value_to_string(batch.column(0), row))
    });
    Ok(rows.collect::<Result<_, _>>()?)
}

#[tokio::test]
async fn existing_functions_are_replaced_only_on_request() -> Result<()> {
    let mut context = context();
    register(&mut context)?;
    register_as(&mut context, Naming::Prefixed("ksql_"))?;
    assert_eq!(column(&context, "SELECT len('abc')").await?, ["mine"]);
    assert_eq!(column(&context, "SELECT ksql_len('abc')").await?, ["3"]);
    assert!(context.udf("mask")?.documentation().is_some());

    register_as(&mut context, Naming::Replacing)?;
    assert_eq!(column(&context, "SELECT len('abc')").await?, ["3"]);
    Ok(())
}

#[tokio::test]
async fn datafusion_types_are_coerced() -> Result<()> {
    let mut context = context();
    register_as(&mut context, Naming::Prefixed("k_"))?;
    for (call, result) in [
        ("k_substring(CAST('stream' AS VARCHAR), 2, 3)", "tre"),
        ("k_round(5000000049, -2)", "5000000000.0"),
        ("k_format_timestamp(TIMESTAMP '2024-02-29 10:00:00', 'd MMM')", "29 Feb"),
        ("k_dateadd('DAYS', 1, DATE '2024-02-29')", "2024-03-01"),
        ("k_array_join(k_split('a b', ' '), NULL)", "ab"),
        ("k_abs(CAST(-3 AS TINYINT))", "3"),
        ("k_pi()", "3.141592653589793"),
    ] {
        assert_eq!(column(&context, &format!("SELECT {call}")).await?, [result]);
    }
    let error = column(&context, "SELECT k_ucase(true)").await.unwrap_err();
    assert!(error.to_string().contains("it accepts UCASE(STRING)"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_failing_row_is_null_and_a_volatile_call_is_not_folded() -> Result<()> {
    let mut context = context();
    register_as(&mut context, Naming::Replacing)?;
    let rows = "FROM (VALUES ('2024'), ('never')) AS t(year)";
    assert_eq!(
        column(&context, &format!("SELECT parse_date(year, 'yyyy') {rows}")).await?,
        ["2024-01-01", ""]
    );
    let identifiers = column(&context, &format!("SELECT uuid() {rows}")).await?;
    assert_ne!(identifiers[0], identifiers[1]);
    Ok(())
}

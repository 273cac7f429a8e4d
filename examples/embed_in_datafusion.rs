//! Event-time windows and joins in an ordinary DataFusion session.
//!
//! From the top of the repository: `cargo run --example embed_in_datafusion`

use std::time::Duration;

use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, median};
use datafusion::prelude::*;
use rowtime::{DataFrameExt, SessionContextExt, Window, Within};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::main]
async fn main() -> Result<()> {
    let ctx = SessionContext::new();
    for name in ["flights", "new_orders", "shipments"] {
        ctx.register_parquet(name, format!("data/{name}.parquet"), Default::default()).await?;
    }

    println!("ksqlDB SQL, then DataFrame methods: the hours with the longest delays");
    let hourly = ctx
        .ksql(
            "SELECT origin, FROM_UNIXTIME(WINDOWSTART) AS hour_start, MAX(dep_delay) AS worst
             FROM flights WINDOW TUMBLING (SIZE 1 HOUR, GRACE PERIOD 1 HOUR)
             GROUP BY origin EMIT FINAL;",
        )
        .await?;
    hourly.clone().sort(vec![col("worst").sort(false, false)])?.show_limit(3).await?;

    println!("\nThe table function, under LAG: the steepest rises in departures");
    ctx.register_ksql();
    ctx.sql(
        "SELECT origin, to_timestamp_millis(windowstart) AS hour_start,
                n - LAG(n) OVER (PARTITION BY origin ORDER BY windowstart) AS rise
         FROM ksql('SELECT origin, COUNT(*) AS n FROM flights
                    WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY origin EMIT FINAL;')
         ORDER BY rise DESC NULLS LAST, hour_start LIMIT 3",
    )
    .await?
    .show()
    .await?;

    println!("\nNo SQL: each carrier's waves of departures, with DataFusion's own median");
    let waves = ctx.table("flights").await?.event_time(col("scheduled")).aggregate(
        Window::session(20 * MINUTE).grace(60 * MINUTE),
        vec![col("carrier")],
        vec![count(col("flight")).alias("flights"), median(col("dep_delay")).alias("delay")],
    )?;
    waves.filter(col("flights").gt(lit(10)))?.show_limit(3).await?;

    println!("\nAn interval join: orders that were not shipped within an hour");
    let shipments = ctx.table("shipments").await?.event_time(col("ship_time"));
    let joined = ctx.table("new_orders").await?.event_time(col("order_time")).join(
        shipments,
        JoinType::Left,
        Within::range(Duration::ZERO, 60 * MINUTE),
        vec![(col("id"), col("order_id"))],
        None,
    )?;
    let unshipped = joined.filter(col("shipment_id").is_null())?;
    unshipped.select_columns(&["id", "order_time", "total_amount"])?.show_limit(3).await?;

    println!("\nEXPLAIN ANALYZE of the first query counts its late rows");
    hourly.explain(false, true)?.show().await
}

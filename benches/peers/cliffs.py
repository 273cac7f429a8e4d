"""Jobs on which an engine tuned for the main ones might fall off a cliff."""

from dataclasses import replace

import polars as pl
from job import WIDE_NUMBERS, WIDE_STRINGS, Workload
from polars import col
from workloads import COUNT, WORKLOADS, floor_to

# An aggregate's name in the result: its SQL, and the same in Polars.
Aggregates = dict[str, tuple[str, pl.Expr]]


def tumbling(source: str, keys: list[str], aggregates: Aggregates, minutes: int = 5) -> Workload:
    size_ms, grouped = minutes * 60_000, ", ".join(keys)
    selected = ", ".join(["COUNT(*) AS n", *(f"{sql} AS {name}" for name, (sql, _) in aggregates.items())])
    keyed = " AND ".join(f"{key} IS NOT NULL" for key in keys)
    return Workload(
        (source,),
        f"""SELECT {grouped}, WINDOWSTART AS ws, {selected} FROM {source}
WINDOW TUMBLING (SIZE {minutes} MINUTES, GRACE PERIOD 1 MINUTE) GROUP BY {grouped} EMIT FINAL""",
        f"SELECT {grouped}, ts - ts % {size_ms} AS ws, {selected} FROM {source} WHERE {keyed} GROUP BY {grouped}, ws",
        lambda scan: (
            scan(source)
            .drop_nulls(keys)
            .group_by(*keys, floor_to(size_ms))
            .agg(COUNT, **{name: expression for name, (_, expression) in aggregates.items()})
        ),
    )


def total(column: str) -> Aggregates:
    return {"total": (f"CAST(COALESCE(SUM({column}), 0) AS BIGINT)", col(column).sum())}


def default_grace(name: str) -> Workload:
    job = WORKLOADS[name]
    return replace(job, ksql=job.ksql.replace(", GRACE PERIOD 1 MINUTE", "").replace(" GRACE PERIOD 1 MINUTE", ""))


PRICES: Aggregates = {"total": ("SUM(price)", col("price").sum()), "top": ("MAX(price)", col("price").max())}
WIDE = WIDE_NUMBERS + WIDE_STRINGS
WIDE_SELECT = ", ".join(f"o.{name} AS {name}" for name in ["id", *WIDE])

CLIFFS = {
    "default-grace-tumbling": default_grace("tumbling-many-keys"),
    "default-grace-hopping": default_grace("hopping"),
    "default-grace-session": default_grace("session"),
    "default-grace-join": default_grace("join"),
    "string-keys": tumbling("pageviews", ["page"], total("bytes")),
    "composite-keys": tumbling("pageviews", ["region", "user_id"], total("bytes")),
    "nulls": tumbling("sales", ["coupon"], total("discount") | {"top": ("MAX(discount)", col("discount").max())}),
    # Every order has its own id, and one window holds them all.
    "live-keys": tumbling("orders", ["id"], total("total"), minutes=30 * 24 * 60),
    "hot-key-tumbling": tumbling("sales", ["buyer"], total("discount")),
    "hot-key-session": Workload(
        ("sales",),
        """SELECT buyer, WINDOWSTART AS ws, WINDOWEND AS we, COUNT(*) AS n
FROM sales WINDOW SESSION (60 SECONDS, GRACE PERIOD 1 MINUTE) GROUP BY buyer EMIT FINAL""",
        """SELECT buyer, min(ts) AS ws, max(ts) AS we, count(*) AS n FROM (
  SELECT *, sum(opens) OVER (PARTITION BY buyer ORDER BY ts) AS visit FROM (
    SELECT buyer, ts, CASE WHEN ts - lag(ts) OVER (PARTITION BY buyer ORDER BY ts) <= 60000 THEN 0 ELSE 1 END AS opens
    FROM sales) a) b
GROUP BY buyer, visit""",
        lambda scan: (
            scan("sales")
            .select("buyer", "ts")
            .sort("buyer", "ts")
            .group_by(
                ((col("buyer").diff() != 0) | (col("ts").diff() > 60_000)).fill_null(True).cum_sum().alias("visit")
            )
            .agg(col("buyer").first(), col("ts").min().alias("ws"), col("ts").max().alias("we"), COUNT)
            .drop("visit")
        ),
    ),
    "hot-key-join": Workload(
        ("pings", "pongs"),
        """SELECT i.serial AS ping, o.serial AS pong
FROM pings i JOIN pongs o WITHIN 50 MILLISECONDS GRACE PERIOD 1 MINUTE ON i.host = o.host EMIT CHANGES""",
        """SELECT i.serial AS ping, o.serial AS pong FROM pings i JOIN (
  SELECT host, serial, ts, (ts + edge) - (ts + edge) % 100 AS slot
  FROM pongs CROSS JOIN (VALUES (-50), (50)) AS edges(edge)) o
ON i.host = o.host AND i.ts - i.ts % 100 = o.slot WHERE abs(i.ts - o.ts) <= 50""",
    ),
    "fine-hop": Workload(
        ("pageviews",),
        """SELECT region, WINDOWSTART AS ws, MIN(latency) AS best, MAX(latency) AS worst
FROM pageviews WINDOW HOPPING (SIZE 10000 SECONDS, ADVANCE BY 10 SECONDS, GRACE PERIOD 1 MINUTE)
GROUP BY region EMIT FINAL""",
        # A sliding frame over a full grid of panes; copying each pane to its 1,000 windows is far slower.
        """WITH panes AS MATERIALIZED (
  SELECT region, ts - ts % 10000 AS ws, min(latency) AS best, max(latency) AS worst FROM pageviews GROUP BY 1, 2),
grid AS (SELECT region, unnest(range(min(ws) - 9990000, max(ws) + 1, 10000)) AS ws FROM panes GROUP BY region)
SELECT * FROM (
  SELECT region, ws, min(best) OVER hop AS best, max(worst) OVER hop AS worst
  FROM grid LEFT JOIN panes USING (region, ws)
  WINDOW hop AS (PARTITION BY region ORDER BY ws ROWS BETWEEN CURRENT ROW AND 999 FOLLOWING))
WHERE best IS NOT NULL""",
        datafusion_too=False,
    ),
    "wide-rows": Workload(
        ("wide_orders", "shipments"),
        f"""SELECT {WIDE_SELECT}, s.shipment_id AS shipment_id
FROM wide_orders o JOIN shipments s WITHIN 1 HOUR GRACE PERIOD 1 MINUTE ON o.id = s.order_id EMIT CHANGES""",
        f"""SELECT {WIDE_SELECT}, s.shipment_id
FROM wide_orders o JOIN shipments s ON o.id = s.order_id AND abs(o.ts - s.ts) <= 3600000""",
        lambda scan: (
            scan("wide_orders")
            .join(scan("shipments"), left_on="id", right_on="order_id")
            .filter((col("ts") - col("ts_right")).abs() <= 3_600_000)
            .select("id", *WIDE, "shipment_id")
        ),
    ),
    "decimal": tumbling("sales", ["region"], PRICES),
    # No batch engine gives a session's every update and tombstone.
    "session-changes": Workload(("pageviews",), WORKLOADS["session"].ksql.replace("EMIT FINAL", "EMIT CHANGES")),
    "tiny-file": tumbling("tiny_sales", ["region"], PRICES),
}

"""What a job is, and the sources that jobs read."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

Scan = Callable[[str], pl.LazyFrame]

WIDE_NUMBERS = [f"n{i}" for i in range(30)]
WIDE_STRINGS = [f"s{i}" for i in range(20)]

PAGEVIEW_COLUMNS = "ts BIGINT, user_id BIGINT, region STRING, page STRING, bytes BIGINT, latency DOUBLE"
SALE_COLUMNS = "ts BIGINT, region STRING, price DECIMAL(12,2), coupon BIGINT, discount BIGINT, buyer BIGINT"
WIDE_COLUMNS = [f"{name} BIGINT" for name in WIDE_NUMBERS] + [f"{name} STRING" for name in WIDE_STRINGS]
SOURCES = {
    "pageviews": ("STREAM", PAGEVIEW_COLUMNS),
    "late_pageviews": ("STREAM", PAGEVIEW_COLUMNS),
    "orders": ("STREAM", "ts BIGINT, id BIGINT KEY, total BIGINT"),
    "shipments": ("STREAM", "ts BIGINT, order_id BIGINT KEY, shipment_id BIGINT"),
    "readings": ("STREAM", "ts BIGINT, device STRING KEY, reading BIGINT"),
    "alerts": ("STREAM", "ts BIGINT, device STRING KEY, code BIGINT"),
    "payments": ("STREAM", "ts BIGINT, account BIGINT KEY, amount BIGINT"),
    "accounts": ("TABLE", "ts BIGINT, account BIGINT PRIMARY KEY, tier STRING"),
    "sales": ("STREAM", SALE_COLUMNS),
    "tiny_sales": ("STREAM", SALE_COLUMNS),
    "pings": ("STREAM", "ts BIGINT, host BIGINT KEY, serial BIGINT"),
    "pongs": ("STREAM", "ts BIGINT, host BIGINT KEY, serial BIGINT"),
    "wide_orders": ("STREAM", ", ".join(["ts BIGINT", "id BIGINT KEY", *WIDE_COLUMNS])),
    "person": ("TABLE", "ts BIGINT, id BIGINT PRIMARY KEY, name STRING, city STRING, state STRING"),
    "auction": (
        "TABLE",
        "ts BIGINT, id BIGINT PRIMARY KEY, item STRING, expires BIGINT, seller BIGINT, category BIGINT",
    ),
    "bid": ("STREAM", "ts BIGINT, auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING"),
    "side_input": ("TABLE", "ts BIGINT, id BIGINT PRIMARY KEY, label STRING"),
}


def declare(source: str, *, as_stream: bool) -> str:
    kind, columns = SOURCES[source]
    if as_stream:
        kind, columns = "STREAM", columns.replace("PRIMARY KEY", "KEY")
    return f"CREATE {kind} {source} ({columns}) WITH (KAFKA_TOPIC='{source}', VALUE_FORMAT='JSON', TIMESTAMP='ts');"


@dataclass(frozen=True)
class Workload:
    """A job in ksqlDB SQL, and in the words of each peer that can give the same rows."""

    inputs: tuple[str, ...]
    ksql: str
    duckdb: str | None = None
    polars: Callable[[Scan], pl.LazyFrame] | None = None
    # False where DuckDB's text relies on file order or syntax that DataFusion lacks.
    datafusion_too: bool = field(default=True, kw_only=True)
    # Tables among the inputs that this job reads as streams.
    streams: tuple[str, ...] = field(default=(), kw_only=True)
    # Further arguments of `rowtime run`.
    options: tuple[str, ...] = field(default=(), kw_only=True)

    def script(self) -> str:
        declarations = [declare(name, as_stream=name in self.streams) for name in self.inputs]
        return "\n".join([*declarations, self.ksql + ";\n"])

    def columns_read(self, source: str) -> list[str]:
        names = [column.split()[0] for column in SOURCES[source][1].split(", ")]
        return [name for name in names if name == "ts" or re.search(rf"\b{name}\b", self.ksql)]

    def reading_only(self, source: str) -> Workload:
        """A job that decodes what this one does of `source`, and keeps no row."""
        columns = ", ".join(self.columns_read(source))
        query = f"SELECT {columns} FROM {source} WHERE ts + 1 = 0 EMIT CHANGES"
        return Workload((source,), query, streams=(source,))

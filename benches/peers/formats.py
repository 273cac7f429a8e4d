#!/usr/bin/env python3
"""Time one windowed count over each kind of input, on rowtime and on DuckDB."""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
from engines import measure
from job import PAGEVIEW_COLUMNS

COUNT = """SELECT region, WINDOWSTART AS ws, COUNT(*) AS n
FROM pageviews WINDOW TUMBLING (SIZE 5 MINUTES, GRACE PERIOD 1 MINUTE) GROUP BY region EMIT FINAL;"""
PEER_COUNT = "SELECT region, ts - ts % 300000 AS ws, count(*) AS n FROM {scan} GROUP BY 1, 2"
# DuckDB is given the columns' types too, so that it spends no time on inferring them.
PEER_COLUMNS = dict(column.split() for column in PAGEVIEW_COLUMNS.split(", "))
PARTITIONS = 64
FILES_IN_A_PARTITION = 157


@dataclass(frozen=True)
class Layout:
    """A way to store the pageviews."""

    write: Callable[[duckdb.DuckDBPyRelation, Path], object]
    # How DuckDB reads it from `$path`.
    scan: str


def copy_as(options: str) -> Callable[[duckdb.DuckDBPyRelation, Path], object]:
    return lambda rows, path: duckdb.execute(f"COPY ({rows.sql_query()}) TO $path ({options})", {"path": str(path)})


def write_archive(rows: duckdb.DuckDBPyRelation, path: Path) -> None:
    """About 10,000 small Parquet files, named as Confluent's S3 sink names them."""
    table = rows.to_arrow_table()
    partitions = table["user_id"].to_numpy() % PARTITIONS
    for partition in range(PARTITIONS):
        records, folder = table.filter(partitions == partition), path / f"partition={partition}"
        folder.mkdir(parents=True)
        size = -(-len(records) // FILES_IN_A_PARTITION)
        for offset in range(0, len(records), size):
            pq.write_table(records.slice(offset, size), folder / f"pageviews+{partition}+{offset:010}.parquet")


CSV = f"read_csv($path, auto_detect = false, header = true, columns = {PEER_COLUMNS})"
JSON = f"read_json($path, format = 'newline_delimited', columns = {PEER_COLUMNS})"
LAYOUTS = {
    "csv": Layout(copy_as("FORMAT csv"), CSV),
    "quoted.csv": Layout(copy_as("FORMAT csv, FORCE_QUOTE *"), CSV),
    "csv.gz": Layout(copy_as("FORMAT csv"), CSV),
    "jsonl": Layout(copy_as("FORMAT json"), JSON),
    "jsonl.zst": Layout(copy_as("FORMAT json"), JSON),
    "archive": Layout(write_archive, "read_parquet($path || '/*/*.parquet', hive_partitioning = false)"),
}


def time_rowtime(binary: Path, path: Path, out: Path) -> float:
    script = f"CREATE STREAM pageviews ({PAGEVIEW_COLUMNS}) WITH (TIMESTAMP='ts'); {COUNT}"
    return measure([binary, "run", "-e", script, f"--input=pageviews={path}", f"--output={out}"], out.parent)[0].seconds


def time_duckdb(layout: Layout, path: Path, out: Path) -> float:
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        start = time.perf_counter()
        db.execute(f"COPY ({PEER_COUNT.format(scan=layout.scan)}) TO $out", {"path": str(path), "out": str(out)})
        return time.perf_counter() - start


def rows_of(path: Path) -> list[tuple[object, ...]]:
    return sorted(duckdb.read_parquet(str(path)).fetchall())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that generate.py wrote")
    parser.add_argument("layouts", nargs="*", default=list(LAYOUTS), help=f"any of {', '.join(LAYOUTS)}")
    parser.add_argument("--bin", type=Path, required=True, help="a release build of rowtime")
    parser.add_argument("--copies", type=Path, help="where to keep the inputs [default: DATA]")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    print(f"{'input':<12}{'rowtime':>9}{'DuckDB':>9}{'speed-up':>10}")
    for name in args.layouts:
        layout, path = LAYOUTS[name], (args.copies or args.data) / f"pageviews-{args.rows}.{name}"
        if not path.exists():
            layout.write(duckdb.read_parquet(str(args.data / "pageviews.parquet")).limit(args.rows), path)
        with tempfile.TemporaryDirectory() as scratch:
            ours, theirs = Path(scratch, "rowtime.parquet"), Path(scratch, "duckdb.parquet")
            runs = [(time_rowtime(args.bin, path, ours), time_duckdb(layout, path, theirs)) for _ in range(args.runs)]
            if rows_of(ours) != rows_of(theirs):
                sys.exit(f"{name}: the engines' rows differ")
        rowtime, peer = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:<12}{rowtime:>8.2f}s{peer:>8.2f}s{peer / rowtime:>9.1f}x", flush=True)


if __name__ == "__main__":
    main()

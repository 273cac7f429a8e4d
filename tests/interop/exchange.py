"""rowtime reads what pyarrow, DuckDB and Polars write, and they read what it writes."""

import datetime as dt
import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

NOON_MS = 1_710_072_000_123
NOON = dt.datetime(2024, 3, 10, 12, 0, 0, 123_000)
BEFORE_1970 = dt.datetime(1969, 12, 31, 23, 59, 59, 999_000)
POINT = pa.struct([("x", pa.uint8()), ("at", pa.timestamp("us", "UTC")), ("tags", pa.list_(pa.string()))])
TEXTS = ['a, "b"\n\tç', ""]


def same(values: list, kind: pa.DataType) -> tuple[pa.Array, list]:
    return pa.array([*values, None], kind), [*values, None]


def changed(values: list, kind: pa.DataType, expected: list) -> tuple[pa.Array, list]:
    return pa.array([*values, None], kind), [*expected, None]


# Each column as it is stored, and as rowtime must give it: times in UTC, floored to a millisecond.
COLUMNS = {
    "flag": same([True, False], pa.bool_()),
    "i8": same([-128, 127], pa.int8()),
    "i64": same([-(2**63), 2**63 - 1], pa.int64()),
    "u8": same([0, 255], pa.uint8()),
    "u16": same([0, 2**16 - 1], pa.uint16()),
    "u32": same([0, 2**32 - 1], pa.uint32()),
    "u64": same([0, 2**64 - 1], pa.uint64()),
    "f32": same([0.5, -1024.25], pa.float32()),
    "f64": same([0.1, -1e300], pa.float64()),
    "money": same([Decimal("-0.05"), Decimal("1234567.89")], pa.decimal128(9, 2)),
    "wide": same([Decimal("1" * 28 + ".0000000001"), Decimal(0)], pa.decimal128(38, 10)),
    "text": same(TEXTS, pa.string()),
    "large": same(TEXTS, pa.large_string()),
    "coded": same(["red", "red"], pa.dictionary(pa.int8(), pa.string())),
    "raw": same([b"\x00\xff", b""], pa.binary()),
    "day": same([NOON.date(), dt.date(1900, 1, 1)], pa.date32()),
    "clock": changed([dt.time(1, 2, 3, 4567), dt.time()], pa.time64("us"), [dt.time(1, 2, 3, 4000), dt.time()]),
    "millis": same([NOON, dt.datetime(9999, 12, 31)], pa.timestamp("ms")),
    "nanos": changed([NOON_MS * 10**6 + 999_999, -1], pa.timestamp("ns"), [NOON, BEFORE_1970]),
    "zoned": changed([NOON_MS * 1000, -1], pa.timestamp("us", "Asia/Kolkata"), [NOON, BEFORE_1970]),
    "numbers": same([[1, None, 2**32 - 1], []], pa.list_(pa.uint32())),
    "grid": same([[["a"], [], None], [[None]]], pa.large_list(pa.list_(pa.string()))),
    "point": same([{"x": 200, "at": NOON, "tags": ["t"]}, {"x": None, "at": None, "tags": None}], POINT),
    "pairs": same([[("a", 1), ("b", None)], []], pa.map_(pa.string(), pa.int64())),
}
TABLE = pa.table({name: stored for name, (stored, _) in COLUMNS.items()})
# DuckDB's v2 encoding gives far-apart 32-bit values deltas of 33 bits, which pyarrow refuses too.
WIDER = {"u32": pa.int64(), "numbers": pa.list_(pa.int64())}
WIDENED = pa.table({name: TABLE[name].cast(WIDER[name]) if name in WIDER else TABLE[name] for name in COLUMNS})
# The columns whose types a text file can show.
PLAIN = ["flag", "i64", "f64", "text", "day", "millis"]


def duckdb_copy(table: pa.Table, path: Path, options: str) -> None:
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.register("stored", table)
    db.execute(f"COPY stored TO $path ({options})", {"path": str(path)})


def write_ipc(new: Callable, path: Path, compression: str) -> None:
    with new(path, TABLE.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(TABLE, max_chunksize=2)


WRITERS: dict[str, Callable[[Path], object]] = {
    "pyarrow.parquet": lambda path: pq.write_table(TABLE, path),
    "int96.parquet": lambda path: pq.write_table(TABLE, path, use_deprecated_int96_timestamps=True),
    "spark.parquet": lambda path: pq.write_table(TABLE, path, flavor="spark", store_schema=False),
    "v2.parquet": lambda path: pq.write_table(TABLE, path, 1, data_page_version="2.0", compression="zstd"),
    "plain.parquet": lambda path: pq.write_table(TABLE, path, use_dictionary=False, compression="gzip"),
    "duckdb.parquet": lambda path: duckdb_copy(TABLE, path, "FORMAT parquet"),
    "duckdb-v2.parquet": lambda path: duckdb_copy(WIDENED, path, "FORMAT parquet, PARQUET_VERSION v2, COMPRESSION lz4"),
    "polars.parquet": lambda path: pl.DataFrame(TABLE).write_parquet(path),
    "pyarrow.arrow": lambda path: write_ipc(pa.ipc.new_file, path, "lz4"),
    "pyarrow.arrows": lambda path: write_ipc(pa.ipc.new_stream, path, "zstd"),
    "polars.arrow": lambda path: pl.DataFrame(TABLE).write_ipc(path),
    "polars.arrows": lambda path: pl.DataFrame(TABLE).write_ipc_stream(path),
}
PLAIN_WRITERS: dict[str, Callable[[pa.Table, Path], object]] = {
    "pyarrow.csv": pyarrow.csv.write_csv,
    "duckdb.csv.gz": lambda table, path: duckdb_copy(table, path, "FORMAT csv"),
    "duckdb.tsv": lambda table, path: duckdb_copy(table, path, "FORMAT csv, DELIMITER '\t'"),
    "duckdb.jsonl.zst": lambda table, path: duckdb_copy(table, path, "FORMAT json"),
    "polars.csv": lambda table, path: pl.DataFrame(table).write_csv(path),
    "polars-eu.csv": lambda table, path: pl.DataFrame(table).write_csv(path, separator=";", decimal_comma=True),
    "polars.jsonl": lambda table, path: pl.DataFrame(table).write_ndjson(path),
    "polars.avro": lambda table, path: pl.DataFrame(table).write_avro(path, compression="snappy", name="row"),
}
READERS: dict[str, dict[str, Callable[[Path], pa.Table]]] = {
    "parquet": {
        "pyarrow": pq.read_table,
        "duckdb": lambda path: pa.table(duckdb.read_parquet(str(path))),
        "polars": lambda path: pl.read_parquet(path).to_arrow(),
    },
    "arrow": {
        "pyarrow": lambda path: pa.ipc.open_file(path).read_all(),
        "polars": lambda path: pl.read_ipc(path).to_arrow(),
    },
    "arrows": {
        "pyarrow": lambda path: pa.ipc.open_stream(path).read_all(),
        "polars": lambda path: pl.read_ipc_stream(path).to_arrow(),
    },
}
TEXT_READERS: dict[str, dict[str, Callable[[Path], pa.Table]]] = {
    "csv.gz": {
        "duckdb": lambda path: pa.table(duckdb.read_csv(str(path), allow_quoted_nulls=False)),
        "polars": lambda path: pl.read_csv(path, try_parse_dates=True).to_arrow(),
    },
    "jsonl.zst": {
        "duckdb": lambda path: pa.table(duckdb.read_json(str(path)).select("* REPLACE (millis::TIMESTAMP AS millis)")),
    },
}


class Exchange(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def copy(self, source: Path, target: str) -> Path:
        """Passes every row of `source` through rowtime."""
        path, report = self.folder / target, self.folder / "report.json"
        command = [os.environ["ROWTIME"], "run", "-e", "SELECT * FROM t EMIT CHANGES;", f"--input=t={source}"]
        done = subprocess.run([*command, f"--output={path}", f"--report={report}"], capture_output=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr.decode())
        self.assertFalse(any(json.loads(report.read_text())["dropped"].values()), done.stderr.decode())
        return path

    def assert_holds(self, table: pa.Table, names: list[str]) -> None:
        self.assertEqual([name.lower() for name in table.column_names], names)
        found = {name: plain(column.to_pylist()) for name, column in zip(names, table.columns, strict=True)}
        wrong = {name: found[name] for name in names if found[name] != plain(COLUMNS[name][1])}
        self.assertFalse(wrong)

    def test_rowtime_reads_typed_files(self) -> None:
        for name, write in WRITERS.items():
            with self.subTest(name):
                write(self.folder / name)
                self.assert_holds(pq.read_table(self.copy(self.folder / name, "out.parquet")), list(COLUMNS))

    def test_rowtime_reads_text_and_avro(self) -> None:
        for name, write in PLAIN_WRITERS.items():
            with self.subTest(name):
                # In text, a row with nothing in it is a blank line.
                write(TABLE.select(PLAIN).append_column("n", pa.array([1, 2, 3])), self.folder / name)
                table = pq.read_table(self.copy(self.folder / name, "out.parquet"))
                self.assert_holds(table.select(range(len(PLAIN))), PLAIN)

    def test_peers_read_what_rowtime_writes(self) -> None:
        for readers, names in [(READERS, list(COLUMNS)), (TEXT_READERS, PLAIN)]:
            pq.write_table(TABLE.select(names), self.folder / "in.parquet")
            for extension, peers in readers.items():
                path = self.copy(self.folder / "in.parquet", f"out.{extension}")
                for peer, read in peers.items():
                    with self.subTest(f"{peer} reads {extension}"):
                        self.assert_holds(read(path), names)


def plain(value: object) -> object:
    """Evens out what the peers spell differently: zones, the case of field names, and map entries."""
    match value:
        case dt.datetime() if value.tzinfo:
            return value.astimezone(dt.UTC).replace(tzinfo=None)
        case {"key": key, "value": entry}:
            return [key, plain(entry)]
        case dict():
            return {name.lower(): plain(field) for name, field in value.items()}
        case list() | tuple():
            return [plain(element) for element in value]
    return value


if __name__ == "__main__":
    unittest.main()

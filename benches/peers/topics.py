#!/usr/bin/env python3
"""Time rowtime and Kafka Streams on the same topics of the same broker, and check that their rows agree."""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from engines import JobFailed, java_in, measure, write_topic_files
from suites import JOBS

# The topics and their rows are those of KafkaStreamsJobs.
SOURCES = "".join(
    f"CREATE STREAM {name} (id STRING KEY, amount BIGINT, latency DOUBLE) "
    f"WITH (KAFKA_TOPIC='timed-{name}', VALUE_FORMAT='JSON');"
    for name in ("pageviews", "orders", "shipments")
)
QUERIES = {
    "tumbling": """SELECT id, WINDOWSTART, COUNT(*), SUM(amount), MAX(latency) FROM pageviews
        WINDOW TUMBLING (SIZE 5 MINUTES, GRACE PERIOD 1 MINUTE) GROUP BY id EMIT FINAL;""",
    "session": """SELECT id, WINDOWSTART, WINDOWEND, COUNT(*), SUM(amount) FROM pageviews
        WINDOW SESSION (60 SECONDS, GRACE PERIOD 1 MINUTE) GROUP BY id EMIT FINAL;""",
    "join": """SELECT o.id, o.amount, s.amount FROM orders o
        JOIN shipments s WITHIN 1 HOUR GRACE PERIOD 1 MINUTE ON o.id = s.id EMIT CHANGES;""",
    "copy": "SELECT * FROM pageviews WHERE id IS NOT NULL EMIT CHANGES;",
}


@contextmanager
def broker(folder: Path) -> Iterator[str]:
    """Gives its address. It ends with its standard input."""
    command = [*java_in(folder), "peers.Broker", str(folder)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout
        yield next(line for line in process.stdout if line.startswith("serving")).split()[1]


def check_rows(ours: Path, theirs: Path) -> None:
    a, b = duckdb.read_csv(str(ours), header=True), duckdb.read_csv(str(theirs), header=False)
    if not len(a) or len(a) != len(b) or len(a.except_(b)) or len(b.except_(a)):
        raise JobFailed(f"rowtime's {len(a)} rows differ from Kafka Streams' {len(b)}")


def compare(name: str, data: Path, binary: Path, runs: int, folder: Path) -> str:
    records = write_topic_files(JOBS["tumbling" if name == "copy" else name], data, folder)
    ours, theirs = folder / "rowtime.csv", folder / "kafka-streams.csv"
    with broker(folder) as address:
        _, printed = measure([*java_in(folder), "peers.KafkaStreamsJobs", name, folder, theirs, address], folder)
        output = f"kafka://{address}/timed-copy" if name == "copy" else ours
        command = [binary, "run", "-e", SOURCES + QUERIES[name], "--bootstrap-servers", address, "--at-end", "hold"]
        timed = [measure([*command, "--output", output], folder)[0] for _ in range(runs)]  # type: ignore[list-item]
    if name != "copy":
        check_rows(ours, theirs)
    seconds, peer_seconds = statistics.median(run.seconds for run in timed), float(printed.split()[-1])
    rates = " | ".join(f"{records / it / 1000:,.0f}" for it in (seconds, peer_seconds))
    return f"| {name} | {records:,} | {rates} | {peer_seconds / seconds:.1f} | {timed[0].peak_mib:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that generate.py wrote")
    parser.add_argument("jobs", nargs="*", default=list(QUERIES))
    parser.add_argument("--bin", type=Path, required=True, help="a release build with the kafka feature")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print("| Job | Records | rowtime, thousands/s | Kafka Streams, thousands/s | Ratio | rowtime, MiB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in arguments.jobs:
        with tempfile.TemporaryDirectory() as folder:
            print(compare(name, arguments.data, arguments.bin, arguments.runs, Path(folder)), flush=True)


if __name__ == "__main__":
    main()

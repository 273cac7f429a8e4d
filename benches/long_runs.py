#!/usr/bin/env python3
"""Measures what a memory limit costs on state far beyond it, and what checkpoints cost.

    benches/long_runs.py memory path/to/rowtime DATA [JOB...]
    benches/long_runs.py checkpoints path/to/rowtime DATA [JOB...]

`memory` writes its input to DATA, and fails if a job's output changes under the limit or it misses a bound.
`checkpoints` runs the main jobs of peers/, on the DATA that peers/generate.py wrote. Needs numpy, pyarrow and GNU time.
"""

import argparse
import filecmp
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

LIMIT_MIB = 256
MOST_RSS_MIB = 384
MOST_SLOWDOWN = 4
ROW_GROUP = 122_880
DAY_MS = 86_400_000

# No session closes and no stored row expires before the end of input.
JOBS = {
    "sessions": (
        ["visits"],
        """SELECT id, WINDOWSTART AS ws, WINDOWEND AS we, COUNT(*) AS n, SUM(amount) AS total
        FROM visits WINDOW SESSION (1 DAY, GRACE PERIOD 1 MINUTE) GROUP BY id EMIT FINAL;""",
    ),
    "join": (
        ["orders", "shipments"],
        """SELECT o.id AS id, o.amount AS amount, o.note AS note, s.note AS shipping_note
        FROM orders o JOIN shipments s WITHIN 1 DAY GRACE PERIOD 1 MINUTE ON o.id = s.id EMIT CHANGES;""",
    ),
}
# Each source's keys, and how many rows each of them has.
SOURCES = {"visits": (10_000_000, 2), "orders": (18_000_000, 1), "shipments": (18_000_000, 1)}


def generate(path: Path, keys: int, rows_of_each: int) -> None:
    rng = np.random.default_rng(list(path.stem.encode()))
    ids = rng.permutation(np.repeat(np.arange(keys), rows_of_each))
    numbers = pa.array(rng.integers(10**11, 10**12, len(ids))).cast(pa.string())
    table = pa.table(
        {
            "ts": np.linspace(0, DAY_MS - 1, len(ids)).astype(np.int64),
            "id": ids,
            "amount": rng.integers(0, 10_000, len(ids)),
            "note": pc.binary_join_element_wise("customer reference", numbers, " "),
        }
    )
    pq.write_table(table, path, row_group_size=ROW_GROUP)


def measure(command: list[str]) -> tuple[float, float]:
    """The seconds that it takes, and its peak resident memory in MiB."""
    started = time.perf_counter()
    done = subprocess.run(["/usr/bin/time", "--format=%M", *command], check=False, stderr=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return time.perf_counter() - started, int(done.stderr.split()[-1]) / 1024


def memory(rowtime: Path, data: Path, jobs: list[str], work: Path) -> bool:
    passed = True
    data.mkdir(exist_ok=True)
    for job in jobs or JOBS:
        sources, query = JOBS[job]
        command, script = [str(rowtime), "run", "--quiet", f"--report={work}/report.json"], ""
        for name in sources:
            if not (path := data / f"{name}.parquet").exists():
                generate(path, *SOURCES[name])
            script += f"""CREATE STREAM {name} (ts BIGINT, id BIGINT KEY, amount BIGINT, note STRING)
                WITH (KAFKA_TOPIC='{name}', VALUE_FORMAT='JSON', TIMESTAMP='ts');"""
            command.append(f"--input={name}={path}")
        command += ["-e", script + query]
        free_seconds, free_rss = measure([*command, f"--output={work}/free.parquet", "--memory-limit=1TiB"])
        operators = json.loads((work / "report.json").read_text())["operators"]
        state = sum(operator["peak_state_bytes"] for operator in operators) / 2**20
        seconds, rss = measure([*command, f"--output={work}/limited.parquet", f"--memory-limit={LIMIT_MIB}MiB"])
        is_same = filecmp.cmp(work / "free.parquet", work / "limited.parquet", shallow=False)
        print(
            f"{job}: {state:.0f} MiB of state. Unlimited {free_seconds:.2f} s and {free_rss:.0f} MiB; "
            f"limited {seconds:.2f} s ({seconds / free_seconds:.2f} times) and {rss:.0f} MiB; "
            f"{'identical' if is_same else 'DIFFERENT'} output"
        )
        passed &= is_same and rss < MOST_RSS_MIB and seconds <= MOST_SLOWDOWN * free_seconds
    return passed


def checkpoints(rowtime: Path, data: Path, jobs: list[str], work: Path) -> bool:
    sys.path.append(str(Path(__file__).parent / "peers"))
    from workloads import WORKLOADS

    def timed(command: list[str]) -> float:
        shutil.rmtree(work)
        work.mkdir()
        return measure([*command, f"--output={work}/result.parquet"])[0]

    ratios = []
    for job in jobs or WORKLOADS:
        command = [str(rowtime), "run", "--quiet", "-e", WORKLOADS[job].script()]
        command += [f"--input={name}={data / name}.parquet" for name in WORKLOADS[job].inputs]
        pairs = [(timed(command), timed([*command, f"--state={work}/state"])) for _ in range(5)]
        plain, checkpointed = map(statistics.median, zip(*pairs, strict=True))
        ratios.append(checkpointed / plain)
        print(f"{job}: {plain:.3f} s, and {checkpointed:.3f} s with --state ({ratios[-1] - 1:+.1%})", flush=True)
    return max(ratios) < 1.1


def main() -> None:
    benchmarks: dict[str, Callable[[Path, Path, list[str], Path], bool]] = {
        "memory": memory,
        "checkpoints": checkpoints,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("rowtime", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        passed = benchmarks[arguments.benchmark](arguments.rowtime, arguments.data, arguments.jobs, Path(work))
    sys.exit(0 if passed else "a bound was missed")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Kills checkpointed runs at random moments, and checks that they end as undisturbed ones do.

    tests/kills.py path/to/rowtime --kills 200 --rows 2000000

Needs numpy and pyarrow. A kill counts only if the process was still running.
"""

import argparse
import gzip
import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SOURCES = """
CREATE STREAM a (ts BIGINT, id BIGINT KEY, tag STRING, v BIGINT)
  WITH (KAFKA_TOPIC='a', VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE STREAM b (ts BIGINT, id BIGINT KEY, tag STRING, v BIGINT)
  WITH (KAFKA_TOPIC='b', VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE TABLE t (ts BIGINT, id BIGINT PRIMARY KEY, tag STRING, v BIGINT)
  WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON', TIMESTAMP='ts');
"""
TOTALS = "COUNT(*) AS n, SUM(v) AS total, LATEST_BY_OFFSET(tag) AS last FROM a"
QUERIES = {
    "tumbling": f"TABLE r AS SELECT id, {TOTALS} WINDOW TUMBLING (SIZE 10 MINUTES, GRACE PERIOD 1 MINUTE) "
    "GROUP BY id EMIT FINAL",
    "hopping": f"TABLE r AS SELECT tag, {TOTALS} "
    "WINDOW HOPPING (SIZE 10 MINUTES, ADVANCE BY 2 MINUTES, GRACE PERIOD 1 MINUTE) GROUP BY tag EMIT FINAL",
    "session": f"TABLE r AS SELECT id, {TOTALS} WINDOW SESSION (2 MINUTES, GRACE PERIOD 1 MINUTE) "
    "GROUP BY id EMIT FINAL",
    "session updates": f"TABLE r AS SELECT id, {TOTALS} WINDOW SESSION (2 MINUTES, GRACE PERIOD 1 MINUTE) "
    "GROUP BY id EMIT CHANGES",
    "outer join": "STREAM r AS SELECT a.id AS id, a.tag AS tag, b.v AS v "
    "FROM a LEFT JOIN b WITHIN 1 MINUTE GRACE PERIOD 1 MINUTE ON a.id = b.id",
    "table join": "STREAM r AS SELECT a.id AS id, a.v AS v, t.tag AS tag FROM a JOIN t ON a.id = t.id",
}
OUTPUTS = [
    ["--output", "r.parquet"],
    ["--output", "r.csv.gz", "--dropped", "dropped.parquet"],
    ["--output", "r.arrow", "--emit", "changes"],
    ["--output", "r", "--partition-by", "hour"],
    ["--emit-records", "r.jsonl", "--dropped", "dropped.jsonl"],
]


def generate(folder: Path, rows: int, seed: int) -> list[str]:
    """Writes six hours of each source in three files, with one row in 200 late. Returns the arguments."""
    rng = np.random.default_rng(seed)
    for name in "abt":
        delay = np.where(rng.random(rows) < 0.005, 1_800_000, rng.integers(0, 30_000, rows))
        table = pa.table(
            {
                "ts": np.linspace(3_600_000, 7 * 3_600_000, rows).astype(np.int64) - delay,
                "id": rng.integers(0, rows // 100, rows),
                "tag": pa.array([f"tag {n}" for n in range(500)]).take(rng.integers(0, 500, rows)),
                "v": rng.integers(0, 1000, rows),
            }
        )
        (folder / name).mkdir()
        for part in range(3):
            rows_of_part = table.slice(part * rows // 3, rows // 3)
            pq.write_table(rows_of_part, folder / name / f"{part}.parquet", row_group_size=rows // 10)
    return [f"--input={name}={folder / name}" for name in "abt"]


def contents(path: Path) -> object:
    """The file's bytes, except where they show how the rows were cut into batches."""
    if path.name == "report.json":
        report = json.loads(path.read_text())
        return [report[part] for part in ("sources", "outputs", "dropped", "partly_late")]
    if path.suffix == ".arrow":
        return pa.ipc.open_file(path.read_bytes()).read_all()
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def outputs(folder: Path) -> dict[Path, object]:
    """Hidden files are included, since none may be left behind."""
    return {path.relative_to(folder): contents(path) for path in folder.rglob("*") if path.is_file()}


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def trial(command: list[str], work: Path, rng: random.Random) -> Counter[str]:
    """Runs `command` undisturbed, and then with kills until it finishes."""
    # With --state, a run that holds stops at the frontier, so its equal needs one too.
    own_state = [f"--state={emptied(work / 'state')}"] if "--at-end=hold" in command else []
    started = time.monotonic()
    subprocess.run(command + own_state, cwd=emptied(work / "undisturbed"), check=True)
    seconds = time.monotonic() - started

    state, folder = emptied(work / "state"), emptied(work / "killed")
    command = [*command, f"--state={state}", f"--checkpoint-every={max(1, int(seconds * 100))}ms"]
    command += rng.choice([[], [], ["--memory-limit=64KiB"]])
    counts = Counter[str]()
    while True:
        process = subprocess.Popen([*command, f"--threads={rng.choice([1, 2, 8])}"], cwd=folder)
        try:
            # Each attempt gets longer, so that even a slow one ends.
            process.wait(rng.uniform(0, seconds * (0.6 + counts["kills"] / 5)))
        except subprocess.TimeoutExpired:
            process.kill()
        if process.wait() != -9:
            break
        counts.update(kills=1, after_checkpoint=(state / "rowtime.checkpoint").exists())

    expected, found = outputs(work / "undisturbed"), outputs(folder)
    wrong = [str(name) for name in expected.keys() | found.keys() if expected.get(name) != found.get(name)]
    if process.returncode != 0 or wrong:
        sys.exit(f"status {process.returncode}, with {wrong} different in {work}, after {counts} of\n{command}")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rowtime", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--rows", type=int, default=60_000, help="in each source")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    # It is kept if a trial fails.
    work = Path(tempfile.mkdtemp(prefix="rowtime-kills-"))
    inputs = generate(work, arguments.rows, arguments.seed)
    rng, total = random.Random(arguments.seed), Counter[str]()
    # The lists' lengths have no common factor, so every pair comes up.
    pairs = zip(itertools.cycle(QUERIES.values()), itertools.cycle(OUTPUTS))
    for query, output in itertools.islice(pairs, rng.randrange(len(QUERIES) * len(OUTPUTS)), None):
        if total["kills"] >= arguments.kills:
            break
        command = [str(arguments.rowtime.resolve()), "run", "-e", f"{SOURCES}CREATE {query};", "--quiet"]
        command += [*inputs, *output, "--report=report.json", f"--at-end={rng.choice(['flush', 'hold'])}"]
        total += trial(command, work, rng) + Counter(runs=1)
    shutil.rmtree(work)
    print(f"{total['runs']} runs ended as undisturbed ones, after {total['kills']} kills", end="")
    print(f" ({total['after_checkpoint']} of which left a checkpoint)")


if __name__ == "__main__":
    main()

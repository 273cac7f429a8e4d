#!/usr/bin/env python3
"""Time jobs on one-thread workers on loopback, and print what a row costs in CPU and in bytes sent."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from workloads import WORKLOADS


@dataclass(frozen=True)
class Worker:
    address: str
    process: subprocess.Popen[str]
    log: Path

    def cpu_seconds(self) -> float:
        """Only Linux says."""
        stat = Path(f"/proc/{self.process.pid}/stat")
        ticks = stat.read_text().rsplit(")")[-1].split()[11:13] if stat.exists() else ["nan"]
        return sum(map(float, ticks)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def worker(rowtime: str, *options: object) -> Iterator[Worker]:
    """On a free port of loopback, in a folder of its own."""
    command = [rowtime, "worker", "--listen=127.0.0.1:0", *map(str, options)]
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "log").open("w") as log:
        process = subprocess.Popen(command, stderr=log, text=True, cwd=folder)
        try:
            while "," not in (said := Path(log.name).read_text()) and process.poll() is None:
                time.sleep(0.01)
            if not said.startswith("Listening on "):
                raise RuntimeError(f"the worker did not start: {said}")
            yield Worker(said.split()[2].rstrip(","), process, Path(log.name))
        finally:
            process.kill()
            process.wait()


def write_archive(table: pa.Table, folder: Path, partitions: int, file_rows: int, repeats: int = 0) -> None:
    """Deals rows at random, into files named as Kafka Connect names them. Each repeats rows of the last."""
    dealt = np.random.default_rng(1).integers(0, partitions, len(table))
    for partition in range(partitions):
        rows = table.filter(dealt == partition)
        (folder / f"partition={partition}").mkdir(parents=True)
        for start in range(0, len(rows), file_rows):
            name = f"partition={partition}/{folder.name}+{partition}+{start:010}.parquet"
            pq.write_table(rows.slice(start, file_rows + repeats), folder / name)


def measure(args: argparse.Namespace, data: Path, job: str, count: int, scratch: Path) -> str:
    """The fastest of the repeats, as a line of the table. No workers means one process with one thread."""
    command = [args.rowtime, "run", "-q", "-e", WORKLOADS[job].script(), "--threads=1"]
    command += [f"--output={scratch}/out.parquet", f"--report={scratch}/report.json"]
    for name in WORKLOADS[job].inputs:
        location = scratch / name if args.partitions else data / f"{name}.parquet"
        if not location.exists():
            write_archive(pq.read_table(data / f"{name}.parquet"), location, args.partitions, 1 << 19)
        command.append(f"--input={name}={location}")
    with ExitStack() as stack:
        options = ["--threads=1", f"--allow={data}", f"--allow={scratch}"]
        workers = [stack.enter_context(worker(args.rowtime, *options)) for _ in range(count)]
        command += [f"--workers={each.address}" for each in workers]

        def clocks() -> np.ndarray:
            return np.array([time.perf_counter(), sum(each.cpu_seconds() for each in workers), sum(os.times()[2:4])])

        def once() -> tuple[float, ...]:
            before = clocks()
            subprocess.run(command, check=True)
            return tuple(clocks() - before)

        seconds, on_workers, on_coordinator = min(once() for _ in range(args.repeats))
    report = json.loads((scratch / "report.json").read_text())
    rows = sum(source["rows"] for source in report["sources"].values())
    sent = sum(each["bytes_sent"] for each in report.get("workers", {}).values())
    costs = f"{on_workers / rows * 1e9:.1f} | {on_coordinator / rows * 1e9:.1f} | {sent / rows:.1f}"
    return f"| {job} | {count} | {seconds:.2f} | {costs} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rowtime", type=os.path.abspath, help="a binary with the cluster feature")
    parser.add_argument("--data", type=Path, help="what generate.py wrote [default: write it afresh]")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--partitions", type=int, default=0, help="read archives of this many, not plain files")
    parser.add_argument("--jobs", default="session")
    parser.add_argument("--workers", default="0,1,2")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = (args.data or Path(scratch)).resolve()
        if not args.data:
            sizes = [f"--rows={args.rows}", f"--row-group={min(args.rows // 16, 1 << 19)}"]
            subprocess.run([sys.executable, Path(__file__).with_name("generate.py"), data, *sizes], check=True)
        print("| Job | Workers | Seconds | Workers' CPU, ns/row | Coordinator's, ns/row | Sent, bytes/row |")
        print("|---|--:|--:|--:|--:|--:|")
        for job in args.jobs.split(","):
            for count in map(int, args.workers.split(",")):
                print(measure(args, data, job, count, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Time rowtime beside other engines, Parquet in to Parquet out, and compare the rows."""

import argparse
import json
import os
import platform
import statistics
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq
from engines import BATCH_PEERS, JVM_PEERS, JobFailed, Run, can_express, run_peer, run_rowtime
from suites import JOBS, SUITES


@dataclass(frozen=True)
class Figures:
    """One engine on one job: the median time and the greatest memory of its runs."""

    seconds: float
    peak_mib: float
    output_bytes: int


@dataclass
class Result:
    input_rows: int
    output_rows: int
    engines: dict[str, Figures]
    # The fastest peer's time over rowtime's.
    speedup: float | None = None
    # rowtime's output size over DuckDB's.
    size_ratio: float | None = None
    # rowtime's seconds, by --threads.
    threads: dict[int, float] = field(default_factory=dict)
    # The parts of rowtime's CPU time that go to decoding and to encoding.
    parquet_share: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        cells = [f"{engine} {it.seconds:6.3f}s {it.peak_mib:5.0f}MiB" for engine, it in self.engines.items()]
        if self.speedup:
            cells.append(f"{self.speedup:.2f}x")
        if self.size_ratio:
            cells.append(f"{self.size_ratio:.0%} of DuckDB's size")
        cells += [f"--threads {count} {seconds:.3f}s" for count, seconds in self.threads.items()]
        cells += [f"{part} {share:.0%}" for part, share in self.parquet_share.items()]
        return " | ".join(cells)


def fingerprint(path: Path) -> tuple[int, int]:
    """Row count and an order-independent hash of the rows' values."""
    values = ", ".join(f'"{column}"::VARCHAR' for column in pl.read_parquet_schema(path))
    return duckdb.read_parquet(str(path)).aggregate(f"count(*), sum(hash(row({values})))").fetchall()[0]


def measure(engine: str, name: str, args: argparse.Namespace, out: Path, *options: str) -> Run:
    out.unlink(missing_ok=True)
    try:
        if engine == "rowtime":
            return run_rowtime(args.bin, JOBS[name], args.data, out.parent, ["--output", out, *options])
        return run_peer(engine, name, args.data, out)
    except JobFailed as failure:
        raise JobFailed(f"{engine} failed: {failure}") from None


def thread_scaling(name: str, args: argparse.Namespace, expected: Path) -> dict[int, float]:
    out, seconds = expected.with_name("threads.parquet"), {}
    for count in args.threads:
        runs = [measure("rowtime", name, args, out, f"--threads={count}") for _ in range(args.runs)]
        if not pl.read_parquet(out).equals(pl.read_parquet(expected)):
            raise JobFailed(f"the rows or their order differ with --threads {count}")
        seconds[count] = statistics.median(run.seconds for run in runs)
    return seconds


def parquet_share(name: str, args: argparse.Namespace, scratch: Path) -> dict[str, float]:
    """Decoding is a run that reads the job's columns and keeps no row. Encoding is what Parquet adds to Arrow IPC."""
    job, discard = JOBS[name], ["--output", os.devnull, "--format"]
    whole, unencoded, *reads = (
        min(run_rowtime(args.bin, part, args.data, scratch, [*discard, kind]).cpu_seconds for _ in range(args.runs))
        for part, kind in [(job, "parquet"), (job, "arrows"), *((job.reading_only(s), "arrows") for s in job.inputs)]
    )
    return {"decode": sum(reads) / whole, "encode": max(whole - unencoded, 0) / whole} if whole else {}


def compare(name: str, args: argparse.Namespace, scratch: Path) -> Result | None:
    peers = [peer for peer in args.peers if can_express(peer, name)]
    outputs = {engine: scratch / f"{engine}.parquet" for engine in peers + ["rowtime"] * bool(args.bin)}
    if not outputs:
        return None
    rounds = [{engine: measure(engine, name, args, out) for engine, out in outputs.items()} for _ in range(args.runs)]
    prints = {engine: fingerprint(out) for engine, out in outputs.items()}
    if len(set(prints.values())) > 1:
        raise JobFailed(f"the engines' rows differ: {prints}")
    engines = {
        engine: Figures(
            statistics.median(runs[engine].seconds for runs in rounds),
            max(runs[engine].peak_mib for runs in rounds),
            out.stat().st_size,
        )
        for engine, out in outputs.items()
    }
    input_rows = sum(pq.read_metadata(args.data / f"{source}.parquet").num_rows for source in JOBS[name].inputs)
    result = Result(input_rows, next(iter(prints.values()))[0], engines)
    if ours := engines.get("rowtime"):
        if peers:
            result.speedup = min(engines[peer].seconds for peer in peers) / ours.seconds
        if "duckdb" in peers:
            result.size_ratio = ours.output_bytes / engines["duckdb"].output_bytes
        result.threads = thread_scaling(name, args, outputs["rowtime"])
        if args.parquet_share:
            result.parquet_share = parquet_share(name, args, scratch)
    return result


def write_json(path: Path, args: argparse.Namespace, results: dict[str, Result], failures: dict[str, str]) -> None:
    document = {
        "machine": {"platform": platform.platform(), "cores": len(os.sched_getaffinity(0))},
        "versions": {peer: version(peer) for peer in args.peers if peer in BATCH_PEERS},
        "runs": args.runs,
        "jobs": {name: asdict(result) for name, result in results.items()},
        "failures": failures,
    }
    path.write_text(json.dumps(document, indent=2) + "\n")


def parse_arguments() -> argparse.Namespace:
    def names(text: str) -> list[str]:
        return text.split(",") if text else []

    def counts(text: str) -> list[int]:
        return [int(count) for count in names(text)]

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that generate.py wrote")
    parser.add_argument("jobs", nargs="*", default=["main"], help=f"suites or jobs: {', '.join([*SUITES, *JOBS])}")
    parser.add_argument("--bin", type=Path, help="a release build of rowtime; without it, only peers run")
    parser.add_argument("--peers", type=names, default=BATCH_PEERS, help=f"any of {','.join(BATCH_PEERS + JVM_PEERS)}")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--threads", type=counts, default=[], help="also time rowtime with each of these, such as 1,2")
    parser.add_argument("--parquet-share", action="store_true", help="also measure rowtime's CPU time in Parquet")
    parser.add_argument("--json", type=Path, help="write every figure to this file")
    parser.add_argument("--min-each", type=float, default=0, help="fail if any speed-up is lower")
    parser.add_argument("--min-mean", type=float, default=0, help="fail if the geometric mean is lower")
    args = parser.parse_intermixed_args()
    args.jobs = [name for chosen in args.jobs for name in SUITES.get(chosen, [chosen])]
    if unknown := (set(args.jobs) - set(JOBS)) | (set(args.peers) - {*BATCH_PEERS, *JVM_PEERS}):
        parser.error(f"no such job or peer: {', '.join(sorted(unknown))}")
    return args


def main() -> None:
    args = parse_arguments()
    results: dict[str, Result] = {}
    failures: dict[str, str] = {}
    for name in args.jobs:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                if result := compare(name, args, Path(scratch)):
                    results[name] = result
                    print(f"{name:22} {result}", flush=True)
        except JobFailed as failure:
            failures[name] = str(failure)
            print(f"{name}: {failure}", file=sys.stderr, flush=True)
        if args.json:
            write_json(args.json, args, results, failures)
    too_slow = False
    if speedups := [result.speedup for result in results.values() if result.speedup]:
        mean = statistics.geometric_mean(speedups)
        print(f"against the fastest peer: geometric mean {mean:.2f}x, worst {min(speedups):.2f}x")
        too_slow = mean < args.min_mean or min(speedups) < args.min_each
    sys.exit(bool(failures) or too_slow)


if __name__ == "__main__":
    main()

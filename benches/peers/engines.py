"""Run one job on one engine, in a process of its own. As a program, this is that process for a Python peer."""

import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import polars as pl
from job import Workload
from suites import JOBS

BATCH_PEERS = ("duckdb", "polars", "datafusion")
JVM_PEERS = ("kafka-streams", "flink", "flink-batch")
JVM_JOBS = ("tumbling", "session", "join")
JVM_CLASS_PATH = ":".join(str(Path(__file__).parent / "jvm/target" / part) for part in ("classes", "dependency/*"))


class JobFailed(Exception):
    pass


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def can_express(peer: str, name: str) -> bool:
    job = JOBS[name]
    if peer in JVM_PEERS:
        # Flink has no session windows in batch mode.
        return name in JVM_JOBS and (peer, name) != ("flink-batch", "session")
    if peer == "polars":
        return job.polars is not None
    return job.duckdb is not None and (peer == "duckdb" or job.datafusion_too)


def measure(command: Sequence[str | Path], scratch: Path) -> tuple[Run, str]:
    """Run a command; return what it cost and what it printed."""
    usage = scratch / "usage"
    start = time.perf_counter()
    timed = ["/usr/bin/time", "-f%U %S %M", "-o", str(usage), *map(str, command)]
    done = subprocess.run(timed, capture_output=True, text=True, check=False)
    wall = time.perf_counter() - start
    if done.returncode:
        raise JobFailed(done.stderr.strip()[-2000:] or f"exit status {done.returncode}")
    user, system, peak_kib = map(float, usage.read_text().split())
    return Run(wall, user + system, peak_kib / 1024), done.stdout


def run_rowtime(binary: Path, job: Workload, data: Path, scratch: Path, options: Sequence[str | Path]) -> Run:
    """rowtime is timed as a whole process."""
    script = scratch / "job.sql"
    script.write_text(job.script())
    inputs = [f"--input={source}={data / source}.parquet" for source in job.inputs]
    return measure([binary, "run", script, *inputs, *job.options, *options], scratch)[0]


def run_peer(peer: str, name: str, data: Path, out: Path) -> Run:
    """A peer times itself, leaving out its start-up, and prints the seconds last."""
    if peer in JVM_PEERS:
        return run_jvm(peer, name, data, out)
    run, printed = measure([sys.executable, __file__, peer, name, data, out], out.parent)
    return replace(run, seconds=float(printed.split()[-1]))


def java_in(folder: Path) -> list[str]:
    return ["java", "-XX:+UseParallelGC", "-Xms4g", "-Xmx4g", f"-Djava.io.tmpdir={folder}", "-cp", JVM_CLASS_PATH]


def write_topic_files(job: Workload, data: Path, folder: Path) -> int:
    """What KafkaStreamsJobs loads its topics from. Returns the number of rows."""
    rows = 0
    for source in job.inputs:
        columns = pl.read_parquet(data / f"{source}.parquet", columns=job.columns_read(source))
        columns.write_csv(folder / f"{source}.csv", include_header=False)
        rows += len(columns)
    return rows


def run_jvm(peer: str, name: str, data: Path, out: Path) -> Run:
    folder = out.parent / f"{peer}-{time.time_ns()}"
    folder.mkdir()
    java = java_in(folder)
    if peer == "kafka-streams":
        write_topic_files(JOBS[name], data, folder)
        run, printed = measure([*java, "peers.KafkaStreamsJobs", name, folder, folder / "rows.csv"], folder)
        rows = duckdb.read_csv(str(folder / "rows.csv"), header=False)
    else:
        mode = "batch" if peer == "flink-batch" else "streaming"
        run, printed = measure([*java, "peers.FlinkJobs", name, mode, data.resolve(), folder], folder)
        rows = duckdb.read_parquet(str(folder / "rows/part-*"))
    rows.write_parquet(str(out))
    return replace(run, seconds=float(printed.split()[-1]))


def time_in_process(peer: str, job: Workload, data: Path, out: Path) -> float:
    paths = {name: str(data / f"{name}.parquet") for name in job.inputs}
    if peer == "polars":
        assert job.polars
        start = time.perf_counter()
        job.polars(lambda name: pl.scan_parquet(paths[name])).sink_parquet(out, compression="snappy")
    elif peer == "duckdb":
        db = duckdb.connect()
        db.execute("SET enable_progress_bar = false")
        start = time.perf_counter()
        for name, path in paths.items():
            db.read_parquet(path).create_view(name)
        db.execute(f"COPY ({job.duckdb}) TO $out (FORMAT parquet, COMPRESSION snappy)", {"out": str(out)})
    else:
        import datafusion

        assert job.duckdb
        context = datafusion.SessionContext()
        start = time.perf_counter()
        for name, path in paths.items():
            context.register_parquet(name, path)
        context.sql(job.duckdb).write_parquet(out, compression="snappy")
    return time.perf_counter() - start


if __name__ == "__main__":
    print(time_in_process(sys.argv[1], JOBS[sys.argv[2]], Path(sys.argv[3]), Path(sys.argv[4])))

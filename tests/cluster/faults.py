"""A run that cannot go on fails soon, names the worker, and leaves no output."""

import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import ROWTIME, Case, example, naming

from cluster import Worker, worker

QUERY = "SELECT k, COUNT(*) FROM a WINDOW SESSION (1 SECOND) GROUP BY k EMIT CHANGES;"
RUN = ["run", "-e", QUERY, "--time=a=ts"]
SMALL = [*RUN, "--input=a=small.parquet"]


class Faults(Case):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        rows = np.arange(3_000_000)
        table = pa.table({"ts": rows, "k": rows % 100_003})
        pq.write_table(table, cls.folder / "large.parquet", row_group_size=10_000)
        pq.write_table(table[:100], cls.folder / "small.parquet")
        (cls.folder / "other").mkdir()
        recipe = re.sub(r"DNS:\S+", "IP:127.0.0.1", example("openssl req"))
        for folder in (cls.folder, cls.folder / "other"):
            subprocess.run(["sh", "-ec", recipe], cwd=folder, capture_output=True, check=True)

    def start(self, *options: str) -> Worker:
        return self.enterContext(worker(ROWTIME, f"--allow={self.folder}", *options))

    def begin_long_run(self, workers: list[Worker]) -> tuple[subprocess.Popen[str], Path]:
        """Returns once results are being written, beside an earlier output."""
        out = self.folder / self.id()
        out.mkdir()
        (out / "rows.csv").write_text("earlier")
        command = [ROWTIME, *RUN, "--input=a=large.parquet", f"--output={out}/rows.csv", f"--report={out}/report.json"]
        command += ["--batch-size=64", *naming(workers)]
        run = self.enterContext(subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, text=True))
        self.addCleanup(run.kill)
        while run.poll() is None and sum(file.stat().st_size for file in out.iterdir()) < 10_000:
            time.sleep(0.01)
        return run, out

    def lose_a_worker(self, by: signal.Signals) -> None:
        victim = self.start()
        run, out = self.begin_long_run([self.workers[0], victim, self.workers[1]])
        victim.process.send_signal(by)
        _, said = run.communicate(timeout=300)
        self.assertEqual(run.returncode, 1, said)
        self.assertIn(f"worker {victim.address} was lost", said)
        self.assertEqual({file.name: file.read_text() for file in out.iterdir()}, {"rows.csv": "earlier"})
        self.assert_as_on_one_machine(*SMALL[1:])

    def test_killed_worker(self) -> None:
        self.lose_a_worker(signal.SIGKILL)

    def test_frozen_worker(self) -> None:
        self.lose_a_worker(signal.SIGSTOP)

    def test_workers_leave_a_run_whose_coordinator_is_killed(self) -> None:
        workers = [self.start(), self.start()]
        run, _ = self.begin_long_run(workers)
        run.kill()
        deadline = time.monotonic() + 300
        while not all("Left a run" in each.log.read_text() for each in workers):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def test_worker_that_is_not_running(self) -> None:
        gone = self.start()
        gone.process.kill()
        gone.process.wait()
        done = self.rowtime(*SMALL, *naming([self.workers[0], gone]))
        self.assert_fails(done, 1, f"worker {gone.address} cannot be reached")

    def test_tls_and_secret(self) -> None:
        keys = [f"--tls-cert={self.folder}/worker.pem", f"--tls-key={self.folder}/worker.key"]
        workers = [self.start(*keys, f"--secret-file={self.folder}/secret") for _ in range(2)]
        run = [*SMALL, *naming(workers)]
        done = self.rowtime(*run, "--tls-ca=worker.pem", "--secret-file=secret")
        self.assertEqual((done.returncode, done.stdout), (0, self.rowtime(*SMALL).stdout), done.stderr)
        for options, cause in [
            (["--tls-ca=worker.pem", "--secret-file=other/secret"], "the secret is wrong or missing"),
            (["--tls-ca=worker.pem"], "the secret is wrong or missing"),
            (["--tls-ca=other/worker.pem", "--secret-file=secret"], "invalid peer certificate"),
            (["--secret-file=secret"], "both ends agree on TLS"),
        ]:
            done = self.rowtime(*run, *options)
            self.assert_fails(done, 1, "worker 127.0.0.1:", cause)
            for secret in self.folder.rglob("secret"):
                self.assertNotIn(secret.read_text().strip(), done.stderr + workers[0].log.read_text())

    def test_worker_reads_only_where_it_is_allowed(self) -> None:
        inner = self.folder / "inner"
        inner.mkdir()
        (inner / "link.parquet").symlink_to(self.folder / "small.parquet")
        for options in ([f"--allow={inner}"], []):
            narrow = self.enterContext(worker(ROWTIME, *options))
            for location in ("small.parquet", "inner/../small.parquet", "inner"):
                done = self.rowtime(*RUN, f"--input=a={location}", *naming([self.workers[0], narrow]))
                self.assert_fails(done, 1, f"worker {narrow.address}: ", "outside what it may read")

    def test_state_that_outgrows_a_worker(self) -> None:
        tight = self.start("--memory-limit=1MiB")
        done = self.rowtime(*RUN, "--input=a=large.parquet", "-o=never.parquet", *naming([self.workers[0], tight]))
        self.assert_fails(done, 1, f"worker {tight.address}: ", "--memory-limit")

    def test_arguments_that_cannot_work(self) -> None:
        workers = naming(self.workers)
        (self.folder / "short").write_text("password")
        for arguments, cause in [
            ([*SMALL, *workers, "--state=state"], "cannot be used with --state"),
            ([*SMALL, *workers, *workers], "twice"),
            ([*SMALL, "--workers=localhost"], "HOST:PORT"),
            ([*SMALL, *workers, "--secret-file=short"], "openssl rand"),
            ([*SMALL, *workers, "--tls-ca=secret"], "not in PEM format"),
        ]:
            self.assert_fails(self.rowtime(*arguments), 2, cause)

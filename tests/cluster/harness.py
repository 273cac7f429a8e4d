"""A folder of input, three workers that may read it, and runs with them and without."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

from cluster import Worker, worker

ROWTIME = os.environ["ROWTIME"]
ROOT = Path(__file__).resolve().parents[2]


class Case(unittest.TestCase):
    maxDiff = 3000
    folder: Path
    workers: list[Worker]

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        options = [(f"--allow={cls.folder}", f"--threads={threads}") for threads in (1, 2, 1)]
        cls.workers = [cls.enterClassContext(worker(ROWTIME, *each)) for each in options]

    def rowtime(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [ROWTIME, *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=600, check=False)

    def outcome(self, *arguments: str) -> tuple[list[str], list[str], dict[str, Any]]:
        """The rows, the dropped rows and the report, less what measures time and memory."""
        done = self.rowtime("run", *arguments, "--output=-", "--dropped=dropped.jsonl", "--report=report.json")
        self.assertEqual(done.returncode, 0, done.stderr)
        report = json.loads((self.folder / "report.json").read_text())
        del report["seconds"]
        for operator in report["operators"]:
            del operator["peak_state_bytes"]
        # A source drops rows as it reads ahead, so where those come depends on the batch size too.
        dropped = (self.folder / "dropped.jsonl").read_text().splitlines()
        dropped.sort(key=lambda line: "" if json.loads(line).get("operator") else line)
        return done.stdout.splitlines(), dropped, report

    def assert_as_on_one_machine(self, *arguments: str, batch_size: int = 8192) -> dict[str, Any]:
        """Gives the report of the run on workers."""
        *expected, expected_report = self.outcome(*arguments)
        *found, report = self.outcome(*arguments, f"--batch-size={batch_size}", *naming(self.workers))
        self.assertTrue(expected[0], "the query gives no rows")
        for expected_lines, lines in zip(expected, found, strict=True):
            pairs = zip(lines, expected_lines, strict=False)
            self.assertIsNone(next((pair for pair in pairs if pair[0] != pair[1]), None))
            self.assertEqual(len(lines), len(expected_lines))
        self.assertEqual(report, expected_report | {"workers": report["workers"]})
        return report

    def assert_fails(self, done: subprocess.CompletedProcess[str], status: int, *parts: str) -> None:
        self.assertEqual(done.returncode, status, done.stderr)
        for part in parts:
            self.assertIn(part, done.stderr)


def naming(workers: list[Worker]) -> list[str]:
    return ["--workers", ",".join(each.address for each in workers)]


def example(words: str) -> str:
    """The manual's first block of commands with these words."""
    blocks = (ROOT / "docs/cluster.md").read_text().split("```sh\n")[1:]
    return next(block for block in blocks if words in block).split("```")[0]

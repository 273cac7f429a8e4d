"""The ten benchmark jobs give the same on three workers, each of which does its share."""

import subprocess
import sys

import generate
import numpy as np
import pyarrow.parquet as pq
from harness import Case
from workloads import WORKLOADS

from cluster import write_archive


class Jobs(Case):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        sizes = ["--rows=24000", "--rate=2", "--users=3000", "--row-group=1000"]
        subprocess.run([sys.executable, generate.__file__, cls.folder, *sizes], check=True)
        noise = np.random.default_rng(1)
        for file in cls.folder.glob("*.parquet"):
            table = pq.read_table(file)
            delays = (noise.random(len(table)) < 0.03) * noise.random(len(table)) * len(table)
            table = table.take(np.argsort(np.arange(len(table)) + delays, kind="stable"))
            pq.write_table(table, file, row_group_size=len(table) // 20)
            write_archive(table, cls.folder / "archive" / file.stem, partitions=6, file_rows=900)

    def check(self, location: str, batch_size: int) -> None:
        for name, job in WORKLOADS.items():
            with self.subTest(name):
                inputs = [f"--input={source}={location.format(source)}" for source in job.inputs]
                report = self.assert_as_on_one_machine("-e", job.script(), *inputs, batch_size=batch_size)
                if name != "stream-table":
                    self.assertGreater(report["dropped"]["late"], 0)
                for stage in ("rows_read", "rows_applied"):
                    shares = [each[stage] for each in report["workers"].values()]
                    self.assertGreater(min(shares), sum(shares) / 6, f"{stage}: {shares}")

    def test_partitioned_archive(self) -> None:
        self.check("archive/{}", batch_size=64)

    def test_plain_files(self) -> None:
        self.check("{}.parquet", batch_size=8192)

"""Remote locations give the rows that the same files give locally, and no message holds a secret."""

import functools
import gzip
import http.server
import os
import random
import socket
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

from server import KEY_ID, REGION, SECRET, serve

QUERY = "SELECT * FROM t EMIT CHANGES;"
# Enough for each file to be fetched in several parts.
ROWS = 60_000


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


class QuietServer(http.server.ThreadingHTTPServer):
    def handle_error(self, *_: object) -> None:
        """A client that wanted only the start of a file hangs up."""


class Locations(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.server = cls.enterClassContext(serve(Path(cls.enterClassContext(tempfile.TemporaryDirectory()))))
        cls.files = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        noise = random.Random(1)
        cls.csv = "n,text\n" + "".join(f"{n},x{noise.randbytes(24).hex()}\n" for n in range(ROWS))
        (cls.files / "t.csv").write_text(cls.csv)
        (cls.files / "t.csv.gz").write_bytes(gzip.compress(cls.csv.encode(), 1))
        for extension in ("parquet", "arrow", "arrows", "jsonl.zst"):
            cls.rowtime(cls.files / "t.csv", f"--output={cls.files}/t.{extension}").check_returncode()
        for file in cls.files.iterdir():
            cls.server.put(f"private/big/{file.name}", file.read_bytes())
        parts = {"day=a b/part-10.csv": 2, "day=a b/part-9.csv": 1, "day=c/p+1.csv": 3, "_temporary/0.csv": 9}
        for name, n in {**parts, "_SUCCESS": 9, "day=c/.p.crc": 9}.items():
            cls.server.put(f"private/hive/{name}", f"n\n{n}\n".encode())
        cls.server.put("private/hive2/other.csv", b"n\n9\n")
        cls.server.put("public/open.csv", b"n\n7\n")

    @classmethod
    def rowtime(cls, location: object, *options: str, **changed: str | None) -> subprocess.CompletedProcess[str]:
        """The environment holds nothing but the test server's address and keys."""
        keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": REGION}
        servers = {"AWS_ENDPOINT_URL": cls.server.endpoint, "AWS_METADATA_ENDPOINT": cls.server.endpoint}
        environment = {name: value for name, value in (keys | servers | changed).items() if value is not None}
        command = [os.environ["ROWTIME"], "run", "-e", QUERY, f"--input=t={location}", "--format=csv"]
        command += options or ["--output=-"]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)

    def assert_gives(self, done: subprocess.CompletedProcess[str], csv: str) -> None:
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertTrue(done.stdout.lower() == csv, f"it gave {len(done.stdout)} bytes: {done.stdout[:200]}")

    def assert_fails(self, done: subprocess.CompletedProcess[str], status: int, *words: str) -> None:
        self.assertEqual(done.returncode, status, done.stderr)
        for word in words:
            self.assertIn(word, done.stderr)
        for secret in (SECRET, KEY_ID, "hush", "Signature="):
            self.assertNotIn(secret, done.stderr)

    def test_every_format_from_s3(self) -> None:
        for file in self.files.iterdir():
            with self.subTest(file.name):
                self.assert_gives(self.rowtime(f"s3://private/big/{file.name}"), self.csv)

    def test_folders_and_globs_are_read_in_natural_order_without_markers(self) -> None:
        for location in ("hive", "hive/", "hive/*", "hive/**/*.csv", "hiv?/day=*/p*"):
            with self.subTest(location):
                self.assert_gives(self.rowtime(f"s3://private/{location}"), "n,day\n1,a b\n2,a b\n3,c\n")

    def test_with_no_keys_only_a_public_bucket_is_read(self) -> None:
        no_keys = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
        self.assert_gives(self.rowtime("s3://public/open.csv", **no_keys), "n\n7\n")
        self.assert_fails(self.rowtime("s3://private/hive/", **no_keys), 1, "403", "set AWS_ACCESS_KEY_ID")

    def test_a_presigned_url_is_read_and_never_repeated(self) -> None:
        report = self.files.parent / f"{self.files.name}.json"
        self.addCleanup(report.unlink)
        url = self.server.presign("GET", "private/big/t.parquet")
        done = self.rowtime(url, "--output=-", f"--report={report}")
        self.assert_gives(done, self.csv)
        self.assertNotIn("X-Amz", done.stderr + report.read_text())
        self.assert_fails(self.rowtime(url + "0"), 1, "private/big/t.parquet", "403")
        self.assert_fails(self.rowtime(url, "--time=t=missing"), 2)

    def test_a_web_server_that_gives_only_whole_files(self) -> None:
        with QuietServer(("127.0.0.1", 0), functools.partial(QuietHandler, directory=self.files)) as web:
            threading.Thread(target=web.serve_forever, daemon=True).start()
            root = f"http://someone:hush@127.0.0.1:{web.server_port}"
            for name in ("t.csv.gz", "t.parquet"):
                self.assert_gives(self.rowtime(f"{root}/{name}?token=hush"), self.csv)
            self.assert_fails(self.rowtime(f"{root}/none.csv?token=hush"), 2, "none.csv does not exist")
            web.shutdown()

    def test_faults_are_named(self) -> None:
        self.assert_fails(self.rowtime("s3://private/none"), 2, "s3://private/none")
        self.assert_fails(self.rowtime("s3://no-bucket/t.csv"), 2, "s3://no-bucket/t.csv")
        wrong = self.rowtime("s3://private/hive/", AWS_SECRET_ACCESS_KEY="hush", AWS_SESSION_TOKEN="hush")
        self.assert_fails(wrong, 1, "s3://private/hive/", "check AWS_ACCESS_KEY_ID")
        self.assert_fails(self.rowtime("s3://id:hush@private/t.csv"), 2, "environment")

    def test_a_server_that_is_down_is_named(self) -> None:
        with socket.socket() as silent:
            silent.bind(("127.0.0.1", 0))
            down = self.rowtime("s3://private/hive/", AWS_ENDPOINT_URL=f"http://127.0.0.1:{silent.getsockname()[1]}")
        self.assert_fails(down, 1, "s3://private/hive/", "refused")


if __name__ == "__main__":
    unittest.main()

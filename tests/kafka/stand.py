"""The servers that the tests share, each started at its first use, and what every test does with them."""

import atexit
import functools
import itertools
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
import urllib.request
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ROWTIME = os.environ["ROWTIME"]
BUILD = Path(os.environ["KAFKA_BUILD"])
SCRATCH = Path(tempfile.mkdtemp(prefix="rowtime-kafka-"))
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)

JAVA = ["java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx1g"]
CLASSES = ["-classpath", f"{BUILD / 'classes'}:{(BUILD / 'libraries').read_text().strip()}"]
PASSWORD = "correct-horse-battery"
# Only a test that fails waits this long.
PATIENCE = 240

START = 1_700_000_000_000
VIEWS = "CREATE STREAM views (usr STRING KEY, page STRING, n BIGINT) WITH (KAFKA_TOPIC='views', VALUE_FORMAT='JSON');"
# With so little grace, which rows are late depends on the exact order of arrival.
COUNTS = f"""{VIEWS} CREATE TABLE counts AS SELECT usr, COUNT(*) AS views, SUM(n) AS total FROM views
    WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 1 SECOND) GROUP BY usr EMIT CHANGES;"""
ARRIVALS = f"{VIEWS} SELECT ROWPARTITION AS p, ROWOFFSET AS o, ROWTIME AS t, usr, page, n FROM views EMIT CHANGES;"


class Record(NamedTuple):
    """A key or a value is its bytes as Latin-1 text."""

    key: str | None
    value: str | None
    time: int = START
    partition: int | None = None
    headers: Sequence[Sequence[str | None]] = ()
    offset: int | None = None


def views(count: int, start: int = START, seed: int = 0) -> list[Record]:
    """Records 10 ms apart, with ties, and up to 3 seconds out of order."""
    dice = random.Random(seed)
    return [
        Record(
            f"user {dice.randrange(200) ** 2}",
            json.dumps({"page": f"/{dice.randrange(20)}", "n": n}),
            start + 10 * (n + dice.randrange(300)),
        )
        for n in range(count)
    ]


def until[T](look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "what the test waits for has not happened"
        time.sleep(0.02)
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def serve(name: str, command: Sequence[str | Path]) -> subprocess.Popen[str]:
    with open(SCRATCH / f"{name}.log", "a") as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True)
    atexit.register(process.wait)
    atexit.register(process.kill)
    return process


class Kafka:
    """A broker with a plain listener and one for SASL over TLS, and Kafka's own clients for it."""

    def __init__(self) -> None:
        self.secured, self.certificate = f"127.0.0.1:{free_port()}", SCRATCH / "broker.pem"
        store = ["-keystore", str(SCRATCH / "broker.p12"), "-storepass", PASSWORD]
        for action in (
            ["-genkeypair", "-keyalg", "EC", "-dname", "CN=broker", "-ext", "SAN=ip:127.0.0.1"],
            ["-exportcert", "-rfc", "-file", str(self.certificate)],
        ):
            subprocess.run(["keytool", *action, *store], check=True, capture_output=True)
        self.settings = [
            f"listeners=SASL_SSL://{self.secured}",
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            f"ssl.keystore.location={SCRATCH / 'broker.p12'}",
            f"ssl.keystore.password={PASSWORD}",
            "sasl.enabled.mechanisms=PLAIN",
            (
                "listener.name.sasl_ssl.plain.sasl.jaas.config="
                f'org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="{PASSWORD}";'
            ),
            "auto.create.topics.enable=false",
            "log.cleaner.backoff.ms=100",
            "broker.session.timeout.ms=3000",
            "broker.heartbeat.interval.ms=300",
        ]
        self.start()
        self.client = serve("client", [*JAVA, *CLASSES, "Client", self.address])

    def start(self) -> None:
        self.broker = serve("broker", [*JAVA, *CLASSES, "peers.Broker", SCRATCH, *self.settings])
        assert self.broker.stdout
        serving = next((line for line in self.broker.stdout if line.startswith("serving")), None)
        assert serving, (SCRATCH / "broker.log").read_text()
        self.address = serving.split()[1]

    def crash(self) -> None:
        self.broker.kill()
        self.broker.wait()

    def call(self, do: str, **arguments: object) -> Any:  # noqa: ANN401
        assert self.client.stdin and self.client.stdout
        print(json.dumps({"do": do, **arguments}), file=self.client.stdin, flush=True)
        answer = self.client.stdout.readline()
        assert answer, (SCRATCH / "client.log").read_text()
        return json.loads(answer)


kafka = functools.cache(Kafka)


class Registry:
    """Apicurio Registry, through the Confluent API that it offers."""

    def __init__(self) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
        jar = next((BUILD / "registry").glob("*-runner.jar"))
        settings = ["http.host=127.0.0.1", f"http.port={port}", "log.console.stderr=true"]
        process = serve("registry", [*JAVA, *(f"-Dquarkus.{setting}" for setting in settings), "-jar", jar])

        def answers() -> bool:
            assert process.poll() is None, (SCRATCH / "registry.log").read_text()
            try:
                return self.call("subjects") is not None
            except OSError:
                return False

        until(answers)

    def call(self, path: str, body: object = None) -> Any:  # noqa: ANN401
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/{path}", data, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as answer:
            return json.load(answer)

    def register(self, subject: str, schema: object, kind: str = "AVRO", **more: object) -> str:
        """Gives what goes before each payload of that schema."""
        created = self.call(f"subjects/{subject}/versions", {"schema": json.dumps(schema), "schemaType": kind, **more})
        return "\0" + created["id"].to_bytes(4).decode("latin-1")


registry = functools.cache(Registry)


class Topic:
    numbers = itertools.count()

    def __init__(self, partitions: int, records: Iterable[Record] = (), **settings: str) -> None:
        """A setting's name has `_` for each `.`."""
        self.name, self.partitions = f"topic-{next(self.numbers)}", partitions
        self.url = f"kafka://{kafka().address}/{self.name}"
        self.call("create", settings={key.replace("_", "."): value for key, value in settings.items()})
        self.produce(records)

    def call(self, do: str, **arguments: object) -> Any:  # noqa: ANN401
        return kafka().call(do, **{"topic": self.name, "partitions": self.partitions, **arguments})

    def produce(self, records: Iterable[Record], **how: str) -> None:
        if listed := [record._asdict() for record in records]:
            self.call("produce", records=listed, **how)

    def records(self) -> list[Record]:
        """The committed ones, by partition and offset."""
        return sorted(map(Record._make, self.call("consume")), key=lambda record: (record.partition, record.offset))

    def contents(self) -> list[Record]:
        """The same without offsets, which transactions shift."""
        return [record._replace(offset=None) for record in self.records()]


class Case(unittest.TestCase):
    """Runs rowtime in a folder of the test's own."""

    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=SCRATCH))

    def start(self, sql: str, *options: str) -> subprocess.Popen[str]:
        command = [ROWTIME, "run", "-e", sql, *options]
        process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def finish(self, process: subprocess.Popen[str], status: int = 0) -> tuple[str, str]:
        out, err = process.communicate(timeout=PATIENCE)
        self.assertEqual(process.returncode, status, err)
        return out, err

    def stop(self, process: subprocess.Popen[str]) -> tuple[str, str]:
        process.send_signal(signal.SIGINT)
        return self.finish(process)

    def run_to_end(self, sql: str, *options: str) -> str:
        """Gives the summary."""
        return self.finish(self.start(sql, *options))[1]

    def rows(self, sql: str, *options: str) -> list[dict[str, Any]]:
        out, _ = self.finish(self.start(sql, *options, "--output", "-"))
        return [json.loads(line) for line in out.splitlines()]

    def refusal(self, status: int, sql: str, *options: str) -> str:
        return "".join(self.finish(self.start(sql, *options), status))

    def lines(self, pattern: str) -> list[dict[str, Any]]:
        files = sorted(self.folder.glob(pattern))
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]

    def write(self, name: str, text: str) -> str:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return name

    def archive(self, name: str, records: Iterable[Record]) -> str:
        """As `kcat -J` writes it."""
        lines = (
            {"topic": "views", "partition": it.partition, "offset": it.offset, "tstype": "create", "ts": it.time}
            | {"key": it.key, "payload": it.value}
            for it in records
        )
        return self.write(name, "".join(json.dumps(line) + "\n" for line in lines))

    def assert_same(self, found: Sequence[object], expected: Sequence[object]) -> None:
        """Names the first difference, where `assertEqual` would take minutes over a diff."""
        self.assertTrue(expected, "nothing is expected, so nothing is shown")
        for index, pair in enumerate(zip(found, expected, strict=False)):
            self.assertEqual(*pair, f"at {index}")
        self.assertEqual(len(found), len(expected))

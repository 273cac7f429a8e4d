"""A SeaweedFS server that listens on loopback only, and ends with the tests."""

import contextlib
import hashlib
import hmac
import json
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path

KEY_ID, SECRET, REGION = "rowtime-test-id", "rowtime-test-secret", "us-east-1"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
START_SECONDS = 90


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Server:
    def __init__(self, port: int) -> None:
        self.host = f"127.0.0.1:{port}"
        self.endpoint = f"http://{self.host}"

    def presign(self, method: str, path: str) -> str:
        """A URL that carries its own AWS Signature Version 4."""
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = [now[:8], REGION, "s3", "aws4_request"]
        path = urllib.parse.quote(f"/{path}")
        query = urllib.parse.urlencode(
            {
                "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
                "X-Amz-Credential": "/".join([KEY_ID, *scope]),
                "X-Amz-Date": now,
                "X-Amz-Expires": 600,
                "X-Amz-SignedHeaders": "host",
            }
        )
        request = f"{method}\n{path}\n{query}\nhost:{self.host}\n\nhost\nUNSIGNED-PAYLOAD"
        signed = "\n".join(["AWS4-HMAC-SHA256", now, "/".join(scope), hashlib.sha256(request.encode()).hexdigest()])
        key = f"AWS4{SECRET}".encode()
        for part in [*scope, signed]:
            key = hmac.digest(key, part.encode(), "sha256")
        return f"{self.endpoint}{path}?{query}&X-Amz-Signature={key.hex()}"

    def put(self, path: str, body: bytes = b"") -> None:
        headers = {"Content-Type": "application/octet-stream"}
        DIRECT.open(urllib.request.Request(self.presign("PUT", path), body, headers, method="PUT"), timeout=30).close()

    def make_bucket(self, name: str) -> None:
        """Waits for the server to start, too."""
        deadline = time.monotonic() + START_SECONDS
        for path, body in [(name, b""), (f"{name}/_ready", b"yes")]:
            while True:
                try:
                    self.put(path, body)
                    break
                except OSError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.2)


@contextlib.contextmanager
def serve(folder: Path) -> Iterator[Server]:
    """The bucket `private` needs the keys, and anyone may read `public`."""
    owner = {"name": "owner", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
    anyone = {"name": "anonymous", "actions": ["Read:public", "List:public"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [owner, anyone]}))
    services = [f"{name}.port{kind}" for name in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(services))
    command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.max=32", "-master.volumeSizeLimitMB=64"]
    command += [f"-{name}.localSocket={folder / name}.sock" for name in ("s3", "filer")]
    command += [f"-{service}={port}" for service, port in zip(services, ports, strict=True)]
    log = folder / "weed.log"
    with log.open("w") as out, subprocess.Popen(command, cwd=folder, stdout=out, stderr=out) as process:
        try:
            server = Server(ports[0])
            server.make_bucket("private")
            server.make_bucket("public")
            yield server
        except OSError as error:
            error.add_note(log.read_text()[-3000:])
            raise
        finally:
            process.kill()

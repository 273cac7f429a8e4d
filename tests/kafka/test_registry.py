"""AVRO and JSON_SR, checked against Avro's own library and a real Schema Registry."""

import base64
import json
import ssl
import subprocess
import threading
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, HTTPServer

from stand import COUNTS, SCRATCH, START, Case, Record, Topic, kafka, registry, views


def record_of(name: str, /, **fields: object) -> dict[str, object]:
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def encoded(schema: object, data: Sequence[object]) -> list[str]:
    return kafka().call("avro", schema=json.dumps(schema), data=[json.dumps(datum) for datum in data], decode=False)


def decoded(payloads: Sequence[str | None]) -> list[object]:
    """As a consumer would: by the schema that the first names."""
    assert payloads[0] and all(payload and payload[:5] == payloads[0][:5] for payload in payloads)
    schema = registry().call(f"schemas/ids/{int.from_bytes(payloads[0][:5].encode('latin-1'))}")["schema"]
    texts = kafka().call("avro", schema=schema, data=[payload and payload[5:] for payload in payloads], decode=True)
    return [json.loads(text.encode("latin-1")) for text in texts]


ORDER = record_of(
    "shop.Order",
    id="long",
    note=["null", "string"],
    price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    placed={"type": "long", "logicalType": "timestamp-millis"},
    day={"type": "int", "logicalType": "date"},
    state={"type": "enum", "name": "State", "symbols": ["OPEN", "PAID"]},
    weight="float",
    paid="boolean",
    code={"type": "fixed", "name": "Code", "size": 2},
    tags={"type": "map", "values": {"type": "array", "items": "int"}},
    buyer=record_of("Buyer", name="string", was=["null", "State"]),
    either=["null", "int", "string"],
)
AN_ORDER = {
    "id": -(2**40),
    "note": {"string": 'é"'},
    "price": "\xff\x38",
    "placed": START,
    "day": 365,
    "state": "PAID",
    "weight": 1.5,
    "paid": True,
    "code": "ab",
    "tags": {"a": [1, -2], "b": []},
    "buyer": {"name": "Ann", "was": {"shop.State": "OPEN"}},
    "either": {"string": "x"},
}
ITS_ROW = {
    "ROWKEY": 7,
    "ID": -(2**40),
    "NOTE": 'é"',
    "PRICE": -2.0,
    "PLACED": "2023-11-14T22:13:20.000",
    "DAY": "1971-01-01",
    "STATE": "PAID",
    "WEIGHT": 1.5,
    "PAID": True,
    "CODE": "YWI=",
    "TAGS": {"a": [1, -2], "b": []},
    "BUYER": {"NAME": "Ann", "WAS": "OPEN"},
    "EITHER": {"INT": None, "STRING": "x"},
}


def everything(format: str) -> str:
    return f"CREATE STREAM s WITH (FORMAT='{format}'); SELECT * FROM s EMIT CHANGES;"


class Schemas(Case):
    def reading(self, topic: Topic, name: str = "s") -> list[str]:
        return ["--input", f"{name}={topic.url}", "--schema-registry", registry().url]

    def orders(self) -> Topic:
        topic = Topic(1)
        key = registry().register(f"{topic.name}-key", "int") + encoded("int", [7])[0]
        topic.produce([Record(key, registry().register(f"{topic.name}-value", ORDER) + encoded(ORDER, [AN_ORDER])[0])])
        return topic

    def test_avro_columns_are_inferred(self) -> None:
        self.assertEqual(self.rows(everything("AVRO"), *self.reading(self.orders())), [ITS_ROW])

    def test_each_record_is_read_by_its_own_schema(self) -> None:
        topic, old, new = Topic(1), record_of("V", a="int"), record_of("V", b="string", a="long")
        first, second = (registry().register(f"{topic.name}-value", schema) for schema in (old, new))
        good = [first + encoded(old, [{"a": 1}])[0], second + encoded(new, [{"a": 2, "b": "x"}])[0]]
        topic.produce(Record(None, value) for value in [good[0], good[1][:-1], "{}", "\0\0\1\0\0\2", good[1]])
        rows = self.rows(everything("AVRO"), *self.reading(topic), "--dropped", "dropped.jsonl")
        self.assertEqual(rows, [{"B": None, "A": 1}, {"B": "x", "A": 2}])
        details = " / ".join(row["detail"] for row in self.lines("dropped.jsonl"))
        self.assertRegex(details, "does not fit its schema.* / .*zero byte.* / .*no Avro schema 65536")

        stated = everything("AVRO").replace("(", f"(VALUE_SCHEMA_ID={int.from_bytes(first.encode('latin-1'))}, ", 1)
        self.assertEqual(self.rows(stated, *self.reading(topic)), [{"A": 1}, {"A": 2}])

    def test_json_schema_columns_are_inferred(self) -> None:
        topic, point = Topic(1), {"type": "object", "properties": {"y": {"type": "number"}}}
        properties = {"z": {"type": ["null", "integer"]}, "at": {"type": "array", "items": {"$ref": "#/$defs/point"}}}
        schema = {"type": "object", "properties": properties, "$defs": {"point": point}}
        topic.produce([Record(None, registry().register(f"{topic.name}-value", schema, "JSON") + '{"at": [{"y": 1}]}')])
        rows = self.rows(everything("JSON_SR"), *self.reading(topic))
        self.assertEqual([list(row.items()) for row in rows], [[("Z", None), ("AT", [{"Y": 1.0}])]])

    def test_what_is_written_is_registered_and_can_be_read_again(self) -> None:
        source = self.orders()
        for format in ("JSON_SR", "AVRO"):
            sink = Topic(1)
            sql = f"CREATE STREAM s WITH (FORMAT='AVRO'); CREATE STREAM c WITH (FORMAT='{format}') AS SELECT * FROM s;"
            self.run_to_end(sql, *self.reading(source), "--output", sink.url)
            self.assertEqual(self.rows(everything(format), *self.reading(sink)), [ITS_ROW])
        (record,) = sink.records()
        self.assertEqual(decoded([record.key]), [7])
        (value,) = decoded([record.value])
        assert isinstance(value, dict)
        self.assertEqual(
            [value[name] for name in ("ID", "NOTE", "PRICE", "TAGS")],
            [{"long": -(2**40)}, {"string": 'é"'}, {"bytes": "\xff\x38"}]
            + [{"map": {"a": {"array": [{"int": 1}, {"int": -2}]}, "b": {"array": []}}}],
        )

    def test_avro_key_can_be_windowed(self) -> None:
        source, sink = Topic(1, views(500)), Topic(2)
        sql = COUNTS.replace("counts AS", "counts WITH (FORMAT='AVRO') AS")
        self.run_to_end(sql, *self.reading(source, "views"), "--output", sink.url)
        again = """CREATE TABLE s WITH (FORMAT='AVRO', WINDOW_TYPE='TUMBLING', WINDOW_SIZE='10 SECONDS');
            SELECT ROWKEY, WINDOWSTART, total FROM s;"""
        found = sorted(tuple(row.values()) for row in self.rows(again, *self.reading(sink)))
        rows = self.rows(sql, *self.reading(source, "views"))
        self.assert_same(found, sorted((row["USR"], row["WINDOWSTART"], row["TOTAL"]) for row in rows))

    def test_missing_registry_or_subject_is_named(self) -> None:
        topic = Topic(1)
        self.assertIn("--schema-registry", self.refusal(2, everything("AVRO"), "--input", f"s={topic.url}"))
        self.assertIn(
            f"no usable schema for {topic.name}-value", self.refusal(2, everything("AVRO"), *self.reading(topic))
        )


class StandIn(BaseHTTPRequestHandler):
    """Has what the real registry here lacks: a password, and schemas that refer to others."""

    INNER = record_of("Inner", n="int")

    def do_GET(self) -> None:
        outer = {"schema": json.dumps(record_of("Outer", inner="Inner"))}
        outer["references"] = [{"name": "Inner", "subject": "inner", "version": 1}]  # type: ignore[assignment]
        body = {"schema": json.dumps(self.INNER)} if self.path == "/subjects/inner/versions/1" else outer
        is_known = self.headers["Authorization"] == "Basic " + base64.b64encode(b"ann:right-horse").decode()
        self.send_response(200 if is_known else 401)
        self.end_headers()
        self.wfile.write(json.dumps(body if is_known else {"error_code": 401, "message": "horse"}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


class Secured(Case):
    def test_login_is_sent_and_never_shown(self) -> None:
        server = self.enterContext(HTTPServer(("127.0.0.1", 0), StandIn))
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.shutdown)
        host, topic = f"127.0.0.1:{server.server_port}", Topic(1, [Record(None, "\0\0\0\0\1\6")])
        sql, source = everything("AVRO").replace("FORMAT", "VALUE_FORMAT"), ["--input", f"s={topic.url}"]
        properties = self.write("client", f"schema.registry.url=http://{host}\nbasic.auth.user.info=ann:right-horse")
        self.assertEqual(self.rows(sql, *source, "--kafka-properties", properties), [{"INNER": {"N": 3}}])
        message = self.refusal(1, sql, *source, "--schema-registry", f"http://ann:wrong-horse@{host}")
        self.assertIn("401 Unauthorized", message)
        self.assertNotIn("horse", message)

    def test_certificate_is_trusted_only_when_named(self) -> None:
        key, certificate = SCRATCH / "registry.key", SCRATCH / "registry.pem"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=registry -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        server = self.enterContext(HTTPServer(("127.0.0.1", 0), StandIn))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.shutdown)
        topic, url = Topic(1, [Record(None, "\0\0\0\0\1\6")]), f"https://ann:right-horse@127.0.0.1:{server.server_port}"
        sql = everything("AVRO").replace("FORMAT", "VALUE_FORMAT")
        options = ["--input", f"s={topic.url}", "--schema-registry", url]
        self.assertIn("certificate", self.refusal(1, sql, *options))
        properties = self.write("client", f"schema.registry.ssl.ca.location={certificate}")
        self.assertEqual(self.rows(sql, *options, "--kafka-properties", properties), [{"INNER": {"N": 3}}])

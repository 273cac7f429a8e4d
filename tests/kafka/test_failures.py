"""What cannot work ends by itself, says why, and gives no secret away."""

import socket
import time

from stand import ARRIVALS, PASSWORD, VIEWS, Case, Record, Topic, kafka, views


class Failures(Case):
    def failure(self, *options: str, status: int = 1, sql: str = ARRIVALS) -> str:
        started = time.monotonic()
        message = self.refusal(status, sql, *options)
        print(f"[{time.monotonic() - started:.1f} s]", end=" ", flush=True)
        self.assertNotIn("horse", message)
        return message

    def secured(self, topic: Topic, *lines: str) -> list[str]:
        shared = ["security.protocol=SASL_SSL", "sasl.mechanism=PLAIN", f"ssl.ca.location={kafka().certificate}"]
        properties = self.write("client", "\n".join([*shared, "sasl.username=ann", *lines]))
        return ["--input", f"views=kafka://{kafka().secured}/{topic.name}", "--kafka-properties", properties]

    def test_unreachable_broker(self) -> None:
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{closed.getsockname()[1]}"
            message = self.failure("--input", f"views=kafka://{address}/views")
        self.assertRegex(message, f"cannot reach Kafka at {address}: .*Connection refused")

    def test_missing_topic(self) -> None:
        topic = Topic(1, views(1))
        self.assertRegex(self.failure("--input", f"views={topic.url}x"), f"no topic {topic.name}x. Did you mean topic-")
        missing = f"kafka://{kafka().address}/nowhere"
        self.assertIn("no topic nowhere", self.failure("--input", f"views={topic.url}", "--output", missing))

    def test_wrong_password(self) -> None:
        message = self.failure(*self.secured(Topic(1), "sasl.password=wrong-horse"))
        self.assertRegex(message, "authentication failed .*Invalid username or password")

    def test_right_password_reads_and_writes_over_tls(self) -> None:
        source, sink = Topic(2, views(100)), Topic(2)
        login = f'sasl.jaas.config=PlainLoginModule required \\\n username="ann" password="{PASSWORD}";'
        outputs = ["--output", f"views=kafka://{kafka().secured}/{sink.name}", "--state", "state", "--report", "-"]
        printed = self.finish(self.start(VIEWS, *self.secured(source, login), *outputs))
        self.assertEqual(len(sink.records()), 100)
        kept = [file.read_bytes() for file in self.folder.glob("state/**/*") if file.is_file()]
        self.assertNotIn(PASSWORD.encode(), b"".join([*kept, *(text.encode() for text in printed)]))

    def test_untrusted_certificate(self) -> None:
        options = self.secured(Topic(1), f"sasl.password={PASSWORD}", "ssl.ca.location=probe")
        self.assertRegex(self.failure(*options), "cannot set up TLS .*certificate")

    def test_mistakes_in_the_properties(self) -> None:
        topic = Topic(1)
        for line, expected in [
            (f"sasl.pasword={PASSWORD}", '"sasl.pasword"'),
            (PASSWORD, "line 5 is not KEY=VALUE"),
            (f"ssl.truststore.password={PASSWORD}", "ssl.truststore.password"),
        ]:
            self.assertIn(expected, self.failure(*self.secured(topic, line), status=2))

    def test_record_that_the_broker_refuses(self) -> None:
        source = Topic(1, [Record("a", '{"page": "' + "x" * 5000 + '"}')])
        sink = Topic(1, max_message_bytes="1000")
        for state in ([], ["--state", "state"]):
            message = self.failure("--input", f"views={source.url}", "--output", sink.url, *state)
            self.assertRegex(message, f"cannot write to {sink.name} .*too large")

    def test_output_that_is_an_input(self) -> None:
        topic = Topic(1)
        message = self.failure("--input", f"views={topic.url}", "--output", topic.url, status=2)
        self.assertIn("is also the input of VIEWS", message)

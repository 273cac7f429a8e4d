"""`--follow`"""

import json
import subprocess
import time

from stand import ARRIVALS, COUNTS, START, VIEWS, Case, Record, Topic, until, views

FINAL = COUNTS.replace("EMIT CHANGES", "EMIT FINAL")


def view(n: int, partition: int, seconds: int) -> Record:
    return Record("a", json.dumps({"n": n}), START + seconds * 1000, partition)


def next_row(process: subprocess.Popen[str]) -> dict[str, int]:
    assert process.stdout and process.stderr
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return json.loads(line)


class Following(Case):
    def test_closed_windows_come_out_although_partitions_are_idle(self) -> None:
        for options in ([], ["--state", "state"]):
            source, sink = Topic(4, [view(0, 0, 1)]), Topic(1)
            outputs = ["--output", sink.url, "--output", "-"]
            process = self.start(FINAL, "--input", f"views={source.url}", "--follow", *outputs, *options)
            time.sleep(2)
            delays = []
            for n in range(1, 6):
                source.produce([view(n, 0, 10 * n + 1)])
                produced = time.monotonic()
                self.assertEqual(next_row(process)["TOTAL"], n - 1)
                until(lambda: len(sink.records()) == n)  # noqa: B023
                delays.append(time.monotonic() - produced)
            print(f"[{max(delays):.2f} s from a closing record to its result]", end=" ", flush=True)
            self.assertIn("Read 6 rows", self.stop(process)[1])
            self.assertEqual(len(sink.records()), 5, "the last window is still open")

    def test_partition_is_waited_for_until_the_idle_timeout(self) -> None:
        source = Topic(2, [view(1, 0, 1), view(3, 0, 3), view(2, 1, 2), view(5, 1, 5)])
        process = self.start(ARRIVALS, "--input", f"views={source.url}", "--follow", "--idle-timeout", "1h")
        self.assertEqual([next_row(process)["N"] for _ in range(3)], [1, 2, 3])
        time.sleep(1.5)
        source.produce([view(4, 0, 4), view(6, 0, 6)])
        self.assertEqual([next_row(process)["N"] for _ in range(2)], [4, 5])

    def test_idle_topic_does_not_hold_up_a_join_and_a_new_partition_is_read(self) -> None:
        source, users = Topic(1, [view(1, 0, 1)]), Topic(1, [Record("a", "Ann")])
        sql = f"""{VIEWS} CREATE TABLE users (id STRING PRIMARY KEY, name STRING) WITH (FORMAT='KAFKA');
            SELECT n, name FROM views JOIN users ON usr = id EMIT CHANGES;"""
        process = self.start(sql, "--input", f"views={source.url}", "--input", f"users={users.url}", "--follow")
        self.assertEqual(next_row(process), {"N": 1, "NAME": "Ann"})
        source.call("grow", partitions=2)
        source.produce([view(2, 1, 2)])
        self.assertEqual(next_row(process), {"N": 2, "NAME": "Ann"})

    def test_finished_parts_can_be_read_meanwhile(self) -> None:
        source = Topic(1, views(1000))
        options = ["--input", f"views={source.url}", "--follow", "--roll-every", "200ms", "--output", "rows.jsonl"]
        process = self.start(ARRIVALS, *options, "--output", "table")
        until(lambda: len(self.lines("rows.jsonl/part-*")) == 1000)
        source.produce(views(500))
        until(lambda: len(self.lines("rows.jsonl/part-*")) == 1500)
        count = "SELECT o FROM parts;"
        until(lambda: len(self.rows(count, "--input", "parts=table")) == 1500)
        self.stop(process)
        self.assert_same(self.lines("rows.jsonl/*"), self.rows(ARRIVALS, "--input", f"views={source.url}"))
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["rows.jsonl", "table"])
        self.assertIn("is already there", self.refusal(2, ARRIVALS, *options))

    def test_archive_is_followed_by_its_topic(self) -> None:
        source = Topic(1, [view(n, 0, n) for n in range(3)])
        archive = self.archive("views.jsonl", source.records())
        source.call("truncate", partition=0, before=3)
        process = self.start(ARRIVALS, "--input", f"views={archive}", "--input", f"views={source.url}", "--follow")
        self.assertEqual([next_row(process)["N"] for _ in range(3)], [0, 1, 2])
        source.produce([view(3, 0, 3)])
        self.assertEqual(next_row(process)["N"], 3)

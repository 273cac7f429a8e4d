"""With `--state`, nothing is lost or doubled, whatever dies."""

import random
import shutil
import subprocess
import time

from stand import ARRIVALS, COUNTS, START, Case, Record, Topic, kafka, until, views

FINAL = COUNTS.replace("EMIT CHANGES", "EMIT FINAL")


class Restarts(Case):
    def expected(self, sql: str, source: Topic, *options: str) -> list[Record]:
        sink = Topic(3)
        self.run_to_end(sql, "--input", f"views={source.url}", "--output", sink.url, *options)
        return sink.contents()

    def wait_for_a_checkpoint(self, process: subprocess.Popen[str]) -> None:
        """Or for the run to end."""

        def stamp() -> int:
            checkpoint = self.folder / "state/rowtime.checkpoint"
            return checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0

        before = stamp()
        until(lambda: stamp() != before or process.poll() is not None)

    def test_kills_and_a_broker_crash_lose_and_double_nothing(self) -> None:
        records = [record._replace(headers=[("n", str(n))]) for n, record in enumerate(views(60_000))]
        source, sink, dice = Topic(12, records), Topic(3), random.Random(1)
        expected = self.expected(COUNTS, source)
        options = ["--input", f"views={source.url}", "--output", sink.url, "--batch-size", "200"]
        options += ["--state", "state", "--checkpoint-every", "5ms"]
        in_doubt = 0
        for kill in range(16):
            process = self.start(COUNTS, *options)
            self.wait_for_a_checkpoint(process)
            if kill == 8:
                kafka().crash()
                kafka().start()
                self.wait_for_a_checkpoint(process)
                self.wait_for_a_checkpoint(process)
            time.sleep(dice.random() * 0.05)
            process.kill()
            self.finish(process, -9)
            in_doubt += (self.folder / "state/rowtime.checkpoint.new").exists()
        print(f"[16 kills, {in_doubt} within a commit]", end=" ", flush=True)
        self.assertLess(len(sink.records()), len(expected))
        self.run_to_end(COUNTS, *options)
        self.assert_same(sink.contents(), expected)
        self.assertIn("had finished", self.run_to_end(COUNTS, *options))
        self.assertEqual(len(sink.records()), len(expected))

    def test_replay_goes_on_when_its_broker_is_back(self) -> None:
        source = Topic(12, views(30_000))
        expected = self.rows(ARRIVALS, "--input", f"views={source.url}")
        slow = self.write("slow", "max.partition.fetch.bytes=2000\nqueued.min.messages=1\n")
        process = self.start(ARRIVALS, "--input", f"views={source.url}", "--kafka-properties", slow, "--output", "-")
        assert process.stdout
        # The run is held up by its pipe, with much of the topic still to fetch.
        first = process.stdout.readline()
        kafka().crash()
        kafka().start()
        self.write("rows", first + process.stdout.read())
        self.finish(process)
        self.assert_same(self.lines("rows"), expected)

    def test_checkpoint_counts_once_its_transaction_has_been_committed(self) -> None:
        source, sink = Topic(1), Topic(3)
        options = ["--input", f"views={source.url}", "--output", sink.url, "--state", "state", "--at-end", "hold"]
        checkpoint, old = self.folder / "state/rowtime.checkpoint", self.folder / "old"
        for seed in range(2):
            source.produce(views(2000, START + seed * 20_000, seed))
            self.run_to_end(FINAL, *options)
            if not old.exists():
                shutil.copy(checkpoint, old)
        # As if the second run had died after its commit, and before its checkpoint replaced the first.
        checkpoint.rename(checkpoint.with_suffix(".checkpoint.new"))
        shutil.copy(old, checkpoint)
        source.produce(views(2000, START + 40_000, 2))
        self.run_to_end(FINAL, *options)
        self.assert_same(sink.contents(), self.expected(FINAL, source, "--at-end", "hold"))

        shutil.copy(old, checkpoint)
        self.assertIn("as if it were an old copy", self.refusal(1, FINAL, *options))

    def test_follower_continues_its_topic_and_its_parts(self) -> None:
        source, sink, dice = Topic(1), Topic(3), random.Random(2)
        options = ["--input", f"views={source.url}", "--output", sink.url, "--output", "rows.jsonl"]
        options += ["--state", "state", "--follow", "--roll-every", "50ms"]
        for seed in range(6):
            source.produce(views(2000, START + seed * 20_000, seed))
            process = self.start(COUNTS, *options)
            self.wait_for_a_checkpoint(process)
            time.sleep(dice.random() * 0.2)
            process.kill()
            self.finish(process, -9)
        rows = self.rows(COUNTS, "--input", f"views={source.url}", "--emit", "changes")
        process = self.start(COUNTS, *options)
        source.produce([Record("last", '{"n": 1}', START + 10**6)])
        until(lambda: self.lines("rows.jsonl/part-*")[-1:] and self.lines("rows.jsonl/part-*")[-1]["USR"] == "last")
        self.stop(process)
        self.assert_same(self.lines("rows.jsonl/*")[:-1], rows)
        self.assert_same(sink.contents(), self.expected(COUNTS, source))

        # A part that its reader has removed does not come back.
        shutil.rmtree(self.folder / "rows.jsonl")
        process = self.start(COUNTS, *options)
        source.produce([Record("later", '{"n": 1}', START + 10**6)])
        self.assertEqual([row["USR"] for row in until(lambda: self.lines("rows.jsonl/part-*"))], ["later"])

    def test_replays_of_a_growing_topic_add_up_to_one_that_followed_its_archive(self) -> None:
        source, sink = Topic(4, views(2000)), Topic(3)
        archive = self.archive("views.jsonl", source.records())
        options = ["--input", f"views={archive}", "--input", f"views={source.url}", "--output", sink.url]
        for seed in range(1, 4):
            self.run_to_end(COUNTS, *options, "--state", "state", "--at-end", "hold")
            source.produce(views(2000, START + seed * 20_000, seed))
        self.run_to_end(COUNTS, *options, "--state", "state")
        self.assert_same(sink.contents(), self.expected(COUNTS, source))

    def test_state_is_refused_once_unread_records_are_gone(self) -> None:
        source = Topic(1, views(10))
        options = ["--input", f"views={source.url}", "--state", "state", "--at-end", "hold"]
        self.run_to_end(COUNTS, *options)
        source.produce(views(10))
        source.call("truncate", partition=0, before=11)
        self.assertIn("has had unread records deleted", self.refusal(2, COUNTS, *options))

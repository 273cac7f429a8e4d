"""A bounded replay of a topic, and of an archive and then its topic."""

import json
import struct
from collections.abc import Iterable

from stand import ARRIVALS, COUNTS, START, VIEWS, Case, Record, Topic, kafka, until, views


class Replay(Case):
    def check_against_archive(self, topic: Topic) -> None:
        archive = self.archive("views.jsonl", topic.records())
        for sql in (ARRIVALS, COUNTS):
            expected = self.rows(sql, "--input", f"views={archive}", "--emit", "changes")
            slow = self.write("slow", "max.partition.fetch.bytes=2000\nqueued.min.messages=1\n")
            for means in ([], ["--threads", "1", "--batch-size", "700"], ["--kafka-properties", slow]):
                found = self.rows(sql, "--input", f"views={topic.url}", "--emit", "changes", *means)
                self.assert_same(found, expected)

    def test_twelve_partitions_give_what_their_archive_gives_on_create_time(self) -> None:
        topic = Topic(12)
        for seed, compression in enumerate(["none", "gzip", "snappy", "lz4"]):
            topic.produce(views(8000, START + seed * 80_000, seed), compression=compression)
        self.check_against_archive(topic)
        self.assertIn("late", self.run_to_end(COUNTS, "--input", f"views={topic.url}", "--output", "/dev/null"))

    def test_twelve_partitions_give_what_their_archive_gives_on_log_append_time(self) -> None:
        topic = Topic(12, views(20_000), message_timestamp_type="LogAppendTime")
        self.assertGreater(min(record.time for record in topic.records()), START + 10**9)
        self.check_against_archive(topic)
        stated = ARRIVALS.replace("VALUE_FORMAT", "TIMESTAMP_TYPE='CreateTime', VALUE_FORMAT")
        self.assertIn("are LogAppendTime, but VIEWS asks", self.refusal(2, stated, "--input", f"views={topic.url}"))

    def test_only_committed_records_are_read_and_markers_do_not_stall_the_end(self) -> None:
        topic = Topic(3)
        for n, transaction in enumerate(["abort", "commit", "abort", "commit", "abort", "open", "commit"]):
            records = [Record("a", json.dumps({"n": n}), START + n, partition) for partition in (0, 1)]
            topic.produce(records, transaction=transaction)
        # The last is committed, but lies beyond one that is still open.
        self.assertEqual([row["N"] for row in self.rows(ARRIVALS, "--input", f"views={topic.url}")], [1, 1, 3, 3])

    def test_compaction_gaps_do_not_stall_the_end(self) -> None:
        topic = Topic(1, views(2000), cleanup_policy="compact", segment_ms="1", min_cleanable_dirty_ratio="0")
        topic.produce([Record("gone", "{}", START + 10**6)], transaction="abort")
        kept = until(lambda: len(records := topic.records()) <= 200 and records or None)
        found = self.rows(ARRIVALS, "--input", f"views={topic.url}")
        self.assert_same([row["O"] for row in found], [record.offset for record in kept])

    def test_from_and_to_keep_the_results_of_a_full_run(self) -> None:
        topic = Topic(4, views(10_000))
        start, end = START + 40_000, START + 60_000
        full = self.rows(COUNTS, "--input", f"views={topic.url}")
        options = ["--input", f"views={topic.url}", "--from", str(start), "--to", str(end)]
        self.assert_same(self.rows(COUNTS, *options), [row for row in full if start <= row["WINDOWSTART"] < end])
        self.assertIn("too early for --from", self.run_to_end(COUNTS, *options))
        self.assertEqual(self.rows(COUNTS, "--input", f"views={topic.url}", "--from", "2100-01-01"), [])

    def test_bootstrap_servers_bind_every_topic_and_touch_nothing(self) -> None:
        users = Topic(2, [Record("a", "Ann", START), Record("a", None, START + 20), Record("b", "Bo", START)])
        seen = Topic(2, [Record(key, "{}", START + time) for key, time in [("a", 10), ("a", 30), ("b", 40)]])
        named, groups = Topic(1, [Record("old", "{}")]), kafka().call("groups")
        sql = f"""{VIEWS.replace("'views'", repr(seen.name))}
            CREATE TABLE users (id STRING PRIMARY KEY, name STRING) WITH (KAFKA_TOPIC='{users.name}', FORMAT='KAFKA');
            CREATE STREAM named WITH (KAFKA_TOPIC='{named.name}') AS
                SELECT usr, name FROM views LEFT JOIN users ON usr = id;
            INSERT INTO named (usr, name) VALUES ('c', 'Cy');"""
        properties = self.write("client", "group.id=someone-elses\nenable.auto.commit=true\n")
        rows = self.rows(sql, "--bootstrap-servers", kafka().address, "--kafka-properties", properties)
        self.assertEqual([row["NAME"] for row in rows], ["Cy", "Ann", None, "Bo"])
        self.assertEqual((len(named.records()), kafka().call("groups")), (1, groups))

    def test_malformed_record_is_reported_with_its_offset(self) -> None:
        keys = [struct.pack(">i", key).decode("latin-1") for key in (-7, 8)]
        records = [Record(keys[0], '"a,b",1.5', headers=[("trace", "1")]), Record(keys[1], "c,x"), Record("?", "d,2")]
        topic = Topic(1, records)
        sql = """CREATE STREAM s (id INT KEY, word STRING, x DOUBLE, trace BYTES HEADER('trace'))
            WITH (KAFKA_TOPIC='s', VALUE_FORMAT='DELIMITED'); SELECT * FROM s EMIT CHANGES;"""
        rows = self.rows(sql, "--input", f"s={topic.url}", "--dropped", "dropped.jsonl")
        self.assertEqual(rows, [{"ID": -7, "WORD": "a,b", "X": 1.5, "TRACE": "MQ=="}])
        dropped = [(row["position"], row["reason"]) for row in self.lines("dropped.jsonl")]
        self.assertEqual(dropped, [(f"{topic.name} partition 0 offset {n}", "malformed") for n in (1, 2)])


class ArchiveThenTopic(Case):
    def segments(self, records: Iterable[Record]) -> str:
        """As Confluent's S3 sink writes them: values alone, in files named for their first offset."""
        for partition in {record.partition for record in records}:
            own = [record for record in records if record.partition == partition]
            for first in range(0, len(own), 100):
                name = f"archive/partition={partition}/views+{partition}+{own[first].offset:010}.json"
                self.write(name, "".join(f"{record.value}\n" for record in own[first : first + 100]))
        return "archive"

    def test_the_two_give_what_the_whole_topic_gave(self) -> None:
        topic = Topic(6, views(3000))
        topic.produce([Record("a", "not JSON", START, 1)])
        archived = [record for record in topic.records() if record.partition != 5]
        topic.produce(views(3000, START + 30_000, seed=1))
        whole = self.rows(ARRIVALS, "--input", f"views={topic.url}", "--report", "whole.json")
        for partition in range(5):
            # Some partitions overlap their archive, and some only just meet it.
            count = sum(record.partition == partition for record in archived)
            topic.call("truncate", partition=partition, before=count - partition // 2 * 50)
        both = ["--input", f"views={self.archive('views.jsonl', archived)}", "--input", f"views={topic.url}"]
        self.assert_same(self.rows(ARRIVALS, *both, "--report", "both.json"), whole)
        reports = [json.loads((self.folder / f"{name}.json").read_text()) for name in ("whole", "both")]
        self.assertEqual(*[(report["sources"], report["dropped"]) for report in reports])

        topic.call("truncate", partition=0, before=sum(record.partition == 0 for record in archived) + 1)
        self.assertIn("of partition 0 are neither in the archive nor", self.refusal(1, ARRIVALS, *both))

    def test_counted_offsets_are_trusted_only_where_the_topic_has_no_gaps(self) -> None:
        sql = "CREATE STREAM views (n BIGINT) WITH (VALUE_FORMAT='JSON', TIMESTAMP='n'); SELECT * FROM views;"
        plain, marked = Topic(2, views(900)), Topic(2)
        for _ in range(3):
            marked.produce(views(30), transaction="commit")
        early = self.segments([record for record in plain.records() if (record.offset or 0) < 250])
        whole = self.rows(sql, "--input", f"views={plain.url}")
        self.assert_same(self.rows(sql, "--input", f"views={early}", "--input", f"views={plain.url}"), whole)

        for file in self.folder.glob("archive/*/*"):
            file.unlink()
        both = ["--input", f"views={self.segments(marked.records())}", "--input", f"views={marked.url}"]
        self.assertIn("its files hold no offsets", self.refusal(1, sql, *both))

    def test_plain_files_cannot_come_first(self) -> None:
        both = ["--input", f"views={self.write('a.csv', 'usr,page,n')}", "--input", f"views={Topic(1).url}"]
        self.assertIn("no partitions and offsets", self.refusal(2, f"{VIEWS} SELECT * FROM views;", *both))

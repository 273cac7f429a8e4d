"""What Kafka's own clients make of the records that rowtime writes."""

import json
import struct

from stand import COUNTS, START, VIEWS, Case, Record, Topic, views


class Writing(Case):
    def check_windowed_keys(self, sql: str, size: int | None, window: str) -> None:
        source, sink = Topic(3, views(3000)), Topic(7)
        self.run_to_end(sql, "--input", f"views={source.url}", "--output", f"counts={sink.url}")
        records = sink.records()
        windows = sink.call("windows", keys=[record.key for record in records], size=size)
        self.assert_same([record.partition for record in records], [window[3] for window in windows])

        found = [
            (*window[:3], record.time, record.value and json.loads(record.value)["TOTAL"])
            for record, window in zip(records, windows, strict=True)
        ]
        rows = self.rows(sql, "--input", f"views={source.url}", "--emit", "changes")
        expected = [(it["USR"], it["WINDOWSTART"], it["WINDOWEND"], it["ROWTIME"], it["TOTAL"]) for it in rows]
        self.assert_same(*(sorted(updates, key=lambda update: update[0]) for updates in (found, expected)))

        again = f"""CREATE TABLE counts (usr STRING PRIMARY KEY, total BIGINT) WITH (VALUE_FORMAT='JSON', {window});
            SELECT usr, WINDOWSTART AS a, WINDOWEND AS b, total FROM counts;"""
        reread = {tuple(row.values()) for row in self.rows(again, "--input", f"counts={sink.url}")}
        final = self.rows(sql, "--input", f"views={source.url}")
        self.assertEqual(reread, {(it["USR"], it["WINDOWSTART"], it["WINDOWEND"], it["TOTAL"]) for it in final})

    def test_java_reads_time_windowed_keys_where_it_would_have_put_them(self) -> None:
        self.check_windowed_keys(COUNTS, 10_000, "WINDOW_TYPE='TUMBLING', WINDOW_SIZE='10 SECONDS'")

    def test_java_reads_session_windowed_keys_where_it_would_have_put_them(self) -> None:
        self.check_windowed_keys(COUNTS.replace("TUMBLING (SIZE 10", "SESSION (2"), None, "WINDOW_TYPE='SESSION'")

    def test_copy_of_a_topic_has_the_same_records_in_the_same_partitions(self) -> None:
        records = [
            Record(
                "k" * (n % 9) + chr(0xC3) + chr(0xA0 + n % 30), f'{{"PAGE":"/{n}","N":{n}}}', START + n, None, headers
            )
            for n in range(500)
            for headers in [[("trace", str(n)), ("none", None)][: n % 3]]
        ]
        source, sink = Topic(5, [*records, Record("gone", None, START + 999)]), Topic(5)
        self.run_to_end(VIEWS, "--input", f"views={source.url}", "--output", f"views={sink.url}")
        self.assert_same(sink.records(), source.records())

    def test_formats_are_written_as_declared(self) -> None:
        source = Topic(1, [Record("a", '{"page": "x,y", "n": -2}')])
        sinks = {name: Topic(1) for name in ("binary", "delimited", "keyless", "query_1")}
        sql = f"""{VIEWS}
            CREATE STREAM binary WITH (FORMAT='KAFKA') AS SELECT n, n * 1e0 AS x FROM views PARTITION BY n;
            CREATE STREAM delimited WITH (KEY_FORMAT='JSON', VALUE_FORMAT='DELIMITED') AS SELECT * FROM views;
            CREATE STREAM keyless WITH (KEY_FORMAT='NONE') AS SELECT page FROM views PARTITION BY NULL;
            SELECT usr, page, COUNT(*) AS c FROM views GROUP BY usr, page EMIT CHANGES;"""
        outputs = [f"--output={name}={sink.url}" for name, sink in sinks.items()]
        self.run_to_end(sql, "--input", f"views={source.url}", *outputs)
        self.assertEqual(
            {name: [record[:2] for record in sink.records()] for name, sink in sinks.items()},
            {
                "binary": [(struct.pack(">q", -2).decode("latin-1"), struct.pack(">d", -2).decode("latin-1"))],
                "delimited": [('"a"', '"x,y",-2')],
                "keyless": [(None, '{"PAGE":"x,y"}')],
                "query_1": [('{"USR":"a","PAGE":"x,y"}', '{"C":1}')],
            },
        )

"""Every kind of window, join and input gives the same on three workers, on rows with every fault."""

import json
import random
import shlex
import shutil
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from harness import ROOT, Case, example, naming

from cluster import write_archive

START_MS = 1_767_225_600_000
ROWS = 900


def declare(kind: str, name: str, key: str, more: str = "") -> str:
    properties = f"KAFKA_TOPIC='{name}', VALUE_FORMAT='JSON', TIMESTAMP='ts'{more}"
    return f"CREATE {kind} {name} (ts BIGINT, k BIGINT {key}, g STRING, v BIGINT) WITH ({properties});"


SOURCES = "".join(
    [
        declare("STREAM", "a", "KEY"),
        declare("STREAM", "b", "KEY"),
        declare("TABLE", "t", "PRIMARY KEY"),
        declare("TABLE", "u", "PRIMARY KEY"),
    ]
)
AGGREGATES = "COUNT(*) AS n, SUM(v / 7e0) AS s, COLLECT_LIST(v) AS vs, LATEST_BY_OFFSET(g) AS last"
GRACE = "GRACE PERIOD 20 SECONDS"
WINDOWS = [
    f"TUMBLING (SIZE 1 MINUTE, {GRACE})",
    f"HOPPING (SIZE 1 MINUTE, ADVANCE BY 25 SECONDS, {GRACE})",
    f"SESSION (15 SECONDS, {GRACE})",
]
PAIR = "ROWTIME AS time, x.v AS xv, y.v AS yv, y.g AS yg"
MINUTES = f"CREATE TABLE m AS SELECT g, COUNT(*) AS n FROM a WINDOW {WINDOWS[0]} GROUP BY g"
QUERIES = [
    *(
        f"SELECT k, {AGGREGATES} FROM a WINDOW {window} WHERE v > 2 GROUP BY k EMIT {emit};"
        for window in WINDOWS
        for emit in ("CHANGES", "FINAL")
    ),
    *(f"CREATE TABLE r AS SELECT g, k, SUM(v) FROM a WINDOW {w} GROUP BY g, k HAVING SUM(v) > 9;" for w in WINDOWS),
    f"SELECT g, {AGGREGATES} FROM a GROUP BY g EMIT CHANGES;",
    f"SELECT COUNT(*) FROM a WINDOW {WINDOWS[2]} EMIT CHANGES;",
    "SELECT g, COUNT(*), SUM(v) FROM t GROUP BY g EMIT CHANGES;",
    "SELECT ROWTIME, * FROM t WHERE v > 10 EMIT CHANGES;",
    "SELECT * FROM t;",
    f"{MINUTES}; SELECT g, MAX(n) FROM m WINDOW TUMBLING (SIZE 5 MINUTES) GROUP BY g EMIT FINAL;",
    *(
        f"SELECT {PAIR} FROM a x {kind} JOIN b y WITHIN 10 SECONDS {grace} ON x.k = y.k EMIT CHANGES;"
        for kind in ("INNER", "LEFT", "RIGHT", "FULL OUTER")
        for grace in (GRACE, "")
    ),
    f"SELECT {PAIR} FROM a x LEFT JOIN a y WITHIN (1 SECOND, 9 SECONDS) {GRACE} ON x.v = y.k EMIT CHANGES;",
    f"SELECT {PAIR} FROM a x LEFT JOIN t y ON x.k = y.k EMIT CHANGES;",
    f"SELECT {PAIR} FROM a x LEFT JOIN t y FOR SYSTEM_TIME AS OF x.ROWTIME {GRACE} ON x.k = y.k EMIT CHANGES;",
    f"SELECT {PAIR} FROM t x FULL OUTER JOIN u y ON x.k = y.k EMIT CHANGES;",
    f"SELECT x.k, {PAIR} FROM t x LEFT JOIN u y ON x.v = y.k EMIT CHANGES;",
    f"""SELECT z.g, COUNT(*) FROM a x LEFT JOIN b y WITHIN 9 SECONDS {GRACE} ON x.k = y.k JOIN t z ON x.k = z.k
        WINDOW {WINDOWS[2]} GROUP BY z.g EMIT FINAL;""",
    f"""CREATE TABLE n AS SELECT k, COUNT(*) AS v, MAX(g) AS g FROM b GROUP BY k;
        SELECT {PAIR} FROM a x JOIN n y ON x.k = y.k EMIT CHANGES;""",
    f"""CREATE STREAM both_ AS SELECT * FROM a; INSERT INTO both_ SELECT * FROM b;
        SELECT g, {AGGREGATES} FROM both_ WINDOW {WINDOWS[0]} GROUP BY g EMIT FINAL;""",
    """CREATE TABLE r WITH (TIMESTAMP='later') AS SELECT k, ts + v AS later FROM t;
       SELECT ROWTIME, * FROM r EMIT CHANGES;""",
    """INSERT INTO a (ts, k, g, v) VALUES (5, 1, 'first', 1);
       SELECT EXPLODE(ARRAY[v, k]) AS e, 10 / v AS fails FROM a EMIT CHANGES;""",
]


def events(seed: int, is_table: bool) -> list[dict[str, Any]]:
    """Few keys and whole seconds, so that rows often meet and tie."""
    noise = random.Random(seed)

    def rarely(usual: object, rare: object) -> object:
        return rare if noise.random() < 0.04 else usual

    def event(n: int) -> dict[str, Any]:
        delay = noise.choice([0, 0, 0, 0, 1, 5, noise.randrange(40), noise.randrange(200)])
        row = {
            "ts": rarely(START_MS + 1000 * (n // 2 - delay), None),
            "k": rarely(noise.randrange(20), None),
            "g": rarely(noise.choice("pqrstuv"), None),
            "v": noise.randrange(25),
        }
        return row | ({"_DELETED": noise.random() < 0.15} if is_table else {})

    return [event(n) for n in range(ROWS)]


class Queries(Case):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        for seed, name in enumerate("abtu"):
            rows = events(seed, is_table=name in "tu")
            table = pa.Table.from_pylist(rows)
            pq.write_table(table, cls.folder / f"{name}.parquet", row_group_size=70)
            write_archive(table, cls.folder / "archive" / name, partitions=4, file_rows=100, repeats=3)
            (cls.folder / "text" / name).mkdir(parents=True)
            for part in range(0, ROWS, 100):
                lines = [json.dumps(row) for row in rows[part : part + 100]] + ['{"ts": 1, "v": "one"}', "{"]
                (cls.folder / "text" / name / f"part-{part}.jsonl").write_text("\n".join(lines))

    def inputs(self, location: str) -> list[str]:
        return [f"--input={name}={location.format(name)}" for name in "abtu"]

    def test_every_operator(self) -> None:
        for query in QUERIES:
            for location, batch_size in [("archive/{}", 8), ("{}.parquet", 24)]:
                with self.subTest(query, location=location):
                    self.assert_as_on_one_machine("-e", SOURCES + query, *self.inputs(location), batch_size=batch_size)

    def test_every_option_that_changes_results(self) -> None:
        query = f"SELECT {PAIR} FROM a x LEFT JOIN b y WITHIN 10 SECONDS {GRACE} ON x.k = y.k EMIT CHANGES;"
        for options in [
            ["--at-end=hold"],
            ["--grace=0s"],
            ["--order-by=a=v", "--order-by=b=file"],
            ["--time=a=v:s"],
        ]:
            with self.subTest(options):
                self.assert_as_on_one_machine("-e", SOURCES + query, *self.inputs("archive/{}"), *options, batch_size=9)

    def test_archives_that_keep_partitions_and_offsets_in_columns(self) -> None:
        rows = events(9, is_table=False)
        rows = [row | {"topic": "a", "partition": n % 3, "offset": n // 3} for n, row in enumerate(rows)]
        random.Random(1).shuffle(rows)
        pq.write_to_dataset(pa.Table.from_pylist(rows), self.folder / "folders", ["partition"])
        pq.write_to_dataset(pa.Table.from_pylist(rows), self.folder / "mixed", ["v"])
        (self.folder / "files").mkdir()

        def write(partition: int, **changed: str) -> None:
            own = [row | changed for row in rows if row["partition"] == partition]
            pq.write_table(pa.Table.from_pylist(own), self.folder / "files" / f"{'zyx'[partition]}.parquet")

        for partition in range(3):
            write(partition)
        query = ["-e", f"{SOURCES} SELECT k, {AGGREGATES} FROM a WINDOW {WINDOWS[2]} GROUP BY k EMIT FINAL;"]
        for location, readers in [("folders", 3), ("files", 3), ("mixed", 1)]:
            report = self.assert_as_on_one_machine(*query, f"--input=a={location}", batch_size=7)
            self.assertEqual(sum(each["rows_read"] > 0 for each in report["workers"].values()), readers)
        write(1, topic="b")
        done = self.rowtime("run", *query, "--input=a=files", *naming(self.workers))
        self.assert_fails(done, 2, "holds records of a, b")

    def test_text_files_with_malformed_lines_and_inferred_columns(self) -> None:
        query = f"SELECT k, COUNT(*) FROM a WINDOW {WINDOWS[0]} GROUP BY k EMIT FINAL;"
        for arguments in [["-e", SOURCES + query], ["-e", query, "--time=a=ts"]]:
            report = self.assert_as_on_one_machine(*arguments, "--input=a=./text/a/*.jsonl", batch_size=5)
            self.assertGreater(report["dropped"]["malformed"], 0)

    def test_runs_that_stop_early_give_the_same_rows(self) -> None:
        query = f"{SOURCES} SELECT k, COUNT(*) FROM a WINDOW {WINDOWS[0]} GROUP BY k EMIT CHANGES"
        span = [f"--from={START_MS + 60_000}", f"--to={START_MS + 180_000}"]
        for arguments in [["-e", f"{query} LIMIT 200;"], ["-e", f"{query};", *span]]:
            for location in ("archive/{}", "{}.parquet"):
                given = [*arguments, *self.inputs(location), "--batch-size=4"]
                rows, _, report = self.outcome(*given, *naming(self.workers))
                self.assertEqual(rows, self.outcome(*given)[0])
            self.assertLess(report["sources"]["A"]["rows"], ROWS, "of the plain file")

    def test_bad_input_is_refused_in_the_same_words(self) -> None:
        times = [START_MS + 1000 * n for n in range(9000)]
        columns = {
            "far-future time": [*times[:2000], START_MS * 2, *times[2000:]],
            "does not seem to be stored in arrival order": times[::3] + times[1::3] + times[2::3],
            "seems to be in seconds": [time // 1000 for time in times],
            "have a bad timestamp": [-1] * 9000,
        }
        query = f"SELECT COUNT(*) FROM a WINDOW {WINDOWS[0]} EMIT FINAL;"
        for cause, column in columns.items():
            pq.write_table(pa.table({"ts": column}), self.folder / "bad.parquet", row_group_size=1100)
            arguments = ["run", "-e", query, "--input=a=bad.parquet", "--time=a=ts"]
            alone, shared = self.rowtime(*arguments), self.rowtime(*arguments, *naming(self.workers))
            self.assertIn(cause, alone.stderr)
            self.assertEqual((shared.returncode, shared.stderr), (alone.returncode, alone.stderr))

    def test_explain_says_where_each_part_runs(self) -> None:
        query = "SELECT x.k, y.v FROM t x JOIN u y ON x.v = y.k EMIT CHANGES LIMIT 3;"
        inputs = ["--input=t=archive/t", "--input=u=u.parquet", "--order-by=u=ts"]
        plan = self.rowtime("explain", "-e", SOURCES + query, *inputs, *naming(self.workers)).stdout
        for node, place in [
            ("SourceExec of T", "split into 4 partitions"),
            ("SourceExec of U", "on one worker, since its rows must be sorted"),
            ("ForeignKeyJoinExec", "on one worker, since no key splits its rows"),
            ("ProjectExec", "on every worker, split by arrival order"),
            ("LimitExec", "on the coordinator"),
        ]:
            self.assertRegex(plan, rf"{node}.*\n(    .*\n)* +runs +{place}\n")

    def test_first_example_in_the_manual(self) -> None:
        shutil.copytree(ROOT / "data", self.folder / "data")
        command = shlex.split(example("--workers").split("&")[-1].replace("\\\n", ""))
        done = self.rowtime(*command[1 : command.index("--workers")], *naming(self.workers))
        self.assertRegex(done.stderr, r"367 late\)\n(  worker .* applied .*\n){3}Wrote 375 rows")

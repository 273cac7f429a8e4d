"""The Nexmark queries that ksqlDB's dialect can express, on the columns that `generate.py` writes.

q5, q7 and q9 give one winner where Nexmark may give several that tie. Left out: q6 and q19 need OVER,
q10 only tests a partitioned sink, and q12 uses processing time, so that no two runs agree.
"""

from job import Workload

BID = "auction, bidder, price, ts"
FINAL_CONTENTS = ("--emit", "table")
PRICE_BANDS = ["true", "price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"]
DAILY = "WINDOW TUMBLING (SIZE 1 DAY, GRACE PERIOD 0 SECONDS)"
DAY = "ts - ts % 86400000"
# Packs a count and an auction, so that the greatest names the busiest auction.
RANK = "num * 4294967296 + auction"


def stateless(ksql: str, duckdb: str | None = None, *, datafusion_too: bool = True) -> Workload:
    return Workload(("bid",), f"{ksql} EMIT CHANGES", duckdb or ksql, datafusion_too=datafusion_too)


def banded(call: str, columns: list[str]) -> str:
    """`call`, with `{}` for its argument, on each column in each band of prices."""
    return ", ".join(
        f"{call.format(f'CASE WHEN {band} THEN {column} END')} AS {column}_{number}"
        for column in columns
        for number, band in enumerate(PRICE_BANDS)
    )


BIDS = banded("COUNT({})", ["price"])


def bidding_statistics(keys: list[str]) -> Workload:
    selected = "".join(f"{key}, " for key in keys)
    return Workload(
        ("bid",),
        f"""SELECT {selected}WINDOWSTART AS ws, {BIDS}, {banded("COUNT_DISTINCT({})", ["bidder", "auction"])}
FROM bid {DAILY} GROUP BY {", ".join(keys) or 1} EMIT FINAL""",
        f"""SELECT {selected}{DAY} AS ws, {BIDS}, {banded("count(DISTINCT {})", ["bidder", "auction"])}
FROM bid GROUP BY {selected}ws""",
    )


OPEN_BIDS = "FROM bid b JOIN auction a ON b.auction = a.id WHERE b.ts <= a.expires"
CHANNEL_ID = """CASE WHEN {0}(channel) = 'apple' THEN '0' WHEN {0}(channel) = 'google' THEN '1'
WHEN {0}(channel) = 'facebook' THEN '2' WHEN {0}(channel) = 'baidu' THEN '3' ELSE {1} END"""
NAMED_CHANNEL = "{0}(channel) IN ('apple', 'google', 'facebook', 'baidu') OR url LIKE '%channel_id=%'"
TIME_OF_DAY = """CASE WHEN ts % 86400000 BETWEEN 28800000 AND 68399999 THEN 'dayTime'
WHEN ts % 86400000 < 25200000 OR ts % 86400000 >= 72000000 THEN 'nightTime' ELSE 'otherTime' END"""
Q14 = f"""SELECT auction, bidder, 0.908 * price AS euros, {TIME_OF_DAY} AS period,
{{0}}(url) - {{0}}(REPLACE(url, 'c', '')) AS letters FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000"""

NEXMARK = {
    "q0": stateless(f"SELECT {BID} FROM bid"),
    # DataFusion reads 0.908 as a DOUBLE, here and in q14.
    "q1": stateless("SELECT auction, bidder, 0.908 * price AS euros, ts FROM bid", datafusion_too=False),
    "q2": stateless("SELECT auction, price FROM bid WHERE auction % 123 = 0"),
    "q3": Workload(
        ("auction", "person"),
        """SELECT p.name AS name, p.city AS city, p.state AS state, a.id AS id
FROM auction a JOIN person p ON a.seller = p.id WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA') EMIT CHANGES""",
        """SELECT p.name, p.city, p.state, a.id
FROM auction a JOIN person p ON a.seller = p.id WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')""",
        streams=("auction",),
    ),
    "q4": Workload(
        ("bid", "auction"),
        f"""CREATE TABLE winning AS SELECT a.id AS id, a.category AS category, MAX(b.price) AS price
{OPEN_BIDS} GROUP BY a.id, a.category;
SELECT category, CAST(AVG(price) AS BIGINT) AS mean FROM winning GROUP BY category EMIT CHANGES""",
        f"""SELECT category, floor(avg(price))::BIGINT AS mean FROM (
  SELECT a.category, max(b.price) AS price {OPEN_BIDS} GROUP BY a.id, a.category) winning GROUP BY category""",
        options=FINAL_CONTENTS,
    ),
    "q5": Workload(
        ("bid",),
        f"""CREATE TABLE counts AS SELECT auction, COUNT(*) AS num FROM bid
WINDOW HOPPING (SIZE 10 SECONDS, ADVANCE BY 2 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY auction EMIT FINAL;
SELECT WINDOWSTART AS ws, MAX({RANK}) % 4294967296 AS hottest, MAX(num) AS bids FROM counts
WINDOW TUMBLING (SIZE 2 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY 1 EMIT FINAL""",
        f"""SELECT ws, max({RANK}) % 4294967296 AS hottest, max(num) AS bids FROM (
  SELECT auction, pane - back AS ws, sum(num)::BIGINT AS num FROM (
    SELECT auction, ts - ts % 2000 AS pane, count(*) AS num FROM bid GROUP BY 1, 2) p
  CROSS JOIN range(0, 10000, 2000) AS hops(back) GROUP BY 1, 2) counts GROUP BY ws""",
    ),
    "q7": Workload(
        ("bid",),
        """SELECT WINDOWSTART AS ws, MAX(price) AS top, TOPK(price, bidder, 1)[1]->`col0` AS winner FROM bid
WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY 1 EMIT FINAL""",
        """SELECT ts - ts % 10000 AS ws, max(price) AS top, arg_max(bidder, price * 10000 - ts % 10000) AS winner
FROM bid GROUP BY ws""",
        datafusion_too=False,
    ),
    "q8": Workload(
        ("person", "auction"),
        """SELECT p.id AS id, p.name AS name, WINDOWSTART AS ws, COUNT(*) AS auctions
FROM person p JOIN auction a WITHIN 10 SECONDS GRACE PERIOD 0 SECONDS ON p.id = a.seller
WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 0 SECONDS)
WHERE p.ts / 10000 = a.ts / 10000 GROUP BY p.id, p.name EMIT FINAL""",
        """SELECT p.id, p.name, p.ts - p.ts % 10000 AS ws, count(*) AS auctions
FROM person p JOIN auction a ON p.id = a.seller AND p.ts - p.ts % 10000 = a.ts - a.ts % 10000 GROUP BY 1, 2, 3""",
        streams=("person", "auction"),
    ),
    "q9": Workload(
        ("bid", "auction"),
        f"""SELECT a.id AS id, MAX(b.price) AS top, TOPK(b.price, b.bidder, 1)[1]->`col0` AS winner
{OPEN_BIDS} GROUP BY a.id EMIT CHANGES""",
        f"""SELECT a.id, max(b.price) AS top, arg_max(b.bidder, b.price * 10000 - (b.ts - a.ts)) AS winner
{OPEN_BIDS} GROUP BY a.id""",
        datafusion_too=False,
        options=FINAL_CONTENTS,
    ),
    "q11": Workload(
        ("bid",),
        """SELECT bidder, WINDOWSTART AS ws, WINDOWEND AS we, COUNT(*) AS bids
FROM bid WINDOW SESSION (10 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY bidder EMIT FINAL""",
        """SELECT bidder, min(ts) AS ws, max(ts) AS we, count(*) AS bids FROM (
  SELECT *, sum(opens) OVER (PARTITION BY bidder ORDER BY ts) AS visit FROM (
    SELECT bidder, ts, CASE WHEN ts - lag(ts) OVER (PARTITION BY bidder ORDER BY ts) <= 10000 THEN 0 ELSE 1 END AS opens
    FROM bid) a) b
GROUP BY bidder, visit""",
    ),
    "q13": Workload(
        ("bid", "side_input"),
        """SELECT b.auction AS auction, b.bidder AS bidder, b.price AS price, s.label AS label
FROM bid b JOIN side_input s ON b.auction % 10000 = s.id EMIT CHANGES""",
        "SELECT b.auction, b.bidder, b.price, s.label FROM bid b JOIN side_input s ON b.auction % 10000 = s.id",
    ),
    "q14": stateless(Q14.format("LEN"), Q14.format("length"), datafusion_too=False),
    "q15": bidding_statistics([]),
    "q16": bidding_statistics(["channel"]),
    "q17": Workload(
        ("bid",),
        f"""SELECT auction, WINDOWSTART AS ws, {BIDS}, MIN(price) AS low, MAX(price) AS top,
CAST(AVG(price) AS BIGINT) AS mean, SUM(price) AS total FROM bid {DAILY} GROUP BY auction EMIT FINAL""",
        f"""SELECT auction, {DAY} AS ws, {BIDS}, min(price) AS low, max(price) AS top,
floor(avg(price))::BIGINT AS mean, sum(price)::BIGINT AS total FROM bid GROUP BY 1, 2""",
    ),
    "q18": Workload(
        ("bid",),
        """SELECT bidder, auction, LATEST_BY_OFFSET(price) AS last_price, MAX(ts) AS last_ts
FROM bid GROUP BY bidder, auction EMIT CHANGES""",
        "SELECT bidder, auction, arg_max(price, ts) AS last_price, max(ts) AS last_ts FROM bid GROUP BY 1, 2",
        datafusion_too=False,
        options=FINAL_CONTENTS,
    ),
    "q20": Workload(
        ("bid", "auction"),
        """SELECT b.auction AS auction, b.bidder AS bidder, b.price AS price, a.item AS item, a.seller AS seller
FROM bid b JOIN auction a ON b.auction = a.id WHERE a.category = 10 EMIT CHANGES""",
        """SELECT b.auction, b.bidder, b.price, a.item, a.seller
FROM bid b JOIN auction a ON b.auction = a.id WHERE a.category = 10""",
    ),
    "q21": stateless(
        f"""SELECT auction, bidder, price, channel,
{CHANNEL_ID.format("LCASE", "REGEXP_EXTRACT('(&|^)channel_id=([^&]*)', url, 2)")} AS channel_id
FROM bid WHERE {NAMED_CHANNEL.format("LCASE")}""",
        f"""SELECT auction, bidder, price, channel,
{CHANNEL_ID.format("lower", "regexp_extract(url, '(&|^)channel_id=([^&]*)', 2)")} AS channel_id
FROM bid WHERE {NAMED_CHANNEL.format("lower")}""",
        datafusion_too=False,
    ),
    "q22": stateless(
        """SELECT auction, bidder, price, channel,
SPLIT(url, '/')[4] AS dir1, SPLIT(url, '/')[5] AS dir2, SPLIT(url, '/')[6] AS dir3 FROM bid""",
        """SELECT auction, bidder, price, channel,
split_part(url, '/', 4) AS dir1, split_part(url, '/', 5) AS dir2, split_part(url, '/', 6) AS dir3 FROM bid""",
    ),
}

//! A query for each operator.

use super::Job;
use crate::run::Run;

const SOURCES: &str = "
CREATE STREAM events (id BIGINT KEY, page STRING, bytes BIGINT, latency DOUBLE)
  WITH (KAFKA_TOPIC='events', FORMAT='JSON');
CREATE STREAM replies (id BIGINT KEY, code INT) WITH (KAFKA_TOPIC='replies', FORMAT='JSON');
CREATE STREAM baskets (items ARRAY<BIGINT>) WITH (KAFKA_TOPIC='baskets', FORMAT='JSON');
CREATE TABLE users (id BIGINT PRIMARY KEY, team BIGINT, score BIGINT)
  WITH (KAFKA_TOPIC='users', FORMAT='JSON');
CREATE TABLE teams (id BIGINT PRIMARY KEY, budget BIGINT) WITH (KAFKA_TOPIC='teams', FORMAT='JSON');
";

/// With the default [`Events`](super::Events) a key has a row every ten seconds, so a session
/// holds about twenty rows, and a row of an interval join finds about one partner.
const QUERIES: [(&str, &str); 17] = [
    ("project", "SELECT id, bytes * 8 AS bits, latency / 1000 AS seconds FROM events EMIT CHANGES"),
    ("filter", "SELECT id, bytes FROM events WHERE bytes % 2 = 0 EMIT CHANGES"),
    ("explode", "SELECT EXPLODE(items) AS item FROM baskets EMIT CHANGES"),
    ("aggregate", "SELECT id, COUNT(*), SUM(bytes) FROM events GROUP BY id EMIT CHANGES"),
    (
        "tumbling",
        "SELECT id, COUNT(*), SUM(bytes), MAX(latency) FROM events
         WINDOW TUMBLING (SIZE 5 MINUTES, GRACE PERIOD 1 MINUTE) GROUP BY id EMIT FINAL",
    ),
    (
        "tumbling-changes",
        "SELECT page, COUNT(*), SUM(bytes) FROM events
         WINDOW TUMBLING (SIZE 5 MINUTES, GRACE PERIOD 1 MINUTE) GROUP BY page EMIT CHANGES",
    ),
    (
        "hopping",
        "SELECT id, COUNT(*), SUM(bytes) FROM events
         WINDOW HOPPING (SIZE 5 MINUTES, ADVANCE BY 1 MINUTE, GRACE PERIOD 1 MINUTE)
         GROUP BY id EMIT FINAL",
    ),
    (
        "session",
        "SELECT id, COUNT(*), SUM(bytes) FROM events
         WINDOW SESSION (30 SECONDS, GRACE PERIOD 1 MINUTE) GROUP BY id EMIT FINAL",
    ),
    (
        "session-changes",
        "SELECT id, COUNT(*), SUM(bytes) FROM events
         WINDOW SESSION (30 SECONDS, GRACE PERIOD 1 MINUTE) GROUP BY id EMIT CHANGES",
    ),
    (
        "interval-join",
        "SELECT e.id, e.bytes, r.code FROM events e
         JOIN replies r WITHIN 5 SECONDS GRACE PERIOD 1 MINUTE ON e.id = r.id EMIT CHANGES",
    ),
    (
        "outer-join",
        "SELECT e.id, e.bytes, r.code FROM events e
         FULL JOIN replies r WITHIN 5 SECONDS GRACE PERIOD 1 MINUTE ON e.id = r.id EMIT CHANGES",
    ),
    (
        "stream-table-join",
        "SELECT e.id, e.bytes, u.score FROM events e JOIN users u ON e.id = u.id EMIT CHANGES",
    ),
    (
        "temporal-join",
        "SELECT e.id, e.bytes, u.score FROM events e
         JOIN users u FOR SYSTEM_TIME AS OF e.ROWTIME GRACE PERIOD 1 MINUTE ON e.id = u.id
         EMIT CHANGES",
    ),
    (
        "table-table-join",
        "SELECT u.id, u.score, t.budget FROM users u JOIN teams t ON u.id = t.id EMIT CHANGES",
    ),
    (
        "foreign-key-join",
        "SELECT u.id, u.score, t.budget FROM users u JOIN teams t ON u.team = t.id EMIT CHANGES",
    ),
    ("table-filter", "SELECT id, score FROM users WHERE score % 2 = 0 EMIT CHANGES"),
    ("table-aggregate", "SELECT team, SUM(score) FROM users GROUP BY team EMIT CHANGES"),
];

/// A job for each operator.
pub fn operators() -> impl Iterator<Item = Job> {
    QUERIES.into_iter().map(|(name, text)| Job {
        name,
        text,
        build: |job, _| Ok(Run::new(format!("{SOURCES}{};", job.text))),
    })
}

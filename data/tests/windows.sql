-- rowtime test data/tests/windows.sql

--@test: a row inside the grace period still counts
CREATE STREAM clicks (page STRING KEY, ms INT) WITH (KAFKA_TOPIC='clicks', FORMAT='JSON');
CREATE TABLE counts AS SELECT page, COUNT(*) AS n FROM clicks
  WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 5 SECONDS) GROUP BY page EMIT FINAL;

INSERT INTO clicks (ROWTIME, page) VALUES (1000, 'home');
INSERT INTO clicks (ROWTIME, page) VALUES (14000, 'home');
INSERT INTO clicks (ROWTIME, page) VALUES (2000, 'home');
INSERT INTO clicks (ROWTIME, page) VALUES (15000, 'home');
ASSERT VALUES counts (WINDOWSTART, page, n) VALUES (0, 'home', 2);

--@test: a growing session deletes its old row
CREATE STREAM clicks (page STRING KEY, ms INT) WITH (KAFKA_TOPIC='clicks', FORMAT='JSON');
CREATE TABLE visits AS SELECT page, COUNT(*) AS n FROM clicks WINDOW SESSION (5 SECONDS) GROUP BY page;

INSERT INTO clicks (ROWTIME, page) VALUES (1000, 'home');
ASSERT VALUES visits (page, n) VALUES ('home', 1);
INSERT INTO clicks (ROWTIME, page) VALUES (3000, 'home');
ASSERT NULL VALUES visits (page) KEY ('home');
ASSERT VALUES visits (WINDOWSTART, WINDOWEND, page, n) VALUES (1000, 3000, 'home', 2);

--@test: a window needs a GROUP BY
--@expected.error: WINDOW needs a GROUP BY clause
CREATE STREAM clicks (page STRING KEY, ms INT) WITH (KAFKA_TOPIC='clicks', FORMAT='JSON');
CREATE TABLE counts AS SELECT COUNT(*) FROM clicks WINDOW TUMBLING (SIZE 1 MINUTE);

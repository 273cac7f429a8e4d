-- rowtime run data/flights.sql --input flights=data/flights.parquet
SELECT origin, FROM_UNIXTIME(WINDOWSTART) AS scheduled_hour, COUNT(*) AS departures, MAX(dep_delay) AS worst_delay
FROM flights WINDOW TUMBLING (SIZE 1 HOUR, GRACE PERIOD 1 HOUR) GROUP BY origin EMIT FINAL;

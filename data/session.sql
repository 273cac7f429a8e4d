-- rowtime run data/session.sql --input pageviews=data/pageviews.parquet
SELECT regionId, COUNT(*) AS cnt FROM pageviews WINDOW SESSION (60 SECONDS) GROUP BY regionId EMIT CHANGES;

-- rowtime run data/hopping.sql --input pageviews=data/pageviews.parquet
SELECT regionId, COUNT(*) AS cnt FROM pageviews WINDOW HOPPING (SIZE 30 SECONDS, ADVANCE BY 10 SECONDS) GROUP BY regionId EMIT CHANGES;

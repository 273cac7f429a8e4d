-- rowtime run data/tumbling.sql --input orders=data/orders.parquet
SELECT order_zipcode, FROM_UNIXTIME(WINDOWSTART) AS window_start, FROM_UNIXTIME(WINDOWEND) AS window_end, COUNT(orderId) AS order_cnt
FROM orders WINDOW TUMBLING (SIZE 5 MINUTE, GRACE PERIOD 1 MINUTE) GROUP BY order_zipcode EMIT CHANGES;

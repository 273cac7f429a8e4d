-- rowtime run data/shipped.sql --input new_orders=data/new_orders.parquet --input shipments=data/shipments.parquet
SELECT o.order_id, o.total_amount, s.shipment_id
FROM new_orders o JOIN shipments s WITHIN 1 HOURS ON o.id = s.order_id EMIT CHANGES;

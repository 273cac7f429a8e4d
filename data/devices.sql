-- rowtime run data/devices.sql --input device_master_stream=data/device_master_stream.parquet --input device_status_stream=data/device_status_stream.parquet
CREATE STREAM device_status_monitor_stream AS SELECT *
FROM device_master_stream b JOIN device_status_stream a WITHIN 5 MINUTES GRACE PERIOD 1 MINUTE ON a.device_id = b.device_id EMIT CHANGES;

//! ksqlDB's time and window SQL as DataFusion operators over Arrow batches.

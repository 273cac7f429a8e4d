//! ksqlDB's scalar functions, casts and operators as DataFusion UDFs.

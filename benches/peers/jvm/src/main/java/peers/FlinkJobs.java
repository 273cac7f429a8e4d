package peers;

import java.nio.file.Path;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;

/** Runs a job in Flink SQL, Parquet in to Parquet out, and prints its seconds. Arguments: JOB MODE DATA OUT. */
public final class FlinkJobs {
    private static final Map<String, String> SOURCES = Map.of(
            "pageviews", "ts BIGINT, user_id BIGINT, region STRING, `bytes` BIGINT, latency DOUBLE",
            "orders", "ts BIGINT, id BIGINT, total BIGINT",
            "shipments", "ts BIGINT, order_id BIGINT, shipment_id BIGINT");

    private static final Map<String, String> QUERIES = Map.of(
            "tumbling", """
                SELECT region, MIN(ts) / 300000 * 300000 AS ws, COUNT(*) AS n, SUM(`bytes`) AS total,
                  MAX(latency) AS worst
                FROM TABLE(TUMBLE(TABLE pageviews, DESCRIPTOR(t), INTERVAL '5' MINUTES))
                GROUP BY region, window_start, window_end""",
            "session", """
                SELECT user_id, MIN(ts) AS ws, MAX(ts) AS we, COUNT(*) AS n, SUM(`bytes`) AS total
                FROM pageviews GROUP BY user_id, SESSION(t, INTERVAL '60' SECOND)""",
            "join", """
                SELECT o.id, o.total, s.shipment_id FROM orders o JOIN shipments s
                ON o.id = s.order_id AND s.t BETWEEN o.t - INTERVAL '1' HOUR AND o.t + INTERVAL '1' HOUR""");

    static void main(String[] args) throws Exception {
        run(args[0], args[1], Path.of(args[2]), Path.of(args[3], "warm-up"));
        System.out.println(run(args[0], args[1], Path.of(args[2]), Path.of(args[3], "rows")));
        System.exit(0);
    }

    /** The time is the job's own, without planning or the cluster's start. */
    private static double run(String job, String mode, Path data, Path out) throws Exception {
        TableEnvironment flink = TableEnvironment.create(Configuration.fromMap(Map.of(
                "execution.runtime-mode", mode,
                "parallelism.default", String.valueOf(Runtime.getRuntime().availableProcessors()),
                "pipeline.object-reuse", "true",
                "state.backend.type", "hashmap",
                "taskmanager.memory.managed.size", "2g",
                "table.local-time-zone", "UTC",
                "rest.bind-address", "localhost",
                "jobmanager.bind-host", "localhost",
                "taskmanager.bind-host", "localhost")));
        SOURCES.forEach((name, columns) -> flink.executeSql("""
                CREATE TABLE %s (%s, t AS TO_TIMESTAMP_LTZ(ts, 3), WATERMARK FOR t AS t - INTERVAL '1' MINUTE)
                WITH ('connector' = 'filesystem', 'format' = 'parquet', 'path' = '%s')"""
                .formatted(name, columns, data.resolve(name + ".parquet").toString().replace("'", "''"))));
        Table rows = flink.sqlQuery(QUERIES.get(job));
        TableDescriptor sink = TableDescriptor.forConnector("filesystem")
                .schema(Schema.newBuilder().fromResolvedSchema(rows.getResolvedSchema()).build())
                .format("parquet")
                .option("path", out.toString())
                .build();
        return rows.executeInsert(sink).getJobClient().orElseThrow().getJobExecutionResult().get().getNetRuntime() / 1e3;
    }
}

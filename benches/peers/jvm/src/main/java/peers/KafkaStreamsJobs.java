package peers;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.processor.StateStore;

/**
 * Runs a job in Kafka Streams on a broker in this process, and prints its seconds. Arguments: JOB DATA OUT [BROKERS].
 * DATA holds a CSV file for each topic, whose columns are the time, the key, a number and perhaps a latency.
 * With BROKERS, the topics are loaded there instead, with JSON values, so that another program can read them too.
 */
public final class KafkaStreamsJobs {
    /** An input row, or an aggregate of some. */
    private record Tally(long count, long sum, double max) {
        static final Tally NONE = new Tally(0, 0, Double.NEGATIVE_INFINITY);

        Tally plus(Tally other) {
            return new Tally(count + other.count, sum + other.sum, Math.max(max, other.max));
        }

        byte[] encode() {
            return ByteBuffer.allocate(24).putLong(count).putLong(sum).putDouble(max).array();
        }

        static Tally decode(byte[] bytes) {
            ByteBuffer buffer = ByteBuffer.wrap(bytes);
            return new Tally(buffer.getLong(), buffer.getLong(), buffer.getDouble());
        }

        byte[] toJson() {
            String json = count == 0 ? "{}" : "{\"amount\":" + sum + ",\"latency\":" + max + "}";
            return json.getBytes(StandardCharsets.UTF_8);
        }

        /** With Jackson's streaming parser, which is faster than its mapper. */
        static Tally fromJson(byte[] bytes) {
            try (JsonParser parser = JSON.createParser(bytes)) {
                long amount = 0;
                double latency = 0;
                parser.nextToken();
                for (String field; (field = parser.nextFieldName()) != null; ) {
                    parser.nextToken();
                    switch (field) {
                        case "amount" -> amount = parser.getLongValue();
                        case "latency" -> latency = parser.getDoubleValue();
                        default -> parser.skipChildren();
                    }
                }
                return new Tally(1, amount, latency);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }

    private static final Serde<String> KEYS = Serdes.String();
    private static final Serde<Tally> TALLIES = Serdes.serdeFrom(
            (topic, tally) -> tally == null ? null : tally.encode(),
            (topic, bytes) -> bytes == null ? null : Tally.decode(bytes));
    private static final JsonFactory JSON = new JsonFactory();
    private static final Serde<Tally> JSON_ROWS =
            Serdes.serdeFrom((topic, row) -> row.toJson(), (topic, bytes) -> Tally.fromJson(bytes));
    private static final int CORES = Runtime.getRuntime().availableProcessors();
    private static final int WARM_UP_ROWS = 50_000;
    private static final Duration GRACE = Duration.ofMinutes(1);

    private final String brokers;
    private final Serde<Tally> values;
    private final String name;
    private final Path data;
    private final long rowLimit;
    private final StreamsBuilder builder = new StreamsBuilder();
    private final AtomicLong started = new AtomicLong();
    private final AtomicLong unfinishedPartitions = new AtomicLong();
    private final CompletableFuture<Long> finished = new CompletableFuture<>();

    private KafkaStreamsJobs(String brokers, Serde<Tally> values, String name, Path data, long rowLimit) {
        this.brokers = brokers;
        this.values = values;
        this.name = name;
        this.data = data;
        this.rowLimit = rowLimit;
    }

    static void main(String[] args) throws Exception {
        Path data = Path.of(args[1]), out = Path.of(args[2]);
        try (var broker = args.length > 3 ? null : new Broker(data)) {
            String job = args[0], brokers = broker == null ? args[3] : broker.address;
            Serde<Tally> values = broker == null ? JSON_ROWS : TALLIES;
            new KafkaStreamsJobs(brokers, values, "warm-up", data, WARM_UP_ROWS).run(job, out);
            System.out.println(new KafkaStreamsJobs(brokers, values, "timed", data, Long.MAX_VALUE).run(job, out));
        }
    }

    /** The time runs from the first record processed to the last. */
    private double run(String job, Path out) throws Exception {
        Properties settings = new Properties();
        settings.putAll(Map.of(
                "application.id", name,
                "bootstrap.servers", brokers,
                "num.stream.threads", CORES,
                "state.dir", data.resolve("state").toString(),
                "producer.batch.size", 1 << 18,
                "max.poll.records", 10_000));
        try (var rows = new PrintWriter(Files.newBufferedWriter(out))) {
            lines(job).foreach((key, line) -> rows.println(line));
            try (var streams = new KafkaStreams(builder.build(), settings)) {
                streams.setUncaughtExceptionHandler(error -> {
                    finished.completeExceptionally(error);
                    return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
                });
                streams.start();
                return (finished.get() - started.get()) / 1e9;
            }
        }
    }

    /** The result's rows, as lines of CSV. */
    private KStream<?, String> lines(String job) throws Exception {
        Suppressed<? super Windowed<String>> whenClosed =
                Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded().withLoggingDisabled());
        return switch (job) {
            case "tumbling" -> source("pageviews")
                    .groupByKey()
                    .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(5), GRACE))
                    .reduce(Tally::plus, store(Materialized.StoreType.IN_MEMORY))
                    .suppress(whenClosed)
                    .toStream()
                    .mapValues((at, it) ->
                            at.key() + "," + at.window().start() + "," + it.count + "," + it.sum + "," + it.max);
            // The stores in memory scan every timestamp in a range, so RocksDB is faster for this and the join.
            case "session" -> source("pageviews")
                    .groupByKey()
                    .windowedBy(SessionWindows.ofInactivityGapAndGrace(Duration.ofSeconds(60), GRACE))
                    .reduce(Tally::plus, store(Materialized.StoreType.ROCKS_DB))
                    .suppress(whenClosed)
                    .toStream()
                    .mapValues((at, it) ->
                            at.key() + "," + at.window().start() + "," + at.window().end() + "," + it.count + "," + it.sum);
            case "join" -> source("orders")
                    .join(
                            source("shipments"),
                            (id, order, shipment) -> id + "," + order.sum + "," + shipment.sum,
                            JoinWindows.ofTimeDifferenceAndGrace(Duration.ofHours(1), GRACE),
                            StreamJoined.with(KEYS, TALLIES, TALLIES).withLoggingDisabled());
            case "copy" -> {
                KStream<String, Tally> rows = source("pageviews");
                rows.to(name + "-copy", Produced.with(KEYS, values));
                yield rows.flatMapValues(row -> List.of());
            }
            default -> throw new IllegalArgumentException("no such job: " + job);
        };
    }

    private static <S extends StateStore> Materialized<String, Tally, S> store(Materialized.StoreType type) {
        return Materialized.<String, Tally, S>with(KEYS, TALLIES)
                .withStoreType(type)
                .withLoggingDisabled()
                .withCachingDisabled();
    }

    /** Each partition ends with two marks: one a day later, which closes every window, and one that stops the clock. */
    private KStream<String, Tally> source(String file) throws Exception {
        String topic = name + "-" + file, closing = "close " + file;
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers, "batch.size", 1 << 18);
        try (var admin = Admin.create(settings);
                var producer = new KafkaProducer<>(settings, KEYS.serializer(), values.serializer());
                Stream<String> lines = Files.lines(data.resolve(file + ".csv")).limit(rowLimit)) {
            admin.createTopics(List.of(new NewTopic(topic, CORES, (short) 1))).all().get();
            long time = 0;
            for (String line : (Iterable<String>) lines::iterator) {
                String[] cells = line.split(",");
                time = Long.parseLong(cells[0]);
                var row = new Tally(1, Long.parseLong(cells[2]), cells.length > 3 ? Double.parseDouble(cells[3]) : 0);
                producer.send(new ProducerRecord<>(topic, null, time, cells[1], row));
            }
            time += Duration.ofDays(1).toMillis();
            for (int partition = 0; partition < CORES; partition++) {
                producer.send(new ProducerRecord<>(topic, partition, time, closing, Tally.NONE));
                producer.send(new ProducerRecord<>(topic, partition, time, null, Tally.NONE));
            }
        }
        unfinishedPartitions.addAndGet(CORES);
        return builder.stream(topic, Consumed.with(KEYS, values)).filter((key, row) -> {
            if (started.get() == 0) {
                started.compareAndSet(0, System.nanoTime());
            }
            if (key == null && unfinishedPartitions.decrementAndGet() == 0) {
                finished.complete(System.nanoTime());
            }
            return key != null;
        });
    }
}

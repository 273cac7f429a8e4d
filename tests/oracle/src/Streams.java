import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.StreamsConfig.InternalConfig;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/** Runs a case on the real library, one record at a time: no cache, and no waiting for the clock. */
final class Streams {
    static final Serde<Integer> KEYS = Serdes.Integer();

    static KStream<Integer, JsonNode> stream(StreamsBuilder builder, String topic) {
        return builder.stream(topic, Consumed.with(KEYS, Json.SERDE));
    }

    static KTable<Integer, JsonNode> table(StreamsBuilder builder, String topic) {
        return builder.table(topic, Consumed.with(KEYS, Json.SERDE), plainStore(topic));
    }

    /** On RocksDB, as in ksqlDB, because the stores in memory expire entries by other rules. */
    static <S extends StateStore> Materialized<Integer, JsonNode, S> store(String name) {
        return Materialized.<Integer, JsonNode, S>as(name)
                .withKeySerde(KEYS)
                .withValueSerde(Json.SERDE)
                .withLoggingDisabled();
    }

    /** For a store in which nothing expires. */
    static Materialized<Integer, JsonNode, KeyValueStore<Bytes, byte[]>> plainStore(String name) {
        return Streams.<KeyValueStore<Bytes, byte[]>>store(name)
                .withStoreType(Materialized.StoreType.IN_MEMORY);
    }

    /** What rowtime must give, as runs. */
    static List<List<Output>> run(Case query, boolean flush, Path scratch) throws ReflectiveOperationException {
        var outputs = new ArrayList<Output>();
        var builder = new StreamsBuilder();
        collect(query.topology().apply(builder), outputs);
        var history = new ArrayList<>(query.history().records());
        if (flush) {
            history.add(query.history().last());
        }
        var runs = new ArrayList<List<Output>>();
        try (var driver = new TopologyTestDriver(builder.build(), settings(scratch))) {
            var shortcut = new PaddingShortcut(driver);
            for (History.Input input : history) {
                shortcut.defeat();
                driver.createInputTopic(input.topic(), KEYS.serializer(), Json.SERDE.serializer())
                        .pipeInput(input.key(), input.value(), input.time());
                if (History.LAST_KEY.equals(input.key())) {
                    outputs.removeIf(output -> output.time() >= input.time());
                }
                runs.addAll(query.reading().runs(input, List.copyOf(outputs)));
                outputs.clear();
            }
        }
        return runs;
    }

    private static <K> void collect(KStream<K, JsonNode> result, List<Output> outputs) {
        result.process(() -> (Processor<K, JsonNode, Void, Void>) record -> outputs.add(output(record)));
    }

    private static Output output(Record<?, JsonNode> record) {
        if (record.key() instanceof Windowed<?> windowed) {
            var window = Output.window(windowed.window().start(), windowed.window().end());
            return new Output((Integer) windowed.key(), window, record.timestamp(), record.value());
        }
        return new Output((Integer) record.key(), "", record.timestamp(), record.value());
    }

    private static Properties settings(Path scratch) {
        var settings = new Properties();
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, "oracle");
        settings.put(StreamsConfig.STATE_DIR_CONFIG, scratch.resolve("stores").toString());
        settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        settings.put(InternalConfig.EMIT_INTERVAL_MS_KSTREAMS_WINDOWED_AGGREGATION, 0L);
        settings.put(InternalConfig.EMIT_INTERVAL_MS_KSTREAMS_OUTER_JOIN_SPURIOUS_RESULTS_FIX, 0L);
        return settings;
    }
}

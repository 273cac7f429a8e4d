import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;

/**
 * A query, written once in SQL and once as the topology that ksqlDB would build, and its input.
 *
 * @param sql reads A# and B# and writes OUT#, where # will be the seed
 * @param topology reads A and B
 */
record Case(
        String sql,
        Function<StreamsBuilder, KStream<?, JsonNode>> topology,
        History history,
        Reading reading) {

    /** Turns what Kafka Streams gave for one input record into what rowtime must give. */
    interface Reading {
        /** The runs come in order. Within one, the order is rowtime's choice. */
        List<List<Output>> runs(History.Input cause, List<Output> outputs);

        /** The same records in the same order. */
        Reading EXACT = (cause, outputs) -> outputs.stream().map(List::of).toList();

        /** Neighbours with equal ties, unless those are null, form one run. */
        static List<List<Output>> tied(List<Output> outputs, Function<Output, Object> tie) {
            var runs = new ArrayList<List<Output>>();
            Object previous = null;
            for (Output output : outputs) {
                Object current = tie.apply(output);
                if (current == null || !current.equals(previous)) {
                    runs.add(new ArrayList<>());
                }
                runs.get(runs.size() - 1).add(output);
                previous = current;
            }
            return runs;
        }
    }

    static String stream(String topic) {
        return declare("STREAM", "KEY", topic);
    }

    static String table(String topic) {
        return declare("TABLE", "PRIMARY KEY", topic);
    }

    private static String declare(String kind, String key, String topic) {
        return "CREATE %s %s# (K INT %s, ID INT, V INT) WITH (KAFKA_TOPIC='%s#', FORMAT='JSON');\n"
                .formatted(kind, topic, key, topic);
    }
}

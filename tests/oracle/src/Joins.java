import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.List;
import java.util.function.Function;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.ValueJoiner;
import org.apache.kafka.streams.state.Stores;

/** Joins of A, on the left, with B. A result row holds the ID of each side. */
final class Joins {
    enum Kind { INNER, LEFT, RIGHT, FULL }

    private static final ValueJoiner<JsonNode, JsonNode, JsonNode> PAIR = (left, right) -> Json.object()
            .put("LID", left == null ? null : Json.integer(left.get("ID")))
            .put("RID", right == null ? null : Json.integer(right.get("ID")));

    /** ksqlDB runs a RIGHT JOIN as a LEFT JOIN with the sides swapped. */
    private static final ValueJoiner<JsonNode, JsonNode, JsonNode> SWAPPED = (right, left) -> PAIR.apply(left, right);

    static Case streams(Dice dice, Kind kind, boolean hasGrace) {
        int before = dice.pick(0, 1, 3, 3, 10);
        int after = dice.percent(40) ? before : dice.pick(0, 1, 3, 3, 10);
        Integer grace = hasGrace ? dice.pick(0, 0, 2, 15) : null;
        var windows = windows(before, grace).after(Duration.ofMillis(after));
        var stores = StreamJoined.with(Streams.KEYS, Json.SERDE, Json.SERDE).withLoggingDisabled();
        Function<StreamsBuilder, KStream<?, JsonNode>> topology = builder -> {
            var left = Streams.stream(builder, "A");
            var right = Streams.stream(builder, "B");
            return switch (kind) {
                case INNER -> left.join(right, PAIR, windows, stores);
                case LEFT -> left.leftJoin(right, PAIR, windows, stores);
                case RIGHT -> right.leftJoin(left, SWAPPED, windows, stores);
                case FULL -> left.outerJoin(right, PAIR, windows, stores);
            };
        };
        var within = "WITHIN (%d MILLISECONDS, %d MILLISECONDS)%s ON L.K = R.K"
                .formatted(before, after, hasGrace ? " GRACE PERIOD " + grace + " MILLISECONDS" : "");
        return new Case(
                Case.stream("A") + Case.stream("B") + select("STREAM", kind, within),
                topology,
                History.random(dice, hasGrace ? History.Span.SECONDS : History.Span.DAYS, "A", "B"),
                (cause, outputs) -> Case.Reading.tied(outputs, output -> releasedWith(cause, output)));
    }

    /** Without GRACE PERIOD, ksqlDB uses the old builder, which pads at once. rowtime's grace is then a day. */
    @SuppressWarnings("deprecation")
    private static JoinWindows windows(int before, Integer grace) {
        return grace == null
                ? JoinWindows.of(Duration.ofMillis(before)).grace(Duration.ofDays(1))
                : JoinWindows.ofTimeDifferenceAndGrace(Duration.ofMillis(before), Duration.ofMillis(grace));
    }

    /** Among padded rows of one side and time that are released together, the order is rowtime's choice. */
    private static Object releasedWith(History.Input cause, Output output) {
        boolean released = output.time() < cause.time();
        return released ? List.of(output.time(), output.value().get("LID").isNull()) : null;
    }

    static Case streamAndTable(Dice dice, Kind kind) {
        return new Case(
                Case.stream("A") + Case.table("B") + select("STREAM", kind, "ON L.K = R.K"),
                builder -> lookUp(builder, kind, Streams.table(builder, "B"), null),
                History.random(dice, History.Span.SECONDS, "A", "B"),
                Case.Reading.EXACT);
    }

    /**
     * ksqlDB has no such join, but Kafka Streams has versioned tables and a buffer for the stream.
     * That buffer has its own order and no late rows, so here every row waits for the end of input
     * and only the versions that the rows meet are compared.
     */
    static Case asOf(Dice dice, Kind kind) {
        var versions = Materialized.<Integer, JsonNode>as(
                Stores.persistentVersionedKeyValueStore("versions", Duration.ofDays(1)));
        var on = "FOR SYSTEM_TIME AS OF L.ROWTIME GRACE PERIOD 20 SECONDS ON L.K = R.K";
        var history = History.random(dice, History.Span.ONE_SEGMENT, "A", "B");
        // Kafka Streams would pad these at once, ahead of the buffer.
        history.records().removeIf(input -> input.key() == null && input.topic().equals("A"));
        return new Case(
                Case.stream("A") + Case.table("B") + select("STREAM", kind, on),
                builder -> {
                    var table = builder.table("B", Consumed.with(Streams.KEYS, Json.SERDE), versions);
                    return lookUp(builder, kind, table, Duration.ofSeconds(20));
                },
                history,
                (cause, outputs) -> List.of(outputs));
    }

    private static KStream<Integer, JsonNode> lookUp(
            StreamsBuilder builder, Kind kind, KTable<Integer, JsonNode> table, Duration grace) {
        var joined = Joined.with(Streams.KEYS, Json.SERDE, Json.SERDE, "lookup", grace);
        var stream = Streams.stream(builder, "A");
        return kind == Kind.INNER ? stream.join(table, PAIR, joined) : stream.leftJoin(table, PAIR, joined);
    }

    static Case tables(Dice dice, Kind kind) {
        Function<StreamsBuilder, KStream<?, JsonNode>> topology = builder -> {
            var left = Streams.table(builder, "A");
            var right = Streams.table(builder, "B");
            var joined = switch (kind) {
                case INNER -> left.join(right, PAIR);
                case LEFT -> left.leftJoin(right, PAIR);
                case RIGHT -> right.leftJoin(left, SWAPPED);
                case FULL -> left.outerJoin(right, PAIR);
            };
            return joined.toStream();
        };
        return new Case(
                Case.table("A") + Case.table("B") + select("TABLE", kind, "ON L.K = R.K"),
                topology,
                History.random(dice, History.Span.SECONDS, "A", "B"),
                Case.Reading.EXACT);
    }

    static Case foreignKey(Dice dice, Kind kind) {
        Function<JsonNode, Integer> refersTo = row -> Json.integer(row.get("V"));
        Function<StreamsBuilder, KStream<?, JsonNode>> topology = builder -> {
            var left = Streams.table(builder, "A");
            var right = Streams.table(builder, "B");
            var joined = kind == Kind.INNER ? left.join(right, refersTo, PAIR) : left.leftJoin(right, refersTo, PAIR);
            return joined.toStream();
        };
        return new Case(
                Case.table("A") + Case.table("B") + select("TABLE", kind, "ON L.V = R.K"),
                topology,
                History.random(dice, History.Span.SECONDS, "A", "B"),
                Case.Reading.EXACT);
    }

    private static String select(String result, Kind kind, String rest) {
        var key = kind == Kind.FULL ? "ROWKEY" : kind == Kind.RIGHT ? "R.K" : "L.K";
        return "CREATE %s OUT# AS SELECT %s, L.ID AS LID, R.ID AS RID FROM A# L %s JOIN B# R %s;"
                .formatted(result, key, kind, rest);
    }
}

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import java.time.Duration;
import java.util.function.Function;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.WindowStore;

/** GROUP BY. In Kafka Streams a group is the array of its rows, in the order they were folded. */
final class Aggregates {
    /**
     * All of a query but its source and window.
     *
     * @param ordered whether it also lists the rows, which keeps hopping windows from sharing panes
     * @param having the remainder of SUM(V) by 3 that HAVING rejects, if any
     */
    private record Select(boolean ordered, Integer having, boolean emitFinal) {
        Select(Dice dice, boolean emitFinal) {
            this(dice.percent(50), dice.pick(null, null, null, 0, 1), emitFinal);
        }

        String sql(String from, String key) {
            return "CREATE TABLE OUT# AS SELECT %s, COUNT(*) AS N, SUM(V) AS S%s FROM %s GROUP BY %s%s EMIT %s;"
                    .formatted(key, ordered ? ", COLLECT_LIST(ID) AS IDS" : "", from, key,
                            having == null ? "" : " HAVING SUM(V) % 3 <> " + having, emitFinal ? "FINAL" : "CHANGES");
        }

        <K> KStream<K, JsonNode> over(KTable<K, JsonNode> groups) {
            var kept = having == null ? groups : groups.filter((key, rows) -> sum(rows) % 3 != having);
            return kept.mapValues(this::project).toStream();
        }

        private JsonNode project(JsonNode rows) {
            var row = Json.object().put("N", rows.size()).put("S", sum(rows));
            return ordered ? row.set("IDS", Json.array().addAll(rows.findValues("ID"))) : row;
        }

        EmitStrategy strategy() {
            return emitFinal ? EmitStrategy.onWindowClose() : EmitStrategy.onWindowUpdate();
        }

        /** Among the keys of one window that close together, the order is rowtime's choice. */
        Case.Reading reading() {
            return emitFinal ? (cause, outputs) -> Case.Reading.tied(outputs, Output::window) : Case.Reading.EXACT;
        }
    }

    static Case timeWindows(Dice dice, boolean hopping, boolean emitFinal) {
        int size = dice.between(hopping ? 2 : 1, 14);
        int advance = hopping ? dice.between(1 + size / 6, size) : size;
        Integer grace = dice.pick(null, 0, 0, 0, 1, 5, 20);
        var select = new Select(dice, emitFinal);
        var shape = hopping
                ? "HOPPING (SIZE %d MILLISECONDS, ADVANCE BY %d MILLISECONDS".formatted(size, advance)
                : "TUMBLING (SIZE %d MILLISECONDS".formatted(size);
        var windows = TimeWindows.ofSizeAndGrace(Duration.ofMillis(size), grace(grace))
                .advanceBy(Duration.ofMillis(advance));
        // With the default retention, Kafka Streams loses final rows when time jumps.
        var retention = emitFinal ? Duration.ofDays(1000) : grace(grace).plusMillis(size);
        var store = Streams.<WindowStore<Bytes, byte[]>>store("windows").withRetention(retention);
        return overStream(
                select,
                "A# WINDOW " + shape + option("GRACE PERIOD", grace) + ")",
                rows -> rows.windowedBy(windows)
                        .emitStrategy(select.strategy())
                        .aggregate(Json::array, Aggregates::add, store),
                History.random(dice, grace == null ? History.Span.DAYS : History.Span.SECONDS, "A"));
    }

    static Case sessions(Dice dice, boolean emitFinal) {
        int gap = dice.between(1, 7);
        // Kafka Streams loses the final rows of a segment that expires, so those stay in one.
        Integer grace = emitFinal ? dice.pick(0, 0, 1, 5, 20) : dice.pick(null, 0, 0, 0, 1, 5, 20);
        var span = emitFinal ? History.Span.ONE_SEGMENT : grace == null ? History.Span.DAYS : History.Span.SECONDS;
        Integer written = grace != null && dice.percent(40) ? gap + grace + dice.pick(0, 1, 2, 6, 40) : null;
        // One more millisecond than the default keeps every session visible until it has closed.
        // Any longer, and Kafka Streams would absorb sessions whose final rows it has given.
        long untilClosed = gap + grace(grace).toMillis() + 1;
        long retention = emitFinal || written == null ? untilClosed : Math.max(written, untilClosed);
        var select = new Select(dice, emitFinal);
        var windows = SessionWindows.ofInactivityGapAndGrace(Duration.ofMillis(gap), grace(grace));
        var store = Streams.<SessionStore<Bytes, byte[]>>store("sessions").withRetention(Duration.ofMillis(retention));
        return overStream(
                select,
                "A# WINDOW SESSION (%d MILLISECONDS%s%s)"
                        .formatted(gap, option("RETENTION", written), option("GRACE PERIOD", grace)),
                rows -> rows.windowedBy(windows)
                        .emitStrategy(select.strategy())
                        .aggregate(Json::array, Aggregates::add, Aggregates::merge, store),
                History.random(dice, span, "A"));
    }

    static Case unwindowed(Dice dice) {
        return overStream(
                new Select(dice, false),
                "A#",
                rows -> rows.aggregate(Json::array, Aggregates::add, Streams.plainStore("groups")),
                History.random(dice, History.Span.SECONDS, "A"));
    }

    static Case overTable(Dice dice) {
        var select = new Select(dice, false);
        Function<StreamsBuilder, KStream<?, JsonNode>> topology = builder -> select.over(Streams.table(builder, "A")
                .groupBy((key, row) -> KeyValue.pair(Json.integer(row.get("V")), row),
                        Grouped.with(Streams.KEYS, Json.SERDE))
                .aggregate(Json::array, Aggregates::add, Aggregates::remove, Streams.plainStore("groups")));
        var history = History.random(dice, History.Span.SECONDS, "A");
        return new Case(Case.table("A") + select.sql("A#", "V"), topology, history, Case.Reading.EXACT);
    }

    /** A tombstone would advance stream time in Kafka Streams, and rowtime skips it. */
    private static Case overStream(
            Select select,
            String from,
            Function<KGroupedStream<Integer, JsonNode>, KTable<?, JsonNode>> aggregate,
            History history) {
        Function<StreamsBuilder, KStream<?, JsonNode>> topology = builder -> select.over(
                aggregate.apply(Streams.stream(builder, "A").filter((key, row) -> row != null).groupByKey()));
        return new Case(Case.stream("A") + select.sql(from, "K"), topology, history, select.reading());
    }

    /** Unwritten, it is 24 hours in rowtime, where ksqlDB takes off the window's size. */
    private static Duration grace(Integer written) {
        return written == null ? Duration.ofDays(1) : Duration.ofMillis(written);
    }

    private static String option(String name, Integer millis) {
        return millis == null ? "" : ", " + name + " " + millis + " MILLISECONDS";
    }

    private static JsonNode add(Integer key, JsonNode row, JsonNode rows) {
        return Json.array().addAll((ArrayNode) rows).add(row);
    }

    private static JsonNode merge(Integer key, JsonNode first, JsonNode second) {
        return Json.array().addAll((ArrayNode) first).addAll((ArrayNode) second);
    }

    private static JsonNode remove(Integer key, JsonNode row, JsonNode rows) {
        return Json.array().addAll(rows.valueStream().filter(other -> !other.equals(row)).toList());
    }

    private static int sum(JsonNode rows) {
        return rows.valueStream().mapToInt(row -> row.get("V").asInt(0)).sum();
    }
}

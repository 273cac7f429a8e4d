import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;

/** Random input. */
record History(List<Input> records, Span span) {
    static final long DAY = 86_400_000;

    /** The key of {@link #last} alone. */
    static final Integer LAST_KEY = 1000;

    /** One record, of the topic A or B. A null value is a tombstone. */
    record Input(String topic, long time, Integer key, JsonNode value) {}

    /** How far the times of a history spread. */
    enum Span {
        /** Under ten seconds from 1970, so inside the first segment of any store. */
        ONE_SEGMENT,
        /** Under ten seconds, from 1970, across the edge of a segment, or from 2023. */
        SECONDS,
        /** With jumps and delays of about a day, to meet the default grace period. */
        DAYS
    }

    /** A short history over a handful of keys, so that ties and collisions are common. */
    static History random(Dice dice, Span span, String... topics) {
        int keys = dice.pick(1, 2, 3, 6);
        int disorder = dice.pick(0, 20, 60);
        long clock = span == Span.ONE_SEGMENT ? 0 : dice.pick(0L, 0L, 59_970L, 1_700_000_000_000L);
        var history = new ArrayList<Input>();
        for (int id = 0, length = dice.between(10, 50); id < length; id++) {
            clock += dice.percent(4) ? dice.between(10, 80) : dice.between(0, 2);
            long delay = dice.percent(disorder) ? dice.between(0, dice.pick(10, 10, 50)) : 0;
            if (span == Span.DAYS) {
                clock += dice.percent(3) ? DAY - dice.between(0, 10) : 0;
                delay += dice.percent(15) ? DAY - dice.between(0, 10) : 0;
            }
            Integer key = dice.percent(5) ? null : dice.between(0, keys - 1);
            Integer v = dice.percent(15) ? null : dice.between(0, 4);
            JsonNode value = dice.percent(10) ? null : Json.object().put("ID", id).put("V", v);
            history.add(new Input(dice.pick(topics), Math.max(0, clock - delay), key, value));
        }
        return new History(history, span);
    }

    /**
     * The end of input closes everything in rowtime and nothing in Kafka Streams. There, this
     * record does it, by being later than any grace period. Its own results are left out.
     */
    Input last() {
        long latest = records.stream().mapToLong(Input::time).max().orElseThrow();
        long time = latest + (span == Span.DAYS ? 3 * DAY : 30_000);
        return new Input("A", time, LAST_KEY, Json.object().put("ID", -1).put("V", 0));
    }
}

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;

/**
 * Compares rowtime with Kafka Streams, record for record.
 *
 * <p>A seed fixes a query, its history and rowtime's options, so a failure can be run alone.
 */
final class Oracle {
    /** The histories that share one rowtime process. */
    private static final int ROUND = 75;

    private static final class Family {
        final String name;
        final Function<Dice, Case> cases;
        long histories;
        long records;
        long differing;

        Family(String name, Function<Dice, Case> cases) {
            this.name = name;
            this.cases = cases;
        }
    }

    private static final List<Family> FAMILIES = families();

    private static List<Family> families() {
        var all = new ArrayList<Family>();
        for (boolean emitFinal : List.of(false, true)) {
            var emit = emitFinal ? ", final" : ", changes";
            all.add(new Family("tumbling" + emit, dice -> Aggregates.timeWindows(dice, false, emitFinal)));
            all.add(new Family("hopping" + emit, dice -> Aggregates.timeWindows(dice, true, emitFinal)));
            all.add(new Family("session" + emit, dice -> Aggregates.sessions(dice, emitFinal)));
        }
        all.add(new Family("stream aggregate", Aggregates::unwindowed));
        all.add(new Family("table aggregate", Aggregates::overTable));
        for (var kind : Joins.Kind.values()) {
            all.add(new Family(kind + " stream-stream", dice -> Joins.streams(dice, kind, false)));
            all.add(new Family(kind + " stream-stream, grace", dice -> Joins.streams(dice, kind, true)));
            all.add(new Family(kind + " table-table", dice -> Joins.tables(dice, kind)));
        }
        for (var kind : List.of(Joins.Kind.INNER, Joins.Kind.LEFT)) {
            all.add(new Family(kind + " stream-table", dice -> Joins.streamAndTable(dice, kind)));
            all.add(new Family(kind + " stream-table, as of", dice -> Joins.asOf(dice, kind)));
            all.add(new Family(kind + " foreign key", dice -> Joins.foreignKey(dice, kind)));
        }
        return all;
    }

    /** The arguments are the binary, the number of histories, the first seed and a scratch folder. */
    static void main(String[] arguments) throws Exception {
        long first = Long.parseLong(arguments[2]);
        long end = first + Long.parseLong(arguments[1]);
        for (long round = first / ROUND; round * ROUND < end; round++) {
            var cases = new TreeMap<Long, Case>();
            for (long seed = Math.max(first, round * ROUND); seed < Math.min(end, (round + 1) * ROUND); seed++) {
                cases.put(seed, family(seed).cases.apply(new Dice(seed)));
            }
            compare(arguments[0], round, cases, Path.of(arguments[3]));
        }
        System.out.printf("%-28s %9s %9s %9s%n", "", "histories", "records", "differing");
        for (var family : FAMILIES) {
            System.out.printf("%-28s %9d %9d %9d%n", family.name, family.histories, family.records, family.differing);
        }
        long differing = FAMILIES.stream().mapToLong(family -> family.differing).sum();
        System.out.printf("%d of %d histories agree%n", end - first - differing, end - first);
        System.exit(differing == 0 ? 0 : 1);
    }

    private static Family family(long seed) {
        return FAMILIES.get((int) (seed % FAMILIES.size()));
    }

    private static void compare(String binary, long round, Map<Long, Case> cases, Path scratch)
            throws Exception {
        var dice = new Dice(~round);
        boolean flush = round % 2 == 0;
        var options = List.of(
                "--at-end", flush ? "flush" : "hold",
                "--batch-size", dice.pick("7", "20", "8192"),
                "--threads", dice.pick("1", "2", "8"));
        var outputs = Rowtime.run(binary, cases, options, scratch);
        for (long seed : cases.keySet()) {
            var query = cases.get(seed);
            var family = family(seed);
            var difference = difference(Streams.run(query, flush, scratch), outputs.get(seed));
            family.histories++;
            family.records += outputs.get(seed).size();
            if (difference != null && family.differing++ == 0) {
                System.out.printf("Seed %d, %s%n", seed, String.join(" ", options));
                System.out.println(query.sql().replace("#", "" + seed));
                query.history().records().forEach(input -> System.out.println(Rowtime.line(input, seed)));
                System.out.println(difference);
            }
        }
    }

    /** Null if there is none. */
    private static String difference(List<List<Output>> runs, List<Output> actual) {
        var expected = runs.stream().flatMap(List::stream).toList();
        int same = 0;
        for (var run : runs) {
            if (!sorted(run).equals(sorted(next(actual, same, run.size())))) {
                break;
            }
            same += run.size();
        }
        if (same == expected.size() && same == actual.size()) {
            return null;
        }
        return "After %d equal records%n  Kafka Streams: %s%n  rowtime:       %s%n"
                .formatted(same, next(expected, same, 4), next(actual, same, 4));
    }

    private static List<Output> next(List<Output> outputs, int from, int most) {
        return outputs.subList(from, Math.min(from + most, outputs.size()));
    }

    private static List<String> sorted(List<Output> outputs) {
        return outputs.stream().map(Output::toString).sorted().toList();
    }
}

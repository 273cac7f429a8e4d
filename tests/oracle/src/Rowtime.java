import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Runs many cases in one rowtime process, each on topics of its own. */
final class Rowtime {
    /** Takes and gives by seed. */
    static Map<Long, List<Output>> run(String binary, Map<Long, Case> cases, List<String> options, Path scratch)
            throws IOException, InterruptedException {
        var script = new ArrayList<String>();
        var log = new ArrayList<String>();
        var outputs = new HashMap<Long, List<Output>>();
        cases.forEach((seed, query) -> {
            script.add(query.sql().replace("#", seed.toString()));
            query.history().records().forEach(input -> log.add(line(input, seed)));
            outputs.put(seed, new ArrayList<>());
        });
        var emitted = scratch.resolve("out.jsonl");
        var command = new ArrayList<>(List.of(
                binary, "run", Files.write(scratch.resolve("script.sql"), script).toString(),
                "--records", Files.write(scratch.resolve("in.jsonl"), log).toString(),
                "--emit-records", emitted.toString()));
        command.addAll(options);
        var process = new ProcessBuilder(command).redirectErrorStream(true).start();
        var messages = new String(process.getInputStream().readAllBytes());
        if (process.waitFor() != 0) {
            throw new IOException("rowtime failed:\n" + messages);
        }
        for (String line : Files.readAllLines(emitted)) {
            var record = Json.parse(line);
            long seed = Long.parseLong(record.get("topic").asText().substring("OUT".length()));
            outputs.get(seed).add(output(record));
        }
        return outputs;
    }

    static String line(History.Input input, long seed) {
        var record = Json.object().put("topic", input.topic() + seed).put("timestamp", input.time());
        return record.put("key", input.key()).set("value", input.value()).toString();
    }

    private static Output output(JsonNode record) {
        var bounds = record.get("window");
        var window = bounds == null ? "" : Output.window(bounds.get("start").asLong(), bounds.get("end").asLong());
        var value = record.get("value").isNull() ? null : record.get("value");
        return new Output(Json.integer(record.get("key")), window, record.get("timestamp").asLong(), value);
    }
}

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.json.JsonMapper;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Future;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.Decoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.Encoder;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.GroupListing;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.kstream.SessionWindowedDeserializer;
import org.apache.kafka.streams.kstream.TimeWindowedDeserializer;
import org.apache.kafka.streams.kstream.TimeWindowedSerializer;
import org.apache.kafka.streams.kstream.internals.WindowedStreamPartitioner;

/**
 * Lends Kafka's and Avro's own Java libraries to the tests. Each line of input is a call in JSON, and each line of
 * output its answer. Bytes travel as Latin-1 text.
 */
public final class Client {
    private static final ObjectMapper JSON = JsonMapper.builder().enable(JsonWriteFeature.ESCAPE_NON_ASCII).build();

    private final String brokers;
    private final Admin admin;
    private final KafkaConsumer<byte[], byte[]> consumer;

    private Client(String brokers) {
        this.brokers = brokers;
        admin = Admin.create(Map.of("bootstrap.servers", brokers));
        consumer = new KafkaConsumer<>(
                Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed", "fetch.max.wait.ms", 10),
                new ByteArrayDeserializer(),
                new ByteArrayDeserializer());
    }

    static void main(String[] args) throws Exception {
        var client = new Client(args[0]);
        var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            System.out.println(JSON.writeValueAsString(client.answer(JSON.readTree(line))));
        }
        Runtime.getRuntime().halt(0);
    }

    private Object answer(JsonNode call) throws Exception {
        String topic = call.path("topic").asText();
        int partitions = call.path("partitions").asInt();
        return switch (call.get("do").asText()) {
            case "create" -> {
                var settings = new HashMap<String, String>();
                call.get("settings").properties().forEach(it -> settings.put(it.getKey(), it.getValue().asText()));
                admin.createTopics(List.of(new NewTopic(topic, partitions, (short) 1).configs(settings))).all().get();
                yield consumer.endOffsets(partitionsOf(topic)).size();
            }
            case "grow" -> admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(partitions))).all().get();
            case "truncate" -> {
                var before = RecordsToDelete.beforeOffset(call.get("before").asLong());
                yield admin.deleteRecords(Map.of(new TopicPartition(topic, call.get("partition").asInt()), before))
                        .all()
                        .get();
            }
            case "groups" -> admin.listGroups().all().get().stream().map(GroupListing::groupId).toList();
            case "produce" -> produce(topic, call);
            case "consume" -> consume(topic);
            case "windows" -> windows(topic, partitions, call);
            case "avro" -> avro(call);
            default -> throw new IllegalArgumentException("no such call: " + call.get("do"));
        };
    }

    /** `transaction` is absent, or says what to do with one: commit, abort, or leave it open. */
    private Object produce(String topic, JsonNode call) throws Exception {
        String transaction = call.path("transaction").asText(""), compression = call.path("compression").asText("none");
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", brokers, "compression.type", compression));
        if (!transaction.isEmpty()) {
            settings.put("transactional.id", UUID.randomUUID().toString());
        }
        // A new producer sees the partitions that a topic has gained.
        var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        if (!transaction.isEmpty()) {
            producer.initTransactions();
            producer.beginTransaction();
        }
        var sent = new ArrayList<Future<?>>();
        for (JsonNode it : call.get("records")) {
            Integer partition = it.hasNonNull("partition") ? it.get("partition").asInt() : null;
            var record = new ProducerRecord<>(
                    topic, partition, it.get("time").asLong(), bytes(it.get("key")), bytes(it.get("value")));
            it.get("headers").forEach(header -> record.headers().add(header.get(0).asText(), bytes(header.get(1))));
            sent.add(producer.send(record));
        }
        for (var outcome : sent) {
            outcome.get();
        }
        switch (transaction) {
            case "commit" -> producer.commitTransaction();
            case "abort" -> producer.abortTransaction();
            default -> {}
        }
        if (!transaction.equals("open")) {
            producer.close();
        }
        return sent.size();
    }

    /** Every committed record. */
    private Object consume(String topic) {
        var partitions = partitionsOf(topic);
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
        var ends = consumer.endOffsets(partitions);
        var records = new ArrayList<Object>();
        while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
            for (var it : consumer.poll(Duration.ofMillis(20))) {
                var headers = new ArrayList<Object>();
                it.headers().forEach(header -> headers.add(Arrays.asList(header.key(), text(header.value()))));
                records.add(Arrays.asList(
                        text(it.key()), text(it.value()), it.timestamp(), it.partition(), headers, it.offset()));
            }
        }
        consumer.unsubscribe();
        return records;
    }

    /** Of each windowed STRING key: the key, its window, and the partition where Kafka Streams would put it. */
    private static Object windows(String topic, int partitions, JsonNode call) {
        var strings = Serdes.String();
        var reader = call.hasNonNull("size")
                ? new TimeWindowedDeserializer<>(strings.deserializer(), call.get("size").asLong())
                : new SessionWindowedDeserializer<>(strings.deserializer());
        var partitioner = new WindowedStreamPartitioner<String, Void>(new TimeWindowedSerializer<>(strings.serializer()));
        var answers = new ArrayList<Object>();
        for (JsonNode key : call.get("keys")) {
            var it = reader.deserialize(topic, bytes(key));
            var chosen = partitioner.partitions(topic, it, null, new RecordHeaders(), partitions);
            int partition = chosen.orElseThrow().iterator().next();
            answers.add(List.of(it.key(), it.window().start(), it.window().end(), partition));
        }
        return answers;
    }

    /** Turns each datum from Avro's JSON encoding to its binary one, or with `decode` the other way. */
    private static Object avro(JsonNode call) throws Exception {
        Schema schema = new Schema.Parser().parse(call.get("schema").asText());
        boolean decodes = call.get("decode").asBoolean();
        var answers = new ArrayList<String>();
        for (JsonNode datum : call.get("data")) {
            var out = new ByteArrayOutputStream();
            Decoder from = decodes
                    ? DecoderFactory.get().binaryDecoder(bytes(datum), null)
                    : DecoderFactory.get().jsonDecoder(schema, datum.asText());
            Encoder to = decodes
                    ? EncoderFactory.get().jsonEncoder(schema, out)
                    : EncoderFactory.get().binaryEncoder(out, null);
            new GenericDatumWriter<>(schema).write(new GenericDatumReader<>(schema).read(null, from), to);
            to.flush();
            answers.add(text(out.toByteArray()));
        }
        return answers;
    }

    private List<TopicPartition> partitionsOf(String topic) {
        var found = consumer.partitionsFor(topic);
        return found.isEmpty()
                ? partitionsOf(topic)
                : found.stream().map(it -> new TopicPartition(topic, it.partition())).toList();
    }

    private static byte[] bytes(JsonNode text) {
        return text.isNull() ? null : text.asText().getBytes(ISO_8859_1);
    }

    private static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, ISO_8859_1);
    }
}

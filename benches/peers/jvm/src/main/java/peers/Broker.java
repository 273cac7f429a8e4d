package peers;

import java.io.IOException;
import java.io.Writer;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Properties;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;

/** A Kafka broker in this process, on the loopback address. */
public final class Broker implements AutoCloseable {
    final String address;
    private final KafkaRaftServer server;

    /**
     * Serves until standard input ends, having printed its address. Arguments: FOLDER [KEY=VALUE…]. In a folder that
     * a broker has used, it goes on with that one's address, settings and records.
     */
    static void main(String[] args) throws IOException {
        System.out.println("serving " + new Broker(Path.of(args[0]), Arrays.copyOfRange(args, 1, args.length)).address);
        System.in.readAllBytes();
        Runtime.getRuntime().halt(0);
    }

    Broker(Path folder, String... more) throws IOException {
        Path file = folder.resolve("broker.properties");
        if (!Files.exists(file)) {
            format(file, more);
        }
        Properties settings = Utils.loadProps(file.toString());
        address = settings.getProperty("listeners").split("://|,")[1];
        server = new KafkaRaftServer(KafkaConfig.fromProps(settings), Time.SYSTEM);
        server.startup();
    }

    /** Listeners among the further settings come after the broker's own. */
    private static void format(Path file, String[] more) throws IOException {
        String address = freeAddress(), controller = freeAddress();
        Properties settings = new Properties();
        settings.put("process.roles", "broker,controller");
        settings.put("node.id", "1");
        settings.put("listeners", "PLAINTEXT://" + address + ",CONTROLLER://" + controller);
        settings.put("controller.listener.names", "CONTROLLER");
        settings.put("controller.quorum.voters", "1@" + controller);
        settings.put("log.dirs", file.resolveSibling("log").toString());
        settings.put("offsets.topic.replication.factor", "1");
        settings.put("offsets.topic.num.partitions", "1");
        settings.put("transaction.state.log.replication.factor", "1");
        settings.put("transaction.state.log.min.isr", "1");
        settings.put("transaction.state.log.num.partitions", "1");
        settings.put("group.initial.rebalance.delay.ms", "1000");
        // The records' times have nothing to do with the clock.
        settings.put("log.retention.ms", "-1");
        settings.put("log.message.timestamp.after.max.ms", String.valueOf(Long.MAX_VALUE));
        for (String setting : more) {
            String[] pair = setting.split("=", 2);
            settings.merge(pair[0], pair[1], (old, added) -> pair[0].equals("listeners") ? old + "," + added : added);
        }
        try (Writer writer = Files.newBufferedWriter(file)) {
            settings.store(writer, null);
        }
        StorageTool.execute(
                new String[] {"format", "--config", file.toString(), "--cluster-id", Uuid.randomUuid().toString()},
                System.err);
    }

    private static String freeAddress() throws IOException {
        try (var socket = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
            return "127.0.0.1:" + socket.getLocalPort();
        }
    }

    @Override
    public void close() {
        server.shutdown();
        server.awaitShutdown();
    }
}

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.processor.internals.ProcessorNode;
import org.apache.kafka.streams.processor.internals.ProcessorTopology;

/**
 * rowtime looks for padded rows to release at every record. Kafka Streams skips that search until
 * the row at {@code minTime} is due. But {@code minTime} can be later than the earliest pending row,
 * which then comes out late. No setting turns the shortcut off, so this resets the field.
 */
final class PaddingShortcut {
    private final List<Object> trackers = new ArrayList<>();

    PaddingShortcut(TopologyTestDriver driver) throws ReflectiveOperationException {
        var join = Class.forName(
                "org.apache.kafka.streams.kstream.internals.KStreamKStreamJoin$KStreamKStreamJoinProcessor");
        var topology = (ProcessorTopology) field(TopologyTestDriver.class, "processorTopology").get(driver);
        for (var node : topology.processors()) {
            var processor = field(ProcessorNode.class, "processor").get(node);
            if (join.isInstance(processor)) {
                trackers.add(field(join, "sharedTimeTracker").get(processor));
            }
        }
    }

    /** Makes the next record search. The shortcut adds the window to this time, so 0 is not early enough. */
    void defeat() throws ReflectiveOperationException {
        for (var tracker : trackers) {
            field(tracker.getClass(), "minTime").setLong(tracker, Long.MIN_VALUE);
        }
    }

    private static Field field(Class<?> owner, String name) throws NoSuchFieldException {
        var field = owner.getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }
}

import com.fasterxml.jackson.databind.JsonNode;

/** One output record. The window is empty if there is none, and a null value is a tombstone. */
record Output(Integer key, String window, long time, JsonNode value) {
    static String window(long start, long end) {
        return " [" + start + ", " + end + "]";
    }

    @Override
    public String toString() {
        return key + window + " @" + time + " " + value;
    }
}

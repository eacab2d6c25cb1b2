import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.internals.ProcessorNode;
import org.apache.kafka.streams.processor.internals.ProcessorTopology;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.Stores;

/**
 * Answers what Kafka Streams emits. Each line of input is a case, {"op": {...}, "records": [[topic,
 * key, value, time], ...]}, and each line of output is the list of its results. Values are JSON
 * texts. Caches and throttles are off, and retention is raised where the default would lose results.
 */
public final class Oracle {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final Duration FOR_EVER = Duration.ofDays(1);

  private final StreamsBuilder builder = new StreamsBuilder();
  private final ArrayNode results = JSON.createArrayNode();
  private final JsonNode op;

  private Oracle(JsonNode op) {
    this.op = op;
  }

  public static void main(String[] arguments) throws IOException, ReflectiveOperationException {
    BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = lines.readLine()) != null; ) {
      JsonNode testCase = parse(line);
      System.out.println(new Oracle(testCase.get("op")).run(testCase.get("records"), arguments[0]));
    }
  }

  private ArrayNode run(JsonNode records, String stateDir) throws ReflectiveOperationException {
    topology().map(KeyValue<Object, String>::new).process(() -> (Processor<Object, String, Void, Void>) record -> {
      ObjectNode result = results.addObject();
      if (record.key() instanceof Windowed<?> windowed) {
        result.putPOJO("key", windowed.key());
        result.putArray("window").add(windowed.window().start()).add(windowed.window().end());
      } else {
        result.putPOJO("key", record.key());
      }
      result.put("value", record.value()).put("time", record.timestamp());
    });
    Properties settings = new Properties();
    settings.put("application.id", "oracle");
    settings.put("state.dir", stateDir);
    settings.put("default.key.serde", Serdes.StringSerde.class);
    settings.put("default.value.serde", Serdes.StringSerde.class);
    settings.put("statestore.cache.max.bytes", 0);
    // Stores in memory are faster, but expire a join's records and order closed sessions unlike the default.
    if (!op.get("kind").asText().equals("streams") && !op.has("gap")) {
      settings.put("dsl.store.suppliers.class", BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
    }
    settings.put("__emit.interval.ms.kstreams.outer.join.spurious.results.fix__", 0L);
    settings.put("__emit.interval.ms.kstreams.windowed.aggregation__", 0L);
    try (TopologyTestDriver driver = new TopologyTestDriver(builder.build(), settings)) {
      Object tracker = joinTracker(driver);
      for (JsonNode record : records) {
        long time = record.get(3).asLong();
        long now = tracker == null ? 0 : prepareJoin(tracker, record.get(0).asText(), time);
        driver
            .createInputTopic(record.get(0).asText(), new StringSerializer(), new StringSerializer())
            .pipeInput(record.get(1).textValue(), record.get(2).textValue(), time);
        if (tracker != null && now > time) {
          field(tracker.getClass(), "streamTime").setLong(tracker, now);
        }
      }
    }
    return results;
  }

  /** The clock of a join of streams, if there is one. */
  private static Object joinTracker(TopologyTestDriver driver) throws ReflectiveOperationException {
    ProcessorTopology topology = (ProcessorTopology) field(TopologyTestDriver.class, "processorTopology").get(driver);
    for (ProcessorNode<?, ?, ?, ?> node : topology.processors()) {
      Object processor = field(ProcessorNode.class, "processor").get(node);
      Class<?> base = processor == null ? Object.class : processor.getClass().getSuperclass();
      if (base.getSimpleName().equals("KStreamKStreamJoinProcessor")) {
        return field(base, "sharedTimeTracker").get(processor);
      }
    }
    return null;
  }

  /**
   * Sets two habits of a join aside, which no setting turns off, and returns its time. It skips its
   * look for unmatched records by the last one that it scanned, which need not be the first to fall
   * due. And it gives up at once on a record that is behind by more than its window, though the
   * grace may still bring a partner, so the clock goes back for that record.
   */
  private long prepareJoin(Object tracker, String topic, long time) throws ReflectiveOperationException {
    field(tracker.getClass(), "minTime").setLong(tracker, Integer.MIN_VALUE);
    Field clock = field(tracker.getClass(), "streamTime");
    long now = clock.getLong(tracker);
    long end = time + op.get(topic.equals("left") ? "after" : "before").asLong();
    if (end < now && now <= end + op.get("grace").asLong()) {
      clock.setLong(tracker, end);
    }
    return now;
  }

  private static Field field(Class<?> owner, String name) throws NoSuchFieldException {
    Field field = owner.getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }

  private KStream<?, String> topology() {
    String type = op.path("type").asText();
    ValueJoiner<String, String, String> pair = (left, right) -> "{\"left\":" + left + ",\"right\":" + right + "}";
    switch (op.get("kind").asText()) {
      case "aggregate":
        return aggregate(builder.<String, String>stream("left").groupByKey(), type);
      case "table-aggregate":
        return table("left")
            .groupBy((key, value) -> KeyValue.pair(reference(value), value))
            .aggregate(() -> "[]", Oracle::add, Oracle::remove)
            .toStream();
      case "streams": {
        KStream<String, String> left = builder.stream("left");
        KStream<String, String> right = builder.stream("right");
        JoinWindows window = JoinWindows.ofTimeDifferenceAndGrace(millis("before"), millis("grace")).after(millis("after"));
        return switch (type) {
          case "inner" -> left.join(right, pair, window);
          case "left" -> left.leftJoin(right, pair, window);
          default -> left.outerJoin(right, pair, window);
        };
      }
      case "stream-table": {
        KStream<String, String> left = builder.stream("left");
        Joined<String, String, String> joined = Joined.with(Serdes.String(), Serdes.String(), Serdes.String());
        joined = op.has("grace") ? joined.withGracePeriod(millis("grace")) : joined;
        return type.equals("inner") ? left.join(table("right"), pair, joined) : left.leftJoin(table("right"), pair, joined);
      }
      case "stream-global": {
        KStream<String, String> left = builder.stream("left");
        GlobalKTable<String, String> right = builder.globalTable("right");
        KeyValueMapper<String, String, String> lookup = (key, value) -> reference(value);
        return type.equals("inner") ? left.join(right, lookup, pair) : left.leftJoin(right, lookup, pair);
      }
      case "tables":
        return (switch (type) {
              case "inner" -> table("left").join(table("right"), pair);
              case "left" -> table("left").leftJoin(table("right"), pair);
              default -> table("left").outerJoin(table("right"), pair);
            })
            .toStream();
      default:
        return (type.equals("inner")
                ? table("left").join(table("right"), Oracle::reference, pair)
                : table("left").leftJoin(table("right"), Oracle::reference, pair))
            .toStream();
    }
  }

  private KStream<?, String> aggregate(KGroupedStream<String, String> grouped, String type) {
    if (type.equals("none")) {
      return grouped.aggregate(() -> "[]", Oracle::add).toStream();
    }
    boolean onClose = op.get("emit").asText().equals("close");
    EmitStrategy emit = onClose ? EmitStrategy.onWindowClose() : EmitStrategy.onWindowUpdate();
    if (type.equals("session")) {
      // Exactly the open sessions: with more, Kafka Streams would merge closed ones too.
      Duration retention = onClose ? FOR_EVER : millis("gap").plus(millis("grace")).plusMillis(1);
      return grouped
          .windowedBy(SessionWindows.ofInactivityGapAndGrace(millis("gap"), millis("grace")))
          .emitStrategy(emit)
          .aggregate(() -> "[]", Oracle::add, Oracle::merge, Materialized.<String, String, SessionStore<Bytes, byte[]>>as("s").withRetention(retention))
          .toStream();
    }
    TimeWindowedKStream<String, String> windowed = switch (type) {
      case "sliding" -> grouped.windowedBy(SlidingWindows.ofTimeDifferenceAndGrace(millis("size"), millis("grace")));
      case "tumbling" -> grouped.windowedBy(TimeWindows.ofSizeAndGrace(millis("size"), millis("grace")));
      default -> grouped.windowedBy(TimeWindows.ofSizeAndGrace(millis("size"), millis("grace")).advanceBy(millis("advance")));
    };
    return windowed
        .emitStrategy(emit)
        .aggregate(() -> "[]", Oracle::add, Materialized.as(Stores.inMemoryWindowStore("w", FOR_EVER, millis("size"), false)))
        .toStream();
  }

  private KTable<String, String> table(String topic) {
    if (!op.has("history")) {
      return builder.table(topic, Materialized.as(Stores.inMemoryKeyValueStore(topic)));
    }
    return builder.table(topic, Materialized.as(Stores.persistentVersionedKeyValueStore(topic, millis("history"))));
  }

  private Duration millis(String name) {
    return Duration.ofMillis(op.get(name).asLong());
  }

  /** A value's first element is its group or foreign key. */
  private static String reference(String value) {
    return value == null ? null : parse(value).get(0).textValue();
  }

  private static String add(String key, String value, String list) {
    return ((ArrayNode) parse(list)).add(parse(String.valueOf(value))).toString();
  }

  private static String merge(String key, String earlier, String later) {
    return ((ArrayNode) parse(earlier)).addAll((ArrayNode) parse(later)).toString();
  }

  private static String remove(String key, String value, String list) {
    ArrayNode values = (ArrayNode) parse(list);
    for (int index = 0; index < values.size(); index++) {
      if (values.get(index).equals(parse(value))) {
        values.remove(index);
        break;
      }
    }
    return values.toString();
  }

  private static JsonNode parse(String json) {
    try {
      return JSON.readTree(json);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}

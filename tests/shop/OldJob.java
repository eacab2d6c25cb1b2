import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;

/** A Kafka Streams job that Wasmill takes over from, and the consumer of its results. */
public class OldJob {
    static final Duration SIZE = Duration.ofSeconds(10);

    public static void main(String[] arguments) throws Exception {
        String name = arguments[2];
        Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", arguments[1]));
        Serde<Windowed<String>> windows = WindowedSerdes.timeWindowedSerdeFrom(String.class, SIZE.toMillis());
        Serde<Windowed<String>> sessions = WindowedSerdes.sessionWindowedSerdeFrom(String.class);
        if (arguments[0].equals("consume")) {
            consume(settings, name + "-counts", Serdes.String());
            consume(settings, name + "-windows", windows);
            consume(settings, name + "-sessions", sessions);
            return;
        }
        StreamsBuilder builder = new StreamsBuilder();
        var byKey = builder.stream(name + "-in", Consumed.with(Serdes.String(), Serdes.String())).groupByKey();
        byKey.count(Materialized.as("counts")).toStream().to(name + "-counts", Produced.with(Serdes.String(), Serdes.Long()));
        byKey.windowedBy(TimeWindows.ofSizeWithNoGrace(SIZE)).count(Materialized.as("windows"))
            .toStream().to(name + "-windows", Produced.with(windows, Serdes.Long()));
        byKey.windowedBy(SessionWindows.ofInactivityGapWithNoGrace(SIZE)).count(Materialized.as("sessions"))
            .toStream().to(name + "-sessions", Produced.with(sessions, Serdes.Long()));
        settings.putAll(Map.of("application.id", "old-" + name, "processing.guarantee", "exactly_once_v2", "state.dir", arguments[3]));
        try (KafkaStreams streams = new KafkaStreams(builder.build(), new StreamsConfig(settings))) {
            streams.start();
            System.in.read();
        }
    }

    /** Prints the last value of each key, in each partition. */
    static <K> void consume(Map<String, Object> settings, String topic, Serde<K> keys) {
        settings.putAll(Map.of("isolation.level", "read_committed", "auto.offset.reset", "earliest"));
        try (var consumer = new KafkaConsumer<>(settings, keys.deserializer(), new LongDeserializer())) {
            var partitions = consumer.partitionsFor(topic).stream()
                .map(it -> new org.apache.kafka.common.TopicPartition(topic, it.partition())).toList();
            consumer.assign(partitions);
            var ends = consumer.endOffsets(partitions);
            Map<String, Long> table = new TreeMap<>();
            while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
                for (var record : consumer.poll(Duration.ofMillis(50))) {
                    table.compute(record.partition() + " " + record.key(), (key, old) -> record.value());
                }
            }
            table.forEach((key, value) -> System.out.println(key + "=" + value));
        }
    }
}

import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;

/** Counts each key's records, exactly once. The arguments are the topics, then name=value settings. */
public final class Counter {
  public static void main(String[] arguments) {
    Properties settings = new Properties();
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("producer.compression.type", "lz4");
    settings.put("restore.consumer.max.poll.records", 10_000);
    settings.put("consumer.check.crcs", false);
    for (int index = 2; index < arguments.length; index++) {
      String[] setting = arguments[index].split("=", 2);
      settings.put(setting[0], setting[1]);
    }
    StreamsBuilder builder = new StreamsBuilder();
    builder
        .stream(arguments[0], Consumed.with(Serdes.String(), Serdes.String()))
        .groupByKey()
        .count(Materialized.as("counts"))
        .toStream()
        .mapValues(String::valueOf)
        .to(arguments[1], Produced.with(Serdes.String(), Serdes.String()));
    KafkaStreams streams = new KafkaStreams(builder.build(), settings);
    streams.setStateListener((state, before) -> System.err.println("is " + state));
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }
}

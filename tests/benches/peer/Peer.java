import java.util.Arrays;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;

/** Arguments: workload, name, brokers, state directory, timeout in milliseconds, input topics. */
public final class Peer {
    /** No less than Wasmill's default `memory` gives its own two caches. */
    private static final long RECORD_CACHE_BYTES = 192L << 20;
    private static final long BLOCK_CACHE_BYTES = 96L << 20;

    public static final class SharedCache implements RocksDBConfigSetter {
        static {
            RocksDB.loadLibrary();
        }

        private static final Cache BLOCKS = new LRUCache(BLOCK_CACHE_BYTES);

        @Override
        public void setConfig(String store, Options options, Map<String, Object> settings) {
            BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
            options.setTableFormatConfig(table.setBlockCache(BLOCKS));
        }

        @Override
        public void close(String store, Options options) {}
    }

    public static void main(String[] arguments) {
        Properties settings = new Properties();
        settings.put("application.id", arguments[1]);
        settings.put("bootstrap.servers", arguments[2]);
        settings.put("state.dir", arguments[3]);
        settings.put("main.consumer.session.timeout.ms", arguments[4]);
        settings.put("request.timeout.ms", arguments[4]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", 100);
        settings.put("num.stream.threads", 1);
        settings.put("topology.optimization", "all");
        settings.put("statestore.cache.max.bytes", RECORD_CACHE_BYTES);
        settings.put("rocksdb.config.setter", SharedCache.class);
        settings.put("producer.compression.type", "lz4");
        settings.put("producer.batch.size", 1_000_000);
        settings.put("main.consumer.max.poll.records", 5000);
        // As librdkafka has it.
        settings.put("consumer.check.crcs", false);
        // The input's times are in the past, which would have the broker delete windows at once.
        settings.put("windowstore.changelog.additional.retention.ms", Long.MAX_VALUE / 2);

        StreamsBuilder builder = new StreamsBuilder();
        String[] inputs = Arrays.copyOfRange(arguments, 5, arguments.length);
        new Workloads(builder, inputs, arguments[1] + "-out").add(arguments[0]);
        KafkaStreams streams = new KafkaStreams(builder.build(settings), settings);
        streams.setStateListener((state, before) -> System.err.println("is " + state));
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
        });
        streams.start();
    }
}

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

/** Arguments: workload, name, brokers, state directory, timeout in milliseconds, MiB for caches, commit interval in milliseconds, input topics. */
public final class Peer {
    /** The record cache gets as much. */
    private static long blockCacheBytes;

    public static final class SharedCache implements RocksDBConfigSetter {
        static {
            RocksDB.loadLibrary();
        }

        private static final Cache BLOCKS = new LRUCache(blockCacheBytes);

        @Override
        public void setConfig(String store, Options options, Map<String, Object> settings) {
            BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
            options.setTableFormatConfig(table.setBlockCache(BLOCKS));
        }

        @Override
        public void close(String store, Options options) {}
    }

    public static void main(String[] arguments) {
        blockCacheBytes = (Long.parseLong(arguments[5]) << 20) / 2;
        Properties settings = new Properties();
        settings.put("application.id", arguments[1]);
        settings.put("bootstrap.servers", arguments[2]);
        settings.put("state.dir", arguments[3]);
        settings.put("main.consumer.session.timeout.ms", arguments[4]);
        settings.put("request.timeout.ms", arguments[4]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", arguments[6]);
        settings.put("num.stream.threads", 1);
        settings.put("topology.optimization", "all");
        settings.put("statestore.cache.max.bytes", blockCacheBytes);
        settings.put("rocksdb.config.setter", SharedCache.class);
        settings.put("producer.compression.type", "lz4");
        settings.put("producer.batch.size", 1_000_000);
        settings.put("main.consumer.max.poll.records", 5000);
        // The input's times are in the past, which would have the broker delete windows at once.
        settings.put("windowstore.changelog.additional.retention.ms", Long.MAX_VALUE / 2);

        StreamsBuilder builder = new StreamsBuilder();
        String[] inputs = Arrays.copyOfRange(arguments, 7, arguments.length);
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

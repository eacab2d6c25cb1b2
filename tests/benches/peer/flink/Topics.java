import java.nio.charset.StandardCharsets;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** Flink's sources, and its exactly-once sink. */
record Topics(StreamExecutionEnvironment flink, String brokers, String name, String folder, String timeout, String[] inputs) {
    static final TypeInformation<byte[]> BYTES = TypeInformation.of(byte[].class);
    static final TypeInformation<Tuple2<String, byte[]>> INPUT = Types.TUPLE(Types.STRING, BYTES);
    static final TypeInformation<Tuple2<byte[], byte[]>> OUTPUT = Types.TUPLE(BYTES, BYTES);

    private static final class Unparsed implements KafkaRecordDeserializationSchema<Tuple2<String, byte[]>> {
        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Tuple2<String, byte[]>> out) {
            out.collect(Tuple2.of(new String(record.key(), StandardCharsets.UTF_8), record.value()));
        }

        @Override
        public TypeInformation<Tuple2<String, byte[]>> getProducedType() {
            return INPUT;
        }
    }

    /** Flink cannot tell a lambda's type. */
    private record Field(int index) implements SerializationSchema<Tuple2<byte[], byte[]>> {
        @Override
        public byte[] serialize(Tuple2<byte[], byte[]> result) {
            return result.getField(index);
        }
    }

    DataStream<Tuple2<String, byte[]>> read(int input, boolean isTimed) {
        KafkaSource<Tuple2<String, byte[]>> source = KafkaSource.<Tuple2<String, byte[]>>builder()
            .setBootstrapServers(brokers)
            .setTopics(inputs[input])
            .setGroupId(name)
            .setDeserializer(new Unparsed())
            .setProperty("isolation.level", "read_committed")
            .setProperty("max.poll.records", "5000")
            .setProperty("request.timeout.ms", timeout)
            .setProperty("register.consumer.metrics", "false")
            .setProperty("partition.discovery.interval.ms", "-1")
            .build();
        // With no slack, a record that comes exactly a gap after a session would find it closed.
        WatermarkStrategy<Tuple2<String, byte[]>> watermarks =
            isTimed ? WatermarkStrategy.forBoundedOutOfOrderness(Duration.ofMillis(1)) : WatermarkStrategy.noWatermarks();
        return flink.fromSource(source, watermarks, inputs[input]).filter(new Progress(folder + "/read-" + input));
    }

    void write(DataStream<Tuple2<byte[], byte[]>> results) {
        results.sinkTo(KafkaSink.<Tuple2<byte[], byte[]>>builder()
            .setBootstrapServers(brokers)
            .setRecordSerializer(KafkaRecordSerializationSchema.<Tuple2<byte[], byte[]>>builder()
                .setTopic(name + "-out")
                .setKeySerializationSchema(new Field(0))
                .setValueSerializationSchema(new Field(1))
                .build())
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(name)
            .setTransactionNamingStrategy(TransactionNamingStrategy.POOLING)
            // The most that a broker allows. A checkpoint waits behind the backlog while a large state is built.
            .setProperty("transaction.timeout.ms", "900000")
            .setProperty("compression.type", "lz4")
            .setProperty("batch.size", "1000000")
            .setProperty("register.producer.metrics", "false")
            .build());
    }
}

import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import org.apache.flink.api.common.functions.ReduceFunction;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * Combines each key's records of one slice of time on the heap, ahead of the shuffle and of RocksDB.
 * It is what Flink's SQL does with mini-batches and local aggregation.
 */
final class Combiner extends AbstractStreamOperator<Tuple3<String, Long, Long>>
        implements OneInputStreamOperator<Tuple3<String, Long, Long>, Tuple3<String, Long, Long>> {
    private static final int KEYS_MAX = 500_000;

    private final long sliceMillis;
    private final ReduceFunction<Tuple3<String, Long, Long>> combine;
    private final TreeMap<Long, Map<String, Tuple3<String, Long, Long>>> slices = new TreeMap<>();
    private int keys;

    Combiner(long sliceMillis, ReduceFunction<Tuple3<String, Long, Long>> combine) {
        this.sliceMillis = sliceMillis;
        this.combine = combine;
    }

    @Override
    public void processElement(StreamRecord<Tuple3<String, Long, Long>> record) throws Exception {
        var slice = slices.computeIfAbsent(record.getTimestamp() / sliceMillis, number -> new HashMap<>());
        var known = slice.putIfAbsent(record.getValue().f0, record.getValue());
        if (known != null) {
            combine.reduce(known, record.getValue());
        } else if (++keys > KEYS_MAX) {
            flushBefore(Long.MAX_VALUE);
        }
    }

    @Override
    public void processWatermark(Watermark watermark) throws Exception {
        flushBefore((watermark.getTimestamp() + 1) / sliceMillis);
        super.processWatermark(watermark);
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) {
        flushBefore(Long.MAX_VALUE);
    }

    private void flushBefore(long end) {
        var due = slices.headMap(end);
        due.forEach((number, slice) -> {
            slice.values().forEach(part -> output.collect(new StreamRecord<>(part, Math.max(number * sliceMillis, 1))));
            keys -= slice.size();
        });
        due.clear();
    }
}

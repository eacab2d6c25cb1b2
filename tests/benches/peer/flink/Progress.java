import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.TreeMap;
import org.apache.flink.api.common.functions.FilterFunction;
import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;

/**
 * Writes to a file how many of a source's records are in the last complete checkpoint. Flink's
 * offsets in the consumer group may come ten seconds later.
 */
final class Progress implements FilterFunction<Tuple2<String, byte[]>>, CheckpointedFunction, CheckpointListener {
    private final String file;
    private final TreeMap<Long, Long> countsByCheckpoint = new TreeMap<>();
    private long count;
    private long written;

    Progress(String file) {
        this.file = file;
    }

    @Override
    public boolean filter(Tuple2<String, byte[]> record) {
        count++;
        return true;
    }

    @Override
    public void initializeState(FunctionInitializationContext context) {}

    @Override
    public void snapshotState(FunctionSnapshotContext context) {
        countsByCheckpoint.put(context.getCheckpointId(), count);
    }

    @Override
    public void notifyCheckpointComplete(long checkpoint) throws IOException {
        long complete = countsByCheckpoint.getOrDefault(checkpoint, written);
        countsByCheckpoint.headMap(checkpoint, true).clear();
        if (complete != written) {
            Files.writeString(Path.of(file), Long.toString(complete));
            written = complete;
        }
    }
}

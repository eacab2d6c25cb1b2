import java.util.Arrays;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.util.Collector;

/** What Flink has no operator for. */
final class Functions {
    /** Kafka Streams' sliding windows of a minute, from each key's recent times. It emits those with three or more. */
    static final class Sliding extends KeyedProcessFunction<String, String, Tuple2<byte[], byte[]>> {
        private static final long SIZE = 60_000;
        private transient ValueState<long[]> recent;

        @Override
        public void open(OpenContext context) {
            recent = getRuntimeContext().getState(new ValueStateDescriptor<>("recent", long[].class));
        }

        @Override
        public void processElement(String key, Context context, Collector<Tuple2<byte[], byte[]>> out) throws Exception {
            long now = context.timestamp();
            long[] known = recent.value();
            if (known == null) {
                known = new long[0];
                context.timerService().registerEventTimeTimer(now + 2 * SIZE);
            }
            int first = 0;
            while (first < known.length && known[first] + 1 + SIZE < now) {
                first++;
            }
            long[] times = Arrays.copyOfRange(known, first, known.length + 1);
            times[times.length - 1] = now;
            recent.update(times);
            for (int index = -1; index < times.length - 1; index++) {
                long start = index < 0 ? now - SIZE : times[index] + 1;
                int count = 0;
                for (long time : times) {
                    count += time >= start ? 1 : 0;
                }
                if (count >= 3) {
                    out.collect(Tuple2.of(FlinkWorkloads.windowed(key, start), FlinkWorkloads.text(count)));
                }
            }
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Tuple2<byte[], byte[]>> out) throws Exception {
            long[] times = recent.value();
            if (times[times.length - 1] + SIZE < time) {
                recent.clear();
            } else {
                context.timerService().registerEventTimeTimer(time + 2 * SIZE);
            }
        }
    }

    static final class Lookup
            extends KeyedCoProcessFunction<String, Tuple3<String, Long, Long>, Tuple2<String, String>, Tuple2<byte[], byte[]>> {
        private transient ValueState<String> country;

        @Override
        public void open(OpenContext context) {
            country = getRuntimeContext().getState(new ValueStateDescriptor<>("country", Types.STRING));
        }

        @Override
        public void processElement1(Tuple3<String, Long, Long> payment, Context context, Collector<Tuple2<byte[], byte[]>> out)
                throws Exception {
            String found = country.value();
            if (found != null) {
                out.collect(FlinkWorkloads.receipt(payment, found));
            }
        }

        @Override
        public void processElement2(Tuple2<String, String> profile, Context context, Collector<Tuple2<byte[], byte[]>> out)
                throws Exception {
            country.update(profile.f1);
        }
    }

    /** Keyed by seller. Neither a person nor an auction ever changes, so an auction is kept only until its seller has come. */
    static final class LocalItems
            extends KeyedCoProcessFunction<String, Tuple2<String, byte[]>, Tuple2<String, String>, Tuple2<byte[], byte[]>> {
        private transient ValueState<byte[]> seller;
        private transient ListState<String> waiting;

        @Override
        public void open(OpenContext context) {
            seller = getRuntimeContext().getState(new ValueStateDescriptor<>("seller", Topics.BYTES));
            waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", Types.STRING));
        }

        @Override
        public void processElement1(Tuple2<String, byte[]> person, Context context, Collector<Tuple2<byte[], byte[]>> out)
                throws Exception {
            seller.update(person.f1);
            boolean hasAny = false;
            for (String auction : waiting.get()) {
                out.collect(Tuple2.of(FlinkWorkloads.text(auction), person.f1));
                hasAny = true;
            }
            if (hasAny) {
                waiting.clear();
            }
        }

        @Override
        public void processElement2(Tuple2<String, String> auction, Context context, Collector<Tuple2<byte[], byte[]>> out)
                throws Exception {
            byte[] person = seller.value();
            if (person == null) {
                waiting.add(auction.f1);
            } else {
                out.collect(Tuple2.of(FlinkWorkloads.text(auction.f1), person));
            }
        }
    }
}

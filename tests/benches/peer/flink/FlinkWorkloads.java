import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Locale;
import java.util.Set;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.functions.ReduceFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.operators.ChainingStrategy;
import org.apache.flink.streaming.api.transformations.PhysicalTransformation;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The workloads of workloads.rs. A `Tuple3` is a key and two numbers, which is all that any aggregate here needs. */
record FlinkWorkloads(Topics topics) {
    record Brief(long id, long amount, String currency) {}
    record Payment(long id, long amount) {}
    record Amount(long amount) {}
    record Address(String country) {}
    record Receipt(long id, long amount, String country) {}
    record Line(String text) {}
    record Person(String name, String city, String state) {}
    record Auction(long seller, int category, long reserve) {}
    record Price(long price) {}
    record Bidder(long bidder) {}
    record Score(long auction, long score) {}
    record Seller(String name, long reserve) {}

    private static final ObjectMapper MAPPER = new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
    private static final ClassValue<ObjectReader> READERS = new ClassValue<>() {
        @Override
        protected ObjectReader computeValue(Class<?> type) {
            return MAPPER.readerFor(type);
        }
    };
    private static final TypeInformation<Tuple3<String, Long, Long>> PART = Types.TUPLE(Types.STRING, Types.LONG, Types.LONG);
    private static final TypeInformation<Tuple2<String, String>> TEXTS = Types.TUPLE(Types.STRING, Types.STRING);
    private static final Duration MINUTE = Duration.ofMinutes(1);
    private static final Duration TEN_SECONDS = Duration.ofSeconds(10);
    private static final Set<String> STATES = Set.of("or", "id", "ca");

    /** Both change their first argument, on which `Combiner` relies. */
    private static final ReduceFunction<Tuple3<String, Long, Long>> SUM = (all, next) -> {
        all.setFields(all.f0, all.f1 + next.f1, all.f2 + next.f2);
        return all;
    };
    private static final ReduceFunction<Tuple3<String, Long, Long>> MAX = (all, next) -> {
        all.f1 = Math.max(all.f1, next.f1);
        return all;
    };

    void add(String name) {
        topics.write(switch (name) {
            case "filter" -> topics.read(0, false).flatMap((record, out) -> {
                Brief payment = parse(record, Brief.class);
                if (payment.amount() >= 5000) {
                    out.collect(Tuple2.of(text(record.f0), json(payment)));
                }
            }, Topics.OUTPUT);
            case "count", "count_large", "count_beyond" -> totals(ones(false));
            case "words" -> totals(topics.read(0, false).flatMap(FlinkWorkloads::words, PART));
            case "tumbling" -> values(windows(amounts(), MINUTE, MINUTE, SUM), part -> part.f1);
            case "hopping" -> values(windows(amounts(), MINUTE, TEN_SECONDS, SUM), part -> part.f1 / part.f2);
            case "sliding" -> topics.read(0, true).map(record -> record.f0, Types.STRING)
                .keyBy(key -> key, Types.STRING)
                .process(new Functions.Sliding(), Topics.OUTPUT);
            case "sessions" -> sessions(ones(true), Duration.ofSeconds(15));
            case "lookup" -> payments(false).connect(countries(false)).process(new Functions.Lookup(), Topics.OUTPUT);
            case "join" -> payments(true).intervalJoin(countries(true))
                .between(TEN_SECONDS.negated(), TEN_SECONDS)
                .process(new Receipts(), Topics.OUTPUT);
            case "q3" -> localItems();
            case "q5" -> best(windows(ones(true), TEN_SECONDS, Duration.ofSeconds(2), SUM), Duration.ofSeconds(2));
            case "q7" -> best(
                windows(parts(0, true, bid -> Tuple3.of(bid.f0, parse(bid, Price.class).price(), 0L)), TEN_SECONDS, TEN_SECONDS, MAX),
                TEN_SECONDS);
            case "q8" -> newSellers();
            case "q11" -> sessions(parts(0, true, bid -> Tuple3.of(Long.toString(parse(bid, Bidder.class).bidder()), 1L, 0L)), TEN_SECONDS);
            default -> throw new IllegalArgumentException("there is no workload " + name);
        });
    }

    private DataStream<Tuple3<String, Long, Long>> parts(
            int input, boolean isTimed, MapFunction<Tuple2<String, byte[]>, Tuple3<String, Long, Long>> part) {
        return topics.read(input, isTimed).map(part, PART);
    }

    private DataStream<Tuple3<String, Long, Long>> ones(boolean isTimed) {
        return parts(0, isTimed, record -> Tuple3.of(record.f0, 1L, 0L));
    }

    private DataStream<Tuple3<String, Long, Long>> amounts() {
        return parts(0, true, record -> Tuple3.of(record.f0, parse(record, Amount.class).amount(), 1L));
    }

    private KeyedStream<Tuple3<String, Long, Long>, String> payments(boolean isTimed) {
        return byKey(parts(0, isTimed, record -> {
            Payment payment = parse(record, Payment.class);
            return Tuple3.of(record.f0, payment.id(), payment.amount());
        }));
    }

    private KeyedStream<Tuple2<String, String>, String> countries(boolean isTimed) {
        return topics.read(1, isTimed)
            .map(record -> Tuple2.of(record.f0, parse(record, Address.class).country()), TEXTS)
            .keyBy(row -> row.f0, Types.STRING);
    }

    private static KeyedStream<Tuple3<String, Long, Long>, String> byKey(DataStream<Tuple3<String, Long, Long>> parts) {
        return parts.keyBy(part -> part.f0, Types.STRING);
    }

    private static KeyedStream<Tuple3<String, Long, Long>, String> combined(
            DataStream<Tuple3<String, Long, Long>> parts, long sliceMillis, ReduceFunction<Tuple3<String, Long, Long>> combine) {
        var combining = parts.transform("combine", PART, new Combiner(sliceMillis, combine));
        ((PhysicalTransformation<?>) combining.getTransformation()).setChainingStrategy(ChainingStrategy.ALWAYS);
        return byKey(combining);
    }

    private static DataStream<Tuple2<byte[], byte[]>> totals(DataStream<Tuple3<String, Long, Long>> ones) {
        return combined(ones, Long.MAX_VALUE, SUM).reduce(SUM).map(total -> Tuple2.of(text(total.f0), text(total.f1)), Topics.OUTPUT);
    }

    /** Each result comes with its window's start. */
    private static DataStream<Tuple2<Long, Tuple3<String, Long, Long>>> windows(
            DataStream<Tuple3<String, Long, Long>> parts, Duration size, Duration advance, ReduceFunction<Tuple3<String, Long, Long>> combine) {
        return combined(parts, advance.toMillis(), combine)
            .window(size.equals(advance) ? TumblingEventTimeWindows.of(size) : SlidingEventTimeWindows.of(size, advance))
            .reduce(
                combine,
                (String key, TimeWindow window, Iterable<Tuple3<String, Long, Long>> result, Collector<Tuple2<Long, Tuple3<String, Long, Long>>> out) ->
                    out.collect(Tuple2.of(window.getStart(), result.iterator().next())),
                Types.TUPLE(Types.LONG, PART));
    }

    private static DataStream<Tuple2<byte[], byte[]>> values(
            DataStream<Tuple2<Long, Tuple3<String, Long, Long>>> windows, MapFunction<Tuple3<String, Long, Long>, Long> value) {
        return windows.map(result -> Tuple2.of(windowed(result.f1.f0, result.f0), text(value.map(result.f1))), Topics.OUTPUT);
    }

    private static DataStream<Tuple2<byte[], byte[]>> best(DataStream<Tuple2<Long, Tuple3<String, Long, Long>>> scores, Duration advance) {
        return scores.windowAll(TumblingEventTimeWindows.of(advance))
            .reduce((best, next) -> {
                int order = Long.compare(next.f1.f1, best.f1.f1);
                return order > 0 || (order == 0 && Long.parseLong(next.f1.f0) < Long.parseLong(best.f1.f0)) ? next : best;
            })
            .map(best -> Tuple2.of(windowed("[]", best.f0), json(new Score(Long.parseLong(best.f1.f0), best.f1.f1))), Topics.OUTPUT);
    }

    private static DataStream<Tuple2<byte[], byte[]>> sessions(DataStream<Tuple3<String, Long, Long>> ones, Duration gap) {
        return byKey(ones).window(EventTimeSessionWindows.withGap(gap)).reduce(
            SUM,
            (String key, TimeWindow window, Iterable<Tuple3<String, Long, Long>> count, Collector<Tuple2<byte[], byte[]>> out) ->
                out.collect(Tuple2.of(windowed(key, window.getEnd() - gap.toMillis(), window.getStart()), text(count.iterator().next().f1))),
            Topics.OUTPUT);
    }

    private DataStream<Tuple2<byte[], byte[]>> localItems() {
        FlatMapFunction<Tuple2<String, byte[]>, Tuple2<String, byte[]>> residents = (record, out) -> {
            Person person = parse(record, Person.class);
            if (STATES.contains(person.state())) {
                out.collect(Tuple2.of(record.f0, json(person)));
            }
        };
        FlatMapFunction<Tuple2<String, byte[]>, Tuple2<String, String>> inCategory = (record, out) -> {
            Auction auction = parse(record, Auction.class);
            if (auction.category() == 10) {
                out.collect(Tuple2.of(Long.toString(auction.seller()), record.f0));
            }
        };
        return topics.read(0, false).flatMap(residents, Topics.INPUT).keyBy(person -> person.f0, Types.STRING)
            .connect(topics.read(1, false).flatMap(inCategory, TEXTS).keyBy(auction -> auction.f0, Types.STRING))
            .process(new Functions.LocalItems(), Topics.OUTPUT);
    }

    private DataStream<Tuple2<byte[], byte[]>> newSellers() {
        var reserves = parts(1, true, record -> {
            Auction auction = parse(record, Auction.class);
            return Tuple3.of(Long.toString(auction.seller()), auction.reserve(), 0L);
        });
        return topics.read(0, true)
            .map(record -> Tuple2.of(record.f0, parse(record, Person.class).name()), TEXTS)
            .keyBy(person -> person.f0, Types.STRING)
            .intervalJoin(byKey(reserves))
            .between(TEN_SECONDS.negated(), TEN_SECONDS)
            .process(new NewSellers(), Topics.OUTPUT);
    }

    private static final class Receipts
            extends ProcessJoinFunction<Tuple3<String, Long, Long>, Tuple2<String, String>, Tuple2<byte[], byte[]>> {
        @Override
        public void processElement(
                Tuple3<String, Long, Long> payment, Tuple2<String, String> address, Context context, Collector<Tuple2<byte[], byte[]>> out)
                throws IOException {
            out.collect(receipt(payment, address.f1));
        }
    }

    private static final class NewSellers
            extends ProcessJoinFunction<Tuple2<String, String>, Tuple3<String, Long, Long>, Tuple2<byte[], byte[]>> {
        @Override
        public void processElement(
                Tuple2<String, String> person, Tuple3<String, Long, Long> auction, Context context, Collector<Tuple2<byte[], byte[]>> out)
                throws IOException {
            if (context.getLeftTimestamp() / 10_000 == context.getRightTimestamp() / 10_000) {
                out.collect(Tuple2.of(text(person.f0), json(new Seller(person.f1, auction.f1))));
            }
        }
    }

    private static void words(Tuple2<String, byte[]> line, Collector<Tuple3<String, Long, Long>> out) throws IOException {
        String text = parse(line, Line.class).text().toLowerCase(Locale.ROOT);
        for (int start = 0, end = 0; end <= text.length(); end++) {
            if (end == text.length() || !(Character.isLetterOrDigit(text.charAt(end)) || text.charAt(end) == '_')) {
                if (end > start) {
                    out.collect(Tuple3.of(text.substring(start, end), 1L, 0L));
                }
                start = end + 1;
            }
        }
    }

    static Tuple2<byte[], byte[]> receipt(Tuple3<String, Long, Long> payment, String country) throws IOException {
        return Tuple2.of(text(payment.f0), json(new Receipt(payment.f1, payment.f2, country)));
    }

    /** As Kafka Streams' windowed serdes write it. */
    static byte[] windowed(String key, long... bounds) {
        byte[] plain = text(key);
        ByteBuffer buffer = ByteBuffer.allocate(plain.length + 8 * bounds.length).put(plain);
        for (long bound : bounds) {
            buffer.putLong(bound);
        }
        return buffer.array();
    }

    static byte[] text(Object value) {
        return value.toString().getBytes(StandardCharsets.UTF_8);
    }

    private static <T> T parse(Tuple2<String, byte[]> record, Class<T> type) throws IOException {
        return READERS.get(type).readValue(record.f1);
    }

    private static byte[] json(Object value) throws IOException {
        return MAPPER.writeValueAsBytes(value);
    }
}

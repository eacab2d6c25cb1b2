import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;

/** The workloads of workloads.rs. Each parses only the fields it needs, and stores only those, in binary. */
record Workloads(StreamsBuilder builder, String[] inputs, String out) {
    record Amount(long amount) {}
    record Payment(long id, long amount) {}
    record Brief(long id, long amount, String currency) {}
    record Address(String country) {}
    record Receipt(long id, long amount, String country) {}
    record Line(String text) {}
    record Person(String name, String city, String state) {}
    record Name(String name) {}
    record Auction(long seller, int category, long reserve) {}
    record Price(long auction, long price) {}
    record Bidder(long bidder) {}
    record Score(long auction, long score) {}
    record Seller(String name, long reserve) {}

    private static final ObjectMapper MAPPER =
        new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
    private static final Serde<String> TEXT = Serdes.String();
    private static final Serde<Long> LONG = Serdes.Long();
    private static final Serde<byte[]> BYTES = Serdes.ByteArray();
    private static final Serde<long[]> PAIR = Serdes.serdeFrom(
        (topic, pair) -> pair == null ? null : ByteBuffer.allocate(16).putLong(pair[0]).putLong(pair[1]).array(),
        (topic, bytes) -> bytes == null ? null : new long[] {longAt(bytes, 0), longAt(bytes, 8)});
    private static final Serde<Long> DECIMAL = Serdes.serdeFrom(
        (topic, number) -> number == null ? null : number.toString().getBytes(StandardCharsets.US_ASCII),
        (topic, bytes) -> bytes == null ? null : Long.valueOf(new String(bytes, StandardCharsets.US_ASCII)));
    private static final byte[] NOTHING = {};
    private static final Duration MINUTE = Duration.ofMinutes(1);
    private static final Duration TEN_SECONDS = Duration.ofSeconds(10);
    private static final Set<String> STATES = Set.of("or", "id", "ca");

    void add(String name) {
        switch (name) {
            case "filter" -> stream(0, json(Brief.class))
                .filter((user, payment) -> payment.amount() >= 5000)
                .to(out, Produced.with(TEXT, json(Brief.class)));
            case "count", "count_large", "count_beyond" -> emit(unparsed().count());
            case "words" -> emit(stream(0, json(Line.class))
                .flatMap((key, line) -> words(line.text()))
                .groupByKey(Grouped.with(TEXT, BYTES))
                .count());
            case "tumbling" -> emitWindows(stream(0, json(Amount.class))
                .groupByKey()
                .windowedBy(TimeWindows.ofSizeWithNoGrace(MINUTE))
                .aggregate(() -> 0L, (user, payment, sum) -> sum + payment.amount(), Materialized.with(TEXT, LONG))
                .toStream());
            case "hopping" -> emitWindows(stream(0, json(Amount.class))
                .groupByKey()
                .windowedBy(TimeWindows.ofSizeWithNoGrace(MINUTE).advanceBy(TEN_SECONDS))
                .aggregate(
                    () -> new long[2],
                    (user, payment, mean) -> new long[] {mean[0] + payment.amount(), mean[1] + 1},
                    Materialized.with(TEXT, PAIR))
                .toStream()
                .mapValues(mean -> mean[0] / mean[1]));
            case "sliding" -> emitWindows(unparsed()
                .windowedBy(SlidingWindows.ofTimeDifferenceWithNoGrace(MINUTE))
                .count()
                .toStream()
                .filter((window, uses) -> uses != null && uses >= 3));
            case "sessions" -> emitSessions(unparsed(), SessionWindows.ofInactivityGapWithNoGrace(Duration.ofSeconds(15)));
            case "lookup" -> stream(0, json(Payment.class))
                .join(
                    stream(1, json(Address.class)).mapValues(Address::country).toTable(Materialized.with(TEXT, TEXT)),
                    (payment, country) -> new Receipt(payment.id(), payment.amount(), country))
                .to(out, Produced.with(TEXT, json(Receipt.class)));
            case "join" -> stream(0, json(Payment.class))
                .mapValues(payment -> new long[] {payment.id(), payment.amount()})
                .join(
                    stream(1, json(Address.class)).mapValues(Address::country),
                    (payment, country) -> new Receipt(payment[0], payment[1], country),
                    JoinWindows.ofTimeDifferenceAndGrace(TEN_SECONDS, MINUTE),
                    StreamJoined.with(TEXT, PAIR, TEXT))
                .to(out, Produced.with(TEXT, json(Receipt.class)));
            case "q3" -> localItems();
            case "q5" -> emitBest(unparsed()
                .windowedBy(TimeWindows.ofSizeWithNoGrace(TEN_SECONDS).advanceBy(Duration.ofSeconds(2)))
                .count());
            case "q7" -> emitBest(stream(0, json(Price.class))
                .groupByKey()
                .windowedBy(TimeWindows.ofSizeWithNoGrace(TEN_SECONDS))
                .aggregate(() -> 0L, (auction, bid, most) -> Math.max(most, bid.price()), Materialized.with(TEXT, LONG)));
            case "q8" -> newSellers();
            case "q11" -> emitSessions(
                stream(0, json(Bidder.class))
                    .map((auction, bid) -> KeyValue.pair(Long.toString(bid.bidder()), NOTHING))
                    .groupByKey(Grouped.with(TEXT, BYTES)),
                SessionWindows.ofInactivityGapAndGrace(TEN_SECONDS, Duration.ofMinutes(2)));
            default -> throw new IllegalArgumentException("there is no workload " + name);
        }
    }

    private void localItems() {
        ObjectWriter writer = MAPPER.writerFor(Person.class);
        KTable<String, byte[]> sellers = stream(0, json(Person.class))
            .filter((id, person) -> STATES.contains(person.state()))
            .mapValues(person -> write(writer, person))
            .toTable(Materialized.with(TEXT, BYTES));
        stream(1, json(Auction.class))
            .filter((id, auction) -> auction.category() == 10)
            .mapValues(Auction::seller)
            .toTable(Materialized.with(TEXT, LONG))
            .join(sellers, (Long seller) -> seller.toString(), (item, seller) -> seller)
            .toStream()
            .to(out, Produced.with(TEXT, BYTES));
    }

    private void newSellers() {
        KStream<String, long[]> reserves = timed(stream(1, json(Auction.class)))
            .map((id, auction) -> KeyValue.pair(
                Long.toString(auction.key.seller()), new long[] {auction.value / 10_000, auction.key.reserve()}));
        timed(stream(0, json(Name.class)))
            .mapValues(person -> person.value / 10_000 + " " + person.key.name())
            .join(
                reserves,
                (person, auction) -> {
                    int space = person.indexOf(' ');
                    boolean isInPeriod = Long.parseLong(person, 0, space, 10) == auction[0];
                    return isInPeriod ? new Seller(person.substring(space + 1), auction[1]) : null;
                },
                JoinWindows.ofTimeDifferenceAndGrace(TEN_SECONDS, Duration.ofMinutes(10)),
                StreamJoined.with(TEXT, TEXT, PAIR))
            .filter((id, seller) -> seller != null)
            .to(out, Produced.with(TEXT, json(Seller.class)));
    }

    /** A joiner is not told its records' times. */
    private static <V> KStream<String, KeyValue<V, Long>> timed(KStream<String, V> stream) {
        return stream.processValues(() -> new ContextualFixedKeyProcessor<String, V, KeyValue<V, Long>>() {
            @Override
            public void process(FixedKeyRecord<String, V> record) {
                context().forward(record.withValue(KeyValue.pair(record.value(), record.timestamp())));
            }
        });
    }

    /** Scores only grow, so the best of a window's updates is the best of its results. */
    private void emitBest(KTable<Windowed<String>, Long> scores) {
        scores.toStream()
            .map((window, score) -> KeyValue.pair(window.window().start(), new long[] {Long.parseLong(window.key()), score}))
            .groupByKey(Grouped.with(LONG, PAIR))
            .reduce((best, next) -> next[1] > best[1] || (next[1] == best[1] && next[0] < best[0]) ? next : best)
            .toStream()
            .map((start, best) -> KeyValue.pair(
                ByteBuffer.allocate(10).put((byte) '[').put((byte) ']').putLong(start).array(), new Score(best[0], best[1])))
            .to(out, Produced.with(BYTES, json(Score.class)));
    }

    private void emit(KTable<String, Long> table) {
        table.toStream().to(out, Produced.with(TEXT, DECIMAL));
    }

    private void emitWindows(KStream<Windowed<String>, Long> updates) {
        updates.to(out, Produced.with(new WindowedSerdes.TimeWindowedSerde<>(TEXT, MINUTE.toMillis()), DECIMAL));
    }

    private void emitSessions(KGroupedStream<String, byte[]> groups, SessionWindows sessions) {
        groups.windowedBy(sessions).count().toStream()
            .to(out, Produced.with(new WindowedSerdes.SessionWindowedSerde<>(TEXT), DECIMAL));
    }

    private <V> KStream<String, V> stream(int input, Serde<V> values) {
        return builder.stream(inputs[input], Consumed.with(TEXT, values));
    }

    private KGroupedStream<String, byte[]> unparsed() {
        return stream(0, BYTES).groupByKey();
    }

    private static List<KeyValue<String, byte[]>> words(String line) {
        String text = line.toLowerCase(Locale.ROOT);
        List<KeyValue<String, byte[]>> words = new ArrayList<>();
        for (int start = 0, end = 0; end <= text.length(); end++) {
            if (end == text.length() || !(Character.isLetterOrDigit(text.charAt(end)) || text.charAt(end) == '_')) {
                if (end > start) {
                    words.add(KeyValue.pair(text.substring(start, end), NOTHING));
                }
                start = end + 1;
            }
        }
        return words;
    }

    private static long longAt(byte[] bytes, int index) {
        return ByteBuffer.wrap(bytes).getLong(index);
    }

    private static <T> Serde<T> json(Class<T> type) {
        ObjectReader reader = MAPPER.readerFor(type);
        ObjectWriter writer = MAPPER.writerFor(type);
        return Serdes.serdeFrom((topic, value) -> value == null ? null : write(writer, value), (topic, bytes) -> {
            try {
                return bytes == null ? null : reader.<T>readValue(bytes);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        });
    }

    private static byte[] write(ObjectWriter writer, Object value) {
        try {
            return writer.writeValueAsBytes(value);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}

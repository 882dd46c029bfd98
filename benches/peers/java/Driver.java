import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.*;

/** The kafka-clients driver. Every mode first warms the JIT up, unmeasured. */
public class Driver extends Contract {
    static final int WARMUPS = knob("WARMUPS", 3);
    static final String GROUP = System.getenv("PEER_GROUP");
    static final List<Header> HEADERS = knob("HEADERS", 0) == 0 ? null
        : List.of(new RecordHeader("content-type", "application/json".getBytes()), new RecordHeader("source", "checkout".getBytes()));
    static String bootstrap;
    static byte[][] keys, values;
    static boolean isWarm;

    /** Adds the tuned settings to the needed ones, unless the run asks for defaults. */
    static Map<String, Object> settings(Map<String, Object> needed, Map<String, Object> tuned) {
        var all = new HashMap<>(needed);
        all.put("bootstrap.servers", bootstrap);
        String roots = System.getenv("PEER_CA");
        if (roots != null) all.putAll(Map.of("security.protocol", "SSL", "ssl.truststore.type", "PEM", "ssl.truststore.location", roots));
        if (knob("DEFAULTS", 0) == 0) all.putAll(tuned);
        return all;
    }

    static Producer<byte[], byte[]> producer(int linger, int batch) {
        return new KafkaProducer<>(settings(Map.of(), Map.of("acks", "all", "enable.idempotence", "true",
            "compression.type", System.getenv().getOrDefault("PEER_CODEC", "none"), "linger.ms", knob("LINGER", linger),
            "batch.size", knob("BATCH", batch), "max.request.size", knob("REQUEST", 8 << 20), "buffer.memory", knob("BUFFER", 32 << 20),
            "send.buffer.bytes", -1, "enable.metrics.push", "false")), new ByteArraySerializer(), new ByteArraySerializer());
    }

    static Map<String, Object> consumerSettings(Map<String, Object> needed, int waitMs) {
        return settings(needed, Map.of("check.crcs", "true", "fetch.max.wait.ms", waitMs, "max.poll.records", knob("POLL", 10_000),
            "fetch.max.bytes", knob("FETCH_BYTES", 50 << 20), "max.partition.fetch.bytes", knob("PARTITION_BYTES", 1 << 20),
            "receive.buffer.bytes", -1, "enable.metrics.push", "false"));
    }

    static Consumer<ByteBuffer, ByteBuffer> consumer(String group, int waitMs) {
        Map<String, Object> needed = group == null ? Map.of() : Map.of("group.id", group, "auto.offset.reset", "earliest");
        return new KafkaConsumer<>(consumerSettings(needed, waitMs), new ByteBufferDeserializer(), new ByteBufferDeserializer());
    }

    static ProducerRecord<byte[], byte[]> numbered(String topic, int number) {
        return new ProducerRecord<>(topic, null, keys[number & (keys.length - 1)], values[number & (values.length - 1)], HEADERS);
    }

    static void produce(Producer<byte[], byte[]> producer, String topic, int records, boolean isPaced) throws Exception {
        producer.send(numbered(topic, 0)).get();
        var delivered = new AtomicLong(1);
        Callback count = (metadata, error) -> {
            if (error == null) delivered.lazySet(delivered.get() + 1); // only the sender thread gets here
        };
        var pace = isPaced ? Pace.agree() : Pace.NONE;
        var meter = new Meter();
        for (int sent = 1; sent < pace.leadIn() + records; sent++) {
            if (isPaced) pace.await(sent);
            if (sent == pace.leadIn()) meter = new Meter();
            producer.send(numbered(topic, sent), count);
        }
        producer.flush();
        finish(meter.report(delivered.get() - pace.leadIn(), null, new long[0]));
    }

    static void latency(Producer<byte[], byte[]> producer, String topic, int records, int slice) throws Exception {
        long[] times = new long[records];
        var meter = new Meter();
        for (int i = 0; i < records; i++) {
            if (slice > 0 && i % slice == 0) awaitHarness();
            long sent = System.nanoTime();
            producer.send(numbered(topic, 0)).get();
            times[i] = System.nanoTime() - sent;
        }
        finish(meter.report(records, null, times));
    }

    static List<TopicPartition> partitions(Consumer<?, ?> consumer, String topic) {
        return consumer.partitionsFor(topic).stream().map(info -> new TopicPartition(topic, info.partition())).toList();
    }

    static void consume(String topic, int records, String group, boolean isPaced) throws Exception {
        try (var consumer = consumer(group, isPaced ? 500 : 10)) {
            var partitions = partitions(consumer, topic);
            var tally = new Tally(records, isPaced ? Pace.agree() : Pace.NONE, group != null);
            if (group != null) {
                consumer.subscribe(List.of(topic));
            } else {
                consumer.assign(partitions);
                partitions.forEach(partition -> consumer.seek(partition, 0));
            }
            while (tally.seen < tally.wanted) touch(consumer.poll(Duration.ofSeconds(1)), tally);
            finish(tally.report());
        }
    }

    /** Each poll accepts all that the last one gave. */
    static void share(String topic, int records, String group) throws Exception {
        var settings = consumerSettings(Map.of("group.id", group), 10);
        try (var consumer = new KafkaShareConsumer<>(settings, new ByteBufferDeserializer(), new ByteBufferDeserializer())) {
            consumer.subscribe(List.of(topic));
            var tally = new Tally(records, Pace.NONE, true);
            while (tally.seen < tally.wanted) touch(consumer.poll(Duration.ofSeconds(1)), tally);
            consumer.commitSync();
            finish(tally.report());
        }
    }

    static void touch(ConsumerRecords<ByteBuffer, ByteBuffer> records, Tally tally) {
        for (var record : records) tally.touch(record.value());
    }

    /** Warms up the paths of small requests, both ways. */
    static void echo(String topic) throws Exception {
        try (var producer = producer(0, 16_384); var consumer = consumer(null, 500)) {
            consumer.assign(partitions(consumer, topic));
            var tally = new Tally(0, Pace.NONE, false);
            for (int trip = 0; trip < WARMUPS * 2_000; trip++) {
                producer.send(numbered(topic, 0));
                producer.flush();
                touch(consumer.poll(Duration.ofMillis(5)), tally);
            }
        }
    }

    static void endWarmup() throws InterruptedException {
        if (WARMUPS > 0) Thread.sleep(500); // lets the compiler threads finish
        isWarm = true;
    }

    /** Prints a measured run's line at once, before its client closes. */
    static void finish(String report) {
        if (isWarm) System.out.println(report);
    }

    public static void main(String[] args) throws Exception {
        String topic = args[2], warmup = topic + "-warmup";
        int records = Integer.parseInt(args[3]), size = args.length > 4 ? Integer.parseInt(args[4]) : 100;
        bootstrap = args[1];
        keys = lines("PEER_KEYS", null);
        values = lines("PEER_VALUES", Arrays.copyOf("abcdefghijklmnopqrstuvwxyz".repeat(size / 26 + 1).getBytes(), size));
        switch (args[0]) {
            case "produce" -> {
                var producer = producer(5, 1_000_000);
                for (int pass = 0; pass < WARMUPS; pass++) produce(producer, warmup, records, false);
                endWarmup();
                produce(producer, topic, records, false);
            }
            case "paced" -> {
                echo(warmup);
                endWarmup();
                produce(producer(5, 16_384), topic, records, true);
            }
            case "latency" -> {
                var producer = producer(0, 16_384);
                for (int pass = 0; pass < WARMUPS; pass++) latency(producer, warmup, 10_000, 0);
                latency(producer, topic, records, 0);
                endWarmup();
                latency(producer, topic, records, knob("SLICE", 0));
            }
            case "consume" -> {
                for (int pass = 1; pass <= WARMUPS; pass++) consume(topic, records, GROUP == null ? null : GROUP + "-" + pass, false);
                endWarmup();
                consume(topic, records, GROUP, false);
            }
            case "follow" -> {
                echo(warmup);
                endWarmup();
                consume(topic, records, null, true);
            }
            case "share" -> {
                for (int pass = 1; pass <= WARMUPS; pass++) share(topic, records, GROUP + "-" + pass);
                endWarmup();
                share(topic, records, GROUP);
            }
            default -> throw new IllegalArgumentException("usage: produce|latency|paced|consume|share|follow BOOTSTRAP TOPIC RECORDS [SIZE]");
        }
    }
}

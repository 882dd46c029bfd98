import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/** The kafka-clients driver. ../run states the contract. Every mode first warms the JIT up, unmeasured. */
public class Driver {
    static long startWall, startCpu;

    /** A tuned setting. PEER_name in the environment overrides it, for sweeps. */
    static String knob(String name, int tuned) {
        return System.getenv().getOrDefault("PEER_" + name, "" + tuned);
    }

    /** Adds TLS if PEER_CA names an authority. */
    static Map<String, Object> secured(Map<String, Object> settings) {
        var all = new HashMap<>(settings);
        String roots = System.getenv("PEER_CA");
        if (roots != null) all.putAll(Map.of("security.protocol", "SSL", "ssl.truststore.type", "PEM", "ssl.truststore.location", roots));
        return all;
    }

    static long cpu() {
        return ((com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean()).getProcessCpuTime();
    }

    static void start() {
        startCpu = cpu();
        startWall = System.nanoTime();
    }

    static void report(long records, String extra) throws Exception {
        double wall = (System.nanoTime() - startWall) / 1e9, cpu = (cpu() - startCpu) / 1e9;
        var status = List.of(String.join(" ", Files.readAllLines(Path.of("/proc/self/status"))).split("\\s+"));
        System.out.println(String.format(Locale.ROOT,
            "{\"records\":%d,\"wall_s\":%.6f,\"cpu_s\":%.6f,\"peak_rss_mb\":%.1f,\"threads\":%s%s}", records, wall, cpu,
            Long.parseLong(status.get(status.indexOf("VmHWM:") + 1)) / 1024.0, status.get(status.indexOf("Threads:") + 1), extra));
    }

    static Producer<byte[], byte[]> producer(String bootstrap, int linger, String batch) {
        return new KafkaProducer<>(secured(Map.of("bootstrap.servers", bootstrap, "acks", "all",
            "enable.idempotence", "true", "compression.type", "none", "linger.ms", linger, "batch.size", batch,
            "max.request.size", knob("REQUEST", 8 << 20), "buffer.memory", knob("BUFFER", 32 << 20),
            "send.buffer.bytes", -1, "enable.metrics.push", "false")), new ByteArraySerializer(), new ByteArraySerializer());
    }

    static long produce(Producer<byte[], byte[]> producer, String topic, int records, byte[] value) throws Exception {
        producer.send(new ProducerRecord<>(topic, value)).get();
        var delivered = new AtomicLong(1);
        Callback count = (metadata, error) -> {
            if (error == null) delivered.lazySet(delivered.get() + 1); // only the sender thread gets here
        };
        start();
        for (int sent = 1; sent < records; sent++) producer.send(new ProducerRecord<>(topic, value), count);
        producer.flush();
        return delivered.get();
    }

    static long[] latency(Producer<byte[], byte[]> producer, String topic, int records, byte[] value) throws Exception {
        long[] times = new long[records];
        start();
        for (int i = 0; i < records; i++) {
            long sent = System.nanoTime();
            producer.send(new ProducerRecord<>(topic, value)).get();
            times[i] = System.nanoTime() - sent;
        }
        return times;
    }

    static void consume(String bootstrap, String topic, int records, boolean measured) throws Exception {
        var settings = Map.<String, Object>of("bootstrap.servers", bootstrap, "enable.auto.commit", "false",
            "check.crcs", "true", "fetch.max.wait.ms", 10, "max.poll.records", knob("POLL", 10_000),
            "fetch.max.bytes", knob("FETCH_BYTES", 50 << 20), "max.partition.fetch.bytes", knob("PARTITION_BYTES", 1 << 20),
            "receive.buffer.bytes", -1, "enable.metrics.push", "false");
        try (var consumer = new KafkaConsumer<>(secured(settings), new ByteBufferDeserializer(), new ByteBufferDeserializer())) {
            var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
            start();
            consumer.assign(partitions);
            partitions.forEach(partition -> consumer.seek(partition, 0));
            long seen = 0, checksum = 0;
            while (seen < records) {
                var polled = consumer.poll(Duration.ofMillis(100));
                seen += polled.count();
                checksum += touch(polled);
            }
            if (measured) report(seen, ",\"checksum\":" + checksum);
        }
    }

    /** Each poll accepts all that the last one gave. */
    static void share(String bootstrap, String topic, int records, int group) throws Exception {
        var settings = Map.<String, Object>of("bootstrap.servers", bootstrap, "group.id", System.getenv("PEER_GROUP") + "-" + group,
            "check.crcs", "true", "fetch.max.wait.ms", 10, "max.poll.records", knob("POLL", 10_000),
            "receive.buffer.bytes", -1, "enable.metrics.push", "false");
        try (var consumer = new KafkaShareConsumer<>(settings, new ByteBufferDeserializer(), new ByteBufferDeserializer())) {
            consumer.subscribe(List.of(topic));
            long seen = 0, checksum = 0;
            while (seen < records) {
                var polled = consumer.poll(Duration.ofMillis(100));
                if (seen == 0) start();
                seen += polled.count();
                checksum += touch(polled);
            }
            consumer.commitSync();
            if (group == 0) report(seen, ",\"checksum\":" + checksum);
        }
    }

    static long touch(ConsumerRecords<ByteBuffer, ByteBuffer> records) {
        long sum = 0;
        for (var record : records) sum += record.value().remaining() + record.value().get(record.value().position());
        return sum;
    }

    public static void main(String[] args) throws Exception {
        String bootstrap = args[1], topic = args[2], warmup = topic + "-warmup";
        int records = Integer.parseInt(args[3]);
        byte[] value = new byte[args.length > 4 ? Integer.parseInt(args[4]) : 0];
        for (int i = 0; i < value.length; i++) value[i] = (byte) ('a' + i % 26);
        switch (args[0]) {
            case "produce" -> {
                try (var producer = producer(bootstrap, 5, knob("BATCH", 1_000_000))) {
                    for (int pass = 0; pass < Integer.parseInt(knob("WARMUPS", 4)); pass++) {
                        produce(producer, warmup, records / 2, value);
                    }
                    Thread.sleep(500); // lets the compiler threads finish
                    report(produce(producer, topic, records, value), "");
                }
            }
            case "latency" -> {
                try (var producer = producer(bootstrap, 0, "16384")) {
                    for (int pass = 0; pass < Integer.parseInt(knob("WARMUPS", 10)); pass++) {
                        latency(producer, warmup, 5_000, value);
                    }
                    latency(producer, topic, records, value);
                    Thread.sleep(500);
                    long[] times = latency(producer, topic, records, value);
                    long wall = System.nanoTime(), cpu = cpu();
                    Arrays.sort(times);
                    String extra = ",\"p50_us\":" + times[records / 2] / 1e3 + ",\"p99_us\":" + times[(int) (records * 99L / 100)] / 1e3;
                    startWall += System.nanoTime() - wall; // sorting in cold code is not the client's cost
                    startCpu += cpu() - cpu;
                    report(records, extra);
                }
            }
            case "consume" -> {
                for (int pass = 0; pass < Integer.parseInt(knob("WARMUPS", 4)); pass++) consume(bootstrap, topic, records, false);
                Thread.sleep(500);
                consume(bootstrap, topic, records, true);
            }
            case "share" -> {
                for (int pass = Integer.parseInt(knob("WARMUPS", 4)); pass >= 0; pass--) share(bootstrap, topic, records, pass);
            }
            default -> throw new IllegalArgumentException("usage: produce|consume|share|latency BOOTSTRAP TOPIC RECORDS [SIZE]");
        }
    }
}

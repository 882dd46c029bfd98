import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.MemoryRecordsBuilder;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;

/**
 * Java's client, as the other party in the live tests. A record is one line:
 * {@code TIMESTAMP KEY VALUE [NAME VALUE]...}, with bytes as {@code x} and hex digits, and null as {@code -}.
 */
public class Interop {
    static final List<String> CODECS = List.of("none", "gzip", "snappy", "lz4", "zstd");
    static final Map<String, Object> SETTINGS = new HashMap<>();

    public static void main(String[] args) throws Exception {
        SETTINGS.put("bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP"));
        String user = System.getenv("SCRAM_USER");
        if (user != null) {
            String login = "org.apache.kafka.common.security.scram.ScramLoginModule required username=\"%s\" password=\"%s-secret\";";
            SETTINGS.putAll(Map.of("security.protocol", "SASL_PLAINTEXT", "sasl.mechanism", "SCRAM-SHA-256", "sasl.jaas.config", login.formatted(user, user)));
        }
        Stream<String> lines = new BufferedReader(new InputStreamReader(System.in)).lines();
        Stream<String[]> records = lines.map(line -> line.split(" "));
        switch (args[0]) {
            case "produce" -> produceInEachCodec(args[1], records.toList());
            case "consume" -> consumeEachPartition(args[1], Integer.parseInt(args[2]));
            case "transact" -> commitOneAndAbortOne(args[1]);
            case "old-formats" -> printOldFormats(records.toList());
            case "quota" -> limitProduceRate(args[1]);
            case "write" -> {
                if (args[2].equals("transaction")) writeTransaction(args[1], records); else writeWords(args[1], args[2], records);
            }
            case "read" -> readWords(args[1], Integer.parseInt(args[2]), args[3]);
            case "produce-keys" -> produceKeys(args[1], records);
            case "dump" -> dump(args[1]);
            case "serialize" -> records.forEach(Interop::printSerialized);
            case "member" -> stayInGroup(args[1], args[2], args[3]);
            case "worker" -> work(args[1], args[2]);
            case "interleave" -> interleaveTransactions(args[1]);
            case "from-each-offset" -> readFromEachOffset(args[1]);
            case "log-in" -> records.map(words -> String.join(" ", words)).toList().parallelStream().map(Interop::logIn).forEachOrdered(System.out::println);
            case "move-leader" -> moveLeader(args[1]);
            default -> throw new IllegalArgumentException(args[0]);
        }
    }

    static byte[] parse(String field) {
        return field.equals("-") ? null : HexFormat.of().parseHex(field.substring(1));
    }

    static String show(byte[] bytes) {
        return bytes == null ? "-" : "x" + HexFormat.of().formatHex(bytes);
    }

    static KafkaProducer<byte[], byte[]> producer() {
        return new KafkaProducer<>(SETTINGS, new ByteArraySerializer(), new ByteArraySerializer());
    }

    static KafkaConsumer<byte[], byte[]> consumer() {
        return new KafkaConsumer<>(SETTINGS, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    /** Partition n gets every record, in codec n. */
    static void produceInEachCodec(String topic, List<String[]> input) throws Exception {
        for (int partition = 0; partition < CODECS.size(); partition++) {
            SETTINGS.putAll(Map.of("compression.type", CODECS.get(partition), "batch.size", 500_000, "linger.ms", 1000));
            List<Future<?>> results = new ArrayList<>();
            try (KafkaProducer<byte[], byte[]> producer = producer()) {
                for (String[] fields : input) {
                    ProducerRecord<byte[], byte[]> record =
                        new ProducerRecord<>(topic, partition, Long.parseLong(fields[0]), parse(fields[1]), parse(fields[2]));
                    for (int i = 3; i < fields.length; i += 2) record.headers().add(new String(parse(fields[i]), "UTF-8"), parse(fields[i + 1]));
                    results.add(producer.send(record));
                }
            }
            for (Future<?> result : results) result.get();
        }
    }

    static void consumeEachPartition(String topic, int recordsInEach) throws Exception {
        SETTINGS.putAll(Map.of("auto.offset.reset", "earliest", "fetch.max.wait.ms", 10, "max.poll.records", recordsInEach));
        try (KafkaConsumer<byte[], byte[]> consumer = consumer()) {
            for (int index = 0; index < CODECS.size(); index++) {
                TopicPartition partition = new TopicPartition(topic, index);
                consumer.assign(List.of(partition));
                while (consumer.position(partition) < recordsInEach) {
                    Iterable<ConsumerRecord<byte[], byte[]>> records = consumer.poll(Duration.ofSeconds(60));
                    if (!records.iterator().hasNext()) throw new IllegalStateException("no records in " + partition);
                    for (ConsumerRecord<byte[], byte[]> record : records) {
                        StringBuilder line = new StringBuilder(record.timestamp() + " " + show(record.key()) + " " + show(record.value()));
                        for (Header header : record.headers()) line.append(" " + show(header.key().getBytes("UTF-8")) + " " + show(header.value()));
                        System.out.println(line);
                    }
                }
            }
        }
    }

    static void writeWords(String topic, String acks, Stream<String[]> lines) throws Exception {
        SETTINGS.put("acks", acks);
        try (KafkaProducer<byte[], byte[]> producer = producer()) {
            for (Future<?> result : lines.map(words -> producer.send(new ProducerRecord<>(topic, 0, null, words[0].getBytes()))).toList()) result.get();
        }
    }

    /** Reads in a group, unless its name is {@code -}. */
    static void writeTransaction(String topic, Stream<String[]> lines) {
        SETTINGS.put("transactional.id", topic);
        try (KafkaProducer<byte[], byte[]> producer = producer()) {
            producer.initTransactions();
            producer.beginTransaction();
            lines.forEach(words -> producer.send(new ProducerRecord<>(topic, 0, null, words[0].getBytes())));
            producer.commitTransaction();
        }
    }

    static void readWords(String topic, int count, String group) {
        SETTINGS.put("auto.offset.reset", "earliest");
        if (!group.equals("-")) SETTINGS.put("group.id", group);
        SETTINGS.put("group.protocol", System.getenv().getOrDefault("GROUP_PROTOCOL", "classic"));
        try (KafkaConsumer<byte[], byte[]> consumer = consumer()) {
            if (group.equals("-")) consumer.assign(List.of(new TopicPartition(topic, 0))); else consumer.subscribe(List.of(topic));
            while (count > 0) {
                for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(new String(record.value()));
                    count--;
                }
            }
        }
    }

    /** Prints each record's partition and offset until it is killed. The assignor {@code -} stands for KIP-848. */
    static void stayInGroup(String topic, String group, String assignor) {
        SETTINGS.putAll(Map.of("auto.offset.reset", "earliest", "group.id", group));
        if (assignor.equals("-")) {
            SETTINGS.put("group.protocol", "consumer");
        } else {
            String name = Map.of("range", "Range", "roundrobin", "RoundRobin", "sticky", "Sticky", "cooperative-sticky", "CooperativeSticky").get(assignor);
            SETTINGS.putAll(Map.of("partition.assignment.strategy", "org.apache.kafka.clients.consumer." + name + "Assignor", "heartbeat.interval.ms", 200));
        }
        try (KafkaConsumer<byte[], byte[]> consumer = consumer()) {
            consumer.subscribe(List.of(topic));
            while (true) consumer.poll(Duration.ofSeconds(1)).forEach(record -> System.out.println(record.partition() + " " + record.offset()));
        }
    }

    /** Does as {@code examples/work_queue.rs} does, until it is killed. */
    static void work(String topic, String group) {
        SETTINGS.putAll(Map.of("group.id", group, "share.acknowledgement.mode", "explicit", "max.poll.records", 10));
        try (var consumer = new KafkaShareConsumer<>(SETTINGS, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (true) {
                for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofSeconds(1))) {
                    String job = new String(record.value());
                    short count = record.deliveryCount().orElseThrow();
                    AcknowledgeType verdict = job.startsWith("bad") ? AcknowledgeType.REJECT
                        : job.startsWith("flaky") && count == 1 ? AcknowledgeType.RELEASE : AcknowledgeType.ACCEPT;
                    System.out.println(job + " " + count + " " + verdict);
                    consumer.acknowledge(record, verdict);
                }
            }
        }
    }

    /** Three producers write to partition 0, and commit or abort, in a seeded order. A fourth has no transactions. */
    static void interleaveTransactions(String topic) throws Exception {
        List<KafkaProducer<byte[], byte[]>> producers = new ArrayList<>(List.of(producer()));
        for (int index = 1; index <= 3; index++) {
            SETTINGS.put("transactional.id", topic + index);
            producers.add(producer());
            producers.get(index).initTransactions();
            producers.get(index).beginTransaction();
        }
        Random random = new Random(1);
        for (int step = 0; step < 40; step++) {
            int index = step < 37 ? random.nextInt(4) : step - 36;
            KafkaProducer<byte[], byte[]> producer = producers.get(index);
            for (int count = random.nextInt(3); count >= 0; count--) producer.send(new ProducerRecord<>(topic, 0, null, (step + "." + count).getBytes()));
            producer.flush();
            if (index > 0 && (step >= 37 || random.nextBoolean())) {
                if (random.nextBoolean()) producer.commitTransaction(); else producer.abortTransaction();
                if (step < 37) producer.beginTransaction();
            }
        }
        producers.forEach(KafkaProducer::close);
    }

    /** One line for each offset of partition 0: the offsets, keys and values of the committed records from there on. */
    static void readFromEachOffset(String topic) {
        SETTINGS.putAll(Map.of("isolation.level", "read_committed", "fetch.max.wait.ms", 1));
        TopicPartition partition = new TopicPartition(topic, 0);
        try (KafkaConsumer<byte[], byte[]> consumer = consumer()) {
            consumer.assign(List.of(partition));
            long end = consumer.endOffsets(List.of(partition)).get(partition);
            for (long start = 0; start < end; start++) {
                consumer.seek(partition, start);
                while (consumer.position(partition) < end) {
                    consumer.poll(Duration.ofMillis(10)).forEach(record -> System.out.print(record.offset() + ":" + show(record.key()) + ":" + show(record.value()) + " "));
                }
                System.out.println();
            }
        }
    }

    /** Prints the partition that each key lands in. */
    static void produceKeys(String topic, Stream<String[]> lines) throws Exception {
        try (KafkaProducer<byte[], byte[]> producer = producer()) {
            var results = lines.map(fields -> producer.send(new ProducerRecord<>(topic, parse(fields[0]), null))).toList();
            for (var result : results) System.out.println(result.get().partition());
        }
    }

    /** Prints the partition, the offset and the first 8 bytes, as a number, of every committed record in a topic. */
    static void dump(String topic) {
        SETTINGS.putAll(Map.of("auto.offset.reset", "earliest", "max.poll.records", 100_000, "isolation.level", "read_committed"));
        PrintWriter out = new PrintWriter(System.out);
        try (KafkaConsumer<byte[], byte[]> consumer = consumer()) {
            List<TopicPartition> partitions = consumer.partitionsFor(topic).stream().map(info -> new TopicPartition(topic, info.partition())).toList();
            consumer.assign(partitions);
            Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofSeconds(1))) {
                    out.println(record.partition() + " " + record.offset() + " " + ByteBuffer.wrap(record.value()).getLong());
                }
            }
        }
        out.flush();
    }

    /** Takes a type and a value. Floats are given by their bits. */
    static void printSerialized(String[] fields) {
        String text = fields[1];
        System.out.println(show(switch (fields[0]) {
            case "string" -> Serdes.String().serializer().serialize("", new String(parse(text), StandardCharsets.UTF_8));
            case "short" -> Serdes.Short().serializer().serialize("", Short.valueOf(text));
            case "int" -> Serdes.Integer().serializer().serialize("", Integer.valueOf(text));
            case "long" -> Serdes.Long().serializer().serialize("", Long.valueOf(text));
            case "float" -> Serdes.Float().serializer().serialize("", Float.intBitsToFloat(Integer.parseUnsignedInt(text)));
            case "double" -> Serdes.Double().serializer().serialize("", Double.longBitsToDouble(Long.parseUnsignedLong(text)));
            case "boolean" -> Serdes.Boolean().serializer().serialize("", Boolean.valueOf(text));
            case "uuid" -> Serdes.UUID().serializer().serialize("", UUID.fromString(text));
            default -> throw new IllegalArgumentException(fields[0]);
        }));
    }

    /** Writes for 3 s with the settings in a line, which are apart by tabs, and says how that ended. */
    static String logIn(String line) {
        Map<String, Object> settings = new HashMap<>(Map.of("retries", 0, "max.block.ms", 30_000));
        for (String pair : line.split("\t")) settings.put(pair.split("=", 2)[0], pair.split("=", 2)[1]);
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.send(new ProducerRecord<>("t", null)).get();
            for (long end = System.nanoTime() + 3_000_000_000L; System.nanoTime() < end;) producer.send(new ProducerRecord<>("t", null)).get();
            return "ok";
        } catch (Exception error) {
            return String.valueOf(error).replace('\n', ' ');
        }
    }

    /** Hands partition 0 to another of its replicas. */
    static void moveLeader(String topic) throws Exception {
        try (Admin admin = Admin.create(SETTINGS)) {
            var now = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions().get(0);
            List<Integer> replicas = new ArrayList<>(now.replicas().stream().filter(node -> !node.equals(now.leader())).map(node -> node.id()).toList());
            replicas.add(now.leader().id());
            TopicPartition partition = new TopicPartition(topic, 0);
            admin.alterPartitionReassignments(Map.of(partition, Optional.of(new NewPartitionReassignment(replicas)))).all().get();
            admin.electLeaders(ElectionType.PREFERRED, Set.of(partition)).all().get();
        }
    }

    static void commitOneAndAbortOne(String topic) throws Exception {
        SETTINGS.put("transactional.id", topic);
        try (KafkaProducer<byte[], byte[]> producer = producer()) {
            producer.initTransactions();
            for (boolean commit : List.of(true, false)) {
                producer.beginTransaction();
                producer.send(new ProducerRecord<>(topic, 0, null, new byte[1])).get();
                if (commit) producer.commitTransaction(); else producer.abortTransaction();
            }
        }
    }

    /** One line for each old format and codec: the records from offset 100, as a log would hold them. */
    static void printOldFormats(List<String[]> input) {
        for (byte magic = 0; magic <= 1; magic++) {
            for (String codec : CODECS.subList(0, 4)) {
                MemoryRecordsBuilder builder =
                    MemoryRecords.builder(ByteBuffer.allocate(1 << 22), magic, Compression.of(codec).build(), TimestampType.CREATE_TIME, 100);
                for (String[] fields : input) builder.append(Long.parseLong(fields[0]), parse(fields[1]), parse(fields[2]));
                ByteBuffer built = builder.build().buffer();
                byte[] bytes = new byte[built.remaining()];
                built.get(bytes);
                System.out.println(show(bytes));
            }
        }
    }

    static void limitProduceRate(String clientId) throws Exception {
        try (Admin admin = Admin.create(SETTINGS)) {
            ClientQuotaEntity entity = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, clientId));
            List<ClientQuotaAlteration.Op> limit = List.of(new ClientQuotaAlteration.Op("producer_byte_rate", 100_000.0));
            admin.alterClientQuotas(List.of(new ClientQuotaAlteration(entity, limit))).all().get();
        }
    }
}

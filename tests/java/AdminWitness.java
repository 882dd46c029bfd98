import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Collection;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ListOffsetsOptions;
import org.apache.kafka.clients.admin.ListShareGroupOffsetsSpec;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.IsolationLevel;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.message.StreamsGroupHeartbeatRequestData;
import org.apache.kafka.common.protocol.MessageUtil;
import org.apache.kafka.common.quota.ClientQuotaFilter;

/** Java's admin client, which answers each line of questions with one line of what it sees. A failure is its class's name. */
public class AdminWitness {
    public static void main(String[] args) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0], "default.api.timeout.ms", 30_000))) {
            for (String line; (line = input.readLine()) != null;) {
                try {
                    System.out.println(answer(admin, line.split(" ")));
                } catch (ExecutionException error) {
                    System.out.println(error.getCause().getClass().getSimpleName());
                }
            }
        }
    }

    static Object answer(Admin admin, String[] words) throws Exception {
        String name = words.length > 1 ? words[1] : "";
        TopicPartition first = new TopicPartition(name, 0);
        return switch (words[0]) {
            case "cluster" -> admin.describeCluster().clusterId().get();
            case "controller" -> admin.describeMetadataQuorum().quorumInfo().get().leaderId();
            case "feature" -> {
                // A broker does not list a feature whose level it holds to be 0.
                var levels = admin.describeFeatures().featureMetadata().get().finalizedFeatures().get(name);
                yield levels == null ? 0 : levels.maxVersionLevel();
            }
            case "topic-id" -> admin.describeTopics(List.of(name)).allTopicNames().get().get(name).topicId();
            case "partitions" -> admin.describeTopics(List.of(name)).allTopicNames().get().get(name).partitions().size();
            case "replicas" -> admin.describeTopics(List.of(name)).allTopicNames().get().get(name).partitions().stream()
                .map(partition -> Objects.requireNonNullElse(partition.leader(), Node.noNode()).id() + " of "
                    + partition.replicas().stream().map(Node::id).toList()).toList();
            case "moving" -> sorted(admin.listPartitionReassignments().reassignments().get().entrySet().stream()
                .filter(move -> move.getKey().equals(first)).map(move -> move.getValue().addingReplicas()));
            case "start" -> admin.listOffsets(Map.of(first, OffsetSpec.earliest())).all().get().get(first).offset();
            case "config" -> {
                ConfigResource resource = new ConfigResource(ConfigResource.Type.valueOf(name), words[2].equals("-") ? "" : words[2]);
                var entry = admin.describeConfigs(List.of(resource)).all().get().get(resource).get(words[3]);
                yield entry == null ? null : entry.value();
            }
            case "group" -> sorted(admin.listGroups().all().get().stream().filter(group -> group.groupId().equals(name))
                .map(group -> group.type().map(Object::toString).orElse("untyped") + " " + group.groupState().orElseThrow()));
            case "members" -> sorted(admin.describeConsumerGroups(List.of(name)).all().get().get(name).members().stream()
                .map(member -> member.clientId() + ":" + member.assignment().topicPartitions().size()));
            case "offsets" -> sorted(admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get().entrySet().stream()
                .map(entry -> entry.getKey().partition() + "=" + entry.getValue().offset() + entry.getValue().metadata()));
            case "share-offsets" -> sorted(admin.listShareGroupOffsets(Map.of(name, new ListShareGroupOffsetsSpec())).all().get().get(name)
                .entrySet().stream().filter(entry -> entry.getValue() != null)
                .map(entry -> entry.getKey().partition() + "=" + entry.getValue().startOffset()));
            case "acls" -> sorted(admin.describeAcls(AclBindingFilter.ANY).values().get().stream()
                .filter(acl -> acl.entry().principal().equals(name))
                .map(acl -> acl.entry().permissionType() + " " + acl.entry().operation() + " " + acl.pattern().patternType() + " "
                    + acl.pattern().resourceType() + " " + acl.entry().host()));
            case "scram" -> sorted(admin.describeUserScramCredentials(List.of(name)).description(name).get().credentialInfos().stream()
                .map(info -> info.mechanism() + " " + info.iterations()));
            case "quotas" -> sorted(admin.describeClientQuotas(ClientQuotaFilter.all()).entities().get().entrySet().stream()
                .filter(entry -> name.equals(entry.getKey().entries().get("user")))
                .flatMap(entry -> entry.getValue().entrySet().stream().map(quota -> entry.getKey().entries().size() + " " + quota)));
            case "producer" -> admin.describeTransactions(List.of(name)).description(name).get().producerId();
            case "transaction" -> admin.describeTransactions(List.of(name)).description(name).get().state();
            case "stable" -> admin.listOffsets(Map.of(first, OffsetSpec.latest()), new ListOffsetsOptions(IsolationLevel.READ_COMMITTED))
                .all().get().get(first).offset();
            case "token-login" -> logInWithToken(name, words[2], words[3]);
            case "streams-heartbeat" -> streamsHeartbeat(name, words[2], Integer.parseInt(words[3]));
            default -> throw new IllegalArgumentException(words[0]);
        };
    }

    /** The body, in version 0, of an application that reads one topic. */
    static String streamsHeartbeat(String group, String topic, int epoch) {
        var request = new StreamsGroupHeartbeatRequestData().setGroupId(group).setMemberId("member").setMemberEpoch(epoch);
        if (epoch == 0) {
            var part = new StreamsGroupHeartbeatRequestData.Subtopology().setSubtopologyId("0").setSourceTopics(List.of(topic));
            request.setTopology(new StreamsGroupHeartbeatRequestData.Topology().setSubtopologies(List.of(part))).setProcessId("process")
                .setRebalanceTimeoutMs(30_000).setActiveTasks(List.of()).setStandbyTasks(List.of()).setWarmupTasks(List.of());
        }
        return "x" + HexFormat.of().formatHex(MessageUtil.toByteBufferAccessor(request, (short) 0).buffer().array());
    }

    static Collection<String> sorted(Stream<?> items) {
        return items.map(Objects::toString).sorted().collect(Collectors.toList());
    }

    static String logInWithToken(String servers, String id, String password) throws Exception {
        String login = "org.apache.kafka.common.security.scram.ScramLoginModule required username=\"%s\" password=\"%s\" tokenauth=true;";
        Map<String, Object> settings = Map.of("bootstrap.servers", servers, "security.protocol", "SASL_PLAINTEXT",
            "sasl.mechanism", "SCRAM-SHA-256", "sasl.jaas.config", login.formatted(id, password));
        try (Admin admin = Admin.create(settings)) {
            admin.describeCluster().clusterId().get();
            return "accepted";
        }
    }
}

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import java.util.UUID;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.errors.InvalidMetadataException;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.message.ApiMessageType;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.protocol.Message;
import org.apache.kafka.common.protocol.ObjectSerializationCache;

/**
 * Prints what Java's client makes of the protocol, as tab-separated lines.
 *
 * <p>{@code messages NAME...}: random messages in every version, as name, version, bytes, and then each field.
 * {@code tables}: the error codes, and each API version's flexibility.
 * {@code offered}: the keys that a broker serves, without those that only other brokers send.
 */
public class ProtocolOracle {
    static final JsonNodeFactory JSON = JsonNodeFactory.instance;
    static final Random RANDOM = new Random(1);

    public static void main(String[] args) throws Exception {
        if (args[0].equals("tables")) printTables();
        if (args[0].equals("offered")) printOffered();
        for (int i = 1; i < args.length; i++) printMessages(args[i]);
    }

    static void printTables() {
        for (Errors error : Errors.values()) {
            System.out.printf("error\t%d\t%s %b %b%n", error.code(), error.name(),
                error.exception() instanceof RetriableException, error.exception() instanceof InvalidMetadataException);
        }
        for (ApiKeys key : ApiKeys.values()) {
            for (short version = key.oldestVersion(); version <= key.latestVersion(); version++) {
                System.out.printf("key\t%d\t%s %b\t%d%n", key.id, key.name, key.requestHeaderVersion(version) >= 2, version);
            }
        }
    }

    static void printOffered() {
        for (ApiKeys key : ApiKeys.brokerApis()) {
            if (key.hasValidVersion() && !key.name.contains("ShareGroupState")) System.out.println(key.id);
        }
    }

    static void printMessages(String name) throws Exception {
        JsonNode schema = new ObjectMapper().enable(JsonParser.Feature.ALLOW_COMMENTS)
            .readTree(ApiMessageType.class.getResource("/common/message/" + name + ".json"));
        for (JsonNode common : schema.path("commonStructs")) {
            for (JsonNode user : schema.get("commonStructs")) spellOut(common, user);
            spellOut(common, schema);
        }
        Class<?> converter = Class.forName("org.apache.kafka.common.message." + name + "DataJsonConverter");
        short highestStable = ApiMessageType.fromApiKey((short) schema.get("apiKey").asInt()).highestSupportedVersion(false);
        for (short version = 0; version <= highestStable; version++) {
            for (int sample = 0; sample < 30 && includes(schema.get("validVersions"), version); sample++) {
                Message message = (Message) converter.getMethod("read", JsonNode.class, short.class)
                    .invoke(null, randomStruct(schema, version), version);
                ObjectSerializationCache cache = new ObjectSerializationCache();
                ByteBuffer bytes = ByteBuffer.allocate(message.size(cache, version));
                message.write(new ByteBufferAccessor(bytes), cache, version);
                List<String> line = new ArrayList<>(List.of(name, "" + version, HexFormat.of().formatHex(bytes.array())));
                describe("", message, schema, line);
                System.out.println(String.join("\t", line));
            }
        }
    }

    /** Gives each field that names a shared struct that struct's fields. */
    static void spellOut(JsonNode common, JsonNode struct) {
        for (JsonNode field : struct.path("fields")) {
            if (field.get("type").asText().replace("[]", "").equals(common.get("name").asText())) ((ObjectNode) field).set("fields", common.get("fields"));
            else spellOut(common, field);
        }
    }

    static boolean includes(JsonNode range, short version) {
        if (range == null || range.asText().equals("none")) return false;
        String[] ends = range.asText().replace("+", "-999").split("-");
        return Integer.parseInt(ends[0]) <= version && version <= Integer.parseInt(ends[ends.length - 1]);
    }

    static String javaName(JsonNode field) {
        String name = field.get("name").asText();
        return Character.toLowerCase(name.charAt(0)) + name.substring(1);
    }

    static ObjectNode randomStruct(JsonNode schema, short version) {
        ObjectNode struct = JSON.objectNode();
        for (JsonNode field : schema.get("fields")) {
            if (!includes(field.get("versions"), version) || field.has("tag") && RANDOM.nextInt(4) == 0) continue;
            boolean isNull = includes(field.get("nullableVersions"), version) && RANDOM.nextInt(4) == 0;
            struct.set(javaName(field), isNull ? JSON.nullNode() : randomValue(field.get("type").asText(), field, version));
        }
        return struct;
    }

    static JsonNode randomValue(String type, JsonNode field, short version) {
        if (type.startsWith("[]")) {
            ArrayNode array = JSON.arrayNode();
            for (int left = RANDOM.nextInt(3); left > 0; left--) array.add(randomValue(type.substring(2), field, version));
            return array;
        }
        String text = Long.toString(RANDOM.nextLong() >>> 1, 36);
        return switch (type) {
            case "bool" -> JSON.booleanNode(RANDOM.nextBoolean());
            case "int8" -> JSON.numberNode((int) (byte) RANDOM.nextInt());
            case "int16" -> JSON.numberNode((int) (short) RANDOM.nextInt());
            case "uint16" -> JSON.numberNode(RANDOM.nextInt(65_536));
            case "float64" -> JSON.numberNode(RANDOM.nextInt(1000) / 8.0);
            case "int32" -> JSON.numberNode(RANDOM.nextInt());
            case "int64" -> JSON.numberNode(RANDOM.nextLong());
            case "uuid" -> JSON.textNode(new Uuid(RANDOM.nextLong(), RANDOM.nextLong()).toString());
            case "string" -> JSON.textNode(text);
            case "bytes", "records" -> JSON.binaryNode(text.getBytes(StandardCharsets.US_ASCII));
            default -> randomStruct(field, version);
        };
    }

    /** Lists every field, also those that the version lacks, in the form that Rust's Debug gives them. */
    static void describe(String path, Object value, JsonNode schema, List<String> out) throws Exception {
        if (value instanceof Message) {
            for (JsonNode field : schema.get("fields")) {
                // Only a withdrawn version of ShareFetch had it.
                if (javaName(field).equals("partitionMaxBytes") && field.get("versions").asText().equals("0")) continue;
                Field member = value.getClass().getDeclaredField(javaName(field));
                member.setAccessible(true);
                String name = javaName(field).replaceAll("([A-Z0-9])", "_$1").toLowerCase().replace("v_3_", "v3_");
                describe(path.isEmpty() ? name : path + "." + name, member.get(value), field, out);
            }
        } else if (value instanceof java.util.Collection<?> elements && !elements.isEmpty()) {
            for (Object element : elements) describe(path, element, schema, out);
        } else {
            out.add(path + "=" + primitive(value, schema.get("type").asText()));
        }
    }

    static String primitive(Object value, String type) throws Exception {
        if (value == null) return "None";
        if (value instanceof java.util.Collection) return "[]";
        if (value instanceof String) return "\"" + value + "\"";
        if (value instanceof Uuid id) return new UUID(id.getMostSignificantBits(), id.getLeastSignificantBits()).toString();
        if (value instanceof byte[] bytes) return "b\"" + new String(bytes, StandardCharsets.US_ASCII) + "\"";
        if (value instanceof ByteBuffer shared) return "b\"" + StandardCharsets.US_ASCII.decode(shared.duplicate()) + "\"";
        if (!type.equals("records")) return value.toString();
        ByteBuffer bytes = (ByteBuffer) value.getClass().getMethod("buffer").invoke(value);
        return "b\"" + StandardCharsets.US_ASCII.decode(bytes) + "\"";
    }
}

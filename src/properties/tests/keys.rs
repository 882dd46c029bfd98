//! What each key does to a config.

use log::Level;

use super::{assert_fails, assert_same, librdkafkas, ms, notes, with};
use crate::consumer::*;
use crate::producer::{Acks, Partitioning, Producer, ProducerConfig};
use crate::properties::{Defaults, Properties, consumer, producer};
use crate::record::Compression;

fn base_producer() -> ProducerConfig {
    ProducerConfig::new("kafka:9092")
}

fn base_consumer() -> ConsumerConfig {
    ConsumerConfig::new("kafka:9092")
}

#[test]
fn a_producer_is_the_same_under_either_set_of_names() {
    let java = "acks=1\nretries=3\nlinger.ms=20\ncompression.type=GZIP\ncompression.gzip.level=9\nbuffer.memory=8388608
        max.block.ms=90000\nmax.request.size=500000\ndelivery.timeout.ms=90000\nmax.in.flight.requests.per.connection=2\nrequest.timeout.ms=7000";
    let librdkafka = "topic.request.required.acks=1\nmessage.send.max.retries=3\nqueue.buffering.max.ms=20.0
        compression.codec=gzip\ncompression.level=12\nqueue.buffering.max.kbytes=8192\nmessage.max.bytes=500000
        message.timeout.ms=90000\nmax.in.flight=2\nsocket.timeout.ms=7000";
    for text in [java, librdkafka] {
        let expected = base_producer().acks(Acks::Leader).retries(3).linger(ms(20)).buffer_memory(8 << 20);
        let expected = expected.compression(Compression::Gzip).compression_level(9).max_request_size(500_000);
        let expected =
            expected.delivery_timeout(ms(90_000)).client(|it| it.max_in_flight(2).request_timeout(ms(7000)));
        assert_same(with(text).producer(), expected.metadata_timeout(ms(90_000)));
    }
}

#[test]
fn a_consumer_is_the_same_under_either_set_of_names() {
    let java = "group.id=g\nenable.auto.commit=False\nauto.offset.reset=EARLIEST\nfetch.max.wait.ms=50
        max.partition.fetch.bytes=4096\nbuffer.memory=2097152\nsession.timeout.ms=9000
        partition.assignment.strategy=org.apache.kafka.clients.consumer.RoundRobinAssignor, org.apache.kafka.clients.consumer.RangeAssignor";
    let librdkafka = "group.id=g\nenable.auto.commit=0\nauto.offset.reset=smallest\nfetch.wait.max.ms=50
        fetch.message.max.bytes=4096\nqueued.max.messages.kbytes=2048\nsession.timeout.ms=9000
        partition.assignment.strategy=roundrobin,range";
    for text in [java, librdkafka] {
        let expected = base_consumer().group_id("g").auto_commit(false).offset_reset(OffsetReset::Earliest);
        let expected = expected.fetch_max_wait(ms(50)).max_partition_fetch_bytes(4096).buffer_memory(2 << 20);
        assert_same(
            with(text).consumer(),
            expected.session_timeout(ms(9000)).assignor(RoundRobin).assignor(Range),
        );
    }
    let expected = base_consumer().offset_reset(OffsetReset::ByDuration(ms(93_600_500)));
    assert_same(with("auto.offset.reset=by_duration:P1DT2H0.5S").consumer(), expected);
}

#[test]
fn buffer_memory_is_every_clients_budget() {
    let properties = with("buffer.memory=1000000\ngroup.id=g");
    assert_same(properties.producer(), base_producer().buffer_memory(1_000_000));
    assert_same(properties.consumer(), base_consumer().group_id("g").buffer_memory(1_000_000));
    assert_same(
        properties.share_consumer(),
        ShareConsumerConfig::new("kafka:9092").group_id("g").buffer_memory(1_000_000),
    );
    assert!(format!("{:?}", properties.client().unwrap().selector).contains("max_receive_size: 1000000,"));
}

#[test]
fn settings_that_the_other_clients_let_stand_together_make_a_client() {
    for text in [
        "max.in.flight=1000000\nenable.idempotence=true",
        "message.timeout.ms=5000",
        "message.timeout.ms=0",
        "batch.size=0\nmax.block.ms=0\nretry.backoff.ms=0\nconnections.max.idle.ms=-1\nsend.buffer.bytes=-1",
        "batch.size=2000000",
        "acks=0",
    ] {
        Producer::new(with(text).producer().unwrap()).expect(text);
    }
    for text in [
        "enable.auto.commit=true\nauto.commit.interval.ms=0",
        "group.instance.id=i",
        "group.id=g\ngroup.protocol=Consumer\nsession.timeout.ms=45000\npartition.assignment.strategy=range",
    ] {
        Consumer::new(with(text).consumer().unwrap()).expect(text);
    }
}

#[test]
fn the_caller_picks_whose_defaults_apply_and_a_key_outranks_both() {
    let mut producer = base_producer().client(|it| it.request_timeout(ms(60_000)));
    producer.ack_timeout = Some(ms(30_000));
    let producer = producer.delivery_timeout(ms(300_000)).metadata_timeout(ms(300_000));
    let mut consumer = base_consumer().client(|it| it.request_timeout(ms(60_000)));
    consumer.follows_librdkafka = true;

    let properties = librdkafkas("");
    assert_same(properties.producer(), producer.clone().partitioning(Partitioning::Crc32Sticky));
    assert_same(properties.consumer(), consumer.clone().isolation_level(IsolationLevel::ReadCommitted));
    assert_eq!(properties.consumer().unwrap().common.client.allow_auto_create_topics, Some(false));
    assert_eq!(with("").consumer().unwrap().common.client.allow_auto_create_topics, Some(true));

    let keys = "partitioner=murmur2_random\nisolation.level=read_uncommitted\nallow.auto.create.topics=true";
    assert_same(librdkafkas(keys).producer(), producer);
    assert_same(librdkafkas(keys).consumer(), consumer);
    assert_same(with("").producer(), base_producer());
    assert_same(with("").consumer(), base_consumer());
}

#[test]
fn librdkafkas_names_under_javas_defaults_get_a_warning() {
    let warnings = |properties: Properties| {
        let all = [notes(&properties, producer::read), notes(&properties, consumer::read)].concat();
        Vec::from_iter(all.into_iter().filter(|(level, _)| *level == Level::Warn).map(|(_, text)| text))
    };
    let [for_producer, for_consumer] = warnings(with("max.in.flight=1")).try_into().unwrap();
    assert!(
        for_producer.contains("max.in.flight (line 2)") && for_producer.contains("set partitioner"),
        "{for_producer}"
    );
    assert!(for_consumer.contains("set allow.auto.create.topics and isolation.level"), "{for_consumer}");

    let all_set = "max.in.flight=1\npartitioner=consistent\nisolation.level=read_committed\nallow.auto.create.topics=false";
    for quiet in [with("linger.ms=1"), with(all_set), with("max.in.flight=1").defaults(Defaults::Librdkafka)]
    {
        assert_eq!(warnings(quiet), [""; 0]);
    }
}

#[test]
fn a_key_with_no_meaning_here_is_ignored_with_a_line_in_the_log() {
    let properties = with("key.serializer=a.B\ngroup.id=g\nschema.registry.url=https://u:hunter2@registry");
    assert_same(properties.producer(), base_producer());
    assert_eq!(
        Vec::from_iter(notes(&properties, producer::read).into_iter().map(|(_, text)| text)),
        [
            "group.id (line 3) is ignored: this client with these settings has no use for it",
            "key.serializer (line 2) is ignored: serializers are chosen in code",
            "schema.registry.url (line 4) is ignored: serializers are chosen in code",
        ]
    );
    assert!(!format!("{properties:?}").contains("hunter2"));
}

#[test]
fn an_unknown_key_is_an_error_that_suggests_the_nearest() {
    for (key, nearest) in
        [("bootstrap.server", "bootstrap.servers"), ("LINGER_MS", "linger.ms"), ("ack", "acks")]
    {
        assert_fails(
            Properties::parse(&format!("\n{key}=hunter2")),
            &[key, "line 2", &format!("mean {nearest}?")],
        );
    }
    assert_fails(Properties::from_pairs([("my.own.flag", "hunter2")]), &["my.own.flag is not a known key"]);
}

#[test]
fn a_bad_value_is_named_by_its_key_and_line() {
    for (line, expected) in [
        ("acks=hunter2", "one of all, -1, 1, 0"),
        ("acks=all # the safest", "one of"),
        ("linger.ms=1.000", "milliseconds"),
        ("linger.ms=-1", "milliseconds"),
        ("batch.size=16,384", "digits alone"),
        ("retries=99999999999", "a whole number"),
        ("enable.idempotence=yes", "true or false"),
    ] {
        assert_fails(with(line).producer(), &[line.split('=').next().unwrap(), "line 2", expected]);
    }
    assert_fails(Properties::new().admin(), &["bootstrap.servers must be set"]);
}

#[test]
fn what_would_weaken_security_or_delivery_is_refused_with_the_remedy() {
    for (line, remedy) in [
        ("sasl.password=hunter2", "security.protocol is not set"),
        ("ssl.ca.location=ca.pem", "security.protocol is not set"),
        ("ssl.crl.location=revoked.pem", "from_rustls"),
        ("partitioner.class=com.example.ByTenant", "set_partitioner"),
        ("partitioner=fnv1a", "set_partitioner"),
        ("partitioner=consistent\npartitioner.ignore.keys=true", "remove one of them"),
        ("interceptor.classes=com.example.Encrypt", "add_interceptor"),
        ("transaction.two.phase.commit.enable=true", "commit in one"),
    ] {
        assert_fails(with(line).producer(), &["line 2", remedy]);
    }
    assert_fails(with("topic.blacklist=secret.*").consumer(), &["narrow the subscription"]);
    assert_fails(with("isolation.level=read_committed").share_consumer(), &["share.isolation.level"]);
}

//! One suite with one set of expected answers, for the embedded cluster and for real Kafka.

use kloop::client::{ClientConfig, ClientRequest, ConsumerNetworkClient, Lane, Node, RequestError};
use kloop::common::{NodeId, Uuid};
use kloop::protocol::messages::*;
use kloop::protocol::{ErrorCode as Code, Request, VersionRange};
use kloop::record::{Batches, Compressor, ProducerStamp, RecordBatchBuilder};
use kloop::testkit::{ClusterConfig, EmbeddedCluster};

use crate::apis::await_refusal_without_a_hint;
use crate::cluster::{Kafka, Topic, now_ms, one_record, unique, waiting};
use crate::support::Driver;

const SUITE: [fn(&mut Kafka<'_>); 7] =
    [refused_batches, long_polling, idempotence, fetching, offsets, leaders, topics];

pub(crate) fn in_version<R: Request>(version: i16, request: R) -> ClientRequest<R::Response> {
    ClientRequest::new(request).versions(VersionRange::new(version, version))
}

#[test]
fn the_embedded_cluster_conforms() {
    let cluster = EmbeddedCluster::new(ClusterConfig::new().nodes(3)).unwrap().spawn().unwrap();
    let mut client = ConsumerNetworkClient::new(ClientConfig::new(cluster.bootstrap_servers())).unwrap();
    SUITE
        .into_iter()
        .for_each(|check| check(&mut Kafka { driver: &mut Driver::Waiting, client: &mut client }));
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn real_kafka_conforms() {
    SUITE.into_iter().for_each(waiting);
}

fn at_times(timestamps: &[i64], stamp: Option<ProducerStamp>) -> Vec<u8> {
    let mut builder = RecordBatchBuilder::new(usize::MAX);
    timestamps.iter().for_each(|&timestamp| builder.append(timestamp, None, Some(&[7; 100])).unwrap());
    builder.finish(&mut Compressor::none(), stamp).unwrap()
}

/// Changes one byte of a batch of two records, and mends its checksum.
fn edited(position: usize, byte: u8) -> Vec<u8> {
    let mut batch = at_times(&[now_ms(); 2], None);
    batch[position] = byte;
    ProducerStamp::new(-1, -1, -1).apply_to(&mut batch).unwrap();
    batch
}

fn refused_batches(kafka: &mut Kafka<'_>) {
    let (topic, mut corrupt) = (kafka.create_topic("refused", 1), one_record(b"value"));
    corrupt[70] ^= 1;
    for (case, batch, code) in [
        ("no batch", vec![], Code::INVALID_RECORD),
        ("two batches", one_record(b"a").repeat(2), Code::INVALID_RECORD),
        ("checksum", corrupt, Code::CORRUPT_MESSAGE),
        ("size", one_record(&vec![0; 1 << 20]), Code::MESSAGE_TOO_LARGE),
        ("base offset", edited(7, 5), Code::INVALID_RECORD),
        ("count", edited(60, 3), Code::INVALID_RECORD),
        ("control", edited(22, 0x20), Code::INVALID_RECORD),
        ("sequence", at_times(&[now_ms()], Some(ProducerStamp::new(5, 0, -1))), Code::INVALID_RECORD),
    ] {
        assert_eq!(kafka.write(&topic, 0, batch).error_code, code, "{case}");
    }
    let leader = kafka.leader(&topic, 0);
    for (request, code) in [
        (topic.produce(0, one_record(b"a")).acks(2), Code::INVALID_REQUIRED_ACKS),
        (topic.produce(1, one_record(b"a")), Code::UNKNOWN_TOPIC_OR_PARTITION),
    ] {
        assert_eq!(
            kafka.call(&leader, request).unwrap().responses[0].partition_responses[0].error_code,
            code
        );
    }
    assert_eq!(kafka.end_offset(&topic, 0), 0);
}

fn idempotence(kafka: &mut Kafka<'_>) {
    let (topic, node) = (kafka.create_topic("idempotent", 1), kafka.any_node());
    let granted = kafka.eventually(|kafka| {
        kafka.call(&node, InitProducerIdRequest::default()).ok().filter(|id| !id.error_code.is_error())
    });
    assert_eq!(granted.producer_epoch, 0);
    let out_of_order = Err(Code::OUT_OF_ORDER_SEQUENCE_NUMBER);
    let filler = (2..7).map(|number| (0, 2 * number, Ok(2 * i64::from(number))));
    let start = [(0, 0, Ok(0)), (0, 2, Ok(2)), (0, 0, Ok(0)), (0, 5, out_of_order)];
    let end = [
        (0, 4, Ok(4)),
        (0, 2, out_of_order),
        (1, 14, out_of_order),
        (1, 0, Ok(14)),
        (0, 14, Err(Code::INVALID_PRODUCER_EPOCH)),
    ];
    for (epoch, sequence, expected) in start.into_iter().chain(filler).chain(end) {
        let result = kafka.write(
            &topic,
            0,
            at_times(&[now_ms(); 2], Some(ProducerStamp::new(granted.producer_id, epoch, sequence))),
        );
        assert_eq!(
            result.error_code.into_result().map(|()| result.base_offset),
            expected,
            "epoch {epoch}, sequence {sequence}"
        );
    }
}

fn fetched(kafka: &mut Kafka<'_>, to: &Node, request: FetchRequest) -> FetchPartitionResponse {
    kafka.call(to, request).unwrap().responses.remove(0).partitions.remove(0)
}

fn fetching(kafka: &mut Kafka<'_>) {
    let topic = kafka.create_topic("fetched", 1);
    let (leader, size) = (kafka.leader(&topic, 0), at_times(&[0; 2], None).len());
    (0..3).for_each(|_| kafka.append(&topic, 0, at_times(&[now_ms(); 2], None)));
    for (offset, limit, bases, bytes) in [
        (3, 100_000, &[2, 4][..], 2 * size),
        (0, 1, &[0], size),
        (0, size + 9, &[0], size + 9),
        (6, 1000, &[], 0),
    ] {
        let mut request = topic.fetch(0, offset).max_wait_ms(50);
        request.topics[0].partitions[0].partition_max_bytes = limit as i32;
        let result = fetched(kafka, &leader, request);
        assert_eq!(
            (result.error_code, result.high_watermark, result.last_stable_offset, result.log_start_offset),
            (Code::NONE, 6, 6, 0)
        );
        let records = result.records.unwrap();
        let found = Vec::from_iter(Batches::new(&records).flatten().map(|batch| batch.base_offset()));
        assert_eq!((&found[..], records.len()), (bases, bytes), "offset {offset}, limit {limit}");
    }
    assert_eq!(fetched(kafka, &leader, topic.fetch(0, 7)).error_code, Code::OFFSET_OUT_OF_RANGE);
    assert_eq!(fetched(kafka, &leader, topic.fetch(1, 0)).error_code, Code::UNKNOWN_TOPIC_OR_PARTITION);
    let stranger = Topic { name: unique("missing"), id: Uuid([9; 16]) };
    let fetches_by_name = kafka.is_before(3, 1);
    let unknown = if fetches_by_name { Code::UNKNOWN_TOPIC_OR_PARTITION } else { Code::UNKNOWN_TOPIC_ID };
    assert_eq!(fetched(kafka, &leader, stranger.fetch(0, 0)).error_code, unknown);
    let in_session = topic.fetch(0, 0).session_id(12_345).session_epoch(3);
    assert_eq!(kafka.call(&leader, in_session).unwrap().error_code, Code::FETCH_SESSION_ID_NOT_FOUND);
}

fn long_polling(kafka: &mut Kafka<'_>) {
    let topic = kafka.create_topic("awaited", 1);
    let (leader, started) = (kafka.leader(&topic, 0), std::time::Instant::now());
    let mut parked = kafka.client.send(leader.lane(Lane::FETCH), topic.fetch(0, 0).max_wait_ms(600_000));
    assert_eq!(fetched(kafka, &leader, topic.fetch(0, 0).max_wait_ms(300)).records.unwrap(), "");
    assert!(started.elapsed().as_millis() >= 290 && !parked.is_done());
    kafka.append(&topic, 0, one_record(b"at last"));
    let response = kafka.driver.until(kafka.client, |_| parked.take()).unwrap();
    assert_eq!(Batches::new(response.responses[0].partitions[0].records.as_ref().unwrap()).count(), 1);
}

fn offsets(kafka: &mut Kafka<'_>) {
    let (topic, now) = (kafka.create_topic("offsets", 1), now_ms());
    let leader = kafka.leader(&topic, 0);
    [[now, now + 30], [now + 20, now + 10]]
        .iter()
        .for_each(|times| kafka.append(&topic, 0, at_times(times, None)));
    for (wanted, expected) in [
        (-1, (4, -1, 0)),
        (-2, (0, -1, 0)),
        (-3, (1, now + 30, 0)),
        (now + 1, (1, now + 30, 0)),
        (now + 31, (-1, -1, -1)),
    ] {
        let outcome = kafka.call(&leader, topic.list_offsets(0, wanted));
        // The query for the newest timestamp came with KIP-734.
        if wanted == -3 && kafka.is_before(3, 0) {
            assert!(matches!(outcome, Err(RequestError::UnsupportedVersion { .. })), "{outcome:?}");
            continue;
        }
        let found = outcome.unwrap().topics.remove(0).partitions.remove(0);
        assert_eq!((found.offset, found.timestamp, found.leader_epoch), expected, "timestamp {wanted}");
    }
    let mut twice = topic.list_offsets(0, -1);
    twice.topics[0].partitions.extend_from_within(..);
    assert_eq!(kafka.call(&leader, twice).unwrap().topics[0].partitions[0].error_code, Code::INVALID_REQUEST);
    for (epoch, expected) in [(0, (0, 4)), (1, (-1, -1)), (-1, (-1, -1))] {
        let wanted = OffsetForLeaderTopic::default()
            .topic(&*topic.name)
            .partitions(vec![OffsetForLeaderPartition::default().leader_epoch(epoch)]);
        let response = kafka
            .call(
                &leader,
                OffsetForLeaderEpochRequest::default().replica_id(NodeId::NONE).topics(vec![wanted]),
            )
            .unwrap();
        let end = &response.topics[0].partitions[0];
        assert_eq!((end.error_code, (end.leader_epoch, end.end_offset)), (Code::NONE, expected));
    }
}

fn leaders(kafka: &mut Kafka<'_>) {
    let topic = kafka.create_topic("leaders", 1);
    let leader = kafka.leader(&topic, 0);
    let follower =
        kafka.client.metadata().cluster().nodes().iter().find(|node| **node != leader).unwrap().clone();
    if kafka.is_before(3, 7) {
        await_refusal_without_a_hint(kafka, &topic, &follower);
    } else {
        let (result, endpoints) = kafka.eventually(|kafka| {
            let mut response = kafka.call(&follower, topic.produce(0, one_record(b"a"))).unwrap();
            let result = response.responses.remove(0).partition_responses.remove(0);
            result.current_leader.leader_id.known().map(|_| (result, response.node_endpoints))
        });
        assert_eq!(
            (result.error_code, result.current_leader.leader_id),
            (Code::NOT_LEADER_OR_FOLLOWER, leader.id())
        );
        assert_eq!(endpoints[0].port, i32::from(leader.port()));
    }

    let mut from_the_future = topic.fetch(0, 0);
    from_the_future.topics[0].partitions[0].current_leader_epoch = 5;
    assert_eq!(fetched(kafka, &leader, from_the_future).error_code, Code::UNKNOWN_LEADER_EPOCH);

    // A write with no acknowledgement that fails closes the connection.
    kafka.call(&follower, topic.produce(0, one_record(b"a")).acks(0)).unwrap();
    kafka.driver.until(kafka.client, |client| {
        client.network_client().api_versions(&follower).is_none().then_some(())
    });
}

fn topics(kafka: &mut Kafka<'_>) {
    let (existing, node) = (kafka.create_topic("some.topic", 1), kafka.controller());
    let has_zookeeper = kafka.has_zookeeper();
    // Only KRaft limits how many partitions one request may create.
    let too_many = if has_zookeeper { Code::NONE } else { Code::POLICY_VIOLATION };
    let named = |name: &str| CreatableTopic::default().name(name);
    let on = |brokers: &[i32]| {
        vec![CreatableAssignment::default().broker_ids(Vec::from_iter(brokers.iter().copied().map(NodeId)))]
    };
    for (wanted, code) in [
        (vec![named(&existing.name)], Code::TOPIC_ALREADY_EXISTS),
        (vec![named(&existing.name.replace('.', "_"))], Code::INVALID_TOPIC_EXCEPTION),
        (vec![named("no spaces")], Code::INVALID_TOPIC_EXCEPTION),
        (vec![named("new").num_partitions(0)], Code::INVALID_PARTITIONS),
        (vec![named("new").num_partitions(10_001)], too_many),
        (vec![named("new").replication_factor(4)], Code::INVALID_REPLICATION_FACTOR),
        (vec![named("new").assignments(on(&[1, 1]))], Code::INVALID_REPLICA_ASSIGNMENT),
        (vec![named("new").assignments(on(&[1])).num_partitions(1)], Code::INVALID_REQUEST),
        (
            vec![named("new").configs(vec![CreatableConfig::default().name("no.such").value("1")])],
            Code::INVALID_CONFIG,
        ),
        (vec![named("new"), named("new")], Code::INVALID_REQUEST),
        (vec![named("new").assignments(on(&[2, 0]))], Code::NONE),
    ] {
        let response = kafka
            .call(&node, CreateTopicsRequest::default().validate_only(true).topics(wanted.clone()))
            .unwrap();
        // KRaft answers once for a name that is given twice.
        let answers = if has_zookeeper { wanted.len() } else { 1 };
        assert_eq!(
            Vec::from_iter(response.topics.iter().map(|topic| topic.error_code)),
            vec![code; answers],
            "{wanted:?}"
        );
    }

    let ask = |name: &str| {
        MetadataRequest::default()
            .allow_auto_topic_creation(false)
            .topics(vec![MetadataRequestTopic::default().name(name)])
    };
    for (name, code) in
        [("new", Code::UNKNOWN_TOPIC_OR_PARTITION), ("no spaces", Code::INVALID_TOPIC_EXCEPTION)]
    {
        assert_eq!(kafka.call(&node, ask(name)).unwrap().topics[0].error_code, code);
    }

    let delete = DeleteTopicsRequest::default().timeout_ms(30_000);
    // With ZooKeeper this deletes the topic, so it takes one that is not needed below.
    let name = if has_zookeeper { kafka.create_topic("twice", 1).name } else { existing.name.clone() };
    let twice = delete.clone().topic_names(vec![name; 2]);
    let answers = kafka.call(&node, twice).unwrap().responses;
    let expected = if has_zookeeper { vec![Code::NONE; 2] } else { vec![Code::INVALID_REQUEST] };
    assert_eq!(Vec::from_iter(answers.iter().map(|topic| topic.error_code)), expected);
    let by_id = delete.clone().topics(vec![DeletableTopic::default().topic_id(existing.id)]);
    let by_name =
        ClientRequest::new(delete.topic_names(vec![existing.name.clone()])).versions(VersionRange::of(..=5));
    assert_eq!(kafka.call(&node, by_id.clone()).unwrap().responses[0].name, Some(existing.name));
    let unknown = if has_zookeeper { Code::UNKNOWN_TOPIC_OR_PARTITION } else { Code::UNKNOWN_TOPIC_ID };
    assert_eq!(kafka.call(&node, by_id).unwrap().responses[0].error_code, unknown);
    assert_eq!(kafka.call(&node, by_name).unwrap().responses[0].error_code, Code::UNKNOWN_TOPIC_OR_PARTITION);
}

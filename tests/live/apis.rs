//! Every version of every API that the broker shares with us, with the client driven both ways.

use kloop::client::{ClientRequest, Node, RequestError};
use kloop::protocol::messages::*;
use kloop::protocol::{ApiKey, ErrorCode, Request, VersionRange};
use kloop::record::Batches;

use crate::cluster::{Kafka, Topic, both_ways, one_record, unique, waiting};
use crate::too_old;

fn first_that_may_be_missing<R: Request>() -> i16 {
    if !too_old::is_before(3, 9) {
        return R::VERSIONS.max - 1;
    }
    let newest_in_kafka_2_8 = match R::KEY {
        ApiKey::PRODUCE => 9,
        ApiKey::FETCH => 12,
        ApiKey::LIST_OFFSETS => 6,
        ApiKey::METADATA => 11,
        ApiKey::FIND_COORDINATOR | ApiKey::API_VERSIONS => 3,
        _ => R::VERSIONS.max,
    };
    newest_in_kafka_2_8 + 1
}

/// Gives each version's response to `check`.
fn in_every_version<R: Request>(
    kafka: &mut Kafka<'_>,
    to: &Node,
    mut request: impl FnMut(i16) -> R,
    mut check: impl FnMut(i16, R::Response),
) {
    for version in R::VERSIONS.min..=R::VERSIONS.max {
        match kafka
            .call(to, ClientRequest::new(request(version)).versions(VersionRange::new(version, version)))
        {
            Ok(response) => check(version, response),
            // WIRE-11. Only an older broker may lack a version, and only a recent one.
            Err(RequestError::UnsupportedVersion { offered, .. }) if too_old::is_before(4, 4) => {
                assert!(version > offered.max && version >= first_that_may_be_missing::<R>());
            }
            Err(error) => panic!("{} v{version}: {error}", R::KEY),
        }
    }
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn produce_fetch_and_list_offsets() {
    both_ways(|kafka| {
        let topic = kafka.create_topic("versions", 1);
        let (leader, mut written) = (kafka.leader(&topic, 0), 0);
        in_every_version(
            kafka,
            &leader,
            |_| topic.produce(0, one_record(b"value")),
            |_, response| {
                let result = &response.responses[0].partition_responses[0];
                assert_eq!((result.error_code, result.base_offset), (ErrorCode::NONE, written));
                written += 1;
            },
        );
        in_every_version(
            kafka,
            &leader,
            |_| topic.fetch(0, 1),
            |version, response| {
                let (answer, result) = (&response.responses[0], &response.responses[0].partitions[0]);
                assert!(if version < 13 { answer.topic == topic.name } else { answer.topic_id == topic.id });
                assert_eq!((result.error_code, result.high_watermark), (ErrorCode::NONE, written));
                assert_eq!(Batches::new(result.records.as_ref().unwrap()).count() as i64, written - 1);
            },
        );
        in_every_version(
            kafka,
            &leader,
            |_| topic.list_offsets(0, ListOffsetsPartition::LATEST),
            |_, response| {
                assert_eq!(response.topics[0].partitions[0].offset, written);
            },
        );
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn api_versions_metadata_and_create_topics() {
    both_ways(|kafka| {
        let topic = kafka.create_topic("described", 2);
        let node = kafka.leader(&topic, 0);
        let hello = |_| ApiVersionsRequest::default().client_software_name("a").client_software_version("1");
        let has_zookeeper = kafka.has_zookeeper();
        in_every_version(kafka, &node, hello, |version, response| {
            assert!(response.api_keys.len() > 50);
            assert_eq!(response.finalized_features.is_empty(), version < 3 || has_zookeeper);
        });
        let describe =
            |_| MetadataRequest::default().topics(vec![MetadataRequestTopic::default().name(&*topic.name)]);
        in_every_version(kafka, &node, describe, |version, response| {
            assert_eq!((response.brokers.len(), response.topics[0].partitions.len()), (3, 2));
            assert_eq!(response.topics[0].topic_id == topic.id, version >= 10);
        });
        let wanted =
            |name: &str| CreatableTopic::default().name(name).num_partitions(1).replication_factor(1);
        let create = |_| {
            CreateTopicsRequest::default()
                .validate_only(true)
                .topics(vec![wanted(&unique("new")), wanted(&topic.name)])
        };
        let controller = kafka.controller();
        in_every_version(kafka, &controller, create, |_, response| {
            let codes = Vec::from_iter(response.topics.iter().map(|topic| topic.error_code));
            assert_eq!(codes, [ErrorCode::NONE, ErrorCode::TOPIC_ALREADY_EXISTS]);
        });
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn find_coordinator() {
    both_ways(|kafka| {
        let (node, by_key) = (kafka.any_node(), FindCoordinatorRequest::default().key("group"));
        let found = kafka.eventually(|kafka| {
            kafka.call(&node, by_key.clone()).ok().filter(|found| !found.error_code.is_error())
        });
        let by_list = FindCoordinatorRequest::default().coordinator_keys(vec!["group".to_owned()]);
        in_every_version(
            kafka,
            &node,
            |version| if version < 4 { by_key.clone() } else { by_list.clone() },
            |_, response| {
                assert_eq!(
                    response.coordinators.first().map_or(response.port, |coordinator| coordinator.port),
                    found.port
                );
            },
        );
    });
}

/// Before KIP-951 a follower only says that it is not the leader.
pub(crate) fn await_refusal_without_a_hint(kafka: &mut Kafka<'_>, topic: &Topic, follower: &Node) {
    let refusal = kafka.eventually(|kafka| {
        let mut response = kafka.call(follower, topic.produce(0, one_record(b"lost"))).unwrap();
        let result = response.responses.remove(0).partition_responses.remove(0);
        (result.error_code == ErrorCode::NOT_LEADER_OR_FOLLOWER).then_some(result)
    });
    assert_eq!(refusal.current_leader.leader_id.known(), None);
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn meta_11_a_follower_names_the_leader() {
    waiting(|kafka| {
        let topic = kafka.create_topic("hint", 1);
        let leader = kafka.leader(&topic, 0);
        let follower =
            kafka.client.metadata().cluster().nodes().iter().find(|node| **node != leader).unwrap().clone();
        if kafka.is_before(3, 7) {
            return await_refusal_without_a_hint(kafka, &topic, &follower);
        }
        let (hint, endpoints) = kafka.eventually(|kafka| {
            let mut response = kafka.call(&follower, topic.produce(0, one_record(b"lost"))).unwrap();
            let result = response.responses.remove(0).partition_responses.remove(0);
            result.current_leader.leader_id.known().map(|_| (result.current_leader, response.node_endpoints))
        });
        assert_eq!((hint.leader_id, endpoints[0].port), (leader.id(), leader.port().into()));
        assert!(!kafka.client.metadata_mut().apply_leader_hint(&topic.name, 0, &hint, &endpoints));
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn net_6_records_sent_with_no_acknowledgement_arrive() {
    both_ways(|kafka| {
        let topic = kafka.create_topic("acks-0", 1);
        let leader = kafka.leader(&topic, 0);
        kafka.call(&leader, topic.produce(0, one_record(b"unacknowledged")).acks(0)).unwrap();
        assert_eq!(kafka.write(&topic, 0, one_record(b"acknowledged")).base_offset, 1);
    });
}

//! The limits that a request's contents put on its version.

use std::time::Duration;

use super::hex;
use crate::common::Uuid;
use crate::protocol::messages::*;
use crate::protocol::*;

const ID: Uuid = Uuid([1; 16]);

fn span(request: &impl Request) -> (i16, i16) {
    (request.versions().min, request.versions().max)
}

#[test]
fn wire_9_a_refusal_in_the_v0_layout_is_understood() {
    let (response, version) =
        ApiVersionsResponse::decode_answer(&hex("0023 00000001 0012 0000 0003"), 5).unwrap();
    assert_eq!((response.error_code, version), (ErrorCode::UNSUPPORTED_VERSION, 0));
    assert_eq!(response.versions_of(ApiKey::API_VERSIONS), Some(VersionRange::new(0, 3)));
}

#[test]
fn wire_11_a_field_that_changes_the_meaning_limits_the_version() {
    let committed = ListOffsetsRequest::default().isolation_level(1);
    assert_eq!(span(&committed), (2, 11));
    assert_eq!(committed.to_bytes(1).unwrap_err().field(), Some("ListOffsetsRequest.isolation_level"));
    assert_eq!(span(&ListOffsetsRequest::default().timeout_ms(5)), (1, 11));
    assert_eq!(span(&FindCoordinatorRequest::default().key("g")), (0, 3));
    assert_eq!(span(&FindCoordinatorRequest::default().coordinator_keys(vec!["g".to_owned()])), (4, 6));

    let create =
        |topic: CreatableTopic| span(&CreateTopicsRequest::default().topics(vec![topic.num_partitions(1)]));
    assert_eq!(
        (create(CreatableTopic::default()), create(CreatableTopic::default().replication_factor(1))),
        ((4, 7), (2, 7))
    );

    let newest = ListOffsetsPartition::default().timestamp(ListOffsetsPartition::MAX_TIMESTAMP);
    let topics = vec![ListOffsetsTopic::default().partitions(vec![newest])];
    assert_eq!(span(&ListOffsetsRequest::default().topics(topics)), (7, 11));
}

#[test]
fn wire_12_one_topic_without_an_id_keeps_the_names() {
    let named = ProduceTopic::default().name("a");
    let produce = |topics: &[&ProduceTopic]| {
        span(&ProduceRequest::default().topic_data(Vec::from_iter(topics.iter().copied().cloned())))
    };
    assert_eq!(produce(&[&named.clone().topic_id(ID)]), (3, 13));
    assert_eq!(produce(&[&named.clone().topic_id(ID), &named]), (3, 12));
    assert_eq!(produce(&[&ProduceTopic::default().topic_id(ID)]), (13, 13));

    let fetch = FetchRequest::default().topics(vec![FetchTopic::default().topic("a").topic_id(ID)]);
    assert_eq!(span(&fetch), (4, 18));
    assert_eq!(span(&fetch.forgotten_topics_data(vec![ForgottenTopic::default().topic("b")])), (7, 12));
}

#[test]
fn wire_21_zstd_needs_produce_v7() {
    let mut batch = vec![0; 61];
    batch[22] = 4;
    let topic =
        ProduceTopic::default().name("a").partition_data(vec![ProducePartition::default().records(batch)]);
    assert_eq!(span(&ProduceRequest::default().topic_data(vec![topic])), (7, 12));
}

#[test]
fn meta_3_null_is_all_topics_and_empty_is_none_except_in_v0() {
    let (none, all) = (MetadataRequest::default(), MetadataRequest::default().topics(None));
    assert_eq!((span(&none), span(&all)), ((1, 13), (1, 13)));
    assert!(all.asks_for_all_topics(1) && none.asks_for_all_topics(0) && !none.asks_for_all_topics(1));
    assert_eq!(
        span(&MetadataRequest::default().topics(vec![MetadataRequestTopic::default().topic_id(ID)])),
        (12, 13)
    );
}

#[test]
fn net_10_the_client_waits_out_a_throttle_only_in_new_versions() {
    let response = ProduceResponse::default().throttle_time_ms(40);
    assert_eq!(response.client_throttle(5), Duration::ZERO);
    assert_eq!(response.client_throttle(6), Duration::from_millis(40));
    assert_eq!(response.throttle_time_ms(-1).client_throttle(6), Duration::ZERO);
}

//! Answers that only real Kafka's own rules bring about.

use kloop::admin::{Admin, AdminConfig};
use kloop::client::{Destination, Lane, Node};
use kloop::consumer::*;
use kloop::protocol::ErrorCode;
use kloop::protocol::messages::*;

use crate::cluster::{Kafka, config, one_record, unique, waiting};
use crate::consumer::settings;
use crate::support::{Driver, PATIENCE, assert_says};
use crate::too_old;

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_backlog_is_read_within_max_receive_size_and_a_batch_over_it_is_an_error() {
    waiting(|kafka| {
        let topic = kafka.create_topic("frames", 1);
        for size in [40_000; 10].into_iter().chain([300_000, 10]) {
            kafka.append(&topic, 0, one_record(&vec![0; size]));
        }
        let mut consumer =
            Consumer::new(settings().client(|client| client.max_receive_size(200_000))).unwrap();
        consumer.assign([TopicPartition::new(&*topic.name, 0)]).unwrap();
        let mut offsets = Vec::new();
        while offsets.last() != Some(&11) {
            match Driver::Waiting.until(&mut consumer, Consumer::next_event) {
                Event::Records(records) => offsets.extend(records.iter().map(|record| record.offset())),
                Event::Error(ConsumerError::Unreadable { partition, resume_at, error, .. }) => {
                    assert_says(&error, &["offset 10", "max_receive_size"]);
                    consumer.seek(&partition, resume_at).unwrap();
                }
                other => panic!("{other:?}"),
            }
        }
        assert!(offsets.into_iter().eq((0..10).chain([11])));
    });
}

/// Leaves a live classic member in the group, whose assignment has data of its own, as librdkafka's cooperative one does.
/// Gives the coordinator, and the request with which that member leaves.
fn join_with_user_data(kafka: &mut Kafka<'_>, group: &str, topic: &str) -> (Destination, LeaveGroupRequest) {
    let subscription = ConsumerProtocolSubscription::default().topics(vec![topic.to_owned()]);
    let protocol = JoinGroupProtocol::default().name("range").metadata(subscription.to_bytes().unwrap());
    let join =
        JoinGroupRequest::default().group_id(group).protocol_type("consumer").protocols(vec![protocol]);
    let mut join = join.session_timeout_ms(60_000).rebalance_timeout_ms(1000);
    let (coordinator, joined) = kafka.eventually(|kafka| {
        let node = kafka.any_node();
        let found = kafka.call(&node, FindCoordinatorRequest::default().key(group)).ok()?;
        let coordinator =
            Node::advertised(found.node_id, &found.host, found.port, None)?.lane(Lane::COORDINATOR);
        let joined = kafka.call(&coordinator, join.clone()).ok()?;
        join.member_id.clone_from(&joined.member_id);
        (joined.error_code == ErrorCode::NONE).then_some((coordinator, joined))
    });
    let assignment = ConsumerProtocolAssignment::default().user_data(b"own".to_vec()).to_bytes().unwrap();
    let assignment = SyncGroupAssignment::default().member_id(&joined.member_id).assignment(assignment);
    let sync = SyncGroupRequest::default().group_id(group).member_id(&joined.member_id);
    let sync = sync.protocol_type("consumer").protocol_name("range");
    let sync = sync.generation_id(joined.generation_id).assignments(vec![assignment]);
    assert_eq!(kafka.call(&coordinator, sync).unwrap().error_code, ErrorCode::NONE);
    let member = LeavingMember::default().member_id(joined.member_id);
    (coordinator, LeaveGroupRequest::default().group_id(group).members(vec![member]))
}

fn next_assignment(consumer: &mut Consumer) -> Vec<TopicPartition> {
    Driver::Waiting.until(consumer, |consumer| match consumer.next_event()? {
        Event::Assigned(partitions) => Some(partitions).filter(|partitions| !partitions.is_empty()),
        Event::Error(error) => panic!("{error}"),
        _ => None,
    })
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn auto_joins_a_classic_group_that_the_broker_will_not_convert() {
    waiting(|kafka| {
        let (topic, group) = (kafka.create_topic("unconverted", 1), unique("unconverted"));
        let (coordinator, leave) = join_with_user_data(kafka, &group, &topic.name);
        let mut consumer =
            Consumer::new(settings().group_id(group).group_protocol(GroupProtocol::Auto)).unwrap();
        consumer.subscribe([&topic.name]).unwrap();
        let first = Driver::Waiting.until(&mut consumer, Consumer::next_event);
        assert!(matches!(first, Event::Notice(Notice::FellBackToClassic)), "{first:?}");
        assert_eq!(kafka.call(coordinator, leave).unwrap().error_code, ErrorCode::NONE);
        assert_eq!(next_assignment(&mut consumer), [TopicPartition::new(&*topic.name, 0)]);
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_static_member_that_returns_with_a_list_gives_up_the_partitions_of_its_pattern() {
    if too_old::refuses_kip_848() {
        return;
    }
    waiting(|kafka| {
        let [matched, listed] = ["matched", "listed"].map(|name| kafka.create_topic(name, 1));
        let group = unique("changed");
        let config =
            settings().group_id(&group).group_instance_id("one").group_protocol(GroupProtocol::Consumer);
        let mut before = Consumer::new(config.clone()).unwrap();
        before.subscribe_pattern(&matched.name).unwrap();
        next_assignment(&mut before);
        before.close_and_wait(PATIENCE).unwrap();

        let mut after = Consumer::new(config).unwrap();
        after.subscribe([&listed.name]).unwrap();
        assert_eq!(next_assignment(&mut after), [TopicPartition::new(&*listed.name, 0)]);
        let request = ConsumerGroupDescribeRequest::default().group_ids(vec![group]);
        let member = kafka.eventually(|kafka| {
            let nodes = kafka.client.metadata().cluster().nodes().to_vec();
            nodes.iter().find_map(|node| kafka.call(node, request.clone()).ok()?.groups.pop()?.members.pop())
        });
        assert_eq!(member.subscribed_topic_regex.unwrap_or_default(), "");
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn admin_finds_the_coordinator_of_the_group_whose_id_is_empty() {
    waiting(|kafka| {
        let partition = TopicPartition::new(&*kafka.create_topic("nameless", 1).name, 0);
        let mut admin = Admin::new(AdminConfig::from(config())).unwrap();
        // A coordinator may learn of the topic a moment after its leader.
        kafka.eventually(|_| {
            admin.alter_group_offsets("", [(partition.clone(), 7)]).wait(PATIENCE).all().ok()
        });
        let offsets = admin.list_group_offsets("").wait(PATIENCE).unwrap().all().unwrap();
        assert_eq!(offsets[&partition].offset, 7);
    });
}

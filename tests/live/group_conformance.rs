//! Groups, offsets and fetch sessions: one set of expected answers, for the embedded cluster and for real Kafka.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kloop::client::{ClientConfig, ConsumerNetworkClient, Lane, Node, Sendable};
use kloop::common::Uuid;
use kloop::protocol::messages::*;
use kloop::protocol::{ApiKey, ErrorCode as Code, Request};
use kloop::testkit::{ClusterConfig, EmbeddedCluster};

use crate::cluster::{Kafka, Topic, one_record, unique, waiting};
use crate::conformance::in_version;
use crate::support::Driver;
use crate::too_old;

type Check = fn(&mut Kafka<'_>);

const SUITE: [Check; 6] =
    [finding, refused_joins, classic_rebalance, classic_static_member, stored_offsets, fetch_sessions];
const KIP_848_SUITE: [Check; 4] = [refused_heartbeats, hand_over, static_member, patterns];

#[test]
fn the_embedded_cluster_conforms() {
    let cluster = EmbeddedCluster::new(ClusterConfig::new().nodes(3)).unwrap().spawn().unwrap();
    let mut client = ConsumerNetworkClient::new(ClientConfig::new(cluster.bootstrap_servers())).unwrap();
    for check in SUITE.into_iter().chain(KIP_848_SUITE) {
        check(&mut Kafka { driver: &mut Driver::Waiting, client: &mut client });
    }
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn real_kafka_conforms() {
    SUITE.into_iter().for_each(waiting);
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn real_kafka_conforms_in_kip_848() {
    if !too_old::refuses_kip_848() {
        KIP_848_SUITE.into_iter().for_each(waiting);
    }
}

/// A new group, whose coordinator is ready.
struct Group {
    id: String,
    coordinator: Node,
}

impl Group {
    fn new(kafka: &mut Kafka<'_>) -> Self {
        let (id, node) = (unique("group"), kafka.any_node());
        kafka.eventually(|kafka| {
            let found = kafka.call(&node, FindCoordinatorRequest::default().key(&*id)).unwrap();
            found.error_code.into_result().ok()?;
            let group =
                Self { id: id.clone(), coordinator: Node::new(found.node_id, found.host, found.port as u16) };
            (!group.call(kafka, OffsetFetchRequest::default().group_id(&*id)).error_code.is_error())
                .then_some(group)
        })
    }

    fn call<R: Sendable>(&self, kafka: &mut Kafka<'_>, request: R) -> R::Response {
        kafka.call(&self.coordinator, request).unwrap()
    }

    fn join(&self, member: &str, protocols: &[&'static str]) -> JoinGroupRequest {
        let offer =
            |&name: &&'static str| JoinGroupProtocol::default().name(name).metadata(Bytes::from(name));
        JoinGroupRequest::default()
            .group_id(&*self.id)
            .member_id(member)
            .session_timeout_ms(30_000)
            .rebalance_timeout_ms(30_000)
            .protocol_type("test")
            .protocols(Vec::from_iter(protocols.iter().map(offer)))
    }

    fn new_member_id(&self, kafka: &mut Kafka<'_>) -> String {
        let response = self.call(kafka, self.join("", &["x", "y"]));
        assert_eq!((response.error_code, response.generation_id), (Code::MEMBER_ID_REQUIRED, -1));
        response.member_id
    }

    /// In these tests the first generation uses protocol `x`, and the second `y`.
    fn sync(&self, member: &str, generation: i32, shares: &[(&str, &'static str)]) -> SyncGroupRequest {
        let shares = shares
            .iter()
            .map(|&(id, share)| SyncGroupAssignment::default().member_id(id).assignment(Bytes::from(share)));
        let request = SyncGroupRequest::default().group_id(&*self.id).member_id(member);
        request
            .protocol_type("test")
            .protocol_name(if generation == 1 { "x" } else { "y" })
            .generation_id(generation)
            .assignments(Vec::from_iter(shares))
    }

    fn heartbeat(&self, member: &str, generation: i32) -> HeartbeatRequest {
        HeartbeatRequest::default().group_id(&*self.id).member_id(member).generation_id(generation)
    }

    fn commit(&self, topic: &Topic, given: OffsetCommitPartition) -> OffsetCommitRequest {
        let topic =
            OffsetCommitTopic::default().name(&*topic.name).topic_id(topic.id).partitions(vec![given]);
        OffsetCommitRequest::default().group_id(&*self.id).topics(vec![topic])
    }

    fn commit_as(
        &self,
        kafka: &mut Kafka<'_>,
        topic: &Topic,
        partition: i32,
        member: &str,
        epoch: i32,
    ) -> Code {
        let request = self.commit(topic, OffsetCommitPartition::default().partition_index(partition));
        code_of(self.call(kafka, request.member_id(member).generation_id_or_member_epoch(epoch)))
    }

    /// A KIP-848 heartbeat that changes nothing.
    fn beat(&self, member: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest::default().group_id(&*self.id).member_id(member).member_epoch(epoch)
    }

    fn full_beat(
        &self,
        member: &str,
        epoch: i32,
        topic: &Topic,
        owned: &[i32],
    ) -> ConsumerGroupHeartbeatRequest {
        let owned = TopicIdPartitions::default().topic_id(topic.id).partitions(owned.to_vec());
        self.beat(member, epoch)
            .rebalance_timeout_ms(30_000)
            .subscribed_topic_names(vec![topic.name.clone()])
            .topic_partitions(Vec::from_iter(Some(owned).filter(|owned| !owned.partitions.is_empty())))
    }

    /// Repeats a full heartbeat until it is assigned `count` partitions, since Kafka may assign later.
    /// Gives the epoch and the partitions.
    #[track_caller]
    fn await_share(
        &self,
        kafka: &mut Kafka<'_>,
        mut request: ConsumerGroupHeartbeatRequest,
        count: usize,
    ) -> (i32, Vec<i32>) {
        kafka.eventually(|kafka| {
            let response = self.call(kafka, request.clone());
            assert_eq!(response.error_code, Code::NONE, "{response:?}");
            request.member_epoch = response.member_epoch;
            let topics = response.assignment.unwrap().topic_partitions;
            let mut share = Vec::from_iter(topics.into_iter().flat_map(|topic| topic.partitions));
            share.sort_unstable();
            (share.len() == count).then_some((response.member_epoch, share))
        })
    }
}

fn code_of(response: OffsetCommitResponse) -> Code {
    response.topics[0].partitions[0].error_code
}

/// A topic that the group's coordinator has heard of.
fn known_topic(kafka: &mut Kafka<'_>, group: &Group, partitions: i32) -> Topic {
    let topic = kafka.create_topic("grouped", partitions);
    let wanted = MetadataRequestTopic::default().name(&*topic.name);
    let request = MetadataRequest::default().allow_auto_topic_creation(false).topics(vec![wanted]);
    kafka.eventually(|kafka| group.call(kafka, request.clone()).topics[0].error_code.into_result().ok());
    topic
}

fn versions_of<R: Request>(kafka: &mut Kafka<'_>, group: &Group) -> RangeInclusive<i16> {
    let offered =
        kafka.client.network_client().api_versions(&group.coordinator).unwrap().range(R::KEY).unwrap();
    R::VERSIONS.min..=R::VERSIONS.max.min(offered.max)
}

fn finding(kafka: &mut Kafka<'_>) {
    let group = Group::new(kafka);
    for version in versions_of::<FindCoordinatorRequest>(kafka, &group) {
        let request = FindCoordinatorRequest::default();
        let found = if version < 4 {
            group.call(kafka, in_version(version, request.key(&*group.id))).node_id
        } else {
            group
                .call(kafka, in_version(version, request.coordinator_keys(vec![group.id.clone()])))
                .coordinators[0]
                .node_id
        };
        assert_eq!(found, group.coordinator.id(), "version {version}");
    }
    let nodes = kafka.client.metadata().cluster().nodes();
    let other = nodes.iter().find(|node| node.id() != group.coordinator.id()).unwrap().clone();
    assert_eq!(kafka.call(&other, group.join("", &["x"])).unwrap().error_code, Code::NOT_COORDINATOR);
    assert_eq!(kafka.call(&other, group.heartbeat("a", 1)).unwrap().error_code, Code::NOT_COORDINATOR);
    let wanted = OffsetFetchTopic::default().name("any").partition_indexes(vec![0]);
    let request = OffsetFetchRequest::default().group_id(&*group.id).topics(vec![wanted]);
    // Kafka 3.9 leaves the partitions out of this answer, and so the error too.
    if kafka.is_before(3, 0) || !kafka.is_before(4, 0) {
        let old = kafka.call(&other, in_version(1, request.clone())).unwrap();
        assert_eq!(old.topics[0].partitions[0].error_code, Code::NOT_COORDINATOR);
    }
    assert_eq!(kafka.call(&other, request).unwrap().error_code, Code::NOT_COORDINATOR);
}

fn refused_joins(kafka: &mut Kafka<'_>) {
    let group = Group::new(kafka);
    for (request, code) in [
        (group.join("", &["x"]).group_id(""), Code::INVALID_GROUP_ID),
        (group.join("", &["x"]).session_timeout_ms(999), Code::INVALID_SESSION_TIMEOUT),
        (group.join("stranger", &["x"]), Code::UNKNOWN_MEMBER_ID),
        (group.join("", &[]), Code::INCONSISTENT_GROUP_PROTOCOL),
    ] {
        assert_eq!(group.call(kafka, request.clone()).error_code, code, "{request:?}");
    }
    assert_eq!(group.call(kafka, group.heartbeat("a", 1)).error_code, Code::UNKNOWN_MEMBER_ID);
    assert_eq!(group.call(kafka, group.sync("a", 1, &[])).error_code, Code::UNKNOWN_MEMBER_ID);
    assert_eq!(group.call(kafka, in_version(3, group.join("", &["x"]))).generation_id, 1);
    for request in [group.join("", &["y"]), group.join("", &["x"]).protocol_type("other")] {
        assert_eq!(group.call(kafka, request).error_code, Code::INCONSISTENT_GROUP_PROTOCOL);
    }
}

fn classic_rebalance(kafka: &mut Kafka<'_>) {
    let group = Group::new(kafka);
    let (topic, a) = (known_topic(kafka, &group, 1), group.new_member_id(kafka));
    let joined = group.call(kafka, group.join(&a, &["x", "y"]));
    assert_eq!((joined.generation_id, &joined.leader, joined.protocol_name.as_deref()), (1, &a, Some("x")));
    assert_eq!(group.commit_as(kafka, &topic, 0, &a, 1), Code::REBALANCE_IN_PROGRESS);
    assert_eq!(group.call(kafka, group.heartbeat(&a, 1)).error_code, Code::NONE);
    assert_eq!(group.call(kafka, group.sync(&a, 2, &[])).error_code, Code::ILLEGAL_GENERATION);
    let mistaken = group.sync(&a, 1, &[]).protocol_name("y");
    assert_eq!(group.call(kafka, mistaken).error_code, Code::INCONSISTENT_GROUP_PROTOCOL);
    assert_eq!(group.call(kafka, group.sync(&a, 1, &[(&a, "all")])).assignment, "all");
    for (member, generation, code) in [
        (&*a, 1, Code::NONE),
        (&a, 2, Code::ILLEGAL_GENERATION),
        ("b", 1, Code::UNKNOWN_MEMBER_ID),
        ("", -1, Code::UNKNOWN_MEMBER_ID),
    ] {
        assert_eq!(group.commit_as(kafka, &topic, 0, member, generation), code, "{member} {generation}");
    }

    let (b, lane) = (group.new_member_id(kafka), group.coordinator.lane(Lane::COORDINATOR));
    let mut waiting = kafka.client.send(&lane, group.join(&b, &["y"]));
    kafka.eventually(|kafka| {
        (group.call(kafka, group.heartbeat(&a, 1)).error_code == Code::REBALANCE_IN_PROGRESS).then_some(())
    });
    assert_eq!(group.commit_as(kafka, &topic, 0, &a, 1), Code::NONE);
    assert_eq!(group.call(kafka, group.sync(&a, 1, &[])).error_code, Code::REBALANCE_IN_PROGRESS);
    let leading = group.call(kafka, group.join(&a, &["x", "y"]));
    assert_eq!(Vec::from_iter(leading.members.iter().map(|member| &member.metadata)), ["y", "y"]);
    let following = kafka.driver.until(kafka.client, |_| waiting.take()).unwrap();
    assert_eq!((following.generation_id, &following.leader, following.members.len()), (2, &a, 0));
    let mut waiting = kafka.client.send(&lane, group.sync(&b, 2, &[]));
    assert_eq!(group.call(kafka, group.sync(&a, 2, &[(&b, "all")])).assignment, "");
    assert_eq!(kafka.driver.until(kafka.client, |_| waiting.take()).unwrap().assignment, "all");
    assert_eq!(group.call(kafka, group.join(&b, &["y"])).generation_id, 2);

    let leave = LeaveGroupRequest::default().group_id(&*group.id);
    assert_eq!(group.call(kafka, leave.clone().member_id(&*a)).error_code, Code::NONE);
    assert_eq!(group.call(kafka, leave.clone().member_id(&*a)).error_code, Code::UNKNOWN_MEMBER_ID);
    assert_eq!(group.call(kafka, group.heartbeat(&b, 2)).error_code, Code::REBALANCE_IN_PROGRESS);
    let left = group
        .call(kafka, leave.members([&a, &b].map(|id| LeavingMember::default().member_id(&**id)).to_vec()));
    assert_eq!(
        Vec::from_iter(left.members.iter().map(|member| member.error_code)),
        [Code::UNKNOWN_MEMBER_ID, Code::NONE]
    );
    assert_eq!(group.commit_as(kafka, &topic, 0, "", -1), Code::NONE);
    assert_eq!(group.call(kafka, in_version(0, group.join("", &["z"]))).generation_id, 4);
}

fn classic_static_member(kafka: &mut Kafka<'_>) {
    let group = Group::new(kafka);
    let join = group.join("", &["x"]).group_instance_id("one");
    let first = group.call(kafka, join.clone()).member_id;
    group.call(kafka, group.sync(&first, 1, &[(&first, "all")]));
    let second = group.call(kafka, join.clone());
    // Before KIP-814, a leader that returns is kept from assigning by being told that its old id leads.
    let expected =
        if kafka.is_before(3, 2) { (1, false, &first, 0) } else { (1, true, &second.member_id, 1) };
    assert_eq!(
        (second.generation_id, second.skip_assignment, &second.leader, second.members.len()),
        expected
    );
    let before_kip_814 = kafka.newest_version(ApiKey::JOIN_GROUP).min(8);
    let third = group.call(kafka, in_version(before_kip_814, join.clone()));
    assert_eq!((third.generation_id, &third.leader, third.members.len()), (1, &second.member_id, 0));
    assert_eq!(group.call(kafka, group.sync(&third.member_id, 1, &[])).assignment, "all");
    let fenced = group.heartbeat(&first, 1).group_instance_id("one");
    assert_eq!(group.call(kafka, fenced.clone()).error_code, Code::FENCED_INSTANCE_ID);
    assert_eq!(group.call(kafka, join.member_id(&*first)).error_code, Code::FENCED_INSTANCE_ID);
    let leaving = vec![LeavingMember::default().group_instance_id("one")];
    let left = group.call(kafka, LeaveGroupRequest::default().group_id(&*group.id).members(leaving));
    assert_eq!(left.members[0].error_code, Code::NONE);
    assert_eq!(group.call(kafka, fenced).error_code, Code::UNKNOWN_MEMBER_ID);
}

/// The results for partitions 0 and 1, or else for all that have an offset.
fn committed(
    kafka: &mut Kafka<'_>,
    group: &Group,
    version: i16,
    topic: Option<&Topic>,
) -> Vec<OffsetFetchPartitionResponse> {
    let request = OffsetFetchRequest::default();
    if version < 8 {
        let topics = topic
            .map(|topic| vec![OffsetFetchTopic::default().name(&*topic.name).partition_indexes(vec![0, 1])]);
        let response = group.call(kafka, in_version(version, request.group_id(&*group.id).topics(topics)));
        return response.topics.into_iter().flat_map(|topic| topic.partitions).collect();
    }
    let topics = topic.map(|topic| {
        vec![
            OffsetFetchGroupTopic::default()
                .name(&*topic.name)
                .topic_id(topic.id)
                .partition_indexes(vec![0, 1]),
        ]
    });
    let request = request.groups(vec![OffsetFetchGroup::default().group_id(&*group.id).topics(topics)]);
    let topics = group.call(kafka, in_version(version, request)).groups.remove(0).topics;
    topics.into_iter().flat_map(|topic| topic.partitions).collect()
}

fn stored_offsets(kafka: &mut Kafka<'_>) {
    let group = Group::new(kafka);
    let (topic, at) = (known_topic(kafka, &group, 2), OffsetCommitPartition::default());
    let not_found = if kafka.is_before(4, 0) { Code::ILLEGAL_GENERATION } else { Code::GROUP_ID_NOT_FOUND };
    let version_9_or_newest = kafka.newest_version(ApiKey::OFFSET_COMMIT).min(9);
    for (version, code) in [(8, Code::ILLEGAL_GENERATION), (version_9_or_newest, not_found)] {
        let request = group.commit(&topic, at.clone()).generation_id_or_member_epoch(1);
        assert_eq!(code_of(group.call(kafka, in_version(version, request))), code);
    }
    for version in versions_of::<OffsetCommitRequest>(kafka, &group) {
        let given = at
            .clone()
            .committed_offset(i64::from(version))
            .committed_leader_epoch(0)
            .committed_metadata("note");
        assert_eq!(code_of(group.call(kafka, in_version(version, group.commit(&topic, given)))), Code::NONE);
        assert_eq!(committed(kafka, &group, 7, None)[0].committed_offset, i64::from(version));
    }
    for version in versions_of::<OffsetFetchRequest>(kafka, &group) {
        let found = committed(kafka, &group, version, Some(&topic));
        let found = found.iter().map(|one| {
            (one.committed_offset > 0, one.committed_leader_epoch, one.metadata.as_deref(), one.error_code)
        });
        let epoch = if version >= 5 { 0 } else { -1 };
        assert_eq!(
            Vec::from_iter(found),
            [(true, epoch, Some("note"), Code::NONE), (false, -1, Some(""), Code::NONE)],
            "version {version}"
        );
    }
    for (given, code) in [
        (at.clone().partition_index(2), Code::UNKNOWN_TOPIC_OR_PARTITION),
        (at.clone().committed_metadata("x".repeat(4097)), Code::OFFSET_METADATA_TOO_LARGE),
        (at.clone().committed_metadata(None::<String>), Code::NONE),
    ] {
        assert_eq!(code_of(group.call(kafka, group.commit(&topic, given))), code);
    }
    let version = kafka.newest_version(ApiKey::OFFSET_FETCH).min(8);
    assert_eq!(committed(kafka, &group, version, None)[0].metadata.as_deref(), Some(""));
    let controller = kafka.controller();
    let delete = DeleteTopicsRequest::default().timeout_ms(30_000).topic_names(vec![topic.name]);
    kafka.call(&controller, delete).unwrap();
    kafka.eventually(|kafka| committed(kafka, &group, version, None).is_empty().then_some(()));
}

fn fetch_sessions(kafka: &mut Kafka<'_>) {
    let topic = kafka.create_topic("session", 6);
    let leader = kafka.leader(&topic, 0);
    let other = (1..6).find(|&partition| kafka.leader(&topic, partition) == leader).unwrap();
    let mut both = topic.fetch(0, 0).max_wait_ms(0).session_epoch(0);
    both.topics.extend(topic.fetch(other, 0).topics);
    let id = kafka.call(&leader, both.clone()).unwrap().session_id;
    assert_ne!(id, 0);
    let next = |epoch: i32| FetchRequest::default().max_bytes(1).session_id(id).session_epoch(epoch);
    // The session's id, and each partition with whether it has data.
    let news = |kafka: &mut Kafka<'_>, request: FetchRequest| {
        let response = kafka.call(&leader, request).unwrap();
        let results = response.responses.iter().flat_map(|topic| &topic.partitions);
        let results = results.map(|result| {
            (result.partition_index, result.records.as_ref().is_some_and(|bytes| !bytes.is_empty()))
        });
        response.error_code.into_result().map(|()| (response.session_id, Vec::from_iter(results)))
    };
    assert_eq!(news(kafka, next(1)), Ok((id, vec![])));
    assert_eq!(news(kafka, next(1)), Err(Code::INVALID_FETCH_SESSION_EPOCH));
    // Before Kafka 3.1 every session goes by names, so there is no other kind to mix it up with.
    if !kafka.is_before(3, 1) {
        let by_name = kafka.call(&leader, in_version(12, next(2))).unwrap();
        assert_eq!(by_name.error_code, Code::FETCH_SESSION_TOPIC_ID_ERROR);
    }
    [0, other].into_iter().for_each(|partition| kafka.append(&topic, partition, one_record(b"a")));
    assert_eq!(news(kafka, next(2)), Ok((id, vec![(0, true), (other, false)])));
    // Kafka 2.8 sends every partition that it has answered for to the back, even one that got no records.
    let served_next = if kafka.is_before(3, 0) { 0 } else { other };
    assert_eq!(news(kafka, next(3)), Ok((id, vec![(served_next, true)])));
    assert_eq!(news(kafka, next(4).topics(topic.fetch(0, 1).topics)), Ok((id, vec![(other, true)])));
    let forget = |partition| {
        vec![ForgottenTopic::default().topic(&*topic.name).topic_id(topic.id).partitions(vec![partition])]
    };
    assert_eq!(news(kafka, next(5).forgotten_topics_data(forget(other))), Ok((id, vec![])));
    assert_eq!(news(kafka, next(6).forgotten_topics_data(forget(0))), Ok((0, vec![])));
    assert_eq!(news(kafka, next(7)), Err(Code::FETCH_SESSION_ID_NOT_FOUND));

    let id = kafka.call(&leader, both).unwrap().session_id;
    assert_eq!(news(kafka, next(-1).session_id(id)), Ok((0, vec![])));
    assert_eq!(news(kafka, next(1).session_id(id)), Err(Code::FETCH_SESSION_ID_NOT_FOUND));
}

fn refused_heartbeats(kafka: &mut Kafka<'_>) {
    let (group, topic) = (Group::new(kafka), Topic { name: unique("missing"), id: Uuid([9; 16]) });
    let join = group.full_beat("a", 0, &topic, &[]);
    for (request, code) in [
        (group.beat("a", 0), Code::INVALID_REQUEST),
        (group.beat("a", -2), Code::INVALID_REQUEST),
        (group.beat("a", -3), Code::INVALID_REQUEST),
        (group.full_beat("a", 0, &topic, &[0]), Code::INVALID_REQUEST),
        (join.clone().member_id(""), Code::INVALID_REQUEST),
        (join.clone().instance_id(""), Code::INVALID_REQUEST),
        (join.clone().server_assignor("other"), Code::UNSUPPORTED_ASSIGNOR),
        (group.beat("a", 1), Code::GROUP_ID_NOT_FOUND),
        (group.beat("a", -1), Code::GROUP_ID_NOT_FOUND),
        (join.clone().subscribed_topic_regex("a)(b"), Code::INVALID_REGULAR_EXPRESSION),
        (join.clone(), Code::NONE),
        (group.beat("b", 1), Code::UNKNOWN_MEMBER_ID),
        (group.beat("a", 99), Code::FENCED_MEMBER_EPOCH),
    ] {
        assert_eq!(group.call(kafka, request.clone()).error_code, code, "{request:?}");
    }
    assert_ne!(group.call(kafka, in_version(0, join.member_id(""))).member_id.unwrap(), "");
    assert_eq!(group.call(kafka, group.join("", &["x"])).error_code, Code::INCONSISTENT_GROUP_PROTOCOL);

    let classic = Group::new(kafka);
    classic.call(kafka, in_version(3, classic.join("", &["x"])));
    assert_eq!(
        classic.call(kafka, classic.full_beat("a", 0, &topic, &[])).error_code,
        Code::GROUP_ID_NOT_FOUND
    );
}

fn hand_over(kafka: &mut Kafka<'_>) {
    let group = Group::new(kafka);
    let topic = known_topic(kafka, &group, 2);
    let (first, all) = group.await_share(kafka, group.full_beat("a", 0, &topic, &[]), 2);
    assert_eq!(group.call(kafka, group.beat("a", first)).assignment, None);
    let (b_epoch, _) = group.await_share(kafka, group.full_beat("b", 0, &topic, &[]), 0);
    let (epoch, kept) = group.await_share(kafka, group.full_beat("a", first, &topic, &all), 1);
    let (kept, given) = (kept[0], 1 - kept[0]);
    assert_eq!(epoch, first);
    assert_eq!(group.commit_as(kafka, &topic, given, "a", first), Code::NONE);
    let (b_epoch, _) = group.await_share(kafka, group.full_beat("b", b_epoch, &topic, &[]), 0);

    let release = group.full_beat("a", first, &topic, &[kept]);
    let second = group.call(kafka, release.clone()).member_epoch;
    assert!(second > first);
    assert_eq!(group.await_share(kafka, release, 1), (second, vec![kept]), "as after a lost response");
    assert_eq!(
        group.await_share(kafka, group.full_beat("b", b_epoch, &topic, &[]), 1),
        (second, vec![given])
    );
    for (partition, member, epoch, code) in [
        (kept, "a", second, Code::NONE),
        (kept, "a", first, Code::NONE),
        (given, "a", first, Code::STALE_MEMBER_EPOCH),
        (kept, "a", second + 1, Code::STALE_MEMBER_EPOCH),
        (kept, "c", second, Code::UNKNOWN_MEMBER_ID),
        (kept, "", -1, Code::UNKNOWN_MEMBER_ID),
    ] {
        assert_eq!(group.commit_as(kafka, &topic, partition, member, epoch), code, "{member} {epoch}");
    }
    for (member, epoch, code) in [
        ("a", second, Code::NONE),
        ("a", first, Code::STALE_MEMBER_EPOCH),
        ("c", second, Code::UNKNOWN_MEMBER_ID),
    ] {
        let wanted = OffsetFetchGroup::default().group_id(&*group.id).member_id(member).member_epoch(epoch);
        assert_eq!(
            group.call(kafka, OffsetFetchRequest::default().groups(vec![wanted])).groups[0].error_code,
            code
        );
    }
    for stale in [group.beat("a", first), group.full_beat("a", first, &topic, &all)] {
        assert_eq!(group.call(kafka, stale).error_code, Code::FENCED_MEMBER_EPOCH);
    }
    assert_eq!(group.await_share(kafka, group.full_beat("a", 0, &topic, &[]), 1), (second, vec![kept]));
    assert_eq!(group.call(kafka, group.beat("a", -1)).member_epoch, -1);
    group.await_share(kafka, group.full_beat("b", second, &topic, &[given]), 2);
}

fn static_member(kafka: &mut Kafka<'_>) {
    let group = Group::new(kafka);
    let topic = known_topic(kafka, &group, 2);
    let join = |member| group.full_beat(member, 0, &topic, &[]).instance_id("one");
    let (epoch, all) = group.await_share(kafka, join("a"), 2);
    for (request, code) in [
        (join("b"), Code::UNRELEASED_INSTANCE_ID),
        (join("a"), Code::UNRELEASED_INSTANCE_ID),
        (group.beat("b", epoch).instance_id("one"), Code::FENCED_INSTANCE_ID),
        (group.beat("a", epoch).instance_id("two"), Code::UNKNOWN_MEMBER_ID),
    ] {
        assert_eq!(group.call(kafka, request.clone()).error_code, code, "{request:?}");
    }
    assert_eq!(group.call(kafka, group.beat("a", -2).instance_id("one")).member_epoch, -2);
    assert_eq!(group.await_share(kafka, join("b"), 2), (epoch, all));
}

fn patterns(kafka: &mut Kafka<'_>) {
    let group = Group::new(kafka);
    let (whole, part) = (known_topic(kafka, &group, 2), known_topic(kafka, &group, 1));
    let pattern = format!("{}|{}", whole.name.replace("grouped", "g.*d"), &part.name[1..]);
    let request = group.full_beat("a", 0, &whole, &[]).subscribed_topic_names(Vec::new());
    let (epoch, _) = group.await_share(kafka, request.clone().subscribed_topic_regex(pattern), 2);
    group.await_share(kafka, request.member_epoch(epoch).subscribed_topic_regex(""), 0);
}

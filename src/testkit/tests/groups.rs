//! What only a virtual clock and the cluster's controls can show of groups and fetch sessions. The answers that
//! real Kafka can confirm are in `tests/live/group_conformance.rs`.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::*;
use crate::client::{ConsumerNetworkClient, Lane, Node, RequestError, RequestFuture, Sendable};
use crate::common::{NodeId, Uuid};
use crate::protocol::messages::*;
use crate::protocol::{ApiKey, ErrorCode as Code};
use crate::testkit::sim::Conditions;

type Share = Vec<(Uuid, i32)>;

struct Rig {
    sim: Sim,
    cluster: Arc<Mutex<EmbeddedCluster>>,
    client: ConsumerNetworkClient,
    lanes: u32,
}

fn rig() -> Rig {
    let sim = Sim::new(1, Conditions::PERFECT);
    let config = client_config().request_timeout(100 * SECOND);
    let client = NetworkClient::on_host(sim.host(), config).unwrap();
    Rig {
        cluster: start_cluster(&sim, ClusterConfig::new()),
        client: ConsumerNetworkClient::wrap(client),
        sim,
        lanes: 0,
    }
}

fn node(id: NodeId) -> Node {
    Node::new(id, "127.0.0.1", 9000 + id.0 as u16)
}

/// With a session of 10 s and a rebalance timeout of 20 s.
fn join(member: &str, protocols: &[&str]) -> JoinGroupRequest {
    let protocols = protocols.iter().map(|&name| JoinGroupProtocol::default().name(name));
    let request = JoinGroupRequest::default().group_id("g").member_id(member).protocol_type("consumer");
    request.session_timeout_ms(10_000).rebalance_timeout_ms(20_000).protocols(Vec::from_iter(protocols))
}

fn sync(member: &str, generation: i32) -> SyncGroupRequest {
    SyncGroupRequest::default().group_id("g").member_id(member).generation_id(generation)
}

fn commit(offset: i64) -> OffsetCommitRequest {
    let partitions = vec![OffsetCommitPartition::default().committed_offset(offset)];
    OffsetCommitRequest::default()
        .group_id("g")
        .topics(vec![OffsetCommitTopic::default().name("t").partitions(partitions)])
}

/// A full KIP-848 heartbeat, with a rebalance timeout of 20 s.
fn beat(member: &str, epoch: i32, pattern: &str, owned: &Share) -> ConsumerGroupHeartbeatRequest {
    let owned =
        owned.iter().map(|&(id, index)| TopicIdPartitions::default().topic_id(id).partitions(vec![index]));
    let request =
        ConsumerGroupHeartbeatRequest::default().group_id("g").member_id(member).member_epoch(epoch);
    request
        .rebalance_timeout_ms(20_000)
        .subscribed_topic_regex(pattern)
        .topic_partitions(Vec::from_iter(owned))
}

fn open_session() -> FetchRequest {
    let from = FetchPartition::default().partition_max_bytes(1000);
    FetchRequest::default()
        .session_epoch(0)
        .topics(vec![FetchTopic::default().topic("t").partitions(vec![from])])
}

impl Rig {
    fn coordinator(&self) -> NodeId {
        lock(&self.cluster).coordinator("g").unwrap()
    }

    fn call_on<R: Sendable>(&mut self, to: NodeId, request: R) -> Result<R::Response, RequestError> {
        let future = self.client.send(node(to), request);
        self.finish(future)
    }

    fn call<R: Sendable>(&mut self, request: R) -> R::Response {
        self.call_on(self.coordinator(), request).unwrap()
    }

    /// Sends on a connection of its own, and sees that the answer does not come at once.
    fn park<R: Sendable>(&mut self, to: NodeId, request: R) -> RequestFuture<R::Response> {
        self.lanes += 1;
        let mut future = self.client.send(node(to).lane(Lane(self.lanes)), request);
        assert!(self.client.poll_until(&mut future, SECOND / 1000).is_err());
        future
    }

    fn finish<T>(&mut self, mut future: RequestFuture<T>) -> Result<T, RequestError> {
        self.client.poll_until(&mut future, 100 * SECOND).unwrap()
    }

    fn new_member_id(&mut self) -> String {
        self.call(join("", &["x", "y"])).member_id
    }

    /// The only member of generation 1.
    fn first_member(&mut self) -> String {
        let id = self.new_member_id();
        self.call(join(&id, &["x", "y"]));
        assert_eq!(self.call(sync(&id, 1)).error_code, Code::NONE);
        id
    }

    fn park_new_member(&mut self, protocols: &[&str]) -> RequestFuture<JoinGroupResponse> {
        let id = self.new_member_id();
        self.park(self.coordinator(), join(&id, protocols))
    }

    fn heartbeat_after(&mut self, seconds: u32, member: &str, generation: i32) -> Code {
        self.sim.sleep(seconds * SECOND);
        self.call(HeartbeatRequest::default().group_id("g").member_id(member).generation_id(generation))
            .error_code
    }

    fn share(&mut self, request: ConsumerGroupHeartbeatRequest) -> Result<(i32, Share), Code> {
        let response = self.call(request);
        response.error_code.into_result()?;
        let topics = response.assignment.unwrap().topic_partitions;
        let share =
            topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic_id, index)));
        Ok((response.member_epoch, share.collect()))
    }

    fn delete_topic(&mut self, name: &str) {
        self.call(DeleteTopicsRequest::default().topic_names(vec![name.to_owned()]));
    }
}

#[test]
fn a_silent_classic_member_expires_and_leaves_no_timer() {
    let mut rig = rig();
    let a = rig.first_member();
    assert_eq!(
        [9, 9, 10].map(|seconds| rig.heartbeat_after(seconds, &a, 1)),
        [Code::NONE, Code::NONE, Code::UNKNOWN_MEMBER_ID]
    );
    let now = rig.sim.now();
    assert!(lock(&rig.cluster).next_deadline().is_none_or(|deadline| deadline > now + 500 * SECOND));
}

#[test]
fn a_rebalance_waits_for_a_live_member_until_its_timeout() {
    let mut rig = rig();
    let (a, started) = (rig.first_member(), rig.sim.now());
    let waiting = rig.park_new_member(&["x"]);
    assert_eq!([8, 8].map(|seconds| rig.heartbeat_after(seconds, &a, 1)), [Code::REBALANCE_IN_PROGRESS; 2]);
    let joined = rig.finish(waiting).unwrap();
    assert_eq!((rig.sim.now() - started, joined.generation_id, joined.members.len()), (20 * SECOND, 2, 1));
    assert_eq!(rig.heartbeat_after(0, &a, 1), Code::UNKNOWN_MEMBER_ID);
}

#[test]
fn the_majority_chooses_the_protocol_and_a_leader_that_never_syncs_is_dropped() {
    let mut rig = rig();
    let a = rig.first_member();
    let (waiting, _other) = (rig.park_new_member(&["z", "y", "x"]), rig.park_new_member(&["y", "x"]));
    assert_eq!(rig.call(join(&a, &["x", "y"])).protocol_name.unwrap(), "y");
    let b = rig.finish(waiting).unwrap().member_id;
    let waiting = rig.park(rig.coordinator(), sync(&b, 2));
    assert_eq!(rig.heartbeat_after(8, &a, 2), Code::NONE);
    assert_eq!(rig.finish(waiting).unwrap().error_code, Code::REBALANCE_IN_PROGRESS);

    let c = rig.call(join(&b, &["x"]));
    assert_eq!((c.generation_id, &c.leader), (3, &b));
    assert_eq!(
        [8, 8, 8].map(|seconds| rig.heartbeat_after(seconds, &b, 3)),
        [Code::NONE, Code::NONE, Code::UNKNOWN_MEMBER_ID]
    );
}

#[test]
fn a_static_member_outlasts_a_rebalance_but_not_its_session() {
    let mut rig = rig();
    let id = rig.call(join("", &["x"]).group_instance_id("one").session_timeout_ms(30_000)).member_id;
    rig.call(sync(&id, 1));
    let waiting = rig.park_new_member(&["x"]);
    let joined = rig.finish(waiting).unwrap();
    assert_eq!((&joined.leader, joined.members.len()), (&joined.member_id, 2));
    rig.sim.sleep(31 * SECOND);
    assert_eq!(rig.heartbeat_after(0, &id, 2), Code::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_group_moves_with_its_members_and_offsets_and_comes_back() {
    let mut rig = rig();
    let (a, home) = (rig.first_member(), rig.coordinator());
    rig.call(commit(7).member_id(&*a).generation_id_or_member_epoch(1));
    rig.sim.sleep(9 * SECOND);
    lock(&rig.cluster).stop_node(home).unwrap();
    let stand_in = rig.coordinator();
    assert_eq!(rig.call(FindCoordinatorRequest::default().key("g")).node_id, stand_in);
    assert_eq!(rig.heartbeat_after(9, &a, 1), Code::NONE);
    assert_eq!(lock(&rig.cluster).committed_offset("g", "t", 0), Some(7));

    let waiting = rig.park_new_member(&["x"]);
    lock(&rig.cluster).start_node(home).unwrap();
    assert_eq!(rig.finish(waiting).unwrap().error_code, Code::NOT_COORDINATOR);
    assert_eq!(rig.call(join(&a, &["x"])).generation_id, 2);

    (0..3).for_each(|id| lock(&rig.cluster).stop_node(NodeId(id)).unwrap());
    assert_eq!(lock(&rig.cluster).coordinator("g"), None);
    rig.sim.sleep(60 * SECOND);
    lock(&rig.cluster).start_node(NodeId(0)).unwrap();
    _ = rig.client.poll(Some(SECOND));
    assert_eq!(rig.heartbeat_after(5, &a, 2), Code::NONE);
}

#[test]
fn faults_hit_groups_offsets_and_sessions() {
    let (mut rig, loading) = (rig(), Code::COORDINATOR_LOAD_IN_PROGRESS);
    let cluster = Arc::clone(&rig.cluster);
    let inject = |api, effect| lock(&cluster).inject(Fault::new(api, effect));
    let mut fails = |api, call: fn(&mut Rig) -> Code| {
        inject(api, Effect::Error(loading));
        assert_eq!(call(&mut rig), loading, "{api}");
    };
    fails(ApiKey::FIND_COORDINATOR, |rig| rig.call(FindCoordinatorRequest::default().key("g")).error_code);
    fails(ApiKey::JOIN_GROUP, |rig| rig.call(join("", &["x"])).error_code);
    fails(ApiKey::SYNC_GROUP, |rig| rig.call(sync("a", 1)).error_code);
    fails(ApiKey::HEARTBEAT, |rig| rig.heartbeat_after(0, "a", 1));
    fails(ApiKey::LEAVE_GROUP, |rig| rig.call(LeaveGroupRequest::default().group_id("g")).error_code);
    fails(ApiKey::CONSUMER_GROUP_HEARTBEAT, |rig| rig.call(beat("a", 0, "t", &vec![])).error_code);
    fails(ApiKey::OFFSET_COMMIT, |rig| rig.call(commit(1)).topics[0].partitions[0].error_code);
    fails(ApiKey::OFFSET_FETCH, |rig| rig.call(OffsetFetchRequest::default().group_id("g")).error_code);
    assert_eq!(lock(&cluster).committed_offset("g", "t", 0), None);

    inject(ApiKey::FETCH, Effect::Error(Code::INVALID_FETCH_SESSION_EPOCH));
    assert_eq!(rig.call(open_session()).error_code, Code::INVALID_FETCH_SESSION_EPOCH);

    let (id, started) = (rig.new_member_id(), rig.sim.now());
    inject(ApiKey::JOIN_GROUP, Effect::Delay(SECOND));
    assert_eq!((rig.call(join(&id, &["x"])).generation_id, rig.sim.now() - started), (1, SECOND));
    inject(ApiKey::SYNC_GROUP, Effect::DropResponse);
    let given = SyncGroupAssignment::default().member_id(&*id).assignment(Bytes::from("all"));
    assert!(rig.call_on(rig.coordinator(), sync(&id, 1).assignments(vec![given])).is_err());
    assert_eq!(rig.call(sync(&id, 1)).assignment, "all");
}

#[test]
fn kip_848_fences_a_member_that_is_silent_or_does_not_revoke() {
    let (mut rig, none) = (rig(), Share::new());
    let (first, all) = rig.share(beat("a", 0, "t", &none)).unwrap();
    let (second, _) = rig.share(beat("b", 0, "t", &none)).unwrap();
    for _ in 0..2 {
        assert_eq!(
            rig.share(beat("a", first, "t", &all)).map(|(epoch, kept)| (epoch, kept.len())),
            Ok((first, 2))
        );
        assert_eq!(rig.share(beat("b", second, "t", &none)), Ok((second, vec![])));
        rig.sim.sleep(10 * SECOND);
    }
    assert_eq!(rig.share(beat("a", first, "t", &all)), Err(Code::UNKNOWN_MEMBER_ID));
    let (third, share) = rig.share(beat("b", second, "t", &none)).unwrap();
    assert_eq!(share, all);
    rig.sim.sleep(44 * SECOND);
    let home = rig.coordinator();
    lock(&rig.cluster).stop_node(home).unwrap();
    rig.sim.sleep(44 * SECOND);
    assert!(rig.share(beat("b", third, "t", &all)).is_ok());
    rig.sim.sleep(45 * SECOND);
    assert_eq!(rig.share(beat("b", third, "t", &all)), Err(Code::UNKNOWN_MEMBER_ID));
    assert_eq!(rig.call(join("", &["x"])).error_code, Code::MEMBER_ID_REQUIRED);
}

#[test]
fn kip_848_keeps_a_static_members_partitions_for_one_session() {
    let (mut rig, none) = (rig(), Share::new());
    rig.share(beat("a", 0, "t", &none).instance_id("one")).unwrap();
    rig.call(beat("a", -2, "t", &none).instance_id("one"));
    rig.sim.sleep(44 * SECOND);
    let (epoch, share) = rig.share(beat("b", 0, "t", &none)).unwrap();
    rig.sim.sleep(SECOND);
    assert_eq!((share.len(), rig.share(beat("b", epoch, "t", &none)).unwrap().1.len()), (0, 3));
}

#[test]
fn kip_848_follows_topics_and_offsets_end_with_theirs() {
    let (mut rig, none) = (rig(), Share::new());
    rig.call(commit(7));
    let (epoch, old) = rig.share(beat("a", 0, "t.?", &none)).unwrap();
    lock(&rig.cluster).create_topic("other", 1).unwrap();
    assert_eq!(rig.share(beat("a", epoch, "t.?", &old)), Ok((epoch, old.clone())));
    rig.delete_topic("t");
    ["t", "t2"].into_iter().for_each(|name| lock(&rig.cluster).create_topic(name, 1).unwrap());
    assert_eq!(lock(&rig.cluster).committed_offset("g", "t", 0), None);
    assert_eq!(rig.share(beat("a", epoch, "t.?", &old)), Ok((epoch, vec![])));
    let (epoch, new) = rig.share(beat("a", epoch, "t.?", &none)).unwrap();
    assert!(new.len() == 2 && new.iter().all(|partition| !old.contains(partition)));
    rig.delete_topic("t2");
    assert_eq!(rig.share(beat("a", epoch, "t.?", &new)).unwrap().1.len(), 1);
}

#[test]
fn kip_848_never_gives_a_partition_two_owners_and_settles_evenly() {
    let (mut rig, mut rng) = (rig(), fastrand::Rng::with_seed(7));
    lock(&rig.cluster).create_topic("u", 17).unwrap();
    let mut members = BTreeMap::<String, (i32, Share)>::new();
    for _ in 0..60 {
        let (id, before) = (rng.u8(..8).to_string(), members.clone());
        let has_joined = members.remove(&id).is_none();
        if has_joined {
            members.insert(id, (0, Share::new()));
        } else {
            rig.call(beat(&id, -1, "t|u", &Share::new()));
        }
        for id in [(); 4].map(|()| Vec::from_iter(members.keys().cloned())).concat() {
            let next = rig.share(beat(&id, members[&id].0, "t|u", &members[&id].1)).unwrap();
            members.remove(&id);
            assert!(members.values().flat_map(|(_, share)| share).all(|taken| !next.1.contains(taken)));
            members.insert(id, next);
        }
        let loads = Vec::from_iter(members.values().map(|(_, share)| share.len()));
        assert!(loads.iter().all(|load| (20 / loads.len()..=20usize.div_ceil(loads.len())).contains(load)));
        assert!(loads.is_empty() || loads.iter().sum::<usize>() == 20);
        for (old, new) in before.iter().filter_map(|(id, (_, old))| Some((old, &members.get(id)?.1))) {
            let (part, whole) = if has_joined { (new, old) } else { (old, new) };
            assert!(part.iter().all(|partition| whole.contains(partition)), "a needless move");
        }
    }
}

/// Requests in any order, with odd timeouts. A panic in a handler would close a connection.
fn answers_to_random_requests(seed: u64) -> Vec<Code> {
    let (mut rig, mut rng) = (rig(), fastrand::Rng::with_seed(seed));
    let (mut ids, mut generation, mut codes) = (vec![String::new()], 0, Vec::new());
    let (mut joins, mut syncs) = (Vec::new(), Vec::new());
    for lane in 1..200 {
        let to = node(rig.coordinator()).lane(Lane(lane));
        let id = ids[ids.len().saturating_sub(rng.usize(1..5))].clone();
        let instance_id = rng.choice([None, None, Some("one"), Some("two")]).unwrap().map(str::to_owned);
        match rng.u8(..10) {
            0..5 => {
                let request = join(if rng.bool() { &id } else { "" }, &["x", "y", "z"][rng.usize(..3)..]);
                let timeout = rng.choice([i32::MIN, 0, 5000, 20_000]).unwrap();
                joins.push(
                    rig.client.send(to, request.group_instance_id(instance_id).rebalance_timeout_ms(timeout)),
                );
            }
            5..8 => syncs.push(rig.client.send(to, sync(&id, generation))),
            8 => codes.push(rig.call(LeaveGroupRequest::default().group_id("g").member_id(id)).error_code),
            _ => rig.sim.sleep(rng.u32(..8) * SECOND),
        }
        codes.push(rig.heartbeat_after(0, &ids[ids.len() - 1], generation));
        for joined in joins.iter_mut().filter_map(RequestFuture::take).map(Result::unwrap) {
            generation = generation.max(joined.generation_id);
            ids.push(joined.member_id);
        }
        codes.extend(
            syncs.iter_mut().filter_map(RequestFuture::take).map(|synced| synced.unwrap().error_code),
        );
    }
    codes
}

#[test]
fn random_classic_requests_are_answered_and_replay_exactly() {
    (0..10).for_each(|seed| assert_eq!(answers_to_random_requests(seed), answers_to_random_requests(seed)));
}

#[test]
fn a_full_group_and_a_full_table_refuse_more() {
    let mut rig = rig();
    (0..1000).for_each(|_| _ = rig.new_member_id());
    assert_eq!(rig.call(join("", &["x"])).error_code, Code::GROUP_MAX_SIZE_REACHED);
    [1, 2].into_iter().for_each(|id| lock(&rig.cluster).stop_node(NodeId(id)).unwrap());
    rig.sim.sleep(10 * SECOND);
    _ = rig.client.poll(Some(SECOND));
    let mut commit_in =
        |group: usize| rig.call(commit(1).group_id(group.to_string())).topics[0].partitions[0].error_code;
    assert!((0..10_000).all(|group| commit_in(group) == Code::NONE));
    assert_eq!([10_000, 0].map(commit_in), [Code::INVALID_COMMIT_OFFSET_SIZE, Code::NONE]);
}

#[test]
fn a_fetch_session_waits_for_news_and_ends_with_its_broker() {
    let (mut rig, leader) = (rig(), NodeId(0));
    let id = rig.call_on(leader, open_session()).unwrap().session_id;
    let next = |epoch: i32| {
        let forgotten = vec![ForgottenTopic::default().topic("by-name")];
        FetchRequest::default()
            .session_id(id)
            .session_epoch(epoch)
            .min_bytes(1)
            .max_wait_ms(3000)
            .forgotten_topics_data(forgotten)
    };
    assert_eq!(rig.call_on(NodeId(1), next(1)).unwrap().error_code, Code::FETCH_SESSION_ID_NOT_FOUND);
    let waiting = rig.park(leader, next(1));
    rig.call_on(leader, produce(0, b"news")).unwrap();
    assert_eq!(rig.finish(waiting).unwrap().responses[0].partitions[0].high_watermark, 1);
    lock(&rig.cluster).stop_node(leader).unwrap();
    lock(&rig.cluster).start_node(leader).unwrap();
    let answer = (0..2).find_map(|_| rig.call_on(leader, next(2)).ok());
    assert_eq!(answer.unwrap().error_code, Code::FETCH_SESSION_ID_NOT_FOUND);
}

#[test]
fn a_full_broker_grants_a_session_only_in_place_of_an_unused_one() {
    let mut rig = rig();
    assert!((0..1000).all(|_| rig.call(open_session()).session_id != 0));
    assert_eq!(rig.call(open_session()).session_id, 0);
    rig.sim.sleep(120 * SECOND);
    assert_ne!(rig.call(open_session()).session_id, 0);
}

use bytes::Bytes;

use super::*;
use crate::consumer::assignors::{from_wire, to_wire};

fn subscribed(config: ConsumerConfig, test: impl Fn(&mut Rig<'_>)) {
    rig(config.fetch_max_wait(HOUR / 2), |rig| {
        rig.consumer.subscribe(["t"]).unwrap();
        test(rig);
    });
}

/// With a heartbeat every second.
fn lively() -> ConsumerConfig {
    with_group().session_timeout(10 * SECOND).heartbeat_interval(SECOND)
}

fn subscription(join: &JoinGroupRequest) -> ConsumerProtocolSubscription {
    ConsumerProtocolSubscription::from_bytes(&join.protocols[0].metadata).unwrap()
}

fn joined(join: &JoinGroupRequest, generation: i32) -> JoinGroupResponse {
    JoinGroupResponse::default()
        .member_id("me")
        .leader("other")
        .generation_id(generation)
        .protocol_name(&*join.protocols[0].name)
}

fn given(partitions: &[TopicPartition]) -> SyncGroupResponse {
    let assignment = ConsumerProtocolAssignment::default().assigned_partitions(to_wire(partitions));
    SyncGroupResponse::default().assignment(assignment.to_bytes().unwrap())
}

impl Rig<'_> {
    /// Takes a follower through a join and a sync.
    #[track_caller]
    fn rebalance(&mut self, generation: i32, indexes: &[i32]) -> Asked<JoinGroupRequest> {
        let join = self.expect::<JoinGroupRequest>();
        self.answer(&join, &joined(&join, generation));
        let sync = self.expect::<SyncGroupRequest>();
        assert!(sync.assignments.is_empty() && sync.generation_id == generation);
        self.answer(&sync, &given(&Vec::from_iter(indexes.iter().copied().map(t))));
        join
    }

    /// Partitions 0 and 1 are assigned in generation 1, and offsets 0 and 1 of the first are done.
    fn settle_in(&mut self) {
        if self.rebalance(1, &[0, 1]).group_instance_id.is_some() {
            self.serve_description(&[t(0), t(1), t(2)]);
        }
        self.assert_events(&["assigned [t-0, t-1]"]);
        self.serve_committed(0, -1);
        self.serve(vec![data(0, batch(0..2)), data(1, vec![])]);
        self.assert_events(&["t-0 [0, 1]"]);
    }

    /// Shows a group whose members own these partitions between them.
    #[track_caller]
    fn serve_description(&mut self, owned: &[TopicPartition]) {
        let asked = self.expect::<DescribeGroupsRequest>();
        let member = DescribedClassicMember::default().member_assignment(given(owned).assignment);
        let group = DescribedClassicGroup::default().members(vec![member]);
        self.answer(&asked, &DescribeGroupsResponse::default().groups(vec![group]));
    }

    #[track_caller]
    fn serve_heartbeat(&mut self, code: ErrorCode) -> Asked<HeartbeatRequest> {
        let heartbeat = self.expect::<HeartbeatRequest>();
        self.answer(&heartbeat, &HeartbeatResponse::default().error_code(code));
        heartbeat
    }
}

#[test]
fn grp_2_a_join_lists_its_assignors_takes_the_id_it_is_given_and_waits_for_the_rebalance() {
    subscribed(in_group().max_poll_interval(100 * SECOND).rack("a"), |rig| {
        let first = rig.expect::<JoinGroupRequest>();
        assert!(first.protocols.iter().map(|protocol| &protocol.name).eq(["range", "cooperative-sticky"]));
        assert_eq!(
            (&*first.protocol_type, first.rebalance_timeout_ms, &*first.member_id),
            ("consumer", 100_000, "")
        );
        assert_eq!(
            (subscription(&first).topics, subscription(&first).rack_id),
            (vec!["t".to_owned()], Some("a".to_owned()))
        );
        rig.answer(
            &first,
            &JoinGroupResponse::default().error_code(ErrorCode::MEMBER_ID_REQUIRED).member_id("me"),
        );
        let second = rig.expect::<JoinGroupRequest>();
        assert!(second.member_id == "me" && second.seen.at - first.seen.at < MS);
        rig.pass(104 * SECOND);
        assert!(rig.world.brokers().connections_to(2).contains(&second.seen.connection));
        rig.assert_events(&["notice: the consumer cannot take its place in the group: timed out after 60s [the group is rebalancing]"]);
        rig.pass(2 * SECOND);
        assert_ne!(rig.expect::<JoinGroupRequest>().seen.connection, second.seen.connection);
    });
}

fn other(id: &str, topics: &[&str], owned: &[TopicPartition]) -> JoinGroupMember {
    let topics = Vec::from_iter(topics.iter().map(|&name| name.to_owned()));
    let subscription = ConsumerProtocolSubscription::default()
        .topics(topics)
        .owned_partitions(to_wire(owned))
        .generation_id(1);
    JoinGroupMember::default().member_id(id).metadata(subscription.to_bytes().unwrap())
}

/// Makes the member lead `others`, and gives each one's partitions, its own first.
fn lead(rig: &mut Rig<'_>, others: &[JoinGroupMember], skips: bool) -> Vec<Vec<TopicPartition>> {
    let join = rig.expect::<JoinGroupRequest>();
    let own = JoinGroupMember::default().member_id("me").metadata(join.protocols[0].metadata.clone());
    rig.answer(
        &join,
        &joined(&join, 2).leader("me").members([&[own], others].concat()).skip_assignment(skips),
    );
    let sync = rig.expect::<SyncGroupRequest>();
    rig.answer(&sync, &SyncGroupResponse::default());
    let read = |given: &SyncGroupAssignment| {
        from_wire(ConsumerProtocolAssignment::from_bytes(&given.assignment).unwrap().assigned_partitions)
    };
    sync.assignments.iter().map(read).collect()
}

/// GRP-3, GRP-10
#[test]
fn the_leader_assigns_everyones_topics_and_joins_again_when_one_grows() {
    for skips in [false, true] {
        subscribed(in_group(), |rig| {
            let garbled = JoinGroupMember::default().member_id("z").metadata(Bytes::from_static(b"?"));
            let assigned = lead(rig, &[other("x", &["t", "u", "missing"], &[]), garbled], skips);
            let expected = vec![vec![t(0), t(1)], vec![t(2), TopicPartition::new("u", 0)], vec![]];
            assert_eq!(assigned, if skips { vec![] } else { expected });
            rig.refresh_metadata();
            assert_eq!(rig.unseen(ApiKey::JOIN_GROUP), 0);
            rig.world.brokers().metadata.topics[1].partitions.push(partition(1, 1, 0));
            rig.refresh_metadata();
            assert_eq!(rig.unseen(ApiKey::JOIN_GROUP), 1);
        });
    }
}

/// GRP-3, GRP-14
#[test]
fn a_protocol_that_does_not_match_or_a_fenced_instance_is_fatal_until_the_next_subscribe() {
    let mismatch = JoinGroupResponse::default().member_id("me").protocol_name("range");
    for response in [
        mismatch.clone().protocol_type("connect"),
        mismatch.clone().protocol_name("sticky"),
        mismatch.error_code(ErrorCode::FENCED_INSTANCE_ID),
    ] {
        subscribed(in_group().group_instance_id("one"), |rig| {
            let join = rig.expect::<JoinGroupRequest>();
            rig.answer(&join, &response);
            assert!(matches!(
                rig.next_event(),
                Some(Event::Error(ConsumerError::Group { is_fatal: true, .. }))
            ));
            rig.pass(10 * SECOND);
            assert_eq!(rig.unseen(ApiKey::JOIN_GROUP), 0);
            rig.consumer.subscribe(["t"]).unwrap();
            rig.expect::<JoinGroupRequest>();
        });
    }
}

#[test]
fn grp_9_a_cooperative_leader_moves_no_partition_that_is_still_owned() {
    subscribed(in_group().assignor(CooperativeSticky), |rig| {
        let assigned = lead(rig, &[other("x", &["t"], &[t(0), t(1), t(2)])], false);
        assert_eq!(assigned, [vec![], vec![t(0), t(1)]]);
    });
}

/// GRP-8, GRP-11, GRP-17
#[test]
fn an_eager_member_gives_everything_up_and_commits_before_it_joins_again() {
    subscribed(lively(), |rig| {
        rig.settle_in();
        rig.serve(vec![data(1, batch(0..2)), data(0, batch(2..4))]);
        let unfinished = rig.records();
        assert_eq!(rig.serve_heartbeat(ErrorCode::REBALANCE_IN_PROGRESS).generation_id, 1);
        let Some(Event::Revoked(revoked)) = rig.next_event() else { panic!() };
        assert_eq!((revoked.partitions(), rig.events()), (&[t(0), t(1)][..], vec![]));

        rig.serve_heartbeat(ErrorCode::REBALANCE_IN_PROGRESS);
        assert_eq!((rig.unseen(ApiKey::OFFSET_COMMIT), rig.unseen(ApiKey::JOIN_GROUP)), (0, 0));
        unfinished.done();
        drop(revoked);
        rig.serve_commit(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        assert_eq!(rig.unseen(ApiKey::JOIN_GROUP), 0);
        let commit = rig.serve_commit(ErrorCode::NONE);
        assert_eq!(
            (commit.offsets(), commit.generation_id_or_member_epoch, &*commit.member_id),
            (vec![(0, 2), (1, 2)], 1, "me")
        );
        assert!(subscription(&rig.rebalance(2, &[1])).owned_partitions.is_empty());
        rig.assert_events(&["assigned [t-1]"]);
    });
}

/// GRP-8, GRP-9, GRP-16, FET-18
#[test]
fn a_cooperative_member_keeps_reading_gives_up_only_what_moves_and_joins_again_at_once() {
    subscribed(lively().assignor(CooperativeSticky).auto_commit(false), |rig| {
        rig.settle_in();
        rig.consumer.pause(&t(1)).unwrap();
        rig.serve_heartbeat(ErrorCode::REBALANCE_IN_PROGRESS);
        rig.serve(vec![data(0, batch(2..3)), data(1, vec![])]);
        _ = rig.consumer.commit([(t(0), 2)]).unwrap();
        rig.assert_events(&["not committed: the group is rebalancing", "t-0 [2]"]);
        let join = rig.rebalance(2, &[1, 2]);
        assert_eq!(
            (from_wire(subscription(&join).owned_partitions), subscription(&join).generation_id),
            (vec![t(0), t(1)], 1)
        );
        rig.assert_events(&["revoked [t-0]", "assigned [t-2]"]);
        assert_eq!(from_wire(subscription(&rig.rebalance(3, &[1, 2])).owned_partitions), [t(1), t(2)]);
        rig.assert_events(&["assigned []"]);
        assert_eq!((rig.position(1), rig.consumer.paused().count()), (Some(0), 1));
        assert_eq!(rig.consumer.commit([(t(0), 3)]), Err(UsageError::NotAssigned(t(0))));
    });
}

/// GRP-8, GRP-10
#[test]
fn a_new_subscription_or_an_assignment_outside_it_makes_the_member_join_again() {
    subscribed(in_group().assignor(CooperativeSticky).auto_commit(false), |rig| {
        rig.settle_in();
        rig.consumer.subscribe(["u"]).unwrap();
        rig.assert_events(&["revoked [t-0, t-1]"]);
        assert_eq!(subscription(&rig.rebalance(2, &[0])).topics, ["u"]);
        rig.assert_events(&["assigned []"]);
        rig.expect::<JoinGroupRequest>();
    });
}

#[test]
fn a_pattern_matches_whole_names_of_topics_that_are_not_internal_as_they_appear() {
    rig(in_group(), |rig| {
        rig.world
            .brokers()
            .metadata
            .topics
            .extend([topic("tt", 3, vec![]), topic("v", 4, vec![]).is_internal(true)]);
        assert_says(&rig.consumer.subscribe_pattern("a)|(b").unwrap_err(), &["invalid topic pattern"]);
        rig.consumer.subscribe_pattern("t|v|w.").unwrap();
        assert_eq!(subscription(&rig.rebalance(1, &[])).topics, ["t"]);
        rig.world.brokers().metadata.topics.push(topic("w1", 5, vec![]));
        rig.refresh_metadata();
        assert_eq!(subscription(&rig.rebalance(2, &[])).topics, ["t", "w1"]);
    });
}

#[test]
fn librdkafkas_pattern_matches_a_part_of_a_name_and_internal_topics_too() {
    let mut config = in_group();
    config.follows_librdkafka = true;
    rig(config, |rig| {
        let others = [topic("tt", 3, vec![]).is_internal(true), topic("vt", 4, vec![])];
        rig.world.brokers().metadata.topics.extend(others);
        assert_says(&rig.consumer.subscribe_pattern("^a)|(b").unwrap_err(), &["invalid topic pattern"]);
        rig.consumer.subscribe_pattern("^t").unwrap();
        assert_eq!(subscription(&rig.rebalance(1, &[])).topics, ["t", "tt"]);
    });
}

/// GRP-1, GRP-11
#[test]
fn heartbeats_have_their_own_connection_and_a_silent_coordinator_is_found_again_with_no_loss() {
    subscribed(lively().auto_commit(false), |rig| {
        rig.settle_in();
        let [first, second] = [(); 2].map(|()| rig.serve_heartbeat(ErrorCode::NONE).seen);
        assert!(
            second.at - first.at == SECOND
                && first.connection != rig.world.brokers().last(ApiKey::FETCH).connection
        );
        rig.serve_heartbeat(ErrorCode::NOT_COORDINATOR);
        let unanswered = rig.expect::<HeartbeatRequest>();
        rig.pass(9 * SECOND);
        assert_ne!(rig.serve_heartbeat(ErrorCode::NONE).seen.connection, unanswered.seen.connection);
        assert_eq!(
            (rig.world.brokers().seen(ApiKey::FIND_COORDINATOR).len(), rig.consumer.assignment().count()),
            (3, 2)
        );
        rig.assert_events(&[
            "notice: the consumer cannot take its place in the group",
            "notice: the consumer has its place",
        ]);
    });
}

#[test]
fn grp_12_a_member_that_the_group_has_dropped_loses_its_partitions_and_commits_nothing() {
    for (code, member_id) in [(ErrorCode::ILLEGAL_GENERATION, "me"), (ErrorCode::UNKNOWN_MEMBER_ID, "")] {
        subscribed(lively(), |rig| {
            rig.settle_in();
            rig.serve_heartbeat(code);
            assert_eq!(rig.consumer.commit([(t(0), 2)]), Err(UsageError::NotAssigned(t(0))));
            assert_eq!(
                (&*rig.rebalance(2, &[0]).member_id, rig.unseen(ApiKey::OFFSET_COMMIT)),
                (member_id, 0)
            );
            rig.assert_events(&["lost [t-0, t-1]", "assigned [t-0]"]);
        });
    }
    subscribed(in_group(), |rig| {
        rig.settle_in();
        _ = rig.consumer.commit_done().unwrap();
        rig.serve_commit(ErrorCode::UNKNOWN_MEMBER_ID);
        rig.assert_events(&["not committed", "lost [t-0, t-1]"]);
    });
}

/// GRP-13, GRP-14
#[test]
fn a_member_that_polls_but_takes_no_events_leaves_and_joins_again_when_it_does() {
    for is_static in [false, true] {
        let config = in_group().max_poll_interval(20 * SECOND).auto_commit(false);
        subscribed(if is_static { config.group_instance_id("one") } else { config }, |rig| {
            rig.settle_in();
            rig.pass(MS);
            rig.pass(19 * SECOND);
            assert_eq!(rig.consumer.assignment().count(), 2);
            rig.pass(2 * SECOND);
            assert_eq!(
                (rig.consumer.assignment().count(), rig.unseen(ApiKey::LEAVE_GROUP)),
                (0, usize::from(!is_static))
            );
            rig.pass(40 * SECOND);
            assert_eq!(rig.unseen(ApiKey::JOIN_GROUP), 0);
            rig.assert_events(&[
                "notice: next_event was not called within max_poll_interval",
                "lost [t-0, t-1]",
            ]);
            assert_eq!(rig.expect::<JoinGroupRequest>().member_id, "");
        });
    }
}

#[test]
fn grp_13_waiting_in_poll_with_nothing_to_take_is_no_stall() {
    subscribed(in_group().max_poll_interval(20 * SECOND).auto_commit(false), |rig| {
        rig.settle_in();
        for _ in 0..10 {
            rig.world.sim.drive(rig.world.drive, &mut rig.consumer, 100 * SECOND);
            assert!(rig.consumer.next_event().is_none());
        }
    });
}

/// GRP-14, GRP-15
#[test]
fn close_revokes_commits_and_leaves_unless_the_member_is_static() {
    let fixed = lively().group_instance_id("one");
    for (config, instance, leaves) in [
        (lively(), None, true),
        (fixed.clone(), Some("one"), false),
        (fixed.leave_on_close(true), Some("one"), true),
    ] {
        subscribed(config, |rig| {
            rig.settle_in();
            assert_eq!(rig.serve_heartbeat(ErrorCode::NONE).group_instance_id.as_deref(), instance);
            rig.consumer.close(HOUR);
            rig.assert_events(&["revoked [t-0, t-1]"]);
            assert_eq!(rig.unseen(ApiKey::LEAVE_GROUP), 0);
            let commit = rig.serve_commit(ErrorCode::NONE);
            assert_eq!((commit.offsets(), commit.group_instance_id.as_deref()), (vec![(0, 2)], instance));
            if leaves {
                let leave = rig.expect::<LeaveGroupRequest>();
                assert_eq!(leave.members[0].member_id, "me");
                rig.answer(&leave, &LeaveGroupResponse::default().error_code(ErrorCode::NOT_COORDINATOR));
            }
            rig.assert_events(&["Closed"]);
            assert_eq!((rig.pass(HOUR), rig.unseen(ApiKey::LEAVE_GROUP)), (1, 0));
        });
    }
}

#[test]
fn grp_15_unsubscribing_leaves_even_in_the_middle_of_a_join_and_a_close_keeps_its_deadline() {
    subscribed(lively().auto_commit(false), |rig| {
        rig.settle_in();
        rig.serve_heartbeat(ErrorCode::REBALANCE_IN_PROGRESS);
        assert_eq!(rig.consumer.assign([t(0)]), Err(UsageError::MixedAssignment));
        rig.assert_events(&["revoked"]);
        rig.expect::<JoinGroupRequest>();
        rig.consumer.unsubscribe();
        assert_eq!(rig.expect::<LeaveGroupRequest>().members[0].member_id, "me");
    });
    subscribed(in_group(), |rig| {
        rig.settle_in();
        let started = rig.world.sim.now();
        assert_says(&rig.consumer.close_and_wait(3 * SECOND).unwrap_err(), &["closed"]);
        assert_eq!(rig.world.sim.now() - started, 3 * SECOND);
        rig.assert_events(&[
            "notice: an auto-commit failed: the consumer is closed",
            "lost [t-0, t-1]",
            "Closed",
        ]);
    });
}

#[test]
fn a_cooperative_member_that_closes_during_a_join_finishes_it_and_commits_in_the_new_generation() {
    subscribed(lively().assignor(CooperativeSticky).auto_commit_interval(HOUR), |rig| {
        rig.settle_in();
        rig.serve_heartbeat(ErrorCode::REBALANCE_IN_PROGRESS);
        rig.serve_commit(ErrorCode::NONE);
        rig.serve(vec![data(0, batch(2..3)), data(1, vec![])]);
        rig.assert_events(&["t-0 [2]"]);
        rig.consumer.close(HOUR);
        rig.pass(SECOND);
        rig.rebalance(2, &[0, 1]);
        rig.assert_events(&["revoked [t-0, t-1]"]);
        let commit = rig.serve_commit(ErrorCode::NONE);
        assert_eq!((commit.offsets(), commit.generation_id_or_member_epoch), (vec![(0, 3)], 2));
    });
}

#[test]
fn partitions_that_are_lost_before_the_caller_hears_of_them_make_no_event() {
    subscribed(lively(), |rig| {
        rig.rebalance(1, &[0, 1]);
        rig.serve_heartbeat(ErrorCode::UNKNOWN_MEMBER_ID);
        rig.rebalance(2, &[2]);
        rig.assert_events(&["assigned [t-2]"]);
    });
}

#[test]
fn an_assignment_beyond_the_limit_is_refused() {
    subscribed(lively(), |rig| {
        rig.rebalance(1, &Vec::from_iter(0..100_001));
        assert_says(&rig.events()[0], &["cannot take the assignment", "at most 100000"]);
        assert_eq!(rig.consumer.assignment().count(), 0);
    });
}

/// META-9
#[test]
fn a_topic_that_was_created_again_before_it_was_assigned_starts_at_its_committed_offset() {
    subscribed(in_group(), |rig| {
        rig.pass(SECOND);
        rig.world.brokers().held.insert(ApiKey::METADATA);
        rig.rebalance(1, &[0]);
        rig.assert_events(&["assigned [t-0]"]);
        rig.serve_committed(100, -1);
        rig.world.brokers().metadata.topics[0].topic_id = Uuid([9; 16]);
        let mut brokers = rig.world.brokers();
        let (asked, metadata) = (brokers.last(ApiKey::METADATA), brokers.metadata.clone());
        brokers.answer(&asked, &metadata);
        brokers.held.remove(&ApiKey::METADATA);
        drop(brokers);
        // Whether that offset was the new topic's shows only when it is asked for again.
        rig.serve_committed(90, -1);
        assert_eq!((rig.events(), rig.position(0)), (vec![], Some(90)));
    });
}

#[test]
fn grp_8_one_eager_assignor_in_the_list_makes_the_member_eager() {
    for (config, revoked) in [
        (lively().assignor(CooperativeSticky), &[][..]),
        (lively().assignor(CooperativeSticky).assignor(RoundRobin), &["revoked [t-0, t-1]"]),
        (lively(), &["revoked [t-0, t-1]"]),
    ] {
        subscribed(config.auto_commit(false), |rig| {
            rig.settle_in();
            rig.serve_heartbeat(ErrorCode::REBALANCE_IN_PROGRESS);
            rig.assert_events(revoked);
            let owned = from_wire(subscription(&rig.expect::<JoinGroupRequest>()).owned_partitions);
            assert_eq!(owned, if revoked.is_empty() { vec![t(0), t(1)] } else { vec![] });
        });
    }
}

#[test]
fn grp_8_a_cooperative_member_first_revokes_only_the_topics_that_it_has_dropped() {
    rig(in_group().assignor(CooperativeSticky).auto_commit(false), |rig| {
        rig.consumer.subscribe(["t", "u"]).unwrap();
        let join = rig.expect::<JoinGroupRequest>();
        rig.answer(&join, &joined(&join, 1));
        let sync = rig.expect::<SyncGroupRequest>();
        rig.answer(&sync, &given(&[t(0), TopicPartition::new("u", 0)]));
        rig.assert_events(&["assigned [t-0, u-0]"]);

        rig.consumer.subscribe(["t"]).unwrap();
        rig.assert_events(&["revoked [u-0]"]);
        assert_eq!(from_wire(subscription(&rig.expect::<JoinGroupRequest>()).owned_partitions), [t(0)]);
    });
}

/// Gives everything to the first member, whoever owns it.
struct Greedy;

impl Assignor for Greedy {
    fn name(&self) -> &str {
        "greedy"
    }

    fn is_cooperative(&self) -> bool {
        true
    }

    fn assign(
        &self,
        members: &[GroupMember],
        _: &std::collections::BTreeMap<String, i32>,
        _: &crate::client::Cluster,
    ) -> Vec<MemberAssignment> {
        let mut assignments = vec![MemberAssignment::default(); members.len()];
        assignments[0].partitions = vec![t(0), t(1), t(2)];
        assignments
    }
}

#[test]
fn grp_9_the_leader_holds_back_what_any_cooperative_assignor_takes_from_its_owner() {
    subscribed(in_group().assignor(Greedy), |rig| {
        assert_eq!(lead(rig, &[other("x", &["t"], &[t(1)])], false), [vec![t(0), t(2)], vec![]]);
    });
}

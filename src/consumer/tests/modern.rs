use super::*;

type Heartbeat = Asked<ConsumerGroupHeartbeatRequest>;

fn modern() -> ConsumerConfig {
    with_group().group_protocol(GroupProtocol::Consumer).fetch_max_wait(HOUR / 2)
}

fn subscribed(config: ConsumerConfig, test: impl Fn(&mut Rig<'_>)) {
    rig(config, |rig| {
        rig.consumer.subscribe(["t"]).unwrap();
        test(rig);
    });
}

fn at(epoch: i32) -> ConsumerGroupHeartbeatResponse {
    ConsumerGroupHeartbeatResponse::default().member_epoch(epoch).heartbeat_interval_ms(2000)
}

fn giving(epoch: i32, topics: &[(u8, &[i32])]) -> ConsumerGroupHeartbeatResponse {
    let topic = |&(id, partitions): &(u8, &[i32])| {
        TopicIdPartitions::default().topic_id(Uuid([id; 16])).partitions(partitions.to_vec())
    };
    at(epoch).assignment(
        ConsumerGroupAssignment::default().topic_partitions(Vec::from_iter(topics.iter().map(topic))),
    )
}

fn owned(heartbeat: &Heartbeat) -> Option<Vec<i32>> {
    Some(heartbeat.topic_partitions.as_ref()?.iter().flat_map(|topic| topic.partitions.clone()).collect())
}

impl Rig<'_> {
    #[track_caller]
    fn beat(&mut self, response: ConsumerGroupHeartbeatResponse) -> Heartbeat {
        let heartbeat = self.expect::<ConsumerGroupHeartbeatRequest>();
        self.answer(&heartbeat, &response);
        heartbeat
    }

    /// Partitions 0 and 1 are assigned at epoch 3, and offsets 0 and 1 of the first are done. Gives the join.
    fn move_in(&mut self) -> Heartbeat {
        let join = self.beat(giving(3, &[(1, &[0, 1])]));
        assert_eq!(owned(&self.beat(at(3))), Some(vec![0, 1]));
        self.assert_events(&["assigned [t-0, t-1]"]);
        let lookup = self.serve_committed(0, -1);
        assert_eq!(
            (lookup.groups[0].member_id.as_ref(), lookup.groups[0].member_epoch),
            (Some(&join.member_id), 3)
        );
        self.serve(vec![data(0, batch(0..2)), data(1, vec![])]);
        self.assert_events(&["t-0 [0, 1]"]);
        join
    }
}

/// GRP-20, GRP-21, GRP-22
#[test]
fn it_joins_with_everything_then_sends_only_changes_and_everything_again_after_an_error() {
    subscribed(modern().auto_commit(false).remote_assignor("range"), |rig| {
        let join = rig.move_in();
        let is_full = |beat: &Heartbeat| {
            beat.subscribed_topic_names == Some(vec!["t".into()]) && beat.rebalance_timeout_ms == 300_000
        };
        assert!(
            is_full(&join)
                && (join.member_epoch, join.member_id.len(), owned(&join)) == (0, 22, Some(vec![]))
        );
        assert_eq!(
            (join.server_assignor.as_deref(), join.subscribed_topic_regex.as_deref()),
            (Some("range"), Some(""))
        );

        let [first, second] =
            [rig.beat(at(4)), rig.beat(at(0).error_code(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS))];
        let bare = ConsumerGroupHeartbeatRequest::default().group_id("g").member_id(&*join.member_id);
        assert_eq!((&first.request, &second.request), (&bare.clone().member_epoch(3), &bare.member_epoch(4)));
        assert_eq!((second.seen.at - first.seen.at).as_millis(), 2000);
        let again = rig.expect::<ConsumerGroupHeartbeatRequest>();
        assert!(is_full(&again) && (again.member_epoch, owned(&again)) == (4, Some(vec![0, 1])));
        rig.pass(10 * SECOND);
        assert_eq!(rig.unseen(ApiKey::CONSUMER_GROUP_HEARTBEAT), 0);
        rig.answer(&again, &giving(4, &[]));
        rig.assert_events(&["revoked [t-0, t-1]", "assigned []"]);
    });
}

/// GRP-21, GRP-24
#[test]
fn a_pattern_goes_to_the_broker_and_topics_are_taken_up_as_their_names_become_known() {
    rig(modern().auto_commit(false), |rig| {
        rig.consumer.subscribe_pattern(".*").unwrap();
        assert_eq!(
            rig.beat(giving(1, &[(1, &[0]), (9, &[0])])).subscribed_topic_regex.as_deref(),
            Some(".*")
        );
        assert_eq!(owned(&rig.beat(at(1))), Some(vec![0]));
        rig.world.brokers().metadata.topics.push(topic("new", 9, vec![partition(0, 1, 0)]));
        assert_eq!(owned(&rig.beat(at(1))), Some(vec![0, 0]));
        rig.consumer.subscribe(["t"]).unwrap();
        let changed = rig.beat(at(1));
        assert_eq!(
            (changed.subscribed_topic_regex.as_deref(), &changed.subscribed_topic_names),
            (Some(""), &Some(vec!["t".into()]))
        );
        rig.assert_events(&["assigned [t-0]", "assigned [new-0]", "revoked [new-0]", "assigned []"]);
    });
}

/// GRP-23, GRP-26
#[test]
fn a_partition_is_released_only_after_its_guard_and_its_commit_while_heartbeats_go_on() {
    subscribed(modern().auto_commit_interval(HOUR / 2), |rig| {
        rig.move_in();
        rig.beat(giving(3, &[(1, &[1])]));
        let Some(Event::Revoked(revoked)) = rig.next_event() else { panic!() };
        assert_eq!((revoked.partitions(), owned(&rig.beat(giving(3, &[(1, &[1, 2])])))), (&[t(0)][..], None));
        rig.beat(at(0).error_code(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
        assert_eq!(owned(&rig.beat(at(4))), Some(vec![0, 1]));
        drop(revoked);
        rig.serve_commit(ErrorCode::STALE_MEMBER_EPOCH);
        assert_eq!(rig.unseen(ApiKey::CONSUMER_GROUP_HEARTBEAT), 0);
        assert_eq!(rig.consumer.commit([(t(0), 1)]), Err(UsageError::NotAssigned(t(0))));
        assert_eq!(rig.consumer.done_offsets().len(), 1);
        let commit = rig.serve_commit(ErrorCode::NONE);
        assert_eq!((commit.offsets()[0], commit.generation_id_or_member_epoch), ((0, 2), 4));
        let release = rig.beat(at(5));
        assert!(owned(&release) == Some(vec![1, 2]) && release.seen.at - commit.seen.at < MS);
        rig.assert_events(&["assigned [t-2]"]);
    });
}

#[test]
fn grp_25_a_fenced_member_loses_everything_and_joins_again_under_the_same_id() {
    for code in [ErrorCode::FENCED_MEMBER_EPOCH, ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::GROUP_ID_NOT_FOUND]
    {
        subscribed(modern(), |rig| {
            let join = rig.move_in();
            rig.beat(at(0).error_code(code));
            assert_eq!(rig.beat(giving(7, &[(1, &[0])])).request, join.request);
            rig.assert_events(&["lost [t-0, t-1]", "assigned [t-0]"]);
            assert_eq!(rig.unseen(ApiKey::OFFSET_COMMIT), 0);
        });
    }
}

#[test]
fn grp_25_it_leaves_for_good_or_if_static_for_a_while() {
    let fixed = modern().group_instance_id("one");
    for (config, epoch) in [(modern(), -1), (fixed.clone(), -2), (fixed.leave_on_close(true), -1)] {
        subscribed(config, |rig| {
            rig.move_in();
            rig.consumer.close(HOUR);
            rig.assert_events(&["revoked [t-0, t-1]"]);
            rig.serve_commit(ErrorCode::NONE);
            assert_eq!(rig.beat(at(epoch)).member_epoch, epoch);
            rig.assert_events(&["Closed"]);
        });
    }
}

#[test]
fn grp_27_an_unreleased_instance_is_reported_once_the_old_session_should_have_ended_and_is_still_tried() {
    subscribed(modern().group_instance_id("one"), |rig| {
        let (started, mut events) = (rig.world.sim.now(), Vec::new());
        while !events.iter().any(|event: &String| event.starts_with("error")) {
            rig.beat(at(0).error_code(ErrorCode::UNRELEASED_INSTANCE_ID).error_message("still\there"));
            events.extend(rig.events());
        }
        assert_eq!((rig.world.sim.now() - started).as_secs() / 5, 13);
        assert_says(&events[1], &["UNRELEASED_INSTANCE_ID", r"still\there", "group_instance_id"]);
        rig.beat(giving(1, &[(1, &[0])]));
        rig.assert_events(&["assigned [t-0]", "notice: the consumer has its place"]);
    });
}

#[test]
fn grp_27_only_auto_falls_back_to_the_classic_protocol_and_it_says_so() {
    for (protocol, is_advertised) in
        [(GroupProtocol::Auto, true), (GroupProtocol::Auto, false), (GroupProtocol::Consumer, true)]
    {
        subscribed(modern().group_protocol(protocol), |rig| {
            if is_advertised {
                rig.beat(at(0).error_code(ErrorCode::UNSUPPORTED_VERSION));
            } else {
                rig.world.brokers().versions.remove(&ApiKey::CONSUMER_GROUP_HEARTBEAT);
            }
            if protocol == GroupProtocol::Auto {
                rig.expect::<JoinGroupRequest>();
                rig.assert_events(&["notice: the broker does not offer KIP-848"]);
            } else {
                assert_says(&rig.events()[0], &["error", "UNSUPPORTED_VERSION", "try Classic or Auto"]);
            }
        });
    }
}

#[test]
fn a_static_member_whose_join_went_unanswered_steps_out_of_its_own_way() {
    subscribed(modern().group_instance_id("one"), |rig| {
        rig.expect::<ConsumerGroupHeartbeatRequest>();
        rig.world.brokers().drop_connections(2);
        let answers = [at(0).error_code(ErrorCode::UNRELEASED_INSTANCE_ID), at(-2), giving(1, &[(1, &[0])])];
        assert_eq!(answers.map(|answer| rig.beat(answer).member_epoch), [0, -2, 0]);
        rig.assert_events(&["assigned [t-0]"]);
    });
}

#[test]
fn auto_falls_back_for_a_classic_group_that_the_broker_will_not_convert() {
    subscribed(modern().group_protocol(GroupProtocol::Auto), |rig| {
        rig.beat(at(0).error_code(ErrorCode::GROUP_ID_NOT_FOUND));
        rig.expect::<JoinGroupRequest>();
        rig.assert_events(&["notice: the broker does not offer KIP-848"]);
    });
}

#[test]
fn every_full_heartbeat_removes_an_earlier_pattern_if_the_broker_has_patterns() {
    for (version, pattern) in [(0, None), (1, Some(""))] {
        subscribed(modern().group_instance_id("one"), |rig| {
            rig.world.brokers().versions.insert(ApiKey::CONSUMER_GROUP_HEARTBEAT, (0, version));
            let answers = [at(3), at(3), at(0).error_code(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS), at(3)];
            let beats = answers.map(|answer| rig.beat(answer));
            let patterns = beats.each_ref().map(|beat| beat.subscribed_topic_regex.as_deref());
            assert_eq!(patterns, [pattern, None, None, pattern]);
        });
    }
}

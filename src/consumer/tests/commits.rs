use std::sync::mpsc;

use super::*;

/// Partition 0 has handed over offsets 0 to 5, two at a time.
fn with_three_handles(config: ConsumerConfig, test: impl Fn(&mut Rig<'_>, [Records; 3])) {
    reading(config.max_poll_records(2).fetch_max_wait(HOUR / 2), 1, |rig| {
        rig.serve(vec![data(0, batch(0..6))]);
        let handles = [(); 3].map(|()| rig.records());
        test(rig, handles);
    });
}

fn next_auto_commit(rig: &mut Rig<'_>) -> Vec<(i32, i64)> {
    rig.pass(5 * SECOND);
    rig.serve_commit(ErrorCode::NONE).offsets()
}

/// GRP-16, GRP-17
#[test]
fn auto_commit_stops_at_the_oldest_record_that_is_not_done_and_then_only_renews() {
    with_three_handles(in_group(), |rig, [first, second, third]| {
        first.done_through(0);
        third.done();
        assert_eq!(next_auto_commit(rig), [(0, 1)]);
        std::thread::spawn(move || first.done()).join().unwrap();
        assert_eq!(next_auto_commit(rig), [(0, 2)]);
        second.done_through(3);
        rig.pass(5 * SECOND);
        let last = rig.serve_commit(ErrorCode::NONE);
        assert_eq!((last.offsets(), last.topics[0].partitions[0].committed_leader_epoch), (vec![(0, 6)], 5));
        assert_eq!((last.generation_id_or_member_epoch, &*last.member_id), (-1, ""));
        for _ in 0..3 {
            let polls =
                rig.pass(if rig.taken[&ApiKey::OFFSET_COMMIT] == 3 { 4 * SECOND } else { 19 * SECOND });
            assert!(polls < 5 && rig.unseen(ApiKey::OFFSET_COMMIT) == 0);
            assert_eq!((rig.serve_commit(ErrorCode::NONE).offsets(), rig.events()), (vec![(0, 6)], vec![]));
        }
    });
}

#[test]
fn an_unmarked_drop_holds_the_commit_back_and_is_reported_until_a_seek() {
    with_three_handles(in_group(), |rig, [first, mut second, third]| {
        second.detach();
        [first, third].iter().for_each(Records::done);
        drop(second);
        rig.assert_events(&[
            "notice: records of partition t-0 were dropped without done(), so commits stay at offset 2",
        ]);
        assert_eq!(next_auto_commit(rig), [(0, 2)]);
        rig.consumer.seek(&t(0), 6).unwrap();
        assert_eq!(next_auto_commit(rig), [(0, 6)]);
    });
    with_three_handles(in_group().auto_commit(false), |rig, handles| {
        drop(handles);
        rig.pass(20 * SECOND);
        rig.assert_events(&["notice: records of partition t-0 were dropped without done()"]);
        assert_eq!((rig.unseen(ApiKey::FIND_COORDINATOR), rig.consumer.done_offsets()[0].1.offset), (0, 0));
    });
}

#[test]
fn a_seek_forwards_does_not_pass_records_that_are_still_being_worked_on() {
    with_three_handles(in_group(), |rig, [first, _second, _third]| {
        first.done();
        rig.consumer.seek(&t(0), 50).unwrap();
        assert_eq!(next_auto_commit(rig), [(0, 2)]);
    });
}

#[test]
fn grp_15_close_and_a_new_assignment_commit_what_is_done() {
    for closes in [false, true] {
        with_three_handles(in_group(), |rig, handles| {
            handles.iter().for_each(Records::done);
            if closes {
                rig.consumer.close(HOUR)
            } else {
                rig.consumer.unsubscribe()
            }
            let commit = rig.expect::<OffsetCommitRequest>();
            assert_eq!((commit.offsets(), rig.events()), (vec![(0, 6)], vec![]));
            rig.answer_commit(&commit, ErrorCode::NONE);
            assert_eq!(rig.events().len(), usize::from(closes));
        });
    }
}

/// GRP-1, GRP-18
#[test]
fn commits_end_in_order_and_a_retry_carries_the_newest_offsets() {
    rig(in_group(), |rig| {
        let first = rig.consumer.commit([(t(0), 1), (t(1), 1)]).unwrap();
        let refused = rig.expect::<OffsetCommitRequest>();
        let second = rig.consumer.commit([(t(0), Offset::new(2).metadata("note"))]).unwrap();
        assert_eq!((rig.unseen(ApiKey::OFFSET_COMMIT), refused.seen.broker), (0, 2));
        rig.answer_commit(&refused, ErrorCode::NOT_COORDINATOR);
        let retry = rig.serve_commit(ErrorCode::NONE);
        assert_eq!(
            (retry.offsets(), retry.topics[0].partitions[0].committed_metadata.as_deref()),
            (vec![(0, 2), (1, 1)], Some("note"))
        );
        assert_eq!(rig.world.brokers().seen(ApiKey::FIND_COORDINATOR).len(), 2);
        for expected in [first, second] {
            assert!(
                matches!(rig.next_event(), Some(Event::Committed { id, result: Ok(()) }) if id == expected)
            );
        }
    });
}

#[test]
fn a_commit_fails_with_its_cause_or_at_its_deadline() {
    rig(in_group(), |rig| {
        _ = rig.consumer.commit([(t(0), 1)]).unwrap();
        rig.serve_commit(ErrorCode::OFFSET_METADATA_TOO_LARGE);
        assert_says(&rig.events()[0], &["OFFSET_METADATA_TOO_LARGE", "for t-0", "offset.metadata.max.bytes"]);
        assert_says(&rig.consumer.commit_and_wait([(t(0), 1)], SECOND).unwrap_err(), &["timed out after 1s"]);
    });
    rig(in_group(), |rig| {
        _ = rig.consumer.commit([(t(0), 1)]).unwrap();
        let search = rig.expect::<FindCoordinatorRequest>();
        rig.answer(
            &search,
            &FindCoordinatorResponse::default().error_code(ErrorCode::GROUP_AUTHORIZATION_FAILED),
        );
        rig.assert_events(&[
            "error: cannot use the group",
            "not committed: the broker answered GROUP_AUTHORIZATION_FAILED",
        ]);
        rig.pass(6 * SECOND);
        assert_eq!(rig.pass(100 * SECOND), 1);
    });
}

#[test]
fn grp_19_only_a_clean_answer_for_the_partition_means_that_nothing_is_committed() {
    rig(in_group(), |rig| {
        rig.consumer.assign([t(0)]).unwrap();
        let nothing = OffsetFetchPartitionResponse::default().committed_offset(-1);
        let with = |result| vec![OffsetFetchGroupTopicResponse::default().name("t").partitions(vec![result])];
        for group in [
            OffsetFetchGroupResponse::default()
                .topics(with(nothing.clone().error_code(ErrorCode::UNSTABLE_OFFSET_COMMIT))),
            OffsetFetchGroupResponse::default()
                .topics(with(nothing.clone()))
                .error_code(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
            OffsetFetchGroupResponse::default(),
        ] {
            let asked = rig.expect::<OffsetFetchRequest>();
            rig.answer(&asked, &OffsetFetchResponse::default().groups(vec![group]));
            assert_eq!(
                (asked.require_stable, rig.unseen(ApiKey::LIST_OFFSETS), rig.events()),
                (true, 0, vec![])
            );
        }
        rig.serve_committed(-1, -1);
        assert_eq!(rig.unseen(ApiKey::LIST_OFFSETS), 1);
    });
}

#[test]
fn committed_offsets_follow_earlier_commits_and_come_from_old_brokers_too() {
    rig(in_group(), |rig| {
        _ = rig.consumer.commit([(t(0), 4)]).unwrap();
        _ = rig.consumer.committed([t(0)]).unwrap();
        let commit = rig.expect::<OffsetCommitRequest>();
        assert_eq!(rig.unseen(ApiKey::OFFSET_FETCH), 0);
        rig.answer_commit(&commit, ErrorCode::NONE);
        rig.serve_committed(4, 5);
        assert_says(
            &rig.events()[1],
            &[r#"t-0: Some(Offset { offset: 4, leader_epoch: Some(5), metadata: "note" })"#],
        );
    });
    for newest in [7, 5] {
        rig(in_group(), |rig| {
            rig.world.brokers().versions.insert(ApiKey::OFFSET_FETCH, (1, newest));
            rig.consumer.assign([t(0)]).unwrap();
            let asked = rig.expect::<OffsetFetchRequest>();
            let topic = OffsetFetchTopicResponse::default()
                .name("t")
                .partitions(vec![OffsetFetchPartitionResponse::default().committed_offset(4)]);
            rig.answer(&asked, &OffsetFetchResponse::default().topics(vec![topic]));
            assert_eq!((asked.require_stable, rig.position(0)), (newest == 7, Some(4)));
        });
    }
}

struct Telling(mpsc::Sender<String>);

impl Interceptor for Telling {
    fn on_consume(&mut self, records: &Records) {
        self.0.send(format!("read {}", records.last_offset())).unwrap();
    }

    fn on_commit(&mut self, offsets: &[(TopicPartition, Offset)]) {
        self.0.send(format!("committed {}", offsets[0].1.offset)).unwrap();
    }

    fn on_close(&mut self) {
        self.0.send("closed".to_owned()).unwrap();
    }
}

#[test]
fn an_interceptor_sees_records_commits_and_the_close() {
    reading(in_group(), 1, |rig| {
        let (teller, told) = mpsc::channel();
        rig.consumer.add_interceptor(Telling(teller));
        rig.serve(vec![data(0, batch(0..3))]);
        rig.events();
        _ = rig.consumer.commit_done().unwrap();
        rig.serve_commit(ErrorCode::NONE);
        rig.consumer.close_and_wait(SECOND).unwrap();
        assert!(told.try_iter().eq(["read 2", "committed 3", "closed"]));
        let metrics = rig.consumer.metrics();
        assert_eq!(
            (metrics.records_consumed, metrics.commits, metrics.fetches, metrics.buffer_used),
            (3, 1, 2, 0)
        );
    });
}

#[test]
fn a_seek_back_to_retry_records_that_are_still_held_does_not_freeze_the_commit() {
    reading(in_group(), 1, |rig| {
        rig.serve(vec![data(0, batch(0..4))]);
        let records = rig.records();
        records.done_through(1);
        rig.consumer.seek(&t(0), 2).unwrap();
        drop(records);
        (0..2).for_each(|_| _ = rig.serve(vec![data(0, batch(0..4))]));
        rig.assert_events(&["t-0 [2, 3]"]);
        assert_eq!(next_auto_commit(rig), [(0, 4)]);
    });
}

/// META-9
#[test]
fn an_old_topics_offset_is_not_committed_to_a_new_one_of_its_name() {
    with_three_handles(in_group().auto_commit(false), |rig, _| {
        rig.world.brokers().versions.insert(ApiKey::OFFSET_COMMIT, (2, 10));
        _ = rig.consumer.commit([(t(0), 6)]).unwrap();
        let asked = rig.expect::<OffsetCommitRequest>();
        assert_eq!(asked.topics[0].topic_id, Uuid([1; 16]));
        rig.world.brokers().metadata.topics[0].topic_id = Uuid([9; 16]);
        rig.refresh_metadata();
        rig.answer_commit(&asked, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        rig.assert_events(&[
            "notice: topic t was created again",
            "not committed: the broker answered UNKNOWN_TOPIC_ID",
        ]);
        assert_eq!((rig.pass(5 * SECOND) < 9, rig.unseen(ApiKey::OFFSET_COMMIT)), (true, 0));
    });
}

#[test]
fn commit_done_sends_only_the_partitions_that_have_moved_or_were_sought() {
    reading(with_group().auto_commit(false).fetch_max_wait(HOUR / 2), 3, |rig| {
        rig.serve(vec![data(0, batch(0..2)), data(1, vec![]), data(2, vec![])]);
        rig.events();
        _ = rig.consumer.commit_done().unwrap();
        assert_eq!(rig.serve_commit(ErrorCode::NONE).offsets(), [(0, 2), (1, 0), (2, 0)]);
        rig.serve(vec![data(0, vec![]), data(2, vec![]), data(1, batch(0..1))]);
        rig.assert_events(&["committed", "t-1 [0]"]);
        _ = rig.consumer.commit_done().unwrap();
        assert_eq!(rig.serve_commit(ErrorCode::NONE).offsets(), [(1, 1)]);
        rig.consumer.seek(&t(2), 0).unwrap();
        _ = rig.consumer.commit_done().unwrap();
        assert_eq!(rig.serve_commit(ErrorCode::NONE).offsets(), [(2, 0)]);
    });
}

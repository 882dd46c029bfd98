use super::*;

fn end_of_epoch(rig: &mut Rig<'_>, epoch: i32, end: i64) -> Asked<OffsetForLeaderEpochRequest> {
    let asked = rig.expect::<OffsetForLeaderEpochRequest>();
    let topic = OffsetForLeaderTopicResult::default()
        .topic("t")
        .partitions(vec![EpochEndOffset::default().leader_epoch(epoch).end_offset(end)]);
    rig.answer(&asked, &OffsetForLeaderEpochResponse::default().topics(vec![topic]));
    asked
}

#[test]
fn fet_12_a_partition_starts_at_a_seek_else_at_its_commit_else_by_the_policy() {
    let an_hour_ago = 1_700_000_000_000 - 3_600_000;
    for (policy, timestamp) in
        [(OffsetReset::Earliest, -2), (OffsetReset::Latest, -1), (OffsetReset::ByDuration(HOUR), an_hour_ago)]
    {
        // With so short a wait there is no interim fetch, which the script would have to answer first.
        rig(in_group().offset_reset(policy).auto_commit(false).fetch_max_wait(50 * MS), |rig| {
            rig.consumer.assign([t(0), t(1)]).unwrap();
            rig.consumer.seek(&t(0), 3).unwrap();
            assert_eq!(
                rig.serve_committed(7, -1).groups[0].topics.as_ref().unwrap()[0].partition_indexes,
                [1]
            );
            rig.consumer.assign((0..3).map(t)).unwrap();
            rig.serve_committed(-1, -1);
            if policy == OffsetReset::Latest {
                assert_eq!(rig.serve_committed(-1, -1).groups[0].topics, None);
            }
            assert!(
                (timestamp..timestamp + if timestamp > 0 { 1000 } else { 1 })
                    .contains(&rig.serve_offset(9, ErrorCode::NONE))
            );
            assert_eq!([0, 1, 2].map(|index| rig.position(index)), [3, 7, 9].map(Some));
        });
    }
    rig(config().offset_reset(OffsetReset::None), |rig| {
        rig.consumer.assign([t(0)]).unwrap();
        rig.pass(10 * SECOND);
        rig.assert_events(&["error: partition t-0 has no committed offset"]);
        rig.consumer.seek(&t(0), 4).unwrap();
        assert_eq!(rig.expect::<FetchRequest>().listed(), [(0, 4)]);
    });
}

#[test]
fn fet_13_a_reset_is_retried_and_counts_only_while_it_is_awaited() {
    rig(config(), |rig| {
        rig.consumer.assign([t(0)]).unwrap();
        for code in [
            ErrorCode::OFFSET_NOT_AVAILABLE,
            ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        ] {
            rig.serve_offset(-1, code);
        }
        rig.assert_events(&["error: cannot read topic t"]);
        rig.pass(SECOND);
        rig.consumer.seek(&t(0), Seek::Beginning).unwrap();
        assert_eq!((rig.serve_offset(9, ErrorCode::NONE), rig.position(0)), (-1, None));
        assert_eq!((rig.serve_offset(2, ErrorCode::NONE), rig.position(0)), (-2, Some(2)));
    });
}

#[test]
fn fet_13_a_time_that_no_record_has_reached_is_the_end_unless_one_comes_meanwhile() {
    for (second_answer, position) in [(-1, 9), (8, 8)] {
        reading(config(), 1, |rig| {
            rig.consumer.seek(&t(0), Seek::Time(1000)).unwrap();
            assert_eq!(
                [-1, 9, second_answer].map(|offset| rig.serve_offset(offset, ErrorCode::NONE)),
                [1000, -1, 1000]
            );
            assert_eq!(rig.position(0), Some(position));
        });
    }
}

#[test]
fn fet_14_out_of_range_is_reported_after_what_was_buffered_and_resets_or_stops() {
    for (policy, event) in [
        (OffsetReset::Earliest, "notice: offset 2 is outside the log of partition t-0"),
        (OffsetReset::None, "error: offset 2"),
    ] {
        reading(config().offset_reset(policy), 1, |rig| {
            rig.serve(vec![data(0, batch(0..2))]);
            rig.serve(vec![failed(0, ErrorCode::OFFSET_OUT_OF_RANGE)]);
            assert_eq!((rig.pass(SECOND), rig.unseen(ApiKey::FETCH)), (1, 0));
            rig.assert_events(&["t-0 [0, 1]"]);
            rig.serve(vec![failed(0, ErrorCode::OFFSET_OUT_OF_RANGE)]);
            rig.assert_events(&[event]);
            assert_eq!(
                (rig.unseen(ApiKey::LIST_OFFSETS), rig.unseen(ApiKey::FETCH)),
                (usize::from(policy != OffsetReset::None), 0)
            );
        });
    }
}

/// Offsets 0 to 3 have been read under epoch 5, and broker 1 now leads under epoch 6.
fn after_an_election(config: ConsumerConfig, test: impl Fn(&mut Rig<'_>)) {
    reading(config, 1, |rig| {
        rig.serve(vec![data(0, batch(0..4))]);
        rig.events();
        rig.world.brokers().metadata.topics[0].partitions[0] = partition(0, 1, 6);
        let hint = LeaderIdAndEpoch::default().leader_id(NodeId(1)).leader_epoch(6);
        rig.serve(vec![failed(0, ErrorCode::NOT_LEADER_OR_FOLLOWER).current_leader(hint)]);
        test(rig);
    });
}

/// FET-15, FET-16, META-11
#[test]
fn a_new_leader_is_asked_where_the_last_epoch_ended_before_it_is_fetched_from() {
    after_an_election(config(), |rig| {
        assert_eq!(rig.unseen(ApiKey::FETCH), 0);
        let asked = end_of_epoch(rig, 5, 4);
        let wanted = &asked.topics[0].partitions[0];
        assert_eq!(
            (asked.seen.broker, asked.replica_id, wanted.current_leader_epoch, wanted.leader_epoch),
            (1, NodeId::NONE, 6, 5)
        );
        let fetch = rig.expect::<FetchRequest>();
        assert_eq!((fetch.seen.broker, fetch.listed(), rig.events()), (1, vec![(0, 4)], vec![]));
    });
}

#[test]
fn fet_15_a_broker_that_cannot_say_is_fetched_from_anyway() {
    rig(config(), |rig| {
        rig.world.brokers().versions.insert(ApiKey::OFFSET_FOR_LEADER_EPOCH, (0, 2));
        rig.consumer.assign([t(0)]).unwrap();
        rig.consumer.seek(&t(0), Offset::new(4).leader_epoch(Some(3))).unwrap();
        assert_eq!(rig.expect::<FetchRequest>().listed(), [(0, 4)]);
    });
}

#[test]
fn fet_16_a_truncation_is_always_reported() {
    for (policy, end, event, position) in [
        (OffsetReset::Latest, 2, "notice: the log of partition t-0 was truncated before offset 4", Some(2)),
        (OffsetReset::None, 2, "error: the log of partition t-0 was truncated", Some(4)),
    ] {
        after_an_election(config().offset_reset(policy), |rig| {
            end_of_epoch(rig, 5, end);
            rig.assert_events(&[event]);
            assert_eq!(
                (rig.position(0), rig.unseen(ApiKey::FETCH)),
                (position, usize::from(position == Some(2)))
            );
        });
    }
}

#[test]
fn fet_16_an_epoch_that_the_leader_does_not_know_moves_no_position() {
    for policy in [OffsetReset::Earliest, OffsetReset::Latest, OffsetReset::None] {
        after_an_election(config().offset_reset(policy), |rig| {
            end_of_epoch(rig, -1, -1);
            assert_eq!((rig.expect::<FetchRequest>().listed(), rig.events()), (vec![(0, 4)], vec![]));
        });
    }
}

#[test]
fn fet_14_under_latest_a_position_out_of_range_goes_to_the_nearer_end_or_stays() {
    for (bounds, position) in [(&[8][..], 8), (&[0, 3], 3), (&[0, 9], 5)] {
        reading(config(), 1, |rig| {
            rig.consumer.seek(&t(0), 5).unwrap();
            rig.serve(vec![failed(0, ErrorCode::OFFSET_OUT_OF_RANGE)]);
            let asked =
                Vec::from_iter(bounds.iter().map(|&offset| rig.serve_offset(offset, ErrorCode::NONE)));
            assert_eq!((&asked[..], rig.position(0)), (&[-2, -1][..bounds.len()], Some(position)));
            assert_eq!(rig.events().len(), usize::from(position != 5));
        });
    }
}

#[test]
fn meta_12_a_committed_epoch_that_is_ahead_of_the_metadata_waits_for_it() {
    rig(in_group(), |rig| {
        rig.consumer.assign([t(0)]).unwrap();
        rig.serve_committed(4, 7);
        rig.pass(300 * MS);
        assert_eq!((rig.unseen(ApiKey::OFFSET_FOR_LEADER_EPOCH), rig.unseen(ApiKey::FETCH)), (0, 0));
        rig.world.brokers().metadata.topics[0].partitions[0] = partition(0, 1, 7);
        assert_eq!(end_of_epoch(rig, 7, 9).seen.broker, 1);
        assert_eq!(rig.expect::<FetchRequest>().listed(), [(0, 4)]);
    });
}

#[test]
fn offsets_of_any_partition_can_be_listed_and_a_query_ends_by_its_deadline() {
    rig(config(), |rig| {
        let asked =
            rig.consumer.list_offsets([(t(0), OffsetQuery::Time(7)), (t(1), OffsetQuery::End)]).unwrap();
        rig.serve_offset(-1, ErrorCode::NOT_LEADER_OR_FOLLOWER);
        assert_eq!(rig.serve_offset(9, ErrorCode::NONE), 7);
        let Some(Event::Offsets { id, result: Ok(found) }) = rig.next_event() else { panic!() };
        assert!(id == asked && found.values().map(|found| found.unwrap().offset).eq([9, 9]));

        let missing = [(TopicPartition::new("missing", 0), OffsetQuery::Beginning)];
        assert_says(
            &rig.consumer.list_offsets_and_wait(missing, 5 * SECOND).unwrap_err(),
            &["5s", "UNKNOWN_TOPIC_OR_PARTITION", "missing-0"],
        );
        rig.pass(5 * SECOND);
        assert_eq!(rig.pass(100 * SECOND), 1);
    });
}

use super::*;
use crate::client::tests::{assert_backs_off, gaps};

#[test]
fn fet_1_one_fetch_is_in_flight_and_one_response_is_fetched_ahead() {
    reading(config(), 3, |rig| {
        rig.consumer.pause(&t(2)).unwrap();
        let first = rig.expect::<FetchRequest>();
        assert_eq!((first.listed(), rig.unseen(ApiKey::FETCH)), (vec![(0, 0), (1, 0)], 0));
        rig.answer(&first, &of_t(vec![data(0, batch(0..2)), data(1, vec![])]));
        assert_eq!(rig.serve(vec![data(0, batch(2..4)), data(1, vec![])]).listed(), [(1, 0), (0, 2)]);
        assert_eq!((rig.pass(10 * SECOND), rig.unseen(ApiKey::FETCH), rig.position(0)), (1, 0, Some(0)));
        rig.assert_events(&["t-0 [0, 1]", "t-0 [2, 3]"]);
        assert_eq!(rig.expect::<FetchRequest>().listed(), [(1, 0), (0, 4)]);
    });
}

#[test]
fn a_few_records_from_the_end_of_the_log_do_not_wait_for_the_next_fetch_to_be_written() {
    for (end, size, written) in [(2, 4, 0), (3, 4, 1), (2, 10_000, 1)] {
        reading(config(), 1, |rig| {
            let first = rig.expect::<FetchRequest>();
            let records = data(0, batch_with(0..2, size, Compression::None, None)).high_watermark(end);
            rig.world.brokers().answer(&first.seen, &of_t(vec![records]));
            rig.world.until(&mut rig.consumer, |consumer| consumer.metrics().bytes_fetched > 0);
            assert_eq!(rig.consumer.network_client().in_flight_request_count(), written);
            assert_eq!(rig.expect::<FetchRequest>().listed(), [(0, 2)]);
        });
    }
}

#[test]
fn a_fetch_that_outwaits_a_slow_caller_is_made_again_at_once() {
    reading(config(), 1, |rig| {
        let first = rig.expect::<FetchRequest>();
        rig.world.brokers().answer(&first.seen, &of_t(vec![data(0, batch(0..2)).high_watermark(2)]));
        rig.world.until(&mut rig.consumer, |consumer| consumer.metrics().bytes_fetched > 0);
        let updates = rig.world.brokers().seen(ApiKey::METADATA).len();
        rig.world.sim.sleep(60 * SECOND);
        assert_eq!(rig.unseen(ApiKey::FETCH), 1);
        assert_eq!(rig.world.brokers().seen(ApiKey::METADATA).len(), updates);
    });
}

#[test]
fn fet_2_a_fetch_says_who_asks_and_partitions_that_were_served_go_to_the_back() {
    reading(
        config().rack("a").isolation_level(IsolationLevel::ReadCommitted).fetch_max_bytes(30),
        3,
        |rig| {
            let first = rig.serve(vec![
                data(0, batch(0..9)),
                failed(1, ErrorCode::UNKNOWN_LEADER_EPOCH),
                data(2, vec![]),
            ]);
            assert_eq!((first.replica_id, first.isolation_level, &*first.rack_id), (NodeId::NONE, 1, "a"));
            assert_eq!(
                (first.max_bytes, first.max_wait_ms, first.topics[0].partitions[0].current_leader_epoch),
                (30, 500, 5)
            );
            assert_eq!(rig.records().record_count(), 9);
            rig.pass(SECOND);
            assert_eq!(rig.serve(vec![data(2, vec![]), data(0, vec![])]).listed(), [(2, 0), (0, 9)]);
            let interim = rig.expect::<FetchRequest>();
            assert_eq!(
                (interim.listed(), interim.session(), interim.max_wait_ms),
                (vec![(1, 0)], (0, -1), 50)
            );
            assert_eq!(rig.expect::<FetchRequest>().listed(), [(2, 0), (0, 9), (1, 0)]);
        },
    );
}

/// Answers the first fetch with session 7, and gives the second.
fn open_session(rig: &mut Rig<'_>) -> Asked<FetchRequest> {
    let first = rig.expect::<FetchRequest>();
    assert_eq!((first.session(), first.listed().len()), ((0, 0), 2));
    rig.answer(&first, &of_t(vec![data(0, batch(0..1)), data(1, vec![])]).session_id(7));
    rig.events();
    rig.expect::<FetchRequest>()
}

/// FET-3, FET-4
#[test]
fn a_session_lists_only_what_is_new_changed_or_dropped() {
    reading(config().max_partition_fetch_bytes(1000), 2, |rig| {
        let second = open_session(rig);
        assert_eq!((second.session(), second.listed()), ((7, 1), vec![(0, 1)]));
        rig.consumer.pause(&t(1)).unwrap();
        rig.answer(&second, &FetchResponse::default().session_id(7));
        let third = rig.expect::<FetchRequest>();
        assert_eq!(
            (third.session(), third.listed(), &third.forgotten_topics_data[0].partitions),
            ((7, 2), vec![], &vec![1])
        );
        rig.answer(&third, &FetchResponse::default());
        let fourth = rig.expect::<FetchRequest>();
        assert_eq!((fourth.session(), fourth.listed()), ((0, 0), vec![(0, 1)]));
    });
}

/// FET-4, META-9
#[test]
fn a_topic_that_is_created_again_is_reported_and_reset_and_starts_a_new_session() {
    reading(config().offset_reset(OffsetReset::Earliest), 2, |rig| {
        let second = open_session(rig);
        rig.world.brokers().metadata.topics[0].topic_id = Uuid([9; 16]);
        rig.refresh_metadata();
        rig.assert_events(&["notice: topic t was created again"]);
        assert_eq!((rig.position(0), rig.serve_offset(0, ErrorCode::NONE)), (None, -2));
        rig.answer(&second, &of_t(vec![data(0, batch(1..2))]).session_id(7));
        let third = rig.expect::<FetchRequest>();
        assert_eq!((third.topics[0].topic_id, third.listed()), (Uuid([9; 16]), vec![(1, 0), (0, 0)]));
        assert_eq!((third.session(), third.forgotten_topics_data.len(), rig.events()), ((7, 0), 0, vec![]));
    });
}

#[test]
fn a_deleted_or_forbidden_topic_is_reported_once() {
    reading(config(), 1, |rig| {
        rig.expect::<FetchRequest>();
        let known = rig.world.brokers().metadata.topics.remove(0);
        (0..2).for_each(|_| rig.refresh_metadata());
        rig.assert_events(&["notice: topic t does not exist"]);
        rig.world.brokers().metadata.topics.push(known.error_code(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
        (0..2).for_each(|_| rig.refresh_metadata());
        rig.assert_events(&["error: cannot read topic t: the broker answered TOPIC_AUTHORIZATION_FAILED"]);
    });
    reading(config(), 1, |rig| {
        let times = (0..4).map(|_| rig.serve(vec![failed(0, ErrorCode::TOPIC_AUTHORIZATION_FAILED)]).seen.at);
        assert_backs_off(&gaps(times), &[100, 200, 400]);
        rig.assert_events(&["error: cannot read topic t"]);
    });
}

#[test]
fn fet_5_a_session_starts_again_after_an_error_and_is_ended_on_close() {
    for (code, next) in [
        (Some(ErrorCode::FETCH_SESSION_ID_NOT_FOUND), 0),
        (Some(ErrorCode::INVALID_FETCH_SESSION_EPOCH), 7),
        (None, 7),
    ] {
        reading(config(), 2, |rig| {
            let second = open_session(rig);
            match code {
                Some(code) => rig.answer(&second, &FetchResponse::default().error_code(code)),
                None => rig.world.brokers().drop_connections(0),
            }
            let third = rig.expect::<FetchRequest>();
            assert_eq!((third.session(), third.listed().len()), ((next, 0), 2));
        });
    }
    reading(config(), 2, |rig| {
        open_session(rig);
        rig.consumer.close(HOUR);
        let last = rig.serve(vec![]);
        assert_eq!((last.session(), rig.events(), rig.pass(HOUR)), ((7, -1), vec!["Closed".to_owned()], 1));
    });
}

#[test]
fn fet_6_a_response_with_the_wrong_partitions_is_dropped_and_a_repeated_one_is_ignored() {
    reading(config(), 2, |rig| {
        rig.serve(vec![data(0, batch(0..1))]);
        rig.serve(vec![data(0, batch(0..1)), data(1, vec![]), data(2, vec![])]);
        let throttled = rig.expect::<FetchRequest>();
        rig.answer(&throttled, &FetchResponse::default().throttle_time_ms(10));
        rig.assert_events(&[]);
        let fetch = rig.serve(vec![data(0, batch(0..1)), data(1, vec![]), data(0, batch(1..2))]);
        assert_eq!((fetch.session(), fetch.seen.at - throttled.seen.at < 20 * MS), ((0, 0), true));
        rig.assert_events(&["t-0 [0]"]);
    });
}

#[test]
fn fet_6_a_broker_that_answers_at_once_with_nothing_new_gets_a_backoff() {
    for records in [vec![], batch(0..3)] {
        reading(config(), 1, |rig| {
            rig.consumer.seek(&t(0), 3).unwrap();
            let times = Vec::from_iter(
                (0..4).map(|_| (rig.serve(vec![data(0, records.clone())]).seen.at, rig.assert_events(&[])).0),
            );
            assert_backs_off(&gaps(times), &[100, 200, 400]);
        });
    }
}

#[test]
fn fet_7_nothing_that_was_fetched_for_an_old_position_appears() {
    for stale in [data(0, batch(2..4)), failed(0, ErrorCode::OFFSET_OUT_OF_RANGE)] {
        reading(config(), 1, |rig| {
            rig.serve(vec![data(0, batch(0..2))]);
            let ahead = rig.expect::<FetchRequest>();
            rig.consumer.seek(&t(0), 2).unwrap();
            rig.answer(&ahead, &of_t(vec![stale.clone()]));
            rig.assert_events(&[]);
            assert_eq!(rig.serve(vec![data(0, batch(2..3))]).listed(), [(0, 2)]);
            rig.consumer.assign([t(1)]).unwrap();
            rig.assert_events(&[]);
        });
    }
}

/// FET-14, FET-17
#[test]
fn it_fetches_from_a_preferred_replica_until_that_fails_or_its_time_is_up() {
    let config = config().client(|client| client.metadata_max_age(20 * SECOND));
    for ending in [
        failed(0, ErrorCode::OFFSET_OUT_OF_RANGE),
        failed(0, ErrorCode::REPLICA_NOT_AVAILABLE),
        data(0, vec![]),
    ] {
        reading(config.clone(), 1, |rig| {
            rig.serve(vec![data(0, vec![]).preferred_read_replica(NodeId(2))]);
            assert_eq!(rig.serve(vec![data(0, batch(0..1))]).seen.broker, 2);
            let second = rig.expect::<FetchRequest>();
            rig.assert_events(&["t-0 [0]"]);
            rig.pass(if ending.error_code.is_error() { MS } else { 20 * SECOND });
            rig.answer(&second, &of_t(vec![ending.clone()]));
            assert_eq!(
                (second.seen.broker, rig.expect::<FetchRequest>().seen.broker, rig.events()),
                (2, 0, vec![])
            );
        });
    }
}

#[test]
fn fet_17_a_replica_that_goes_offline_is_left() {
    reading(config(), 1, |rig| {
        rig.serve(vec![data(0, vec![]).preferred_read_replica(NodeId(2))]);
        let second = rig.expect::<FetchRequest>();
        rig.world.brokers().metadata.topics[0].partitions[0].offline_replicas = vec![NodeId(2)];
        rig.refresh_metadata();
        rig.answer(&second, &of_t(vec![data(0, vec![])]));
        assert_eq!(rig.expect::<FetchRequest>().seen.broker, 0);
    });
}

#[test]
fn fet_18_a_pause_keeps_the_position_and_the_data() {
    reading(config().max_poll_records(1), 1, |rig| {
        rig.serve(vec![data(0, batch(0..3))]);
        rig.records().done();
        rig.consumer.pause(&t(0)).unwrap();
        rig.serve(vec![data(0, vec![])]);
        assert_eq!((rig.pass(10 * SECOND) <= 2, rig.events(), rig.unseen(ApiKey::FETCH)), (true, vec![], 0));
        rig.consumer.assign([t(0), t(1)]).unwrap();
        assert_eq!((Vec::from_iter(rig.consumer.paused().cloned()), rig.position(0)), (vec![t(0)], Some(1)));
        rig.consumer.resume(&t(0)).unwrap();
        rig.assert_events(&["t-0 [1]", "t-0 [2]"]);
        assert_eq!(rig.consumer.pause(&t(2)), Err(UsageError::NotAssigned(t(2))));
        assert_eq!(rig.consumer.seek(&t(2), 0), Err(UsageError::NotAssigned(t(2))));
    });
}

#[test]
fn a_session_for_topics_with_no_id_keeps_to_versions_with_names() {
    reading(config(), 1, |rig| {
        rig.world.brokers().metadata.topics[0].topic_id = Uuid::ZERO;
        let (first, by_name) = (rig.expect::<FetchRequest>(), FetchTopicResponse::default().topic("t"));
        let response = FetchResponse::default().responses(vec![by_name.partitions(vec![data(0, vec![])])]);
        rig.answer(&first, &response.session_id(7));
        let second = rig.expect::<FetchRequest>();
        assert_eq!((second.session(), second.listed(), second.seen.header.api_version), ((7, 1), vec![], 12));
    });
}

#[test]
fn an_idle_partition_is_neither_listed_in_a_fetch_nor_queued_for_any_part() {
    reading(config().fetch_max_wait(HOUR / 2), 3, |rig| {
        let first = rig.expect::<FetchRequest>();
        let at_end = [0, 1, 2].map(|index| data(index, vec![]).high_watermark(0));
        rig.answer(&first, &of_t(at_end.into()).session_id(7));
        let second = rig.expect::<FetchRequest>();
        rig.answer(&second, &of_t(vec![data(1, batch(0..1)).high_watermark(1)]).session_id(7));
        assert!(rig.consumer.assignment.ready().iter().eq([&t(1)]));
        rig.assert_events(&["t-1 [0]"]);
        assert_eq!(rig.expect::<FetchRequest>().listed(), [(1, 1)]);
        assert!(!rig.consumer.assignment.has_refetch() && !rig.consumer.assignment.has_unplaced());
    });
}

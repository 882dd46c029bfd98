//! Whatever keeps records from coming for `operation_timeout` is reported, and so is its end.

use super::*;

fn earliest() -> ConsumerConfig {
    defaults().offset_reset(OffsetReset::Earliest)
}

#[test]
fn a_partition_that_makes_no_progress_is_reported_once_with_the_cause_and_so_is_its_recovery() {
    let refusing = |code| Effect::Error(code);
    for (api, effect, cause) in [
        (ApiKey::FETCH, refusing(ErrorCode::UNKNOWN_SERVER_ERROR), "UNKNOWN_SERVER_ERROR"),
        (ApiKey::FETCH, refusing(ErrorCode::KAFKA_STORAGE_ERROR), "KAFKA_STORAGE_ERROR"),
        (ApiKey::FETCH, refusing(ErrorCode::FETCH_SESSION_ID_NOT_FOUND), "FETCH_SESSION_ID_NOT_FOUND"),
        (ApiKey::FETCH, Effect::Delay(HOUR), "no answer to Fetch"),
        (ApiKey::FETCH, Effect::DropResponse, "broker 0"),
        (ApiKey::LIST_OFFSETS, refusing(ErrorCode::OFFSET_NOT_AVAILABLE), "OFFSET_NOT_AVAILABLE"),
        (ApiKey::METADATA, refusing(ErrorCode::LEADER_NOT_AVAILABLE), "LEADER_NOT_AVAILABLE"),
        (ApiKey::OFFSET_FETCH, refusing(ErrorCode::UNSTABLE_OFFSET_COMMIT), "UNSTABLE_OFFSET_COMMIT"),
        (
            ApiKey::FIND_COORDINATOR,
            refusing(ErrorCode::COORDINATOR_NOT_AVAILABLE),
            "COORDINATOR_NOT_AVAILABLE",
        ),
    ] {
        let mut stage = stage();
        let values = stage.write("t", 0, 3);
        stage.cluster().inject(Fault::new(api, effect).times(usize::MAX));
        let app = stage.start(earliest(), &[], Duration::ZERO);
        stage.app(app).consumer.assign([t(0)]).unwrap();
        stage.run(59 * SECOND);
        assert_begin_with(&stage.told(), &[]);
        stage.run(5 * SECOND);
        assert_begin_with(&stage.told(), &["no progress in partition t-0: timed out after 60s"]);
        assert_says(&stage.told()[0], &[cause]);
        stage.run(2 * MINUTE);
        stage.cluster().clear_faults();
        assert_handles(&mut stage, values);
        assert_eq!(stage.told()[1..], ["progress has resumed in partition t-0"]);
    }
}

#[test]
fn a_partition_that_does_not_exist_and_a_start_that_cannot_be_stored_are_reported() {
    let mut stage = stage();
    let refusal = Effect::Error(ErrorCode::GROUP_AUTHORIZATION_FAILED);
    stage.cluster().inject(Fault::new(ApiKey::OFFSET_COMMIT, refusal).times(usize::MAX));
    let app = stage.start(defaults(), &[], Duration::ZERO);
    stage.app(app).consumer.assign([t(0), t(1), t(7)]).unwrap();
    stage.run(70 * SECOND);
    let stalls =
        Vec::from_iter(stage.told().into_iter().filter(|text| !text.starts_with("an auto-commit failed")));
    assert_begin_with(&stalls, &["no progress in partition t-7", "no progress in partitions [t-0, t-1]"]);
    assert_says(&stalls[0], &["UNKNOWN_TOPIC_OR_PARTITION"]);
    assert_says(&stalls[1], &["GROUP_AUTHORIZATION_FAILED"]);
}

#[test]
fn a_group_that_cannot_be_joined_is_reported() {
    for config in each_protocol() {
        let mut stage = stage();
        let refusal = Effect::Error(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        stage.cluster().inject(Fault::new(ApiKey::FIND_COORDINATOR, refusal).times(usize::MAX));
        stage.start(config, &["t"], Duration::ZERO);
        stage.run(3 * MINUTE);
        stage.cluster().clear_faults();
        stage.run(10 * SECOND);
        assert_begin_with(
            &stage.told(),
            &[
                "the consumer cannot take its place in the group",
                "the consumer has its place in the group again",
            ],
        );
        assert_says(&stage.told()[0], &["COORDINATOR_NOT_AVAILABLE"]);
    }
}

#[test]
fn a_partition_that_is_quiet_paused_or_waiting_for_a_slow_handler_has_not_stalled() {
    let mut stage = stage();
    // Two of the partitions share a broker, and one of those has a backlog of several fetches.
    stage.cluster().move_leader("t", 1, NodeId(0)).unwrap();
    (0..50).for_each(|_| _ = stage.write("t", 0, 20));
    let app = stage.start(earliest().max_partition_fetch_bytes(4096), &[], SECOND);
    stage.app(app).consumer.assign((0..3).map(t)).unwrap();
    stage.run(10 * SECOND);
    stage
        .cluster()
        .inject(Fault::new(ApiKey::FETCH, Effect::DropResponse).on_node(NodeId(2)).times(usize::MAX));
    stage.run(10 * SECOND);
    stage.app(app).consumer.pause(&t(2)).unwrap();
    stage.run(10 * MINUTE);
    assert_begin_with(&stage.told(), &[]);
}

#[test]
fn the_consumer_goes_on_after_each_error_that_says_it_is_retriable() {
    for (api, code) in [
        (ApiKey::FETCH, ErrorCode::TOPIC_AUTHORIZATION_FAILED),
        (ApiKey::METADATA, ErrorCode::TOPIC_AUTHORIZATION_FAILED),
        (ApiKey::FIND_COORDINATOR, ErrorCode::GROUP_AUTHORIZATION_FAILED),
        (ApiKey::JOIN_GROUP, ErrorCode::UNKNOWN_SERVER_ERROR),
        (ApiKey::JOIN_GROUP, ErrorCode::INVALID_SESSION_TIMEOUT),
    ] {
        let mut stage = stage();
        stage.write("t", 0, 1);
        stage.cluster().inject(Fault::new(api, Effect::Error(code)).times(3));
        let mut consumer = stage.consumer(earliest().client(|client| client.metadata_max_age(10 * SECOND)));
        consumer.subscribe(["t"]).unwrap();
        let mut errors = Vec::new();
        while stage.elapsed() < MINUTE {
            match consumer.next_event() {
                Some(Event::Error(error)) => errors.push(error.is_retriable()),
                Some(_) => {}
                None => consumer.poll(Some(SECOND)).unwrap(),
            }
        }
        let has_recovered = consumer.metrics().records_consumed == 1;
        assert!(
            !errors.is_empty() && errors.iter().all(|&is_retriable| is_retriable == has_recovered),
            "{code}"
        );
    }
}

#[test]
fn a_broker_that_has_records_and_keeps_sending_none_is_reported() {
    reading(config().operation_timeout(3 * SECOND), 1, |rig| {
        let started = rig.world.sim.now();
        while rig.world.sim.now() < started + 4 * SECOND {
            rig.serve(vec![data(0, vec![])]);
        }
        rig.serve(vec![data(0, batch(0..1))]);
        let events = rig.events();
        assert_begin_with(&events, &["notice: no progress", "notice: progress has resumed", "t-0 [0]"]);
        assert_says(&events[0], &["has later records, and sends none"]);
    });
}

#[test]
fn a_sync_that_keeps_failing_and_a_topic_with_no_partitions_to_assign_are_reported() {
    let modern = defaults().group_protocol(GroupProtocol::Consumer);
    for (config, api, code) in [
        (defaults(), ApiKey::SYNC_GROUP, ErrorCode::REBALANCE_IN_PROGRESS),
        (defaults(), ApiKey::METADATA, ErrorCode::LEADER_NOT_AVAILABLE),
        (modern, ApiKey::METADATA, ErrorCode::LEADER_NOT_AVAILABLE),
    ] {
        let mut stage = stage();
        stage.cluster().inject(Fault::new(api, Effect::Error(code)).times(usize::MAX));
        stage.start(config, &["t"], Duration::ZERO);
        stage.run(70 * SECOND);
        stage.cluster().clear_faults();
        stage.run(20 * SECOND);
        assert_begin_with(
            &stage.told(),
            &["the consumer cannot take its place", "the consumer has its place"],
        );
        assert_says(&stage.told()[0], &[code.name().unwrap()]);
    }
}

#[test]
fn the_time_that_a_slow_handler_takes_is_not_held_against_a_broker() {
    let mut stage = stage();
    for index in 0..3 {
        stage.write("t", index, 5);
    }
    stage.start(earliest().operation_timeout(4 * SECOND), &["t"], 6 * SECOND);
    stage.run(2 * MINUTE);
    assert_eq!((stage.handled().len(), stage.told()), (15, vec![]));
}

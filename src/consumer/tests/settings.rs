use super::*;

#[test]
fn settings_that_conflict_or_are_out_of_range_are_refused_by_name() {
    let modern = config().group_protocol(GroupProtocol::Consumer);
    for (config, names) in [
        (config().auto_commit(true), "auto_commit and group_id"),
        (config().group_instance_id("one"), "group_instance_id and group_id"),
        (config().heartbeat_interval(HOUR), "heartbeat_interval and session_timeout"),
        (modern.clone().assignor(Range), "assignor and group_protocol"),
        (modern.session_timeout(HOUR), "session_timeout and group_protocol"),
        (config().remote_assignor("range"), "remote_assignor and group_protocol"),
        (config().group_id(""), "group_id must"),
        (config().buffer_memory(1000), "buffer_memory must"),
        (config().max_poll_records(0), "max_poll_records must"),
    ] {
        assert_says(&Consumer::new(config).unwrap_err(), &[names]);
    }
}

#[test]
fn a_call_that_cannot_be_made_says_why_and_changes_nothing() {
    reading(config(), 1, |rig| {
        let consumer = &mut rig.consumer;
        assert_eq!(
            (consumer.subscribe(["t"]), consumer.commit_done()),
            (Err(UsageError::NoGroup), Err(UsageError::NoGroup))
        );
        assert_says(&consumer.assign([TopicPartition::new("a b", 0)]).unwrap_err(), &["invalid topic name"]);
        assert_says(&consumer.assign([t(-1)]).unwrap_err(), &["-1", "negative"]);
        assert_says(&consumer.seek(&t(0), -2).unwrap_err(), &["-2", "t-0", "negative"]);
        let refused = (0..20_000).find_map(|_| consumer.list_offsets([]).err());
        assert_eq!((refused, rig.position(0)), (Some(UsageError::TooManyOperations(10_000)), Some(0)));
    });
    reading(in_group(), 1, |rig| {
        assert_eq!(rig.consumer.subscribe(["t"]), Err(UsageError::MixedAssignment));
        // The last auto-commit is given no time.
        rig.consumer.close_and_wait(Duration::ZERO).unwrap_err();
        assert_eq!(
            (rig.consumer.assign([t(0)]), rig.consumer.commit_done()),
            (Err(UsageError::Closed), Err(UsageError::Closed))
        );
    });
}

#[test]
fn the_largest_settings_overflow_nothing() {
    let config = in_group()
        .buffer_memory(usize::MAX)
        .fetch_max_bytes(usize::MAX)
        .max_partition_fetch_bytes(usize::MAX);
    let config =
        config.max_poll_records(usize::MAX).fetch_max_wait(Duration::MAX).auto_commit_interval(Duration::MAX);
    rig(
        config.offset_reset(OffsetReset::ByDuration(Duration::MAX)).operation_timeout(Duration::MAX),
        |rig| {
            rig.consumer.assign([t(0)]).unwrap();
            rig.serve_committed(-1, -1);
            assert_eq!(rig.serve_offset(0, ErrorCode::NONE), 0);
            rig.serve_commit(ErrorCode::NONE);
            rig.serve(vec![data(0, batch(0..1))]);
            rig.assert_events(&["t-0 [0]"]);
        },
    );
}

use super::*;

/// SHR-1
#[test]
fn it_joins_with_its_topics_repeats_them_after_an_error_and_joins_again_when_fenced() {
    subscribed(settings().rack("east"), |queue| {
        let told = |beat: &Asked<ShareGroupHeartbeatRequest>| {
            (beat.member_epoch, beat.subscribed_topic_names.clone())
        };
        let join = queue.beat(giving(3, &[0]));
        assert_eq!((told(&join), join.rack_id.as_deref()), ((0, Some(vec!["t".into()])), Some("east")));
        let busy = queue.beat(at(0).error_code(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
        assert_eq!((told(&busy), busy.seen.at - join.seen.at >= 2 * SECOND), ((3, None), true));
        assert_eq!(told(&queue.beat(at(4))), (3, Some(vec!["t".into()])));
        assert_eq!(queue.consumer.metrics().assigned_partitions, 1);

        queue.beat(at(0).error_code(ErrorCode::FENCED_MEMBER_EPOCH));
        assert_eq!(queue.consumer.metrics().assigned_partitions, 0);
        let again = queue.beat(at(5));
        assert_eq!((told(&again), &*again.member_id), (told(&join), queue.consumer.member_id()));
        assert_eq!(again.member_id, join.member_id);
        queue.consumer.subscribe(["t", "u"]).unwrap();
        assert_eq!(queue.unseen(ApiKey::SHARE_GROUP_HEARTBEAT), 1);
        queue.assert_events(&[]);
    });
}

#[test]
fn a_broker_without_share_groups_and_a_group_of_another_type_keep_it_out() {
    subscribed(settings(), |queue| {
        queue.beat(at(0).error_code(ErrorCode::GROUP_ID_NOT_FOUND).error_message("g is not a share group"));
        queue.assert_events(&["error: cannot use the group: the broker answered GROUP_ID_NOT_FOUND"]);
        assert!(queue.pass(10 * SECOND) < 20 && queue.unseen(ApiKey::SHARE_GROUP_HEARTBEAT) == 0);
        queue.consumer.subscribe(["t"]).unwrap();
        queue.beat(at(0).error_code(ErrorCode::UNSUPPORTED_VERSION));
        let Some(ShareEvent::Error(error @ ConsumerError::Group { is_fatal: true, .. })) =
            queue.consumer.next_event()
        else {
            panic!()
        };
        assert_says(&error, &["share.version"]);
    });
    assert_says(&ShareConsumer::new(ShareConsumerConfig::new("127.0.0.1:1")).unwrap_err(), &["group_id"]);
}

#[test]
fn a_member_whose_events_go_unread_gives_its_records_back_and_leaves() {
    joined(settings().max_poll_interval(10 * SECOND), |queue| {
        queue.serve(vec![whole(0, 0..3)]);
        queue.pass(10 * SECOND);
        assert_eq!(queue.beat(at(-1)).member_epoch, -1);
        let last = queue.confirm(ErrorCode::NONE);
        assert_eq!((last.share_session_epoch, last.said()), (-1, vec![(0, 0..=2, RELEASE)]));
        queue.assert_events(&["notice: next_event was not called"]);
        assert_eq!(queue.beat(at(2)).member_epoch, 0);
    });
}

/// SHR-9
#[test]
fn close_waits_for_the_fetch_sends_the_last_acknowledgements_with_epoch_minus_1_and_then_leaves() {
    joined(settings(), |queue| {
        queue.serve(vec![whole(0, 0..3)]);
        let (records, fetch) = (queue.records(), queue.expect::<ShareFetchRequest>());
        records.done();
        queue.consumer.close(10 * SECOND);
        queue.answer(&fetch, &fetched(vec![whole(1, 0..2)]));
        assert_eq!(queue.unseen(ApiKey::SHARE_GROUP_HEARTBEAT), 0);
        let last = queue.confirm(ErrorCode::NONE);
        assert_eq!(
            (last.share_session_epoch, last.said()),
            (-1, vec![(0, 0..=2, ACCEPT), (1, 0..=1, RELEASE)])
        );
        assert_eq!(queue.beat(at(-1)).member_epoch, -1);
        queue.assert_events(&["t-0 [(0..=2, Some(Accept))]: ok", "closed"]);
        assert_eq!(
            (queue.consumer.subscribe(["t"]), queue.consumer.next_deadline()),
            (Err(UsageError::Closed), None)
        );
    });
}

#[test]
fn a_close_that_runs_out_of_time_fails_what_is_unanswered() {
    joined(settings(), |queue| {
        queue.serve(vec![whole(0, 0..3)]);
        queue.assert_events(&["t-0 [0, 1, 2]"]);
        _ = queue.consumer.commit().unwrap();
        queue.consumer.close(SECOND);
        queue.pass(SECOND + MS);
        let failure = "t-0 [(0..=2, Some(Accept))]: the consumer is closed";
        queue.assert_events(&[failure, "commit: the consumer is closed", "closed"]);
    });
}

#[test]
fn after_unsubscribing_what_is_held_can_be_acknowledged_and_then_the_session_ends() {
    joined(settings(), |queue| {
        queue.serve(vec![whole(0, 0..3), whole(1, 0..2)]);
        let records = queue.records();
        queue.consumer.unsubscribe();
        queue.assert_events(&[]);
        let first = queue.confirm(ErrorCode::NONE);
        assert_eq!((first.share_session_epoch, first.said()), (1, vec![(1, 0..=1, RELEASE)]));
        records.done();
        let last = queue.confirm(ErrorCode::NONE);
        assert_eq!((last.share_session_epoch, last.said()), (-1, vec![(0, 0..=2, ACCEPT)]));
        assert_eq!(queue.unseen(ApiKey::SHARE_FETCH) + queue.unseen(ApiKey::SHARE_ACKNOWLEDGE), 0);
    });
}

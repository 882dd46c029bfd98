use super::*;

/// SHR-2, SHR-10
#[test]
fn each_request_takes_the_next_epoch_and_a_fetch_lists_only_what_has_changed() {
    subscribed(settings(), |queue| {
        queue.beat(giving(1, &[0, 1]));
        let open = queue.serve(vec![whole(0, 0..2), whole(1, 0..2)]);
        assert_eq!(open.session(), (0, vec![0, 1], vec![]));
        assert_eq!(
            (open.group_id.as_deref(), open.member_id.as_deref()),
            (Some("g"), Some(queue.consumer.member_id()))
        );
        let (first, second) = (queue.records(), queue.records());
        first.done();
        let fetch = queue.expect::<ShareFetchRequest>();
        assert_eq!(fetch.session(), (1, vec![0], vec![]));

        queue.beat(giving(2, &[0, 2]));
        second.done();
        assert_eq!(queue.unseen(ApiKey::SHARE_FETCH) + queue.unseen(ApiKey::SHARE_ACKNOWLEDGE), 0);
        queue.answer(&fetch, &fetched(vec![nothing(0)]));
        // Listing partition 1 in a fetch would keep it in the session.
        let apart = queue.confirm(ErrorCode::NONE);
        assert_eq!((apart.share_session_epoch, apart.said()), (2, vec![(1, 0..=1, ACCEPT)]));
        assert_eq!(apart.seen.connection, open.seen.connection);
        assert_eq!(queue.serve(vec![]).session(), (3, vec![2], vec![1]));
        assert_eq!(queue.serve(vec![]).session(), (4, vec![], vec![]));
    });
}

/// SHR-3
#[test]
fn a_lost_session_starts_again_with_no_acknowledgements_and_those_that_were_pending_fail() {
    let codes = [122, 123, 133].map(|code| Some(ErrorCode(code)));
    for code in codes.into_iter().chain([None]) {
        joined(settings(), |queue| {
            queue.serve(vec![whole(0, 0..2), whole(1, 0..2)]);
            let (sent, held) = (queue.records(), queue.records());
            sent.done();
            let fetch = queue.expect::<ShareFetchRequest>();
            match code {
                Some(code) => queue.answer(&fetch, &ShareFetchResponse::default().error_code(code)),
                None => queue.world.brokers().drop_connections(0),
            }
            held.done();
            let reopen = queue.expect::<ShareFetchRequest>();
            assert_eq!((reopen.session(), reopen.said()), ((0, vec![0, 1], vec![]), vec![]));
            _ = queue.consumer.commit().unwrap();
            queue.pass(MOMENT);
            let ended = "t-1 [(0..=1, Some(Accept))]: the lock on the records has ended";
            let full = (code == Some(ErrorCode::SHARE_SESSION_LIMIT_REACHED))
                .then_some("error: cannot use the group");
            let expected = full.into_iter().chain(["t-0 [(0..=1, Some(Accept))]: ", ended, "commit: "]);
            queue.assert_events(&Vec::from_iter(expected));
            let metrics = queue.consumer.metrics();
            assert_eq!((metrics.failed_acknowledgements, metrics.records_acknowledged), (4, 0));
        });
    }
}

/// SHR-3
#[test]
fn another_error_advances_the_epoch_backs_off_and_is_told_once() {
    joined(settings(), |queue| {
        let fetches = Vec::from_iter((0..4).map(|epoch| {
            let fetch = queue.expect::<ShareFetchRequest>();
            assert_eq!(fetch.session(), (epoch, vec![0, 1], vec![]));
            queue.answer(
                &fetch,
                &ShareFetchResponse::default().error_code(ErrorCode::GROUP_AUTHORIZATION_FAILED),
            );
            fetch.seen.at
        }));
        crate::client::tests::assert_backs_off(&crate::client::tests::gaps(fetches), &[100, 200, 400]);
        queue.assert_events(&["error: cannot use the group: the broker answered GROUP_AUTHORIZATION_FAILED"]);
    });
}

#[test]
fn a_broker_that_answers_at_once_with_nothing_causes_no_spin() {
    joined(settings(), |queue| {
        let senseless = || locked(0, vec![], &[(RangeInclusive::new(5, 3), 1), (-9..=-2, 1)]);
        let times = Vec::from_iter((0..4).map(|_| queue.serve(vec![senseless(), whole(7, 0..1)]).seen.at));
        crate::client::tests::assert_backs_off(&crate::client::tests::gaps(times), &[100, 200, 400]);
        queue.assert_events(&[]);
    });
}

/// SHR-7
#[test]
fn acknowledgements_stay_with_the_old_leader_and_fetching_follows_the_new_one() {
    joined(settings(), |queue| {
        queue.serve(vec![whole(0, 0..2)]);
        let records = queue.records();
        let leader = LeaderIdAndEpoch::default().leader_id(NodeId(1)).leader_epoch(6);
        queue.world.brokers().metadata.topics[0].partitions[0] = partition(0, 1, 6);
        let fetch = queue.expect::<ShareFetchRequest>();
        records.done();
        let moved = nothing(0).error_code(ErrorCode::NOT_LEADER_OR_FOLLOWER).current_leader(leader);
        queue.answer(&fetch, &fetched(vec![moved]));

        let (old, new) =
            (queue.confirm(ErrorCode::NOT_LEADER_OR_FOLLOWER), queue.expect::<ShareFetchRequest>());
        assert_eq!((old.seen.broker, old.said()), (0, vec![(0, 0..=1, ACCEPT)]));
        assert_eq!((new.seen.broker, new.session(), new.said()), (1, (0, vec![0], vec![]), vec![]));
        assert_eq!(queue.expect::<ShareFetchRequest>().session(), (3, vec![], vec![0]));
        queue.assert_events(&["t-0 [(0..=1, Some(Accept))]: the broker answered NOT_LEADER_OR_FOLLOWER"]);
    });
}

/// SHR-10
#[test]
fn a_partition_is_forgotten_until_a_fetch_that_says_so_has_succeeded() {
    subscribed(settings(), |queue| {
        let refuse = |queue: &mut Queue<'_>| {
            let fetch = queue.expect::<ShareFetchRequest>();
            queue.answer(&fetch, &ShareFetchResponse::default().error_code(ErrorCode::REQUEST_TIMED_OUT));
            fetch.session()
        };
        queue.beat(giving(1, &[0, 1]).heartbeat_interval_ms(10));
        refuse(queue);
        queue.beat(giving(2, &[0]));
        assert_eq!(refuse(queue), (1, vec![0], vec![1]));
        assert_eq!(queue.serve(vec![]).session(), (2, vec![0], vec![1]));
        assert_eq!(queue.serve(vec![]).session(), (3, vec![], vec![]));
    });
}

#[test]
fn a_partition_that_keeps_failing_is_told_of_once_for_each_spell() {
    joined(settings(), |queue| {
        let corrupt = || vec![nothing(0).error_code(ErrorCode::CORRUPT_MESSAGE)];
        [corrupt(), corrupt(), vec![nothing(0)], corrupt()]
            .into_iter()
            .for_each(|results| _ = queue.serve(results));
        queue.assert_events(&["error: cannot read topic t: the broker answered CORRUPT_MESSAGE"; 2]);
    });
}

//! A share consumer acquires only what its handler can finish within the lock.

use super::*;

/// Serves `fetches` fetches in full, to a handler that takes `per_record`. Gives each one's limit and mode.
fn work(queue: &mut Queue<'_>, per_record: Duration, fetches: usize) -> Vec<(i32, i8)> {
    let mut next = 0;
    let serve = |_| {
        let fetch = queue.expect::<ShareFetchRequest>();
        let offsets = next..next + i64::from(fetch.max_records);
        next = offsets.end;
        queue.answer(&fetch, &fetched(vec![whole(0, offsets)]));
        while let Some(event) = queue.consumer.next_event() {
            if let ShareEvent::Records(records) = event {
                queue.world.sim.sleep(per_record * records.record_count() as u32);
                records.done();
            }
        }
        (fetch.max_records, fetch.share_acquire_mode)
    };
    (0..fetches).map(serve).collect()
}

#[test]
fn shr_8_a_slow_handler_is_held_to_a_quarter_of_the_lock_and_a_quick_one_gets_whole_batches() {
    joined(at_first_run(), |queue| {
        let asked = work(queue, 70 * MS, 10);
        assert_eq!(asked, [1, 2, 4, 8, 16, 32, 64, 107, 107, 107].map(|records| (records, 1)));
    });
    // It has time for 500 records, but not for all that a batch may hold.
    joined(at_first_run(), |queue| assert_eq!(work(queue, 5 * MS, 12)[11], (500, 1)));
    joined(at_first_run(), |queue| assert_eq!(work(queue, MOMENT, 12)[11], (500, 0)));
}

#[test]
fn records_that_a_worker_holds_count_until_they_are_renewed_or_their_lock_ends() {
    for renews in [false, true] {
        joined(at_first_run(), |queue| {
            let fetch = queue.expect::<ShareFetchRequest>();
            queue.answer(&fetch, &fetched(vec![whole(0, 0..1)]));
            let Some(ShareEvent::Records(held)) = queue.consumer.next_event() else { panic!() };
            queue.pass(5 * SECOND);
            assert_eq!(queue.unseen(ApiKey::SHARE_FETCH), 0);
            if renews {
                held.renew();
                let renewal = queue.expect::<ShareAcknowledgeRequest>();
                queue.answer(&renewal, &ShareAcknowledgeResponse::default());
            } else {
                queue.pass(26 * SECOND);
            }
            assert_eq!(queue.unseen(ApiKey::SHARE_FETCH), 1);
        });
    }
}

#[test]
fn a_broker_with_no_record_limit_is_asked_for_one_batch_and_its_records_come_in_small_events() {
    subscribed(at_first_run(), |queue| {
        queue.world.brokers().versions.insert(ApiKey::SHARE_FETCH, (1, 1));
        queue.beat(giving(1, &[0]).heartbeat_interval_ms(1_000_000));
        let fetch = queue.expect::<ShareFetchRequest>();
        assert_eq!((fetch.max_records, fetch.share_acquire_mode), (1, 0));
        queue.answer(&fetch, &fetched(vec![whole(0, 0..400)]));
        let mut sizes = Vec::new();
        while sizes.iter().sum::<usize>() < 400 {
            let Some(ShareEvent::Records(records)) = queue.consumer.next_event() else {
                queue.pass(MOMENT);
                continue;
            };
            sizes.push(records.record_count());
            queue.world.sim.sleep(70 * MS * records.record_count() as u32);
            records.done();
        }
        assert_eq!(sizes, [1, 2, 4, 8, 16, 32, 64, 107, 97, 48, 21]);
        let acknowledgement = queue.expect::<ShareAcknowledgeRequest>();
        queue.answer(&acknowledgement, &ShareAcknowledgeResponse::default());
        assert_eq!(queue.expect::<ShareFetchRequest>().max_records, 1);
    });
}

#[test]
fn shr_8_the_lock_does_not_run_while_a_fetch_waits_out_a_throttle() {
    joined(settings().fetch_max_wait(500 * MS).client(|client| client.request_timeout(MINUTE)), |queue| {
        let fetch = queue.expect::<ShareFetchRequest>();
        queue.answer(&fetch, &fetched(vec![]).throttle_time_ms(40_000));
        queue.pass(39 * SECOND);
        let fetch = queue.expect::<ShareFetchRequest>();
        queue.answer(&fetch, &fetched(vec![whole(0, 0..2)]));
        assert!(matches!(queue.consumer.next_event(), Some(ShareEvent::Records(_))));
    });
}

#[test]
fn a_partition_that_keeps_failing_is_reported_and_so_is_its_recovery() {
    joined(settings().operation_timeout(3 * SECOND), |queue| {
        let started = queue.world.sim.now();
        while queue.world.sim.now() < started + 5 * SECOND {
            let fetch = queue.expect::<ShareFetchRequest>();
            queue.answer(&fetch, &fetched(vec![nothing(1).error_code(ErrorCode::KAFKA_STORAGE_ERROR)]));
        }
        let fetch = queue.expect::<ShareFetchRequest>();
        queue.answer(&fetch, &fetched(vec![]));
        queue.assert_events(&[
            "notice: no progress in partition t-1",
            "notice: progress has resumed in partition t-1",
        ]);
    });
}

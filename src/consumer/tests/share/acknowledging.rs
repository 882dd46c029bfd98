use super::*;
use crate::serialization::Standard;

/// SHR-5, SHR-6
#[test]
fn single_verdicts_go_as_rising_ranges_and_a_poll_acknowledges_nothing() {
    joined(settings(), |queue| {
        queue.serve(vec![whole(0, 0..8)]);
        let (records, fetch) = (queue.records(), queue.expect::<ShareFetchRequest>());
        assert_eq!(fetch.said(), []);
        let verdicts =
            [(5, Acknowledgement::Reject), (2, Acknowledgement::Release), (1, Acknowledgement::Release)];
        verdicts.into_iter().for_each(|(offset, what)| records.acknowledge(offset, what).unwrap());
        for offset in [5, 8, -1, i64::MAX] {
            assert_says(
                &records.acknowledge(offset, Acknowledgement::Accept).unwrap_err(),
                &["no record at offset"],
            );
        }
        std::thread::spawn(move || records.done()).join().unwrap();
        queue.answer(&fetch, &fetched(vec![]));
        let expected = [(0..=0, ACCEPT), (1..=2, RELEASE), (3..=4, ACCEPT), (5..=5, REJECT), (6..=7, ACCEPT)];
        assert_eq!(queue.confirm(ErrorCode::NONE).said(), expected.map(|(offsets, said)| (0, offsets, said)));
        assert_eq!(
            (queue.consumer.metrics().records_acknowledged, queue.consumer.metrics().records_held),
            (8, 0)
        );
    });
}

/// SHR-6
#[test]
fn records_that_are_dropped_or_cannot_be_deserialized_are_released() {
    joined(settings(), |queue| {
        let batches = [batch(0..1), batch_with(1..2, 3, Compression::None, None), batch(2..3)].concat();
        queue.serve(vec![locked(0, batches, &[(0..=2, 1)]), whole(1, 4..6)]);
        let (records, mut numbers) = (queue.records(), Deserializers::<i32, i32>::new(Standard, Standard));
        assert!(numbers.read_shared(&records).map(|result| result.is_ok()).eq([true, false, true]));
        records.done();
        drop(queue.records());
        let expected = [(0, 0..=0, ACCEPT), (0, 1..=1, RELEASE), (0, 2..=2, ACCEPT), (1, 4..=5, RELEASE)];
        assert_eq!(queue.expect::<ShareFetchRequest>().said(), expected);
        queue.assert_events(&["notice: records of partition t-1 from offset 4 were dropped"]);
    });
}

/// SHR-7, SHR-8
#[test]
fn each_partition_has_a_result_of_its_own_and_a_commit_tells_of_the_first_failure() {
    joined(settings(), |queue| {
        queue.serve(vec![whole(0, 0..2), whole(1, 0..2)]);
        queue.assert_events(&["t-0", "t-1"]);
        queue.serve(vec![whole(0, 2..4).acknowledge_error_code(ErrorCode::INVALID_RECORD_STATE), nothing(1)]);
        let late = "t-0 [(0..=1, Some(Accept))]: the broker answered INVALID_RECORD_STATE";
        queue.assert_events(&[late, "t-1 [(0..=1, Some(Accept))]: ok", "t-0 [2, 3]"]);

        _ = queue.consumer.commit().unwrap();
        _ = queue.consumer.commit().unwrap();
        queue.pass(SECOND);
        queue.assert_events(&[]);
        assert_eq!(queue.confirm(ErrorCode::NONE).said(), [(0, 2..=3, ACCEPT)]);
        let failed = "commit: the broker answered INVALID_RECORD_STATE";
        queue.assert_events(&["t-0 [(2..=3, Some(Accept))]: ok", failed, "commit: ok"]);
    });
}

#[test]
fn a_commit_ends_by_its_deadline() {
    joined(settings(), |queue| {
        queue.serve(vec![whole(0, 0..2)]);
        queue.assert_events(&["t-0"]);
        assert_says(&queue.consumer.commit_and_wait(SECOND).unwrap_err(), &["timed out after 1s"]);
        queue.confirm(ErrorCode::NONE);
        assert!(queue.consumer.commit_and_wait(SECOND).is_ok());
    });
}

/// SHR-8
#[test]
fn what_is_said_of_an_old_delivery_does_not_touch_the_new_one() {
    joined(settings(), |queue| {
        queue.serve(vec![whole(0, 0..3)]);
        let (stale, fetch) = (queue.records(), queue.expect::<ShareFetchRequest>());
        stale.acknowledge(2, Acknowledgement::Reject).unwrap();
        queue.answer(&fetch, &fetched(vec![whole(0, 1..4)]));
        stale.done();
        queue.pass(MOMENT);
        let ended = ["t-0 [(2..=2, Some(Reject))]: the lock", "t-0 [(0..=1, Some(Accept))]: the lock"];
        queue.assert_events(&[ended[0], ended[1], "t-0 [1, 2, 3]"]);
        assert_eq!(queue.serve(vec![nothing(0)]).said(), [(0, 1..=3, ACCEPT)]);
    });
}

#[test]
fn renewing_at_every_turn_leaves_room_for_acknowledgements() {
    joined(settings().max_poll_records(2), |queue| {
        queue.serve(vec![whole(0, 0..2), whole(1, 0..2)]);
        let (slow, quick) = (queue.records(), queue.records());
        slow.renew();
        let first = queue.expect::<ShareAcknowledgeRequest>();
        quick.done();
        slow.renew();
        queue.answer(&first, &ShareAcknowledgeResponse::default());
        assert_eq!(queue.confirm(ErrorCode::NONE).said(), [(1, 0..=1, ACCEPT)]);
        let second = queue.confirm(ErrorCode::NONE);
        assert!(second.is_renew_ack && second.seen.at - first.seen.at >= 250 * MS);
    });
}

/// SHR-9
#[test]
fn a_renewal_goes_alone_with_its_flag_and_names_only_what_is_still_held() {
    joined(settings(), |queue| {
        queue.serve(vec![whole(0, 0..3)]);
        let records = queue.records();
        (0..3).for_each(|_| records.renew());
        records.acknowledge(1, Acknowledgement::Accept).unwrap();
        let renewal = queue.confirm(ErrorCode::NONE);
        assert_eq!(
            (renewal.is_renew_ack, renewal.said()),
            (true, vec![(0, 0..=0, RENEW), (0, 2..=2, RENEW)])
        );
        let fetch = queue.expect::<ShareFetchRequest>();
        assert_eq!((fetch.is_renew_ack, fetch.said()), (false, vec![(0, 1..=1, ACCEPT)]));
        queue.assert_events(&["t-0 [(0..=0, None), (2..=2, None)]: ok"]);
    });
}

/// SHR-9
#[test]
fn a_broker_that_cannot_renew_says_so_and_keeps_its_session() {
    subscribed(settings(), |queue| {
        queue.world.brokers().versions.insert(ApiKey::SHARE_ACKNOWLEDGE, (1, 1));
        queue.beat(giving(1, &[0]));
        queue.serve(vec![whole(0, 0..3)]);
        let records = queue.records();
        records.renew();
        assert_eq!(queue.expect::<ShareFetchRequest>().session().0, 1);
        let Some(ShareEvent::Acknowledged(renewal)) = queue.consumer.next_event() else { panic!() };
        assert_says(&renewal.result.unwrap_err(), &["speaks", "ShareAcknowledge"]);
    });
}

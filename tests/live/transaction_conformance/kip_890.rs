//! Partitions are added by the first write, and each transaction has its own epoch.

use super::*;

pub(super) const SUITE: [Check; 6] = [
    implicit_adds,
    ends_and_retries,
    fencing_by_kip_890,
    timing_out_by_kip_890,
    implicit_offsets,
    consumer_members,
];

fn implicit_adds(rig: &mut Rig<'_, '_>) {
    assert_eq!(rig.write(12, (0, 0), 0), Err(Code::INVALID_PRODUCER_ID_MAPPING));
    let first = rig.init(NOBODY).unwrap();
    assert_eq!(rig.write(12, bumped(first, 1), 0), Err(Code::INVALID_PRODUCER_EPOCH));
    assert_eq!(rig.write(12, first, 1), Err(Code::OUT_OF_ORDER_SEQUENCE_NUMBER));
    assert_eq!(rig.write(12, first, 0), Ok(0));
    let second = rig.end(5, first, COMMIT).unwrap();
    assert_eq!(rig.log(2), [(0, None), (1, Some(Marker::Commit))]);
    assert_eq!(rig.write(12, first, 0), Err(Code::INVALID_PRODUCER_EPOCH), "a late duplicate");
    assert_eq!(rig.write(13, second, 1), Err(Code::OUT_OF_ORDER_SEQUENCE_NUMBER));
    let third = rig.end(5, second, COMMIT).expect("the refused write opened a transaction");
    assert_eq!(rig.write(13, third, 0), Ok(3));
}

fn ends_and_retries(rig: &mut Rig<'_, '_>) {
    let first = rig.init(NOBODY).unwrap();
    let [second, third, fourth, fifth] = [1, 2, 3, 4].map(|by| bumped(first, by));
    assert_eq!(rig.end(5, first, COMMIT), Err(Code::INVALID_TXN_STATE), "nothing was written");
    assert_eq!(rig.end(5, first, ABORT), Ok(second));
    assert_eq!(rig.end(5, first, ABORT), Ok(second), "a retry");
    assert_eq!(rig.end(5, first, COMMIT), Err(Code::INVALID_TXN_STATE));
    assert_eq!(rig.end(5, second, COMMIT), Err(Code::INVALID_TXN_STATE));

    rig.write(12, second, 0).unwrap();
    assert_eq!(rig.end(5, first, ABORT), Err(Code::PRODUCER_FENCED), "too late for a retry");
    assert_eq!(rig.end(5, (first.0 + 1, 1), ABORT), Err(Code::INVALID_PRODUCER_ID_MAPPING));
    assert_eq!(rig.end(5, second, COMMIT), Ok(third));
    assert_eq!(rig.end(5, second, COMMIT), Ok(third), "a retry");
    assert_eq!(rig.end(5, second, ABORT), Err(Code::INVALID_TXN_STATE));
    assert_eq!(rig.end(5, third, COMMIT), Err(Code::INVALID_TXN_STATE));
    assert_eq!(rig.end(5, third, ABORT), Ok(fourth));
    assert_eq!(rig.init(third), Ok(fourth), "taken for a retry");
    assert_eq!(rig.end(5, third, ABORT), Err(Code::PRODUCER_FENCED));
    assert_eq!(rig.init(fourth), Ok(fifth));
}

fn fencing_by_kip_890(rig: &mut Rig<'_, '_>) {
    let old = rig.begin(12, 60_000);
    assert_eq!(rig.init_once(rig.init_request(NOBODY)), Err(Code::CONCURRENT_TRANSACTIONS));
    // Until its successor asks again, the old producer can take the abort for its own.
    assert_eq!(rig.end(5, old, ABORT), Ok(bumped(old, 1)));
    assert_eq!(rig.end(5, old, COMMIT), Err(Code::INVALID_TXN_STATE));
    assert_eq!(rig.init(NOBODY), Ok(bumped(old, 2)));
    for stale in [old, bumped(old, 1)] {
        assert_eq!(rig.write(12, stale, 0), Err(Code::INVALID_PRODUCER_EPOCH));
        assert_eq!(rig.commit(5, rig.offsets(stale, 1)), Err(Code::INVALID_PRODUCER_EPOCH));
        assert_eq!(rig.end(5, stale, COMMIT), Err(Code::PRODUCER_FENCED));
        assert_eq!(rig.end(5, stale, ABORT), Err(Code::PRODUCER_FENCED));
    }
}

fn timing_out_by_kip_890(rig: &mut Rig<'_, '_>) {
    let producer = rig.begin(12, 1000);
    assert_eq!(rig.log(2), [(0, None), (1, Some(Marker::Abort))]);
    assert_eq!(rig.write(12, producer, 1), Err(Code::INVALID_PRODUCER_EPOCH));
    assert_eq!(rig.commit(5, rig.offsets(producer, 1)), Err(Code::INVALID_PRODUCER_EPOCH));
    assert_eq!(rig.end(5, producer, COMMIT), Err(Code::INVALID_TXN_STATE));
    assert_eq!(rig.end(5, producer, ABORT), Ok(bumped(producer, 1)));
    assert_eq!(rig.write(12, bumped(producer, 1), 0), Ok(2));
}

fn implicit_offsets(rig: &mut Rig<'_, '_>) {
    let mut producer = rig.init(NOBODY).unwrap();
    assert_eq!(rig.commit(5, rig.offsets((producer.0 + 1, 0), 1)), Err(Code::INVALID_PRODUCER_ID_MAPPING));
    for (version, code) in [(5, Code::ILLEGAL_GENERATION), (6, Code::GROUP_ID_NOT_FOUND)] {
        assert_eq!(
            rig.commit(version, rig.offsets(producer, 1).member_id("a").generation_id_or_member_epoch(1)),
            Err(code)
        );
    }
    for version in [5, 6] {
        assert_eq!(rig.commit(version, rig.offsets(producer, version.into())), Ok(()));
        assert_eq!(rig.committed(true), Err(Code::UNSTABLE_OFFSET_COMMIT));
        producer = rig.end(5, producer, COMMIT).unwrap();
        assert_eq!(rig.await_committed(), i64::from(version));
    }
    let mut stranger = rig.offsets(producer, 1);
    stranger.topics[0].topic_id = Uuid([9; 16]);
    assert_eq!(rig.commit(6, stranger), Err(Code::UNKNOWN_TOPIC_ID));
    assert_eq!(rig.end(5, producer, COMMIT), Err(Code::INVALID_TXN_STATE), "that opened nothing");
}

fn consumer_members(rig: &mut Rig<'_, '_>) {
    let producer = rig.init(NOBODY).unwrap();
    let mut beat = ConsumerGroupHeartbeatRequest::default()
        .group_id(&*rig.id)
        .member_id("a")
        .instance_id("one")
        .rebalance_timeout_ms(30_000)
        .subscribed_topic_names(vec![rig.topic.name.clone()])
        .topic_partitions(Vec::new());
    rig.until(|rig| {
        let response = rig.call_group(beat.clone());
        beat.member_epoch = response.member_epoch;
        response.assignment.is_some_and(|assignment| !assignment.topic_partitions.is_empty())
    });
    let epoch = beat.member_epoch;
    for (version, member, epoch, instance, code) in [
        (5, "a", epoch, Some("one"), Code::NONE),
        (5, "a", epoch, Some("two"), Code::NONE),
        (5, "", -1, None, Code::NONE),
        (5, "b", epoch, Some("one"), Code::UNKNOWN_MEMBER_ID),
        (5, "a", epoch + 1, None, Code::ILLEGAL_GENERATION),
        (6, "a", epoch + 1, None, Code::STALE_MEMBER_EPOCH),
        (6, "a", epoch - 1, None, Code::STALE_MEMBER_EPOCH),
    ] {
        let request = rig.offsets(producer, 1).member_id(member).generation_id_or_member_epoch(epoch);
        let request = request.group_instance_id(instance.map(String::from));
        assert_eq!(rig.commit(version, request), code.into_result(), "{member} {epoch} {instance:?}");
    }
}

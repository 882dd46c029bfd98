//! Before KIP-890, which newer brokers still serve.

use super::*;

pub(super) const SUITE: [Check; 11] = [
    refused_inits,
    epoch_bumps,
    adding,
    writing_and_ending,
    late_duplicate,
    reading,
    fencing,
    bump_in_an_open_transaction,
    timing_out,
    pending_offsets,
    classic_members,
];

fn refused_inits(rig: &mut Rig<'_, '_>) {
    let request = rig.init_request(NOBODY);
    for (request, code) in [
        (request.clone().transactional_id(""), Code::INVALID_REQUEST),
        (request.clone().producer_id(5), Code::INVALID_REQUEST),
        (request.clone().transaction_timeout_ms(0), Code::INVALID_TRANSACTION_TIMEOUT),
        (request.clone().transaction_timeout_ms(900_001), Code::INVALID_TRANSACTION_TIMEOUT),
    ] {
        assert_eq!(rig.init_once(request), Err(code));
    }
    let nodes = rig.kafka.client.metadata().cluster().nodes();
    let other = nodes.iter().find(|node| node.id() != rig.coordinator.id()).unwrap().clone();
    assert_eq!(rig.kafka.call(&other, request).unwrap().error_code, Code::NOT_COORDINATOR);
}

fn epoch_bumps(rig: &mut Rig<'_, '_>) {
    let first = rig.init((1 << 40, 7)).unwrap();
    assert_eq!((first.0 == 1 << 40, first.1), (false, 0), "an unknown id starts afresh");
    assert_eq!(rig.init(first), Ok(bumped(first, 1)));
    assert_eq!(rig.init(first), Ok(bumped(first, 1)), "a retry");
    assert_eq!(rig.init(bumped(first, 1)), Ok(bumped(first, 2)));
    assert_eq!(rig.init(first), Err(Code::PRODUCER_FENCED));
    assert_eq!(rig.init((first.0 + 1, 2)), Err(Code::PRODUCER_FENCED));
    assert_eq!(rig.call(in_version(3, rig.init_request(first))).error_code, Code::INVALID_PRODUCER_EPOCH);
    assert_eq!(rig.init(NOBODY), Ok(bumped(first, 3)));
    assert_eq!(rig.init(bumped(first, 2)), Err(Code::PRODUCER_FENCED), "a takeover is no retry");
}

fn adding(rig: &mut Rig<'_, '_>) {
    assert_eq!(rig.add((0, 0), 0), Err(Code::INVALID_PRODUCER_ID_MAPPING));
    let producer = rig.init(NOBODY).unwrap();
    assert_eq!(
        rig.add_once(3, producer, &[0, 2]),
        [Code::OPERATION_NOT_ATTEMPTED, Code::UNKNOWN_TOPIC_OR_PARTITION]
    );
    assert_eq!(rig.end(3, producer, ABORT), Err(Code::INVALID_TXN_STATE), "nothing was added");
    assert_eq!(rig.add((producer.0 + 1, 0), 0), Err(Code::INVALID_PRODUCER_ID_MAPPING));
    for (version, code) in [(1, Code::INVALID_PRODUCER_EPOCH), (2, Code::PRODUCER_FENCED)] {
        assert_eq!(rig.add_once(version, bumped(producer, 1), &[0]), [code]);
        assert_eq!(rig.add_offsets(version, bumped(producer, 1)), Err(code));
        assert_eq!(rig.end(version, bumped(producer, 1), ABORT), Err(code));
    }
    (0..=3).for_each(|version| assert_eq!(rig.add_once(version, producer, &[0, 1]), [Code::NONE; 2]));
    assert_eq!(rig.end(3, producer, COMMIT), Ok(NOBODY));
    assert_eq!(rig.log(1), [(0, Some(Marker::Commit))], "a marker even without records");
}

fn writing_and_ending(rig: &mut Rig<'_, '_>) {
    let producer = rig.init(NOBODY).unwrap();
    let plain = |sequence| ProducerStamp::new(producer.0, 0, sequence);
    if rig.verifies_partitions {
        assert_eq!(rig.write(10, producer, 0), Err(Code::INVALID_TXN_STATE));
        assert_eq!(rig.write(11, producer, 0), Err(Code::TRANSACTION_ABORTABLE));
        rig.add(producer, 0).unwrap();
        assert_eq!(rig.write(11, (producer.0 + 1, 0), 0), Err(Code::INVALID_PRODUCER_ID_MAPPING));
        assert_eq!(rig.write(11, bumped(producer, 1), 0), Err(Code::INVALID_PRODUCER_EPOCH));
    } else {
        assert_eq!(rig.write(11, producer, 0), Ok(0), "though the partition has not been added");
        rig.add(producer, 0).unwrap();
    }
    assert_eq!(
        rig.send(11, 0, plain(0).in_transaction(), None),
        Err(Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    );
    assert_eq!(rig.write(11, producer, 0), Ok(0));
    assert_eq!(rig.write(11, producer, 0), Ok(0), "a duplicate");
    assert_eq!(rig.send(11, 0, plain(1), None), Err(Code::INVALID_TXN_STATE));
    assert_eq!(rig.end(4, producer, COMMIT), Ok(NOBODY));
    assert_eq!(rig.end(4, producer, COMMIT), Ok(NOBODY), "a retry");
    assert_eq!(rig.end(4, producer, ABORT), Err(Code::INVALID_TXN_STATE));

    rig.add(producer, 0).unwrap();
    assert_eq!(rig.write(11, producer, 2), Err(Code::OUT_OF_ORDER_SEQUENCE_NUMBER));
    assert_eq!(rig.write(11, producer, 1), Ok(2));
    assert_eq!(rig.write(11, producer, 0), Ok(0), "a sequence that restarts is taken for a duplicate");
    assert_eq!(rig.end(4, producer, ABORT), Ok(NOBODY));
    assert_eq!(rig.end(4, producer, ABORT), Ok(NOBODY), "a retry");
    assert_eq!(rig.end(4, producer, COMMIT), Err(Code::INVALID_TXN_STATE));
    assert_eq!(rig.log(4), [(0, None), (0, Some(Marker::Commit)), (0, None), (0, Some(Marker::Abort))]);
}

fn late_duplicate(rig: &mut Rig<'_, '_>) {
    let producer = rig.begin(11, 60_000);
    rig.end(4, producer, COMMIT).unwrap();
    rig.log(2);
    if !rig.verifies_partitions {
        return assert_eq!(rig.write(11, producer, 0), Ok(0), "it is taken for a duplicate");
    }
    assert_eq!(rig.write(11, producer, 0), Err(Code::TRANSACTION_ABORTABLE));
    // The leader now expects the refused batch to come again, until the next marker.
    rig.add(producer, 0).unwrap();
    assert_eq!(rig.write(11, producer, 1), Err(Code::OUT_OF_ORDER_SEQUENCE_NUMBER));
    rig.end(4, producer, ABORT).unwrap();
    rig.add(producer, 0).unwrap();
    assert_eq!(rig.write(11, producer, 1), Ok(3));
}

fn reading(rig: &mut Rig<'_, '_>) {
    // The high watermark, the last stable offset, how many batches, and where aborted transactions begin.
    let view = |result: FetchPartitionResponse| {
        let aborted =
            result.aborted_transactions.map(|all| Vec::from_iter(all.iter().map(|one| one.first_offset)));
        let batches = Batches::new(&result.records.unwrap()).count();
        (result.high_watermark, result.last_stable_offset, batches, aborted)
    };
    let producer = rig.begin(11, 60_000);
    assert_eq!(view(rig.fetch(0, 0)), (1, 0, 1, None));
    assert_eq!(view(rig.fetch(0, 1)), (1, 0, 0, Some(vec![])));
    assert_eq!(rig.fetch(1, 1).error_code, Code::NONE, "past the stable offset is still in range");
    assert_eq!([-1, 0].map(|timestamp| rig.stable_offset_at(timestamp)), [0, -1]);

    let lane = rig.kafka.leader(&rig.topic, 0).lane(Lane::FETCH);
    let mut parked =
        rig.kafka.client.send(lane, rig.topic.fetch(0, 0).isolation_level(1).max_wait_ms(600_000));
    rig.end(3, producer, ABORT).unwrap();
    let mut woken = rig.kafka.driver.until(rig.kafka.client, |_| parked.take()).unwrap();
    assert_eq!(view(woken.responses.remove(0).partitions.remove(0)), (2, 2, 2, Some(vec![0])));

    for (sequence, ending) in [(1, Some(COMMIT)), (2, Some(ABORT)), (3, None)] {
        rig.add(producer, 0).unwrap();
        rig.write(11, producer, sequence).unwrap();
        ending.into_iter().for_each(|ending| _ = rig.end(3, producer, ending).unwrap());
    }
    assert_eq!(view(rig.fetch(1, 1)), (7, 6, 5, Some(vec![0, 4])));
    assert_eq!(view(rig.fetch(2, 1)), (7, 6, 4, Some(vec![4])));
    assert_eq!([-1, 0].map(|timestamp| rig.stable_offset_at(timestamp)), [6, 0]);
}

fn fencing(rig: &mut Rig<'_, '_>) {
    let old = rig.begin(11, 60_000);
    assert_eq!(rig.init_once(rig.init_request(NOBODY)), Err(Code::CONCURRENT_TRANSACTIONS));
    assert_eq!(rig.init(NOBODY), Ok(bumped(old, 2)));
    assert_eq!(rig.log(2), [(0, None), (1, Some(Marker::Abort))]);
    assert_eq!(rig.write(11, old, 1), Err(Code::INVALID_PRODUCER_EPOCH));
    assert_eq!(rig.add(old, 1), Err(Code::PRODUCER_FENCED));
    let verdict = if rig.verifies_partitions { Err(Code::INVALID_PRODUCER_EPOCH) } else { Ok(()) };
    assert_eq!(rig.commit(3, rig.offsets(old, 1)), verdict);
    assert_eq!(rig.end(4, old, COMMIT), Err(Code::PRODUCER_FENCED));
    assert_eq!(rig.end(4, old, ABORT), Err(Code::PRODUCER_FENCED));
    assert_eq!(rig.init(old), Err(Code::PRODUCER_FENCED));

    // A fenced producer's bump fails, yet it aborts its successor's transaction.
    let new = bumped(old, 2);
    rig.add(new, 0).unwrap();
    assert_eq!(rig.init_once(rig.init_request(old)), Err(Code::CONCURRENT_TRANSACTIONS));
    assert_eq!(rig.init(old), Err(Code::PRODUCER_FENCED));
    assert_eq!(rig.add(new, 1), Err(Code::PRODUCER_FENCED));
}

fn bump_in_an_open_transaction(rig: &mut Rig<'_, '_>) {
    let producer = rig.begin(11, 60_000);
    assert_eq!(rig.init_once(rig.init_request(producer)), Err(Code::CONCURRENT_TRANSACTIONS));
    let expected = if rig.has_kip_890 { Ok(bumped(producer, 1)) } else { Err(Code::PRODUCER_FENCED) };
    assert_eq!(rig.init(producer), expected);
}

fn timing_out(rig: &mut Rig<'_, '_>) {
    let producer = rig.begin(11, 1000);
    assert_eq!(rig.log(2), [(0, None), (1, Some(Marker::Abort))]);
    assert_eq!(rig.write(11, producer, 1), Err(Code::INVALID_PRODUCER_EPOCH));
    assert_eq!(rig.add(producer, 1), Err(Code::PRODUCER_FENCED));
    assert_eq!(rig.end(4, producer, COMMIT), Err(Code::PRODUCER_FENCED));
    assert_eq!(rig.end(4, producer, ABORT), Err(Code::PRODUCER_FENCED));
    let expected = if rig.has_kip_890 { Ok(bumped(producer, 1)) } else { Err(Code::PRODUCER_FENCED) };
    assert_eq!(rig.init(producer), expected);
}

fn pending_offsets(rig: &mut Rig<'_, '_>) {
    let producer = rig.init(NOBODY).unwrap();
    if rig.verifies_partitions {
        assert_eq!(rig.commit(3, rig.offsets(producer, 5)), Err(Code::INVALID_TXN_STATE));
        assert_eq!(rig.commit(4, rig.offsets(producer, 5)), Err(Code::TRANSACTION_ABORTABLE));
    } else {
        assert_eq!(rig.commit(3, rig.offsets(producer, 5)), Ok(()), "though the group has not been added");
    }
    for (offset, ending, before, after) in [(5, COMMIT, -1, 5), (6, ABORT, 5, 5)] {
        rig.add_offsets(3, producer).unwrap();
        (0..=4).for_each(|version| assert_eq!(rig.commit(version, rig.offsets(producer, offset)), Ok(())));
        assert_eq!(
            (rig.committed(false), rig.committed(true)),
            (Ok(before), Err(Code::UNSTABLE_OFFSET_COMMIT))
        );
        rig.end(3, producer, ending).unwrap();
        assert_eq!(rig.await_committed(), after);
    }

    rig.add_offsets(3, producer).unwrap();
    let at = TxnOffsetCommitPartition::default();
    for (given, code) in [
        (at.clone().partition_index(2), Code::UNKNOWN_TOPIC_OR_PARTITION),
        (at.committed_metadata("x".repeat(4097)), Code::OFFSET_METADATA_TOO_LARGE),
    ] {
        let mut request = rig.offsets(producer, 0);
        request.topics[0].partitions = vec![given];
        assert_eq!(rig.commit(3, request), Err(code));
    }
    rig.commit(3, rig.offsets(producer, 7)).unwrap();
    let partitions = vec![OffsetCommitPartition::default().committed_offset(8)];
    let topics = vec![OffsetCommitTopic::default().name(&*rig.topic.name).partitions(partitions)];
    rig.call_group(OffsetCommitRequest::default().group_id(&*rig.id).topics(topics));
    rig.end(3, producer, COMMIT).unwrap();
    assert_eq!(rig.await_committed(), 8, "the offset that arrived last stands");
}

fn classic_members(rig: &mut Rig<'_, '_>) {
    let producer = rig.init(NOBODY).unwrap();
    rig.add_offsets(3, producer).unwrap();
    let request = rig.offsets(producer, 1);
    let no_group = if rig.kafka.is_before(4, 0) { Code::UNKNOWN_MEMBER_ID } else { Code::ILLEGAL_GENERATION };
    assert_eq!(rig.commit(3, request.clone().member_id("a").generation_id_or_member_epoch(1)), Err(no_group));
    let join = JoinGroupRequest::default()
        .group_id(&*rig.id)
        .group_instance_id("one")
        .session_timeout_ms(30_000)
        .rebalance_timeout_ms(30_000)
        .protocol_type("test")
        .protocols(vec![JoinGroupProtocol::default().name("x")]);
    // It never syncs, so a plain commit would get REBALANCE_IN_PROGRESS.
    let member = rig.call_group(join).member_id;
    // Kafka 2.8 checks neither a missing generation nor an instance id that it does not know.
    let is_lenient = rig.kafka.is_before(3, 0);
    let unless_lenient = |code| if is_lenient { Code::NONE } else { code };
    for (member, generation, instance, code) in [
        (&*member, 1, Some("one"), Code::NONE),
        (&member, 1, None, Code::NONE),
        ("", -1, None, Code::NONE),
        (&member, 2, None, Code::ILLEGAL_GENERATION),
        (&member, -1, None, unless_lenient(Code::ILLEGAL_GENERATION)),
        ("b", 1, None, Code::UNKNOWN_MEMBER_ID),
        ("b", 1, Some("one"), Code::FENCED_INSTANCE_ID),
        (&member, 1, Some("two"), unless_lenient(Code::UNKNOWN_MEMBER_ID)),
    ] {
        let request = request.clone().member_id(member).generation_id_or_member_epoch(generation);
        let request = request.group_instance_id(instance.map(String::from));
        assert_eq!(rig.commit(3, request), code.into_result(), "{member} {generation} {instance:?}");
    }
}

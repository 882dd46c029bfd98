use super::*;

const OUT_OF_ORDER: ErrorCode = ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;

fn answer_init(rig: &mut Rig<'_>, response: InitProducerIdResponse) {
    rig.pass(2 * SECOND);
    let request = rig.world.brokers().last(ApiKey::INIT_PRODUCER_ID);
    assert_eq!(request.decode::<InitProducerIdRequest>().transactional_id, None);
    rig.world.brokers().answer(&request, &response);
}

/// The id that the brokers gave last, when they answered as usual.
fn latest_id(rig: &Rig<'_>) -> i64 {
    100 + rig.world.brokers().seen(ApiKey::INIT_PRODUCER_ID).len() as i64
}

#[test]
fn pro_21_no_batch_goes_before_the_id_and_sequences_count_each_partitions_records() {
    cold(config(), |rig| {
        rig.world.brokers().held.insert(ApiKey::INIT_PRODUCER_ID);
        (0..3).for_each(|number| rig.send("three", 0, number));
        answer_init(
            rig,
            InitProducerIdResponse::default().error_code(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
        );
        rig.pass(SECOND);
        assert!(rig.requests().is_empty());
        answer_init(rig, InitProducerIdResponse::default().producer_id(7).producer_epoch(2));
        assert_eq!(rig.store_all()[0].stamp, Some(ProducerStamp::new(7, 2, 0)));
        (0..2).for_each(|partition| rig.send("three", partition, 0));
        assert!(rig.store_all().iter().map(|batch| batch.stamp.unwrap().base_sequence).eq([3, 0]));
    });
}

#[test]
fn a_refused_id_fails_what_is_pending_and_is_asked_for_again_only_for_new_records() {
    cold(config(), |rig| {
        rig.world.brokers().held.insert(ApiKey::INIT_PRODUCER_ID);
        rig.send("one", 0, 0);
        answer_init(
            rig,
            InitProducerIdResponse::default().error_code(ErrorCode::CLUSTER_AUTHORIZATION_FAILED),
        );
        assert_says(&rig.failure(), &["not written", "CLUSTER_AUTHORIZATION_FAILED", "idempotence"]);
        assert_eq!(rig.pass(100 * SECOND), 1);
        rig.world.brokers().held.remove(&ApiKey::INIT_PRODUCER_ID);
        rig.prove();
    });
}

/// PRO-22, PRO-23, PRO-27
#[test]
fn one_batch_flies_until_one_is_acknowledged_then_five_and_retries_go_singly_in_order() {
    warm(eager().batch_size(0), |rig| {
        (0..8).for_each(|number| rig.send("one", 0, number));
        let first = rig.request();
        rig.answer(&first, stored(0));
        let flight = rig.requests();
        assert!(flight.iter().map(|request| request.numbering().1).eq(1..6));

        rig.answer(&flight[0], refused(ErrorCode::NOT_ENOUGH_REPLICAS));
        rig.pass(SECOND);
        assert!(rig.requests().is_empty());
        flight[1..].iter().for_each(|request| rig.answer(request, refused(OUT_OF_ORDER)));
        for number in 1..5 {
            let retry = rig.request();
            assert_eq!(retry.numbering(), (0, number, vec![number as u64]));
            rig.answer(&retry, stored(number.into()));
        }
        assert!(rig.requests().iter().map(|request| request.numbering().1).eq(5..8));
        assert_eq!(rig.endings().len(), 5);
    });
}

#[test]
fn pro_27_a_new_leader_must_acknowledge_a_batch_before_it_gets_two() {
    warm(eager().batch_size(0).client(|client| client.metadata_max_age(SECOND)), |rig| {
        rig.prove();
        rig.connect_for_metadata();
        let [old] = rig.pipeline([1]);
        rig.world.brokers().metadata.topics[0].partitions[0] = partition(0, 2, 1);
        rig.pass(3 * SECOND);
        (2..5).for_each(|number| rig.send("one", 0, number));
        rig.answer(&old, stored(1));
        let first = rig.request();
        rig.answer(&first, stored(2));
        assert_eq!((first.seen.broker, rig.requests().len()), (2, 2));
    });
}

/// PRO-23, PRO-24
#[test]
fn a_gap_after_an_acknowledged_batch_is_reported_and_mended_by_a_new_epoch() {
    warm(eager(), |rig| {
        let id = latest_id(rig);
        rig.send("spread", 1, 8);
        rig.store_all();
        rig.events();
        rig.prove();
        rig.send("spread", 1, 9);
        let (other, flight) = (rig.request(), rig.pipeline([1, 2]));
        flight.iter().for_each(|request| rig.answer(request, refused(OUT_OF_ORDER)));
        assert!(matches!(
            &rig.events()[..],
            [Event::PossibleLoss { partition: 0, last_offset: Some(0), .. }]
        ));
        for (sequence, number) in [(0, 1), (1, 2)] {
            let retry = rig.request();
            assert_eq!(retry.numbering(), (1, sequence, vec![number]));
            rig.answer(&retry, stored(0));
        }

        rig.send("spread", 1, 10);
        rig.answer(&other, refused(ErrorCode::NOT_ENOUGH_REPLICAS));
        let stamps = Vec::from_iter(
            rig.store_all().iter().map(|batch| batch.stamp.map(|stamp| (stamp.epoch, stamp.base_sequence))),
        );
        assert_eq!(stamps, [Some((0, 1)), Some((1, 0))]);
        assert_eq!(latest_id(rig), id);
    });
}

#[test]
fn pro_24_after_the_last_epoch_it_gets_a_new_id() {
    cold(eager(), |rig| {
        rig.world.brokers().held.insert(ApiKey::INIT_PRODUCER_ID);
        rig.producer.partitions_for_and_wait("one", HOUR).unwrap();
        answer_init(rig, InitProducerIdResponse::default().producer_id(7).producer_epoch(i16::MAX));
        let next_id = latest_id(rig) + 1;
        rig.world.brokers().held.remove(&ApiKey::INIT_PRODUCER_ID);
        let [first] = rig.pipeline([0]);
        rig.answer(&first, refused(ErrorCode::INVALID_RECORD));
        assert_eq!(first.batches[0].stamp, Some(ProducerStamp::new(7, i16::MAX, 0)));
        assert_eq!(rig.pipeline([1])[0].batches[0].stamp, Some(ProducerStamp::new(next_id, 0, 0)));
    });
}

#[test]
fn pro_25_a_batch_refused_for_good_makes_those_behind_it_start_a_new_epoch() {
    warm(eager(), |rig| {
        rig.prove();
        let [bad, good] = rig.pipeline([1, 2]);
        rig.answer(&bad, refused(ErrorCode::INVALID_RECORD));
        rig.answer(&good, refused(OUT_OF_ORDER));
        assert_eq!(rig.request().numbering(), (1, 0, vec![2]));
        assert_eq!(rig.endings(), [(1, End::Failed(NotWritten, Some(ErrorCode::INVALID_RECORD)))]);
    });
}

/// Record 1 has timed out, perhaps written, and record 2 is in flight again after its answer was lost.
fn after_an_expiry(test: impl Fn(&mut Rig<'_>, Request)) {
    warm(eager().delivery_timeout(10 * SECOND).client(|client| client.request_timeout(10 * SECOND)), |rig| {
        rig.prove();
        rig.pipeline([1]);
        rig.pass(5 * SECOND);
        rig.pipeline([2]);
        rig.pass(5 * SECOND);
        assert_eq!(rig.endings()[0].0, 1);
        rig.send("one", 0, 3);
        let retry = rig.request();
        assert_eq!(retry.numbering(), (0, 2, vec![2]));
        test(rig, retry);
    });
}

#[test]
fn pro_25_after_an_expiry_it_carries_on_if_the_last_numbered_batch_is_stored() {
    after_an_expiry(|rig, retry| {
        rig.answer(&retry, stored(2));
        assert_eq!(rig.request().numbering(), (0, 3, vec![3]));
    });
}

#[test]
fn pro_25_otherwise_it_bumps_the_epoch_and_never_renumbers_a_batch_that_may_yet_land() {
    after_an_expiry(|rig, retry| {
        rig.answer(&retry, refused(OUT_OF_ORDER));
        assert_eq!(rig.endings(), [(2, End::Failed(PerhapsWritten, Some(OUT_OF_ORDER)))]);
        assert_eq!(rig.request().numbering(), (1, 0, vec![3]));
    });
}

#[test]
fn a_piece_of_a_batch_that_may_be_stored_whole_is_never_renumbered() {
    warm(eager(), |rig| {
        rig.prove();
        (1..3).for_each(|number| rig.send("one", 0, number));
        for code in [ErrorCode::REQUEST_TIMED_OUT, ErrorCode::MESSAGE_TOO_LARGE, OUT_OF_ORDER] {
            let request = rig.request();
            rig.answer(&request, refused(code));
        }
        assert_eq!(rig.endings(), [1, 2].map(|tag| (tag, End::Failed(PerhapsWritten, Some(OUT_OF_ORDER)))));
    });
}

#[test]
fn pro_26_an_unknown_producer_retries_as_it_is_or_under_a_new_epoch() {
    warm(eager(), |rig| {
        rig.prove();
        let [mut request] = rig.pipeline([1]);
        for (log_start, expected) in [(-1, (0, 1, vec![1])), (5, (1, 0, vec![1]))] {
            rig.answer(&request, refused(ErrorCode::UNKNOWN_PRODUCER_ID).log_start_offset(log_start));
            request = rig.request();
            assert_eq!((request.numbering(), rig.endings()), (expected, vec![]));
        }
    });
}

#[test]
fn a_topic_that_is_created_again_takes_a_new_producer_id_and_is_no_loss() {
    warm(eager(), |rig| {
        rig.prove();
        let next_id = latest_id(rig) + 1;
        let [stale] = rig.pipeline([1]);
        rig.world.brokers().metadata.topics[0] = topic("one", 9, vec![partition(0, 0, 0)]);
        // The new id is believed once a second broker has given it.
        let mut retry = stale;
        let has_new_id = (0..4).any(|_| {
            rig.answer(&retry, refused(ErrorCode::UNKNOWN_TOPIC_ID));
            retry = rig.request();
            retry.seen.decode::<ProduceRequest>().topic_data[0].topic_id.0 == [9; 16]
        });
        assert!(has_new_id);
        assert_eq!(retry.batches[0].stamp, Some(ProducerStamp::new(next_id, 0, 0)));
        assert_eq!(rig.endings(), []);
    });
}

const CURED_BY_A_NEW_ID: [ErrorCode; 4] = [
    ErrorCode::INVALID_PRODUCER_EPOCH,
    ErrorCode::PRODUCER_FENCED,
    ErrorCode::INVALID_PRODUCER_ID_MAPPING,
    ErrorCode::INVALID_TXN_STATE,
];

#[test]
fn a_broker_that_refuses_the_identity_gets_the_batches_under_a_new_id() {
    for code in CURED_BY_A_NEW_ID {
        warm(eager(), |rig| {
            rig.prove();
            let next_id = latest_id(rig) + 1;
            for request in rig.pipeline([1, 2]) {
                rig.answer(&request, refused(code));
            }
            let stamps = Vec::from_iter(rig.store_all().iter().map(|batch| batch.stamp.unwrap()));
            assert_eq!(stamps, [0, 1].map(|sequence| ProducerStamp::new(next_id, 0, sequence)), "{code}");
            assert_eq!(rig.endings(), [(1, at(0)), (2, at(0))]);
        });
    }
}

#[test]
fn a_broker_that_keeps_saying_unknown_producer_gets_a_new_epoch_and_then_a_new_id() {
    warm(eager(), |rig| {
        rig.prove();
        let [mut request] = rig.pipeline([1]);
        let first_id = latest_id(rig);
        for (id, epoch, sequence) in [(first_id, 0, 1), (first_id, 1, 0), (first_id + 1, 0, 0)] {
            rig.answer(&request, refused(ErrorCode::UNKNOWN_PRODUCER_ID));
            request = rig.request();
            assert_eq!(request.batches[0].stamp, Some(ProducerStamp::new(id, epoch, sequence)));
        }
    });
}

#[test]
fn a_batch_with_an_attempt_of_unknown_outcome_is_never_renumbered() {
    for code in CURED_BY_A_NEW_ID.into_iter().chain([OUT_OF_ORDER, ErrorCode::UNKNOWN_PRODUCER_ID]) {
        warm(eager(), |rig| {
            rig.prove();
            let [first] = rig.pipeline([1]);
            rig.answer(&first, refused(ErrorCode::REQUEST_TIMED_OUT));
            let retry = rig.request();
            rig.send("one", 0, 2);
            rig.answer(&retry, refused(code).log_start_offset(0));
            assert_eq!(Vec::from_iter(rig.store_all().into_iter().map(|batch| batch.numbers)), [[2]]);
            let endings = Vec::from_iter(
                rig.events()
                    .iter()
                    .filter(|it| !matches!(it, Event::PossibleLoss { .. }))
                    .flat_map(endings_in),
            );
            assert_eq!(endings, [(1, End::Failed(PerhapsWritten, Some(code))), (2, at(0))]);
        });
    }
}

#[test]
fn pro_27_the_first_batch_under_a_new_id_flies_alone() {
    warm(eager().batch_size(0), |rig| {
        rig.prove();
        let [last] = rig.pipeline([1]);
        rig.producer.guarantee.producer_id_mut().unwrap().renew();
        for number in 2..4 {
            rig.send("one", 0, number);
        }
        rig.answer(&last, stored(1));
        assert_eq!(rig.request().numbering(), (0, 0, vec![2]));
        rig.pass(SECOND);
        assert!(rig.requests().is_empty());
    });
}

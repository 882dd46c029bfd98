use super::*;
use crate::client::tests::{assert_backs_off, gaps};
use crate::common::NodeId;
use crate::record::Compression;

/// PRO-10, PRO-15
#[test]
fn retries_back_off_despite_a_flush_and_stop_at_their_limit() {
    warm(eager().retries(4), |rig| {
        rig.send("one", 0, 0);
        let times = Vec::from_iter((0..5).map(|_| {
            let request = rig.request();
            rig.answer(&request, refused(ErrorCode::NOT_ENOUGH_REPLICAS).error_message("2 of\n3"));
            rig.producer.hurry();
            request.seen.at
        }));
        assert_backs_off(&gaps(times), &[100, 200, 400, 800]);
        assert_says(
            &rig.failure(),
            &["1 records for topic one, partition 0,", "not written", r#""2 of\n3""#, "min.insync.replicas"],
        );
        assert_eq!(rig.producer.metrics().batch_retries, 4);
    });
}

/// PRO-15, PRO-22
#[test]
fn a_disconnect_a_timeout_and_a_missing_answer_are_retried_with_the_same_bytes() {
    warm(eager().client(|client| client.request_timeout(SECOND)), |rig| {
        let [first] = rig.pipeline([0]);
        rig.world.brokers().drop_connections(0);
        let (second, third) = (rig.request(), rig.request());
        rig.world.brokers().answer(&third.seen, &ProduceResponse::default());
        let fourth = rig.request();
        assert!(
            [second, third]
                .iter()
                .chain([&fourth])
                .all(|retry| retry.batches[0].bytes == first.batches[0].bytes)
        );
        rig.answer(&fourth, refused(ErrorCode::DUPLICATE_SEQUENCE_NUMBER));
        assert_eq!(rig.endings(), [(0, End::At(None))]);
    });
}

/// PRO-15, META-11
#[test]
fn a_leader_hint_sends_the_retry_there_with_no_backoff() {
    warm(eager(), |rig| {
        let [first] = rig.pipeline([0]);
        rig.world.brokers().metadata.topics[0].partitions[0] = partition(0, 2, 1);
        rig.world.brokers().held.insert(ApiKey::METADATA);
        let hint = LeaderIdAndEpoch::default().leader_id(NodeId(2)).leader_epoch(1);
        rig.answer(&first, refused(ErrorCode::NOT_LEADER_OR_FOLLOWER).current_leader(hint));
        let retry = rig.request();
        assert!(retry.seen.broker == 2 && retry.seen.at - first.seen.at < MS);
    });
}

#[test]
fn a_failure_says_perhaps_written_if_any_attempt_may_have_been() {
    use ErrorCode as E;
    for (earlier, delivery) in [
        (E::NOT_ENOUGH_REPLICAS, NotWritten),
        (E::NOT_LEADER_OR_FOLLOWER, PerhapsWritten),
        (E::REQUEST_TIMED_OUT, PerhapsWritten),
    ] {
        warm(eager(), |rig| {
            rig.send("one", 0, 0);
            for code in [earlier, E::TOPIC_AUTHORIZATION_FAILED] {
                let request = rig.request();
                rig.answer(&request, refused(code));
            }
            assert_eq!(rig.endings(), [(0, End::Failed(delivery, Some(E::TOPIC_AUTHORIZATION_FAILED)))]);
        });
    }
}

#[test]
fn pro_16_with_one_request_in_flight_a_partition_waits_for_its_batch_even_under_a_new_leader() {
    let config = eager().idempotence(false).client(|client| client.max_in_flight(1).metadata_max_age(SECOND));
    warm(config, |rig| {
        rig.connect_for_metadata();
        let [first] = rig.pipeline([0]);
        rig.send("one", 0, 1);
        rig.world.brokers().metadata.topics[0].partitions[0] = partition(0, 2, 1);
        rig.pass(5 * SECOND);
        assert_eq!(rig.producer.network_client().metadata().cluster().leader("one", 0).unwrap().id().0, 2);
        assert!(rig.requests().is_empty());
        rig.answer(&first, refused(ErrorCode::NOT_LEADER_OR_FOLLOWER));
        assert_eq!(Vec::from_iter(rig.store_all().into_iter().map(|batch| batch.numbers)), [[0], [1]]);
    });
}

/// PRO-13, PRO-16
#[test]
fn a_retry_goes_before_newer_batches_and_endings_keep_their_order() {
    warm(eager().acks(Acks::Leader), |rig| {
        let [first, second] = rig.pipeline([0, 1]);
        rig.answer(&first, refused(ErrorCode::CORRUPT_MESSAGE));
        rig.answer(&second, stored(0));
        rig.send("one", 0, 2);
        assert_eq!(rig.endings(), []);
        assert_eq!(Vec::from_iter(rig.store_all().into_iter().map(|batch| batch.numbers)), [[0], [2]]);
        assert!(rig.endings().into_iter().map(|(tag, _)| tag).eq(0..3));
    });
}

#[test]
fn pro_17_a_batch_times_out_wherever_it_is_and_a_late_answer_changes_nothing() {
    warm(eager().delivery_timeout(10 * SECOND).client(|client| client.request_timeout(10 * SECOND)), |rig| {
        rig.world.brokers().kill(1);
        rig.send("spread", 1, 1);
        let [first] = rig.pipeline([0]);
        rig.pass(5 * SECOND);
        rig.answer(&first, refused(ErrorCode::NOT_ENOUGH_REPLICAS));
        let retry = rig.request();
        rig.pass(first.seen.at + 10 * SECOND - MS - rig.world.sim.now());
        assert_eq!(rig.endings(), []);
        rig.pass(MS);
        let [Event::Failed(queued), Event::Failed(in_flight)] = &rig.events()[..] else { panic!() };
        assert_says(queued, &["not written", "delivery_timeout", "broker 1 at"]);
        assert_says(in_flight, &["perhaps written", "10s", "NOT_ENOUGH_REPLICAS"]);
        rig.answer(&retry, stored(0));
        assert_eq!(rig.endings(), []);
    });
}

#[test]
fn pro_17_a_buffer_that_is_still_being_written_is_not_reused() {
    warm(eager().delivery_timeout(10 * SECOND).client(|client| client.request_timeout(10 * SECOND)), |rig| {
        rig.prove();
        let broker = rig.world.brokers().connections_to(0);
        rig.send_sized("one", 0, 1, 50_000).unwrap();
        rig.world.sim.sleep(9 * SECOND);
        broker.iter().for_each(|&connection| rig.world.brokers().selector.mute(connection));
        rig.pass(2 * SECOND);
        assert_eq!(rig.endings(), [(1, End::Failed(PerhapsWritten, None))]);
        rig.send_sized("three", 0, 2, 50_000).unwrap();
        broker.iter().for_each(|&connection| rig.world.brokers().selector.unmute(connection));
        assert_eq!(Vec::from_iter(rig.requests().iter().map(Request::numbers)), [[1], [2]]);
    });
}

#[test]
fn pro_18_a_batch_that_is_too_large_is_halved_until_it_fits_or_is_one_record() {
    let codec = if cfg!(feature = "lz4") { Compression::Lz4 } else { Compression::None };
    warm(config().retries(1).compression(codec), |rig| {
        (0..16).for_each(|number| rig.send_sized("one", 0, number, 1000).unwrap());
        let mut written = Vec::new();
        while rig.producer.pending_records() > 0 {
            let request = rig.request();
            let (epoch, sequence, numbers) = request.numbering();
            let is_too_large = numbers.len() > 3 || numbers.contains(&15);
            rig.answer(
                &request,
                if is_too_large { refused(ErrorCode::MESSAGE_TOO_LARGE) } else { stored(sequence.into()) },
            );
            assert_eq!((epoch, sequence as u64), (0, numbers[0]));
            written.extend(numbers.into_iter().filter(|_| !is_too_large));
        }
        let too_large = End::Failed(NotWritten, Some(ErrorCode::MESSAGE_TOO_LARGE));
        assert!(written.into_iter().eq(0..15));
        assert!(
            rig.endings()
                .into_iter()
                .eq((0..15).map(|number| (number, at(number as i64))).chain([(15, too_large)]))
        );

        (0..16).for_each(|number| rig.send_sized("one", 0, number, 1000).unwrap());
        assert!(rig.request().numbers().len() <= 3, "the topic's limit was not remembered");
    });
}

#[test]
fn pro_19_blamed_records_get_their_own_errors_and_the_rest_shared_a_batch() {
    warm(config(), |rig| {
        (0..3).for_each(|number| rig.send("one", 0, number));
        let request = rig.request();
        let blame =
            |index| ProduceRecordError::default().batch_index(index).batch_index_error_message("no key");
        rig.answer(
            &request,
            refused(ErrorCode::INVALID_RECORD).record_errors(vec![blame(7), blame(1), blame(-1), blame(1)]),
        );
        let failed = rig.failure();
        let errors = Vec::from_iter(failed.records().map(|record| record.error));
        assert_says(errors[1], &["not written", "INVALID_RECORD", "no key"]);
        [0, 2].into_iter().for_each(|index| {
            assert_says(errors[index], &["not written", "another record in the same batch"])
        });
        assert_says(&failed, &["no key"]);
    });
}

#[test]
fn with_every_broker_down_it_keeps_to_its_budget_sleeps_and_recovers() {
    warm(config().buffer_memory(100_000), |rig| {
        (0..3).for_each(|broker| rig.world.brokers().kill(broker));
        let accepted =
            (0..).find(|&number| rig.send_sized("spread", number as i32 % 3, number, 100).is_err()).unwrap();
        assert!(rig.pass(60 * SECOND) < 1500 && rig.producer.metrics().buffer_used <= 100_000);
        (0..3).for_each(|broker| rig.world.sim.listen(crate::client::tests::brokers::address(broker)));
        assert_eq!(rig.store_all().iter().map(|batch| batch.numbers.len() as u64).sum::<u64>(), accepted);
    });
}

#[test]
fn a_halt_fails_all_that_follows_a_failure_until_the_partition_is_resumed() {
    warm(eager().halt_on_failure(true), |rig| {
        rig.prove();
        let [first, second] = rig.pipeline([1, 2]);
        rig.world.brokers().answer(&first.seen, &ProduceResponse::default());
        rig.answer(&second, refused(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        rig.send("one", 0, 3);
        let retry = rig.request();
        rig.answer(&retry, refused(ErrorCode::INVALID_RECORD));
        let halted = End::Failed(NotWritten, None);
        assert_eq!(rig.endings()[1..], [(2, halted.clone()), (3, halted)]);
        assert_says(
            &rig.send_sized("one", 0, 4, 8).unwrap_err(),
            &["one is halted in partition 0", "resume"],
        );

        rig.send("three", 0, 9);
        assert_eq!(rig.store_all()[0].numbers, [9]);
        rig.producer.resume("one", Some(0));
        assert_eq!(rig.pipeline([1])[0].numbering(), (1, 0, vec![1]));
    });
}

#[test]
fn a_batch_in_flight_at_the_halt_is_not_retried_even_after_a_resume() {
    warm(eager().halt_on_failure(true), |rig| {
        rig.prove();
        let [first, second] = rig.pipeline([1, 2]);
        rig.answer(&first, refused(ErrorCode::INVALID_RECORD));
        rig.producer.resume("one", None);
        rig.send("one", 0, 1);
        rig.answer(&second, refused(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        assert_says(&rig.failure(), &["halt_on_failure"]);
        assert_eq!(rig.request().numbering(), (1, 0, vec![1]));
    });
}

#[test]
fn records_that_fail_before_they_have_a_partition_halt_their_topic() {
    cold(config().halt_on_failure(true).metadata_timeout(SECOND), |rig| {
        rig.send("later", 0, 0);
        rig.pass(500 * MS);
        rig.send("later", 1, 1);
        rig.pass(500 * MS);
        assert_eq!(rig.endings().len(), 2);
        assert_says(&rig.send_sized("later", 0, 2, 8).unwrap_err(), &["later is halted since"]);
        rig.producer.resume("later", Some(0));
        assert_says(&rig.send_sized("later", 1, 2, 8).unwrap_err(), &["halted"]);
        rig.producer.resume("later", None);
        rig.send("later", 0, 0);
    });
}

#[test]
fn pro_17_a_batch_whose_time_ran_out_between_polls_is_not_sent() {
    warm(config().delivery_timeout(40 * SECOND), |rig| {
        rig.send("one", 0, 0);
        rig.world.sim.sleep(39 * SECOND);
        rig.send("three", 0, 1);
        rig.world.sim.sleep(2 * SECOND);
        assert_eq!(
            (rig.request().numbers(), rig.endings()),
            (vec![1], vec![(0, End::Failed(NotWritten, None))])
        );
    });
}

#[test]
fn pro_19_blaming_every_record_takes_little_memory() {
    warm(config(), |rig| {
        (0..5000).for_each(|number| rig.send("one", 0, number));
        let (request, before) = (rig.request(), rig.producer.metrics().buffer_used);
        let blame = |index: i32| {
            ProduceRecordError::default().batch_index(index).batch_index_error_message(format!("bad {index}"))
        };
        rig.answer(
            &request,
            refused(ErrorCode::INVALID_RECORD).record_errors(Vec::from_iter((0..5000).map(blame))),
        );
        assert!(rig.producer.metrics().buffer_used < before + 50_000);
        assert!(rig.failure().records().all(|record| record.error.code() == Some(ErrorCode::INVALID_RECORD)));
    });
}

#[test]
fn a_loss_of_acknowledged_records_halts_the_partition() {
    warm(eager().halt_on_failure(true), |rig| {
        rig.prove();
        let [request] = rig.pipeline([1]);
        rig.answer(&request, refused(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        assert!(matches!(rig.events()[..], [Event::PossibleLoss { .. }, Event::Failed(_)]));
        assert_says(&rig.send_sized("one", 0, 2, 8).unwrap_err(), &["halted"]);
    });
}

#[test]
fn without_idempotence_nothing_overtakes_a_batch_that_any_error_for_too_large_splits() {
    for code in [ErrorCode::MESSAGE_TOO_LARGE, ErrorCode::RECORD_LIST_TOO_LARGE] {
        warm(eager().acks(Acks::Leader), |rig| {
            for number in 0..2 {
                rig.send("one", 0, number);
            }
            let whole = rig.request();
            rig.send("one", 0, 2);
            assert!(rig.requests().is_empty());
            rig.answer(&whole, refused(code));
            assert!(rig.store_all().into_iter().flat_map(|batch| batch.numbers).eq(0..3));
        });
    }
}

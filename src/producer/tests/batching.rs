use super::*;

#[test]
fn pro_7_a_record_joins_the_last_batch_while_it_fits_and_until_that_is_sent() {
    warm(config().batch_size(400), |rig| {
        for (number, size) in [(0, 100), (1, 100), (2, 100), (3, 100), (4, 5000), (5, 8)] {
            rig.send_sized("one", 0, number, size).unwrap();
        }
        let numbers = Vec::from_iter(rig.store_all().into_iter().map(|batch| batch.numbers));
        assert_eq!(numbers, [vec![0, 1, 2], vec![3], vec![4], vec![5]]);
        assert_eq!(rig.pipeline([6, 7]).map(|request| request.numbers()), [[6], [7]]);
    });
}

#[test]
fn pro_8_a_record_that_can_never_fit_fails_at_once_and_names_the_setting() {
    for (config, setting) in [
        (config().max_request_size(9000), "max_request_size"),
        (config().buffer_memory(9000), "buffer_memory"),
    ] {
        cold(config, |rig| {
            assert_says(
                &rig.send_sized("one", 0, 0, 8950).unwrap_err(),
                &["9022 bytes is too large", setting, "9000"],
            );
            rig.send_sized("one", 0, 1, 6000).unwrap();
            assert_eq!(rig.store_all()[0].numbers, [1]);
        });
    }
}

#[test]
fn other_bad_records_are_refused_and_the_rest_go_on() {
    warm(config(), |rig| {
        for name in ["", ".", "a b", "é", &"x".repeat(250)] {
            assert_says(
                &rig.producer.send(Record::new(name)).unwrap_err(),
                &["invalid topic name", "1 to 249"],
            );
        }
        assert_eq!(rig.producer.send(Record::new("one").partition(-1)), Err(SendError::InvalidPartition(-1)));
        assert_eq!(rig.producer.send(Record::new("one").timestamp(-1)), Err(SendError::InvalidTimestamp(-1)));
        rig.prove();
    });
}

/// PRO-9, PRO-10
#[test]
fn a_spent_budget_refuses_ends_the_linger_and_frees_up_as_records_end() {
    warm(config().buffer_memory(20_000).linger(HOUR / 2), |rig| {
        let accepted =
            (0..).find(|&number| rig.send_sized("spread", number as i32 % 3, number, 100).is_err()).unwrap();
        assert!((90..180).contains(&accepted), "{accepted}");
        assert_eq!(rig.send_sized("spread", accepted as i32 % 3, accepted, 100), Err(SendError::Full));
        assert!(rig.producer.metrics().buffer_used <= 20_000);

        let started = rig.world.sim.now();
        rig.store_all();
        assert!(rig.world.sim.now() - started < SECOND);
        rig.send_sized("spread", 0, accepted, 100).unwrap();
        assert_eq!((rig.endings().len() as u64, rig.producer.metrics().buffer_exhausted), (accepted, 2));
    });
}

#[test]
fn unread_events_count_against_the_budget_and_are_named() {
    warm(eager().buffer_memory(20_000), |rig| {
        let error =
            (0..100).find_map(|number| rig.send_sized("one", 0, number, 8).map(|()| rig.store_all()).err());
        assert_eq!(error, Some(SendError::UnreadEvents));
        rig.events();
        rig.send("one", 0, 0);
    });
}

#[test]
fn a_large_batch_size_with_many_partitions_does_not_use_up_the_budget() {
    cold(config().batch_size(1 << 20).buffer_memory(4 << 20).linger(HOUR / 2), |rig| {
        rig.world.brokers().metadata.topics.push(topic(
            "wide",
            9,
            Vec::from_iter((0..3000).map(|index| partition(index, 0, 0))),
        ));
        rig.producer.partitions_for_and_wait("wide", HOUR).unwrap();
        (0..3000).for_each(|partition| rig.send_sized("wide", partition, 0, 100).unwrap());
    });
}

#[test]
fn pro_10_a_batch_waits_out_its_linger_unless_it_is_full_or_flushed() {
    warm(config().linger(50 * MS).batch_size(200), |rig| {
        let started = rig.world.sim.now();
        rig.send("one", 0, 0);
        rig.pass(30 * MS);
        rig.send("one", 0, 1);
        let request = rig.request();
        assert_eq!((request.seen.at - started, request.numbers()), (50 * MS, vec![0, 1]));
        rig.answer(&request, stored(0));

        rig.send_sized("one", 0, 2, 200).unwrap();
        assert_eq!(rig.requests()[0].numbers(), [2]);
        [3, 4].into_iter().for_each(|number| rig.send_sized("one", 0, number, 100).unwrap());
        assert_eq!(Vec::from_iter(rig.requests().iter().map(Request::numbers)), [[3]]);
        _ = rig.producer.flush();
        assert_eq!(rig.requests()[0].numbers(), [4]);
    });
}

#[test]
fn pro_11_one_sendable_batch_takes_its_leaders_others_along() {
    warm(config().linger(HOUR / 2).batch_size(200), |rig| {
        rig.send("three", 1, 1);
        rig.send("spread", 0, 2);
        rig.send("spread", 1, 3);
        assert!(rig.requests().is_empty());
        rig.send_sized("three", 0, 4, 200).unwrap();
        let request = rig.request();
        assert_eq!((request.seen.broker, request.numbers()), (0, vec![1, 4, 2]));
    });
}

#[test]
fn pro_11_a_partition_with_no_leader_keeps_its_batches_and_asks_for_metadata() {
    cold(eager(), |rig| {
        rig.world.brokers().metadata.topics[0].partitions[0] = partition(0, -1, 0);
        rig.send("one", 0, 0);
        assert!(rig.pass(10 * SECOND) < 300 && rig.requests().is_empty());
        rig.world.brokers().metadata.topics[0].partitions[0] = partition(0, 2, 1);
        assert_eq!(rig.request().seen.broker, 2);
    });
}

#[test]
fn pro_12_a_request_has_one_batch_of_each_partition_up_to_its_size_and_they_take_turns() {
    let config =
        config().batch_size(300).max_request_size(800).client(|client| client.request_timeout(7 * SECOND));
    warm(config.idempotence(false), |rig| {
        (0..9).for_each(|number| rig.send_sized("three", number as i32 % 3, number, 300).unwrap());
        let requests = rig.requests();
        assert_eq!(
            Vec::from_iter(requests.iter().map(Request::numbers)),
            [vec![0, 1], vec![2, 3], vec![4, 5], vec![6, 7], vec![8]]
        );
        let sent = requests[0].seen.decode::<ProduceRequest>();
        assert_eq!((sent.timeout_ms, sent.acks), (7000, -1));
    });
}

#[test]
fn pro_13_each_record_gets_its_offset_and_its_timestamp_or_the_brokers() {
    warm(config(), |rig| {
        for (base, append_time, expected) in [
            (40, -1, [(Some(40), 900), (Some(41), 5)]),
            (-1, 77, [(None, 77), (None, 77)]),
            (i64::MAX, -1, [(Some(i64::MAX), 900), (None, 5)]),
        ] {
            for (tag, timestamp) in [(u64::MAX, 900), (3, 5)] {
                rig.producer
                    .send(Record::new("spread").partition(2).value(&[0; 8]).timestamp(timestamp).tag(tag))
                    .unwrap();
            }
            let request = rig.request();
            rig.answer(&request, stored(base).log_append_time_ms(append_time));
            let [Event::Delivered(batch)] = &rig.events()[..] else { panic!() };
            assert!(batch.records().map(|record| (record.offset, record.timestamp)).eq(expected));
            assert!(
                batch
                    .records()
                    .map(|record| (record.topic, record.partition, record.tag))
                    .eq([u64::MAX, 3].map(|tag| ("spread".into(), 2, tag)))
            );
        }
    });
}

#[test]
fn pro_1_a_record_takes_the_wall_clock_of_its_send_however_old_the_last_poll() {
    warm(config(), |rig| {
        rig.world.sim.sleep(10 * SECOND);
        rig.send("one", 0, 0);
        let batch = rig.store_all().remove(0);
        assert_eq!(Batches::new(&batch.bytes).next().unwrap().unwrap().max_timestamp(), 1_700_000_012_000);
    });
}

#[test]
fn pro_14_with_no_acks_a_batch_ends_once_written_and_stray_answers_are_dropped() {
    warm(eager().acks(Acks::None), |rig| {
        let requests = rig.pipeline([0, 1]);
        assert_eq!(rig.endings(), [(0, End::At(None)), (1, End::At(None))]);
        assert_eq!(
            (requests[0].seen.decode::<ProduceRequest>().acks, requests[0].batches[0].stamp),
            (0, None)
        );
        requests.iter().for_each(|request| rig.answer(request, stored(5)));
        let [third] = rig.pipeline([2]);
        assert_eq!(
            (third.seen.connection, rig.endings()),
            (requests[0].seen.connection, vec![(2, End::At(None))])
        );
    });
}

#[cfg(all(feature = "gzip", feature = "snappy", feature = "lz4", feature = "zstd"))]
#[test]
fn a_failed_batch_gives_its_records_back_whole_in_every_codec() {
    use crate::record::Compression::*;
    use crate::record::Header;
    for codec in [None, Gzip, Snappy, Lz4, Zstd] {
        warm(config().compression(codec), |rig| {
            let (headers, bytes) =
                ([Header::new("h", Option::None), Header::new("h", Some(b""))], value(7, 5000));
            rig.producer
                .send(Record::new("one").key("").value(&bytes).headers(&headers).timestamp(9).tag(7))
                .unwrap();
            let request = rig.request();
            assert_eq!(
                Batches::new(&request.batches[0].bytes).next().unwrap().unwrap().compression(),
                Ok(codec)
            );
            rig.answer(&request, refused(ErrorCode::INVALID_TIMESTAMP));

            let failed = rig.failure();
            let record = failed.records().next().unwrap().record;
            assert_eq!(
                (record.key, record.value, record.timestamp, record.tag),
                (Some(&[][..]), Some(&bytes[..]), Some(9), 7)
            );
            assert!(record.headers.clone().eq(headers));
            rig.producer.send(record).unwrap();
            assert_eq!(rig.request().numbers(), [7]);
            let metrics = rig.producer.metrics();
            assert_eq!(
                (metrics.batches_sent, metrics.compressed_bytes < metrics.batch_bytes),
                (2, codec != None)
            );
        });
    }
}

#[test]
fn a_brokers_partitions_are_spread_over_its_connections() {
    warm(eager().connections_per_broker(3), |rig| {
        (0..3).for_each(|partition| rig.send("three", partition, 0));
        let connections = std::collections::BTreeSet::from_iter(
            rig.requests().iter().map(|request| request.seen.connection),
        );
        assert_eq!(connections.len(), 3);
    });
}

#[test]
fn records_scattered_over_many_partitions_keep_their_order_their_callbacks_and_the_budget() {
    cold(config().buffer_memory(400_000).linger(HOUR / 2), |rig| {
        rig.world.brokers().metadata.topics.push(topic(
            "wide",
            9,
            Vec::from_iter((0..300).map(|index| partition(index, 0, 0))),
        ));
        rig.producer.partitions_for_and_wait("wide", HOUR).unwrap();
        let (mut rng, (told, results)) = (fastrand::Rng::with_seed(1), std::sync::mpsc::channel());
        let mut send = |number: u64| {
            let (bytes, told) =
                (value(number, if rng.u8(..20) == 0 { 2000 } else { rng.usize(8..900) }), told.clone());
            let record = Record::new("wide").partition(rng.i32(0..40)).value(&bytes).tag(number);
            match number % 50 {
                0 => Ok(rig
                    .producer
                    .send_with(record, move |outcome| told.send((number, outcome.unwrap().tag)).unwrap())?),
                _ => rig.producer.send(record),
            }
        };
        let accepted = (0..).find(|&number| send(number).is_err()).unwrap();
        assert!(accepted > 300 && rig.producer.metrics().buffer_used <= 400_000);
        let mut batches = rig.store_all();
        batches.sort_by_key(|batch| batch.partition);
        assert!(
            batches
                .iter()
                .flat_map(|batch| batch.numbers.iter().map(|number| (batch.partition, number)))
                .is_sorted()
        );
        let called = Vec::from_iter(results.try_iter());
        assert!(
            called.iter().all(|(number, tag)| number == tag)
                && (called.len() + rig.endings().len()) as u64 == accepted
        );

        rig.send("wide", 7, 0);
        _ = rig.producer.flush();
        assert_eq!(rig.request().numbers(), [0]);
    });
}

#[test]
fn pro_10_when_memory_is_short_a_batch_with_room_waits_for_the_one_in_flight() {
    warm(eager().buffer_memory(100_000), |rig| {
        rig.prove();
        rig.send_sized("one", 0, 1, 60_000).unwrap();
        let large = rig.request();
        rig.send("one", 0, 2);
        assert!(rig.requests().is_empty());
        rig.answer(&large, stored(1));
        assert_eq!(rig.request().numbers(), [2]);
    });
}

use super::*;
use crate::Pollable;
use crate::record::Marker;
use crate::serialization::Standard;

fn in_transaction(offsets: Offsets<i64>, producer: i64) -> Vec<u8> {
    batch_with(offsets, 4, Compression::None, Some(ProducerStamp::new(producer, 0, 0).in_transaction()))
}

fn marker(marker: Marker, offset: i64, producer: i64) -> Vec<u8> {
    placed(marker.to_batch(producer, 0, 0, 0).unwrap(), offset)
}

#[test]
fn fet_8_earlier_records_are_skipped_and_the_position_moves_as_records_are_handed_over() {
    reading(config().max_poll_records(4), 1, |rig| {
        rig.consumer.seek(&t(0), 2).unwrap();
        let cut_short = batch(30..40)[..70].to_vec();
        let log = [
            batch(0..7),
            batch(7..9),
            batch(12..13),
            batch(13..14),
            marker(Marker::Commit, 14, 1),
            cut_short,
        ];
        rig.serve(vec![data(0, log.concat())]);
        assert_eq!(rig.expect::<FetchRequest>().listed(), [(0, 15)]);
        for (offsets, position) in [("[2, 3, 4, 5]", 6), ("[6, 7, 8, 12]", 13), ("[13]", 14)] {
            let records = rig.records();
            assert_eq!(records.next_offset(), Offset::new(position).leader_epoch(Some(5)));
            assert_eq!(
                (describe(Event::Records(records)), rig.position(0)),
                (format!("t-0 {offsets}"), Some(position))
            );
        }
        assert_eq!((rig.events(), rig.position(0), rig.consumer.lag(&t(0))), (vec![], Some(15), Some(85)));
    });
}

#[test]
fn partitions_take_turns_a_batch_at_a_time() {
    reading(config().max_poll_records(2), 2, |rig| {
        rig.serve(vec![
            data(0, [batch(0..4), batch(4..6)].concat()),
            data(1, [batch(0..2), batch(2..4)].concat()),
        ]);
        rig.assert_events(&["t-0 [0, 1]", "t-0 [2, 3]", "t-1 [0, 1]", "t-0 [4, 5]", "t-1 [2, 3]"]);
    });
}

#[test]
fn fet_9_damage_is_reported_after_the_good_records_and_only_a_seek_passes_it() {
    let flipped = |at: usize| {
        let mut bad = batch(2..5);
        bad[at] ^= 0x7f;
        bad
    };
    let mut bad_record = flipped(61 + 11);
    ProducerStamp::new(-1, -1, -1).apply_to(&mut bad_record).unwrap();
    for (bad, good, says) in [
        (flipped(70), &["t-0 [0, 1]"][..], ["t-0 has stopped at offset 2", "checksum", "seek to 5"]),
        (flipped(24), &["t-0 [0, 1]"], ["t-0 has stopped at offset 2", "checksum", "seek to 5"]),
        (flipped(16), &["t-0 [0, 1]"], ["t-0 has stopped at offset 2", "magic", "seek to 3"]),
        (bad_record, &["t-0 [0, 1]", "t-0 [2]"], ["t-0 has stopped at offset 3", "record", "seek to 5"]),
    ] {
        reading(config(), 2, |rig| {
            rig.serve(vec![data(0, [batch(0..2), bad.clone(), batch(5..6)].concat()), data(1, vec![])]);
            let mut events = rig.events();
            assert_says(&events.pop().unwrap(), &says);
            assert_eq!(events, good);

            let ahead = rig.expect::<FetchRequest>();
            rig.answer(
                &ahead,
                &of_t(Vec::from_iter(
                    ahead.listed().into_iter().map(|(index, offset)| data(index, batch(offset..offset + 1))),
                )),
            );
            rig.assert_events(&["t-1 [0]"]);
            rig.consumer.seek(&t(0), 5).unwrap();
            rig.serve(vec![data(1, vec![])]);
            rig.serve(vec![data(0, batch(5..6))]);
            rig.assert_events(&["t-0 [5]"]);
        });
    }
    reading(config(), 1, |rig| {
        rig.serve(vec![data(0, batch(0..2)[..65].to_vec())]);
        assert_says(&rig.events()[0], &["stopped at offset 0", "cut short"]);
    });
    reading(config(), 1, |rig| {
        rig.serve(vec![data(0, batch(0..2))]);
        rig.serve(vec![failed(0, ErrorCode::CORRUPT_MESSAGE)]);
        rig.assert_events(&["t-0 [0, 1]"]);
        rig.serve(vec![failed(0, ErrorCode::CORRUPT_MESSAGE)]);
        assert_says(&rig.events()[0], &["t-0 has stopped at offset 2", "corrupt", "seek to 3"]);
    });
}

#[cfg(feature = "lz4")]
#[test]
fn a_batch_that_inflates_past_the_limit_can_be_stepped_over() {
    reading(config().max_decompressed_size(10_000), 1, |rig| {
        rig.serve(vec![data(
            0,
            [batch_with(0..2, 100, Compression::Lz4, None), batch_with(2..4, 9000, Compression::Lz4, None)]
                .concat(),
        )]);
        rig.records().done();
        let Some(Event::Error(ConsumerError::Unreadable { partition, offset, error, resume_at })) =
            rig.next_event()
        else {
            panic!()
        };
        assert_eq!((partition, offset, resume_at), (t(0), 2, 4));
        assert_says(&error, &["limit of 10000"]);
    });
}

#[test]
fn no_mutation_of_a_response_causes_a_panic_or_hands_over_an_offset_twice() {
    let log = [batch(0..3), in_transaction(3..5, 1), marker(Marker::Abort, 5, 1), batch(6..7), batch(7..9)]
        .concat();
    for seed in 0..150 {
        reading(
            config().check_crcs(seed % 2 == 0).isolation_level(IsolationLevel::ReadCommitted),
            1,
            |rig| {
                let (mut rng, mut bytes) = (fastrand::Rng::with_seed(seed), log.clone());
                (0..3).for_each(|_| {
                    bytes[rng.usize(..log.len())] = [0, 0x7f, 0xff, rng.u8(..)][rng.usize(..4)]
                });
                let aborted = AbortedTransaction::default().producer_id(1).first_offset(3);
                rig.serve(vec![data(0, bytes).aborted_transactions(vec![aborted])]);
                let mut offsets = Vec::new();
                while let Some(Event::Records(records)) = rig.next_event() {
                    offsets.extend(records.iter().map(|record| record.offset()));
                }
                assert!(offsets.is_sorted_by(|one, next| one < next), "seed {seed}: {offsets:?}");
            },
        );
    }
}

/// FET-10, FET-11
#[test]
fn aborted_transactions_are_skipped_only_when_reading_committed() {
    let log = [
        in_transaction(0..2, 1),
        in_transaction(2..3, 2),
        in_transaction(3..4, 3),
        marker(Marker::Abort, 4, 1),
        batch(5..6),
        in_transaction(6..7, 1),
        marker(Marker::Commit, 7, 1),
        marker(Marker::Commit, 8, 2),
        in_transaction(9..10, 2),
        marker(Marker::Abort, 10, 2),
    ];
    let aborted = [(2, 9), (1, 0), (3, 3)]
        .map(|(producer, first)| AbortedTransaction::default().producer_id(producer).first_offset(first));
    for (level, events, lag) in [
        (IsolationLevel::ReadCommitted, &["t-0 [2]", "t-0 [5, 6]"][..], 39),
        (IsolationLevel::ReadUncommitted, &["t-0 [0, 1, 2, 3]", "t-0 [5, 6]", "t-0 [9]"], 89),
    ] {
        reading(config().isolation_level(level), 1, |rig| {
            rig.serve(vec![data(0, log.concat()).aborted_transactions(aborted.to_vec())]);
            rig.assert_events(events);
            assert_eq!((rig.consumer.lag(&t(0)), rig.consumer.metrics().max_lag), (Some(lag), Some(lag)));
            rig.consumer.seek(&t(0), Seek::End).unwrap();
            assert_eq!(rig.expect::<ListOffsetsRequest>().isolation_level, level as i8);
        });
    }
}

#[test]
fn the_end_of_a_partition_is_reported_once_each_time_even_after_a_marker() {
    reading(config().partition_end_events(true), 2, |rig| {
        let first = rig.expect::<FetchRequest>();
        let log = [in_transaction(0..2, 1), marker(Marker::Commit, 2, 1)].concat();
        rig.answer(
            &first,
            &of_t(vec![data(0, log).high_watermark(3), data(1, vec![]).high_watermark(0)]).session_id(7),
        );
        rig.assert_events(&["t-0 [0, 1]", "end of t-1 at 0", "end of t-0 at 3"]);
        let second = rig.expect::<FetchRequest>();
        rig.answer(&second, &of_t(vec![data(1, batch(0..1)).high_watermark(1)]).session_id(7));
        rig.consumer.seek(&t(0), 3).unwrap();
        rig.assert_events(&["t-1 [0]", "end of t-1 at 1"]);
        let _waiting = rig.expect::<FetchRequest>();
        let interim = rig.expect::<FetchRequest>();
        rig.answer(&interim, &of_t(vec![data(0, vec![]).high_watermark(3)]));
        rig.assert_events(&["end of t-0 at 3"]);
    });
}

#[test]
fn a_backlog_makes_way_for_a_poll_which_then_does_not_wait() {
    reading(config().max_poll_records(1), 1, |rig| {
        rig.serve(vec![data(0, batch(0..9))]);
        _ = rig.records();
        rig.world.sim.sleep(SECOND);
        assert!(rig.consumer.next_event().is_none());
        let before = rig.world.sim.now();
        rig.world.sim.drive(rig.world.drive, &mut rig.consumer, HOUR);
        assert!(
            rig.world.sim.now() == before && matches!(rig.consumer.next_event(), Some(Event::Records(_)))
        );
        assert!(rig.consumer.next_deadline() > Some(before), "unread events are no reason to spin");
    });
}

#[test]
fn a_record_that_does_not_deserialize_names_its_place_and_the_rest_follow() {
    reading(config(), 1, |rig| {
        rig.serve(vec![data(
            0,
            [batch(0..1), batch_with(1..2, 3, Compression::None, None), batch(2..3)].concat(),
        )]);
        let records = rig.records();
        let read = Vec::from_iter(Deserializers::<String, i32>::new(Standard, Standard).read(&records));
        assert_says(
            read[1].as_ref().unwrap_err(),
            &["the value at offset 1 of partition t-0", "expected 4 bytes"],
        );
        let last = read[2].as_ref().unwrap();
        assert_eq!((&last.key, last.value, last.raw.offset()), (&None, Some(0x0202_0202), 2));
    });
}

#[test]
fn the_consumer_and_its_events_can_go_to_other_threads() {
    fn is_send<T: Send + 'static>(_: &T) {}
    reading(config(), 1, |rig| {
        rig.serve(vec![data(0, batch(0..2))]);
        is_send(&rig.consumer);
        let records = rig.records();
        let values = std::thread::spawn(move || {
            Vec::from_iter(records.iter().map(|record| record.value().unwrap()[0]))
        });
        assert_eq!(values.join().unwrap(), [0, 1]);
        is_send(&rig.next_event());
    });
}

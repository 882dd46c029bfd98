use super::*;

/// The batch of `offsets` with those in `kept` alone, as compaction leaves it.
fn compacted(offsets: Offsets<i64>, kept: &[i64]) -> Vec<u8> {
    let full = batch(offsets.clone());
    let (header, records) = full.split_at(61);
    let records = records.chunks(records.len() / offsets.clone().count()).zip(offsets);
    let mut batch = header.to_vec();
    batch.extend(records.filter(|(_, offset)| kept.contains(offset)).flat_map(|(bytes, _)| bytes));
    let length = batch.len() as i32 - 12;
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    batch[57..61].copy_from_slice(&(kept.len() as i32).to_be_bytes());
    ProducerStamp::new(-1, -1, -1).apply_to(&mut batch).unwrap();
    batch
}

/// SHR-4
#[test]
fn only_acquired_records_are_handed_over_each_with_its_count() {
    for codec in [Compression::None, Compression::Lz4].into_iter().filter(|&it| Compressor::new(it).is_ok()) {
        joined(settings(), |queue| {
            let batches = [0..6, 6..8, 8..12].map(|offsets| batch_with(offsets, 50, codec, None)).concat();
            queue.serve(vec![locked(0, batches, &[(9..=10, 1), (1..=2, 3), (4..=4, 2), (3..=3, 2)])]);
            queue.assert_events(&["t-0 [1, 2] #3", "t-0 [3, 4] #2", "t-0 [9, 10] #1"]);
            assert_eq!(queue.serve(vec![]).said(), [(0, 1..=4, ACCEPT), (0, 9..=10, ACCEPT)]);
        });
    }
}

/// SHR-4
#[test]
fn an_offset_with_no_record_is_a_gap_and_one_whose_batch_never_came_is_released() {
    joined(settings(), |queue| {
        let marker = placed(crate::record::Marker::Commit.to_batch(1, 0, 0, 0).unwrap(), 8);
        let batches = [compacted(0..8, &[1, 3, 4, 7]), marker].concat();
        queue.serve(vec![locked(0, batches, &[(0..=5, 1), (6..=6, 2), (7..=i64::MAX, 1)])]);
        let records = queue.records();
        assert!(records.acknowledge(2, Acknowledgement::Accept).is_err());
        records.done();
        queue.assert_events(&["t-0 [7] #1"]);
        let expected = [
            (0..=0, GAP),
            (1..=1, ACCEPT),
            (2..=2, GAP),
            (3..=4, ACCEPT),
            (5..=6, GAP),
            (7..=7, ACCEPT),
            (8..=8, GAP),
            (9..=i64::MAX - 1, RELEASE),
        ];
        assert_eq!(queue.serve(vec![nothing(0)]).said(), expected.map(|(offsets, said)| (0, offsets, said)));
        queue.assert_events(&[
            "t-0 [(1..=1, Some(Accept)), (3..=4, Some(Accept)), (7..=7, Some(Accept))]: ok",
        ]);
    });
}

/// SHR-6
#[test]
fn a_corrupt_batch_is_rejected_one_that_we_cannot_read_is_released_and_their_neighbours_come() {
    joined(settings(), |queue| {
        let (mut corrupt, mut foreign) = (batch(2..4), batch(6..8));
        corrupt[70] ^= 1;
        foreign[22] = 7;
        ProducerStamp::new(-1, -1, -1).apply_to(&mut foreign).unwrap();
        let batches = [batch(0..2), corrupt, batch(4..6), foreign, batch(8..10)].concat();
        queue.serve(vec![locked(0, batches, &[(0..=9, 1)])]);
        let (rejected, released) =
            ("error: a batch of partition t-0 is rejected", "error: a batch of partition t-0 is released");
        queue.assert_events(&["t-0 [0, 1]", rejected, "t-0 [4, 5]", released, "t-0 [8, 9]"]);
        let expected = [(0..=1, ACCEPT), (2..=3, REJECT), (4..=5, ACCEPT), (6..=7, RELEASE), (8..=9, ACCEPT)];
        assert_eq!(queue.serve(vec![]).said(), expected.map(|(offsets, said)| (0, offsets, said)));
    });
}

#[test]
fn whatever_the_bytes_each_acquired_offset_is_answered_once_and_no_good_record_is_rejected() {
    let mut rng = fastrand::Rng::with_seed(9);
    for _ in 0..200 {
        let mut batches = [0..4, 4..8, 8..12].map(batch);
        let (hit, place, flip) = (rng.usize(..3), rng.usize(..batches[0].len()), rng.u8(1..));
        batches[hit][place] ^= flip;
        let (first, last) = (rng.i64(0..4), rng.i64(8..12));
        joined(settings(), |queue| {
            queue.serve(vec![locked(0, batches.concat(), &[(first..=5, 1), (6..=last, 2)])]);
            while let Some(event) = queue.consumer.next_event() {
                if let ShareEvent::Records(records) = event {
                    records.done();
                }
            }
            let said = queue.serve(vec![]).said();
            let each = Vec::from_iter(
                said.iter().flat_map(|(_, offsets, said)| offsets.clone().map(|it| (it, *said))),
            );
            assert!(each.iter().map(|&(offset, _)| offset).eq(first..=last), "{said:?}");
            let is_kept =
                |&(offset, said): &(i64, i8)| offset / 4 == hit as i64 || [ACCEPT, RELEASE].contains(&said);
            assert!(each.iter().all(is_kept), "byte {place} of batch {hit}: {said:?}");
        });
    }
}

/// SHR-8
#[test]
fn it_fetches_only_what_the_caller_has_room_for() {
    joined(settings().max_poll_records(3).strict_record_limit(true), |queue| {
        let open = queue.serve(vec![whole(0, 0..3)]);
        assert_eq!((open.max_records, open.share_acquire_mode), (3, 1));
        assert!(queue.pass(SECOND) < 10 && queue.unseen(ApiKey::SHARE_FETCH) == 0);
        let records = queue.records();
        assert_eq!((records.lock_timeout(), queue.consumer.metrics().records_held), (30 * SECOND, 3));
        assert!(queue.pass(SECOND) < 10 && queue.unseen(ApiKey::SHARE_FETCH) == 0);
        records.acknowledge(1, Acknowledgement::Accept).unwrap();
        assert_eq!(queue.serve(vec![]).max_records, 1);
    });
}

/// SHR-8
#[test]
fn records_whose_lock_ran_out_while_they_waited_are_not_handed_over() {
    joined(settings(), |queue| {
        queue.serve(vec![whole(0, 0..3)]);
        queue.pass(30 * SECOND);
        queue.assert_events(&["notice: the lock on records of partition t-0 ran out"]);
        assert_eq!(queue.serve(vec![whole(0, 0..3)]).said(), []);
        queue.assert_events(&["t-0 [0, 1, 2]"]);
    });
}

/// SHR-8
#[test]
fn under_a_strict_limit_the_brokers_take_turns() {
    subscribed(settings().max_poll_records(1).strict_record_limit(true), |queue| {
        queue.world.brokers().metadata.topics[0].partitions[1] = partition(1, 1, 5);
        queue.beat(giving(1, &[0, 1]).heartbeat_interval_ms(1_000_000));
        assert_eq!(queue.serve(vec![whole(0, 0..1)]).seen.broker, 0);
        assert!(queue.pass(SECOND) < 10 && queue.unseen(ApiKey::SHARE_FETCH) == 0);
        queue.assert_events(&["t-0 [0]"]);
        assert_eq!(queue.confirm(ErrorCode::NONE).seen.broker, 0);
        assert_eq!([queue.serve(vec![]).seen.broker, queue.serve(vec![]).seen.broker], [1, 0]);
    });
}

#[test]
fn a_batch_with_a_damaged_base_offset_has_nothing_taken_for_a_gap() {
    for (damaged, expected) in
        [(1, vec![(0, 0..=11, RELEASE)]), (2, vec![(0, 0..=7, ACCEPT), (0, 8..=11, RELEASE)])]
    {
        joined(settings(), |queue| {
            let mut batches = [0..4, 4..8, 8..12].map(batch);
            batches[damaged][6] = 1;
            queue.serve(vec![locked(0, batches.concat(), &[(0..=11, 1)])]);
            queue.assert_events(&[["error: a batch of partition t-0 is released", "t-0 [0, "][damaged - 1]]);
            assert_eq!(queue.serve(vec![]).said(), expected);
        });
    }
}

#[test]
fn held_records_count_against_the_budget_until_they_are_dropped_or_detached() {
    joined(settings().buffer_memory(256 << 10), |queue| {
        let open =
            queue.serve(vec![locked(0, batch_with(0..2, 80_000, Compression::None, None), &[(0..=1, 1)])]);
        let mut records = queue.records();
        assert!(open.max_bytes < 100_000 && queue.consumer.metrics().buffer_used > 160_000);
        assert!(queue.pass(2 * SECOND) < 10 && queue.unseen(ApiKey::SHARE_FETCH) == 0);
        queue.assert_events(&["notice: held records fill the budget"]);
        records.detach();
        assert_eq!(queue.serve(vec![]).said(), []);
        assert!(records.iter().map(|record| record.value().unwrap().len()).eq([80_000; 2]));
    });
}

use super::*;

fn done_offset(rig: &Rig<'_>) -> i64 {
    rig.consumer.done_offsets()[0].1.offset
}

#[test]
fn the_commit_passes_only_the_finished_prefix_in_every_order() {
    for seed in 0..20 {
        reading(with_group().max_poll_records(3), 1, |rig| {
            rig.serve(vec![data(0, [batch(0..4), batch(7..9)].concat())]);
            let mut records = rig.records().split();
            while records.len() < 6 {
                records.extend(rig.records().split());
            }
            assert!(records.iter().map(OwnedRecord::offset).eq([0, 1, 2, 3, 7, 8]));
            fastrand::Rng::with_seed(seed).shuffle(&mut records);
            while let Some(record) = records.pop() {
                record.done();
                // The offsets that compaction has removed lie before the record at 7.
                let first =
                    records.iter().map(|record| if record.offset() == 7 { 4 } else { record.offset() }).min();
                assert_eq!(done_offset(rig), first.unwrap_or(9));
            }
            rig.assert_events(&[]);
        });
    }
}

#[test]
fn a_record_that_is_dropped_holds_the_commit_back_and_is_reported() {
    reading(with_group(), 1, |rig| {
        rig.serve(vec![data(0, batch(0..4))]);
        let records = rig.records();
        records.done_through(0);
        for record in records.split() {
            if record.offset() % 2 == 1 {
                record.done();
            }
        }
        assert_eq!(done_offset(rig), 2);
        rig.assert_events(&[
            "notice: records of partition t-0 were dropped without done(), so commits stay at offset 2",
        ]);
    });
}

#[test]
fn it_has_all_of_the_record_also_once_detached_and_on_another_thread() {
    reading(config(), 1, |rig| {
        let mut builder = RecordBatchBuilder::new(usize::MAX);
        let headers = [crate::record::Header::new("trace", Some(b"4bf9"))];
        builder.append_with_headers(17, Some(b""), None, &headers).unwrap();
        builder.append(18, None, Some(b"paid")).unwrap();
        rig.serve(vec![data(0, placed(builder.finish(&mut Compressor::none(), None).unwrap(), 0))]);
        let mut records = rig.records().split();
        assert!(rig.consumer.metrics().buffer_used > 0);
        records.iter_mut().for_each(OwnedRecord::detach);
        assert_eq!(rig.consumer.metrics().buffer_used, 0);
        std::thread::spawn(move || {
            let [first, second] = &records[..] else { panic!() };
            assert_eq!((first.timestamp(), first.key().unwrap().len(), first.value()), (17, 0, None));
            assert!(first.headers().eq(headers));
            assert_eq!((second.key(), &second.value().unwrap()[..]), (None, &b"paid"[..]));
            assert_eq!(second.next_offset(), Offset::new(2).leader_epoch(Some(5)));
        })
        .join()
        .unwrap();
    });
}

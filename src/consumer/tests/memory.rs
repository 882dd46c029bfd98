use super::*;

const BUDGET: usize = 400_000;

/// Serves fetches in full until none comes, and holds on to the records.
fn hoard(rig: &mut Rig<'_>, codec: Compression) -> Vec<Records> {
    let mut held = Vec::new();
    while rig.unseen(ApiKey::FETCH) > 0 {
        let fetch = rig.expect::<FetchRequest>();
        let (offset, size) = (
            fetch.listed()[0].1,
            if codec == Compression::None { fetch.max_bytes as usize - 100 } else { 30_000 },
        );
        rig.answer(&fetch, &of_t(vec![data(0, batch_with(offset..offset + 1, size, codec, None))]));
        held.extend(
            rig.next_event()
                .map(|event| if let Event::Records(records) = event { records } else { panic!() }),
        );
        assert!(rig.consumer.metrics().buffer_used <= BUDGET && held.len() < 20);
    }
    held
}

#[test]
fn held_records_stop_the_fetches_say_so_and_free_the_budget_when_dropped_or_detached() {
    let codecs = [Compression::None].into_iter().chain(cfg!(feature = "lz4").then_some(Compression::Lz4));
    for (codec, detaches) in codecs.flat_map(|codec| [(codec, false), (codec, true)]) {
        reading(config().buffer_memory(BUDGET), 1, |rig| {
            let mut held = hoard(rig, codec);
            rig.assert_events(&[]);
            assert!(held.len() >= 2 && rig.pass(4 * SECOND) <= 3);
            // The metrics have been read, so it connects to ask how the lag grows.
            assert!(rig.pass(6 * SECOND) <= 9 && rig.unseen(ApiKey::LIST_OFFSETS) == 1);
            rig.assert_events(&["notice: held records fill the budget"]);

            let fetches = rig.consumer.metrics().fetches;
            if detaches {
                held.iter_mut().for_each(Records::detach)
            } else {
                held.clear()
            }
            let waited = rig.world.until(&mut rig.consumer, |consumer| {
                consumer.next_event().is_some() || consumer.metrics().fetches > fetches
            });
            assert_eq!(waited, Duration::ZERO);
            assert!(held.iter().all(|records| {
                records.iter().all(|record| record.value().unwrap()[0] == record.offset() as u8)
            }));
        });
    }
}

#[test]
fn starvation_is_not_blamed_on_the_caller_while_a_response_may_hold_the_budget() {
    reading(config().buffer_memory(BUDGET), 1, |rig| {
        let _held = hoard(rig, Compression::None);
        rig.world.brokers().held.insert(ApiKey::METADATA);
        rig.assert_events(&[]);
        rig.refresh_metadata();
        rig.assert_events(&[]);
        rig.world.brokers().held.remove(&ApiKey::METADATA);
        rig.pass(SECOND);
        rig.assert_events(&["notice: held records fill the budget"]);
    });
}

#[test]
fn starvation_is_not_blamed_on_the_caller_while_a_handshake_may_hold_the_budget() {
    reading(config().buffer_memory(BUDGET), 1, |rig| {
        let _held = hoard(rig, Compression::None);
        rig.world.brokers().held.insert(ApiKey::API_VERSIONS);
        _ = rig.consumer.list_offsets([(TopicPartition::new("u", 0), OffsetQuery::End)]).unwrap();
        rig.pass(3 * SECOND);
        assert!(rig.world.brokers().unanswered(ApiKey::API_VERSIONS).is_some());
        rig.assert_events(&[]);
    });
}

#[test]
fn a_paused_partition_gives_its_bytes_up_when_others_need_the_room() {
    reading(config().buffer_memory(BUDGET), 2, |rig| {
        let large = |offset| data(0, batch_with(offset..offset + 1, 125_000, Compression::None, None));
        (0..2).for_each(|offset| _ = rig.serve(vec![large(offset), data(1, vec![])]));
        rig.consumer.pause(&t(0)).unwrap();
        assert_eq!(rig.serve(vec![data(1, batch(0..1))]).listed(), [(1, 0)]);
        rig.consumer.resume(&t(0)).unwrap();
        rig.serve(vec![data(1, vec![])]);
        rig.assert_events(&["t-1 [0]"]);
        assert!(rig.expect::<FetchRequest>().listed().contains(&(0, 0)));
    });
}

#[test]
fn many_partitions_that_are_behind_share_a_fetch_and_one_alone_gets_it_all() {
    rig(config().buffer_memory(16 << 20), |rig| {
        rig.world.brokers().metadata.topics[0].partitions =
            (0..500).map(|index| partition(index, 0, 5)).collect();
        rig.consumer.assign((0..500).map(t)).unwrap();
        (0..500).for_each(|index| rig.consumer.seek(&t(index), 0).unwrap());
        let results =
            (1..500).map(|index| data(index, vec![]).high_watermark(0)).chain([data(0, batch(0..1))]);
        let limit = |fetch: &Asked<FetchRequest>| fetch.topics[0].partitions[0].partition_max_bytes;
        assert_eq!((limit(&rig.serve(results.collect())), limit(&rig.expect())), (4 << 10, 1 << 20));
    });
}

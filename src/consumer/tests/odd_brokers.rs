//! Brokers that lag, hang or lie behind a slow link, and epochs that do not fit the log.

use super::*;
use crate::testkit::sim::{Conditions, Sim};
use crate::testkit::tests::replace_cluster;

/// META-6
#[test]
fn a_broker_whose_metadata_lags_moves_no_position_and_holds_nothing_up() {
    for lagging in (0..3).map(NodeId) {
        let mut stage = stage();
        stage.cluster().freeze_metadata(lagging);
        let config = ConsumerConfig::new(format!("127.0.0.1:{}", 9000 + lagging.0))
            .offset_reset(OffsetReset::Earliest);
        let app = stage.start(config.client(|client| client.metadata_max_age(SECOND)), &[], Duration::ZERO);
        stage.app(app).consumer.assign([t(0)]).unwrap();
        for leader in [1, 2, 0, 1] {
            stage.write("t", 0, 3);
            stage.run(20 * SECOND);
            stage.cluster().move_leader("t", 0, NodeId(leader)).unwrap();
        }
        stage.run(20 * SECOND);
        let cluster = stage.apps[&app].consumer.network_client().metadata().cluster();
        assert_eq!(cluster.topic("t").unwrap().partitions()[0].leader_epoch(), Some(4));
        assert_eq!((stage.handled(), stage.told()), (Vec::from_iter(0..12), vec![]));
    }
}

/// META-12, FET-16
#[test]
fn a_commit_whose_epoch_is_foreign_to_the_log_is_resumed_at_its_offset() {
    for reset in [OffsetReset::Earliest, OffsetReset::Latest, OffsetReset::None] {
        let mut stage = stage();
        stage.write("t", 0, 10);
        let mut other = stage.consumer(defaults().auto_commit(false));
        other.commit_and_wait([(t(0), Offset::new(4).leader_epoch(Some(50)))], MINUTE).unwrap();
        let app = stage.start(defaults().offset_reset(reset), &[], Duration::ZERO);
        stage.app(app).consumer.assign([t(0)]).unwrap();
        stage.run(10 * SECOND);
        assert_eq!((stage.handled(), stage.told()), (Vec::from_iter(4..10), vec![]));
    }
}

#[test]
fn a_broker_that_hangs_from_the_start_does_not_delay_the_partitions_of_the_others() {
    type Hang = fn(&Stage, NodeId);
    let hangs: [Hang; 2] = [
        |stage, node| stage.sim.partition(([127, 0, 0, 1], 9000 + node.0 as u16).into(), HOUR),
        // This one still connects, and answers ApiVersions.
        |stage, node| {
            for api in [ApiKey::METADATA, ApiKey::FIND_COORDINATOR, ApiKey::LIST_OFFSETS, ApiKey::FETCH] {
                stage.cluster().inject(Fault::new(api, Effect::Delay(HOUR)).on_node(node).times(usize::MAX));
            }
        },
    ];
    for seed in 0..30 {
        let sim = Sim::new(seed, Conditions { max_delay: 5 * MS, ..Conditions::PERFECT });
        let mut stage = Stage::on(sim, ClusterConfig::new());
        let hung = NodeId((stage.cluster().coordinator("g").unwrap().0 + 1) % 3);
        hangs[seed as usize % 2](&stage, hung);
        (0..3).for_each(|index| _ = stage.write("t", index, 1));
        let config = each_protocol()[seed as usize % 3].clone();
        stage.start(config.offset_reset(OffsetReset::Earliest), &["t"], Duration::ZERO);
        assert!(stage.run_until(4 * SECOND, |stage| stage.handled().len() == 2), "seed {seed}");
    }
}

#[test]
fn a_slow_link_delivers_a_response_that_takes_longer_than_the_request_timeout() {
    // About 20 KB a second, for a batch of nearly 1 MB.
    let sim = Sim::new(1, Conditions { max_delay: 400 * MS, max_chunk: None, window: 4096 });
    let mut stage = Stage::on(sim, ClusterConfig::new());
    stage.write("t", 0, 55_000);
    stage.start(defaults().offset_reset(OffsetReset::Earliest), &["t"], Duration::ZERO);
    assert!(stage.run_until(2 * MINUTE, |stage| stage.committed("t", 0) == Some(55_000)));
    assert!(stage.elapsed() > 40 * SECOND && stage.losses() == 0);
}

#[test]
fn fetches_are_sized_by_how_quickly_the_last_one_arrived() {
    reading(config(), 1, |rig| {
        let mut sizes = Vec::new();
        for (offset, delay) in [(0, MS), (1, 10 * SECOND), (2, MS)] {
            let fetch = rig.expect::<FetchRequest>();
            sizes.push(fetch.max_bytes >> 20);
            rig.pass(delay);
            rig.answer(
                &fetch,
                &of_t(vec![data(0, batch_with(offset..offset + 1, 300_000, Compression::None, None))]),
            );
            assert_eq!(rig.events().len(), 1);
        }
        assert_eq!(sizes, [1, 16, 1]);
    });
}

/// META-8
#[test]
fn a_broker_that_still_remembers_an_earlier_topic_of_the_same_name_moves_no_position() {
    for bootstrap in 0..3 {
        let mut stage = stage();
        stage.cluster().freeze_metadata(NodeId(1));
        stage.cluster().delete_topic("t").unwrap();
        stage.cluster().create_topic("t", 3).unwrap();
        stage.write("t", 1, 10);
        let mut other = stage.consumer(defaults().auto_commit(false));
        other.commit_and_wait([(t(1), 4)], MINUTE).unwrap();
        let config = ConsumerConfig::new(format!("127.0.0.1:{}", 9000 + bootstrap)).group_id("g");
        let config =
            config.offset_reset(OffsetReset::Earliest).client(|client| client.metadata_max_age(SECOND));
        let app = stage.start(config, &[], Duration::ZERO);
        stage.app(app).consumer.assign([t(1)]).unwrap();
        stage.run(MINUTE);
        assert_eq!((stage.handled(), stage.told()), (Vec::from_iter(4..10), vec![]));
    }
}

#[test]
fn a_broker_that_serves_one_partition_in_each_response_is_asked_for_whole_shares() {
    reading(config().fetch_max_bytes(300_000), 3, |rig| {
        let part_of = |fetch: &Asked<FetchRequest>| fetch.topics[0].partitions[0].partition_max_bytes;
        let first = rig.serve(vec![data(0, batch(0..1)), data(1, vec![]), data(2, vec![])]);
        let second = rig.serve(vec![data(0, batch(1..2)), data(1, batch(0..1)), data(2, batch(0..1))]);
        rig.events();
        let third = rig.expect::<FetchRequest>();
        assert_eq!([&first, &second, &third].map(part_of), [128 << 10, 512 << 10, 128 << 10]);
    });
}

#[test]
fn a_backlog_is_fetched_in_responses_that_fit_max_receive_size() {
    let mut stage = stage();
    for _ in 0..60 {
        stage.write("t", 0, 100);
    }
    let config =
        defaults().offset_reset(OffsetReset::Earliest).client(|client| client.max_receive_size(20_000));
    let app = stage.start(config, &["t"], Duration::ZERO);
    assert_handles(&mut stage, 0..6000);
    let total = stage.app(app).consumer.metrics().client.total;
    assert_eq!(total.connections_closed, total.connections_retired);
}

#[test]
fn a_batch_over_max_receive_size_stops_its_own_partition_with_an_error_and_no_other() {
    let mut stage = stage();
    for index in 0..3 {
        stage.cluster().move_leader("t", index, NodeId(0)).unwrap();
        stage.write("t", index, 2);
    }
    stage.write("t", 1, 2000);
    let later = stage.write("t", 1, 1);
    let config =
        defaults().offset_reset(OffsetReset::Earliest).client(|client| client.max_receive_size(20_000));
    let app = stage.start(config, &["t"], Duration::ZERO);
    assert_handles(&mut stage, 0..6);
    assert_begin_with(&stage.told(), &["partition t-1 has stopped at offset 2"]);
    assert_says(&stage.told()[0], &["raise max_receive_size from 20000"]);
    stage.seek(app, &t(1), 2002);
    assert_handles(&mut stage, (0..6).chain(later));
}

#[test]
fn a_cluster_with_a_new_id_is_read_from_its_oldest_record_even_with_no_topic_ids() {
    for topics in [&["t"][..], &[]] {
        let mut stage = stage();
        stage.cluster().cap_version(ApiKey::METADATA, 9);
        let app = stage.start(defaults(), topics, Duration::ZERO);
        if topics.is_empty() {
            stage.app(app).consumer.assign([t(0)]).unwrap();
        }
        stage.run(10 * SECOND);
        stage.write("t", 0, 5);
        assert_handles(&mut stage, 0..5);
        replace_cluster(&stage.sim, &stage.cluster, ClusterConfig::new().cluster_id("other"));
        stage.cluster().cap_version(ApiKey::METADATA, 9);
        stage.write("t", 0, 8);
        assert_handles(&mut stage, 0..13);
        assert!(stage.told().contains(&"the cluster's id has changed, so every position is dropped"));
        assert_eq!(stage.committed("t", 0), Some(8));
    }
}

#[test]
fn the_brokers_own_words_come_with_a_refusal_to_find_the_coordinator() {
    rig(with_group(), |rig| {
        rig.consumer.subscribe(["t"]).unwrap();
        let search = rig.expect::<FindCoordinatorRequest>();
        let refusal = FindCoordinatorResponse::default().error_code(ErrorCode::INVALID_REQUEST);
        rig.answer(&search, &refusal.error_message("this tier has no groups"));
        assert_says(&rig.events()[0], &["INVALID_REQUEST", "this tier has no groups"]);
    });
}

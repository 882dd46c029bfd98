//! The consumer in a loop that has other work: a small work budget, and one event at a time.

use super::*;
use crate::testkit::sim::Drive;

#[test]
fn a_loop_that_takes_one_event_a_turn_neither_sleeps_on_records_nor_spins() {
    reading(config().max_poll_records(1), 3, |rig| {
        rig.serve(Vec::from_iter((0..3).map(|index| data(index, batch(0..10)))));
        let started = rig.world.sim.now();
        let mut taken = 0;
        let mut turns = 0;
        while rig.consumer.has_events() {
            if let Some(Event::Records(records)) = rig.consumer.next_event() {
                taken += 1;
                records.done();
            }
            rig.consumer.poll(Some(Duration::ZERO)).unwrap();
            turns += 1;
            assert!(turns < 40, "it spins");
        }
        assert_eq!((taken, rig.world.sim.now()), (30, started));
    });
}

#[test]
fn has_events_is_false_for_records_that_wait_for_the_application_to_drop_others() {
    reading(config().buffer_memory(256 << 10), 1, |rig| {
        let batches =
            (0..3).flat_map(|offset| batch_with(offset..offset + 1, 60_000, Compression::Lz4, None));
        rig.serve(vec![data(0, batches.collect())]);
        let held = Vec::from_iter(std::iter::from_fn(|| rig.consumer.next_event()));
        assert!(!rig.consumer.has_events());

        let count = held.iter().filter(|event| matches!(event, Event::Records(_))).count();
        assert!(count < 3);
        drop(held);
        rig.pass(MOMENT);
        assert!(rig.consumer.has_events());
    });
}

/// How many polls it takes a lone member to be given a topic of 3,000 partitions.
fn polls_until_assigned(config: ConsumerConfig) -> usize {
    let stage = stage();
    stage.cluster().create_topic("wide", 3000).unwrap();
    let mut consumer = stage.consumer(config);
    consumer.subscribe(["wide"]).unwrap();
    let polls = (1..1000).find(|_| {
        stage.sim.drive(Drive::Nested, &mut consumer, MINUTE);
        matches!(consumer.next_event(), Some(Event::Assigned(partitions)) if partitions.len() == 3000)
    });
    assert!(stage.elapsed() < 5 * SECOND);
    polls.unwrap()
}

#[test]
fn a_built_in_assignor_keeps_to_the_work_budget() {
    let assignors: [fn() -> Box<dyn Assignor>; 3] =
        [|| Box::new(RoundRobin), || Box::new(Sticky), || Box::new(CooperativeSticky)];
    for assignor in assignors {
        let config = defaults().assignor(assignor());
        let in_slices =
            polls_until_assigned(config.clone().client(|client| client.work_budget(Duration::ZERO)));
        assert!(in_slices >= polls_until_assigned(config) + 10);
    }
}

#[test]
fn a_slow_handler_keeps_its_partitions_with_no_work_budget_at_all() {
    for config in each_protocol() {
        let mut stage = stage();
        let config =
            config.offset_reset(OffsetReset::Earliest).client(|client| client.work_budget(Duration::ZERO));
        for partition in 0..3 {
            stage.write("t", partition, 10);
        }
        stage.start(config, &["t"], 10 * SECOND);
        assert_handles(&mut stage, 0..30);
        assert_eq!(stage.handled().len(), 30);
    }
}

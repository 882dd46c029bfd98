//! Handlers that take their time, on default settings.

use super::*;
use crate::testkit::sim::{Conditions, Sim};

fn from_the_start() -> impl Iterator<Item = ConsumerConfig> {
    each_protocol().into_iter().map(|config| config.offset_reset(OffsetReset::Earliest))
}

/// When each event came, and how many records it had.
fn events_of(stage: &Stage, app: usize) -> Vec<(Duration, i64)> {
    let own = stage.log.iter().filter(|logged| logged.app == app);
    own.filter_map(|logged| match &logged.entry {
        Entry::Given(_, offsets, _) => Some((logged.at, offsets.end - offsets.start)),
        _ => None,
    })
    .collect()
}

fn owned(stage: &Stage, app: usize) -> usize {
    stage.apps[&app].consumer.assignment().count()
}

fn coordinator_address(stage: &Stage) -> std::net::SocketAddr {
    ([127, 0, 0, 1], 9000 + stage.cluster().coordinator("g").unwrap().0 as u16).into()
}

#[test]
fn a_steady_handler_keeps_its_partitions_and_commits_at_any_speed() {
    for config in from_the_start() {
        for per_record in [100 * MS, SECOND, 10 * SECOND] {
            let mut stage = stage();
            stage.write("t", 0, 5000);
            stage.start(config.clone(), &["t"], per_record);
            stage.run(5 * MINUTE);
            // Polls and holds take a tenth of the time at most, and the commit is at most three events behind.
            let least = (4 * MINUTE).div_duration_f64(per_record) as i64;
            assert!(
                stage.committed("t", 0) >= Some(least),
                "{:?} at {per_record:?}",
                stage.committed("t", 0)
            );
            assert_eq!((stage.losses(), stage.told()), (0, vec![]));
        }
    }
}

#[test]
fn a_quick_handler_has_full_events_within_a_few_polls() {
    let mut stage = stage();
    stage.write("t", 0, 5000);
    let app = stage.start(defaults().offset_reset(OffsetReset::Earliest), &["t"], Duration::from_micros(1));
    stage.run(MINUTE);
    let sizes = Vec::from_iter(events_of(&stage, app).into_iter().map(|(_, size)| size));
    assert_eq!(sizes[..10], [1, 2, 4, 8, 16, 32, 64, 128, 256, 500]);
}

#[test]
fn a_sudden_slowdown_costs_at_most_one_loss_even_if_quick_records_come_again_before_it() {
    for config in from_the_start() {
        for (first_slow, per_record) in [(3000, 200 * MS), (3040, 10 * SECOND), (3505, 10 * SECOND)] {
            let mut stage = stage();
            stage.write("t", 0, 4000);
            let app = stage.start(config.clone(), &["t"], Duration::ZERO);
            stage.app(app).handler =
                Box::new(move |value| if value < first_slow { MOMENT } else { per_record });
            assert!(
                stage
                    .run_until(6 * HOUR, |stage| stage.committed("t", 0) == Some(4000) || stage.losses() > 1)
            );
            assert!(stage.losses() <= 1, "at {per_record:?} from {first_slow}");
        }
    }
}

#[test]
fn a_loop_that_collects_its_events_before_it_handles_them_is_paced_too() {
    let mut stage = stage();
    stage.write("t", 0, 2000);
    let mut consumer = stage.consumer(defaults().offset_reset(OffsetReset::Earliest));
    consumer.subscribe(["t"]).unwrap();
    while stage.committed("t", 0) < Some(2000) {
        consumer.poll(None).unwrap();
        for event in Vec::from_iter(std::iter::from_fn(|| consumer.next_event())) {
            if let Event::Records(records) = event {
                stage.sim.sleep(100 * MS * records.record_count() as u32);
                records.done();
            }
        }
        assert_eq!(consumer.metrics().losses, 0);
    }
}

#[cfg(all(unix, feature = "runtime"))]
#[test]
fn on_a_handle_a_record_may_take_a_third_of_the_poll_interval() {
    for per_record in [SECOND, 100 * SECOND] {
        let mut stage = stage();
        stage.write("t", 0, 2000);
        let mut consumer =
            stage.consumer(defaults().offset_reset(OffsetReset::Earliest).fetch_max_wait(10 * SECOND));
        consumer.subscribe(["t"]).unwrap();
        while stage.elapsed() < 20 * MINUTE {
            let Some(event) = consumer.next_event_amid_polls() else {
                consumer.poll(None).unwrap();
                continue;
            };
            let Event::Records(records) = event else { continue };
            // The driver polls while the handler works.
            let until = stage.sim.now() + per_record * records.record_count() as u32;
            while stage.sim.now() < until {
                consumer.poll(Some(until - stage.sim.now())).unwrap();
            }
            records.done();
        }
        assert_eq!(consumer.metrics().losses, 0);
        assert!(stage.committed("t", 0) >= Some((15 * MINUTE).div_duration_f64(per_record) as i64));
    }
}

#[test]
fn a_slow_member_keeps_its_partitions_when_its_coordinator_restarts_or_its_connection_drops() {
    for config in from_the_start() {
        // A round trip takes about 100 ms.
        let sim = Sim::new(1, Conditions { max_delay: 100 * MS, ..Conditions::PERFECT });
        let mut stage = Stage::on(sim, ClusterConfig::new());
        (0..3).for_each(|index| _ = stage.write("t", index, 100));
        stage.start(config, &["t"], 10 * SECOND);
        for round in 0..6 {
            stage.run(47 * SECOND);
            let coordinator = stage.cluster().coordinator("g").unwrap();
            if round % 2 == 0 {
                stage.sim.reset_connections_to(coordinator_address(&stage));
            } else {
                stage.cluster().stop_node(coordinator).unwrap();
                stage.cluster().start_node(coordinator).unwrap();
            }
        }
        stage.run(MINUTE);
        assert_eq!((stage.losses(), stage.told()), (0, vec![]));
        assert!(stage.handled().len() >= 28);
    }
}

#[test]
fn a_rebalance_takes_few_of_a_slow_members_events() {
    for config in from_the_start() {
        let mut stage = stage();
        (0..3).for_each(|index| _ = stage.write("t", index, 100));
        let slow = stage.start(config.clone(), &["t"], 10 * SECOND);
        stage.run(MINUTE);
        let quick = stage.start(config, &["t"], Duration::ZERO);
        assert!(stage.run_until(16 * SECOND, |stage| owned(stage, quick) > 0));
        stage.run(30 * SECOND);
        assert_eq!((owned(&stage, slow) + owned(&stage, quick), stage.losses()), (3, 0));
    }
}

#[test]
fn records_are_held_back_only_briefly_for_a_coordinator_that_does_not_answer() {
    let mut stage = stage();
    stage.write("t", 0, 1000);
    stage.start(defaults().offset_reset(OffsetReset::Earliest), &["t"], 100 * MS);
    stage.run(10 * SECOND);
    let before = stage.handled().len();
    stage.cluster().inject(Fault::new(ApiKey::HEARTBEAT, Effect::Delay(HOUR)).times(usize::MAX));
    stage.run(30 * SECOND);
    assert!(stage.handled().len() - before >= 140);
}

/// GRP-11, GRP-12
#[test]
fn a_member_that_cannot_reach_its_coordinator_fences_itself_and_then_resumes_or_loses() {
    for config in from_the_start() {
        // Late answers keep the member in the group, and refusals do not.
        for (effect, losses) in [(Effect::DropResponse, 0), (Effect::Error(ErrorCode::NOT_COORDINATOR), 1)] {
            let mut stage = stage();
            stage.write("t", 0, 10_000);
            let app = stage.start(config.clone().auto_commit(false), &["t"], 50 * MS);
            stage.run(20 * SECOND);
            for api in [ApiKey::HEARTBEAT, ApiKey::CONSUMER_GROUP_HEARTBEAT] {
                stage.cluster().inject(Fault::new(api, effect).times(usize::MAX));
            }
            stage.run(80 * SECOND);
            let (last_event, _) = events_of(&stage, app).pop().unwrap();
            assert!((55 * SECOND..65 * SECOND).contains(&last_event), "{last_event:?}");
            assert_begin_with(
                &stage.told(),
                &["the consumer cannot take its place in the group: timed out after 45s"],
            );

            stage.cluster().clear_faults();
            stage.run(10 * SECOND);
            assert!(events_of(&stage, app).pop().unwrap().0 > 100 * SECOND);
            assert_eq!(
                (stage.losses(), stage.told()[1]),
                (losses, "the consumer has its place in the group again")
            );
        }
    }
}

#[test]
fn a_process_that_was_frozen_gets_no_record_before_it_hears_of_its_loss() {
    for config in from_the_start() {
        let mut stage = stage();
        stage.write("t", 0, 10_000);
        let app = stage.start(config, &["t"], 5 * MS);
        stage.run(10 * SECOND);
        stage.app(app).busy_until = Some(stage.sim.now() + MINUTE);
        let events = events_of(&stage, app).len();
        assert!(stage.run_until(2 * MINUTE, |stage| stage.losses() == 1));
        assert_eq!(events_of(&stage, app).len(), events);
    }
}

#[test]
fn a_quick_topic_does_not_let_the_events_of_a_slow_one_grow() {
    let mut stage = stage();
    stage.cluster().create_topic("slow", 1).unwrap();
    let config = defaults().offset_reset(OffsetReset::Earliest);
    let app = stage.start(config, &["t", "slow"], Duration::ZERO);
    let mut values = Vec::new();
    for _ in 0..3 {
        for (topic, count, per_record) in [("t", 2000, Duration::ZERO), ("slow", 500, 200 * MS)] {
            stage.app(app).handler = Box::new(move |_| per_record);
            values.extend(stage.write(topic, 0, count));
            assert!(stage.run_until(5 * MINUTE, |stage| stage.handled().len() >= values.len()));
        }
    }
    assert_eq!((stage.losses(), stage.handled()), (0, values));
}

#[test]
fn partitions_take_turns_within_a_batch_if_the_handler_is_slow() {
    let mut stage = stage();
    stage.write("t", 0, 1000);
    stage.write("t", 1, 1000);
    stage.start(defaults().offset_reset(OffsetReset::Earliest), &["t"], 100 * MS);
    stage.run(30 * SECOND);
    assert!([0, 1].map(|index| stage.committed("t", index) > Some(50)) == [true; 2]);
}

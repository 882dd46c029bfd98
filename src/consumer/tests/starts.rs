//! Under `Latest`, a group skips nothing that is written after it began, and reads nothing from before.

use super::*;
use crate::admin::{Admin, AdminConfig};
use crate::testkit::tests::client_config;

/// Each partition of `t` has five old records.
fn with_history() -> Stage {
    let mut stage = stage();
    for index in 0..3 {
        stage.write("t", index, 5);
    }
    stage.run(SECOND);
    stage
}

fn settle(stage: &mut Stage, config: &ConsumerConfig, topics: &[&str]) -> usize {
    let app = stage.start(config.clone(), topics, Duration::ZERO);
    stage.run(15 * SECOND);
    app
}

/// As a mirror writes them, with a timestamp from long before the group began.
fn write_backdated(stage: &mut Stage, topic: &str, partition: i32) -> Offsets<usize> {
    stage.write_stamped(topic, partition, 4, 1_000)
}

#[test]
fn the_start_is_committed_before_any_record_is_given_out() {
    for config in each_protocol().into_iter().chain([defaults().offset_reset(OffsetReset::ByDuration(MS))]) {
        let mut stage = with_history();
        let refusal = Effect::Error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        stage.cluster().inject(Fault::new(ApiKey::OFFSET_COMMIT, refusal).times(usize::MAX));
        let app = settle(&mut stage, &config, &["t"]);
        stage.app(app).handler = Box::new(|_| HOUR);
        let values = write_backdated(&mut stage, "t", 0);
        stage.run(10 * SECOND);
        assert!(stage.app(app).busy_until.is_none());

        stage.cluster().clear_faults();
        assert!(stage.run_until(5 * SECOND, |stage| stage.apps[&app].busy_until.is_some()));
        assert_eq!(stage.committed("t", 0), Some(5));
        stage.apps.clear();
        settle(&mut stage, &config, &["t"]);
        assert_handles(&mut stage, values);
    }
}

#[test]
fn a_partition_that_is_added_starts_at_its_oldest_record_even_if_the_group_was_down() {
    for (config, is_down) in each_protocol().into_iter().flat_map(|it| [(it.clone(), false), (it, true)]) {
        let mut stage = with_history();
        settle(&mut stage, &config, &["t"]);
        if is_down {
            stage.close_all();
        }
        stage.cluster().add_partitions("t", 4).unwrap();
        let values = write_backdated(&mut stage, "t", 3);
        // There are more members than partitions with commits, so the new one's owner has seen none of them.
        for _ in 0..4 * usize::from(is_down) {
            stage.start(config.clone(), &["t"], Duration::ZERO);
        }
        assert_handles(&mut stage, values);
    }
}

#[test]
fn a_topic_that_appears_or_is_created_again_starts_at_its_oldest_record() {
    for config in each_protocol() {
        for (has_pattern, is_down) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut stage = with_history();
            stage.cluster().create_topic("u", 1).unwrap();
            let start = |stage: &mut Stage| {
                let app =
                    stage.start(config.clone().fetch_max_wait(10 * SECOND), &["t", "u", "v"], Duration::ZERO);
                if has_pattern {
                    stage.app(app).consumer.subscribe_pattern("[t-v]").unwrap();
                }
            };
            start(&mut stage);
            stage.run(15 * SECOND);
            if is_down {
                stage.close_all();
            }
            stage.cluster().delete_topic("t").unwrap();
            stage.cluster().create_topic("t", 3).unwrap();
            stage.cluster().create_topic("v", 1).unwrap();
            let values = write_backdated(&mut stage, "t", 1).chain(write_backdated(&mut stage, "v", 0));
            if is_down {
                start(&mut stage);
            }
            assert_handles(&mut stage, values);
        }
    }
}

#[test]
fn a_topic_that_the_program_adds_starts_at_its_end() {
    for (config, restarts) in each_protocol().into_iter().flat_map(|it| [(it.clone(), false), (it, true)]) {
        let mut stage = with_history();
        let app = settle(&mut stage, &config, &["t"]);
        stage.cluster().create_topic("u", 1).unwrap();
        stage.write("u", 0, 5);
        stage.run(SECOND);
        if restarts {
            stage.close_all();
            settle(&mut stage, &config, &["t", "u"]);
        } else {
            stage.app(app).consumer.subscribe(["t", "u"]).unwrap();
            stage.run(15 * SECOND);
        }
        let values = stage.write("u", 0, 2);
        assert_handles(&mut stage, values);
    }
}

#[test]
fn a_position_that_retention_has_passed_goes_to_the_oldest_record() {
    let mut stage = with_history();
    settle(&mut stage, &defaults(), &["t"]);
    stage.close_all();
    let values = stage.write("t", 0, 10);
    stage.cluster().delete_records("t", 0, 6).unwrap();
    settle(&mut stage, &defaults(), &["t"]);
    assert_handles(&mut stage, values.skip(1));
    assert_eq!(stage.told(), ["offset 5 is outside the log of partition t-0, so its position is reset"]);
}

#[test]
fn members_that_start_together_or_take_over_from_another_client_read_nothing_old() {
    for (config, takes_over) in each_protocol().into_iter().flat_map(|it| [(it.clone(), false), (it, true)]) {
        let mut stage = with_history();
        if takes_over {
            let mut other = stage.consumer(defaults().offset_reset(OffsetReset::Earliest).auto_commit(false));
            other.commit_and_wait([(t(0), 5)], MINUTE).unwrap();
        }
        for _ in 0..3 {
            stage.start(config.clone(), &["t"], Duration::ZERO);
        }
        stage.run(30 * SECOND);
        assert_eq!([0, 1, 2].map(|index| stage.committed("t", index)), [Some(5); 3]);
        assert_handles(&mut stage, []);
    }
}

#[test]
fn a_partition_that_was_never_committed_starts_where_the_group_began() {
    let mut stage = with_history();
    let config = defaults().auto_commit(false);
    let app = settle(&mut stage, &config, &["t"]);
    stage.app(app).finish = Finish::Commit;
    let first = stage.write("t", 0, 1);
    stage.run(SECOND);
    stage.close_all();
    assert_eq!([0, 1].map(|index| stage.committed("t", index)), [Some(6), None]);
    let second = stage.write("t", 1, 3);
    settle(&mut stage, &config, &["t"]);
    assert_handles(&mut stage, first.chain(second));
}

#[test]
fn commit_done_stores_the_start_and_the_applications_metadata_comes_back_as_it_was() {
    let mut stage = with_history();
    let config = defaults().auto_commit(false);
    let app = settle(&mut stage, &config, &["t"]);
    let consumer = &mut stage.app(app).consumer;
    consumer.commit_done_and_wait(MINUTE).unwrap();
    let texts = ["mine".to_owned(), "x".repeat(4096), "]".to_owned()];
    let offsets = BTreeMap::from_iter((0..3).map(t).zip(texts.map(|text| Offset::new(5).metadata(text))));
    consumer.commit_and_wait(offsets.clone(), MINUTE).unwrap();
    let found = consumer.committed_and_wait(offsets.keys(), MINUTE).unwrap();
    assert!(found.into_values().flatten().eq(offsets.values().cloned()));
    // The last commit of all is a renewal, made by the consumer itself.
    stage.run(MINUTE);
    stage.close_all();

    let mut admin = Admin::on_host(stage.sim.host(), AdminConfig::from(client_config())).unwrap();
    assert_eq!(admin.list_group_offsets("g").wait(MINUTE).unwrap().all().unwrap(), offsets);
    stage.cluster().add_partitions("t", 4).unwrap();
    let values = write_backdated(&mut stage, "t", 3);
    settle(&mut stage, &config, &["t"]);
    assert_handles(&mut stage, values);
}

#[test]
fn a_broker_with_no_room_for_the_mark_gets_the_commit_without_it() {
    rig(in_group().offset_reset(OffsetReset::Latest), |rig| {
        rig.consumer.assign([t(0)]).unwrap();
        rig.serve_committed(4, -1);
        let sent = [ErrorCode::OFFSET_METADATA_TOO_LARGE, ErrorCode::NONE]
            .map(|code| rig.serve_commit(code).topics[0].partitions[0].committed_metadata.clone().unwrap());
        assert!(sent[0].starts_with("note[kloop:1:") && sent[1] == "note", "{sent:?}");
        rig.assert_events(&[]);
    });
}

#[test]
fn without_a_group_what_was_missing_when_it_was_assigned_starts_at_its_oldest_record() {
    let mut stage = with_history();
    let app = stage.start(ConsumerConfig::from(client_config()), &[], Duration::ZERO);
    stage.app(app).consumer.assign([t(0), t(3), TopicPartition::new("u", 0)]).unwrap();
    stage.run(5 * SECOND);
    stage.cluster().add_partitions("t", 4).unwrap();
    stage.cluster().create_topic("u", 1).unwrap();
    let values = stage.write("t", 3, 2).chain(stage.write("u", 0, 2));
    assert_handles(&mut stage, values);
}

/// GRP-14
#[test]
fn a_static_member_that_restarts_reads_what_was_added_meanwhile_and_otherwise_disturbs_nobody() {
    for config in each_protocol() {
        // The first to start leads a classic group.
        for restarted in ["first", "second"] {
            let mut stage = stage();
            stage.cluster().create_topic("u", 1).unwrap();
            let member =
                |name: &str| config.clone().group_instance_id(name).offset_reset(OffsetReset::Earliest);
            let mut apps = BTreeMap::from(
                ["first", "second"].map(|name| (name, settle(&mut stage, &member(name), &["t"]))),
            );
            let mut app = apps.remove(restarted).unwrap();
            let (_, other) = apps.pop_first().unwrap();
            let mut restart = |stage: &mut Stage, topics: &[&str]| {
                stage.apps.remove(&app);
                app = stage.start(member(restarted), topics, Duration::ZERO);
                stage.run(70 * SECOND);
            };
            let rebalances = stage.app(other).consumer.metrics().rebalances;
            restart(&mut stage, &["t"]);
            // A KIP-848 member that crashed must wait for its old session to end, which is a change of members.
            if config.protocol == GroupProtocol::Classic {
                assert_eq!(stage.app(other).consumer.metrics().rebalances, rebalances);
            }

            stage.cluster().add_partitions("t", 4).unwrap();
            let mut values = Vec::from_iter(stage.write("t", 3, 2));
            restart(&mut stage, &["t"]);
            assert_eq!(stage.handled(), values);
            values.extend(stage.write("u", 0, 2));
            restart(&mut stage, &["t", "u"]);
            assert_eq!(stage.handled(), values);
        }
    }
}

#[test]
fn a_topic_that_had_an_error_when_it_was_first_listed_is_not_taken_for_a_new_one() {
    let mut stage = with_history();
    stage
        .cluster()
        .inject(Fault::new(ApiKey::METADATA, Effect::Error(ErrorCode::LEADER_NOT_AVAILABLE)).times(2));
    let app = stage.start(defaults(), &[], Duration::ZERO);
    stage.app(app).consumer.subscribe_pattern("t.*").unwrap();
    stage.run(15 * SECOND);
    let values = stage.write("t", 0, 1);
    assert_handles(&mut stage, values);
}

#[test]
fn a_member_that_joins_just_after_a_topic_has_appeared_skips_nothing() {
    for config in each_protocol() {
        for (has_pattern, existed) in [(false, false), (true, false), (false, true)] {
            // A KIP-848 member can tell the others only if it gets a partition itself.
            for partitions in if config.protocol == GroupProtocol::Classic { 1..=2 } else { 2..=2 } {
                let mut stage = stage();
                let start = |stage: &mut Stage| {
                    let app = stage.start(config.clone(), &["u"], Duration::ZERO);
                    if has_pattern {
                        stage.app(app).consumer.subscribe_pattern("u.*").unwrap();
                    }
                    app
                };
                if existed {
                    stage.cluster().create_topic("u", partitions).unwrap();
                }
                let first = start(&mut stage);
                stage.run(16 * SECOND);
                stage.app(first).busy_until = Some(stage.sim.now() + 3 * SECOND);
                if existed {
                    stage.cluster().delete_topic("u").unwrap();
                }
                stage.cluster().create_topic("u", partitions).unwrap();
                let values =
                    Vec::from_iter((0..partitions).flat_map(|index| write_backdated(&mut stage, "u", index)));
                start(&mut stage);
                assert_handles(&mut stage, values);
            }
        }
    }
}

#[test]
fn a_takeover_reads_nothing_old_though_a_record_is_stamped_in_the_future() {
    let mut stage = stage();
    stage.write_stamped("t", 1, 5, i64::MAX / 2);
    let mut other = stage.consumer(defaults().offset_reset(OffsetReset::Earliest).auto_commit(false));
    other.commit_and_wait([(t(0), 0)], MINUTE).unwrap();
    settle(&mut stage, &defaults(), &["t"]);
    assert_handles(&mut stage, []);
}

#[test]
fn a_first_commit_that_is_made_after_unsubscribing_has_a_mark() {
    let mut stage = with_history();
    let config = defaults().auto_commit(false);
    let app = settle(&mut stage, &config, &["t"]);
    let consumer = &mut stage.app(app).consumer;
    consumer.unsubscribe();
    consumer.poll(Some(Duration::ZERO)).unwrap();
    consumer.commit_done_and_wait(MINUTE).unwrap();
    stage.close_all();
    stage.cluster().add_partitions("t", 4).unwrap();
    let values = write_backdated(&mut stage, "t", 3);
    settle(&mut stage, &config, &["t"]);
    assert_handles(&mut stage, values);
}

#[test]
fn without_a_group_a_new_partition_is_not_replayed_when_it_is_assigned_again() {
    let mut stage = with_history();
    let app = stage.start(ConsumerConfig::from(client_config()), &[], Duration::ZERO);
    stage.app(app).consumer.assign([t(0)]).unwrap();
    stage.run(5 * SECOND);
    stage.cluster().add_partitions("t", 4).unwrap();
    let values = stage.write("t", 3, 2);
    for partitions in [vec![t(0), t(3)], vec![t(0)], vec![t(0), t(3)]] {
        stage.app(app).consumer.assign(partitions).unwrap();
        stage.run(5 * SECOND);
    }
    assert_handles(&mut stage, values);
}

#[test]
fn a_reset_goes_ahead_though_a_record_is_unfinished() {
    let mut stage = stage();
    let app = settle(&mut stage, &defaults(), &["t"]);
    stage.write("t", 0, 1);
    let consumer = &mut stage.app(app).consumer;
    let _unfinished = loop {
        consumer.poll(Some(SECOND)).unwrap();
        if let Some(Event::Records(records)) = consumer.next_event() {
            break records;
        }
    };
    consumer.pause(&t(0)).unwrap();
    stage.run(5 * SECOND);
    let values = stage.write("t", 0, 10);
    stage.cluster().delete_records("t", 0, 6).unwrap();
    stage.app(app).consumer.resume(&t(0)).unwrap();
    assert_handles(&mut stage, values.skip(5));
}

#[test]
fn a_start_that_is_always_refused_causes_no_storm_of_rebalances() {
    for code in [ErrorCode::REBALANCE_IN_PROGRESS, ErrorCode::ILLEGAL_GENERATION] {
        let mut stage = stage();
        stage.cluster().inject(Fault::new(ApiKey::OFFSET_COMMIT, Effect::Error(code)).times(usize::MAX));
        let app = settle(&mut stage, &defaults(), &["t"]);
        let rebalances = stage.app(app).consumer.metrics().rebalances;
        assert!((2..40).contains(&rebalances), "{rebalances}");
    }
}

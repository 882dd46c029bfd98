//! What is committed stays committed, and never passes unfinished work.

use super::*;

fn earliest() -> ConsumerConfig {
    defaults().offset_reset(OffsetReset::Earliest)
}

#[test]
fn auto_commit_does_not_go_behind_an_explicit_commit_until_a_seek() {
    let mut stage = stage();
    stage.write("t", 0, 1000);
    let app = stage.start(earliest(), &["t"], Duration::ZERO);
    stage.app(app).finish = Finish::Commit;
    stage.run(MINUTE);
    assert_eq!((stage.committed("t", 0), stage.told()), (Some(1000), vec![]));

    // Commits go on from there once records are marked done.
    stage.app(app).finish = Finish::Done;
    stage.write("t", 0, 10);
    stage.run(MINUTE);
    assert_eq!(stage.committed("t", 0), Some(1010));

    // An offset may be committed ahead of the position, too.
    let ahead = Offset::new(1500).metadata("mine");
    _ = stage.app(app).consumer.commit([(t(0), ahead.clone())]).unwrap();
    stage.write("t", 0, 10);
    stage.run(MINUTE);
    assert_eq!(stage.app(app).consumer.committed_and_wait([t(0)], MINUTE).unwrap()[&t(0)], Some(ahead));

    stage.app(app).consumer.pause(&t(0)).unwrap();
    stage.seek(app, &t(0), 7);
    stage.close_all();
    assert_eq!(stage.committed("t", 0), Some(7));
}

#[test]
fn the_offsets_of_quiet_partitions_outlast_the_brokers_retention() {
    let modern = defaults().group_protocol(GroupProtocol::Consumer);
    for (config, topics) in [(defaults(), &[][..]), (defaults(), &["t"]), (modern, &["t"])] {
        for finish in [Finish::Done, Finish::Commit] {
            let mut stage = Stage::new(ClusterConfig::new().offsets_retention(MINUTE));
            stage.write("t", 0, 5);
            let config =
                config.clone().offset_reset(OffsetReset::Earliest).auto_commit(finish == Finish::Done);
            // The second program never has a record to commit.
            for _ in 0..2 {
                let app = stage.start(config.clone(), topics, Duration::ZERO);
                stage.app(app).finish = finish;
                if topics.is_empty() {
                    stage.app(app).consumer.assign([t(0)]).unwrap();
                }
                stage.run(3 * MINUTE);
                stage.close_all();
                stage.run(10 * SECOND);
                assert_eq!(stage.committed("t", 0), Some(5));
            }
            stage.run(MINUTE);
            assert_eq!(stage.committed("t", 0), None);
        }
    }
}

#[test]
fn a_renewal_does_not_undo_what_someone_else_has_committed() {
    let mut stage = stage();
    let mut other = stage.consumer(earliest().auto_commit(false));
    other.commit_and_wait([(t(0), 0)], MINUTE).unwrap();
    let app = stage.start(earliest().auto_commit(false), &[], Duration::ZERO);
    stage.app(app).consumer.assign([t(0)]).unwrap();
    stage.run(30 * SECOND);
    other.commit_and_wait([(t(0), 9)], MINUTE).unwrap();
    stage.run(2 * MINUTE);
    assert_eq!((stage.committed("t", 0), stage.app(app).consumer.metrics().commits), (Some(9), 0));
}

/// Partition 0 has given out offsets 0 to 5, two at a time. `test` gives the offset that may then be committed.
fn assert_done_offset(expected: i64, test: impl Fn(&mut Rig<'_>, [Records; 3])) {
    reading(in_group().auto_commit(false).max_poll_records(2), 1, |rig| {
        rig.serve(vec![data(0, batch(0..6))]);
        let handles = [(); 3].map(|()| rig.records());
        test(rig, handles);
        // Whatever lies ahead of the position is read and finished.
        for _ in 0..2 {
            rig.serve(vec![data(0, batch(0..8))]);
            rig.events();
        }
        assert_eq!(rig.consumer.done_offsets()[0].1.offset, expected);
    });
}

#[test]
fn a_seek_back_lets_no_commit_pass_the_unfinished_records_before_it() {
    assert_done_offset(0, |rig, [first, second, third]| {
        rig.consumer.seek(&t(0), 2).unwrap();
        drop((second, third));
        rig.assert_events(&[]);
        drop(first);
        rig.assert_events(&[
            "notice: records of partition t-0 were dropped without done(), so commits stay at offset 0",
        ]);
    });
    assert_done_offset(2, |rig, [first, second, third]| {
        first.done();
        drop(second);
        // Neither the same seek made twice nor one into the middle of an event skips anything.
        (0..2).for_each(|_| rig.consumer.seek(&t(0), 5).unwrap());
        drop(third);
    });
    assert_done_offset(8, |rig, handles| {
        drop(handles);
        rig.consumer.seek(&t(0), Seek::Beginning).unwrap();
        rig.assert_events(&[]);
        rig.serve_offset(0, ErrorCode::NONE);
    });
}

#[test]
fn a_seek_forwards_skips_the_records_in_hand_and_not_those_of_a_worker() {
    assert_done_offset(8, |rig, [first, second, third]| {
        [first, second].iter().for_each(Records::done);
        rig.consumer.seek(&t(0), third.next_offset().offset).unwrap();
    });
    assert_done_offset(4, |rig, [first, second, _with_a_worker]| {
        [first, second].iter().for_each(Records::done);
        rig.consumer.seek(&t(0), 7).unwrap();
        rig.assert_events(&[]);
    });
}

#[test]
fn a_commit_that_is_made_while_the_position_is_being_looked_up_holds() {
    for seeks in [false, true] {
        let mut stage = stage();
        stage.write("t", 0, 1000);
        let mut other = stage.consumer(earliest().auto_commit(false));
        other.commit_and_wait([(t(0), 10)], MINUTE).unwrap();
        stage.cluster().inject(Fault::new(ApiKey::OFFSET_FETCH, Effect::Delay(2 * SECOND)));
        let app = stage.start(earliest(), &[], Duration::ZERO);
        stage.app(app).consumer.assign([t(0)]).unwrap();
        stage.app(app).consumer.pause(&t(0)).unwrap();
        stage.run(SECOND);
        if seeks {
            stage.app(app).consumer.seek(&t(0), Seek::Beginning).unwrap();
        }
        _ = stage.app(app).consumer.commit([(t(0), 700)]).unwrap();
        stage.run(MINUTE);
        assert_eq!(stage.committed("t", 0), Some(700));
    }
}

#[test]
fn close_and_wait_reports_a_last_auto_commit_that_fails() {
    let mut stage = stage();
    stage.write("t", 0, 3);
    let app = stage.start(defaults().offset_reset(OffsetReset::Earliest), &["t"], Duration::ZERO);
    assert!(stage.run_until(MINUTE, |stage| stage.handled().len() == 3));
    let refusal = Effect::Error(ErrorCode::GROUP_AUTHORIZATION_FAILED);
    stage.cluster().inject(Fault::new(ApiKey::OFFSET_COMMIT, refusal).times(usize::MAX));
    assert_says(
        &stage.app(app).consumer.close_and_wait(MINUTE).unwrap_err(),
        &["GROUP_AUTHORIZATION_FAILED"],
    );
}

#[test]
fn close_and_wait_reports_that_it_had_no_time_for_the_last_auto_commit() {
    let mut stage = stage();
    stage.write("t", 0, 3);
    let app = stage.start(defaults().offset_reset(OffsetReset::Earliest), &["t"], Duration::ZERO);
    assert!(stage.run_until(MINUTE, |stage| stage.handled().len() == 3));
    assert!(stage.app(app).consumer.close_and_wait(Duration::ZERO).is_err());
    assert_eq!(stage.committed("t", 0), None);
}

use super::back_pressure::{Reader, alone};
use super::*;
use crate::client::{Health, ProblemKind};
use crate::producer::{Producer, ProducerConfig, Record};

fn member() -> Reader {
    let mut reader = Reader::new(defaults().offset_reset(OffsetReset::Earliest));
    reader.consumer.subscribe(["t"]).unwrap();
    assert!(!reader.consumer.health().is_healthy());
    reader.pass(10 * SECOND);
    let health = reader.consumer.health();
    assert!(health.is_healthy() && health.is_connected() && health.is_in_group(), "{health}");
    reader
}

fn kinds(health: &Health) -> Vec<ProblemKind> {
    let mut kinds = Vec::from_iter(health.problems().iter().map(|problem| problem.kind));
    kinds.dedup();
    kinds
}

#[track_caller]
fn assert_one_problem(health: &Health, kind: ProblemKind, seconds: Offsets<u64>, phrase: &str) {
    assert_eq!(kinds(health), [kind], "{health}");
    assert!(seconds.contains(&health.longest_problem().as_secs()), "{health}");
    assert_says(&health.to_string(), &[phrase]);
}

#[test]
fn an_outage_shows_with_its_cause_and_its_start_and_ends() {
    let mut reader = member();
    (0..3).for_each(|node| reader.stage.cluster().stop_node(NodeId(node)).unwrap());
    reader.pass(MINUTE);
    let health = reader.consumer.health();
    assert_eq!(
        kinds(&health),
        [ProblemKind::Disconnected, ProblemKind::NotInGroup, ProblemKind::Stalled],
        "{health}"
    );
    assert!(!health.is_connected() && !health.is_in_group());
    assert!((59..61).contains(&health.problems()[0].duration.as_secs()), "{health}");
    assert_says(&health.problems()[0].cause, &["127.0.0.1:900", "no broker is listening"]);

    (0..3).for_each(|node| reader.stage.cluster().start_node(NodeId(node)).unwrap());
    reader.pass(MINUTE);
    assert_eq!(reader.consumer.health().to_string(), "healthy");
    reader.consumer.close(SECOND);
    reader.pass(5 * SECOND);
    assert_eq!(kinds(&reader.consumer.health()), [ProblemKind::Closed]);
}

#[test]
fn refused_fetches_refused_commits_and_a_missing_topic_are_stalls() {
    for (api, code) in [
        (ApiKey::FETCH, ErrorCode::TOPIC_AUTHORIZATION_FAILED),
        (ApiKey::OFFSET_COMMIT, ErrorCode::GROUP_AUTHORIZATION_FAILED),
    ] {
        let mut reader = member();
        reader.stage.cluster().inject(Fault::new(api, Effect::Error(code)).times(usize::MAX));
        reader.append(&t(0), 1, 10, Compression::None);
        reader.pass(20 * SECOND);
        assert_one_problem(&reader.consumer.health(), ProblemKind::Stalled, 14..21, &code.to_string());
    }
    let mut reader = member();
    reader.consumer.subscribe(["t", "typo"]).unwrap();
    reader.pass(20 * SECOND);
    assert_one_problem(&reader.consumer.health(), ProblemKind::Stalled, 19..21, "topic typo");
}

#[test]
fn a_record_that_is_never_finished_and_a_stopped_partition_wait_for_the_application() {
    let mut reader = member();
    reader.append(&t(0), 1, 10, Compression::None);
    let held = reader.records_within(SECOND);
    reader.pass(4 * MINUTE);
    assert!(reader.consumer.health().is_healthy());
    reader.pass(2 * MINUTE);
    let waits = ProblemKind::AwaitsApplication;
    assert_one_problem(&reader.consumer.health(), waits, 360..361, "t-0: the record at offset 0 is not done");
    drop(held);
    assert_one_problem(&reader.consumer.health(), waits, 360..361, "dropped without done()");

    let mut reader = Reader::new(alone().offset_reset(OffsetReset::None));
    reader.consumer.assign([t(0)]).unwrap();
    reader.pass(10 * SECOND);
    assert_one_problem(&reader.consumer.health(), waits, 9..11, &ConsumerError::NoOffset(t(0)).to_string());
    reader.consumer.seek(&t(0), 0).unwrap();
    reader.pass(SECOND);
    assert!(reader.consumer.health().is_healthy());
}

#[test]
fn a_member_that_takes_no_events_says_why_it_has_left() {
    let mut reader = member();
    reader.append(&t(0), 1, 10, Compression::None);
    reader.records_within(SECOND).done();
    let end = reader.stage.elapsed() + 6 * MINUTE;
    while reader.stage.elapsed() < end {
        reader.stage.sim.drive_each(&mut [&mut reader.consumer], SECOND).unwrap();
    }
    assert_one_problem(&reader.consumer.health(), ProblemKind::NotInGroup, 59..62, "max_poll_interval");
}

#[test]
fn both_lags_keep_growing_while_a_partition_is_paused() {
    let mut reader = member();
    let lags = |reader: &Reader| {
        let lag = reader.consumer.metrics().lags.remove(0);
        (lag.lag, lag.committed_lag)
    };
    reader.append(&t(0), 1, 10, Compression::None);
    let _unfinished = reader.records_within(SECOND);
    reader.consumer.pause(&t(0)).unwrap();
    reader.pass(10 * SECOND);
    assert_eq!(lags(&reader), (Some(0), Some(1)));
    reader.append(&t(0), 7, 10, Compression::None);
    reader.pass(6 * SECOND);
    assert_eq!(lags(&reader), (Some(7), Some(8)));
}

#[test]
fn a_producer_is_healthy_when_idle_and_says_what_holds_its_records_up() {
    let stage = stage();
    let mut producer = Producer::on_host(stage.sim.host(), ProducerConfig::new("127.0.0.1:9000")).unwrap();
    let pass = |producer: &mut Producer, duration| {
        let end = stage.elapsed() + duration;
        while stage.elapsed() < end {
            stage.sim.drive_each(&mut [producer], SECOND).unwrap();
        }
        producer.health()
    };
    let refuse =
        |code, times| stage.cluster().inject(Fault::new(ApiKey::PRODUCE, Effect::Error(code)).times(times));
    assert!(pass(&mut producer, 20 * MINUTE).is_healthy());

    refuse(ErrorCode::NOT_ENOUGH_REPLICAS, usize::MAX);
    producer.send(Record::new("t").value("x")).unwrap();
    assert_one_problem(
        &pass(&mut producer, 20 * SECOND),
        ProblemKind::Stalled,
        19..22,
        "NOT_ENOUGH_REPLICAS",
    );
    stage.cluster().clear_faults();
    assert!(pass(&mut producer, 5 * SECOND).is_healthy());

    refuse(ErrorCode::TOPIC_AUTHORIZATION_FAILED, 1);
    producer.send(Record::new("t").value("x")).unwrap();
    assert_one_problem(
        &pass(&mut producer, 10 * SECOND),
        ProblemKind::Stalled,
        9..12,
        "TOPIC_AUTHORIZATION_FAILED",
    );
    assert!(pass(&mut producer, MINUTE).is_healthy());
}

//! On the embedded cluster, with the topic `t` copied to `copy`. The campaign has it under faults.

use std::sync::{Arc, Mutex};

use super::*;
use crate::common::lock;
use crate::consumer::{ConsumerConfig, GroupProtocol, IsolationLevel, OffsetReset};
use crate::producer::{ProducerConfig, Record as Outgoing};
use crate::protocol::{ApiKey, ErrorCode};
use crate::testkit::sim::{Conditions, Sim};
use crate::testkit::tests::stage::defaults;
use crate::testkit::tests::{client_config, start_cluster};
use crate::testkit::{ClusterConfig, Effect, EmbeddedCluster, Fault};

const SECOND: Duration = Duration::from_secs(1);

struct Rig {
    sim: Sim,
    cluster: Arc<Mutex<EmbeddedCluster>>,
    pipeline: ExactlyOnce,
}

fn consumer(sim: &Sim, config: ConsumerConfig) -> Consumer {
    Consumer::on_host(sim.host(), config).unwrap()
}

fn producer(sim: &Sim, config: ProducerConfig) -> Producer {
    Producer::on_host(sim.host(), config).unwrap()
}

impl Rig {
    /// It has joined, and has stored the end of the input as its start.
    fn new() -> Self {
        Self::with(defaults(), |pipeline| pipeline)
    }

    fn with(config: ConsumerConfig, adjust: impl FnOnce(ExactlyOnce) -> ExactlyOnce) -> Self {
        let sim = Sim::new(1, Conditions::PERFECT);
        let cluster = start_cluster(&sim, ClusterConfig::new().offsets_retention(60 * SECOND));
        lock(&cluster).create_topic("copy", 1).unwrap();
        let mut member = consumer(&sim, config.auto_commit(false));
        member.subscribe(["t"]).unwrap();
        let writer =
            producer(&sim, ProducerConfig::from(client_config()).transactional_id("id").buffer_memory(8192));
        let mut rig = Self { pipeline: adjust(ExactlyOnce::new(member, writer).unwrap()), sim, cluster };
        assert!(rig.run(1, |_| false).is_empty());
        rig
    }

    fn write(&self, count: u8) {
        self.write_to(0, count);
    }

    fn write_to(&self, partition: i32, count: u8) {
        let mut writer = producer(&self.sim, client_config().into());
        (0..count).for_each(|value| {
            writer.send(Outgoing::new("t").partition(partition).value(&[value; 500])).unwrap()
        });
        writer.flush_and_wait(SECOND).unwrap();
    }

    /// Writes each record `copies` times for 10 s, and gives the outcomes.
    fn run(&mut self, copies: usize, mut fails: impl FnMut(u8) -> bool) -> Vec<String> {
        let (end, mut outcomes) = (self.sim.now() + 10 * SECOND, Vec::new());
        let mut transform = |_: &TopicPartition, record: Record<'_>, output: &mut Output<'_>| {
            (0..copies)
                .try_for_each(|_| output.send(Outgoing::new("copy").nullable_value(record.value())))?;
            if fails(record.value().unwrap()[0]) { Err("no".into()) } else { Ok(()) }
        };
        while self.sim.now() < end {
            while let Some(outcome) = self.pipeline.step(&mut transform).unwrap() {
                outcomes.push(match outcome {
                    Outcome::Committed { records } => format!("Committed({records})"),
                    other => format!("{other:?}").chars().take(15).collect(),
                });
            }
            self.sim.drive_each(&mut self.pipeline.clients(), end - self.sim.now()).unwrap();
        }
        outcomes
    }

    fn output(&self) -> Vec<u8> {
        let mut reader = consumer(
            &self.sim,
            ConsumerConfig::from(client_config())
                .offset_reset(OffsetReset::Earliest)
                .isolation_level(IsolationLevel::ReadCommitted)
                .partition_end_events(true),
        );
        reader.assign([TopicPartition::new("copy", 0)]).unwrap();
        let mut values = Vec::new();
        loop {
            match reader.next_event() {
                Some(consumer::Event::Records(records)) => {
                    values.extend(records.iter().map(|record| record.value().unwrap()[0]))
                }
                Some(_) => return values,
                None => crate::Pollable::poll(&mut reader, None).unwrap(),
            }
        }
    }
}

#[test]
fn a_failure_aborts_and_rewinds_to_the_first_record() {
    let (mut rig, mut failures) = (Rig::new(), 0..1);
    rig.write(3);
    lock(&rig.cluster)
        .inject(Fault::new(ApiKey::TXN_OFFSET_COMMIT, Effect::Error(ErrorCode::ILLEGAL_GENERATION)));
    let outcomes = rig.run(1, |value| value == 1 && failures.next().is_some());
    assert_eq!(outcomes, ["Aborted(Transfo", "Aborted(Failure", "Committed(3)"]);
    assert_eq!((rig.output(), lock(&rig.cluster).committed_offset("g", "t", 0)), (vec![0, 1, 2], Some(3)));
}

#[test]
fn output_that_outgrows_the_producer_waits_and_keeps_its_order() {
    let mut rig = Rig::new();
    rig.write(5);
    assert_eq!(rig.run(30, |_| false), ["Committed(1)", "Committed(2)", "Committed(2)"]);
    assert!(rig.pipeline.producer().metrics().buffer_exhausted > 0);
    assert_eq!(rig.output(), Vec::from_iter((0..5).flat_map(|value| [value; 30])));
    rig.pipeline.close(SECOND);
    assert_eq!(rig.run(1, |_| false), ["Closed"]);
}

#[test]
fn offsets_are_refused_once_a_partition_has_gone_with_records_of_the_transaction() {
    let mut rig = Rig::new();
    rig.write(1);
    let (member, mut has_read) = (rig.pipeline.consumer_mut(), false);
    lock(&rig.cluster).inject(Fault::new(ApiKey::HEARTBEAT, Effect::Error(ErrorCode::ILLEGAL_GENERATION)));
    while !has_read || member.metrics().rebalances < 2 {
        crate::Pollable::poll(member, None).unwrap();
        has_read |= std::iter::from_fn(|| member.next_event())
            .any(|event| matches!(event, consumer::Event::Records(_)));
    }
    assert_eq!(member.transaction_offsets(), Err(UsageError::AssignmentEnded));
    member.rewind();
    assert_eq!(member.transaction_offsets().unwrap().group, member.group_metadata().unwrap());
    let mut automatic = consumer(&rig.sim, ConsumerConfig::from(client_config()).group_id("g"));
    assert_eq!(automatic.transaction_offsets(), Err(UsageError::AutoCommitIsOn));
}

#[test]
fn a_backlog_that_keeps_the_producer_full_is_committed_in_parts() {
    let mut rig = Rig::new();
    (0..3).for_each(|_| rig.write(1));
    (0..3).for_each(|_| rig.write_to(1, 1));
    let outcomes = rig.run(30, |_| false);
    assert!(
        outcomes.len() > 1 && outcomes.iter().all(|outcome| outcome.starts_with("Committed")),
        "{outcomes:?}"
    );
    assert_eq!(rig.output().len(), 6 * 30);
}

#[test]
fn close_ends_in_time_though_the_commit_is_never_answered() {
    let mut rig = Rig::new();
    lock(&rig.cluster)
        .inject(Fault::new(ApiKey::END_TXN, Effect::Error(ErrorCode::CONCURRENT_TRANSACTIONS)).times(1000));
    rig.write(1);
    assert!(rig.run(1, |_| false).is_empty());
    rig.pipeline.close(SECOND);
    let start = rig.sim.now();
    while rig.pipeline.step(|_, _, _| Ok(())).is_ok() {
        assert!(rig.sim.now() - start < 2 * SECOND);
        rig.sim.drive_each(&mut rig.pipeline.clients(), SECOND).unwrap();
    }
    assert_eq!(rig.run(1, |_| false), ["Closed"]);
}

#[test]
fn offsets_that_are_refused_for_a_whole_timeout_abort_the_transaction() {
    let mut rig = Rig::new();
    let refusal = Effect::Error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    lock(&rig.cluster).inject(Fault::new(ApiKey::TXN_OFFSET_COMMIT, refusal).times(1000));
    rig.write(1);
    assert_eq!(Vec::from_iter((0..7).flat_map(|_| rig.run(0, |_| false))), ["Aborted(Failure"]);
}

#[test]
fn an_empty_transaction_commits_without_waiting() {
    let rig = Rig::new();
    let mut writer = producer(&rig.sim, ProducerConfig::from(client_config()).transactional_id("other"));
    writer.init_transactions_and_wait(10 * SECOND).unwrap();
    writer.begin_transaction().unwrap();
    let start = rig.sim.now();
    writer.commit_transaction_and_wait(10 * SECOND).unwrap();
    assert_eq!(rig.sim.now(), start);
}

#[test]
fn an_idle_pipeline_stores_its_start_and_keeps_it_from_expiring() {
    let mut rig = Rig::with(defaults().group_protocol(GroupProtocol::Consumer), |pipeline| pipeline);
    let stored = |rig: &Rig| [0, 1, 2].map(|index| lock(&rig.cluster).committed_offset("g", "t", index));
    assert_eq!(stored(&rig), [Some(0); 3]);
    assert!((0..12).all(|_| rig.run(1, |_| false).is_empty()));
    rig.pipeline.close(SECOND);
    assert_eq!((rig.run(1, |_| false), stored(&rig)), (vec!["Closed".to_owned()], [Some(0); 3]));
}

#[test]
fn no_record_is_transformed_until_the_start_of_its_partition_is_stored() {
    let mut rig = Rig::new();
    lock(&rig.cluster).delete_topic("t").unwrap();
    lock(&rig.cluster).create_topic("t", 3).unwrap();
    let refusal = Effect::Error(ErrorCode::GROUP_AUTHORIZATION_FAILED);
    lock(&rig.cluster).inject(Fault::new(ApiKey::TXN_OFFSET_COMMIT, refusal).times(usize::MAX));
    rig.write(2);
    let outcomes = rig.run(1, |_| panic!("a record came"));
    assert!(
        (1..12).contains(&outcomes.len()) && outcomes.iter().all(|it| it == "Aborted(Failure"),
        "{outcomes:?}"
    );
    lock(&rig.cluster).clear_faults();
    assert_eq!((rig.run(1, |_| false), rig.output()), (vec!["Committed(2)".to_owned()], vec![0, 1]));
    assert!(matches!(rig.pipeline.next_notice(), Some(Notice::TopicRecreated(_))));
    assert!(rig.pipeline.next_notice().is_none());
}

#[test]
fn aborted_input_is_not_read_though_the_consumer_was_set_to_read_it() {
    let mut rig = Rig::with(defaults().isolation_level(IsolationLevel::ReadUncommitted), |pipeline| pipeline);
    let mut writer = producer(&rig.sim, ProducerConfig::from(client_config()).transactional_id("upstream"));
    writer.init_transactions_and_wait(SECOND).unwrap();
    for value in [1, 2] {
        writer.begin_transaction().unwrap();
        writer.send_and_wait(Outgoing::new("t").partition(0).value(&[value]), SECOND).unwrap();
        match value {
            1 => writer.abort_transaction_and_wait(SECOND).unwrap(),
            _ => writer.commit_transaction_and_wait(SECOND).unwrap(),
        }
    }
    rig.run(1, |_| false);
    assert_eq!(rig.output(), [2]);
}

#[test]
fn a_transaction_stays_open_for_the_commit_interval_and_at_most_half_its_timeout() {
    for (interval, runs) in [(15 * SECOND, 2), (Duration::MAX, 4)] {
        let mut rig = Rig::with(defaults(), |pipeline| pipeline.commit_interval(interval));
        let outcomes = Vec::from_iter((0..runs).map(|_| {
            rig.write(1);
            rig.run(1, |_| false)
        }));
        let first_commit = outcomes.iter().position(|outcomes| !outcomes.is_empty());
        assert!(first_commit >= Some(runs / 2) && outcomes.concat().len() == 1, "{outcomes:?}");
    }
}

#[test]
fn a_commit_that_does_not_end_is_reported() {
    let mut rig = Rig::with(defaults().operation_timeout(15 * SECOND), |pipeline| pipeline);
    let refusal = Effect::Error(ErrorCode::COORDINATOR_NOT_AVAILABLE);
    lock(&rig.cluster).inject(Fault::new(ApiKey::END_TXN, refusal).times(usize::MAX));
    rig.write(2);
    assert!((0..2).all(|_| rig.run(1, |_| false).is_empty()));
    let Some(Notice::Stalled { cause, .. }) = rig.pipeline.next_notice() else { panic!("no stall") };
    assert_eq!(cause.code(), Some(ErrorCode::COORDINATOR_NOT_AVAILABLE));
    lock(&rig.cluster).clear_faults();
    rig.run(1, |_| false);
    assert!(matches!(rig.pipeline.next_notice(), Some(Notice::Recovered { .. })));
    assert_eq!(rig.output(), [0, 1]);
}

#[test]
fn an_input_that_is_deleted_does_not_hold_up_the_others() {
    let mut rig = Rig::new();
    lock(&rig.cluster).create_topic("gone", 1).unwrap();
    let consumer = rig.pipeline.consumer_mut();
    consumer.unsubscribe();
    rig.run(1, |_| false);
    let inputs = ["t", "gone"].map(|topic| TopicPartition::new(topic, 0));
    rig.pipeline.consumer_mut().assign(inputs).unwrap();
    rig.run(1, |_| false);
    lock(&rig.cluster).delete_topic("gone").unwrap();
    rig.run(1, |_| false);
    rig.write(2);
    rig.run(1, |_| false);
    assert_eq!(rig.output(), [0, 1]);
}

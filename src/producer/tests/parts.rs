//! The producer's parts, each alone and with no network.

use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;

use super::*;
use crate::client::{Cluster, Key};
use crate::common::Uuid;
use crate::network::SelectorConfig;
use crate::producer::accumulator::{Entry, Home, PartitionId, RecordAccumulator};
use crate::producer::delivery::{DeliveryReports, Listener, ListenerKind};
use crate::producer::interceptor::Interceptors;
use crate::producer::partitioning::{Backlogs, Placer};
use crate::record::{Fields, Headers};
use crate::testkit::sim::{Conditions, Sim};

fn accumulator(config: ProducerConfig) -> RecordAccumulator {
    let selector = Sim::new(1, Conditions::PERFECT).selector(SelectorConfig::new());
    RecordAccumulator::new(config.check().unwrap(), Arc::clone(selector.clock()))
}

fn add_topic(accumulator: &mut RecordAccumulator, name: &str, partitions: usize) -> usize {
    let slot = accumulator.slot_for(&name.into()).unwrap();
    accumulator.update_topic(slot, Uuid::ZERO, partitions, None);
    slot
}

fn append(accumulator: &mut RecordAccumulator, id: PartitionId, tag: u64) -> Result<usize, SendError> {
    let fields = Fields { timestamp: 0, key: None, value: Some(&[0; 100]), headers: Headers::default() };
    accumulator.append(Home::Partition(id).into(), &Entry { fields, tag })
}

fn changed(accumulator: &mut RecordAccumulator) -> Vec<PartitionId> {
    std::iter::from_fn(|| accumulator.pop_changed()).collect()
}

#[test]
fn the_accumulator_queues_a_partition_once_a_batch_and_no_idle_one() {
    let mut accumulator = accumulator(config());
    let id = PartitionId { topic: add_topic(&mut accumulator, "wide", 10_000), index: 7 };
    for tag in 0..100 {
        append(&mut accumulator, id, tag).unwrap();
    }
    assert_eq!(changed(&mut accumulator), [id]);
    assert!(accumulator.busy_partitions().into_iter().eq([id]));
}

#[test]
fn a_batch_lingers_until_it_is_hurried() {
    let mut accumulator = accumulator(config().linger(SECOND).idempotence(false));
    let id = PartitionId { topic: add_topic(&mut accumulator, "t", 1), index: 0 };
    append(&mut accumulator, id, 0).unwrap();
    let now = accumulator.now();
    assert_eq!(accumulator.sendable(id, None), Some((0, now + SECOND)));
    accumulator.hurry();
    assert_eq!(accumulator.sendable(id, None), Some((0, now)));
}

#[test]
fn reports_give_each_record_to_its_callback_or_the_event_and_then_free_the_budget() {
    let mut accumulator = accumulator(config());
    let id = PartitionId { topic: add_topic(&mut accumulator, "t", 1), index: 0 };
    let (tell, told) = std::sync::mpsc::channel();
    append(&mut accumulator, id, 1).unwrap();
    append(&mut accumulator, id, 2).unwrap();
    let callback = move |outcome: Outcome<'_>| tell.send(outcome.unwrap_err().record.tag).unwrap();
    accumulator.listen(
        Home::Partition(id),
        Listener { index: 0, charge: 0, kind: ListenerKind::Callback(Box::new(callback)) },
    );
    append(&mut accumulator, id, 3).unwrap();
    accumulator.fail_all(&FailureCause::Closed);

    let mut reports = DeliveryReports::default();
    let now = accumulator.now();
    let (topic, batch) = accumulator.pop_finished().unwrap();
    reports.on_finished(topic, batch, accumulator.pool(), now);
    assert!(told.try_recv().is_err(), "the application's code runs only in dispatch");
    reports.dispatch(&mut Interceptors::default(), accumulator.pool());
    assert_eq!(told.try_recv(), Ok(2));
    assert_eq!(accumulator.buffer_used(), reports.unread_charge());
    let Some(Event::Failed(failed)) = reports.pop(accumulator.pool()) else { panic!() };
    assert!(failed.records().map(|failed| failed.record.tag).eq([1, 3]));
    assert_eq!(accumulator.buffer_used(), 0);
}

struct NoBacklogs;

impl Backlogs for NoBacklogs {
    fn count(&self) -> usize {
        0
    }

    fn load(&self, _: Key, _: Instant) -> Option<(bool, usize)> {
        None
    }
}

#[test]
fn the_placer_keeps_a_key_on_its_partition_and_null_keys_on_one_until_its_batch_is_full() {
    let mut accumulator = accumulator(config().batch_size(1000));
    let slot = add_topic(&mut accumulator, "t", 50);
    let clock = Arc::clone(Sim::new(1, Conditions::PERFECT).selector(SelectorConfig::new()).clock());
    let mut placer = Placer::new(*accumulator.settings(), clock, Rng::with_seed(1));
    placer.on_topic_update(slot, accumulator.topics().get(slot));
    let mut send = |record: Record<'_>| {
        let fields =
            Fields { timestamp: 0, key: record.key, value: Some(&[0; 300]), headers: Headers::default() };
        let entry = Entry { fields, tag: 0 };
        let topic = &accumulator.topics()[slot];
        let placement = placer.place(&record, &entry, topic, &NoBacklogs, &Cluster::default());
        placer.on_appended(placement, accumulator.append(placement, &entry).unwrap());
        let Home::Partition(id) = placement.home else { panic!("the topic is known") };
        (id.index, placement.leaves)
    };

    let [first, second, third, fourth] = [(); 4].map(|()| send(Record::new("t")));
    assert_eq!([second, third], [first; 2]);
    assert_eq!(fourth.1, Some(first.0 as u32));
    assert_eq!(send(Record::new("t").key("k")), send(Record::new("t").key("k")));
}

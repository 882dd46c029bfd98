//! The consumer in the simulator, mostly against brokers whose answers each test writes. Those run both ways.

mod assignors;
mod back_pressure;
mod classic;
mod commits;
mod faults;
mod fetching;
mod forwarding;
#[path = "../../../tests/support/hand_overs.rs"]
mod hand_overs;
mod health;
mod memory;
mod modern;
mod odd_brokers;
#[cfg(feature = "lz4")]
mod own_loops;
mod owned_records;
mod positions;
mod reading;
mod settings;
mod share;
mod slow_handlers;
mod stalls;
mod starts;
mod stored_offsets;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range as Offsets;
use std::time::Duration;

use super::*;
use crate::client::tests::brokers::{Seen, address, partition, topic};
use crate::client::tests::{HOUR, MS, SECOND, World, assert_says};
use crate::common::{NodeId, Pollable, Uuid};
use crate::protocol::messages::*;
use crate::protocol::{ApiKey, ErrorCode, Message, Request};
use crate::record::{Compression, Compressor, ProducerStamp, RecordBatchBuilder};

use crate::testkit::tests::stage::{Entry, Finish, Stage, defaults};
use crate::testkit::{ClusterConfig, Effect, Fault};

const MINUTE: Duration = Duration::from_secs(60);
const MOMENT: Duration = Duration::from_micros(1);

/// Events have their full size from the start. `slow_handlers` has the pacing.
fn config() -> ConsumerConfig {
    let mut config = ConsumerConfig::from(crate::client::tests::config());
    config.common.first_allowance = usize::MAX;
    config
}

/// Under `Earliest`, nothing is committed until a position has moved. `starts` has `Latest`.
fn with_group() -> ConsumerConfig {
    config().group_id("g").offset_reset(OffsetReset::Earliest)
}

/// Heartbeats are too rare to get in a test's way.
fn in_group() -> ConsumerConfig {
    with_group().session_timeout(HOUR).heartbeat_interval(HOUR / 2)
}

/// The defaults, under each way of rebalancing.
fn each_protocol() -> [ConsumerConfig; 3] {
    [defaults(), defaults().assignor(CooperativeSticky), defaults().group_protocol(GroupProtocol::Consumer)]
}

fn stage() -> Stage {
    Stage::new(ClusterConfig::new())
}

/// Runs until just these values have been handled, and a little longer in case more come.
#[track_caller]
fn assert_handles(stage: &mut Stage, values: impl IntoIterator<Item = usize>) {
    let expected = BTreeSet::from_iter(values);
    let handled = |stage: &Stage| BTreeSet::from_iter(stage.handled());
    stage.run_until(10 * MINUTE, |stage| handled(stage).is_superset(&expected));
    stage.run(10 * SECOND);
    assert_eq!(handled(stage), expected, "it was told {:#?}", stage.told());
}

fn t(index: i32) -> TopicPartition {
    TopicPartition::new("t", index)
}

/// Topic `t` has partitions 0 to 2 on broker 0 under epoch 5, and topic `u` has one on broker 1.
struct Rig<'a, C = Consumer> {
    world: &'a World,
    consumer: C,
    taken: BTreeMap<ApiKey, usize>,
}

fn rig(config: ConsumerConfig, test: impl Fn(&mut Rig<'_>)) {
    rig_of(|world| Consumer::on_host(world.sim.host(), config.clone()).unwrap(), test);
}

fn rig_of<C>(make: impl Fn(&World) -> C, test: impl Fn(&mut Rig<'_, C>)) {
    crate::client::tests::both_ways(|world| {
        let mut brokers = world.brokers();
        let held =
            [(1, 18), (2, 11), (8, 9), (9, 9), (10, 6), (11, 9), (12, 4), (13, 5), (14, 5), (23, 4), (68, 1)];
        for (key, newest) in held.into_iter().chain([(15, 5), (76, 1), (78, 2), (79, 2)]) {
            brokers.versions.insert(ApiKey(key), (0, newest));
            brokers.held.insert(ApiKey(key));
        }
        brokers.keeps_order = true;
        brokers.metadata.topics = vec![
            topic("t", 1, Vec::from_iter((0..3).map(|index| partition(index, 0, 5)))),
            topic("u", 2, vec![partition(0, 1, 5)]),
        ];
        drop(brokers);
        test(&mut Rig { world, consumer: make(world), taken: BTreeMap::new() });
    });
}

/// With the first `count` partitions of `t` assigned, at offset 0.
fn reading(config: ConsumerConfig, count: i32, test: impl Fn(&mut Rig<'_>)) {
    rig(config, |rig| {
        rig.consumer.assign((0..count).map(t)).unwrap();
        (0..count).for_each(|index| rig.consumer.seek(&t(index), 0).unwrap());
        test(rig);
    });
}

/// A request that a broker has had.
struct Asked<R> {
    seen: Seen,
    request: R,
}

impl<R> std::ops::Deref for Asked<R> {
    type Target = R;

    fn deref(&self) -> &R {
        &self.request
    }
}

impl Asked<FetchRequest> {
    /// Each listed partition and its offset.
    fn listed(&self) -> Vec<(i32, i64)> {
        self.topics
            .iter()
            .flat_map(|topic| &topic.partitions)
            .map(|wanted| (wanted.partition, wanted.fetch_offset))
            .collect()
    }

    fn session(&self) -> (i32, i32) {
        (self.session_id, self.session_epoch)
    }
}

impl Asked<OffsetCommitRequest> {
    fn offsets(&self) -> Vec<(i32, i64)> {
        self.topics
            .iter()
            .flat_map(|topic| &topic.partitions)
            .map(|entry| (entry.partition_index, entry.committed_offset))
            .collect()
    }
}

/// A batch of leader epoch 5, with a record of `size` bytes at each offset.
fn batch_with(
    offsets: Offsets<i64>,
    size: usize,
    codec: Compression,
    stamp: Option<ProducerStamp>,
) -> Vec<u8> {
    let mut builder = RecordBatchBuilder::new(usize::MAX);
    offsets.clone().for_each(|offset| builder.append(offset, None, Some(&vec![offset as u8; size])).unwrap());
    placed(builder.finish(&mut Compressor::new(codec).unwrap(), stamp).unwrap(), offsets.start)
}

fn placed(mut batch: Vec<u8>, offset: i64) -> Vec<u8> {
    batch[..8].copy_from_slice(&offset.to_be_bytes());
    batch[12..16].copy_from_slice(&5_i32.to_be_bytes());
    batch
}

fn batch(offsets: Offsets<i64>) -> Vec<u8> {
    batch_with(offsets, 4, Compression::None, None)
}

fn data(index: i32, records: Vec<u8>) -> FetchPartitionResponse {
    FetchPartitionResponse::default()
        .partition_index(index)
        .high_watermark(100)
        .last_stable_offset(50)
        .records(records)
}

fn failed(index: i32, code: ErrorCode) -> FetchPartitionResponse {
    FetchPartitionResponse::default().partition_index(index).error_code(code).high_watermark(-1)
}

fn of_t(results: Vec<FetchPartitionResponse>) -> FetchResponse {
    FetchResponse::default()
        .responses(vec![FetchTopicResponse::default().topic_id(Uuid([1; 16])).partitions(results)])
}

#[track_caller]
fn assert_begin_with(events: &[impl AsRef<str> + std::fmt::Debug], beginnings: &[&str]) {
    let are_alike = events.len() == beginnings.len()
        && events.iter().zip(beginnings).all(|(event, start)| event.as_ref().starts_with(start));
    assert!(are_alike, "{events:#?} should start with {beginnings:#?}");
}

/// An event in a few words. Records are marked done.
fn describe(event: Event) -> String {
    match event {
        Event::Records(records) => {
            records.done();
            assert_eq!(records.iter().count(), records.record_count());
            format!(
                "{} {:?}",
                records.partition(),
                Vec::from_iter(records.iter().map(|record| record.offset()))
            )
        }
        Event::Assigned(partitions) => format!("assigned {partitions:?}"),
        Event::Revoked(revoked) => format!("revoked {:?}", revoked.partitions()),
        Event::Lost(partitions) => format!("lost {partitions:?}"),
        Event::PartitionEnd { partition, offset } => format!("end of {partition} at {offset}"),
        Event::Committed { result, .. } => {
            result.map_or_else(|error| format!("not committed: {error}"), |()| "committed".to_owned())
        }
        Event::Notice(notice) => format!("notice: {notice}"),
        Event::Error(error) => format!("error: {error}"),
        other => format!("{other:?}"),
    }
}

impl<C: Pollable> Rig<'_, C> {
    fn pass(&mut self, duration: Duration) -> usize {
        self.world.pass(&mut self.consumer, duration)
    }

    fn unseen(&mut self, api: ApiKey) -> usize {
        self.pass(MOMENT);
        self.world.brokers().seen(api).len() - self.taken.get(&api).unwrap_or(&0)
    }

    /// Waits up to 3 s for the next request of a type. Broker 2 is found as the coordinator meanwhile.
    #[track_caller]
    fn expect<R: Request>(&mut self) -> Asked<R> {
        for _ in 0..3000 {
            if self.unseen(R::KEY) > 0 {
                let taken = self.taken.entry(R::KEY).or_default();
                let seen = self.world.brokers().seen(R::KEY).remove(std::mem::replace(taken, *taken + 1));
                return Asked { request: seen.decode(), seen };
            } else if self.unseen(ApiKey::FIND_COORDINATOR) > 0 {
                let search = self.expect::<FindCoordinatorRequest>();
                let found = FindCoordinatorResponse::default()
                    .node_id(NodeId(2))
                    .host(address(2).ip().to_string())
                    .port(9092);
                self.answer(&search, &found);
            } else {
                self.pass(MS);
            }
        }
        panic!("no {} came", R::KEY);
    }

    fn answer<R>(&mut self, asked: &Asked<R>, response: &impl Message) {
        self.world.brokers().answer(&asked.seen, response);
        self.pass(MOMENT);
    }
}

impl Rig<'_> {
    /// Answers the next fetch with no session.
    #[track_caller]
    fn serve(&mut self, results: Vec<FetchPartitionResponse>) -> Asked<FetchRequest> {
        let fetch = self.expect::<FetchRequest>();
        self.answer(&fetch, &of_t(results));
        fetch
    }

    /// Gives the timestamp that was asked for.
    #[track_caller]
    fn serve_offset(&mut self, offset: i64, code: ErrorCode) -> i64 {
        let asked = self.expect::<ListOffsetsRequest>();
        let found = |wanted: &ListOffsetsPartition| {
            ListOffsetsPartitionResponse::default()
                .partition_index(wanted.partition_index)
                .offset(offset)
                .error_code(code)
        };
        let topic = ListOffsetsTopicResponse::default()
            .name("t")
            .partitions(Vec::from_iter(asked.topics[0].partitions.iter().map(found)));
        self.answer(&asked, &ListOffsetsResponse::default().topics(vec![topic]));
        asked.topics[0].partitions[0].timestamp
    }

    /// Gives every partition that is asked about this offset and epoch.
    #[track_caller]
    fn serve_committed(&mut self, offset: i64, epoch: i32) -> Asked<OffsetFetchRequest> {
        let asked = self.expect::<OffsetFetchRequest>();
        let found = OffsetFetchPartitionResponse::default()
            .committed_offset(offset)
            .committed_leader_epoch(epoch)
            .metadata("note");
        let topics = asked.groups[0].topics.iter().flatten().map(|topic| {
            let results = topic.partition_indexes.iter().map(|&index| found.clone().partition_index(index));
            OffsetFetchGroupTopicResponse::default().name(&*topic.name).partitions(Vec::from_iter(results))
        });
        let group = OffsetFetchGroupResponse::default().topics(Vec::from_iter(topics));
        self.answer(&asked, &OffsetFetchResponse::default().groups(vec![group]));
        asked
    }

    fn answer_commit(&mut self, asked: &Asked<OffsetCommitRequest>, code: ErrorCode) {
        let topics = asked.topics.iter().map(|topic| {
            let result = |entry: &OffsetCommitPartition| {
                OffsetCommitPartitionResponse::default()
                    .partition_index(entry.partition_index)
                    .error_code(code)
            };
            OffsetCommitTopicResponse::default()
                .name(&*topic.name)
                .topic_id(topic.topic_id)
                .partitions(Vec::from_iter(topic.partitions.iter().map(result)))
        });
        self.answer(asked, &OffsetCommitResponse::default().topics(Vec::from_iter(topics)));
    }

    #[track_caller]
    fn serve_commit(&mut self, code: ErrorCode) -> Asked<OffsetCommitRequest> {
        let asked = self.expect::<OffsetCommitRequest>();
        self.answer_commit(&asked, code);
        asked
    }

    fn next_event(&mut self) -> Option<Event> {
        self.pass(MOMENT);
        self.consumer.next_event()
    }

    #[track_caller]
    fn records(&mut self) -> Records {
        match self.next_event() {
            Some(Event::Records(records)) => records,
            other => panic!("{other:?}"),
        }
    }

    fn events(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.next_event().map(describe)).collect()
    }

    #[track_caller]
    fn assert_events(&mut self, beginnings: &[&str]) {
        assert_begin_with(&self.events(), beginnings);
    }

    fn position(&self, index: i32) -> Option<i64> {
        self.consumer.position(&t(index)).map(|position| position.offset)
    }

    fn refresh_metadata(&mut self) {
        self.consumer.network.metadata_mut().request_update();
        self.pass(2 * SECOND);
    }
}

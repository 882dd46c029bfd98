//! Pauses, and what they cost, against the embedded cluster.

use std::time::Instant;

use super::*;

/// A consumer that the test drives by itself.
pub(super) struct Reader {
    pub(super) stage: Stage,
    pub(super) consumer: Consumer,
}

impl Reader {
    pub(super) fn new(config: ConsumerConfig) -> Self {
        let stage = stage();
        Self { consumer: stage.consumer(config), stage }
    }

    /// With `count` partitions of the topic `wide`, which all have one leader.
    fn on_one_broker(config: ConsumerConfig, count: i32) -> Self {
        let mut reader = Self::new(config.offset_reset(OffsetReset::Earliest));
        reader.stage.cluster().create_topic("wide", count).unwrap();
        (0..count).for_each(|index| reader.stage.cluster().move_leader("wide", index, NodeId(0)).unwrap());
        reader.consumer.assign((0..count).map(wide)).unwrap();
        reader
    }

    pub(super) fn append(&self, partition: &TopicPartition, records: i64, size: usize, codec: Compression) {
        self.stage.cluster().append(
            partition.topic(),
            partition.partition(),
            &batch_with(0..records, size, codec, None),
        );
    }

    fn now(&self) -> Instant {
        self.stage.sim.now()
    }

    pub(super) fn next_within(&mut self, limit: Duration) -> Option<Event> {
        let end = self.now() + limit;
        loop {
            let left = end.saturating_duration_since(self.now());
            match self.consumer.next_event() {
                None if !left.is_zero() => {
                    self.stage.sim.drive_each(&mut [&mut self.consumer], left).unwrap()
                }
                event => return event,
            };
        }
    }

    #[track_caller]
    pub(super) fn records_within(&mut self, limit: Duration) -> Records {
        loop {
            match self.next_within(limit) {
                Some(Event::Records(records)) => return records,
                Some(Event::Assigned(_)) => {}
                other => panic!("{other:?}"),
            }
        }
    }

    /// Reads and describes all events for this long.
    pub(super) fn pass(&mut self, duration: Duration) -> Vec<String> {
        let end = self.now() + duration;
        std::iter::from_fn(|| self.next_within(end.saturating_duration_since(self.now())).map(describe))
            .collect()
    }

    /// Pauses each partition for 100 ms for each event, as a program with a worker for each does.
    fn work_with_pauses(&mut self, duration: Duration) -> BTreeMap<TopicPartition, usize> {
        let (end, mut busy, mut read) = (self.now() + duration, Vec::new(), BTreeMap::new());
        while self.now() < end {
            if let Some(Event::Records(records)) = self.next_within(5 * MS) {
                let count = read.entry(records.partition().clone()).or_insert(0);
                assert_eq!(records.first_offset(), *count as i64);
                *count += records.record_count();
                self.consumer.pause(records.partition()).unwrap();
                busy.push((self.now() + 100 * MS, records));
            }
            let now = self.now();
            for (_, records) in busy.extract_if(.., |(at, _)| *at <= now) {
                self.consumer.resume(records.partition()).unwrap();
            }
        }
        read
    }

    fn open_connections(&self) -> u64 {
        let total = self.consumer.metrics().client.total;
        total.connections_opened - total.connections_closed
    }
}

fn wide(index: i32) -> TopicPartition {
    TopicPartition::new("wide", index)
}

pub(super) fn alone() -> ConsumerConfig {
    ConsumerConfig::new("127.0.0.1:9000")
}

#[test]
fn a_pause_for_each_event_fetches_nothing_twice_though_the_backlog_is_far_over_the_budget() {
    let mut reader = Reader::on_one_broker(alone().buffer_memory(2 << 20).max_poll_records(5), 12);
    for index in (0..12).cycle().take(12 * 100) {
        reader.append(&wide(index), 5, 1000, Compression::None);
    }
    let read = reader.work_with_pauses(15 * SECOND);
    assert!(read.len() == 12 && read.values().all(|&count| count == 500), "{read:?}");
    let metrics = reader.consumer.metrics();
    assert!(metrics.bytes_fetched < metrics.bytes_consumed / 10 * 11, "{metrics:?}");
}

#[cfg(feature = "lz4")]
#[test]
fn paused_partitions_give_up_what_they_have_decompressed_and_keep_what_was_fetched() {
    let mut reader = Reader::on_one_broker(alone().buffer_memory(1 << 20).max_poll_records(10), 8);
    (0..8).for_each(|index| reader.append(&wide(index), 100, 1000, Compression::Lz4));
    let stored = 8 * batch_with(0..100, 1000, Compression::Lz4, None).len() as u64;
    let read = reader.work_with_pauses(5 * SECOND);
    assert!(read.len() == 8 && read.values().all(|&count| count == 100), "{read:?}");
    assert_eq!(reader.consumer.metrics().bytes_fetched, stored);
}

#[test]
fn a_resume_a_seek_and_a_new_partition_do_not_wait_out_the_long_poll_of_others() {
    let mut reader = Reader::on_one_broker(alone().fetch_max_wait(20 * SECOND), 3);
    reader.consumer.assign([wide(0), wide(1)]).unwrap();
    reader.consumer.pause(&wide(0)).unwrap();
    assert!(reader.pass(2 * SECOND).is_empty());

    reader.append(&wide(0), 3, 10, Compression::None);
    reader.consumer.resume(&wide(0)).unwrap();
    assert_eq!(reader.pass(SECOND), ["wide-0 [0, 1, 2]"]);
    reader.append(&wide(0), 1, 10, Compression::None);
    assert_eq!(reader.pass(SECOND), ["wide-0 [3]"]);
    reader.consumer.seek(&wide(0), 2).unwrap();
    assert_eq!(reader.pass(SECOND), ["wide-0 [2, 3]"]);
    reader.append(&wide(2), 1, 10, Compression::None);
    reader.consumer.assign((0..3).map(wide)).unwrap();
    assert_eq!(reader.pass(SECOND), ["wide-2 [0]"]);

    // Once the long poll has returned, one fetch covers them all again.
    assert!(reader.pass(20 * SECOND).is_empty());
    let fetches = reader.consumer.metrics().fetches;
    assert!(reader.pass(MINUTE).is_empty());
    assert_eq!(reader.consumer.metrics().fetches, fetches + 3);
}

#[test]
fn a_paused_partition_lacks_an_offset_only_once_it_is_resumed() {
    for config in [alone(), defaults()] {
        let mut reader = Reader::new(config.offset_reset(OffsetReset::None));
        reader.append(&t(0), 6, 10, Compression::None);
        reader.consumer.assign([t(0), t(1)]).unwrap();
        (0..2).for_each(|index| reader.consumer.pause(&t(index)).unwrap());
        assert!(reader.pass(2 * MINUTE).is_empty());
        assert!(reader.consumer.health().is_healthy(), "{}", reader.consumer.health());

        reader.consumer.seek(&t(0), 5).unwrap();
        reader.consumer.resume(&t(0)).unwrap();
        assert_eq!(reader.pass(SECOND), ["t-0 [5]"]);
        reader.consumer.resume(&t(1)).unwrap();
        assert_eq!(reader.pass(SECOND), [format!("error: {}", ConsumerError::NoOffset(t(1)))]);
    }
}

#[test]
fn small_records_that_are_held_are_charged_near_their_size() {
    let mut reader = Reader::on_one_broker(alone(), 1);
    let mut held = Vec::new();
    for _ in 0..200 {
        reader.append(&wide(0), 1, 100, Compression::None);
        held.push(reader.records_within(SECOND));
    }
    assert!((200 * 100..200 * 250).contains(&reader.consumer.metrics().buffer_used));
    held.clear();
    assert_eq!(reader.consumer.metrics().buffer_used, 0);
}

#[test]
fn a_consumer_on_three_brokers_keeps_four_connections_and_makes_no_more() {
    for config in each_protocol().into_iter().chain([alone()]) {
        let mut reader = Reader::new(config);
        if reader.consumer.subscribe(["t"]).is_err() {
            reader.consumer.assign((0..3).map(t)).unwrap();
        }
        reader.pass(20 * SECOND);
        let before = reader.consumer.metrics().client.total.connections_opened;
        let version = reader.consumer.network_client().metadata().version();
        assert_eq!(reader.open_connections(), 4);
        assert!(reader.pass(11 * MINUTE).is_empty());
        assert_eq!(reader.consumer.metrics().client.total.connections_opened, before);
        assert_eq!(reader.consumer.network_client().metadata().version(), version + 2);
    }
}

#[test]
fn a_connection_that_is_used_now_and_then_is_not_made_each_time() {
    let mut reader = Reader::new(defaults());
    reader.consumer.subscribe(["t"]).unwrap();
    let mut opened = Vec::new();
    for _ in 0..5 {
        reader.pass(30 * SECOND);
        _ = reader.consumer.list_offsets((0..3).map(|index| (t(index), OffsetQuery::End))).unwrap();
        assert_eq!(reader.pass(SECOND).len(), 1);
        opened.push(reader.consumer.metrics().client.total.connections_opened);
    }
    assert_eq!(opened[0], opened[4]);
    reader.pass(2 * MINUTE);
    assert_eq!(reader.open_connections(), 4);
}

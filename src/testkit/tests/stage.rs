//! Programs that run the manual's loop in the simulator, with handlers that take time. Nobody polls for a busy one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::MutexGuard;
use std::time::{Instant, SystemTime};

use super::*;
use crate::common::earliest;
use crate::consumer::{
    Consumer, ConsumerConfig, ConsumerError, Event, OwnedRecord, Records, Seek, TopicPartition,
};
use crate::io::Clock;
use crate::testkit::sim::Conditions;

/// Only the addresses differ from the defaults.
pub(crate) fn defaults() -> ConsumerConfig {
    ConsumerConfig::new("127.0.0.1:9000,127.0.0.1:9001,127.0.0.1:9002").group_id("g")
}

/// How a program says that records are finished.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finish {
    Done,
    /// `done`, and then `commit_done`.
    CommitDone,
    /// A `commit` of the next offset, and no `done`.
    Commit,
    /// Each record goes to a worker, and is marked done when that has finished, in any order.
    OutOfOrder,
}

/// What a program did or was told. A record's value is its place among all that were written.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry {
    /// With the first record's value.
    Given(TopicPartition, Range<i64>, usize),
    Handled(Vec<usize>),
    Assigned(Vec<TopicPartition>),
    Lost,
    Sought(TopicPartition),
    /// The text of a notice or an error.
    Told(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Logged {
    pub(crate) at: Duration,
    pub(crate) app: usize,
    pub(crate) entry: Entry,
}

pub(crate) struct App {
    pub(crate) consumer: Consumer,
    /// How long the handler takes for the record with this value.
    pub(crate) handler: Box<dyn Fn(usize) -> Duration>,
    pub(crate) finish: Finish,
    /// The whole process is stopped, or its handler is at work, until then.
    pub(crate) busy_until: Option<Instant>,
    in_hand: Option<Records>,
    /// The records that workers have, each with the time when it is finished.
    with_workers: Vec<(Instant, OwnedRecord)>,
}

pub(crate) struct Stage {
    pub(crate) sim: Sim,
    pub(crate) cluster: Arc<Mutex<EmbeddedCluster>>,
    pub(crate) apps: BTreeMap<usize, App>,
    pub(crate) log: Vec<Logged>,
    /// Where each value was written.
    pub(crate) written: Vec<(TopicPartition, i64)>,
    started: Instant,
    apps_started: usize,
}

impl Stage {
    /// Topic `t` has three partitions, and the network takes up to 10 ms.
    pub(crate) fn new(config: ClusterConfig) -> Self {
        Self::on(
            Sim::new(1, Conditions { max_delay: Duration::from_millis(10), ..Conditions::PERFECT }),
            config,
        )
    }

    pub(crate) fn on(sim: Sim, config: ClusterConfig) -> Self {
        let cluster = start_cluster(&sim, config.group_heartbeat_interval(5 * SECOND));
        let started = sim.now();
        Self {
            sim,
            cluster,
            apps: BTreeMap::new(),
            log: Vec::new(),
            written: Vec::new(),
            started,
            apps_started: 0,
        }
    }

    pub(crate) fn cluster(&self) -> MutexGuard<'_, EmbeddedCluster> {
        lock(&self.cluster)
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.sim.now() - self.started
    }

    pub(crate) fn consumer(&self, config: ConsumerConfig) -> Consumer {
        Consumer::on_host(self.sim.host(), config).unwrap()
    }

    /// Starts a program that subscribes to `topics`, or else has yet to choose its partitions. Gives its number.
    pub(crate) fn start(&mut self, config: ConsumerConfig, topics: &[&str], per_record: Duration) -> usize {
        let mut consumer = self.consumer(config);
        if !topics.is_empty() {
            consumer.subscribe(topics).unwrap();
        }
        let handler = Box::new(move |_| per_record);
        self.apps_started += 1;
        let app = App {
            consumer,
            handler,
            finish: Finish::Done,
            busy_until: None,
            in_hand: None,
            with_workers: Vec::new(),
        };
        self.apps.insert(self.apps_started, app);
        self.apps_started
    }

    pub(crate) fn app(&mut self, number: usize) -> &mut App {
        self.apps.get_mut(&number).unwrap()
    }

    /// Closes every program, and waits until they have gone.
    pub(crate) fn close_all(&mut self) {
        for app in self.apps.values_mut() {
            app.consumer.close(60 * SECOND);
        }
        assert!(self.run_until(120 * SECOND, |stage| stage.apps.is_empty()));
    }

    /// Writes one batch, stamped with the present time, and gives its values.
    pub(crate) fn write(&mut self, topic: &str, partition: i32, count: usize) -> Range<usize> {
        let now = self.sim.wall_time().duration_since(SystemTime::UNIX_EPOCH).unwrap();
        self.write_stamped(topic, partition, count, now.as_millis() as i64)
    }

    pub(crate) fn write_stamped(
        &mut self,
        topic: &str,
        partition: i32,
        count: usize,
        timestamp: i64,
    ) -> Range<usize> {
        let values = self.written.len()..self.written.len() + count;
        let mut builder = RecordBatchBuilder::new(usize::MAX);
        for value in values.clone() {
            builder.append(timestamp, None, Some(&value.to_be_bytes())).unwrap();
        }
        let batch = builder.finish(&mut Compressor::none(), None).unwrap();
        let first = self.cluster().append(topic, partition, &batch);
        let partition = TopicPartition::new(topic, partition);
        self.written.extend((first..first + count as i64).map(|offset| (partition.clone(), offset)));
        values
    }

    pub(crate) fn seek(&mut self, app: usize, partition: &TopicPartition, to: i64) {
        self.app(app).consumer.seek(partition, to).unwrap();
        self.log.push(Logged { at: self.elapsed(), app, entry: Entry::Sought(partition.clone()) });
    }

    pub(crate) fn run(&mut self, duration: Duration) {
        self.run_until(duration, |_| false);
    }

    /// Says whether `holds` came true in time.
    pub(crate) fn run_until(&mut self, limit: Duration, mut holds: impl FnMut(&Self) -> bool) -> bool {
        let end = self.sim.now() + limit;
        let mut turns_at_one_time = 0;
        loop {
            let (now, at) = (self.sim.now(), self.elapsed());
            self.apps.retain(|&app, it| it.step(now, &mut |entry| self.log.push(Logged { at, app, entry })));
            if holds(self) || now >= end {
                return holds(self);
            }
            let wake_at = earliest(self.apps.values().map(App::next_wake)).map_or(end, |at| at.min(end));
            let idle = self.apps.values_mut().filter(|app| app.busy_until.is_none());
            let mut idle = Vec::from_iter(idle.map(|app| &mut app.consumer as &mut dyn Pollable));
            self.sim.drive_each(&mut idle, wake_at - now).unwrap();
            turns_at_one_time = if self.sim.now() == now { turns_at_one_time + 1 } else { 0 };
            assert!(turns_at_one_time < 10_000, "a consumer spins");
        }
    }

    /// The values that were handled, in order and with any repeats.
    pub(crate) fn handled(&self) -> Vec<usize> {
        let each = self
            .log
            .iter()
            .map(|logged| if let Entry::Handled(values) = &logged.entry { &values[..] } else { &[] });
        each.flatten().copied().collect()
    }

    pub(crate) fn told(&self) -> Vec<&str> {
        let told = self
            .log
            .iter()
            .map(|logged| if let Entry::Told(text) = &logged.entry { Some(&**text) } else { None });
        told.flatten().collect()
    }

    pub(crate) fn losses(&self) -> usize {
        self.log.iter().filter(|logged| logged.entry == Entry::Lost).count()
    }

    pub(crate) fn committed(&self, topic: &str, partition: i32) -> Option<i64> {
        self.cluster().committed_offset("g", topic, partition)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.sim.end();
        }
    }
}

impl App {
    fn next_wake(&self) -> Option<Instant> {
        self.busy_until.or(self.with_workers.iter().map(|&(at, _)| at).min())
    }

    /// Workers take up to 12 s, by a hash of the value, so many a commit and many a kill comes while there are gaps.
    fn give_to_workers(&mut self, records: Records, now: Instant) {
        for record in records.split() {
            let hash = value_of(record.as_record()).wrapping_mul(0x9e37_79b9) >> 8;
            self.with_workers.push((now + Duration::from_millis((hash % 12_000) as u64), record));
        }
    }

    /// Takes events until there are none or the handler is busy. Says whether the program goes on.
    fn step(&mut self, now: Instant, log: &mut impl FnMut(Entry)) -> bool {
        loop {
            if self.busy_until.is_some_and(|until| now < until) {
                return true;
            }
            self.busy_until = None;
            for (_, record) in self.with_workers.extract_if(.., |(at, _)| *at <= now) {
                log(Entry::Handled(vec![value_of(record.as_record())]));
                record.done();
            }
            if let Some(records) = self.in_hand.take() {
                log(Entry::Handled(values_of(&records).collect()));
                self.on_handled(&records);
            }
            match self.consumer.next_event() {
                None => return true,
                Some(Event::Closed) => return false,
                Some(Event::Records(records)) => {
                    let offsets = records.first_offset()..records.last_offset() + 1;
                    log(Entry::Given(
                        records.partition().clone(),
                        offsets,
                        values_of(&records).next().unwrap(),
                    ));
                    if self.finish == Finish::OutOfOrder {
                        self.give_to_workers(records, now);
                        continue;
                    }
                    self.busy_until = Some(now + values_of(&records).map(&self.handler).sum::<Duration>());
                    self.in_hand = Some(records);
                }
                Some(Event::Assigned(partitions)) => log(Entry::Assigned(partitions)),
                Some(Event::Lost(_)) => log(Entry::Lost),
                Some(Event::Revoked(_guard)) if self.finish == Finish::CommitDone => {
                    _ = self.consumer.commit_done()
                }
                Some(Event::Notice(notice)) => log(Entry::Told(notice.to_string())),
                Some(Event::Error(error)) => {
                    log(Entry::Told(error.to_string()));
                    self.on_error(error, log);
                }
                Some(_) => {}
            }
        }
    }

    fn on_handled(&mut self, records: &Records) {
        if self.finish != Finish::Commit {
            records.done();
        }
        // A commit is refused if the partition has gone meanwhile.
        match self.finish {
            Finish::Done | Finish::OutOfOrder => {}
            Finish::CommitDone => _ = self.consumer.commit_done(),
            Finish::Commit => {
                _ = self.consumer.commit([(records.partition().clone(), records.next_offset())])
            }
        }
    }

    /// Under `OffsetReset::None` the program chooses the oldest record.
    fn on_error(&mut self, error: ConsumerError, log: &mut impl FnMut(Entry)) {
        if let ConsumerError::NoOffset(partition)
        | ConsumerError::OutOfRange { partition, .. }
        | ConsumerError::Truncated { partition, .. } = error
            && self.consumer.seek(&partition, Seek::Beginning).is_ok()
        {
            log(Entry::Sought(partition));
        }
    }
}

fn values_of(records: &Records) -> impl Iterator<Item = usize> {
    records.iter().map(value_of)
}

fn value_of(record: crate::record::Record<'_>) -> usize {
    usize::from_be_bytes(record.value().unwrap().try_into().unwrap())
}

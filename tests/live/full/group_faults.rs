//! Members join, leave and are killed while their coordinator is killed and started again.

#[path = "../../support/hand_overs.rs"]
mod hand_overs;

use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::common::NodeId;
use kloop::consumer::{Consumer, ConsumerConfig, CooperativeSticky, GroupProtocol};
use kloop::producer::{Event, Producer, Record};
use kloop::protocol::messages::FindCoordinatorRequest;

use self::hand_overs::{History, Member};
use crate::cluster::{Kafka, kafka_cluster, unique, waiting};
use crate::support::PATIENCE;
use crate::too_old;
use crate::{consumer, producer};

const SESSION: Duration = Duration::from_secs(6);

struct Run {
    config: ConsumerConfig,
    topic: String,
    producer: Producer,
    written: [i64; 3],
    members: Vec<Member>,
    history: History,
}

impl Run {
    fn join(&mut self) {
        let mut consumer = Consumer::new(self.config.clone()).unwrap();
        consumer.subscribe([&self.topic]).unwrap();
        self.members.push(Member::new(self.members.len(), consumer));
    }

    fn oldest(&mut self) -> &mut Option<Consumer> {
        self.members.iter_mut().map(|member| &mut member.consumer).find(|slot| slot.is_some()).unwrap()
    }

    /// Keeps the members going, and the records coming if `writes`.
    #[track_caller]
    fn until(&mut self, writes: bool, mut holds: impl FnMut(&Self) -> bool) {
        let started = Instant::now();
        while !holds(self) {
            for index in (0..3).filter(|_| writes && self.producer.pending_records() < 30).collect::<Vec<_>>()
            {
                self.producer.send(Record::new(&self.topic).partition(index)).unwrap();
                self.written[index as usize] += 1;
            }
            self.producer.poll(Some(Duration::from_millis(10))).unwrap();
            while let Some(event) = self.producer.next_event() {
                assert!(matches!(event, Event::Delivered(_)), "{event:?}");
            }
            self.members.iter_mut().for_each(|member| member.step(&mut self.history));
            assert!(started.elapsed() < PATIENCE, "{:?} of {:?} were read", self.history.read, self.written);
        }
    }

    fn command(&mut self, verb: &str, node: NodeId) {
        std::thread::scope(|scope| {
            let command = scope.spawn(|| kafka_cluster(&[verb, &node.to_string()]));
            self.until(true, |_| command.is_finished());
        });
    }

    /// Until every member has a partition, and what has been written so far has been read.
    #[track_caller]
    fn settle(&mut self) {
        self.until(true, |run| {
            let live = run.members.iter().filter(|member| member.consumer.is_some());
            let owned = Vec::from_iter(live.map(Member::partitions));
            hand_overs::is_settled(&owned.concat()) && owned.iter().all(|own| !own.is_empty())
        });
        let goal = self.written;
        self.until(true, |run| run.history.read.iter().zip(goal).all(|(&read, goal)| read > goal));
    }
}

fn coordinator(kafka: &mut Kafka<'_>, group: &str) -> NodeId {
    kafka.eventually(|kafka| {
        let node = kafka.any_node();
        let found = kafka.call(&node, FindCoordinatorRequest::default().key(group)).ok()?;
        found.error_code.into_result().ok().map(|()| found.node_id)
    })
}

fn survives(config: ConsumerConfig) {
    waiting(|kafka| {
        let (topic, group) = (kafka.create_topic("hand-overs", 3), unique("hand-overs"));
        let mut run = Run {
            config: config.group_id(&group).fetch_max_wait(Duration::from_millis(500)),
            topic: topic.name.clone(),
            producer: Producer::new(producer::settings()).unwrap(),
            written: [0; 3],
            members: Vec::new(),
            history: History::default(),
        };
        (0..2).for_each(|_| run.join());
        for kills in [false, true] {
            run.settle();
            let victim = coordinator(kafka, &group);
            run.command("kill", victim);
            if kills {
                *run.oldest() = None
            } else {
                run.oldest().as_mut().unwrap().close(PATIENCE)
            }
            run.join();
            run.command("up", victim);
            run.settle();
            run.join();
            run.settle();
            run.oldest().as_mut().unwrap().close(PATIENCE);
            std::thread::scope(|scope| {
                let mended = scope.spawn(|| kafka.await_in_sync(&topic));
                run.until(true, |_| mended.is_finished());
            });
        }
        run.settle();
        run.until(false, |run| run.history.read == run.written);
        let (repeats, clean) =
            (run.history.trace.len() as i64 - run.written.iter().sum::<i64>(), run.history.clean_hand_overs);
        println!("{:?} records, {repeats} repeats, {clean} clean hand-overs", run.written);
        assert!(clean >= 4);
    });
}

fn classic() -> ConsumerConfig {
    consumer::settings().session_timeout(SESSION).heartbeat_interval(SESSION / 12)
}

/// GRP-1, GRP-15, GRP-17
#[test]
#[ignore = "kills brokers: run scripts/test --full"]
fn an_eager_group_misses_nothing_and_repeats_nothing_after_a_clean_hand_over() {
    survives(classic());
}

#[test]
#[ignore = "kills brokers: run scripts/test --full"]
fn nor_does_a_cooperative_group() {
    survives(classic().assignor(CooperativeSticky));
}

#[test]
#[ignore = "kills brokers: run scripts/test --full"]
fn nor_does_a_kip_848_group() {
    if !too_old::refuses_kip_848() {
        survives(consumer::settings().group_protocol(GroupProtocol::Consumer));
    }
}

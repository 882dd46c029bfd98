//! Groups that we share with other clients. Who owns a partition is told by who is given its records.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use kloop::Pollable;
use kloop::consumer::*;

use crate::cluster::{Kafka, Process, Topic, java_command, one_record, unique, waiting};
use crate::consumer::settings;
use crate::hosts::host;
use crate::support::PATIENCE;
use crate::too_old;

/// Makes a member from a topic, a group and an assignor. It prints each record's partition and offset.
pub(crate) type Foreign = fn(&str, &str, &str) -> Command;
pub(crate) const JAVA: Foreign = |topic, group, assignor| java_command(&["member", topic, group, assignor]);
/// In place of an assignor's name.
const KIP_848: &str = "-";

/// Notes that it was run, which happens only on the leader.
struct Watched(Box<dyn Assignor>, Arc<AtomicBool>);

impl Assignor for Watched {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn is_cooperative(&self) -> bool {
        self.0.is_cooperative()
    }

    fn user_data(&self, last: &LastAssignment) -> Option<Bytes> {
        self.0.user_data(last)
    }

    fn assign(
        &self,
        members: &[GroupMember],
        topics: &std::collections::BTreeMap<String, i32>,
        cluster: &kloop::client::Cluster,
    ) -> Vec<MemberAssignment> {
        self.1.store(true, Ordering::Relaxed);
        self.0.assign(members, topics, cluster)
    }
}

/// The member, the partition and the offset. We are member 0.
type Reading = (usize, i32, i64);

struct Group {
    name: String,
    topic: Topic,
    partitions: i32,
    ours: Consumer,
    others: Vec<Process>,
    channel: (mpsc::Sender<Reading>, mpsc::Receiver<Reading>),
    readings: Vec<Reading>,
    rounds: i64,
}

impl Group {
    fn start(&mut self, member: usize, foreign: &[Foreign], assignor: &str) {
        let Some(index) = member.checked_sub(1) else {
            return self.ours.subscribe([&self.topic.name]).unwrap();
        };
        let mut child =
            foreign[index](&self.topic.name, &self.name, assignor).stdout(Stdio::piped()).spawn().unwrap();
        let (output, sender) = (BufReader::new(child.stdout.take().unwrap()), self.channel.0.clone());
        self.others.push(Process(child));
        std::thread::spawn(move || {
            output.lines().map(Result::unwrap).try_for_each(|line| {
                let (partition, offset) = line.split_once(' ').unwrap();
                sender.send((member, partition.parse().unwrap(), offset.parse().unwrap()))
            })
        });
    }

    fn readers(&self, offset: i64) -> Vec<(i32, usize)> {
        let of_round = self.readings.iter().filter(|reading| reading.2 == offset);
        let mut readers = Vec::from_iter(of_round.map(|&(member, partition, _)| (partition, member)));
        readers.sort_unstable();
        readers
    }

    /// Writes a record to each partition, and gives who has read which once all have been read.
    fn round(&mut self, kafka: &mut Kafka<'_>) -> Vec<(i32, usize)> {
        (0..self.partitions).for_each(|partition| kafka.append(&self.topic, partition, one_record(b"")));
        let (offset, started) = (self.rounds, Instant::now());
        self.rounds += 1;
        while BTreeSet::from_iter(self.readers(offset).iter().map(|reader| reader.0)).len()
            < self.partitions as usize
        {
            self.ours.poll(Some(Duration::from_millis(50))).unwrap();
            while let Some(event) = self.ours.next_event() {
                match event {
                    Event::Records(records) => {
                        let partition = records.partition().partition();
                        self.readings.extend(records.iter().map(|record| (0, partition, record.offset())));
                        records.done();
                    }
                    Event::Assigned(_) | Event::Revoked(_) | Event::Notice(Notice::AutoCommitFailed(_)) => {}
                    other => panic!("{other:?}"),
                }
            }
            self.readings.extend(self.channel.1.try_iter());
            assert!(started.elapsed() < PATIENCE, "records were missed: {:?}", self.readers(offset));
        }
        self.readers(offset)
    }

    /// Until `members` have equal shares in two rounds running. A second owner would have shown by then.
    fn settle(&mut self, kafka: &mut Kafka<'_>, members: usize) {
        let (started, share) = (Instant::now(), self.partitions as usize / members);
        loop {
            let readers = self.round(kafka);
            let is_even = readers
                .iter()
                .all(|(_, one)| readers.iter().filter(|(_, other)| one == other).count() == share);
            if is_even && readers.len() == self.partitions as usize && self.round(kafka) == readers {
                let own = readers.iter().filter(|reader| reader.1 == 0).map(|reader| reader.0);
                assert!(own.eq(self.ours.assignment().map(TopicPartition::partition)));
                return assert_eq!(self.readers(self.rounds - 2), readers);
            }
            assert!(started.elapsed() < PATIENCE, "it did not settle: {readers:?}");
        }
    }
}

/// `first` joins alone, which makes it the leader of a classic group. The rest follow, and in the end we leave.
pub(crate) fn share_a_topic(foreign: &[Foreign], assignor: &str, first: usize) {
    waiting(|kafka| {
        let (name, members, has_led) = (unique("mixed"), foreign.len() + 1, Arc::<AtomicBool>::default());
        let all: [Box<dyn Assignor>; 4] =
            [Box::new(Range), Box::new(RoundRobin), Box::new(Sticky), Box::new(CooperativeSticky)];
        let config = settings().group_id(&name).fetch_max_wait(Duration::from_millis(200));
        let config = match all.into_iter().find(|known| known.name() == assignor) {
            Some(known) => config
                .assignor(Watched(known, Arc::clone(&has_led)))
                .heartbeat_interval(Duration::from_millis(200)),
            None => config.group_protocol(GroupProtocol::Consumer),
        };
        let partitions = (members * foreign.len().max(2)) as i32;
        let mut group = Group {
            name,
            topic: kafka.create_topic("mixed", partitions),
            partitions,
            ours: Consumer::on_host(host(), config).unwrap(),
            others: Vec::new(),
            channel: mpsc::channel(),
            readings: Vec::new(),
            rounds: 0,
        };
        group.start(first, foreign, assignor);
        group.settle(kafka, 1);
        (0..members)
            .filter(|&member| member != first)
            .for_each(|member| group.start(member, foreign, assignor));
        group.settle(kafka, members);
        assert_eq!(
            has_led.load(Ordering::Relaxed),
            first == 0 && assignor != KIP_848,
            "{} by {assignor}",
            group.name
        );
        group.ours.unsubscribe();
        group.settle(kafka, members - 1);
    });
}

/// GRP-3, GRP-4, GRP-5, GRP-6
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn we_share_a_classic_group_with_java_under_either_leader() {
    for (assignor, first) in [("sticky", 0), ("sticky", 1), ("roundrobin", 0), ("cooperative-sticky", 0)] {
        share_a_topic(&[JAVA], assignor, first);
    }
}

/// GRP-20, GRP-23
#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn we_share_a_kip_848_group_with_java() {
    if !too_old::refuses_kip_848() {
        (0..2).for_each(|first| share_a_topic(&[JAVA], KIP_848, first));
    }
}

//! The fault campaign, after Jepsen's Kafka workload. The simulator's tests and the live ones share it.
//!
//! Clients write unique values to one topic, read it in a group, and copy it to another exactly once. They are killed and
//! replaced while the cluster is harmed, and log every operation. Then the faults stop, and the checker reads that history.

mod checker;
mod history;
mod readers;
mod writers;

use std::time::{Duration, Instant};

use fastrand::Rng;
use kloop::Pollable;
use kloop::client::ClientConfig;
use kloop::consumer::{
    Consumer, ConsumerConfig, CooperativeSticky, GroupProtocol, IsolationLevel, OffsetReset, TopicPartition,
};
use kloop::exactly_once::ExactlyOnce;
use kloop::producer::{Producer, ProducerConfig};

pub(crate) use self::history::Tally;
use self::history::{History, Side};
use self::readers::{Copier, Reader};
use self::writers::Writer;

pub(crate) const PARTITIONS: i32 = 3;
pub(crate) const SESSION: Duration = Duration::from_secs(6);
const SECOND: Duration = Duration::from_secs(1);

/// The cluster and the clock.
pub(crate) trait World {
    fn config(&self) -> ClientConfig;
    fn producer(&mut self, config: ProducerConfig) -> Producer;
    fn consumer(&mut self, config: ConsumerConfig) -> Consumer;
    fn now(&self) -> Instant;
    /// Waits for any of the clients, and polls those that need it.
    fn poll(&mut self, clients: &mut [&mut dyn Pollable], timeout: Duration);
    /// Starts a fault that loses no acknowledged record.
    fn harm(&mut self, rng: &mut Rng);
    /// Ends the faults, and says whether that is done.
    fn heal(&mut self) -> bool;
}

pub(crate) struct Plan {
    /// The two topics. Groups and transactional ids are named after them.
    pub(crate) input: String,
    pub(crate) output: String,
    pub(crate) duration: Duration,
    /// The longest time between two rounds of writes.
    pub(crate) pace: Duration,
    /// One round in this many has a fault, and as many have a client replaced.
    pub(crate) calm: u32,
    pub(crate) uses_kip_848: bool,
}

trait Client {
    fn pollables(&mut self) -> Vec<&mut dyn Pollable>;
    /// Takes its events, and says whether it can go on.
    fn step(&mut self, history: &mut History) -> bool;
    /// Starts some new work.
    fn act(&mut self, _rng: &mut Rng, _history: &mut History) {}
    /// It is about to be dropped with no goodbye.
    fn on_kill(&mut self, _history: &mut History) {}
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Writer,
    Transactor(u8),
    Reader(u8),
    Copier(u8),
    /// Reads both topics from the start, once the faults have stopped.
    Auditor,
    /// It has been replaced, and does not know.
    Zombie,
}

const ROLES: [Role; 7] = [
    Role::Writer,
    Role::Transactor(0),
    Role::Transactor(1),
    Role::Reader(0),
    Role::Reader(1),
    Role::Copier(0),
    Role::Copier(1),
];

struct Campaign<'a> {
    world: &'a mut dyn World,
    plan: &'a Plan,
    rng: Rng,
    is_cooperative: bool,
    clients: Vec<(Role, Box<dyn Client>)>,
    history: History,
}

impl Campaign<'_> {
    fn start(&mut self, role: Role) {
        let Plan { input, output, .. } = self.plan;
        let writing = ProducerConfig::from(self.world.config())
            .delivery_timeout(12 * SECOND)
            .batch_size(self.rng.usize(70..400));
        let reading = ConsumerConfig::from(self.world.config())
            .offset_reset(OffsetReset::Earliest)
            .fetch_max_wait(2 * SECOND);
        let reading =
            reading.isolation_level(IsolationLevel::ReadCommitted).max_poll_records(self.rng.usize(1..6));
        let member = match (self.plan.uses_kip_848, self.is_cooperative) {
            (true, _) => reading.clone().group_protocol(GroupProtocol::Consumer),
            (_, true) => reading.clone().session_timeout(SESSION).assignor(CooperativeSticky),
            _ => reading.clone().session_timeout(SESSION),
        };
        let (world, id) = (&mut *self.world, self.history.new_client());
        let mut subscribed = |config: ConsumerConfig| {
            let mut consumer = world.consumer(config.max_poll_interval(20 * SECOND));
            consumer.subscribe([input]).unwrap();
            consumer
        };
        let client: Box<dyn Client> =
            match role {
                Role::Writer => Box::new(Writer::new(id, input, world.producer(writing))),
                Role::Transactor(number) => Box::new(Writer::new(
                    id,
                    input,
                    world.producer(writing.transactional_id(format!("{input}-{number}"))),
                )),
                Role::Reader(_) => Box::new(Reader::new(
                    id,
                    output,
                    subscribed(member.group_id(input).auto_commit_interval(SECOND)),
                    true,
                )),
                Role::Copier(number) => {
                    let member = member.isolation_level(IsolationLevel::ReadUncommitted);
                    let consumer = subscribed(member.group_id(output).auto_commit(false));
                    let producer = world.producer(writing.transactional_id(format!("{output}-{number}")));
                    let mut pipeline = ExactlyOnce::new(consumer, producer).unwrap();
                    if self.rng.bool() {
                        pipeline = pipeline.commit_interval(SECOND.mul_f64(self.rng.f64()));
                    }
                    Box::new(Copier { pipeline, output: output.clone() })
                }
                Role::Auditor | Role::Zombie => {
                    let mut consumer = world.consumer(reading.max_poll_records(500));
                    consumer
                        .assign([input, output].into_iter().flat_map(|name| {
                            (0..PARTITIONS).map(|index| TopicPartition::new(&**name, index))
                        }))
                        .unwrap();
                    Box::new(Reader::new(id, output, consumer, false))
                }
            };
        self.clients.push((role, client));
    }

    fn kill(&mut self, picks: impl Fn(Role) -> bool) {
        self.clients
            .extract_if(.., |(role, _)| picks(*role))
            .for_each(|(_, mut client)| client.on_kill(&mut self.history));
    }

    /// Runs the clients until `holds`, or for `duration`, and replaces each that fails.
    fn run(&mut self, duration: Duration, holds: impl Fn(&History) -> bool) {
        let end = self.world.now() + duration;
        loop {
            let failed = self.clients.extract_if(.., |(_, client)| !client.step(&mut self.history));
            for (role, mut client) in Vec::from_iter(failed) {
                client.on_kill(&mut self.history);
                if role != Role::Zombie {
                    self.start(role);
                }
            }
            let left = end.saturating_duration_since(self.world.now());
            if left.is_zero() || holds(&self.history) {
                return;
            }
            self.world.poll(
                &mut Vec::from_iter(self.clients.iter_mut().flat_map(|(_, client)| client.pollables())),
                left,
            );
        }
    }

    fn act(&mut self) {
        self.clients.iter_mut().for_each(|(_, client)| client.act(&mut self.rng, &mut self.history));
    }

    fn replace_one(&mut self) {
        let victim = ROLES[self.rng.usize(..ROLES.len())];
        if matches!(victim, Role::Transactor(_) | Role::Copier(_)) && self.rng.bool() {
            self.kill(|role| role == Role::Zombie);
            self.clients
                .iter_mut()
                .filter(|(role, _)| *role == victim)
                .for_each(|(role, _)| *role = Role::Zombie);
        }
        self.kill(|role| role == victim);
        self.start(victim);
    }

    fn suffer(&mut self) {
        let end = self.world.now() + self.plan.duration;
        while self.world.now() < end {
            self.act();
            // A fault or a kill often comes in the middle of what has just begun.
            for longest in [self.plan.pace / 8, self.plan.pace] {
                let pause = longest.mul_f64(self.rng.f64());
                self.run(pause, |_| false);
                match self.rng.u32(..2 * self.plan.calm) {
                    0 => self.world.harm(&mut self.rng),
                    1 => self.replace_one(),
                    _ => {}
                }
            }
        }
    }

    fn recover(&mut self) {
        while !self.world.heal() {
            self.run(SECOND / 4, |_| false);
        }
        // Every operation ends, and what is still on its way lands. An old init would fence a newer producer.
        self.history.is_draining = true;
        self.kill(|role| role == Role::Zombie);
        self.run(8 * SECOND, |_| false);
        self.act();
        self.run(60 * SECOND, History::has_all_ended);
        if !self.history.has_all_ended() {
            return;
        }
        // One that a fault has fenced finds out only when it next writes.
        for role in [Role::Transactor(0), Role::Transactor(1)] {
            self.kill(|other| other == role);
            self.start(role);
        }
        self.run(60 * SECOND, History::has_all_ended);
        (self.history.is_draining, self.history.is_healed) = (false, true);
        self.start(Role::Auditor);
        self.act();
        self.run(60 * SECOND, History::has_all_ended);
        // The writer's last values close each partition, so whoever has seen them has passed all the rest.
        self.history.is_finishing = true;
        self.act();
        self.run(300 * SECOND, |history| {
            history.has_all_ended()
                && [Side::Group, Side::Input, Side::Output].iter().all(|&side| history.has_seen_the_end(side))
        });
    }
}

/// Panics at any anomaly.
pub(crate) fn run(world: &mut dyn World, plan: &Plan, seed: u64) -> Tally {
    let mut rng = Rng::with_seed(seed);
    let mut campaign = Campaign {
        world,
        plan,
        is_cooperative: rng.bool(),
        rng,
        clients: Vec::new(),
        history: History::default(),
    };
    ROLES.into_iter().for_each(|role| campaign.start(role));
    campaign.suffer();
    campaign.recover();
    let anomalies = checker::check(&campaign.history);
    assert!(
        anomalies.is_empty(),
        "{} anomalies, the first being {:#?}",
        anomalies.len(),
        &anomalies[..anomalies.len().min(5)]
    );
    campaign.history.tally()
}

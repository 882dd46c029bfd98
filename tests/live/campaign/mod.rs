//! The fault campaign on real Kafka. `KLOOP_CAMPAIGN_SECONDS` sets how long it suffers, and `KLOOP_SEED` its choices.

pub(crate) mod relay;
#[path = "../../campaign/mod.rs"]
mod shared;
#[cfg(all(target_os = "linux", target_env = "gnu", feature = "cli"))]
mod soak;

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kloop::Pollable;
use kloop::client::ClientConfig;
use kloop::common::PollSet;
use kloop::consumer::{Consumer, ConsumerConfig};
use kloop::producer::{Producer, ProducerConfig};

use self::relay::{Harm, Relay};
use self::shared::{PARTITIONS, Plan, World};
use crate::cluster::{Topic, java_command, kafka_cluster, now_ms, waiting};

struct Real {
    set: PollSet,
    topic: Topic,
    /// What is being done to a broker. There is one such fault at a time, so that no acknowledged record can be lost.
    fault: Option<JoinHandle<()>>,
    broker_faults: usize,
}

impl Real {
    fn is_whole(&mut self) -> bool {
        self.fault.take_if(|fault| fault.is_finished()).into_iter().for_each(|fault| fault.join().unwrap());
        self.fault.is_none()
    }
}

impl World for Real {
    fn config(&self) -> ClientConfig {
        ClientConfig::new(Relay::shared().bootstrap_servers()).request_timeout(Duration::from_secs(5))
    }

    fn producer(&mut self, config: ProducerConfig) -> Producer {
        Producer::new(config).inspect(|producer| self.set.add(producer).unwrap()).unwrap()
    }

    fn consumer(&mut self, config: ConsumerConfig) -> Consumer {
        Consumer::new(config).inspect(|consumer| self.set.add(consumer).unwrap()).unwrap()
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn poll(&mut self, clients: &mut [&mut dyn Pollable], timeout: Duration) {
        self.set.poll(clients, Some(timeout)).unwrap();
    }

    fn harm(&mut self, rng: &mut Rng) {
        let (node, duration) = (rng.usize(..3), Duration::from_millis(rng.u64(..7000)));
        if rng.bool() || !self.is_whole() {
            let harm = [Harm::Delay, Harm::DropRequests, Harm::DropResponses, Harm::Cut][rng.usize(..4)];
            return Relay::shared().inflict(
                harm,
                node,
                if harm == Harm::Delay { duration } else { duration / 10 },
            );
        }
        let (verbs, topic) = (
            [Some(["kill", "up"]), Some(["pause", "resume"]), None][self.broker_faults % 3],
            Topic { name: self.topic.name.clone(), ..self.topic },
        );
        self.broker_faults += 1;
        self.fault = Some(std::thread::spawn(move || {
            if let Some([harm, mend]) = verbs {
                kafka_cluster(&[harm, &node.to_string()]);
                std::thread::sleep(duration);
                kafka_cluster(&[mend, &node.to_string()]);
            } else {
                // It is refused if the replica is not in sync just then, and the next one may do.
                java_command(&["move-leader", &topic.name]).output().unwrap();
            }
            waiting(|kafka| {
                kafka.client.metadata_mut().set_all_topics(true);
                kafka.await_in_sync(&topic);
            });
        }));
    }

    fn heal(&mut self) -> bool {
        self.is_whole() && Relay::shared().is_calm()
    }
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap())
}

#[test]
#[ignore = "kills brokers: run scripts/test"]
fn alone_real_kafka_shows_no_anomaly() {
    let (seconds, seed) =
        (number("KLOOP_CAMPAIGN_SECONDS").unwrap_or(25), number("KLOOP_SEED").unwrap_or(now_ms() as u64));
    // A long campaign is many short ones, so that each kind of group has its turn.
    let tallies = (0..seconds.div_ceil(300)).map(|round| {
        println!("seed {}", seed + round);
        let mut topics = Vec::new();
        waiting(|kafka| topics.extend(["campaign", "copy"].map(|name| kafka.create_topic(name, PARTITIONS))));
        let plan = Plan {
            input: topics[0].name.clone(),
            output: topics[1].name.clone(),
            duration: Duration::from_secs((seconds - round * 300).min(300)),
            pace: Duration::from_millis(200),
            calm: 25,
            uses_kip_848: (seed + round) % 2 == 0 && !crate::too_old::is_before(4, 0),
        };
        let mut world =
            Real { set: PollSet::new().unwrap(), topic: topics.remove(0), fault: None, broker_faults: 0 };
        let tally = shared::run(&mut world, &plan, seed + round);
        println!("{tally:?}, with {} faults of brokers", world.broker_faults);
        tally
    });
    let tally = tallies.sum::<shared::Tally>();
    println!("in all: {tally:?}");
    assert!(tally.transactions[0] > 0 && tally.copied > 0);
}

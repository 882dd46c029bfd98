//! A small service under faults, in the simulator. The same seed prints the same story and the same digest.
//!
//! `cargo run --release --features testkit --example simulate -- SEED`
//!
//! A shop writes orders, and two workers in a group ship them. Brokers stop, the network fails, and workers crash.
//! In the end, every order that the cluster acknowledged must have been shipped.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use kloop::consumer::{self, Consumer, ConsumerConfig, OffsetReset};
use kloop::producer::{self, Producer, ProducerConfig, Record};
use kloop::testkit::{ClusterConfig, Simulator};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TOPIC: &str = "orders";
const ORDERS: u64 = 300;
const BETWEEN_ORDERS: Duration = Duration::from_millis(200);
/// In simulated time, like all the others.
const PATIENCE: Duration = Duration::from_secs(900);

struct Service {
    shop: Producer,
    workers: [Consumer; 2],
    acknowledged: BTreeSet<u64>,
    shipped: BTreeSet<u64>,
    shipped_again: u64,
}

fn start_worker(simulator: &Simulator) -> Result<Consumer> {
    let config = ConsumerConfig::new(simulator.bootstrap_servers()).group_id("shipping");
    let mut worker = Consumer::on_host(simulator.host(), config.offset_reset(OffsetReset::Earliest))?;
    worker.subscribe([TOPIC])?;
    Ok(worker)
}

impl Service {
    fn start(simulator: &Simulator) -> Result<Self> {
        Ok(Self {
            shop: Producer::on_host(simulator.host(), ProducerConfig::new(simulator.bootstrap_servers()))?,
            workers: [start_worker(simulator)?, start_worker(simulator)?],
            acknowledged: BTreeSet::new(),
            shipped: BTreeSet::new(),
            shipped_again: 0,
        })
    }

    fn run_for(&mut self, simulator: &Simulator, duration: Duration) -> Result<()> {
        let end = simulator.now() + duration;
        while simulator.now() < end {
            let [first, second] = &mut self.workers;
            simulator.poll(&mut [&mut self.shop, first, second], end - simulator.now())?;
            self.take_events()?;
        }
        Ok(())
    }

    fn take_events(&mut self) -> Result<()> {
        while let Some(event) = self.shop.next_event() {
            match event {
                producer::Event::Delivered(batch) => {
                    self.acknowledged.extend(batch.records().map(|order| order.tag))
                }
                producer::Event::Failed(batch) => println!("the shop is told: {batch}"),
                _ => {}
            }
        }
        for worker in &mut self.workers {
            while let Some(event) = worker.next_event() {
                match event {
                    consumer::Event::Records(records) => {
                        for record in &records {
                            let order = u64::from_be_bytes(record.value().unwrap_or_default().try_into()?);
                            self.shipped_again += u64::from(!self.shipped.insert(order));
                        }
                        records.done();
                    }
                    consumer::Event::Error(error) if !error.is_retriable() => return Err(error.into()),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn has_caught_up(&self) -> bool {
        self.shop.pending_records() == 0 && self.shipped.is_superset(&self.acknowledged)
    }
}

fn run(seed: u64) -> Result<()> {
    let mut simulator = Simulator::new(seed, ClusterConfig::new().nodes(3))?;
    simulator.with_cluster(|cluster| cluster.create_topic(TOPIC, 6))?;
    let mut service = Service::start(&simulator)?;

    for order in 0..ORDERS {
        service.shop.send(Record::new(TOPIC).value(&order.to_be_bytes()).tag(order))?;
        service.run_for(&simulator, BETWEEN_ORDERS)?;
        let time = simulator.elapsed();
        match simulator.random(..200) {
            0 => {
                println!("{time:>6.1?}  a worker crashes, and another starts");
                service.workers[simulator.random(..2) as usize] = start_worker(&simulator)?;
            }
            1..15 => println!("{time:>6.1?}  {}", simulator.do_random_harm()),
            _ => {}
        }
    }

    simulator.heal()?;
    while !service.has_caught_up() {
        if simulator.elapsed() > PATIENCE {
            return Err(format!("orders were lost; replay it with the seed {seed}").into());
        }
        service.run_for(&simulator, Duration::from_secs(1))?;
    }
    let Service { acknowledged, shipped, shipped_again, .. } = service;
    println!(
        "{} orders were acknowledged and {} shipped, with {shipped_again} repeats",
        acknowledged.len(),
        shipped.len()
    );
    println!("digest {:016x}", simulator.digest());
    Ok(())
}

fn main() -> ExitCode {
    env_logger::init();
    let outcome = match std::env::args().nth(1).and_then(|seed| seed.parse().ok()) {
        Some(seed) => run(seed),
        None => Err("usage: simulate SEED, which is a whole number".into()),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

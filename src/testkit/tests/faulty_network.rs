//! `NetworkClient` under seeded faults. It checks that every request ends once and truthfully, that damaged
//! bytes cause no panic or spin, and that the client then sleeps. `KLOOP_SEED=n` runs one seed alone.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Instant;

use fastrand::Rng;

use super::*;
use crate::client::{Delivery, Ticket};
use crate::common::NodeId;
use crate::protocol::messages::{FetchPartition, FetchRequest, FetchTopic, ProduceResponse};
use crate::protocol::{ApiKey, ErrorCode};
use crate::record::{BatchReader, Batches};
use crate::testkit::sim::{Conditions, Drive};

const REQUESTS: u64 = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Stored { partition: i32, offset: i64 },
    NotStored,
    Unknown,
}

struct Run {
    sim: Sim,
    rng: Rng,
    drive: Drive,
    cluster: Arc<Mutex<EmbeddedCluster>>,
    client: NetworkClient,
    open: Vec<(Ticket<ProduceResponse>, u64, i32)>,
    sent: u64,
    /// Each request's number, its ending and the time of that, in order.
    trace: Vec<(u64, Ending, Duration)>,
    started: Instant,
    polls_left: usize,
}

fn address(node: NodeId) -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], 9000 + node.0 as u16))
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let max_delay = Duration::from_millis(rng.u64(..30));
        let sim = Sim::new(
            seed,
            Conditions { max_delay, max_chunk: Some(rng.usize(20..2000)), window: rng.usize(200..5000) },
        );
        let (cluster, client) = (start_cluster(&sim, ClusterConfig::new()), start_client(&sim));
        let drive = if rng.bool() { Drive::Waiting } else { Drive::Nested };
        Self {
            started: sim.now(),
            sim,
            rng,
            drive,
            cluster,
            client,
            open: Vec::new(),
            sent: 0,
            trace: Vec::new(),
            polls_left: 20_000,
        }
    }

    fn poll(&mut self, timeout: Duration) {
        self.polls_left = self.polls_left.checked_sub(1).expect("the client spins");
        self.sim.drive(self.drive, &mut self.client, timeout);
    }

    fn do_harm(&mut self) {
        let (node, mut cluster) = (NodeId(self.rng.i32(0..3)), lock(&self.cluster));
        let time = Duration::from_millis(self.rng.u64(..7000));
        let api = if self.rng.bool() { ApiKey::PRODUCE } else { ApiKey::METADATA };
        match self.rng.u8(..11) {
            0 => self.sim.reset_connections_to(address(node)),
            1 => self.sim.partition(address(node), time),
            2 => self.sim.garble_next_bytes_from(address(node)),
            3 => cluster.stop_node(node).unwrap(),
            4 | 5 => cluster.start_node(node).unwrap(),
            6 => _ = cluster.move_leader("t", self.rng.i32(0..3), node),
            7 => cluster.inject(Fault::new(api, Effect::Delay(time))),
            8 => cluster.inject(Fault::new(api, Effect::DropResponse)),
            9 => cluster.inject(Fault::new(api, Effect::Throttle(time / 4))),
            _ => cluster.inject(Fault::new(api, Effect::Error(ErrorCode::LEADER_NOT_AVAILABLE))),
        }
    }

    fn try_send(&mut self, partition: i32) {
        let Some(leader) = self.client.metadata().cluster().leader("t", partition).cloned() else {
            return self.client.metadata_mut().request_update();
        };
        if self.client.ready(&leader) {
            let value = [&self.sent.to_be_bytes()[..], &vec![0; self.rng.usize(..1000)]].concat();
            self.open.push((
                self.client.send(&leader, produce(partition, &value)).unwrap(),
                self.sent,
                partition,
            ));
            self.sent += 1;
        }
    }

    fn collect(&mut self) {
        while let Some(response) = self.client.next_response() {
            let index = self
                .open
                .iter()
                .position(|(ticket, ..)| ticket.id() == response.id())
                .expect("it ended twice");
            let (ticket, number, partition) = self.open.remove(index);
            let ending = match ticket
                .redeem(response)
                .map(|mut response| response.responses.remove(0).partition_responses.remove(0))
            {
                Ok(result) if !result.error_code.is_error() => {
                    Ending::Stored { partition, offset: result.base_offset }
                }
                Err(error) if error.delivery() == Delivery::PerhapsWritten => Ending::Unknown,
                _ => Ending::NotStored,
            };
            if ending == Ending::NotStored {
                self.client.metadata_mut().request_update();
            }
            self.trace.push((number, ending, self.sim.now() - self.started));
        }
    }

    fn write_under_faults(&mut self) {
        while self.sent < REQUESTS && self.sim.now() - self.started < 120 * SECOND {
            if self.rng.u8(..) < 20 {
                self.do_harm();
            }
            let partition = self.rng.i32(0..3);
            self.try_send(partition);
            self.poll(SECOND);
            self.collect();
        }
        lock(&self.cluster).clear_faults();
        (0..3).for_each(|node| lock(&self.cluster).start_node(NodeId(node)).unwrap());
        self.sim.stop_garbling();
        self.calm_down();

        // The same client must work again, on every partition.
        for partition in 0..3 {
            let before = self.sent;
            while self.sent == before || !self.open.is_empty() {
                if self.sent == before {
                    self.try_send(partition);
                }
                self.poll(SECOND);
                self.collect();
            }
            assert!(matches!(self.trace.last(), Some((_, Ending::Stored { .. }, _))), "it did not recover");
        }
    }

    fn calm_down(&mut self) {
        self.client.metadata_mut().request_update();
        let calm = self.sim.now() + 60 * SECOND;
        while self.sim.now() < calm {
            self.poll(calm - self.sim.now());
            self.collect();
        }
        assert!(self.open.is_empty(), "a request never ended");
    }

    /// Where each number is stored.
    fn read_logs(&mut self) -> BTreeMap<u64, Ending> {
        let (mut stored, mut reader) = (BTreeMap::new(), BatchReader::new());
        let mut client = crate::client::ConsumerNetworkClient::wrap(start_client(&self.sim));
        client.ensure_fresh_metadata(60 * SECOND).unwrap();
        for partition in 0..3 {
            let from = FetchPartition::default().partition(partition).partition_max_bytes(1 << 20);
            let request =
                FetchRequest::default().topics(vec![FetchTopic::default().topic("t").partitions(vec![from])]);
            let leader = client.metadata().cluster().leader("t", partition).unwrap().clone();
            let mut future = client.send(&leader, request);
            let mut response = client.poll_until(&mut future, 60 * SECOND).unwrap().unwrap();
            for batch in
                Batches::new(&response.responses.remove(0).partitions.remove(0).records.unwrap()).flatten()
            {
                let record = reader.records(&batch).unwrap().next().unwrap().unwrap();
                let number = u64::from_be_bytes(*record.value().unwrap().first_chunk().unwrap());
                assert_eq!(
                    stored.insert(number, Ending::Stored { partition, offset: record.offset() }),
                    None
                );
            }
        }
        stored
    }
}

fn run(seed: u64) -> Vec<(u64, Ending, Duration)> {
    let checked = std::panic::catch_unwind(|| {
        let mut run = Run::new(seed);
        run.write_under_faults();
        let quiet_from = run.sim.now();
        run.poll(60 * SECOND);
        assert_eq!(run.sim.now() - quiet_from, 60 * SECOND, "an idle client woke");

        let stored = run.read_logs();
        for &(number, ending, _) in &run.trace {
            let truth = stored.get(&number).copied().unwrap_or(Ending::NotStored);
            assert!(
                ending == truth || ending == Ending::Unknown,
                "request {number} was {ending:?}, but is {truth:?}"
            );
        }
        run.trace
    });
    checked.unwrap_or_else(|_| panic!("seed {seed} failed; run it alone with KLOOP_SEED={seed}"))
}

#[test]
fn every_request_ends_once_and_truthfully_and_then_the_client_sleeps() {
    if let Ok(seed) = std::env::var("KLOOP_SEED") {
        return println!("{:#?}", run(seed.parse().unwrap()));
    }
    let endings =
        (0..1000).flat_map(run).map(|(_, ending, _)| format!("{:?}", std::mem::discriminant(&ending)));
    assert_eq!(BTreeSet::from_iter(endings).len(), 3, "the faults should bring every kind of ending");
}

#[test]
fn a_seed_replays_exactly() {
    assert!((0..20).all(|seed| run(seed) == run(seed)) && run(1) != run(2));
}

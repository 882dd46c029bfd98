//! The clients in the simulator, against scripted brokers. Each test runs both ways of driving them.

pub(crate) mod brokers;
mod connecting;
mod consumer_network_client;
mod future;
mod metadata_cache;
mod metadata_updates;
mod rebootstrap;
mod requests;
mod settings;
mod versions;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use self::brokers::{Brokers, address, partition, topic};
use super::*;
use crate::common::{NodeId, Pollable, lock};
use crate::protocol::messages::*;
use crate::protocol::{ApiKey, ErrorCode};
use crate::testkit::sim::{Conditions, Drive, Sim};

pub(crate) const MS: Duration = Duration::from_millis(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// Brokers 0, 1 and 2 on a network with no delay, whose reads and writes stop at random bytes.
pub(crate) struct World {
    pub(crate) sim: Sim,
    pub(crate) drive: Drive,
    brokers: Arc<Mutex<Brokers>>,
}

pub(crate) fn both_ways(test: impl Fn(&World)) {
    both_ways_on(Conditions { max_chunk: Some(200), window: 10_000, ..Conditions::PERFECT }, test);
}

fn both_ways_on(conditions: Conditions, test: impl Fn(&World)) {
    for (seed, drive) in [(1, Drive::Waiting), (2, Drive::Nested)] {
        let sim = Sim::new(seed, conditions);
        test(&World { brokers: Brokers::spawn(&sim), sim, drive });
    }
}

pub(crate) fn config() -> ClientConfig {
    ClientConfig::new(address(0).to_string())
}

fn manual() -> ClientConfig {
    ClientConfig::new("").metadata_updater(MetadataUpdater::Manual)
}

fn node(id: u8) -> Node {
    Node::new(NodeId(id.into()), address(id).ip().to_string(), address(id).port())
}

/// A request that the brokers answer with its own key.
fn ask(key: &str) -> FindCoordinatorRequest {
    FindCoordinatorRequest::default().key(key)
}

pub(crate) fn gaps(times: impl IntoIterator<Item = Instant>) -> Vec<u128> {
    Vec::from_iter(times).windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect()
}

#[track_caller]
pub(crate) fn assert_backs_off(gaps: &[u128], expected: &[u128]) {
    let fits = |(gap, expected): (&u128, &u128)| (expected * 8 / 10..=expected * 12 / 10).contains(gap);
    assert!(
        gaps.len() >= expected.len() && gaps.iter().zip(expected).all(fits),
        "{gaps:?} should be near {expected:?}"
    );
}

#[track_caller]
pub(crate) fn assert_says(error: &impl std::fmt::Display, phrases: &[&str]) {
    assert!(
        phrases.iter().all(|phrase| error.to_string().contains(phrase)),
        "{phrases:?} should all be in: {error}"
    );
}

impl World {
    pub(crate) fn brokers(&self) -> MutexGuard<'_, Brokers> {
        lock(&self.brokers)
    }

    fn client(&self, config: ClientConfig) -> NetworkClient {
        NetworkClient::on_host(self.sim.host(), config).unwrap()
    }

    /// A client with no updater, connected to broker 0.
    fn connected(&self, config: ClientConfig) -> NetworkClient {
        let mut client = self.client(config);
        self.until(&mut client, |client| client.ready(node(0)));
        client
    }

    /// Polls until `done`, and gives the time that it took.
    #[track_caller]
    pub(crate) fn until<P: Pollable>(
        &self,
        client: &mut P,
        mut done: impl FnMut(&mut P) -> bool,
    ) -> Duration {
        let started = self.sim.now();
        for _ in 0..50_000 {
            if done(client) {
                return self.sim.now() - started;
            }
            self.sim.drive(self.drive, client, HOUR);
            assert!(self.sim.now() - started < HOUR, "the client hangs");
        }
        panic!("the client spins");
    }

    /// Polls for `duration`, and gives the number of polls.
    #[track_caller]
    pub(crate) fn pass(&self, client: &mut impl Pollable, duration: Duration) -> usize {
        let end = self.sim.now() + duration;
        let polls = (1..50_000).find(|_| {
            self.sim.drive(self.drive, client, end - self.sim.now());
            self.sim.now() == end
        });
        polls.expect("the client spins")
    }

    fn send<R: Sendable>(&self, client: &mut NetworkClient, to: &Node, request: R) -> Ticket<R::Response> {
        self.until(client, |client| client.ready(to));
        client.send(to, request).unwrap()
    }

    fn ending<T: 'static>(&self, client: &mut NetworkClient, ticket: &Ticket<T>) -> Result<T, RequestError> {
        let mut ending = None;
        self.until(client, |client| {
            ending = client.take_response(ticket);
            ending.is_some()
        });
        ending.unwrap()
    }

    fn call<R: Sendable>(
        &self,
        client: &mut NetworkClient,
        to: &Node,
        request: R,
    ) -> Result<R::Response, RequestError> {
        let ticket = self.send(client, to, request);
        self.ending(client, &ticket)
    }

    /// Tries to connect once, and gives the reason that it failed.
    fn failure(&self, client: &mut NetworkClient, to: &Node) -> ConnectionError {
        self.until(client, |client| client.connection_delay(to) == Some(Duration::ZERO));
        client.ready(to);
        self.until(client, |client| client.connection_failed(to).is_some());
        client.connection_failed(to).unwrap().clone()
    }

    fn await_update(&self, client: &mut NetworkClient) -> Duration {
        let before = client.metadata().version();
        self.until(client, |client| client.metadata().version() > before)
    }
}

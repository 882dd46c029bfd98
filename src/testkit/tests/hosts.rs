//! The check of hosts, on ours and on broken ones, and the public simulator.

use std::io::{self, IoSlice};
use std::net::SocketAddr;

use super::*;
use crate::common::Waker;
use crate::io::{
    Clock, Event, Host, Incoming, ListeningSocket, MioHost, SharedPoll, SocketOptions, Stream, Target,
};
use crate::producer::{Producer, ProducerConfig, Record};
use crate::testkit::sim::Conditions;

#[test]
fn the_default_host_conforms() {
    check_host(|| MioHost::new().unwrap(), |_| unreachable!("it can wait")).unwrap();
}

#[test]
fn a_shared_poll_conforms() {
    let mut poll = mio::Poll::new().unwrap();
    let waker = Arc::new(mio::Waker::new(poll.registry(), mio::Token(0)).unwrap());
    // As few as the check needs at once, so that a token which is not given back fails it.
    let shared = SharedPoll::new(poll.registry(), 10..13, waker).unwrap();
    let mut events = mio::Events::with_capacity(8);
    let turn = |limit| {
        poll.poll(&mut events, Some(limit)).unwrap();
        for event in &events {
            assert_eq!(shared.handle(event), event.token() != mio::Token(0));
        }
    };
    check_host(|| shared.host(), turn).unwrap();
}

#[test]
#[cfg(all(target_os = "linux", feature = "io-uring"))]
fn a_ring_conforms() {
    let ring = crate::io::Ring::new().unwrap();
    check_host(|| ring.host(), |_| unreachable!("it can wait")).unwrap();
    check_host(|| crate::io::Ring::new().unwrap().host(), |_| unreachable!("it can wait")).unwrap();
}

#[test]
fn the_simulator_conforms() {
    for seed in 0..3 {
        let simulator = Simulator::new(seed, ClusterConfig::new()).unwrap();
        check_host(|| simulator.host(), |_| unreachable!("it can wait")).unwrap();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    LosesWakeUps,
    ReportsRoomOnlyOnce,
    DropsWhatDoesNotFit,
    ReportsForEver,
}

struct Flawed<T>(T, Flaw, usize);

impl Host for Flawed<SimulatedHost> {
    fn connect(
        &mut self,
        slot: usize,
        target: Target<'_>,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>> {
        self.2 = 0;
        Ok(Box::new(Flawed(self.0.connect(slot, target, options)?, self.1, 0)))
    }

    fn wait(&mut self, timeout: Option<Duration>, events: &mut Vec<Event>) -> io::Result<()> {
        self.0.wait(timeout, events)?;
        events.retain(|event| match (self.1, event) {
            (Flaw::LosesWakeUps, Event::Woken) => false,
            (Flaw::ReportsRoomOnlyOnce, Event::Writable(_)) => std::mem::replace(&mut self.2, 1) == 0,
            _ => true,
        });
        events.extend((self.1 == Flaw::ReportsForEver).then_some(Event::Writable(7)));
        Ok(())
    }

    fn has_events(&self) -> bool {
        self.0.has_events()
    }

    fn waker(&self) -> Waker {
        self.0.waker()
    }

    fn can_wait(&self) -> bool {
        true
    }

    fn clock(&self) -> Arc<dyn Clock> {
        self.0.clock()
    }

    fn listen(&mut self, address: SocketAddr) -> io::Result<Box<dyn ListeningSocket>> {
        self.0.listen(address)
    }

    fn adopt(
        &mut self,
        slot: usize,
        incoming: Incoming,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>> {
        self.0.adopt(slot, incoming, options)
    }
}

impl Stream for Flawed<Box<dyn Stream>> {
    fn finish_connect(&mut self) -> io::Result<bool> {
        self.0.finish_connect()
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let taken = self.0.write(parts)?;
        Ok(if self.1 == Flaw::DropsWhatDoesNotFit {
            parts.iter().map(|part| part.len()).sum()
        } else {
            taken
        })
    }
}

#[test]
fn a_flawed_host_is_told_what_it_breaks() {
    for (flaw, says) in [
        (Flaw::LosesWakeUps, "Woken"),
        (Flaw::ReportsRoomOnlyOnce, "Writable"),
        (Flaw::DropsWhatDoesNotFit, "bytes"),
        (Flaw::ReportsForEver, "spin"),
    ] {
        let sim = Sim::new(1, Conditions::PERFECT);
        let fault = check_host(|| Flawed(sim.host(), flaw, 0), |_| {}).unwrap_err();
        assert!(fault.problem.contains(says), "{fault}");
    }
}

fn digest_under_faults(seed: u64) -> u64 {
    let mut simulator = Simulator::new(seed, ClusterConfig::new().nodes(3)).unwrap();
    let servers = simulator.bootstrap_servers().replace("127.0.0.1", "localhost");
    let mut producer = Producer::on_host(simulator.host(), ProducerConfig::new(servers)).unwrap();
    for _ in 0..20 {
        producer.send(Record::new("orders").value("paid")).unwrap();
        simulator.do_random_harm();
        simulator.poll(&mut [&mut producer], SECOND).unwrap();
    }
    simulator.heal().unwrap();
    producer.close_and_wait(100 * SECOND).unwrap();
    assert_eq!(producer.metrics().records_delivered, 20);
    simulator.digest()
}

#[test]
fn a_seed_of_the_public_simulator_replays() {
    let digests = Vec::from_iter((0..10).map(digest_under_faults));
    assert!((0..10).map(digest_under_faults).eq(digests.iter().copied()));
    assert_eq!(std::collections::BTreeSet::from_iter(digests).len(), 10);
}

#[test]
fn the_simulator_names_what_it_cannot_do() {
    use crate::client::tests::assert_says;
    use crate::server::{Listener, Server, ServerConfig};

    let mut simulator = Simulator::new(1, ClusterConfig::new().first_port(9092)).unwrap();
    let mut server = Server::on_host(simulator.host(), &ServerConfig::new());
    let real = Listener::bind("real", "127.0.0.1:0".parse().unwrap()).unwrap();
    assert_says(&server.add_listener(real).unwrap_err(), &["the server's own bind"]);
    assert_says(&server.bind("taken", "0.0.0.0:9092".parse().unwrap()).unwrap_err(), &["9092", "in use"]);
    assert_says(&server.poll(None).unwrap_err(), &["can ever end this wait"]);
    let other = Simulator::new(2, ClusterConfig::new()).unwrap();
    assert_says(&other.poll(&mut [&mut server], SECOND).unwrap_err(), &["not in this simulation"]);
    assert!(simulator.do_harm(&Harm::Isolate(crate::common::NodeId(1), SECOND)).is_err());
}

#[test]
#[should_panic(expected = "time cannot pass inside with_cluster")]
fn a_wait_inside_with_cluster_does_not_hang() {
    let mut simulator = Simulator::new(1, ClusterConfig::new()).unwrap();
    let mut host = simulator.host();
    simulator.with_cluster(|_| host.wait(Some(SECOND), &mut Vec::new())).unwrap();
}

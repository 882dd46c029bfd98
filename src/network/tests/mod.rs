//! The selector in the simulator, in the clear and over TLS.
//! `tests/sockets/selector.rs` has what only real sockets can show.

mod budget;
mod framing;
mod lifecycle;
mod memory;
mod peers;
mod security;

use std::io::IoSlice;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use self::peers::{HandPeer, Transport, arrived, put};
use super::*;
use crate::common::Pollable;
use crate::io::Stream;
use crate::testkit::sim::{Conditions, Drive, Sim};

const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9092);
const SECOND: Duration = Duration::from_secs(1);

/// A selector whose peers are bare streams that the test reads and writes by hand.
struct Rig {
    sim: Sim,
    drive: Drive,
    transport: Transport,
    selector: KSelector,
}

/// What some polls reported, in order.
#[derive(Default)]
struct Seen {
    connected: Vec<ConnectionId>,
    sent: Vec<ConnectionId>,
    receives: Vec<NetworkReceive>,
    disconnected: Vec<Disconnect>,
}

impl Seen {
    fn payloads(&self) -> Vec<&[u8]> {
        self.receives.iter().map(|receive| &receive.payload[..]).collect()
    }

    fn endings(&self) -> Vec<(ConnectionId, ChannelState)> {
        self.disconnected.iter().map(|disconnect| (disconnect.id, disconnect.state)).collect()
    }

    fn add(&mut self, selector: &mut KSelector) {
        self.connected.extend(selector.connected());
        self.sent.extend(selector.completed_sends());
        self.receives.extend(selector.drain_receives());
        self.disconnected.extend_from_slice(selector.disconnected());
    }
}

/// Waiting and nested, over each transport.
fn both_ways(config: impl Fn() -> SelectorConfig, test: impl Fn(&mut Rig)) {
    over(Transport::ALL, config, test);
}

/// For a test that brings its own transport, or counts what crosses the wire.
fn in_the_clear(config: impl Fn() -> SelectorConfig, test: impl Fn(&mut Rig)) {
    over(&[Transport::Plain], config, test);
}

fn over(transports: &[Transport], config: impl Fn() -> SelectorConfig, test: impl Fn(&mut Rig)) {
    for &transport in transports {
        for drive in [Drive::Waiting, Drive::Nested] {
            test(&mut Rig { transport, ..Rig::new(1, Conditions::PERFECT, drive, config()) });
        }
    }
}

impl Rig {
    fn new(seed: u64, conditions: Conditions, drive: Drive, config: SelectorConfig) -> Self {
        let sim = Sim::new(seed, conditions);
        sim.listen(ADDRESS);
        Self { selector: sim.selector(config), sim, drive, transport: Transport::Plain }
    }

    /// A connection that the selector made, and the peer's end of it.
    fn outbound(&mut self) -> (ConnectionId, HandPeer) {
        let id = self.selector.connect(ADDRESS, &*self.transport.builder(Role::Client)).unwrap();
        self.settle();
        (id, self.accept())
    }

    fn accept(&mut self) -> HandPeer {
        self.shake_hands(HandPeer::new(self.sim.accept(ADDRESS).unwrap(), self.transport, Role::Server))
    }

    /// A connection that the selector adopted, and the peer's end of it.
    fn inbound(&mut self) -> (ConnectionId, HandPeer) {
        self.inbound_with(&*self.transport.builder(Role::Server))
    }

    fn inbound_with(&mut self, builder: &dyn ChannelBuilder) -> (ConnectionId, HandPeer) {
        let peer = HandPeer::new(self.sim.connect(ADDRESS), self.transport, Role::Client);
        self.sim.sleep(Duration::ZERO);
        (
            self.selector.adopt_stream(self.sim.accept(ADDRESS).unwrap(), builder).unwrap(),
            self.shake_hands(peer),
        )
    }

    /// It takes no time, so that deadlines are the same over each transport.
    fn shake_hands(&mut self, mut peer: HandPeer) -> HandPeer {
        for _ in (0..6).filter(|_| self.transport != Transport::Plain) {
            peer.shakes_hands();
            self.sim.sleep(Duration::ZERO);
            self.selector.poll(Some(Duration::ZERO)).unwrap();
        }
        assert!(peer.shakes_hands());
        peer
    }

    fn poll_once(&mut self) -> Seen {
        let mut seen = Seen::default();
        self.sim.drive(self.drive, &mut self.selector, SECOND);
        seen.add(&mut self.selector);
        seen
    }

    /// Polls until the selector has slept to the end of `duration`. Work that it overslept is left undone.
    fn run_for(&mut self, duration: Duration) -> Seen {
        let (mut seen, end) = (Seen::default(), self.sim.now() + duration);
        for _ in 0..100_000 {
            self.sim.drive(self.drive, &mut self.selector, end - self.sim.now());
            seen.add(&mut self.selector);
            if self.sim.now() == end {
                return seen;
            }
        }
        panic!("the selector is spinning");
    }

    fn settle(&mut self) -> Seen {
        self.run_for(Duration::from_millis(1))
    }
}

fn frame(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes(), payload].concat()
}

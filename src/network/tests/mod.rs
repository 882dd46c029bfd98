//! The selector in the simulator. `tests/sockets/selector.rs` has what only real sockets can show.

mod framing;
mod lifecycle;
mod memory;
mod security;

use std::io::IoSlice;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::host::Stream;
use super::*;
use crate::common::Pollable;
use crate::testkit::sim::{Conditions, Drive, Sim};

const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9092);
const SECOND: Duration = Duration::from_secs(1);

/// A selector whose peers are bare streams that the test reads and writes by hand.
struct Rig {
    sim: Sim,
    drive: Drive,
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

fn both_ways(config: impl Fn() -> SelectorConfig, test: impl Fn(&mut Rig)) {
    for drive in [Drive::Waiting, Drive::Nested] {
        test(&mut Rig::new(1, Conditions::PERFECT, drive, config()));
    }
}

impl Rig {
    fn new(seed: u64, conditions: Conditions, drive: Drive, config: SelectorConfig) -> Self {
        let sim = Sim::new(seed, conditions);
        sim.listen(ADDRESS);
        Self { selector: sim.selector(config), sim, drive }
    }

    /// A connection that the selector made, and the peer's end of it.
    fn outbound(&mut self) -> (ConnectionId, Box<dyn Stream>) {
        let id = self.selector.connect(ADDRESS, &Plaintext).unwrap();
        self.settle();
        (id, self.sim.accept(ADDRESS).unwrap())
    }

    /// A connection that the selector adopted, and the peer's end of it.
    fn inbound(&mut self) -> (ConnectionId, Box<dyn Stream>) {
        self.inbound_with(&Plaintext)
    }

    fn inbound_with(&mut self, builder: &dyn ChannelBuilder) -> (ConnectionId, Box<dyn Stream>) {
        let peer = self.sim.connect(ADDRESS);
        self.sim.sleep(Duration::ZERO);
        (self.selector.adopt_stream(self.sim.accept(ADDRESS).unwrap(), builder).unwrap(), peer)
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

fn put(peer: &mut Box<dyn Stream>, bytes: &[u8]) {
    assert_eq!(peer.write(&[IoSlice::new(bytes)]).unwrap(), bytes.len());
}

fn arrived(peer: &mut Box<dyn Stream>) -> Vec<u8> {
    let mut buffer = vec![0; 1 << 20];
    let count = peer.read(&mut buffer).unwrap_or(0);
    buffer[..count].to_vec()
}

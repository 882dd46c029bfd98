//! The server in the simulator, with clients played by hand. `tests/sockets/server.rs` has the threaded runner.

mod accepting;
mod logins;
mod requests;
mod routing;

use std::io::{ErrorKind, IoSlice};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;

use super::*;
use crate::common::Pollable;
use crate::io::Stream;
use crate::protocol::{ApiKey, RequestHeader, Writer};
use crate::testkit::sim::{Conditions, Drive, Sim};

const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9092);
const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

struct Rig {
    sim: Sim,
    drive: Drive,
    server: Server,
}

fn both_ways(config: impl Fn() -> ServerConfig, test: impl Fn(&mut Rig)) {
    for drive in [Drive::Waiting, Drive::Nested] {
        let (sim, config) = (Sim::new(1, Conditions { window: 100_000, ..Conditions::PERFECT }), config());
        let mut server = Server::on_host(sim.host(), &config);
        let listener = server.bind("clients", ADDRESS).unwrap();
        server.add_listener(listener).unwrap();
        test(&mut Rig { sim, drive, server });
    }
}

fn processor(sim: &Sim, config: &ServerConfig) -> Processor {
    Processor::on_host(sim.host(), config)
}

/// Polls until `pollable` has slept to the end of `duration`, and gives the number of polls.
fn pass<P: Pollable>(
    sim: &Sim,
    drive: Drive,
    pollable: &mut P,
    duration: Duration,
    mut each: impl FnMut(&mut P),
) -> usize {
    let end = sim.now() + duration;
    let polls = (1..50_000).find(|_| {
        sim.drive(drive, pollable, end - sim.now());
        each(pollable);
        sim.now() == end
    });
    polls.expect("it spins")
}

impl Rig {
    /// Polls, and leaves the events uncollected.
    fn pass(&mut self, duration: Duration) -> usize {
        pass(&self.sim, self.drive, &mut self.server, duration, |_| {})
    }

    fn events_for(&mut self, duration: Duration) -> Vec<ServerEvent> {
        let mut events = Vec::from_iter(std::iter::from_fn(|| self.server.next_event()));
        pass(&self.sim, self.drive, &mut self.server, duration, |server| {
            events.extend(std::iter::from_fn(|| server.next_event()))
        });
        events
    }

    /// The requests of the next moment, by correlation id.
    fn requests(&mut self) -> (Vec<i32>, Vec<Responder>) {
        let requests = self.events_for(MS).into_iter().filter_map(|event| match event {
            ServerEvent::Request(request, responder) => Some((request.header.correlation_id, responder)),
            _ => None,
        });
        requests.unzip()
    }

    fn the_request(&mut self, correlation_id: i32) -> Responder {
        let (ids, mut responders) = self.requests();
        assert_eq!(ids, [correlation_id]);
        responders.remove(0)
    }

    fn serve(&mut self, mut handler: impl FnMut(IncomingRequest, Responder)) {
        pass(&self.sim, self.drive, &mut self.server, MS, |server| server.serve(&mut handler));
    }

    fn client(&mut self) -> Client {
        Client(self.sim.connect(ADDRESS))
    }

    fn open_after(&mut self, duration: Duration) -> usize {
        self.events_for(duration);
        self.server.metrics().connections
    }
}

struct Client(Box<dyn Stream>);

impl Client {
    fn put(&mut self, bytes: &[u8]) {
        assert_eq!(self.0.write(&[IoSlice::new(bytes)]).unwrap(), bytes.len());
    }

    fn request(&mut self, api: ApiKey, version: i16, correlation_id: i32, body: &Bytes) {
        let mut out = Writer::new();
        RequestHeader::new(api, version, correlation_id, None).encode(&mut out).unwrap();
        out.put_raw(body);
        let frame = out.into_bytes();
        self.put(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat());
    }

    /// Sends requests with no body and a header that is not flexible.
    fn ask(&mut self, correlation_ids: impl IntoIterator<Item = i32>) {
        correlation_ids.into_iter().for_each(|id| self.request(ApiKey::METADATA, 0, id, &Bytes::new()));
    }

    /// The whole responses that have arrived, as correlation id and the rest.
    fn responses(&mut self) -> Vec<(i32, Bytes)> {
        use bytes::Buf;
        let mut buffer = vec![0; 1 << 20];
        let count = self.0.read(&mut buffer).unwrap_or(0);
        let mut rest = Bytes::from(buffer).slice(..count);
        let next = || {
            let length = rest.try_get_u32().ok()? as usize;
            Some((rest.get_i32(), rest.split_to(length - 4)))
        };
        std::iter::from_fn(next).collect()
    }

    fn answered(&mut self) -> Vec<i32> {
        self.responses().into_iter().map(|(id, _)| id).collect()
    }

    fn is_closed(&mut self) -> bool {
        !matches!(self.0.read(&mut [0]), Err(error) if error.kind() == ErrorKind::WouldBlock)
    }
}

const NONE: [i32; 0] = [];

fn answer(responder: Responder) {
    responder.send_raw(&Bytes::new());
}

//! A 100-byte frame there and back over loopback, by a selector and by a bare mio loop.
//!
//! `round_trip` talks to an echo thread, so it waits for each answer as a client does. `one_thread` runs both
//! ends in turn and never sleeps, which takes the scheduler out of both sides and leaves our own code in relief.

mod support;

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};

use bytes::Bytes;
use criterion::Criterion;
use kloop::Pollable;
use kloop::network::{ConnectionId, KSelector, Plaintext, SelectorConfig};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use support::compare;

static PAYLOAD: [u8; 100] = [7; 100];
const IDLE_CONNECTIONS: usize = 10_000;
/// Tells a second copy of this program to hold the far ends of the idle connections, which halves the
/// descriptors that one process needs.
const CONNECT_TO: &str = "KLOOP_BENCH_CONNECT_TO";

fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

fn accept(listener: &TcpListener) -> TcpStream {
    let (stream, _) = listener.accept().unwrap();
    stream.set_nonblocking(true).unwrap();
    TcpStream::from_std(stream)
}

/// Where a thread echoes one connection's frames until it closes.
fn echo_thread() -> SocketAddr {
    let listener = listener();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let ((mut stream, _), mut frame) = (listener.accept().unwrap(), [0; 4 + PAYLOAD.len()]);
        stream.set_nodelay(true).unwrap();
        while stream.read_exact(&mut frame).is_ok() {
            stream.write_all(&frame).unwrap();
        }
    });
    address
}

struct BareEnd {
    poll: Poll,
    events: Events,
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl BareEnd {
    fn new(mut stream: TcpStream) -> Self {
        let poll = Poll::new().unwrap();
        stream.set_nodelay(true).unwrap();
        poll.registry().register(&mut stream, Token(0), Interest::READABLE).unwrap();
        Self { poll, events: Events::with_capacity(1024), stream, buffer: vec![7; 16 * 1024] }
    }

    fn send(&mut self) {
        self.stream.write_all(&self.buffer[..4 + PAYLOAD.len()]).unwrap();
    }

    /// Reads until `WouldBlock`, as mio requires.
    fn receive(&mut self) {
        let mut filled = 0;
        while filled < 4 + PAYLOAD.len() {
            self.poll.poll(&mut self.events, None).unwrap();
            loop {
                match self.stream.read(&mut self.buffer[filled..]) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    count => filled += count.unwrap(),
                }
            }
        }
    }
}

fn bare_round_trips() -> impl FnMut() {
    let mut client = BareEnd::new(TcpStream::connect(echo_thread()).unwrap());
    move || {
        client.send();
        client.receive();
    }
}

fn bare_on_one_thread() -> impl FnMut() {
    let listener = listener();
    let mut client = BareEnd::new(TcpStream::connect(listener.local_addr().unwrap()).unwrap());
    let mut server = BareEnd::new(accept(&listener));
    move || {
        client.send();
        server.receive();
        server.send();
        client.receive();
    }
}

struct SelectorEnd(KSelector, ConnectionId);

impl SelectorEnd {
    fn send(&mut self, payload: Bytes) {
        self.0.send(self.1, payload).unwrap();
        while self.0.is_sending(self.1) {
            self.0.poll(None).unwrap();
        }
    }

    fn receive(&mut self) -> Bytes {
        loop {
            self.0.poll(None).unwrap();
            if let Some(receive) = self.0.drain_receives().next() {
                return receive.payload;
            }
        }
    }
}

fn selector() -> KSelector {
    KSelector::new(SelectorConfig::new()).unwrap()
}

fn selector_round_trips() -> impl FnMut() {
    let mut selector = selector();
    let id = selector.connect(echo_thread(), &Plaintext).unwrap();
    let mut client = SelectorEnd(selector, id);
    move || {
        client.send(Bytes::from_static(&PAYLOAD));
        assert_eq!(client.receive().len(), PAYLOAD.len());
    }
}

fn selectors_on_one_thread(mut server: KSelector) -> impl FnMut() {
    let (listener, mut client) = (listener(), selector());
    let outbound = client.connect(listener.local_addr().unwrap(), &Plaintext).unwrap();
    let inbound = server.adopt(accept(&listener), &Plaintext).unwrap();
    let (mut client, mut server) = (SelectorEnd(client, outbound), SelectorEnd(server, inbound));
    move || {
        client.send(Bytes::from_static(&PAYLOAD));
        let request = server.receive();
        server.send(request);
        assert_eq!(client.receive().len(), PAYLOAD.len());
    }
}

/// A selector with the idle connections, and the process that holds their far ends until its input closes.
fn crowded_selector() -> (KSelector, Child) {
    let (listener, mut selector) = (listener(), selector());
    let mut command = Command::new(std::env::current_exe().unwrap());
    let holder = command
        .env(CONNECT_TO, listener.local_addr().unwrap().to_string())
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    for _ in 0..IDLE_CONNECTIONS {
        selector.adopt(accept(&listener), &Plaintext).unwrap();
    }
    (selector, holder)
}

fn main() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    if let Ok(address) = std::env::var(CONNECT_TO) {
        let _held =
            Vec::from_iter((0..IDLE_CONNECTIONS).map(|_| std::net::TcpStream::connect(&address).unwrap()));
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }

    let mut criterion = Criterion::default().configure_from_args();
    compare(&mut criterion, "selector/round_trip", 1, selector_round_trips(), bare_round_trips());
    compare(
        &mut criterion,
        "selector/one_thread",
        1,
        selectors_on_one_thread(selector()),
        bare_on_one_thread(),
    );
    // Here the floor is the same pair of selectors with no idle connection.
    let (crowded, mut holder) = crowded_selector();
    let (crowded, empty) = (selectors_on_one_thread(crowded), selectors_on_one_thread(selector()));
    compare(&mut criterion, "selector/10000_idle", 1, crowded, empty);
    holder.wait().unwrap();
    criterion.final_summary();
}

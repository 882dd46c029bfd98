//! The threaded runner.

use std::collections::BTreeSet;
use std::io::Read;
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use kloop::server::{Handler, IncomingRequest, Listener, Responder, ServerConfig, SocketServer};

use crate::mock;
use crate::support::PATIENCE;

fn listen(server: &mut SocketServer, name: &str) -> SocketAddr {
    let listener = Listener::from_std(name, std::net::TcpListener::bind("127.0.0.1:0").unwrap()).unwrap();
    let address = listener.local_addr();
    server.add_listener(listener).unwrap();
    address
}

fn start(config: ServerConfig, handler: impl Handler) -> (SocketServer, SocketAddr) {
    let mut server = SocketServer::start(&config, handler).unwrap();
    let address = listen(&mut server, "clients");
    (server, address)
}

/// Connects, and sends a request for each number.
fn ask(address: SocketAddr, numbers: impl IntoIterator<Item = u8>) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    numbers
        .into_iter()
        .for_each(|number| mock::write_frame(&mut stream, &[0, 3, 0, 0, 0, 0, 0, number, 0xff, 0xff]));
    stream
}

fn answered(stream: &mut TcpStream) -> Option<u8> {
    mock::read_frame(stream).map(|frame| frame[3])
}

fn is_closed(stream: &mut TcpStream) -> bool {
    stream
        .read(&mut [0])
        .map_or_else(|error| error.kind() == std::io::ErrorKind::ConnectionReset, |count| count == 0)
}

#[track_caller]
fn eventually(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "it never came to hold");
        thread::park_timeout(Duration::from_millis(2));
    }
}

/// A handler that says when it has a request, and answers each only when it is told to.
fn gated() -> (impl Handler, Receiver<i32>, Sender<()>) {
    let ((began, beginnings), (gate, permits)) = (mpsc::channel(), mpsc::channel());
    let permits = Mutex::new(permits);
    let handler = move |request: IncomingRequest, responder: Responder| {
        began.send(request.header.correlation_id).unwrap();
        permits.lock().unwrap().recv_timeout(PATIENCE).unwrap();
        responder.send_raw(&request.body);
    };
    (handler, beginnings, gate)
}

/// SRV-1, SRV-6, SRV-7
#[test]
fn listeners_share_the_handlers_and_responses_keep_their_order_despite_a_panic() {
    for max_in_progress in [1, 8] {
        let handler = |request: IncomingRequest, responder: Responder| {
            assert_ne!(request.header.correlation_id, 255, "a handler's own bug");
            responder.send_raw(&request.connection.listener.as_bytes().to_vec().into());
        };
        let (mut server, first) =
            start(ServerConfig::new().max_in_progress(max_in_progress).handler_threads(3), handler);
        assert!((0..4).all(|_| is_closed(&mut ask(first, [255]))));

        let listeners = [(first, "clients"), (listen(&mut server, "added"), "added")];
        let streams = Vec::from_iter(
            listeners.repeat(4).into_iter().map(|(address, name)| (ask(address, 0..200), name)),
        );
        for (mut stream, name) in streams {
            for number in 0..200 {
                assert_eq!(
                    mock::read_frame(&mut stream).unwrap(),
                    [&[0, 0, 0, number], name.as_bytes()].concat()
                );
            }
        }
        eventually(|| (server.metrics().requests, server.metrics().connections) == (4 + 8 * 200, 0));
        assert!(server.shutdown(PATIENCE));
    }
}

#[test]
fn the_pool_grows_and_shrinks_while_it_runs() {
    let (all_four, threads) = (Barrier::new(4), Arc::new(Mutex::new(BTreeSet::new())));
    let seen = Arc::clone(&threads);
    let (server, address) = start(
        ServerConfig::new().handler_threads(1),
        move |request: IncomingRequest, responder: Responder| {
            if request.header.correlation_id == 0 {
                all_four.wait();
            } else {
                seen.lock().unwrap().insert(format!("{:?}", thread::current().id()));
            }
            responder.send_raw(&request.body);
        },
    );
    let streams = [(); 4].map(|()| ask(address, [0]));
    server.resize_handlers(4).unwrap();
    assert_eq!(streams.map(|mut stream| answered(&mut stream)), [Some(0); 4]);

    server.resize_handlers(1).unwrap();
    for mut stream in [(); 4].map(|()| ask(address, 1..50)) {
        assert!((1..50).all(|number| answered(&mut stream) == Some(number)));
    }
    assert_eq!(threads.lock().unwrap().len(), 1);
}

#[test]
fn srv_10_a_full_queue_loses_nothing_and_the_idle_share_shows_the_jam() {
    let (handler, beginnings, gate) = gated();
    let config = ServerConfig::new().handler_threads(1).network_threads(1).max_queued_requests(2);
    let (server, address) = start(config, handler);
    let mut streams = Vec::from_iter((0..30).map(|number| ask(address, [number])));
    beginnings.recv_timeout(PATIENCE).unwrap();
    let jammed = server.metrics().handlers;
    eventually(|| server.metrics().request_queue_size >= 3);
    assert_eq!(server.metrics().handlers.since(jammed).idle_share(), 0.0);

    (0..30).for_each(|_| gate.send(()).unwrap());
    assert!(streams.iter_mut().zip(0..).all(|(stream, number)| answered(stream) == Some(number)));
    eventually(|| server.metrics().handlers.since(jammed).idle_share() > 0.0);
}

#[test]
fn srv_16_shutdown_closes_everything_and_lets_a_handler_finish() {
    let (handler, beginnings, gate) = gated();
    let (server, address) = start(ServerConfig::new().handler_threads(1), handler);
    let busy = ask(address, [1]);
    assert_eq!(beginnings.recv_timeout(PATIENCE), Ok(1));
    let (queued, idle) = (ask(address, [2]), ask(address, []));
    eventually(|| (server.metrics().connections, server.metrics().requests) == (3, 2));

    let stopping = thread::spawn(move || server.shutdown(PATIENCE));
    assert!([busy, queued, idle].iter_mut().all(is_closed) && !stopping.is_finished());
    gate.send(()).unwrap();
    assert!(stopping.join().unwrap());
    assert_eq!(beginnings.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

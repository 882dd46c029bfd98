use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use bytes::Bytes;
use kloop::Pollable;
use kloop::common::PollSet;
use kloop::network::{ChannelState, DisconnectCause, KSelector, MemoryPool, Plaintext, SelectorConfig};
use socket2::SockRef;

use crate::mock;
use crate::support::{PATIENCE, both_ways, closed_port};

fn selector() -> KSelector {
    KSelector::new(SelectorConfig::new()).unwrap()
}

fn echo(mut stream: TcpStream) {
    while let Some(frame) = mock::read_frame(&mut stream) {
        mock::write_frame(&mut stream, &frame);
    }
}

/// A peer, and our end of its connection.
fn accepted() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

#[test]
fn sel_1_a_socket_gets_its_options() {
    let config = SelectorConfig::new().send_buffer_size(Some(20_000)).receive_buffer_size(Some(30_000));
    let (_peer, ours) = accepted();
    let mut selector = KSelector::new(config).unwrap();
    selector.adopt(mio::net::TcpStream::from_std(ours.try_clone().unwrap()), &Plaintext).unwrap();
    let socket = SockRef::from(&ours);
    assert!(socket.tcp_nodelay().unwrap() && socket.keepalive().unwrap());
    // Linux doubles what it is given.
    assert!((20_000..=40_000).contains(&socket.send_buffer_size().unwrap()));
    assert!((30_000..=60_000).contains(&socket.recv_buffer_size().unwrap()));
    assert_eq!((&ours).read(&mut [0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
}

/// SEL-6, SEL-9
#[test]
fn frames_far_larger_than_the_socket_buffers_make_the_round_trip() {
    let small = || KSelector::new(SelectorConfig::new().send_buffer_size(Some(70_000))).unwrap();
    both_ways(small, |driver, selector| {
        let id = selector.connect(mock::spawn(echo), &Plaintext).unwrap();
        for size in [0, 1, 16_380, 16_381, 5_000_000] {
            let payload = Bytes::from_iter((0..size).map(|index| (index % 251) as u8));
            selector.send(id, vec![payload.slice(..size / 3), payload.slice(size / 3..)]).unwrap();
            driver.until(selector, |selector| (!selector.is_sending(id)).then_some(()));
            assert!(driver.until(selector, |selector| selector.drain_receives().next()).payload == payload);
        }
    });
}

#[test]
fn sel_12_a_refused_connection_was_never_connected() {
    both_ways(selector, |driver, selector| {
        let (_held, address) = closed_port();
        let id = selector.connect(address, &Plaintext).unwrap();
        let ending = driver.until(selector, |selector| selector.disconnected().first().cloned());
        assert_eq!((ending.id, ending.peer, ending.state), (id, address, ChannelState::NotConnected));
        assert!(
            matches!(ending.cause, DisconnectCause::Io(error) if error.kind() == io::ErrorKind::ConnectionRefused)
        );
    });
}

#[test]
fn sel_11_a_peer_that_closed_its_own_half_still_gets_its_response() {
    both_ways(selector, |driver, selector| {
        let (mut peer, ours) = accepted();
        mock::write_frame(&mut peer, b"request");
        peer.shutdown(std::net::Shutdown::Write).unwrap();
        let id = selector.adopt(mio::net::TcpStream::from_std(ours), &Plaintext).unwrap();
        driver.until(selector, |selector| selector.drain_receives().next());
        selector.mute(id);
        selector.send(id, Bytes::from("response")).unwrap();
        driver.until(selector, |selector| selector.completed_sends().first().copied());
        selector.unmute(id);
        driver.until(selector, |selector| selector.disconnected().first().cloned());
        assert_eq!(mock::read_frame(&mut peer).unwrap(), "response");
    });
}

#[test]
fn sel_14_memory_freed_on_another_thread_ends_the_wait() {
    let tiny = || KSelector::new(SelectorConfig::new().memory_pool(MemoryPool::new(1))).unwrap();
    both_ways(tiny, |driver, selector| {
        let (mut peer, ours) = accepted();
        selector.adopt(mio::net::TcpStream::from_std(ours), &Plaintext).unwrap();
        mock::write_frame(&mut peer, b"first");
        let first = driver.until(selector, |selector| selector.drain_receives().next());
        mock::write_frame(&mut peer, b"second");
        selector.poll(Some(Duration::ZERO)).unwrap();
        assert!(selector.completed_receives().is_empty());
        std::thread::spawn(move || drop(first));
        assert_eq!(driver.until(selector, |selector| selector.drain_receives().next()).payload, "second");
    });
}

#[test]
fn a_poll_set_runs_two_selectors_on_one_thread() {
    let (mut client, mut server, mut set) = (selector(), selector(), PollSet::new().unwrap());
    set.add(&client).and_then(|()| set.add(&server)).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let id = client.connect(listener.local_addr().unwrap(), &Plaintext).unwrap();
    server.adopt(mio::net::TcpStream::from_std(listener.accept().unwrap().0), &Plaintext).unwrap();
    client.send(id, Bytes::from(vec![7; 3_000_000])).unwrap();

    let started = Instant::now();
    while client.completed_receives().is_empty() {
        set.poll(&mut [&mut client, &mut server], Some(PATIENCE)).unwrap();
        if let Some(request) = server.completed_receives().first().cloned() {
            server.send(request.source, request.payload).unwrap();
        }
        assert!(started.elapsed() < PATIENCE, "it hangs");
    }
    assert_eq!(client.completed_receives()[0].payload.len(), 3_000_000);
}

/// A short read is taken to have drained the socket. The end of the stream that lies behind it causes no further event.
#[test]
fn an_end_that_arrives_with_the_last_frame_is_noticed() {
    both_ways(selector, |driver, selector| {
        let (mut peer, ours) = accepted();
        selector.adopt(mio::net::TcpStream::from_std(ours), &Plaintext).unwrap();
        for frame in ["first", "second"] {
            mock::write_frame(&mut peer, frame.as_bytes());
            assert_eq!(driver.until(selector, |selector| selector.drain_receives().next()).payload, frame);
        }
        mock::write_frame(&mut peer, b"last");
        drop(peer);
        assert_eq!(driver.until(selector, |selector| selector.drain_receives().next()).payload, "last");
        let ending = driver.until(selector, |selector| selector.disconnected().first().cloned());
        assert!(matches!(ending.cause, DisconnectCause::PeerClosed), "{ending:?}");
    });
}

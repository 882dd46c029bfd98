//! A bad peer costs its own connection, and the error says which address, what happened and why.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use kloop::client::{ClientRequest, ConsumerNetworkClient, Delivery};
use kloop::protocol::messages::FindCoordinatorRequest;

use crate::mock::{self, manual, node};
use crate::support::{PATIENCE, assert_says, both_ways, closed_port};

fn fails_alone(request_timeout: Duration, bad: SocketAddr, phrases: &[&str]) {
    let ask = || ClientRequest::new(FindCoordinatorRequest::default().key("fine")).timeout(PATIENCE);
    both_ways(
        || ConsumerNetworkClient::new(manual().request_timeout(request_timeout)).unwrap(),
        |driver, client| {
            let good = node(0, mock::spawn(mock::broker));
            // The short timeout that one test needs could hit the good peer's handshake on a busy machine.
            driver.until(client, |client| {
                client.try_connect(&good);
                client.network_client().is_ready(&good).then_some(())
            });
            let opened = client.metrics().nodes[&good.id()].connections_opened;

            let mut doomed = client.send(node(1, bad), ask());
            let error = driver.until(client, |_| doomed.take()).unwrap_err();
            assert_says(&error, phrases);
            assert_says(&error, &[&bad.to_string()]);
            assert_eq!(error.delivery(), Delivery::NotWritten);

            let mut answer = client.send(&good, ask());
            assert_eq!(driver.until(client, |_| answer.take()).unwrap().host, "fine");
            assert_eq!(client.metrics().nodes[&good.id()].connections_opened, opened);
        },
    );
}

fn answering(reply: &'static [u8]) -> SocketAddr {
    mock::spawn(move |mut stream| {
        mock::read_frame(&mut stream);
        stream.write_all(reply).unwrap();
    })
}

/// SEL-7, NET-4
#[test]
fn a_peer_that_answers_wrongly() {
    for (reply, phrases) in [
        (&b"HTTP/1.1 400 Bad Request\r\n\r\n"[..], &["speaks HTTP", "check the port"][..]),
        (b"\x15\x03\x03\x00\x02\x02\x50", &["speaks TLS", "security protocol"]),
        (b"\x7f\xff\xff\xff", &["claims 2147483647 bytes", "104857600"]),
        (b"\x80\0\0\0", &["claims -2147483648 bytes", "does not seem to speak Kafka"]),
        (b"\0\0\0\x20cut", &["7 bytes into a frame", "may not be a Kafka broker"]),
        (b"\0\0\0\x04\0\0\x30\x39", &["correlation id 12345 in place of", "may not be a Kafka broker"]),
        (b"", &["closed the connection", "may need TLS"]),
    ] {
        fails_alone(PATIENCE, answering(reply), phrases);
    }
}

#[test]
fn a_silent_peer() {
    let silent = mock::spawn(|mut stream: TcpStream| drop(stream.read_to_end(&mut Vec::new())));
    fails_alone(
        Duration::from_millis(200),
        silent,
        &["no answer to ApiVersions after 200ms", "may not be a Kafka broker"],
    );
}

#[test]
fn a_closed_port() {
    let (_held, address) = closed_port();
    fails_alone(PATIENCE, address, &["refused", "no broker is listening"]);
}

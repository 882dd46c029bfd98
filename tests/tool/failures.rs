//! Bad input, and clusters that cannot be used.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use kloop::protocol::{ApiKey, ErrorCode};
use kloop::security::{Credentials, PlainServer, ServerSecurity};
use kloop::testkit::{ClusterConfig, Effect, Fault};
use socket2::{Domain, Socket, Type};

use crate::Rig;
use crate::tool::{Outcome, kloop};

/// They run together, since each may take its whole patience.
fn assert_every_command_fails(servers: &str, flags: &str, phrases: &[&str]) {
    std::thread::scope(|scope| {
        for command in
            ["produce t", "consume t", "consume t -g g", "metadata", "topics list", "groups describe g"]
        {
            scope.spawn(move || {
                let outcome = Outcome::of(&mut kloop(servers, &format!("{flags} {command}")), b"a\n");
                outcome.assert_fails_in_one_line(phrases);
                assert!(!outcome.told.contains("hunter2"), "{outcome:?}");
            });
        }
    });
}

/// Nobody listens there, nor can while the socket is held.
fn closed_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

#[test]
fn a_closed_port_ends_in_one_line() {
    let (_closed, address) = closed_port();
    let address = address.to_string();
    assert_every_command_fails(&address, "-X client.id=a", &[&address, "no broker is listening"]);
}

#[test]
fn a_port_that_never_answers_ends_in_one_line() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    assert_every_command_fails(&address, "-X client.id=a", &[&address]);
}

/// The relay changes the broker's port in its answers, as a wrong `advertised.listeners` would.
#[test]
fn a_cluster_that_names_brokers_out_of_reach_ends_in_one_line() {
    let (rig, (_closed, wrong)) = (Rig::new(), closed_port());
    let right: SocketAddr = rig.0.bootstrap_servers().parse().unwrap();
    let named =
        |at: SocketAddr| [at.ip().to_string().as_bytes(), &i32::from(at.port()).to_be_bytes()].concat();
    let (from, to) = (named(right), named(wrong));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut broker, from, to) = (TcpStream::connect(right).unwrap(), from.clone(), to.clone());
            let (mut requests, mut onward) = (client.try_clone().unwrap(), broker.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut requests, &mut onward));
            std::thread::spawn(move || -> std::io::Result<()> {
                loop {
                    let mut size = [0; 4];
                    broker.read_exact(&mut size)?;
                    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
                    broker.read_exact(&mut frame)?;
                    if let Some(at) = frame.windows(from.len()).position(|bytes| bytes == from) {
                        frame[at..][..to.len()].copy_from_slice(&to);
                    }
                    client.write_all(&[&size[..], &frame].concat())?;
                }
            });
        }
    });
    std::thread::scope(|scope| {
        for command in ["produce t", "consume t", "consume t -g g"] {
            let mut command = kloop(&address, command);
            scope.spawn(move || {
                Outcome::of(&mut command, b"a\n").assert_fails_in_one_line(&[&wrong.to_string()])
            });
        }
    });
}

#[test]
fn a_wrong_password_ends_in_one_line() {
    let security = ServerSecurity::new().sasl(PlainServer::with_users([Credentials::new("alice", "right")]));
    let rig = Rig::with(ClusterConfig::new().security(security));
    let login = "--defaults librdkafka -X security.protocol=sasl_plaintext -X sasl.mechanism=plain -X sasl.username=alice -X sasl.password";
    assert_every_command_fails(rig.0.bootstrap_servers(), &format!("{login}=hunter2"), &["uthentication"]);
    assert_eq!(rig.output(&format!("{login}=right topics list")), "t\n");
}

#[test]
fn what_is_missing_or_misspelt_is_named() {
    let rig = Rig::new();
    for (arguments, phrase) in [
        ("consume t missing", "topic \"missing\""),
        ("consume t -p 1", "no partition 1"),
        ("produce t -p 1", "no partition 1"),
        ("produce bad/name", "bad/name"),
        ("topics create t", "TOPIC_ALREADY_EXISTS"),
        ("groups describe missing", "group \"missing\""),
        ("-X acks=0 produce t", "no record is acknowledged"),
        ("-X linger.mz=1 metadata", "did you mean linger.ms?"),
        ("-X linger.ms metadata", "KEY=VALUE"),
        ("-F missing.properties metadata", "missing.properties"),
    ] {
        rig.run(arguments, "a\n").assert_fails_in_one_line(&[phrase]);
    }
}

#[test]
fn a_bad_line_is_named_by_its_number_and_the_rest_are_sent() {
    let rig = Rig::new();
    let lines = [
        (r#"{"value":"first"}"#, ""),
        (r#"{"value":"#, "it is not JSON"),
        (r#"{"key":"k"}"#, "it has no \"value\""),
        (r#"{"value":7}"#, "its value is not a string"),
        (r#"{"value":{"base64":"*"}}"#, "its value is not valid base64"),
        (r#"{"value":"v","header":[]}"#, "it has the unknown field \"header\""),
        (r#"{"value":"v","headers":{"a":"b"}}"#, "its headers are not a list"),
        (&format!(r#"{{"value":"{}"}}"#, "a".repeat(2 << 20)), "a record of"),
        (r#"{"value":"last"}"#, ""),
    ];
    let outcome = rig.run("produce t --json", lines.map(|(line, _)| line).join("\n"));
    for ((_, cause), number) in lines.iter().zip(1..) {
        assert_eq!(
            outcome.told.contains(&format!("line {number}: {cause}")),
            !cause.is_empty(),
            "{}",
            outcome.told
        );
    }
    assert!(
        outcome.code == Some(1) && outcome.told.contains("7 of 9 records were not acknowledged"),
        "{outcome:?}"
    );
    assert_eq!(rig.output("consume t -e"), "first\nlast\n");
}

#[test]
fn a_line_without_end_is_passed_over() {
    let rig = Rig::new();
    let outcome = rig.run("produce t", [&vec![b'a'; 65 << 20][..], b"\nnext\n"].concat());
    assert!(outcome.code == Some(1) && outcome.told.contains("line 1: it is over 64 MiB"), "{outcome:?}");
    assert_eq!(rig.output("consume t -e"), "next\n");
}

#[test]
fn records_that_the_broker_refuses_are_counted_with_the_cause() {
    let rig = Rig::new();
    let refusal =
        Fault::new(ApiKey::PRODUCE, Effect::Error(ErrorCode::TOPIC_AUTHORIZATION_FAILED)).times(usize::MAX);
    rig.0.with(move |cluster| cluster.inject(refusal));
    let outcome = rig.run("produce t", "a\nb\nc\n");
    let last = outcome.told.lines().last().unwrap();
    assert!(
        outcome.code == Some(1) && last.contains("3 of 3") && last.contains("TOPIC_AUTHORIZATION_FAILED"),
        "{outcome:?}"
    );
}

//! The dialer, with the embedded cluster behind tunnels and a proxy.

#[path = "../support/certificates.rs"]
#[allow(dead_code)]
mod certificates;
#[path = "../support/tunnels.rs"]
mod tunnels;

use std::io::Write;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kloop::client::{ClientConfig, ConsumerNetworkClient, Lookup};
use kloop::io::{Address, Dialer, Host, MioHost};
use kloop::producer::{Producer, Record};
use kloop::security::{ServerSecurity, TlsLibrary, TlsServerConfig};
use kloop::testkit::{ClusterConfig, ClusterThread, EmbeddedCluster};

use self::certificates::Authority;
use crate::support::{Driver, PATIENCE, assert_says, closed_port};

fn cluster(security: ServerSecurity) -> (ClusterThread, u16) {
    let cluster = EmbeddedCluster::new(ClusterConfig::new().security(security)).unwrap().spawn().unwrap();
    let port = cluster.bootstrap_servers().rsplit_once(':').unwrap().1.parse().unwrap();
    (cluster, port)
}

/// No name may be looked up on our side.
fn dialing(bootstrap: &str, dialer: Dialer) -> ClientConfig {
    ClientConfig::new(bootstrap)
        .dialer(dialer)
        .resolver(|lookup: Lookup| panic!("{} was looked up", lookup.host()))
}

fn assert_writes(config: &ClientConfig) {
    let hosts: [Box<dyn Host>; _] = [
        MioHost::new().unwrap().into(),
        #[cfg(all(target_os = "linux", feature = "io-uring"))]
        kloop::io::Ring::new().unwrap().host().into(),
    ];
    for host in hosts {
        let mut producer = Producer::on_host(host, config.clone().into()).unwrap();
        producer.send_and_wait(Record::new("t").value(&[7; 500_000]), PATIENCE).unwrap();
    }
}

fn first_failure(config: ClientConfig) -> String {
    let mut client = ConsumerNetworkClient::new(config).unwrap();
    let node = client.least_loaded_node().unwrap();
    Driver::Waiting.until(&mut client, |client| {
        client.network_client().connection_failed(&node).map(ToString::to_string)
    })
}

#[test]
fn both_the_bootstrap_server_and_the_advertised_broker_are_reached_by_their_tunnels() {
    let (_cluster, port) = cluster(ServerSecurity::new());
    let path = std::env::temp_dir().join(format!("kloop-dialer-{}.sock", std::process::id()));
    let listener = UnixListener::bind(&path).unwrap();
    let by_unix = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&by_unix);
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            count.fetch_add(1, Ordering::SeqCst);
            tunnels::join(stream.unwrap(), port);
        }
    });
    let dialer = Dialer::new()
        .connect_to(
            Address::tcp("Kafka.Invalid", 1),
            tunnels::serve(move |stream| tunnels::join(stream, port)).into(),
        )
        .connect_to(Address::tcp("127.0.0.1", port), Address::unix(&path));
    assert_writes(&dialing("kafka.invalid:1", dialer.clone()));
    assert!(by_unix.load(Ordering::SeqCst) > 0);

    std::fs::remove_file(&path).unwrap();
    let error = first_failure(dialing(&format!("127.0.0.1:{port}"), dialer));
    assert_says(&error, &["by way of the Unix socket", "kloop-dialer", "No such file"]);
}

#[test]
fn tls_checks_the_advertised_name_and_not_the_tunnels() {
    let authority = Authority::new("root");
    let identity = authority.issue("broker", &["kafka.invalid", "127.0.0.1"], 3000).identity();
    let (_cluster, port) =
        cluster(ServerSecurity::new().tls(TlsServerConfig::new(identity).build().unwrap()));
    let tunnel = Dialer::new().map(move |_, _| Some(Address::tcp("127.0.0.1", port)));
    let proxy = Dialer::new().socks5(tunnels::socks5(None, 0).0.into());
    let libraries = [
        TlsLibrary::Rustls,
        #[cfg(feature = "openssl")]
        TlsLibrary::OpenSsl,
    ];
    for (dialer, library) in [tunnel, proxy].iter().flat_map(|dialer| libraries.map(|it| (dialer, it))) {
        let tls = || authority.client().library(library).build().unwrap();
        let config = |host| dialing(&format!("{host}:{port}"), dialer.clone()).tls(tls());
        assert_writes(&config("kafka.invalid"));
        assert_says(
            &first_failure(config("other.invalid")),
            &["authentication failed", "other.invalid", "by way of"],
        );
    }
}

#[test]
fn a_proxy_gets_the_login_and_the_names_as_they_are() {
    let (_cluster, port) = cluster(ServerSecurity::new());
    let (proxy, asked) = tunnels::socks5(Some(("alice", "hunter2")), 0);
    let dialer = Dialer::new().socks5(proxy.into()).socks5_login("alice", "hunter2");
    assert!(!format!("{dialer:?}").contains("hunter2"));
    assert_writes(&dialing(&format!("kafka.invalid:{port}"), dialer));
    assert_eq!(asked.lock().unwrap()[..2], ["kafka.invalid", "127.0.0.1"]);
}

#[test]
fn each_failure_of_a_proxy_names_the_proxy_and_the_cause() {
    let (_held, closed) = closed_port();
    let guarded = tunnels::socks5(Some(("alice", "hunter2")), 0).0;
    let mut kept = Vec::new();
    let http = tunnels::serve(move |mut stream| {
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        kept.push(stream);
    });
    for (proxy, login, cause) in [
        (closed, None, "no proxy is listening there"),
        (http, None, "does not speak SOCKS5"),
        (tunnels::serve(drop), None, "may not speak SOCKS5"),
        (guarded, None, "requires a login"),
        (guarded, Some("guess"), "refused the user name or the password"),
        (tunnels::socks5(None, 4).0, None, "cannot find or reach the broker's host"),
    ] {
        let dialer = Dialer::new().socks5(proxy.into());
        let dialer =
            login.into_iter().fold(dialer, |dialer, password| dialer.socks5_login("alice", password));
        let error = first_failure(dialing("kafka.invalid:1", dialer));
        assert_says(&error, &["kafka.invalid:1", &format!("the SOCKS5 proxy at {proxy}"), cause]);
        assert!(!error.contains("guess") && !error.contains("security protocol"), "{error}");
    }
    let too_long = Dialer::new().socks5(closed.into()).socks5_login("alice", "x".repeat(256));
    assert_says(&ConsumerNetworkClient::new(dialing("a:1", too_long)).unwrap_err(), &["socks5_login"]);
}

#[test]
fn a_socket_is_configured_before_it_connects() {
    let (cluster, _) = cluster(ServerSecurity::new());
    let unconnected = |socket: &std::net::TcpStream| {
        assert!(socket.peer_addr().is_err() && socket.nodelay()?);
        socket.set_ttl(9)
    };
    assert_writes(&dialing(cluster.bootstrap_servers(), Dialer::new().configure_socket(unconnected)));
    let refusing = Dialer::new().configure_socket(|_| Err(std::io::Error::other("no such interface")));
    assert_says(&first_failure(dialing(cluster.bootstrap_servers(), refusing)), &["no such interface"]);
}

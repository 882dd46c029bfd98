//! The proxy in front of the embedded cluster, where a leader moves exactly when the test says, and of real Kafka.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use kloop::Pollable;
use kloop::admin::{Admin, AdminConfig, NewTopic};
use kloop::client::{ClientConfig, ConsumerNetworkClient};
use kloop::common::{NodeId, Waker};
use kloop::producer::{Producer, ProducerConfig, Record};
use kloop::protocol::messages::*;
use kloop::protocol::{ApiKey, ErrorCode, Request, RequestHeader, Writer};
use kloop::proxy::{Filter, Proxy, ProxyConfig, Verdict};
use kloop::security::{Credentials, Scram, ScramHash, ScramServer, ServerSecurity};
use kloop::testkit::{ClusterConfig, ClusterThread, Effect, EmbeddedCluster, Fault};

use crate::admin::{admin_at, eventually};
use crate::cluster::{Kafka, Topic, one_record, run, setting, unique};
use crate::example::example;
use crate::running::Running;
use crate::support::{Driver, PATIENCE};

pub(crate) struct ProxyThread {
    pub(crate) address: String,
    is_over: Arc<AtomicBool>,
    waker: Waker,
    thread: Option<JoinHandle<()>>,
}

impl ProxyThread {
    pub(crate) fn before(servers: &str, filter: Filter) -> Self {
        Self::with(config_for(ClientConfig::new(servers)), filter)
    }

    fn with(config: ProxyConfig, filter: Filter) -> Self {
        let mut proxy = Proxy::new(config, filter).unwrap();
        let (address, waker, is_over) =
            (proxy.local_addr().to_string(), proxy.waker(), Arc::new(AtomicBool::new(false)));
        let is_told = Arc::clone(&is_over);
        let thread = std::thread::spawn(move || {
            while !is_told.load(Ordering::Relaxed) {
                proxy.poll(None).unwrap();
            }
        });
        Self { address, is_over, waker, thread: Some(thread) }
    }
}

impl Drop for ProxyThread {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        self.waker.wake();
        assert!(self.thread.take().unwrap().join().is_ok() || std::thread::panicking());
    }
}

fn config_for(upstream: ClientConfig) -> ProxyConfig {
    ProxyConfig::new("127.0.0.1:0".parse().unwrap(), upstream)
}

fn one_broker(config: ClusterConfig) -> (ClusterThread, Topic) {
    let mut cluster = EmbeddedCluster::new(config).unwrap();
    cluster.create_topic("t", 1).unwrap();
    (cluster.spawn().unwrap(), Topic { name: "t".to_owned(), id: Default::default() })
}

fn frame<R: Request>(request: &R, version: i16, correlation_id: i32) -> Vec<u8> {
    let mut out = Writer::new();
    RequestHeader::new(R::KEY, version, correlation_id, None).encode(&mut out).unwrap();
    request.encode(version, &mut out).unwrap();
    let body = out.into_bytes();
    [&(body.len() as i32).to_be_bytes()[..], &body].concat()
}

/// The correlation ids of the responses, until the connection closes.
fn ids_until_closed(socket: &mut TcpStream) -> Vec<i32> {
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut all = Vec::new();
    socket.read_to_end(&mut all).unwrap();
    let (mut rest, mut ids) = (&all[..], Vec::new());
    while let Some((size, frame)) = rest.split_first_chunk() {
        ids.push(i32::from_be_bytes(*frame.first_chunk().unwrap()));
        rest = &frame[i32::from_be_bytes(*size) as usize..];
    }
    ids
}

fn await_end(cluster: &ClusterThread, end: i64) {
    use kloop::admin::{IsolationLevel, OffsetQuery, TopicPartition};
    eventually(&mut admin_at(cluster.bootstrap_servers()), |admin| {
        let query = (TopicPartition::new("t", 0), OffsetQuery::End);
        let found =
            admin.list_offsets([query], IsolationLevel::ReadUncommitted).wait(PATIENCE).all().unwrap();
        found.into_values().flatten().find(|found| found.offset == end)
    });
}

#[test]
fn every_address_is_the_proxys_and_a_lost_broker_is_passed_on() {
    let cluster = EmbeddedCluster::new(ClusterConfig::new().nodes(3)).unwrap().spawn().unwrap();
    // Clients then ask in a version that the brokers lack, and the proxy must refuse as they would.
    cluster.with(|cluster| cluster.cap_version(ApiKey::API_VERSIONS, 3));
    let proxy = ProxyThread::before(cluster.bootstrap_servers(), Filter::new());
    let mut client = ConsumerNetworkClient::new(ClientConfig::new(&proxy.address)).unwrap();
    let mut kafka = Kafka { driver: &mut Driver::Waiting, client: &mut client };
    let topic = kafka.create_topic("proxied", 1);
    let (old_leader, nodes) = (kafka.leader(&topic, 0), kafka.client.metadata().cluster().nodes().to_vec());
    let real = Vec::from_iter(cluster.bootstrap_servers().split(','));
    assert!(nodes.iter().all(|node| !real.contains(&&*format!("{}:{}", node.host(), node.port()))));

    let ports = Vec::from_iter(nodes.iter().map(|node| i32::from(node.port())));
    let described = kafka.call(&old_leader, DescribeClusterRequest::default()).unwrap();
    assert!(described.brokers.iter().map(|broker| broker.port).eq(ports.clone()));
    for request in [
        FindCoordinatorRequest::default().key("g"),
        FindCoordinatorRequest::default().coordinator_keys(vec!["g".to_owned()]),
    ] {
        let found = kafka.call(&old_leader, request).unwrap();
        assert!(
            ports.contains(&found.coordinators.first().map_or(found.port, |coordinator| coordinator.port))
        );
    }

    let name = topic.name.clone();
    cluster.with(move |cluster| cluster.move_leader(&name, 0, NodeId(2))).unwrap();
    let from_produce = kafka.call(&old_leader, topic.produce(0, one_record(b"a"))).unwrap().node_endpoints;
    let from_fetch = kafka.call(&old_leader, topic.fetch(0, 0)).unwrap().node_endpoints;
    assert_eq!([from_produce[0].port, from_fetch[0].port], [i32::from(nodes[2].port()); 2]);

    kafka.call(&old_leader, topic.produce(0, one_record(b"a")).acks(0)).unwrap();
    kafka.driver.until(kafka.client, |client| {
        client.network_client().api_versions(&old_leader).is_none().then_some(())
    });

    let (mut newcomer, mut answer) = (std::net::TcpStream::connect(&proxy.address).unwrap(), [0; 20]);
    newcomer.write_all(&[0, 0, 0, 11, 0, 18, 0, 99, 0, 0, 0, 7, 0xff, 0xff, 0]).unwrap();
    newcomer.read_exact(&mut answer).unwrap();
    assert_eq!(answer[7..], [7, 0, 35, 0, 0, 0, 1, 0, 18, 0, 0, 0, 3]);
}

#[test]
fn answers_keep_their_order_and_nothing_passes_after_a_refusal() {
    let (cluster, topic) = one_broker(ClusterConfig::new());
    cluster.with(|cluster| {
        cluster.inject(Fault::new(ApiKey::METADATA, Effect::Delay(Duration::from_millis(200))))
    });
    let filter = Filter::new()
        .on_request(|_, _: &mut HeartbeatRequest| {
            Verdict::Answer(HeartbeatResponse::default().error_code(ErrorCode::UNKNOWN_MEMBER_ID))
        })
        .on_request(|_, _: &mut DeleteGroupsRequest| Verdict::Refuse);
    let proxy = ProxyThread::before(cluster.bootstrap_servers(), filter);
    let write = topic.produce(0, one_record(b"a"));
    let requests = [
        frame(&MetadataRequest::default(), 4, 1),
        frame(&HeartbeatRequest::default(), 0, 2),
        frame(&write, 7, 3),
        frame(&DeleteGroupsRequest::default(), 0, 4),
        frame(&write, 7, 5),
    ];
    let mut socket = TcpStream::connect(&proxy.address).unwrap();
    socket.write_all(&requests.concat()).unwrap();
    assert_eq!(ids_until_closed(&mut socket), [1, 2, 3]);
    let mut producer = Producer::new(ProducerConfig::new(&proxy.address)).unwrap();
    assert_eq!(producer.send_and_wait(Record::new("t"), PATIENCE).unwrap().offset, Some(1));
}

#[test]
fn a_client_that_goes_at_once_loses_no_write_that_wants_no_response() {
    let (cluster, topic) = one_broker(ClusterConfig::new());
    let proxy = ProxyThread::before(cluster.bootstrap_servers(), Filter::new());
    let write = frame(&topic.produce(0, one_record(b"a")).acks(0), 7, 0);
    let mut end = 0;
    for count in [1, 3, 5, 6, 7, 23, 1000] {
        TcpStream::connect(&proxy.address).unwrap().write_all(&write.repeat(count)).unwrap();
        end += count as i64;
        await_end(&cluster, end);
    }
}

#[test]
fn a_client_that_reads_nothing_is_read_no_more_and_holds_up_nobody() {
    let (cluster, topic) = one_broker(ClusterConfig::new());
    let fetches = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&fetches);
    let filter = Filter::new().on_request(move |_, _: &mut FetchRequest| {
        counted.fetch_add(1, Ordering::Relaxed);
        Verdict::Pass
    });
    let proxy = ProxyThread::before(cluster.bootstrap_servers(), filter);
    let mut producer = Producer::new(ProducerConfig::new(&proxy.address)).unwrap();
    producer.send_and_wait(Record::new("t").value(&vec![0; 1_000_000]), PATIENCE).unwrap();
    let mut socket = TcpStream::connect(&proxy.address).unwrap();
    socket.write_all(&frame(&topic.fetch(0, 0), 11, 0).repeat(200)).unwrap();
    for _ in 0..200 {
        producer.send_and_wait(Record::new("t").value(&vec![0; 100_000]), PATIENCE).unwrap();
    }
    // The sockets' buffers take some of the responses.
    assert!((5..50).contains(&fetches.load(Ordering::Relaxed)), "{fetches:?}");
}

fn login(servers: &str, user: &str, password: &str) -> ClientConfig {
    ClientConfig::new(servers).sasl(Scram::sha_256(Credentials::new(user, password)))
}

fn requiring(user: &str) -> ServerSecurity {
    ServerSecurity::new()
        .sasl(ScramServer::with_users(ScramHash::Sha256, [Credentials::new(user, "right")]).unwrap())
}

#[test]
fn a_login_passes_through_or_ends_at_the_proxy() {
    let (cluster, _) = one_broker(ClusterConfig::new().security(requiring("inner")));
    let passing = ProxyThread::before(cluster.bootstrap_servers(), Filter::new());
    let filter = Filter::new().on_request(|origin, _: &mut ProduceRequest| {
        assert_eq!(origin.connection.principal.as_deref(), Some("outer"));
        Verdict::Pass
    });
    let ending = ProxyThread::with(
        config_for(login(cluster.bootstrap_servers(), "inner", "right")).security(requiring("outer")),
        filter,
    );
    for (proxy, user) in [(passing, "inner"), (ending, "outer")] {
        let mut producer = Producer::new(ProducerConfig::from(login(&proxy.address, user, "right"))).unwrap();
        producer.send_and_wait(Record::new("t"), PATIENCE).unwrap();
        let mut intruder = Admin::new(AdminConfig::from(login(&proxy.address, user, "wrong"))).unwrap();
        assert!(intruder.list_topics().wait(PATIENCE).unwrap_err().is_authentication());
    }
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_login_and_its_renewals_pass_through_to_real_kafka() {
    let servers = format!("127.0.0.1:{}", setting("KAFKA_PORT").parse::<u16>().unwrap() + 2);
    let handshakes = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&handshakes);
    let filter = Filter::new()
        .on_response(move |_, _: &mut SaslHandshakeResponse| _ = counted.fetch_add(1, Ordering::Relaxed));
    let proxy = ProxyThread::before(&servers, filter);
    let mut admin = Admin::new(AdminConfig::from(login(&proxy.address, "alice", "alice-secret"))).unwrap();
    eventually(&mut admin, |admin| {
        admin.describe_cluster().wait(PATIENCE).unwrap();
        (handshakes.load(Ordering::Relaxed) as u64 > admin.metrics().total.connections_opened).then_some(())
    });
    assert_eq!(admin.metrics().total.connections_closed, 0);
}

#[test]
#[ignore = "needs real Kafka and kcat: run scripts/test"]
fn the_example_keeps_each_tenant_to_its_own_topics() {
    let mut command = example("proxy");
    let proxy =
        Running::of(command.args(["127.0.0.1:0", &setting("KAFKA_BOOTSTRAP")]).env("TENANTS", "ann:a,bob:b"));
    let name = unique("orders");
    let kcat = |options: String, input: &str| {
        run(std::process::Command::new("kcat").args(options.split(' ')), input)
    };
    for (user, password) in [("ann", "a"), ("bob", "b")] {
        let mut admin = Admin::new(AdminConfig::from(login(&proxy.address, user, password))).unwrap();
        admin.create_topics([NewTopic::new(&name).partitions(1)]).wait(PATIENCE).all().unwrap();
        eventually(&mut admin, |admin| {
            admin.list_topics().wait(PATIENCE).unwrap().into_keys().eq([name.clone()]).then_some(())
        });
        assert!(admin.list_groups().wait(PATIENCE).unwrap_err().is_unsupported());

        let tenant = format!(
            "-q -b {} -X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=SCRAM-SHA-256 -X sasl.username={user} -X sasl.password={password}",
            proxy.address
        );
        kcat(format!("{tenant} -P -t {name}"), user);
        assert_eq!(
            kcat(format!("{tenant} -X auto.offset.reset=earliest -c 1 -G {name} {name}"), "").trim(),
            user
        );
        assert_eq!(
            kcat(format!("-q -b {} -C -e -t {user}.{name}", setting("KAFKA_BOOTSTRAP")), "").trim(),
            user
        );
        let groups =
            admin_at(&setting("KAFKA_BOOTSTRAP")).list_groups().wait(PATIENCE).unwrap().all().unwrap();
        assert!(groups.contains_key(&format!("{user}.{name}")) && !groups.contains_key(&name));
    }
}

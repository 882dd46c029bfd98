//! The service on an embedded cluster that requires TLS and SASL.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::client::ClientConfig;
use kloop::common::{BoxError, TopicPartition};
use kloop::consumer::{Consumer, ConsumerConfig, Event, OffsetReset};
use kloop::producer::{self, Producer, Record};
use kloop::protocol::{ApiKey, ErrorCode};
use kloop::security::{
    Credentials, Pem, ScramHash, ScramServer, ServerSecurity, TlsIdentity, TlsServerConfig,
};
use kloop::testkit::{ClusterConfig, ClusterThread, Effect, EmbeddedCluster, Fault};

use crate::service::{Service, Stopper, client_config};

const GROUP: &str = "shouters";
const INPUT: &str = "words";
const OUTPUT: &str = "shouts";
const PARTITIONS: i32 = 3;
const PATIENCE: Duration = Duration::from_secs(60);

type Result<T = ()> = std::result::Result<T, BoxError>;

#[test]
fn every_input_has_its_result_though_a_broker_fails() -> Result {
    let (cluster, client) = start_cluster()?;
    let (stopper, outcome) = start_service(&client)?;
    write_input(&client, 0..300)?;
    read_output(&client, 300)?;

    // With three brokers and three partitions, the coordinator also leads some input and some output.
    let coordinator = cluster.with(|cluster| cluster.coordinator(GROUP)).ok_or("no coordinator")?;
    write_input(&client, 300..600)?;
    cluster.with(move |cluster| cluster.stop_node(coordinator))?;
    write_input(&client, 600..900)?;

    let expected: BTreeMap<_, _> = (0..900).map(|n| (n.to_string(), format!("WORD {n}"))).collect();
    assert_eq!(read_output(&client, expected.len())?, expected);
    stopper.stop();
    outcome.recv_timeout(PATIENCE)??;
    assert_eq!(committed_records(&cluster), 900);
    Ok(())
}

#[test]
fn input_whose_result_is_refused_is_not_committed() -> Result {
    let (cluster, client) = start_cluster()?;
    write_input(&client, 0..30)?;
    let refusal = Fault::new(ApiKey::PRODUCE, Effect::Error(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    cluster.with(|cluster| cluster.inject(refusal.times(usize::MAX)));

    let (_stopper, outcome) = start_service(&client)?;
    let error = outcome.recv_timeout(PATIENCE)?.expect_err("no result can be written");
    assert!(error.is::<producer::Failed>(), "{error}");
    assert_eq!(committed_records(&cluster), 0);
    Ok(())
}

/// Three brokers with both topics, and the settings that reach them.
fn start_cluster() -> Result<(ClusterThread, ClientConfig)> {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
    let certificate = || Pem::text(issued.cert.pem());
    let user = || Credentials::new("alice", "secret");
    let identity = TlsIdentity::new(certificate(), Pem::text(issued.signing_key.serialize_pem()));
    let security = ServerSecurity::new()
        .tls(TlsServerConfig::new(identity).build()?)
        .sasl(ScramServer::with_users(ScramHash::Sha512, [user()])?);

    let mut cluster = EmbeddedCluster::new(ClusterConfig::new().nodes(3).security(security))?;
    cluster.create_topic(INPUT, PARTITIONS)?;
    cluster.create_topic(OUTPUT, PARTITIONS)?;
    let client = client_config(&cluster.bootstrap_servers(), certificate(), user())?;
    Ok((cluster.spawn()?, client))
}

/// Runs the service on a thread. Its outcome comes by a channel, so that the wait for it can time out.
fn start_service(client: &ClientConfig) -> Result<(Stopper, Receiver<Result>)> {
    let service = Service::new(client.clone(), GROUP, INPUT, OUTPUT)?;
    let stopper = service.stopper();
    let (sender, outcome) = mpsc::channel();
    thread::spawn(move || sender.send(service.run()));
    Ok((stopper, outcome))
}

fn write_input(client: &ClientConfig, numbers: Range<i32>) -> Result {
    let mut producer = Producer::new(client.clone().into())?;
    for n in numbers {
        producer.send(Record::new(INPUT).key(&n.to_string()).value(&format!("word {n}")))?;
    }
    producer.close_and_wait(PATIENCE)?;
    while let Some(event) = producer.next_event() {
        if let producer::Event::Failed(batch) = event {
            return Err(batch.into());
        }
    }
    Ok(())
}

/// Reads the output from its start, until it has the values of `count` different keys.
fn read_output(client: &ClientConfig, count: usize) -> Result<BTreeMap<String, String>> {
    let mut consumer =
        Consumer::new(ConsumerConfig::from(client.clone()).offset_reset(OffsetReset::Earliest))?;
    consumer.assign((0..PARTITIONS).map(|partition| TopicPartition::new(OUTPUT, partition)))?;
    let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
    let deadline = Instant::now() + PATIENCE;
    let mut results = BTreeMap::new();
    while results.len() < count {
        let left = deadline.saturating_duration_since(Instant::now());
        assert!(!left.is_zero(), "only {} of {count} results came", results.len());
        consumer.poll(Some(left))?;
        while let Some(event) = consumer.next_event() {
            match event {
                Event::Records(records) => {
                    results.extend(records.iter().map(|record| (text(record.key()), text(record.value()))));
                    records.done();
                }
                Event::Error(error) => return Err(error.into()),
                _ => {}
            }
        }
    }
    Ok(results)
}

fn committed_records(cluster: &ClusterThread) -> i64 {
    cluster.with(|cluster| {
        (0..PARTITIONS).filter_map(|partition| cluster.committed_offset(GROUP, INPUT, partition)).sum()
    })
}

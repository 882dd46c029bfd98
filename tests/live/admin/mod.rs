//! Each admin call, with Java's client as the witness of what it did. The embedded cluster runs those that it serves.

mod access;
mod cluster;
mod groups;
pub(crate) mod operators;
mod topics;

use std::fmt::Debug;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Stdio};
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::admin::*;
use kloop::producer::{Producer, ProducerConfig, Record};
use kloop::protocol::ErrorCode as Code;

use crate::cluster::{Process, java_program, setting, unique};
use crate::support::{PATIENCE, assert_says};
use crate::too_old;

const SERVED_BY_BOTH: [fn(&mut Scene); 12] = [
    topics::life_of_a_topic,
    topics::logs,
    topics::leaders,
    topics::settings,
    groups::offsets,
    groups::classic_members,
    groups::kip_848_members,
    groups::share_groups,
    access::acls,
    cluster::transactions,
    operators::fencing,
    operators::hanging_transactions,
];

#[cfg(feature = "testkit")]
#[test]
#[ignore = "needs Java: run scripts/test"]
fn the_embedded_cluster_serves_topics_settings_groups_acls_and_transactions() {
    use kloop::testkit::{ClusterConfig, EmbeddedCluster};
    let cluster = EmbeddedCluster::new(ClusterConfig::new().nodes(3)).unwrap().spawn().unwrap();
    let mut scene = Scene::at(cluster.bootstrap_servers());
    SERVED_BY_BOTH.into_iter().for_each(|check| check(&mut scene));
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn real_kafka_serves_them_alike() {
    let mut scene = Scene::real();
    SERVED_BY_BOTH.into_iter().for_each(|check| check(&mut scene));
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn real_kafka_serves_the_rest() {
    let mut scene = Scene::real();
    [cluster::itself, cluster::other_settings, cluster::slow_moves]
        .into_iter()
        .for_each(|check| check(&mut scene));
    [access::users, access::quotas, groups::streams_groups].into_iter().for_each(|check| check(&mut scene));
    [operators::quorum_and_features, operators::delegation_tokens]
        .into_iter()
        .for_each(|check| check(&mut scene));
}

pub(crate) struct Scene {
    servers: String,
    pub(crate) admin: Admin,
    java: Process,
    answers: Lines<BufReader<ChildStdout>>,
}

pub(crate) fn admin_at(servers: &str) -> Admin {
    Admin::new(AdminConfig::new(servers)).unwrap()
}

/// A broker hears of a change a moment after the controller has made it.
#[track_caller]
pub(crate) fn eventually<T>(admin: &mut Admin, mut look: impl FnMut(&mut Admin) -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look(admin) {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "the cluster never got there");
        admin.poll(Some(Duration::from_millis(50))).unwrap();
    }
}

/// Whether the cluster runs a feature. One that is too old to have it does not.
pub(crate) fn has_feature(admin: &mut Admin, name: &str) -> bool {
    admin.describe_features().wait(PATIENCE).unwrap().get(name).is_some_and(|feature| feature.level > 0)
}

/// In the items' order.
fn codes<K: Debug, V>(results: Results<K, V>) -> Vec<Code> {
    let code = |(item, result): (K, Result<V, AdminError>)| match result {
        Ok(_) => Code::NONE,
        Err(error) => error.code().unwrap_or_else(|| panic!("{item:?}: {error}")),
    };
    results.into_iter().map(code).collect()
}

fn nodes<const N: usize>(ids: [i32; N]) -> [NodeId; N] {
    ids.map(NodeId)
}

impl Scene {
    pub(crate) fn real() -> Self {
        Self::at(&setting("KAFKA_BOOTSTRAP"))
    }

    fn at(servers: &str) -> Self {
        let mut java = java_program("AdminWitness", &[servers])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(java.stdout.take().unwrap()).lines();
        Self { servers: servers.to_owned(), admin: admin_at(servers), java: Process(java), answers }
    }

    fn is_before(&mut self, major: u32, minor: u32) -> bool {
        let cluster = self.admin.describe_cluster().wait(PATIENCE).unwrap();
        too_old::cluster_is_before(&cluster, major, minor)
    }

    /// `scripts/kafka-cluster` starts Kafka 2 with it, and later releases with KRaft.
    fn has_zookeeper(&mut self) -> bool {
        self.is_before(3, 0)
    }

    pub(crate) fn ask_java(&mut self, question: &str) -> String {
        writeln!(self.java.0.stdin.as_ref().unwrap(), "{question}").unwrap();
        self.answers.next().expect("Java has ended").unwrap()
    }

    #[track_caller]
    pub(crate) fn java_sees(&mut self, question: &str, expected: &str) {
        let started = Instant::now();
        loop {
            match self.ask_java(question) {
                answer if answer == expected => return,
                answer => assert!(started.elapsed() < PATIENCE, "{question}: {answer} should be {expected}"),
            }
            self.admin.poll(Some(Duration::from_millis(50))).unwrap();
        }
    }

    /// Gives the topic's name, once every broker knows of it.
    pub(crate) fn create(&mut self, topic: impl FnOnce(NewTopic) -> NewTopic) -> String {
        use kloop::protocol::messages::{MetadataRequest, MetadataRequestTopic};
        let name = unique("admin");
        self.admin.create_topics([topic(NewTopic::new(&name))]).wait(PATIENCE).all().unwrap();
        let wanted = vec![MetadataRequestTopic::default().name(&*name)];
        let request = MetadataRequest::default().allow_auto_topic_creation(false).topics(wanted);
        for node in nodes([0, 1, 2]) {
            eventually(&mut self.admin, |admin| {
                admin.send(node, request.clone()).wait(PATIENCE).unwrap().topics[0]
                    .error_code
                    .into_result()
                    .ok()
            });
        }
        name
    }

    fn producer(&self) -> Producer {
        Producer::new(ProducerConfig::new(&self.servers)).unwrap()
    }

    /// Writes to partition 0, with timestamps that count from 1,000 s before now. Gives the first.
    fn write(&self, topic: &str, count: i64, size: usize) -> i64 {
        let (mut producer, value, first) =
            (self.producer(), vec![0; size], crate::cluster::now_ms() - 1_000_000);
        for time in first..first + count {
            let record = Record::new(topic).partition(0).timestamp(time).value(&value);
            producer.send_and_wait(record, PATIENCE).unwrap();
        }
        first
    }
}

use std::collections::BTreeSet;
use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;

use super::Export;
use crate::consumer::{
    Consumer, ConsumerConfig, PartitionLag, ShareConsumer, ShareConsumerConfig, TopicPartition,
};
use crate::producer::{Producer, ProducerConfig, Record};
use crate::server::{Server, ServerConfig};
use crate::testkit::{ClusterConfig, EmbeddedCluster};

/// What Prometheus reads after a producer has written three records, and every kind of snapshot is exported twice.
fn scrape() -> String {
    // What was exported before is remembered by the client's name, for the whole process.
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = crate::common::lock(&ONE_AT_A_TIME);
    let cluster =
        EmbeddedCluster::new(ClusterConfig::new().auto_create_topics(true)).unwrap().spawn().unwrap();
    let servers = cluster.bootstrap_servers();
    let mut producer = Producer::new(ProducerConfig::new(servers)).unwrap();
    for _ in 0..3 {
        producer.send_and_wait(Record::new("orders").value("paid"), Duration::from_secs(60)).unwrap();
    }
    let consumer = Consumer::new(ConsumerConfig::new(servers)).unwrap();
    let share = ShareConsumer::new(ShareConsumerConfig::new(servers).group_id("workers")).unwrap();
    let server = Server::new(&ServerConfig::new()).unwrap();
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        for partitions in [0..2, 0..1] {
            let lag = |index| PartitionLag {
                partition: TopicPartition::new("orders", index),
                lag: Some(4),
                committed_lag: Some(9),
            };
            let mut snapshot = consumer.metrics();
            snapshot.lags = partitions.map(lag).collect();
            producer.metrics().export("billing");
            snapshot.export("audit");
            share.metrics().export("queue");
            server.metrics().export("gateway");
        }
    });
    recorder.handle().render()
}

#[test]
fn prometheus_sees_each_count_once_however_often_it_is_exported() {
    let page = scrape();
    let value = |series: &str| -> f64 {
        let line = page.lines().find_map(|line| line.strip_prefix(series));
        line.unwrap_or_else(|| panic!("{series} is not in {page}")).trim().parse().unwrap()
    };
    assert_eq!(value(r#"kloop_producer_records_delivered_total{client="billing"}"#), 3.0);
    assert!(value(r#"kloop_broker_requests_total{client="billing",broker="0"}"#) >= 3.0);
    let bucket = |bound| {
        value(&format!(r#"kloop_producer_delivery_time_seconds_bucket{{client="billing",le="{bound}"}}"#))
    };
    assert!(bucket("0.0001") < 3.0 && bucket("30") == 3.0 && bucket("+Inf") == 3.0);
    assert_eq!(value(r#"kloop_producer_delivery_time_seconds_count{client="billing"}"#), 3.0);
    assert!(value(r#"kloop_producer_delivery_time_seconds_sum{client="billing"}"#) > 0.0);
    let lag = |name, index| {
        value(&format!(r#"kloop_partition_{name}{{client="audit",topic="orders",partition="{index}"}}"#))
    };
    assert_eq!(
        [lag("lag", 0), lag("committed_lag", 0), lag("lag", 1), lag("committed_lag", 1)],
        [4.0, 9.0, 0.0, 0.0]
    );
    assert_eq!(value(r#"kloop_client_requests_total{client="audit"}"#), 0.0);
    assert!(value(r#"kloop_consumer_max_lag{client="audit"}"#).is_nan());
}

#[test]
fn the_manual_lists_every_series_and_its_type() {
    let mut listed = BTreeSet::new();
    for row in include_str!("../../../docs/metrics.md").lines().filter(|line| line.starts_with("| `")) {
        let names = |column| row.split('|').nth(column).unwrap().split('`').skip(1).step_by(2);
        for part in names(1) {
            listed.extend(names(2).map(|name| format!("kloop_{part}_{name}_total counter")));
            listed.extend(names(3).map(|name| format!("kloop_{part}_{name} gauge")));
            for series in ["bucket counter", "count counter", "sum gauge"] {
                listed.extend(names(4).map(|name| format!("kloop_{part}_{name}_seconds_{series}")));
            }
        }
    }
    let exported =
        scrape().lines().filter_map(|line| line.strip_prefix("# TYPE ")).map(str::to_owned).collect();
    assert_eq!(listed, exported);
}

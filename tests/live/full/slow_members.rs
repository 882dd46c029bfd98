//! The slowest handler that the plain loop is meant for, on default settings.

use std::time::Duration;

use kloop::consumer::{ConsumerConfig, OffsetReset};
use kloop::protocol::messages::FindCoordinatorRequest;

use crate::at_least_once::{run, subscribed, write};
use crate::cluster::{config, kafka_cluster, waiting};
use crate::support::PATIENCE;

#[test]
#[ignore = "kills brokers: run scripts/test --full"]
fn at_ten_seconds_a_record_a_member_outlives_its_coordinator() {
    waiting(|kafka| {
        let topic = kafka.create_topic("slow", 1);
        write(&topic.name, 0, ["x"; 1000]);
        let settings =
            ConsumerConfig::from(config()).group_id(&*topic.name).offset_reset(OffsetReset::Earliest);
        let mut consumer = subscribed(&settings, &[&topic.name]);
        let mut killed = None;
        run(&mut consumer, 3 * PATIENCE, |records| {
            killed.get_or_insert_with(|| {
                let node = kafka.any_node();
                let found = kafka.call(&node, FindCoordinatorRequest::default().key(&*topic.name)).unwrap();
                kafka_cluster(&["kill", &found.node_id.0.to_string()]);
                found.node_id.0.to_string()
            });
            std::thread::sleep(Duration::from_secs(10) * records.record_count() as u32);
            records.last_offset() < 8
        });
        consumer.commit_done_and_wait(PATIENCE).unwrap();
        assert_eq!(consumer.metrics().rebalances, 1);
        kafka_cluster(&["up", &killed.unwrap()]);
        kafka.await_in_sync(&topic);
    });
}

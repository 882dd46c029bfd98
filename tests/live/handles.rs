//! The handles on real Kafka.

use kloop::admin::{Admin, AdminConfig};
use kloop::consumer::{Consumer, ConsumerConfig, Event, OffsetReset, ShareEvent};
use kloop::producer::{Producer, ProducerConfig, Record};
use kloop::runtime::Driver;

use crate::cluster::{Topic, config, one_record, unique, waiting};
use crate::share;
use crate::support::PATIENCE;

/// `test` is given a topic with three records, and an empty one.
fn both_drivers(test: impl AsyncFn(Driver, &Topic, &Topic)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for driver in [Driver::thread().unwrap(), Driver::tokio(runtime.handle().clone())] {
        waiting(|kafka| {
            let [input, output] = ["input", "output"].map(|name| kafka.create_topic(name, 1));
            [b"a", b"b", b"c"].into_iter().for_each(|value| kafka.append(&input, 0, one_record(value)));
            runtime
                .block_on(async { tokio::time::timeout(PATIENCE, test(driver, &input, &output)).await })
                .unwrap();
        });
    }
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_transaction_copies_records_and_commits_their_offsets() {
    both_drivers(async |driver, input, output| {
        let group = unique("handles");
        let settings = ConsumerConfig::from(config()).group_id(&group).auto_commit(false);
        let consumer =
            driver.consumer(Consumer::new(settings.offset_reset(OffsetReset::Earliest)).unwrap()).unwrap();
        let producer = driver
            .producer(Producer::new(ProducerConfig::from(config()).transactional_id(&group)).unwrap())
            .unwrap();
        consumer.with(|consumer| consumer.subscribe([&input.name])).unwrap();
        producer.init_transactions().await.unwrap();
        producer.begin_transaction().unwrap();
        let mut offsets = Vec::new();
        while offsets.len() < 3 {
            let Event::Records(records) = consumer.next_event().await.unwrap() else { continue };
            for record in &records {
                let pending =
                    producer.send(Record::new(&*output.name).nullable_value(record.value())).await.unwrap();
                offsets.push(pending.await.unwrap().offset.unwrap());
            }
            records.done();
        }
        producer.send_offsets(consumer.with(|it| it.transaction_offsets()).unwrap()).unwrap();
        producer.commit_transaction().await.unwrap();
        assert_eq!(offsets, [0, 1, 2]);

        let admin = driver.admin(Admin::new(AdminConfig::from(config())).unwrap()).unwrap();
        let committed = async || {
            let lags = admin.call(|admin| admin.group_lag(&group)).await.unwrap().all().unwrap();
            lags.into_values().next().and_then(|lag| lag.committed)
        };
        while committed().await != Some(3) {}
        consumer.close(PATIENCE).await;
        producer.close(PATIENCE).await.unwrap();
    });
}

#[test]
#[ignore = "needs real Kafka: run scripts/test"]
fn a_share_consumer_accepts_what_it_is_given() {
    if share::is_too_old() {
        return;
    }
    both_drivers(async |driver, input, _| {
        let consumer = driver
            .share_consumer(share::member(&share::configure(&unique("handles"), &[]), &input.name))
            .unwrap();
        let mut values = Vec::new();
        while values.len() < 3 {
            let ShareEvent::Records(records) = consumer.next_event().await.unwrap() else { continue };
            values.extend(records.iter().flat_map(|record| record.value().unwrap().to_vec()));
            records.done();
        }
        consumer.commit().await.unwrap();
        assert_eq!((&values[..], consumer.metrics().records_acknowledged), (&b"abc"[..], 3));
        consumer.close(PATIENCE).await;
        while consumer.next_event().await.is_some() {}
    });
}

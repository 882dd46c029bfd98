use std::pin::pin;

use kloop::admin::NewTopic;
use kloop::producer::{Record, SendError};
use kloop::protocol::{ApiKey, ErrorCode};
use kloop::testkit::{Effect, Fault};

use crate::{PATIENCE, TOPIC, both_drivers, poll_once, read, record};

#[test]
fn more_than_the_budget_holds_is_stored_in_order_and_each_record_has_its_receipt() {
    both_drivers(async |rig| {
        let producer = rig.producer(|it| it.buffer_memory(64 << 10));
        let values = Vec::from_iter((0..5000).map(|number| format!("{number:0>200}")));
        let records = Vec::from_iter(values.iter().map(|value| record(value)));
        let receipts = producer.send_all(&records).await.unwrap().await.unwrap();
        assert!(receipts.iter().map(|receipt| receipt.offset.unwrap()).eq(0..5000));
        assert_eq!(read(&rig.consumer(|it| it), 5000).await, values);
        assert_eq!(producer.send_all(&[]).await.unwrap().await.unwrap(), []);
    });
}

#[test]
fn receipts_keep_the_order_of_the_records_across_partitions() {
    both_drivers(async |rig| {
        let wide = NewTopic::new("wide").partitions(3);
        rig.admin().call(|admin| admin.create_topics([wide])).await.all().unwrap();
        let records = Vec::from_iter((0..300).map(|number| Record::new("wide").partition(number % 3)));
        let receipts = rig.producer(|it| it).send_all(&records).await.unwrap().await.unwrap();
        let places = receipts.iter().map(|receipt| (receipt.partition, receipt.offset));
        assert!(places.eq((0..300).map(|number| (number % 3, Some(i64::from(number / 3))))));
    });
}

#[test]
fn a_refusal_stops_it_and_gives_the_results_of_the_records_before() {
    both_drivers(async |rig| {
        let producer = rig.producer(|it| it);
        let large = "a".repeat(2 << 20);
        let refusal = producer.send_all(&["a", "b", &large, "c"].map(record)).await.unwrap_err();
        assert!(matches!(refusal.error, SendError::TooLarge { .. }));
        assert!(refusal.to_string().contains("index 2"), "{refusal}");
        assert_eq!(refusal.accepted.await.unwrap().len(), 2);
        assert_eq!(producer.send(record("d")).await.unwrap().await.unwrap().offset, Some(2));
    });
}

#[test]
fn a_failure_names_its_record_and_leaves_the_others_their_receipts() {
    both_drivers(async |rig| {
        let producer = rig.producer(|it| it.metadata_timeout(std::time::Duration::from_millis(500)));
        producer.partitions_for(TOPIC).await.unwrap();
        let records = [record("a"), record("b").partition(9), record("c")];
        let error = producer.send_all(&records).await.unwrap().await.unwrap_err();
        assert!(error.failures().map(|(index, _)| index).eq([1]));
        assert_eq!(error.results()[2].as_ref().unwrap().offset, Some(1));
        assert!(error.to_string().starts_with("1 of 3 records failed; the one at index 1"), "{error}");
        // It has been read, so nothing is left to report.
        producer.flush().await.unwrap();
    });
}

#[test]
fn failures_that_nobody_awaits_are_told_by_the_next_send_whenever_the_future_is_dropped() {
    both_drivers(async |rig| {
        let producer = rig.producer(|it| it);
        for is_dropped_first in [true, false] {
            let refusal = Fault::new(ApiKey::PRODUCE, Effect::Error(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
            rig.cluster.with(move |cluster| cluster.inject(refusal));
            let mut pending =
                Some(producer.send_all(&[record("a").tag(7), record("b").tag(8)]).await.unwrap());
            pending.take_if(|_| is_dropped_first);
            while producer.metrics().records_failed < if is_dropped_first { 2 } else { 4 } {
                producer.partitions_for(TOPIC).await.unwrap();
            }
            drop(pending);
            let refusal = producer.send_all(&[record("c")]).await.unwrap_err();
            let SendError::EarlierRecordFailed(failure) = refusal.error else { panic!("{refusal}") };
            assert_eq!((failure.tag(), failure.later_failures()), (7, 1));
            assert_eq!(refusal.accepted.record_count(), 0);
        }
    });
}

#[test]
fn the_records_of_a_call_that_was_dropped_halfway_are_accounted_for_by_the_close() {
    both_drivers(async |rig| {
        let producer = rig.producer(|it| it.buffer_memory(64 << 10));
        let refusal =
            Fault::new(ApiKey::PRODUCE, Effect::Error(ErrorCode::NOT_ENOUGH_REPLICAS)).times(usize::MAX);
        rig.cluster.with(move |cluster| cluster.inject(refusal));
        let awaited = producer.send_all(&[record("a")]).await.unwrap();
        let value = "a".repeat(1000);
        let records = vec![record(&value); 1000];
        assert!(poll_once(pin!(producer.send_all(&records))).await.is_pending());
        assert!((2..1000).contains(&producer.metrics().records_accepted));
        producer.close(PATIENCE / 1000).await.unwrap_err();
        assert_eq!(awaited.await.unwrap_err().failures().count(), 1);
    });
}

#[test]
fn a_call_that_outlives_its_transaction_adds_nothing_to_the_next() {
    both_drivers(async |rig| {
        let producer = rig.producer(|it| it.buffer_memory(64 << 10).transactional_id("one"));
        producer.init_transactions().await.unwrap();
        producer.begin_transaction().unwrap();
        let value = "a".repeat(1000);
        let records = vec![record(&value); 100_000];
        let mut sending = pin!(producer.send_all(&records));
        assert!(poll_once(sending.as_mut()).await.is_pending());
        producer.abort_transaction().await.unwrap();
        let accepted = producer.metrics().records_accepted;
        producer.begin_transaction().unwrap();
        assert_eq!(sending.await.unwrap_err().error, SendError::TransactionEnded);
        assert_eq!(producer.metrics().records_accepted, accepted);
    });
}

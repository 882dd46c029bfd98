use std::pin::pin;
use std::time::Duration;

use kloop::consumer::IsolationLevel;
use kloop::producer::{Record, SendError};
use kloop::protocol::{ApiKey, ErrorCode};
use kloop::runtime::Driver;
use kloop::testkit::{Effect, Fault};

use crate::{PATIENCE, Rig, TOPIC, both_drivers, poll_once, read, record, tokio_runtime};

#[test]
fn each_record_has_its_own_result() {
    both_drivers(async |rig| {
        let (producer, mut pending) = (rig.producer(|it| it), Vec::new());
        for number in 0..1000 {
            pending.push(producer.send(record("a").timestamp(number + 7)).await.unwrap());
        }
        for (number, pending) in pending.into_iter().enumerate().rev() {
            let receipt = pending.await.unwrap();
            assert_eq!(
                (receipt.partition, receipt.offset, receipt.timestamp),
                (0, Some(number as i64), number as i64 + 7)
            );
        }
        assert_eq!(producer.partitions_for(TOPIC).await.unwrap().len(), 1);
    });
}

#[test]
fn a_full_budget_makes_send_wait() {
    both_drivers(async |rig| {
        let (producer, value) = (rig.producer(|it| it.buffer_memory(64 << 10)), "a".repeat(1000));
        producer.send(record(&value)).await.unwrap().await.unwrap();
        let refusal =
            Fault::new(ApiKey::PRODUCE, Effect::Error(ErrorCode::NOT_ENOUGH_REPLICAS)).times(usize::MAX);
        rig.cluster.with(move |cluster| cluster.inject(refusal));
        let accepted = Vec::from_iter(std::iter::from_fn(|| producer.try_send(record(&value)).ok()));
        assert!((16..64).contains(&accepted.len()), "{}", accepted.len());

        let large = value.repeat(20);
        assert!(matches!(producer.try_send(record(&large)), Err(SendError::Full)));
        let mut waiting = pin!(producer.send(record(&large)));
        assert!(poll_once(waiting.as_mut()).await.is_pending());
        rig.cluster.with(|cluster| cluster.clear_faults());
        assert_eq!(waiting.await.unwrap().await.unwrap().offset, Some(accepted.len() as i64 + 1));
    });
}

#[test]
fn a_failure_that_nobody_awaits_is_told_by_the_next_flush() {
    both_drivers(async |rig| {
        let producer = rig.producer(|it| it);
        let refusal =
            Fault::new(ApiKey::PRODUCE, Effect::Error(ErrorCode::TOPIC_AUTHORIZATION_FAILED)).times(2);
        rig.cluster.with(move |cluster| cluster.inject(refusal));
        let error = producer.send(record("awaited")).await.unwrap().await.unwrap_err();
        producer.flush().await.unwrap();
        drop(producer.send(record("forgotten")).await.unwrap());
        assert_eq!(producer.flush().await.unwrap_err().to_string(), error.to_string());
        producer.close(PATIENCE).await.unwrap();
        assert!(matches!(producer.send(record("late")).await, Err(SendError::Closed)));
    });
}

#[test]
fn a_failure_that_nobody_awaits_is_told_once_by_the_next_send_which_accepts_nothing() {
    both_drivers(async |rig| {
        let producer = rig.producer(|it| it);
        let refusal = Fault::new(ApiKey::PRODUCE, Effect::Error(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
        rig.cluster.with(move |cluster| cluster.inject(refusal));
        let forgotten = producer.send(record("forgotten").key("k").timestamp(5).tag(17)).await.unwrap();
        producer.flush().await.unwrap();
        drop(forgotten);

        let Err(SendError::EarlierRecordFailed(earlier)) = producer.send(record("refused")).await else {
            panic!("the failure must be reported")
        };
        assert_eq!((earlier.topic(), earlier.partition(), earlier.key()), (TOPIC, Some(0), Some(&b"k"[..])));
        assert_eq!((earlier.tag(), earlier.timestamp()), (17, Some(5)));
        assert_eq!(earlier.error().code(), Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
        assert_eq!(producer.send(record("next")).await.unwrap().await.unwrap().offset, Some(0));
        producer.close(PATIENCE).await.unwrap();
    });
}

#[test]
fn a_failure_in_an_aborted_transaction_is_not_told_again() {
    both_drivers(async |rig| {
        let producer = rig.producer(|it| it.transactional_id("writer"));
        let refusal = Fault::new(ApiKey::PRODUCE, Effect::Error(ErrorCode::INVALID_RECORD));
        rig.cluster.with(move |cluster| cluster.inject(refusal));
        producer.init_transactions().await.unwrap();
        producer.begin_transaction().unwrap();
        drop(producer.send(record("refused")).await.unwrap());
        producer.commit_transaction().await.unwrap_err();
        producer.abort_transaction().await.unwrap();

        producer.begin_transaction().unwrap();
        drop(producer.send(record("stored")).await.unwrap());
        producer.flush().await.unwrap();
        producer.commit_transaction().await.unwrap();
        producer.close(PATIENCE).await.unwrap();
    });
}

#[test]
fn dropping_the_last_handle_sends_what_lingers() {
    both_drivers(async |rig| {
        let producer = rig.producer(|it| it.linger(Duration::from_secs(3600)));
        let pending = producer.send(record("last")).await.unwrap();
        drop(producer);
        assert_eq!(pending.await.unwrap().offset, Some(0));
    });
}

#[test]
fn a_commit_whose_future_was_dropped_gives_its_result_when_it_is_asked_again() {
    both_drivers(async |rig| {
        let producer = rig.producer(|it| it.transactional_id("writer"));
        producer.init_transactions().await.unwrap();
        producer.begin_transaction().unwrap();
        producer.send(record("aborted")).await.unwrap().await.unwrap();
        producer.abort_transaction().await.unwrap();

        producer.begin_transaction().unwrap();
        _ = producer.send(record("committed")).await.unwrap();
        let is_over = poll_once(pin!(producer.commit_transaction())).await.map(Result::unwrap).is_ready();
        let consumer = rig.consumer(|it| it.isolation_level(IsolationLevel::ReadCommitted));
        assert_eq!(read(&consumer, 1).await, ["committed"]);
        assert_eq!(producer.commit_transaction().await.is_ok(), !is_over);
        producer.begin_transaction().unwrap();
    });
}

#[test]
fn when_tokio_shuts_down_every_future_ends() {
    let runtime = tokio_runtime();
    let rig = Rig::new(Driver::tokio(runtime.handle().clone()));
    let (producer, consumer) = (rig.producer(|it| it), rig.consumer(|it| it));
    let pending = producer.try_send(Record::new("missing").value("a")).unwrap();
    drop(runtime);
    pollster::block_on(async {
        assert!(pending.await.unwrap_err().to_string().contains("closed"));
        assert!(producer.next_warning().await.is_none());
        assert!(consumer.commit_done().await.is_err());
        while consumer.next_event().await.is_some() {}
    });
}

#[test]
fn senders_that_wait_for_a_missing_topic_hold_up_no_others() {
    let runtime = tokio_runtime();
    let cluster =
        kloop::testkit::EmbeddedCluster::new(kloop::testkit::ClusterConfig::new().auto_create_topics(false));
    let mut cluster = cluster.unwrap();
    cluster.create_topic(TOPIC, 1).unwrap();
    let rig = Rig { driver: Driver::tokio(runtime.handle().clone()), cluster: cluster.spawn().unwrap() };
    let producer = rig.producer(|it| {
        it.buffer_memory(128 << 10).metadata_timeout(10 * PATIENCE).delivery_timeout(20 * PATIENCE)
    });
    let send = |topic: &'static str, size: usize| {
        let producer = producer.clone();
        runtime.spawn(
            async move { producer.send(Record::new(topic).value(&vec![0; size])).await.unwrap().await },
        )
    };
    runtime.block_on(producer.partitions_for(TOPIC)).unwrap();
    let _stuck = [(); 5].map(|()| send("missing", 40_000));
    for sent in [(); 50].map(|()| send(TOPIC, 20_000)) {
        let result = runtime.block_on(async { tokio::time::timeout(PATIENCE, sent).await });
        result.expect("it hangs").unwrap().unwrap();
    }
}

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use futures_core::Stream;
use kloop::admin::{Admin, AdminConfig};
use kloop::consumer::{Event, Notice, OffsetQuery, OffsetReset, TopicPartition};
use kloop::runtime::Driver;

use crate::{PATIENCE, Rig, TOPIC, both_drivers, read, record, records_of, tokio_runtime, values};

async fn members(rig: &Rig) -> usize {
    let groups = rig.admin().call(|admin| admin.describe_groups(["readers"])).await.all().unwrap();
    groups["readers"].members.len()
}

#[test]
fn the_stream_gives_records_and_ends_after_the_close() {
    both_drivers(async |rig| {
        let (producer, mut consumer) = (rig.producer(|it| it), rig.consumer(|it| it));
        let (other, partition) = (consumer.clone(), TopicPartition::new(TOPIC, 0));
        let mut next = async || poll_fn(|cx| Pin::new(&mut consumer).poll_next(cx)).await;
        assert!(records_of(next().await).is_none());
        _ = producer.send(record("a")).await.unwrap();
        let records = records_of(next().await).unwrap();
        assert!(values(&records).eq(["a"]));

        other.commit([(partition.clone(), 0)]).await.unwrap();
        assert_eq!(rig.committed(), Some(0));
        assert_eq!(other.committed([partition.clone()]).await.unwrap().len(), 1);
        assert_eq!(other.list_offsets([(partition, OffsetQuery::End)]).await.unwrap().len(), 1);
        records.done();
        other.close(PATIENCE).await;
        assert_eq!((rig.committed(), members(&rig).await), (Some(1), 0));
        let mut last = None;
        while let Some(event) = next().await {
            last = Some(event);
        }
        assert!(matches!(last, Some(Event::Closed)), "{last:?}");
    });
}

#[test]
fn heartbeats_go_on_while_the_application_is_busy() {
    both_drivers(async |rig| {
        let session = Duration::from_secs(2);
        let (producer, consumer) = (
            rig.producer(|it| it),
            rig.consumer(|it| it.session_timeout(session).heartbeat_interval(session / 20)),
        );
        _ = producer.send(record("a")).await.unwrap();
        read(&consumer, 1).await;
        let (before, started) = (consumer.metrics().rebalances, Instant::now());
        while started.elapsed() < session * 3 / 2 {
            assert_eq!(members(&rig).await, 1);
        }
        _ = producer.send(record("b")).await.unwrap();
        assert_eq!((read(&consumer, 1).await, consumer.metrics().rebalances), (vec!["b".to_owned()], before));
    });
}

#[test]
fn an_application_that_asks_for_no_event_leaves_the_group_after_max_poll_interval() {
    both_drivers(async |rig| {
        let (producer, consumer) =
            (rig.producer(|it| it), rig.consumer(|it| it.max_poll_interval(Duration::from_secs(1))));
        _ = producer.send(record("a")).await.unwrap();
        read(&consumer, 1).await;
        while members(&rig).await > 0 {}
        while !matches!(consumer.next_event().await.unwrap(), Event::Notice(Notice::PollTimeout)) {}
    });
}

#[test]
fn one_that_waits_on_an_empty_topic_stays_in_the_group() {
    both_drivers(async |rig| {
        let limit = Duration::from_secs(1);
        let consumer = rig.consumer(|it| it.max_poll_interval(limit).fetch_max_wait(limit * 20));
        assert!(records_of(consumer.next_event().await).is_none());
        let producer = rig.producer(|it| it.linger(limit * 2));
        _ = producer.send(record("late")).await.unwrap();
        assert_eq!(read(&consumer, 1).await, ["late"]);
    });
}

#[test]
fn there_is_time_to_seek_after_an_assignment() {
    both_drivers(async |rig| {
        let producer = rig.producer(|it| it);
        for value in ["a", "b"] {
            producer.send(record(value)).await.unwrap().await.unwrap();
        }
        let consumer = rig.consumer(|it| it.offset_reset(OffsetReset::None));
        let Some(Event::Assigned(partitions)) = consumer.next_event().await else { panic!("no assignment") };
        // Time enough for it to have found that the group has no offset.
        for _ in 0..5 {
            consumer.committed(partitions.clone()).await.unwrap();
        }
        consumer.with(|consumer| consumer.seek(&partitions[0], 1)).unwrap();
        assert_eq!(read(&consumer, 1).await, ["b"]);
    });
}

#[test]
fn neither_a_new_waker_nor_a_call_wakes_the_task_that_is_polling() {
    struct Count(AtomicUsize);

    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    // It is never run, so no turn of the driver wakes anything.
    let runtime = tokio_runtime();
    let rig = Rig::new(Driver::tokio(runtime.handle().clone()));
    let (producer, mut consumer) = (rig.producer(|it| it), rig.consumer(|it| it));
    let mut pending = producer.try_send(record("a")).unwrap();
    let counts = [0, 0].map(|_| Arc::new(Count(AtomicUsize::new(0))));
    for waker in counts.clone().map(Waker::from) {
        let cx = &mut Context::from_waker(&waker);
        assert!(
            Pin::new(&mut consumer).poll_next(cx).is_pending()
                && Pin::new(&mut pending).poll(cx).is_pending()
        );
        assert_eq!(consumer.metrics().rebalances, 0);
    }
    assert_eq!(counts.map(|count| count.0.load(Ordering::Relaxed)), [0, 0]);
}

#[test]
fn on_a_driver_thread_heartbeats_go_on_while_the_application_blocks() {
    let (rig, session) = (Rig::new(Driver::thread().unwrap()), Duration::from_secs(2));
    let consumer = rig.consumer(|it| it.session_timeout(session).heartbeat_interval(session / 20));
    assert!(records_of(pollster::block_on(consumer.next_event())).is_none());
    let mut admin = Admin::new(AdminConfig::new(rig.cluster.bootstrap_servers())).unwrap();
    let started = Instant::now();
    while started.elapsed() < session * 3 / 2 {
        assert_eq!(
            admin.describe_groups(["readers"]).wait(PATIENCE).all().unwrap()["readers"].members.len(),
            1
        );
    }
}

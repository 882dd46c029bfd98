use std::future::poll_fn;
use std::pin::Pin;
use std::time::{Duration, Instant};

use futures_core::Stream;
use kloop::consumer::{Event, Notice, OffsetQuery, TopicPartition};

use crate::{PATIENCE, Rig, TOPIC, both_drivers, read, record, records_of, values};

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
        producer.send(record("a")).await.unwrap();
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
        producer.send(record("a")).await.unwrap();
        read(&consumer, 1).await;
        let (before, started) = (consumer.metrics().rebalances, Instant::now());
        while started.elapsed() < session * 3 / 2 {
            assert_eq!(members(&rig).await, 1);
        }
        producer.send(record("b")).await.unwrap();
        assert_eq!((read(&consumer, 1).await, consumer.metrics().rebalances), (vec!["b".to_owned()], before));
    });
}

#[test]
fn an_application_that_asks_for_no_event_leaves_the_group_after_max_poll_interval() {
    both_drivers(async |rig| {
        let (producer, consumer) =
            (rig.producer(|it| it), rig.consumer(|it| it.max_poll_interval(Duration::from_secs(1))));
        producer.send(record("a")).await.unwrap();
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
        producer.send(record("late")).await.unwrap();
        assert_eq!(read(&consumer, 1).await, ["late"]);
    });
}

use futures_util::future::{Either, join, select};
use kloop::consumer::TopicPartition;

use super::key_order::{fill, number_of, quick_group};
use super::*;

#[test]
fn no_record_is_lost_with_a_stream_or_stale_after_a_seek() {
    both_drivers(async |rig| {
        fill(&rig, 100, 1, |_| 0).await;
        let consumer = rig.consumer(|it| it);
        for number in 0..50 {
            let record = consumer.records().next_record().await.unwrap().unwrap();
            assert_eq!(number_of(&record), number);
            record.done();
        }
        let mut stream = consumer.records();
        let unfinished = stream.next_record().await.unwrap().unwrap();
        consumer.with(|consumer| consumer.seek(&TopicPartition::new(TOPIC, 0), 90)).unwrap();
        let later = stream.next_record().await.unwrap().unwrap();
        assert_eq!((unfinished.offset(), later.offset()), (50, 90));
        later.done();
        drop(unfinished);
        consumer.close(PATIENCE).await;
        assert!(stream.next_record().await.is_none());
        assert_eq!(rig.committed(), Some(50));
    });
}

#[test]
fn a_revocation_waits_for_the_records_that_are_out() {
    both_drivers(async |rig| {
        fill(&rig, 2, 1, |_| 0).await;
        let consumer = rig.consumer(quick_group);
        let mut stream = consumer.records();
        let first = stream.next_record().await.unwrap().unwrap();
        consumer.with(|consumer| consumer.pause(first.partition())).unwrap();
        consumer.with(|consumer| consumer.subscribe([TOPIC, "another"])).unwrap();
        let finish_late = async {
            // A rebalance that did not wait would need far fewer round trips than these.
            for _ in 0..100 {
                consumer.committed([first.partition().clone()]).await.unwrap();
            }
            assert_eq!(consumer.metrics().rebalances, 1);
            first.done();
            std::future::pending::<()>().await;
        };
        let Either::Left((second, _)) = select(Box::pin(stream.next_record()), Box::pin(finish_late)).await
        else {
            unreachable!()
        };
        assert_eq!((second.unwrap().unwrap().offset(), consumer.metrics().rebalances), (1, 2));
    });
}

#[test]
fn a_forwarded_batch_has_one_result() {
    both_drivers(async |rig| {
        fill(&rig, 500, 1, |number| number).await;
        rig.cluster.with(|cluster| cluster.create_topic("copy", 1).unwrap());
        let (consumer, producer) = (rig.consumer(|it| it.whole_batches(true)), rig.producer(|it| it));
        let mut copied = 0;
        while copied < 500 {
            let Some(Event::Batch(batch)) = consumer.next_event().await else { continue };
            let receipt = producer.send_batch("copy", 0, &batch).await.unwrap().await.unwrap();
            assert_eq!(receipt.offset, Some(copied));
            copied = batch.next_offset().offset;
            let nothing = kloop::record::Forwardable::from(&batch).starting_at(copied);
            assert_eq!(producer.send_batch("copy", 0, nothing).await.unwrap().await.unwrap().offset, None);
            batch.done();
        }
        assert_eq!(producer.metrics().records_delivered, 500);
    });
}

#[test]
fn a_close_waits_for_the_records_that_are_out() {
    both_drivers(async |rig| {
        fill(&rig, 10, 1, |_| 0).await;
        let consumer = rig.consumer(|it| it);
        let first = consumer.records().next_record().await.unwrap().unwrap();
        let finish_late = async {
            for _ in 0..20 {
                consumer.committed([first.partition().clone()]).await.unwrap();
            }
            first.done();
        };
        join(consumer.close(PATIENCE), finish_late).await;
        assert_eq!(rig.committed(), Some(1));
    });
}

#[test]
fn a_revocation_ends_though_the_stream_is_read_no_more() {
    both_drivers(async |rig| {
        fill(&rig, 1, 1, |_| 0).await;
        let consumer = rig.consumer(quick_group);
        let mut stream = consumer.records();
        let first = stream.next_record().await.unwrap().unwrap();
        let partition = first.partition().clone();
        let round_trip = async || consumer.committed([partition.clone()]).await.unwrap();
        consumer.with(|consumer| consumer.subscribe(["another"])).unwrap();
        let a_while = async {
            for _ in 0..20 {
                round_trip().await;
            }
        };
        drop(select(Box::pin(stream.next_record()), Box::pin(a_while)).await);
        first.done();
        while consumer.with(|consumer| consumer.assignment().any(|own| *own == partition)) {
            round_trip().await;
        }
        assert_eq!(rig.committed(), Some(1));
    });
}

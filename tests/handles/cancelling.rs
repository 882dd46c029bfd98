//! Futures dropped at random points.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use kloop::admin::Admin;
use kloop::consumer::{OffsetQuery, TopicPartition};

use crate::{PATIENCE, TOPIC, both_drivers, read, record, records_of, values};

struct Canceller {
    rng: fastrand::Rng,
    /// By the kind of future, how many were dropped after they had begun.
    drops: BTreeMap<&'static str, usize>,
}

impl Canceller {
    /// Drops `future` after a few polls: at once, or when it has been woken and its result may be waiting.
    async fn run<T>(&mut self, kind: &'static str, future: impl Future<Output = T>) -> Option<T> {
        let (mut future, mut polls_left, awaits_wake) =
            (pin!(future), self.rng.u8(1..3), self.rng.u8(..4) == 0);
        let result = poll_fn(|cx| {
            if polls_left == 0 {
                return Poll::Ready(None);
            }
            polls_left -= 1;
            let result = future.as_mut().poll(cx).map(Some);
            if result.is_pending() && !awaits_wake {
                cx.waker().wake_by_ref();
            }
            result
        });
        let result = result.await;
        *self.drops.entry(kind).or_default() += usize::from(result.is_none());
        result
    }
}

#[test]
fn ten_thousand_drops_lose_no_record_and_leak_no_budget() {
    both_drivers(async |rig| {
        let (producer, admin) = (rig.producer(|it| it.buffer_memory(32 << 10)), rig.admin());
        let consumer = rig.consumer(|it| it.max_poll_records(3).fetch_max_wait(Duration::from_millis(1)));
        assert!(records_of(consumer.next_event().await).is_none());
        let mut cut = Canceller { rng: fastrand::Rng::with_seed(1), drops: BTreeMap::new() };
        let (mut accepted, mut consumed, mut pending) = (Vec::new(), Vec::new(), Vec::new());
        while cut.drops.values().sum::<usize>() < 10_000 {
            match cut.rng.u8(..10) {
                0..2 => {
                    for _ in 0..cut.rng.u8(1..5) {
                        let value = format!("{} {}", cut.rng.u64(..), "a".repeat(cut.rng.usize(..8000)));
                        if let Some(sent) = cut.run("send", producer.send(record(&value))).await {
                            pending.push((accepted.len() as i64, sent.unwrap()));
                            accepted.push(value);
                        }
                    }
                }
                2 => {
                    if let Some((offset, result)) = pending.pop()
                        && let Some(receipt) = cut.run("result", result).await
                    {
                        assert_eq!(receipt.unwrap().offset, Some(offset));
                    }
                }
                3..6 => {
                    if let Some(event) = cut.run("event", consumer.next_event()).await {
                        let records = records_of(event).unwrap();
                        consumed.extend(values(&records));
                        records.done();
                    }
                }
                6 => _ = cut.run("flush", producer.flush()).await.transpose().unwrap(),
                7 => _ = cut.run("commit", consumer.commit_done()).await.transpose().unwrap(),
                8 => {
                    let query = consumer.list_offsets([(TopicPartition::new(TOPIC, 0), OffsetQuery::End)]);
                    cut.run("query", query).await.transpose().unwrap();
                }
                _ => _ = cut.run("admin", admin.call(Admin::list_topics)).await.transpose().unwrap(),
            }
        }
        assert!(cut.drops.len() == 7 && cut.drops.values().all(|&drops| drops >= 20), "{:?}", cut.drops);

        drop(pending);
        producer.flush().await.unwrap();
        consumed.extend(read(&consumer, accepted.len() - consumed.len()).await);
        assert!(consumed == accepted);
        assert_eq!(producer.metrics().buffer_used, 0);
        consumer.close(PATIENCE).await;
        assert_eq!((consumer.metrics().buffer_used, rig.committed()), (0, Some(accepted.len() as i64)));
    });
}

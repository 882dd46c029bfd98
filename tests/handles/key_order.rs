use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use futures_util::future::{join, join3, select};
use kloop::consumer::{OwnedRecord, TopicPartition};
use kloop::runtime::{Concurrency, HandlingError};
use tokio::sync::watch;

use super::*;

type Handled = watch::Sender<Vec<usize>>;

/// Each record's value is its number. Numbers take the partitions in turn.
pub(super) async fn fill(rig: &Rig, count: usize, partitions: i32, key_of: impl Fn(usize) -> usize) {
    if partitions > 1 {
        rig.cluster.with(move |cluster| cluster.add_partitions(TOPIC, partitions).unwrap());
    }
    let producer = rig.producer(|it| it);
    for number in 0..count {
        let (key, value) = (key_of(number).to_string(), number.to_string());
        _ = producer.send(record(&value).key(&key).partition(number as i32 % partitions)).await.unwrap();
    }
    producer.flush().await.unwrap();
}

pub(super) fn number_of(record: &OwnedRecord) -> usize {
    str::from_utf8(record.value().unwrap()).unwrap().parse().unwrap()
}

pub(super) fn quick_group(config: ConsumerConfig) -> ConsumerConfig {
    config.heartbeat_interval(Duration::from_millis(20))
}

async fn until(handled: &Handled, holds: impl Fn(&[usize]) -> bool) {
    handled.subscribe().wait_for(|handled| holds(handled)).await.unwrap();
}

fn note(handled: &Handled, record: &OwnedRecord) -> Result<(), Infallible> {
    handled.send_modify(|handled| handled.push(number_of(record)));
    Ok(())
}

async fn yield_times(count: usize) {
    for _ in 0..count {
        let mut has_yielded = false;
        poll_fn(|cx| {
            cx.waker().wake_by_ref();
            if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

#[test]
fn one_partition_keeps_every_handler_busy_and_each_key_in_order() {
    both_drivers(async |rig| {
        let key_of = |number: usize| number * number % 97;
        fill(&rig, 3000, 1, key_of).await;
        let (consumer, handled) = (rig.consumer(|it| it), Handled::default());
        let (busy_keys, is_saturated) = (RefCell::new(BTreeSet::new()), watch::Sender::new(false));
        let handler = async |record: OwnedRecord| {
            let number = number_of(&record);
            assert!(busy_keys.borrow_mut().insert(key_of(number)) && busy_keys.borrow().len() <= 20);
            if busy_keys.borrow().len() == 20 {
                is_saturated.send_replace(true);
            }
            is_saturated.subscribe().wait_for(|&it| it).await.unwrap();
            yield_times(number * 7 % 13).await;
            busy_keys.borrow_mut().remove(&key_of(number));
            note(&handled, &record)
        };
        let stop = async {
            until(&handled, |handled| handled.len() == 3000).await;
            consumer.close(PATIENCE).await;
        };
        join(consumer.handle_in_key_order(Concurrency::new(20), &handler), stop).await.0.unwrap();
        let mut last_of_key = BTreeMap::new();
        assert!(
            handled.borrow().iter().all(|&number| last_of_key.insert(key_of(number), number) < Some(number))
        );
        assert!(!handled.borrow().is_sorted());
        assert_eq!(rig.committed(), Some(3000));
    });
}

#[test]
fn a_stuck_key_pauses_only_its_own_partition_and_is_resumed() {
    both_drivers(async |rig| {
        fill(&rig, 4000, 2, |_| 0).await;
        let (consumer, handled) = (rig.consumer(|it| it), Handled::default());
        let handler = async |record: OwnedRecord| {
            if number_of(&record) == 0 {
                until(&handled, |handled| handled.len() == 2000).await;
                let position = consumer.with(|consumer| consumer.position(record.partition())).unwrap();
                assert!((2..60).contains(&position.offset), "{position:?}");
                assert_eq!(consumer.with(|consumer| consumer.paused().count()), 0);
            }
            note(&handled, &record)
        };
        let stop = async {
            until(&handled, |handled| handled.len() == 4000).await;
            consumer.close(PATIENCE).await;
        };
        join(consumer.handle_in_key_order(Concurrency::new(4).max_waiting(200), &handler), stop)
            .await
            .0
            .unwrap();
        assert!(handled.borrow().iter().copied().eq((1..4000).step_by(2).chain((0..4000).step_by(2))));
    });
}

#[test]
fn after_a_failure_or_a_drop_the_next_call_starts_at_the_first_unfinished_record() {
    both_drivers(async |rig| {
        fill(&rig, 300, 1, |number| number % 3).await;
        let (consumer, handled) = (rig.consumer(|it| it), Handled::default());
        let failing = async |record: OwnedRecord| match number_of(&record) {
            100 => Err("the database is down"),
            _ => note(&handled, &record).map_err(|_| ""),
        };
        let error = consumer.handle_in_key_order(Concurrency::new(8), &failing).await.unwrap_err();
        assert_eq!(error.to_string(), "a handler failed: the database is down");
        assert!(!handled.borrow().iter().any(|&number| number >= 100 && number % 3 == 1));

        let hanging = async |record: OwnedRecord| match number_of(&record) {
            200 => std::future::pending().await,
            _ => note(&handled, &record),
        };
        let call = Box::pin(consumer.handle_in_key_order(Concurrency::new(8), &hanging));
        let meanwhile = Box::pin(async {
            until(&handled, |handled| handled.contains(&298)).await;
            let second = consumer.handle_in_key_order(Concurrency::new(1), &hanging).await;
            assert!(matches!(second, Err(HandlingError::AlreadyRunning)));
        });
        drop(select(call, meanwhile).await);
        assert!((0..200).all(|number| handled.borrow().contains(&number)));
        assert_eq!(read(&consumer, 1).await[0], "200");
    });
}

#[test]
fn a_rebalance_and_a_close_under_load_repeat_no_record() {
    both_drivers(async |rig| {
        fill(&rig, 6000, 2, |number| number * number % 31).await;
        let (handled, timer) = (Handled::default(), Duration::from_millis(1));
        let is_shared = Cell::new(false);
        let handler = async |record: OwnedRecord| {
            if !is_shared.get() {
                futures_timer::Delay::new(timer * (number_of(&record) % 9) as u32).await;
            }
            note(&handled, &record)
        };
        let first = rig.consumer(quick_group);
        let second = async {
            until(&handled, |handled| handled.len() >= 100).await;
            let second = rig.consumer(quick_group);
            let its_own = Handled::default();
            let counting = async |record: OwnedRecord| {
                _ = note(&its_own, &record);
                handler(record).await
            };
            let close_first = async {
                until(&its_own, |handled| !handled.is_empty()).await;
                first.close(PATIENCE).await;
                is_shared.set(true);
            };
            let close_second = async {
                until(&handled, |handled| BTreeSet::from_iter(handled).len() == 6000).await;
                second.close(PATIENCE).await;
            };
            join3(second.handle_in_key_order(Concurrency::new(8), &counting), close_first, close_second)
                .await
                .0
        };
        let results = join(first.handle_in_key_order(Concurrency::new(8), &handler), second).await;
        assert!(matches!(results, (Ok(()), Ok(()))), "{results:?}");
        assert_eq!(handled.borrow().len(), 6000);
    });
}

#[test]
fn a_handler_that_outlasts_a_revocation_or_a_close_is_cancelled_and_the_rest_is_committed() {
    both_drivers(async |rig| {
        fill(&rig, 10, 1, |number| number).await;
        let (consumer, started) = (rig.consumer(|it| it), Handled::default());
        let handler = async |record: OwnedRecord| {
            _ = note(&started, &record);
            if number_of(&record) == 7 { std::future::pending().await } else { Ok::<(), Infallible>(()) }
        };
        let steer = async {
            until(&started, |started| started.len() == 10).await;
            consumer.with(|consumer| consumer.subscribe([TOPIC, "another"])).unwrap();
            until(&started, |started| started.len() == 13).await;
            consumer.close(PATIENCE).await;
        };
        let concurrency = Concurrency::new(4).revocation_timeout(Duration::from_millis(50));
        join(consumer.handle_in_key_order(concurrency, &handler), steer).await.0.unwrap();
        assert_eq!(started.borrow()[10..], [7, 8, 9]);
        assert_eq!(rig.committed(), Some(7));
    });
}

#[test]
fn a_seek_past_a_failed_record_skips_no_other() {
    both_drivers(async |rig| {
        fill(&rig, 100, 1, |number| number.saturating_sub(19)).await;
        let (consumer, handled) = (rig.consumer(|it| it), Handled::default());
        let has_failed = watch::Sender::new(false);
        let handler = async |record: OwnedRecord| {
            if number_of(&record) == 25 {
                has_failed.send_replace(true);
                return Err(record);
            }
            if number_of(&record) == 0 {
                has_failed.subscribe().wait_for(|&it| it).await.unwrap();
            }
            note(&handled, &record).map_err(|_| record)
        };
        let Err(HandlingError::Handler(failed)) =
            consumer.handle_in_key_order(Concurrency::new(10), &handler).await
        else {
            panic!()
        };
        assert_eq!(consumer.with(|consumer| consumer.position(failed.partition())).unwrap().offset, 25);
        assert!((0..25).all(|number| handled.borrow().contains(&number)));
    });
}

#[test]
fn waiting_records_obey_a_pause_and_a_seek() {
    both_drivers(async |rig| {
        fill(&rig, 3000, 1, |_| 0).await;
        let (consumer, handled) = (rig.consumer(|it| it), Handled::default());
        let partition = TopicPartition::new(TOPIC, 0);
        let handler = async |record: OwnedRecord| {
            // Meanwhile later records pile up.
            yield_times(50).await;
            let is_first_time = !handled.borrow().contains(&number_of(&record));
            match number_of(&record) {
                10 if is_first_time => consumer.with(|consumer| consumer.seek(&partition, 10)).unwrap(),
                20 => consumer.with(|consumer| consumer.pause(&partition)).unwrap(),
                30 => consumer.with(|consumer| consumer.seek(&partition, 2990)).unwrap(),
                _ => {}
            }
            note(&handled, &record)
        };
        let steer = async {
            until(&handled, |handled| handled.contains(&20)).await;
            for _ in 0..20 {
                consumer.committed([partition.clone()]).await.unwrap();
            }
            assert_eq!(handled.borrow().last(), Some(&20));
            consumer.with(|consumer| consumer.resume(&partition)).unwrap();
            until(&handled, |handled| handled.contains(&2999)).await;
            consumer.close(PATIENCE).await;
        };
        join(consumer.handle_in_key_order(Concurrency::new(4), &handler), steer).await.0.unwrap();
        assert_eq!(*handled.borrow(), Vec::from_iter((0..=10).chain(10..=30).chain(2990..3000)));
        assert_eq!(rig.committed(), Some(3000));
    });
}

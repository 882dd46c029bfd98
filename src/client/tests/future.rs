use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use super::*;

fn pending() -> (RequestFuture<u32, Abandoned>, Promise<u32, Abandoned>) {
    RequestFuture::new()
}

#[test]
fn cnc_7_listeners_fire_once_in_order_and_a_late_one_at_once() {
    let (mut future, promise) = pending();
    let heard = Arc::new(Mutex::new(Vec::new()));
    let listener = |name: &'static str| {
        let heard = Arc::clone(&heard);
        move |result: &Result<u32, Abandoned>| lock(&heard).push((name, *result))
    };
    future.add_listener(listener("first"));
    future.add_listener(listener("second"));
    assert_eq!((future.is_done(), future.take(), lock(&heard).len()), (false, None, 0));

    promise.complete(Ok(7));
    future.add_listener(listener("late"));
    assert_eq!(*lock(&heard), [("first", Ok(7)), ("second", Ok(7)), ("late", Ok(7))]);
    assert_eq!((future.take(), future.take(), future.is_done()), (Some(Ok(7)), None, true));
}

#[test]
fn cnc_7_a_dropped_promise_or_a_panicking_listener_still_ends_the_future() {
    let (mut future, promise) = pending();
    drop(promise);
    assert_eq!(future.take(), Some(Err(Abandoned)));

    let (mut future, promise) = pending();
    future.add_listener(|_| panic!("a listener's own bug"));
    assert!(std::thread::spawn(|| promise.complete(Ok(1))).join().is_err());
    assert_eq!(future.take(), Some(Err(Abandoned)));
}

#[test]
fn cnc_8_compose_lets_an_adapter_decide_and_chain_passes_on() {
    for (outcome, expected) in [(Ok(2), Ok(20)), (Err(Abandoned), Ok(0))] {
        let (first, promise) = pending();
        let (second, second_promise) = pending();
        let mut composed = first.compose(move |result, promise| match result {
            Ok(_) => second.chain(promise),
            Err(_) => promise.complete(Ok(0)),
        });
        promise.complete(outcome);
        assert_eq!(composed.is_done(), outcome.is_err());
        second_promise.complete(Ok(20));
        assert_eq!(composed.take(), Some(expected));
    }

    let ((ended, promise), (mut next, next_promise)) = (pending(), pending());
    promise.complete(Err(Abandoned));
    ended.chain(next_promise);
    assert_eq!(next.take(), Some(Err(Abandoned)));
}

#[test]
fn it_can_be_awaited() {
    struct Counter(AtomicUsize);
    impl Wake for Counter {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::SeqCst);
        }
    }
    let wakes = Arc::new(Counter(AtomicUsize::new(0)));
    let waker = Waker::from(Arc::clone(&wakes));
    let (mut future, promise) = pending();
    assert_eq!(Pin::new(&mut future).poll(&mut Context::from_waker(&waker)), Poll::Pending);
    promise.complete(Ok(3));
    assert_eq!(wakes.0.load(Ordering::SeqCst), 1);
    assert_eq!(Pin::new(&mut future).poll(&mut Context::from_waker(&waker)), Poll::Ready(Ok(3)));
}

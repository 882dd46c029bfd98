use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{self, Poll};

use super::Event;
use crate::common::{Waker, lock};

/// One [`Host`](super::Host)'s events, from when they happen until its `wait` takes them. Clones share them.
///
/// It holds each event once, so it stays small however long the client goes without a poll.
#[derive(Clone, Debug, Default)]
pub struct EventQueue(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    pending: Mutex<Pending>,
    /// Whether any is pending. Every deadline and every poll asks, so this spares them the lock.
    has_events: AtomicBool,
}

#[derive(Debug, Default)]
struct Pending {
    events: Vec<Event>,
    /// By `index_of`.
    is_queued: Vec<bool>,
    loop_waker: Option<task::Waker>,
}

fn index_of(event: Event) -> usize {
    match event {
        Event::Woken => 0,
        Event::Acceptable => 1,
        Event::Readable(slot) => 2 + 3 * slot,
        Event::Arrived(slot) => 3 + 3 * slot,
        Event::Writable(slot) => 4 + 3 * slot,
    }
}

impl EventQueue {
    /// An empty queue, for a loop that awaits [`ready`](Self::ready).
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty queue, for a loop whose wait `loop_waker` ends.
    pub fn waking(loop_waker: task::Waker) -> Self {
        let queue = Self::new();
        lock(&queue.0.pending).loop_waker = Some(loop_waker);
        queue
    }

    /// Adds an event from any thread or task, and wakes the loop.
    pub fn notify(&self, event: Event) {
        let mut pending = lock(&self.0.pending);
        // With events pending, the client's deadline is now and its loop is not asleep.
        let sleeper = pending.loop_waker.clone().filter(|_| pending.events.is_empty());
        self.add(event, &mut pending);
        drop(pending);
        if let Some(sleeper) = sleeper {
            sleeper.wake();
        }
    }

    /// Adds an event and wakes nobody. It is for the loop itself, which will read the client's deadline before it next waits.
    pub fn push(&self, event: Event) {
        self.add(event, &mut lock(&self.0.pending));
    }

    fn add(&self, event: Event, pending: &mut Pending) {
        let index = index_of(event);
        if pending.is_queued.len() <= index {
            pending.is_queued.resize(index + 1, false);
        }
        if !std::mem::replace(&mut pending.is_queued[index], true) {
            pending.events.push(event);
        }
        self.0.has_events.store(true, Ordering::SeqCst);
    }

    /// Moves every event to the end of `events`, for [`Host::wait`](super::Host::wait).
    pub fn drain_into(&self, events: &mut Vec<Event>) {
        if !self.has_events() {
            return;
        }
        let pending = &mut *lock(&self.0.pending);
        for event in pending.events.drain(..) {
            pending.is_queued[index_of(event)] = false;
            events.push(event);
        }
        self.0.has_events.store(false, Ordering::SeqCst);
    }

    /// For [`Host::has_events`](super::Host::has_events).
    pub fn has_events(&self) -> bool {
        self.0.has_events.load(Ordering::SeqCst)
    }

    /// For [`Host::waker`](super::Host::waker).
    pub fn waker(&self) -> Waker {
        task::Waker::from(Arc::new(QueueWaker(self.clone()))).into()
    }

    /// Ends once the queue has an event. Only the task that awaited it last is woken.
    pub async fn ready(&self) {
        poll_fn(|cx| {
            let mut pending = lock(&self.0.pending);
            if !pending.events.is_empty() {
                return Poll::Ready(());
            }
            pending.loop_waker = Some(cx.waker().clone());
            Poll::Pending
        })
        .await;
    }
}

struct QueueWaker(EventQueue);

impl task::Wake for QueueWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.notify(Event::Woken);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_held_once_until_it_is_taken() {
        let queue = EventQueue::new();
        let happenings = [Event::Writable(3), Event::Readable(3), Event::Woken, Event::Acceptable];
        for _ in 0..2 {
            for event in happenings.repeat(100) {
                queue.push(event);
            }
            let mut events = Vec::new();
            queue.drain_into(&mut events);
            assert_eq!(events, happenings);
            assert!(!queue.has_events());
        }
    }
}

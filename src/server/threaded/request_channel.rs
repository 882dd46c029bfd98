//! The queue between Processors and handler threads, which also keeps count of those threads.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::common::{Waiters, Waker, lock};
use crate::io::{Clock, SystemClock};
use crate::server::{IncomingRequest, Responder, ThreadTime};

pub(super) type Work = (IncomingRequest, Responder);

pub(super) struct RequestChannel {
    state: Mutex<State>,
    changed: Condvar,
    capacity: usize,
}

struct State {
    queue: VecDeque<Work>,
    /// Processors that found the queue full.
    processors: Waiters,
    wanted_threads: usize,
    threads: usize,
    idle_threads: usize,
    time: ThreadTime,
    counted_to: Instant,
}

impl State {
    /// Brings the times up to now. Call it before either count of threads changes.
    fn count_time(&mut self) {
        let now = SystemClock.now();
        let elapsed = now - std::mem::replace(&mut self.counted_to, now);
        self.time.idle += elapsed * self.idle_threads as u32;
        self.time.total += elapsed * self.threads as u32;
    }
}

impl RequestChannel {
    pub(super) fn new(capacity: usize) -> Self {
        let state = State {
            queue: VecDeque::new(),
            processors: Waiters::default(),
            wanted_threads: 0,
            threads: 0,
            idle_threads: 0,
            time: ThreadTime::default(),
            counted_to: SystemClock.now(),
        };
        Self { state: Mutex::new(state), changed: Condvar::new(), capacity }
    }

    /// Gives the work back if the queue is full. `processor` is then woken when it has room.
    pub(super) fn offer(&self, work: Work, processor: &Waker) -> Option<Work> {
        let mut state = lock(&self.state);
        if state.queue.len() >= self.capacity || state.wanted_threads == 0 {
            state.processors.add(processor);
            return Some(work);
        }
        state.queue.push_back(work);
        let has_sleeper = state.idle_threads > 0;
        drop(state);
        if has_sleeper {
            self.changed.notify_one();
        }
        None
    }

    /// Waits for work. `None` tells the calling thread that it is one too many, and it is no longer counted.
    pub(super) fn next(&self) -> Option<Work> {
        let mut state = lock(&self.state);
        loop {
            if state.threads > state.wanted_threads {
                self.retire(state);
                return None;
            } else if let Some(work) = state.queue.pop_front() {
                state.processors.wake_all();
                return Some(work);
            }
            state.count_time();
            state.idle_threads += 1;
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.count_time();
            state.idle_threads -= 1;
        }
    }

    fn retire(&self, mut state: MutexGuard<'_, State>) {
        state.count_time();
        state.threads -= 1;
        // The wake-up that this thread had may have been meant for a request.
        self.changed.notify_one();
    }

    /// Has `spawn` start threads until there are `wanted`. Those over that end after their current request.
    pub(super) fn resize(
        &self,
        wanted: usize,
        mut spawn: impl FnMut() -> std::io::Result<()>,
    ) -> std::io::Result<()> {
        let mut state = lock(&self.state);
        state.count_time();
        state.wanted_threads = wanted;
        self.changed.notify_all();
        while state.threads < wanted {
            spawn()?;
            state.threads += 1;
        }
        Ok(())
    }

    /// Ends every thread, and drops the requests that none has begun.
    pub(super) fn close(&self) {
        let mut state = lock(&self.state);
        state.wanted_threads = 0;
        let _abandoned = std::mem::take(&mut state.queue);
        drop(state);
        self.changed.notify_all();
    }

    pub(super) fn size_and_time(&self) -> (usize, ThreadTime) {
        let mut state = lock(&self.state);
        state.count_time();
        (state.queue.len(), state.time)
    }
}

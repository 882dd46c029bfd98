//! One client, under the lock that its handles and its driver share.
//!
//! A handle calls the client directly, so a record is copied once, as without a handle. The driver waits outside the
//! lock, and takes it only to poll without waiting.

use std::future::poll_fn;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::waiters::{Place, Waiters, Want};
use crate::common::{Pollable, lock};

/// How long a client has to close once its last handle is dropped.
const UNATTENDED_CLOSE: Duration = Duration::from_secs(30);

/// A client, with what its handles keep beside it.
pub(super) trait Driven: Send + 'static {
    fn client(&mut self) -> &mut impl Pollable;

    /// Whether the call that has just been made is known to have left the client's deadline alone. Working a deadline out
    /// costs more than sending a record.
    fn take_quiet(&mut self) -> bool {
        false
    }

    /// Hands what a poll has brought to those who wait for it.
    fn collect(&mut self, waiters: &mut Waiters);

    /// Begins a close that needs nothing more of the application.
    fn close(&mut self, timeout: Duration);

    fn is_closed(&self) -> bool;

    /// What it has for those who wait for room.
    fn free_room(&self) -> usize {
        0
    }

    /// Ends whatever is still open, since no poll will follow.
    fn abandon(&mut self, _: &mut Waiters) {}
}

pub(super) struct State<D> {
    pub(super) driven: D,
    pub(super) waiters: Waiters,
    /// `None` while a turn is coming anyway.
    sleeper: Option<Sleeper>,
    pub(super) has_stopped: bool,
}

/// The driver, between two turns.
struct Sleeper {
    waker: Waker,
    until: Option<Instant>,
}

impl<D: Driven> State<D> {
    /// Wakes the driver if a call has brought the client's deadline forward.
    #[inline]
    pub(super) fn stir(&mut self) {
        let Self { driven, sleeper, waiters, .. } = self;
        if driven.take_quiet() {
            return;
        }
        let is_late = |sleeper: &mut Sleeper| {
            driven.client().next_deadline().is_some_and(|at| sleeper.until.is_none_or(|until| at < until))
        };
        if let Some(sleeper) = sleeper.take_if(is_late) {
            waiters.due.push(sleeper.waker);
        }
    }

    /// Whether the client is still usable.
    fn poll(&mut self) -> bool {
        match catch_unwind(AssertUnwindSafe(|| self.driven.client().poll(Some(Duration::ZERO)))) {
            Ok(Ok(())) => {
                self.driven.collect(&mut self.waiters);
                return true;
            }
            Ok(Err(error)) => log::error!("a client is closed, since its selector failed: {error}"),
            Err(_) => log::error!("a client is closed, since its poll panicked"),
        }
        false
    }

    fn stop(&mut self) {
        if !self.driven.is_closed() {
            self.driven.close(Duration::ZERO);
            self.poll();
        }
        self.driven.abandon(&mut self.waiters);
        self.waiters.due.extend(self.sleeper.take().map(|sleeper| sleeper.waker));
        self.waiters.wake_all();
        self.has_stopped = true;
    }
}

pub(super) struct Shared<D>(Mutex<State<D>>);

impl<D: Driven> Shared<D> {
    #[inline]
    pub(super) fn lock<T>(&self, work: impl FnOnce(&mut State<D>) -> T) -> T {
        let mut state = lock(&self.0);
        let result = work(&mut state);
        let Waiters { due, spent, .. } = &mut state.waiters;
        if !(due.is_empty() && spent.is_empty()) {
            let due = std::mem::take(due);
            let _spent = std::mem::take(spent);
            drop(state);
            for waker in due {
                waker.wake();
            }
        }
        result
    }

    /// Makes a call that may give the driver work.
    pub(super) fn call<T>(&self, call: impl FnOnce(&mut D) -> T) -> T {
        self.lock(|state| {
            let result = call(&mut state.driven);
            state.stir();
            result
        })
    }

    /// Gives what `look` finds, or else has `cx` woken with those who wait for the same.
    #[inline]
    pub(super) fn poll_for<T>(
        &self,
        want: Want,
        place: &mut Option<Place>,
        cx: &Context<'_>,
        look: impl FnOnce(&mut State<D>) -> Option<T>,
    ) -> Poll<T> {
        self.lock(|state| {
            let found = look(state);
            state.stir();
            match found {
                Some(_) => state.waiters.remove(place, || state.driven.free_room()),
                None => state.waiters.add(want, place, cx.waker(), || state.driven.free_room()),
            }
            found.map_or(Poll::Pending, Poll::Ready)
        })
    }

    #[inline]
    pub(super) fn give_up(&self, place: &mut Option<Place>) {
        if place.is_some() {
            self.lock(|state| state.waiters.remove(place, || state.driven.free_room()));
        }
    }

    /// Waits until `look` finds something. The future is ready in that same poll, so a drop loses nothing.
    #[inline]
    pub(super) async fn until<T>(&self, want: Want, mut look: impl FnMut(&mut State<D>) -> Option<T>) -> T {
        struct Waiting<'a, D: Driven>(&'a Shared<D>, Option<Place>);

        impl<D: Driven> Drop for Waiting<'_, D> {
            fn drop(&mut self) {
                self.0.give_up(&mut self.1);
            }
        }

        let mut waiting = Waiting(self, None);
        poll_fn(|cx| self.poll_for(want, &mut waiting.1, cx, &mut look)).await
    }

    pub(super) async fn close(&self, timeout: Duration) {
        self.call(|driven| driven.close(timeout));
        self.until(Want::Stop, |state| state.has_stopped.then_some(())).await;
    }
}

/// What a driver does next with a client.
pub(super) enum Next {
    /// Waits for its descriptor, the waker or this deadline.
    Wait(Option<Instant>),
    Stop,
}

/// A driver's view of any client.
pub(super) trait Turns: Send + Sync {
    fn turn(&self, waker: &Waker) -> Next;

    fn stop(&self);
}

impl<D: Driven> Turns for Shared<D> {
    fn turn(&self, waker: &Waker) -> Next {
        self.lock(|state| {
            if !state.poll() || state.driven.is_closed() {
                return Next::Stop;
            }
            let until = state.driven.client().next_deadline();
            state.sleeper = Some(Sleeper { waker: waker.clone(), until });
            Next::Wait(until)
        })
    }

    fn stop(&self) {
        self.lock(State::stop);
    }
}

/// What the clones of a handle share. The client closes when it is dropped.
pub(super) struct Owner<D: Driven>(pub(super) Arc<Shared<D>>);

impl<D: Driven> Owner<D> {
    pub(super) fn new(driven: D) -> Self {
        let state = State { driven, waiters: Waiters::default(), sleeper: None, has_stopped: false };
        Self(Arc::new(Shared(Mutex::new(state))))
    }
}

impl<D: Driven> Deref for Owner<D> {
    type Target = Shared<D>;

    fn deref(&self) -> &Shared<D> {
        &self.0
    }
}

impl<D: Driven> Drop for Owner<D> {
    fn drop(&mut self) {
        self.call(|driven| driven.close(UNATTENDED_CLOSE));
    }
}

macro_rules! opaque_debug {
    ($handle:ident) => {
        impl std::fmt::Debug for $handle {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($handle)).finish_non_exhaustive()
            }
        }
    };
}
pub(super) use opaque_debug;

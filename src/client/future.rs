//! A one-shot cell between whoever ends an operation and whoever owns its result.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Context, Poll};

use thiserror::Error;

use super::{Delivery, RequestError};
use crate::common::lock;

/// The error of a future whose [`Promise`] was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[error("the operation was dropped before it ended")]
pub struct Abandoned;

impl From<Abandoned> for RequestError {
    fn from(_: Abandoned) -> Self {
        Self::Abandoned { delivery: Delivery::PerhapsWritten }
    }
}

type Listener<T, E> = Box<dyn FnOnce(&Result<T, E>) + Send>;
type Owner<T, E> = Box<dyn FnOnce(Result<T, E>) + Send>;

enum State<T, E> {
    Pending { listeners: Vec<Listener<T, E>>, owner: Option<Owner<T, E>>, task: Option<task::Waker> },
    Done(Result<T, E>),
    Taken,
}

/// A result that comes later, once. Listeners borrow it, and one owner takes it.
///
/// It makes no progress by itself: someone must poll the client. Where another task does that, it can be
/// awaited. Dropping it does not cancel the request, and its listeners still fire.
#[must_use]
pub struct RequestFuture<T, E = RequestError>(Arc<Mutex<State<T, E>>>);

/// The right to end a [`RequestFuture`]. Using it consumes it, so a future cannot end twice.
/// Dropping it unused ends the future with [`Abandoned`].
///
/// ```compile_fail,E0382
/// // CNC-7
/// fn complete_twice(promise: kloop::client::Promise<u32>) {
///     promise.complete(Ok(1));
///     promise.complete(Ok(2));
/// }
/// ```
#[must_use = "dropping it ends its future as abandoned"]
pub struct Promise<T, E: From<Abandoned> = RequestError>(Option<Arc<Mutex<State<T, E>>>>);

impl<T, E: From<Abandoned>> RequestFuture<T, E> {
    /// A pending future, and the promise that ends it.
    pub fn new() -> (Self, Promise<T, E>) {
        let state = Arc::new(Mutex::new(State::Pending { listeners: Vec::new(), owner: None, task: None }));
        (Self(Arc::clone(&state)), Promise(Some(state)))
    }
}

impl<T, E> RequestFuture<T, E> {
    /// Whether it has ended.
    pub fn is_done(&self) -> bool {
        !matches!(*lock(&self.0), State::Pending { .. })
    }

    /// The result, if it has come and has not been taken.
    pub fn take(&mut self) -> Option<Result<T, E>> {
        lock(&self.0).take()
    }

    /// Calls `listener` with the result: on the thread that ends the future, after the listeners added before
    /// it, or at once if the future has ended. Once the result is taken, there is nothing to call it with.
    pub fn add_listener(&mut self, listener: impl FnOnce(&Result<T, E>) + Send + 'static) {
        match &mut *lock(&self.0) {
            State::Pending { listeners, .. } => listeners.push(Box::new(listener)),
            // The promise is spent and `self` is borrowed, so the listener cannot ask for this lock.
            State::Done(result) => listener(result),
            State::Taken => {}
        }
    }

    /// A new future, which `adapter` ends as it sees fit, at once or later, given this one's result.
    pub fn compose<U: Send + 'static, F: From<Abandoned> + Send + 'static>(
        self,
        adapter: impl FnOnce(Result<T, E>, Promise<U, F>) + Send + 'static,
    ) -> RequestFuture<U, F> {
        let (composed, promise) = RequestFuture::new();
        self.hand_to(Box::new(move |result| adapter(result, promise)));
        composed
    }

    /// Ends another future with this one's result, unchanged.
    pub fn chain(self, next: Promise<T, E>)
    where
        T: Send + 'static,
        E: From<Abandoned> + Send + 'static,
    {
        self.hand_to(Box::new(move |result| next.complete(result)));
    }

    pub(super) fn wake_when_done(&self, waker: impl Into<task::Waker>) {
        if let State::Pending { task, .. } = &mut *lock(&self.0) {
            *task = Some(waker.into());
        }
    }

    fn hand_to(self, new_owner: Owner<T, E>) {
        let mut state = lock(&self.0);
        if let State::Pending { owner, .. } = &mut *state {
            *owner = Some(new_owner);
            return;
        }
        let result = state.take();
        drop(state);
        if let Some(result) = result {
            new_owner(result);
        }
    }
}

impl<T, E> State<T, E> {
    fn take(&mut self) -> Option<Result<T, E>> {
        match std::mem::replace(self, Self::Taken) {
            Self::Done(result) => Some(result),
            other => {
                *self = other;
                None
            }
        }
    }
}

impl<T, E> Future for RequestFuture<T, E> {
    type Output = Result<T, E>;

    /// # Panics
    /// If the result has already been taken.
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = lock(&self.0);
        if let State::Pending { task, .. } = &mut *state {
            *task = Some(context.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(state.take().expect("a RequestFuture was polled after its result was taken"))
    }
}

impl<T, E: From<Abandoned>> Promise<T, E> {
    /// Ends the future, and calls its listeners on this thread.
    pub fn complete(mut self, result: Result<T, E>) {
        self.settle(result);
        self.0 = None;
    }

    /// No lock is held while others' code runs, and a listener added meanwhile is called in its turn.
    /// If one panics, dropping the promise still ends the future.
    fn settle(&self, result: Result<T, E>) {
        let Some(shared) = &self.0 else { return };
        loop {
            let mut state = lock(shared);
            let State::Pending { listeners, owner, task } = &mut *state else { return };
            if !listeners.is_empty() {
                let listeners = std::mem::take(listeners);
                drop(state);
                for listener in listeners {
                    listener(&result);
                }
            } else if let Some(owner) = owner.take() {
                *state = State::Taken;
                drop(state);
                return owner(result);
            } else {
                let task = task.take();
                *state = State::Done(result);
                drop(state);
                if let Some(task) = task {
                    task.wake();
                }
                return;
            }
        }
    }
}

impl<T, E: From<Abandoned>> Drop for Promise<T, E> {
    fn drop(&mut self) {
        if self.0.is_some() {
            self.settle(Err(Abandoned.into()));
        }
    }
}

impl<T, E> fmt::Debug for RequestFuture<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestFuture").field("is_done", &self.is_done()).finish()
    }
}

impl<T, E: From<Abandoned>> fmt::Debug for Promise<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Promise").finish_non_exhaustive()
    }
}

/// Empties `slot` if its request has finished, and returns the result.
pub(crate) fn take_finished<T: Send + 'static>(
    slot: &mut Option<RequestFuture<T>>,
) -> Option<Result<T, RequestError>> {
    slot.take_if(|future| future.is_done())?.take()
}

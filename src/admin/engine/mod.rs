//! What carries every call out. A call is a [`Task`], made of one or more [`Batch`]es. A batch hands its items to a
//! `Dispatcher`, which finds each one's broker by its [`Route`], and retries.

mod batch;
mod dispatch;
mod route;

use std::collections::BTreeMap;
use std::time::Instant;

use fastrand::Rng;

pub(super) use self::batch::{Answers, Batch};
pub(super) use self::route::{Route, cluster_in, metadata_of};
use super::{AdminError, AdminErrorKind};
use crate::client::{ClientResponse, NetworkClient, RequestId};
use crate::common::{earliest, millis};

pub(super) struct Context {
    pub(super) client: NetworkClient,
    /// Those that the last poll brought.
    pub(super) responses: BTreeMap<RequestId, ClientResponse>,
    /// When the last poll's I/O ended.
    pub(super) now: Instant,
    pub(super) next_timer: Option<Instant>,
    /// The deadline of the call that is being advanced.
    pub(super) deadline: Instant,
    /// Why that call must end now, if it must. Every task then gives its result at once.
    pub(super) stop: Option<AdminErrorKind>,
    rng: Rng,
}

impl Context {
    pub(super) fn new(mut client: NetworkClient) -> Self {
        let now = client.polled_at();
        let rng = client.fork_rng();
        Self { client, responses: BTreeMap::new(), now, next_timer: None, deadline: now, stop: None, rng }
    }

    pub(super) fn wake_at(&mut self, at: Instant) {
        self.next_timer = earliest([self.next_timer, Some(at)]);
    }

    /// How long a broker may work on a request. It should give up before we do, so that we hear why.
    fn broker_timeout_ms(&self) -> i32 {
        let left = self.deadline.saturating_duration_since(self.now);
        // Some APIs take 0 to mean that the broker need not wait for the outcome.
        millis(left.min(self.client.config().request_timeout) / 10 * 9).max(1)
    }
}

type Step<T> = Box<dyn FnMut(&mut Context) -> Option<T> + Send>;

/// Work that gives a `T` once. It is looked at in every turn until then.
pub(super) struct Task<T>(Step<T>);

impl<T: Send + 'static> Task<T> {
    pub(super) fn ready(value: T) -> Self {
        let mut value = Some(value);
        Self(Box::new(move |_| value.take()))
    }

    pub(super) fn advance(&mut self, cx: &mut Context) -> Option<T> {
        self.0(cx)
    }

    pub(super) fn map<U>(mut self, change: impl FnOnce(T) -> U + Send + 'static) -> Task<U> {
        let mut change = Some(change);
        Task(Box::new(move |cx| {
            let value = self.advance(cx)?;
            Some(change.take()?(value))
        }))
    }

    /// Goes on with the task that `next` makes of this one's result, under the same deadline.
    pub(super) fn then<U: Send + 'static>(self, next: impl FnOnce(T) -> Task<U> + Send + 'static) -> Task<U> {
        let mut first = self.map(next);
        let mut second = None;
        Task(Box::new(move |cx| {
            if second.is_none() {
                second = first.advance(cx);
            }
            second.as_mut()?.advance(cx)
        }))
    }
}

impl<T: Send + 'static> Task<Result<T, AdminError>> {
    /// Like [`then`](Self::then), unless this one fails.
    pub(super) fn and_then<U: Send + 'static>(
        self,
        next: impl FnOnce(T) -> Task<Result<U, AdminError>> + Send + 'static,
    ) -> Task<Result<U, AdminError>> {
        self.then(|result| result.map_or_else(|error| Task::ready(Err(error)), next))
    }
}

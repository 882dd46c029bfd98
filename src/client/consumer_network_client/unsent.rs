//! Requests that wait for their connection. They sit behind a lock, so nothing here may end a future, whose
//! listeners could send again. Results go into the caller's list.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::{Duration, Instant};

use crate::client::node::Key;
use crate::client::request::{AnyResponse, Outgoing};
use crate::client::{ConnectionError, Delivery, Destination, Node, RequestError};

pub(super) type Completer = Box<dyn FnOnce(Result<AnyResponse, RequestError>) + Send>;
pub(super) type Completion = (Completer, Result<AnyResponse, RequestError>);

pub(super) struct UnsentRequest {
    pub(super) request: Outgoing,
    pub(super) completer: Completer,
    pub(super) timeout: Duration,
    pub(super) expires_at: Instant,
}

impl UnsentRequest {
    fn expire(self, node: &Node, problem: Option<ConnectionError>) -> Completion {
        let api = self.request.body.api();
        let node = node.clone();
        let timeout = self.timeout;
        (self.completer, Err(RequestError::Expired { api, node, timeout, problem }))
    }
}

/// Never empty.
struct Queue {
    to: Destination,
    requests: VecDeque<UnsentRequest>,
    /// No request expires before this. It may be early, after the first to expire has been sent.
    first_expiry: Instant,
}

pub(super) struct UnsentRequests {
    queues: BTreeMap<Key, Queue>,
    disconnects: BTreeMap<Key, Destination>,
    len: usize,
    limit: usize,
    is_closed: bool,
}

impl UnsentRequests {
    pub(super) fn new(limit: usize) -> Self {
        Self { queues: BTreeMap::new(), disconnects: BTreeMap::new(), len: 0, limit, is_closed: false }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn len_for(&self, key: Key) -> usize {
        self.queues.get(&key).map_or(0, |queue| queue.requests.len())
    }

    /// Gives the request's result if it is refused.
    pub(super) fn push(&mut self, to: Destination, unsent: UnsentRequest) -> Option<Completion> {
        if self.is_closed {
            return Some((unsent.completer, Err(RequestError::Abandoned { delivery: Delivery::NotWritten })));
        } else if self.len == self.limit {
            return Some((unsent.completer, Err(RequestError::QueueFull { limit: self.limit })));
        }
        let fresh = || Queue { to: to.clone(), requests: VecDeque::new(), first_expiry: unsent.expires_at };
        let queue = self.queues.entry(to.key()).or_insert_with(fresh);
        // The newest request knows the node's address best.
        queue.to = to;
        queue.first_expiry = queue.first_expiry.min(unsent.expires_at);
        queue.requests.push_back(unsent);
        self.len += 1;
        None
    }

    pub(super) fn destination_after(&self, previous: Option<Key>) -> Option<Destination> {
        let (_, queue) = self.queues.range((previous.map_or(Unbounded, Excluded), Unbounded)).next()?;
        Some(queue.to.clone())
    }

    /// The oldest request that may still be sent.
    pub(super) fn pop(
        &mut self,
        key: Key,
        now: Instant,
        results: &mut VecDeque<Completion>,
    ) -> Option<UnsentRequest> {
        let queue = self.queues.get_mut(&key)?;
        let mut next = None;
        while next.is_none()
            && let Some(unsent) = queue.requests.pop_front()
        {
            self.len -= 1;
            if now < unsent.expires_at {
                next = Some(unsent)
            } else {
                results.push_back(unsent.expire(&queue.to.node, None))
            }
        }
        if queue.requests.is_empty() {
            self.queues.remove(&key);
        }
        next
    }

    pub(super) fn fail(&mut self, key: Key, error: &ConnectionError, results: &mut VecDeque<Completion>) {
        for unsent in self.queues.remove(&key).into_iter().flat_map(|queue| queue.requests) {
            self.len -= 1;
            results.push_back((unsent.completer, Err(RequestError::for_unsent(error.clone()))));
        }
    }

    pub(super) fn expire(
        &mut self,
        now: Instant,
        problem: impl Fn(Key) -> Option<ConnectionError>,
        results: &mut VecDeque<Completion>,
    ) {
        self.queues.retain(|&key, queue| {
            if now < queue.first_expiry {
                return true;
            }
            let (live, expired): (VecDeque<_>, _) =
                queue.requests.drain(..).partition(|unsent| now < unsent.expires_at);
            self.len -= expired.len();
            results.extend(expired.into_iter().map(|unsent| unsent.expire(&queue.to.node, problem(key))));
            queue.first_expiry = live.iter().map(|unsent| unsent.expires_at).min().unwrap_or(now);
            queue.requests = live;
            !queue.requests.is_empty()
        });
    }

    pub(super) fn next_expiry(&self) -> Option<Instant> {
        self.queues.values().map(|queue| queue.first_expiry).min()
    }

    pub(super) fn has_work(&self, can_advance: impl Fn(&Destination) -> bool) -> bool {
        !self.disconnects.is_empty() || self.queues.values().any(|queue| can_advance(&queue.to))
    }

    pub(super) fn request_disconnect(&mut self, to: Destination) {
        self.disconnects.insert(to.key(), to);
    }

    pub(super) fn take_disconnects(&mut self) -> impl Iterator<Item = Destination> + use<> {
        std::mem::take(&mut self.disconnects).into_values()
    }

    /// Refuses further requests, and gives up those that wait.
    pub(super) fn close(&mut self) -> Vec<Completer> {
        self.is_closed = true;
        self.len = 0;
        let requests = std::mem::take(&mut self.queues).into_values().flat_map(|queue| queue.requests);
        requests.map(|unsent| unsent.completer).collect()
    }
}

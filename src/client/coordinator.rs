use std::time::{Duration, Instant};

use fastrand::Rng;

use super::connection::SILENCE;
use super::find_coordinator::{CoordinatorKind, only_coordinator_in};
use super::{ConsumerNetworkClient, Destination, Lane, Node, RequestError, RequestFuture};
use crate::common::{Backoff, NodeId, Retry, after};
use crate::protocol::ErrorCode;
use crate::protocol::messages::FindCoordinatorResponse;

/// Finds the broker that coordinates a group, and finds it again when it is lost.
pub(crate) struct Coordinator {
    key: String,
    backoff: Backoff,
    rng: Rng,
    state: State,
    /// It counts the failures since the coordinator last gave a good response.
    retry: Retry,
}

enum State {
    Unknown,
    Finding(Question),
    Known(Destination),
}

struct Question {
    future: RequestFuture<FindCoordinatorResponse>,
    node: NodeId,
    /// When to see whether another broker should be asked instead.
    review_at: Instant,
    patience: Duration,
}

impl Question {
    fn ask(
        key: &str,
        node: &Node,
        patience: Duration,
        client: &mut ConsumerNetworkClient,
        now: Instant,
    ) -> Self {
        let future = client.send(node, CoordinatorKind::Group.request(vec![key.to_owned()]));
        Self { future, node: node.id(), review_at: after(now, patience), patience }
    }

    /// Turns to another broker if this one may be hung. The patience grows, so that a slow cluster answers in the end.
    fn review(&mut self, key: &str, client: &mut ConsumerNetworkClient, now: Instant) {
        if now < self.review_at {
            return;
        }
        let is_silent =
            |node: NodeId, client: &ConsumerNetworkClient| client.network_client().is_silent(node);
        match client
            .least_loaded_node()
            .filter(|other| other.id() != self.node && !is_silent(other.id(), client))
        {
            Some(other) => *self = Self::ask(key, &other, self.patience.saturating_mul(2), client, now),
            None => self.review_at = after(now, SILENCE / 2),
        }
    }
}

/// How the search stands.
pub(crate) enum Search {
    Found(Destination),
    /// Look again after the client's next poll, or at the [deadline](Coordinator::deadline).
    Waiting,
    /// An attempt has just failed. The next follows a backoff.
    Refused {
        code: ErrorCode,
        message: Option<String>,
    },
    Failed(RequestError),
}

impl Coordinator {
    pub(crate) fn of_group(group: &str, backoff: Backoff, rng: Rng) -> Self {
        Self { key: group.to_owned(), backoff, rng, state: State::Unknown, retry: Retry::default() }
    }

    /// Call it only while there is something to send, so that an idle client looks for nobody.
    pub(crate) fn search(&mut self, client: &mut ConsumerNetworkClient, now: Instant) -> Search {
        let failure = match &mut self.state {
            State::Known(destination) => return Search::Found(destination.clone()),
            State::Unknown => {
                if self.retry.waits_until(now).is_none()
                    && let Some(node) = client.least_loaded_node()
                {
                    self.state = State::Finding(Question::ask(&self.key, &node, SILENCE, client, now));
                }
                return Search::Waiting;
            }
            State::Finding(question) => match question.future.take() {
                None => {
                    question.review(&self.key, client, now);
                    return Search::Waiting;
                }
                // Another broker may take the login, and any can answer this.
                Some(Err(error))
                    if error.is_authentication() && client.network_client().login_refusal().is_none() =>
                {
                    Search::Waiting
                }
                Some(Err(error)) => Search::Failed(error),
                Some(Ok(found)) => match only_coordinator_in(found) {
                    Err((code, message)) => Search::Refused { code, message },
                    Ok(node) => {
                        log::debug!("{node} coordinates {:?}", self.key);
                        self.state = State::Known(node.lane(Lane::COORDINATOR));
                        return Search::Found(node.lane(Lane::COORDINATOR));
                    }
                },
            },
        };
        self.back_off(now);
        failure
    }

    /// Closes the coordinator's connection, which fails every request on it.
    pub(crate) fn lose(&mut self, client: &mut ConsumerNetworkClient, now: Instant) {
        if let State::Known(destination) = &self.state {
            log::debug!("{} no longer coordinates {:?}", destination.node, self.key);
            client.disconnect(destination);
            self.back_off(now);
        }
    }

    /// When the search has something to do, unless a response comes first.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        match &self.state {
            State::Unknown => self.retry.not_before(),
            State::Finding(question) => Some(question.review_at),
            State::Known(_) => None,
        }
    }

    pub(crate) fn on_answer(&mut self) {
        // A response that was read late must not lift the backoff of a search that has begun since.
        if let State::Known(_) = self.state {
            self.retry = Retry::default();
        }
    }

    /// Whether a coordinator that answers this must be looked up again.
    pub(crate) fn has_moved(code: ErrorCode) -> bool {
        matches!(
            code,
            ErrorCode::NOT_COORDINATOR | ErrorCode::COORDINATOR_NOT_AVAILABLE | ErrorCode::REQUEST_TIMED_OUT
        )
    }

    fn back_off(&mut self, now: Instant) {
        self.state = State::Unknown;
        self.retry = self.retry.after_failure(self.backoff, now, &mut self.rng);
    }
}

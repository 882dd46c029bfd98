use std::time::{Duration, Instant};

use fastrand::Rng;

use super::connection::SILENCE;
use super::{ConsumerNetworkClient, Destination, Lane, Node, RequestError, RequestFuture};
use crate::common::{Backoff, NodeId, after};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

/// Finds the broker that coordinates a group, and finds it again when it is lost.
pub(crate) struct Coordinator {
    key: String,
    backoff: Backoff,
    rng: Rng,
    state: State,
    /// Since the coordinator last gave an answer.
    failures: u32,
}

enum State {
    Unknown { not_before: Option<Instant> },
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
        let future = client.send(node, FindCoordinatorRequest::default().key(key));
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
    /// Look again at this time, or with `None` after the client's next poll.
    Waiting(Option<Instant>),
    /// An attempt has just failed. The next follows a backoff.
    Refused {
        code: ErrorCode,
        message: Option<String>,
    },
    Failed(RequestError),
}

impl Coordinator {
    pub(crate) fn of_group(group: &str, backoff: Backoff, rng: Rng) -> Self {
        Self { key: group.to_owned(), backoff, rng, state: State::Unknown { not_before: None }, failures: 0 }
    }

    /// Call it only while there is something to send, so that an idle client looks for nobody.
    pub(crate) fn search(&mut self, client: &mut ConsumerNetworkClient, now: Instant) -> Search {
        let failure = match &mut self.state {
            State::Known(destination) => return Search::Found(destination.clone()),
            &mut State::Unknown { not_before: Some(until) } if now < until => {
                return Search::Waiting(Some(until));
            }
            State::Unknown { .. } => {
                let Some(node) = client.least_loaded_node() else { return Search::Waiting(None) };
                let question = Question::ask(&self.key, &node, SILENCE, client, now);
                let review_at = question.review_at;
                self.state = State::Finding(question);
                return Search::Waiting(Some(review_at));
            }
            State::Finding(question) => match question.future.take() {
                None => {
                    question.review(&self.key, client, now);
                    return Search::Waiting(Some(question.review_at));
                }
                // Another broker may take the login, and any can answer this.
                Some(Err(error))
                    if error.is_authentication() && client.network_client().login_refusal().is_none() =>
                {
                    self.back_off(now);
                    return self.search(client, now);
                }
                Some(Err(error)) => Search::Failed(error),
                Some(Ok(found)) if found.error_code.is_error() => {
                    Search::Refused { code: found.error_code, message: found.error_message }
                }
                Some(Ok(found)) => match Node::advertised(found.node_id, &found.host, found.port, None) {
                    None => Search::Refused { code: ErrorCode::COORDINATOR_NOT_AVAILABLE, message: None },
                    Some(node) => {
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
            client.disconnect(destination);
            self.back_off(now);
        }
    }

    pub(crate) fn on_answer(&mut self) {
        self.failures = 0;
    }

    fn back_off(&mut self, now: Instant) {
        self.state =
            State::Unknown { not_before: Some(after(now, self.backoff.delay(self.failures, &mut self.rng))) };
        self.failures = self.failures.saturating_add(1);
    }
}

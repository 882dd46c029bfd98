//! The state of the default metadata updater. `updating.rs` has its steps.

use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::client::connection::SILENCE;
use crate::client::metadata::MAX_WITNESSES;
use crate::client::node::Key;
use crate::client::{Lane, RequestId};
use crate::common::NodeId;

pub(super) struct Updater {
    pub(super) in_flight: Option<InFlight>,
    /// Requests that were given up on and have not ended yet. `max_in_flight` limits them for each broker.
    pub(super) abandoned: Vec<RequestId>,
    /// How long the next request may go unanswered before another broker is asked.
    pub(super) patience: Duration,
    /// The brokers that gave the last answers, oldest first.
    pub(super) last_asked: [NodeId; MAX_WITNESSES - 1],
    /// Since when an update has been due without one succeeding.
    pub(super) trying_since: Option<Instant>,
    /// The node whose connection the due update is waiting for.
    pub(super) awaited: Option<NodeId>,
    /// A broker said so.
    pub(super) rebootstrap_required: bool,
    /// The connection that has just shown a new cluster id.
    pub(super) new_cluster_on: Option<Key>,
    /// Where the search for a node starts. It is drawn ahead, so that `next_deadline` foresees what `poll` does.
    pub(super) start: usize,
}

pub(super) struct InFlight {
    pub(super) id: RequestId,
    pub(super) to: Key,
    /// When to see whether another broker should be asked instead.
    pub(super) review_at: Instant,
}

impl Updater {
    pub(super) fn new(rng: &mut Rng) -> Self {
        Self {
            in_flight: None,
            abandoned: Vec::new(),
            patience: SILENCE,
            last_asked: [NodeId::NONE; MAX_WITNESSES - 1],
            trying_since: None,
            awaited: None,
            rebootstrap_required: false,
            new_cluster_on: None,
            start: rng.u32(..) as usize,
        }
    }

    pub(super) fn open_requests(&self) -> usize {
        self.abandoned.len() + usize::from(self.in_flight.is_some())
    }

    pub(super) fn awaits(&self, (node, lane): Key) -> bool {
        self.awaited == Some(node) && lane == Lane::DEFAULT
    }

    /// Whether this result is that of the updater's own request.
    pub(super) fn claims(&mut self, id: RequestId) -> bool {
        self.in_flight.take_if(|own| own.id == id).is_some()
    }

    /// Whether this is the end of a request that the updater gave up on.
    pub(super) fn discards(&mut self, id: RequestId) -> bool {
        self.abandoned.extract_if(.., |own| *own == id).count() > 0
    }
}

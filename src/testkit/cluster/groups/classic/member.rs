//! One member of a classic group, and the calls that it has waiting.

use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::common::after;
use crate::protocol::ErrorCode;
use crate::protocol::messages::JoinGroupRequest;
use crate::testkit::cluster::groups::reply::{Caller, Reply};
use crate::testkit::cluster::groups::roster::{Client, MayBeStatic};
use crate::testkit::cluster::groups::{OVERHEAD, millis};

/// What a member asked for when it last joined.
pub(super) struct Terms {
    /// Each name with its metadata, in order of preference.
    pub(super) protocols: Vec<(String, Bytes)>,
    pub(super) session_timeout: Duration,
    pub(super) rebalance_timeout: Duration,
}

impl Terms {
    /// Copies the metadata, so that the request's buffer can return to the pool.
    pub(super) fn of(request: &JoinGroupRequest) -> Self {
        let protocols = request.protocols.iter();
        let protocols = protocols.map(|given| (given.name.clone(), Bytes::copy_from_slice(&given.metadata)));
        // Version 0 has one timeout for both.
        let rebalance_ms = Some(request.rebalance_timeout_ms).filter(|&time| time != -1);
        Self {
            protocols: protocols.collect(),
            session_timeout: millis(request.session_timeout_ms),
            rebalance_timeout: millis(rebalance_ms.unwrap_or(request.session_timeout_ms)),
        }
    }

    pub(super) fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, metadata)| metadata)
    }

    pub(super) fn size(&self) -> usize {
        self.protocols.iter().map(|(name, metadata)| OVERHEAD + name.len() + metadata.len()).sum()
    }
}

pub(super) struct Member {
    pub(super) instance_id: Option<String>,
    pub(super) client: Client,
    pub(super) terms: Terms,
    pub(super) assignment: Bytes,
    pub(super) heard_at: Instant,
    /// Whether it has yet to be part of a generation.
    pub(super) is_new: bool,
    pub(super) owes_sync: bool,
    pub(super) waiting_join: Option<Caller>,
    pub(super) waiting_sync: Option<Caller>,
}

impl Member {
    pub(super) fn new(instance_id: Option<String>, terms: Terms, now: Instant) -> Self {
        Self {
            instance_id,
            client: Client::default(),
            terms,
            assignment: Bytes::new(),
            heard_at: now,
            is_new: true,
            owes_sync: false,
            waiting_join: None,
            waiting_sync: None,
        }
    }

    /// A member cannot heartbeat behind a waiting call, so its session does not run meanwhile.
    pub(super) fn expires_at(&self) -> Option<Instant> {
        (self.waiting_join.is_none() && self.waiting_sync.is_none())
            .then(|| after(self.heard_at, self.terms.session_timeout))
    }

    pub(super) fn fail_calls(&mut self, id: &str, code: ErrorCode, replies: &mut Vec<Reply>) {
        replies.extend(self.waiting_join.take().map(|caller| Reply::failed_join(caller, id, code)));
        replies.extend(self.waiting_sync.take().map(|caller| Reply::failed_sync(caller, code)));
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>()
            + self.instance_id.as_ref().map_or(0, String::len)
            + self.client.size()
            + self.terms.size()
            + self.assignment.len()
    }
}

impl MayBeStatic for Member {
    fn instance_id(&self) -> Option<&str> {
        self.instance_id.as_deref()
    }
}

//! A share group's sessions: which partitions each member fetches from each broker.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::common::{NodeId, after};
use crate::protocol::ErrorCode;
use crate::testkit::cluster::groups::{MAX_MEMBERS, OVERHEAD, PartitionId, require};

pub(super) const OPENING: i32 = 0;
pub(super) const CLOSING: i32 = -1;
/// A session that has gone unused for this long makes way for a new one.
const MAX_IDLE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Sessions(BTreeMap<(NodeId, String), Session>);

pub(super) struct Session {
    next_epoch: i32,
    used_at: Instant,
    pub(super) partitions: BTreeSet<PartitionId>,
}

impl Sessions {
    pub(super) fn size(&self) -> usize {
        self.0
            .iter()
            .map(|((_, member), session)| member.len() + OVERHEAD * (1 + session.partitions.len()))
            .sum()
    }

    /// The session that a request with this epoch belongs to.
    pub(super) fn advance(
        &mut self,
        node: NodeId,
        member: &str,
        epoch: i32,
        now: Instant,
    ) -> Result<&mut Session, ErrorCode> {
        let key = (node, member.to_owned());
        if epoch == OPENING {
            self.0.retain(|other, session| *other != key && now < after(session.used_at, MAX_IDLE));
            let on_this_node = self.0.keys().filter(|(other, _)| *other == node).count();
            require(on_this_node < MAX_MEMBERS, ErrorCode::SHARE_SESSION_LIMIT_REACHED)?;
            self.0.insert(
                key.clone(),
                Session { next_epoch: OPENING, used_at: now, partitions: BTreeSet::new() },
            );
        }
        let session = self.0.get_mut(&key).ok_or(ErrorCode::SHARE_SESSION_NOT_FOUND)?;
        require(epoch == session.next_epoch || epoch == CLOSING, ErrorCode::INVALID_SHARE_SESSION_EPOCH)?;
        session.next_epoch = session.next_epoch.checked_add(1).unwrap_or(1);
        session.used_at = now;
        Ok(session)
    }

    /// Gives its partitions.
    pub(super) fn close(&mut self, node: NodeId, member: &str) -> BTreeSet<PartitionId> {
        self.0.remove(&(node, member.to_owned())).map(|session| session.partitions).unwrap_or_default()
    }
}

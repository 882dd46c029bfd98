//! The second half of a rebalance: handing out what the leader has assigned.

use std::time::Instant;

use bytes::Bytes;

use super::member::Member;
use super::{ClassicGroup, Phase};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use crate::testkit::cluster::groups::reply::{Caller, Reply};
use crate::testkit::cluster::groups::{Surroundings, require};

impl ClassicGroup {
    pub(super) fn sync(&mut self, request: &SyncGroupRequest, caller: Caller, around: &Surroundings<'_>) {
        let earlier = match self.check_sync(request, around) {
            Ok(member) => {
                member.owes_sync = false;
                member.waiting_sync.replace(caller)
            }
            Err(code) => return self.replies.push(Reply::failed_sync(caller, code)),
        };
        self.replies
            .extend(earlier.map(|caller| Reply::failed_sync(caller, ErrorCode::REBALANCE_IN_PROGRESS)));
        if self.phase == Phase::CompletingRebalance && request.member_id == self.leader {
            for given in &request.assignments {
                if let Some(member) = self.members.get_mut(&given.member_id) {
                    // A copy, so that the request's buffer can return to the pool.
                    member.assignment = Bytes::copy_from_slice(&given.assignment);
                }
            }
            self.phase = Phase::Stable;
        }
        if self.phase == Phase::Stable {
            self.hand_out(around.now);
        }
    }

    fn check_sync(
        &mut self,
        request: &SyncGroupRequest,
        around: &Surroundings<'_>,
    ) -> Result<&mut Member, ErrorCode> {
        let is_consistent = request.protocol_type.as_ref().is_none_or(|given| *given == self.protocol_type)
            && request.protocol_name.as_ref().is_none_or(|given| *given == self.protocol);
        let phase = self.phase;
        let instance_id = request.group_instance_id.as_deref();
        let member = self.current_member(&request.member_id, instance_id, request.generation_id)?;
        require(is_consistent, ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        require(phase != Phase::PreparingRebalance, ErrorCode::REBALANCE_IN_PROGRESS)?;
        around.check_room(request.assignments.iter().map(|given| given.assignment.len()).sum())?;
        Ok(member)
    }

    fn hand_out(&mut self, now: Instant) {
        for member in self.members.values_mut() {
            let Some(caller) = member.waiting_sync.take() else { continue };
            let response = SyncGroupResponse::default()
                .protocol_type(self.protocol_type.as_str())
                .protocol_name(self.protocol.as_str())
                .assignment(member.assignment.clone());
            self.replies.push(Reply::Sync(caller, response));
            member.heard_at = now;
        }
        if self.members.values().all(|member| !member.owes_sync) {
            self.deadline = None;
        }
    }
}

//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup, in the forms that their versions give them.

use std::ops::RangeInclusive;
use std::time::Instant;

use super::ClassicGroup;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, LeaveGroupRequest, LeaveGroupResponse,
    LeavingMember, LeftMember, SyncGroupRequest,
};
use crate::server::Call;
use crate::testkit::cluster::groups::coordinator::{GroupCoordinator, admit};
use crate::testkit::cluster::groups::reply::{Caller, Reply};
use crate::testkit::cluster::groups::require;
use crate::testkit::cluster::groups::roster::Client;
use crate::testkit::cluster::request::{Context, code_of};
use crate::testkit::cluster::store::Topics;

/// Kafka's least is 6 s by default. Tests on a real clock want less, and `scripts/kafka-cluster` allows the same.
const SESSION_TIMEOUTS_MS: RangeInclusive<i32> = 1000..=1_800_000;

impl GroupCoordinator {
    pub(in crate::testkit::cluster) fn join_group(
        &mut self,
        call: Call<JoinGroupRequest>,
        context: Context,
        topics: &Topics,
    ) {
        let client = Client::of(&call);
        let request = &call.request;
        let caller = Caller { context, responder: call.responder };
        if let Err(code) = self.check_join(request, context, topics) {
            return self.reply(Reply::failed_join(caller, &request.member_id, code));
        }
        self.change_group(&request.group_id, topics, |group, around| {
            group.classic.join(request, client, caller, around)
        });
    }

    fn check_join(
        &self,
        request: &JoinGroupRequest,
        context: Context,
        topics: &Topics,
    ) -> Result<(), ErrorCode> {
        require(
            SESSION_TIMEOUTS_MS.contains(&request.session_timeout_ms),
            ErrorCode::INVALID_SESSION_TIMEOUT,
        )?;
        admit_member(&request.group_id, context, topics)?;
        let is_taken = self.groups().get(&request.group_id).is_some_and(|group| group.consumer.has_members());
        require(!is_taken, ErrorCode::INCONSISTENT_GROUP_PROTOCOL)
    }

    pub(in crate::testkit::cluster) fn sync_group(
        &mut self,
        call: Call<SyncGroupRequest>,
        context: Context,
        topics: &Topics,
    ) {
        let request = &call.request;
        let caller = Caller { context, responder: call.responder };
        match admit_member(&request.group_id, context, topics) {
            Ok(()) => self.change_group(&request.group_id, topics, |group, around| {
                group.classic.sync(request, caller, around)
            }),
            Err(code) => self.reply(Reply::failed_sync(caller, code)),
        }
    }

    pub(in crate::testkit::cluster) fn heartbeat(
        &mut self,
        request: &HeartbeatRequest,
        context: Context,
        topics: &Topics,
    ) -> HeartbeatResponse {
        let result = admit_member(&request.group_id, context, topics).and_then(|()| {
            self.change_group(&request.group_id, topics, |group, around| {
                group.classic.heartbeat(request, around.now)
            })
        });
        HeartbeatResponse::default().throttle_time_ms(context.throttle_ms()).error_code(code_of(&result))
    }

    pub(in crate::testkit::cluster) fn leave_group(
        &mut self,
        request: &LeaveGroupRequest,
        context: Context,
        topics: &Topics,
    ) -> LeaveGroupResponse {
        let response = LeaveGroupResponse::default().throttle_time_ms(context.throttle_ms());
        if let Err(code) = admit_member(&request.group_id, context, topics) {
            return response.error_code(code);
        }
        let mut leave = |leaving: &[LeavingMember]| {
            self.change_group(&request.group_id, topics, |group, around| match group.is_modern {
                true => leaving.iter().map(|member| left(member, &group.consumer.remove(member))).collect(),
                false => group.classic.leave_all(leaving, around.now),
            })
        };
        if context.version >= 3 {
            return response.members(leave(&request.members));
        }
        response.error_code(leave(&[LeavingMember::default().member_id(&*request.member_id)])[0].error_code)
    }
}

/// Offsets may be stored under an empty group id, but nobody may join it.
fn admit_member(group: &str, context: Context, topics: &Topics) -> Result<(), ErrorCode> {
    require(!group.is_empty(), ErrorCode::INVALID_GROUP_ID)?;
    admit(group, context, topics)
}

impl ClassicGroup {
    fn leave_all(&mut self, leaving: &[LeavingMember], now: Instant) -> Vec<LeftMember> {
        let before = self.members.len();
        let results = Vec::from_iter(leaving.iter().map(|member| left(member, &self.leave(member))));
        if self.members.len() < before {
            self.rebalance(now);
        }
        self.end_join_if_all_came(now);
        results
    }
}

fn left(member: &LeavingMember, result: &Result<(), ErrorCode>) -> LeftMember {
    let left = LeftMember::default()
        .member_id(&*member.member_id)
        .group_instance_id(member.group_instance_id.clone());
    left.error_code(code_of(result))
}

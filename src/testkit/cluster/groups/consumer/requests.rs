//! ConsumerGroupHeartbeat: which requests are well formed, and what a response repeats.

use super::describe::by_topic_id;
use super::member::{AWAY, JOINING, LEAVING};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerGroupAssignment, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use crate::server::Call;
use crate::testkit::cluster::groups::coordinator::{GroupCoordinator, admit};
use crate::testkit::cluster::groups::reply::{Caller, Reply};
use crate::testkit::cluster::groups::roster::Client;
use crate::testkit::cluster::groups::{Group, Surroundings, require};
use crate::testkit::cluster::request::Context;
use crate::testkit::cluster::store::Topics;

/// Kafka's own. Here both name the same assignor.
const ASSIGNORS: [&str; 2] = ["uniform", "range"];

impl GroupCoordinator {
    pub(in crate::testkit::cluster) fn consumer_group_heartbeat(
        &mut self,
        call: Call<ConsumerGroupHeartbeatRequest>,
        context: Context,
        topics: &Topics,
    ) {
        let client = Client::of(&call);
        let request = &call.request;
        let result = check_form(request, context.version)
            .and_then(|()| admit(&request.group_id, context, topics))
            .and_then(|()| {
                self.change_group(&request.group_id, topics, |group, around| {
                    serve(request, client, group, around)
                })
            });
        let response =
            result.unwrap_or_else(|code| ConsumerGroupHeartbeatResponse::default().error_code(code));
        self.reply(Reply::Heartbeat(Caller { context, responder: call.responder }, response));
    }
}

fn check_form(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Result<(), ErrorCode> {
    let is_blank = |text: &str| text.trim().is_empty();
    let suits_its_epoch = match request.member_epoch {
        JOINING => is_full(request) && request.topic_partitions.as_ref().is_some_and(Vec::is_empty),
        AWAY => request.instance_id.is_some(),
        epoch => epoch >= LEAVING,
    };
    // From version 1 the client makes its own id (KIP-1082).
    let may_lack_id = version == 0 && request.member_epoch == JOINING;
    let has_blank = is_blank(&request.group_id)
        || (is_blank(&request.member_id) && !may_lack_id)
        || [&request.instance_id, &request.rack_id].into_iter().flatten().any(|text| is_blank(text));
    require(suits_its_epoch && !has_blank, ErrorCode::INVALID_REQUEST)?;
    let is_known = request.server_assignor.as_deref().is_none_or(|name| ASSIGNORS.contains(&name));
    require(is_known, ErrorCode::UNSUPPORTED_ASSIGNOR)
}

/// A client sends every field when it joins, and when it may have missed a response.
fn is_full(request: &ConsumerGroupHeartbeatRequest) -> bool {
    request.rebalance_timeout_ms != -1
        && (request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some())
        && request.topic_partitions.is_some()
}

fn serve(
    request: &ConsumerGroupHeartbeatRequest,
    client: Client,
    group: &mut Group,
    around: &mut Surroundings<'_>,
) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
    let is_open = !group.classic.has_members()
        && !group.share.exists()
        && (group.consumer.exists() || request.member_epoch == JOINING);
    require(is_open, ErrorCode::GROUP_ID_NOT_FOUND)?;
    let id =
        if request.member_id.is_empty() { around.random_id().to_string() } else { request.member_id.clone() };
    let response = ConsumerGroupHeartbeatResponse::default().member_id(id.as_str());
    if request.member_epoch < JOINING {
        return group.consumer.leave(request).map(|()| response.member_epoch(request.member_epoch));
    }
    let (member, has_changed) = group.consumer.heartbeat(&id, request, client, around)?;
    let interval_ms = around.rules.heartbeat_interval.as_millis().try_into().unwrap_or(i32::MAX);
    let assignment =
        || ConsumerGroupAssignment::default().topic_partitions(by_topic_id(member.assigned.keys()));
    Ok(response
        .member_epoch(member.epoch)
        .heartbeat_interval_ms(interval_ms)
        .assignment((has_changed || is_full(request)).then(assignment)))
}

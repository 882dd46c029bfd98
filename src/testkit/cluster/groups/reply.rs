//! The responses that may wait for other members, or that need more of a request than its body.

use std::time::Instant;

use crate::protocol::ErrorCode;
use crate::protocol::messages::{ConsumerGroupHeartbeatResponse, JoinGroupResponse, SyncGroupResponse};
use crate::server::Responder;
use crate::testkit::cluster::request::{Context, Responses};

/// Where a response goes.
pub(in crate::testkit::cluster) struct Caller {
    pub(super) context: Context,
    pub(super) responder: Responder,
}

pub(in crate::testkit::cluster) enum Reply {
    Join(Caller, JoinGroupResponse),
    Sync(Caller, SyncGroupResponse),
    Heartbeat(Caller, ConsumerGroupHeartbeatResponse),
}

impl Reply {
    pub(super) fn failed_join(caller: Caller, member_id: &str, code: ErrorCode) -> Self {
        Self::Join(caller, JoinGroupResponse::default().member_id(member_id).error_code(code))
    }

    pub(super) fn failed_sync(caller: Caller, code: ErrorCode) -> Self {
        Self::Sync(caller, SyncGroupResponse::default().error_code(code))
    }

    pub(in crate::testkit::cluster) fn send(self, responses: &mut Responses, now: Instant) {
        match self {
            Self::Join(Caller { context, responder }, mut response) => {
                if response.error_code.is_error() && context.version >= 7 {
                    response.protocol_name = None;
                }
                responses.send(response.throttle_time_ms(context.throttle_ms()), context, responder, now);
            }
            Self::Sync(Caller { context, responder }, response) => {
                responses.send(response.throttle_time_ms(context.throttle_ms()), context, responder, now);
            }
            Self::Heartbeat(Caller { context, responder }, response) => {
                responses.send(response.throttle_time_ms(context.throttle_ms()), context, responder, now);
            }
        }
    }
}

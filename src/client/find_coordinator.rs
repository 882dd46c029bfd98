//! FindCoordinator, as every client asks it and reads it.

use super::Node;
use crate::common::NodeId;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

/// The request's `key_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CoordinatorKind {
    Group = 0,
    Transaction = 1,
}

/// A coordinator, or else the broker's code and message.
pub(crate) type FoundCoordinator = Result<Node, (ErrorCode, Option<String>)>;

impl CoordinatorKind {
    /// One key goes in the form that every broker knows. Several need version 4.
    pub(crate) fn request(self, mut keys: Vec<String>) -> FindCoordinatorRequest {
        let request = FindCoordinatorRequest::default().key_type(self as i8);
        if keys.len() == 1 { request.key(keys.remove(0)) } else { request.coordinator_keys(keys) }
    }
}

/// Reads the response to a request with one key.
pub(crate) fn only_coordinator_in(response: FindCoordinatorResponse) -> FoundCoordinator {
    found(response.error_code, response.error_message, response.node_id, &response.host, response.port)
}

/// Reads the response to a request with several keys.
pub(crate) fn coordinators_in(
    response: FindCoordinatorResponse,
) -> impl Iterator<Item = (String, FoundCoordinator)> {
    let coordinators = response.coordinators.into_iter();
    coordinators
        .map(|one| (one.key, found(one.error_code, one.error_message, one.node_id, &one.host, one.port)))
}

fn found(code: ErrorCode, message: Option<String>, id: NodeId, host: &str, port: i32) -> FoundCoordinator {
    if code.is_error() {
        return Err((code, message));
    }
    Node::advertised(id, host, port, None).ok_or((ErrorCode::COORDINATOR_NOT_AVAILABLE, None))
}

use crate::common::NodeId;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request, VersionRange};

api! {
    FIND_COORDINATOR [0..=6, throttle(2)]: FindCoordinatorRequest => FindCoordinatorResponse;

    /// Asks which broker coordinates a group or a transactional id. Set `key` or `coordinator_keys`, not both.
    pub struct FindCoordinatorRequest {
        key: String [0..=3],
        /// 0 for a group, 1 for a transactional id.
        key_type: i8 [1..],
        coordinator_keys: Vec<String> [4..],
    }

    /// The coordinator of `key` in its own fields, or those of `coordinator_keys` in `coordinators`.
    pub struct FindCoordinatorResponse {
        throttle_time_ms: i32 [1.., ignorable],
        error_code: ErrorCode [0..=3],
        error_message: Option<String> [1..=3, ignorable] = Some(String::new()),
        node_id: NodeId [0..=3],
        host: String [0..=3],
        port: i32 [0..=3],
        coordinators: Vec<Coordinator> [4..],
    }

    /// The coordinator of one key.
    pub struct Coordinator {
        key: String [0..],
        node_id: NodeId [0..],
        host: String [0..],
        port: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for FindCoordinatorRequest {
    type Response = FindCoordinatorResponse;

    /// An empty `key` is the field's default, yet it names the group whose id is empty.
    fn version_limits(&self) -> VersionRange {
        if self.coordinator_keys.is_empty() { VersionRange::of(..=3) } else { VersionRange::ALL }
    }
}

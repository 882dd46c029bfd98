use crate::common::{NodeId, Uuid};
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    ADD_RAFT_VOTER [0..=1, throttle(0)]: AddRaftVoterRequest => AddRaftVoterResponse;

    /// Makes a controller a voter in the metadata quorum (KIP-853).
    pub struct AddRaftVoterRequest {
        cluster_id: Option<String> [0..],
        timeout_ms: i32 [0..],
        voter_id: NodeId [0..],
        voter_directory_id: Uuid [0..],
        listeners: Vec<ControllerListener> [0..],
        ack_when_committed: bool [1..] = true,
    }

    /// Where a controller listens.
    pub struct ControllerListener {
        name: String [0..],
        host: String [0..],
        port: u16 [0..],
    }

    /// Whether it was added.
    pub struct AddRaftVoterResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for AddRaftVoterRequest {
    type Response = AddRaftVoterResponse;
}

api! {
    REMOVE_RAFT_VOTER [0..=0, throttle(0)]: RemoveRaftVoterRequest => RemoveRaftVoterResponse;

    /// Takes a controller's vote away.
    pub struct RemoveRaftVoterRequest {
        cluster_id: Option<String> [0..],
        voter_id: NodeId [0..],
        voter_directory_id: Uuid [0..],
    }

    /// Whether it was removed.
    pub struct RemoveRaftVoterResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
    }
}

impl Request for RemoveRaftVoterRequest {
    type Response = RemoveRaftVoterResponse;
}

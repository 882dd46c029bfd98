use crate::common::Uuid;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request, VersionRange};

api! {
    CONSUMER_GROUP_HEARTBEAT [0..=1, throttle(0)]: ConsumerGroupHeartbeatRequest => ConsumerGroupHeartbeatResponse;

    /// Joins, stays in or leaves a group that the broker assigns (KIP-848). A field at its default is unchanged.
    pub struct ConsumerGroupHeartbeatRequest {
        group_id: String [0..],
        member_id: String [0..],
        /// 0 joins, -1 leaves, and -2 leaves for a while, as a static member does.
        member_epoch: i32 [0..],
        instance_id: Option<String> [0..],
        rack_id: Option<String> [0..],
        rebalance_timeout_ms: i32 [0..] = -1,
        subscribed_topic_names: Option<Vec<String>> [0..],
        subscribed_topic_regex: Option<String> [1.., ignorable],
        server_assignor: Option<String> [0..],
        /// What the member owns.
        topic_partitions: Option<Vec<TopicIdPartitions>> [0..],
    }

    /// Some partitions of one topic.
    pub struct TopicIdPartitions {
        topic_id: Uuid [0..],
        partitions: Vec<i32> [0..],
    }

    /// The member's epoch, and its assignment if that has changed.
    pub struct ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        member_id: Option<String> [0..],
        member_epoch: i32 [0..],
        heartbeat_interval_ms: i32 [0..],
        assignment: Option<ConsumerGroupAssignment> [0..],
    }

    /// All that the member may own.
    pub struct ConsumerGroupAssignment {
        topic_partitions: Vec<TopicIdPartitions> [0..],
    }
}

impl Request for ConsumerGroupHeartbeatRequest {
    type Response = ConsumerGroupHeartbeatResponse;

    /// An empty pattern removes an earlier one, and a broker with only version 0 can have none to remove.
    fn version_limits(&self) -> VersionRange {
        match self.subscribed_topic_regex.as_deref() {
            None | Some("") => VersionRange::ALL,
            Some(_) => VersionRange::of(1..),
        }
    }
}

use crate::common::Uuid;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    CONSUMER_GROUP_DESCRIBE [0..=1, throttle(0)]: ConsumerGroupDescribeRequest => ConsumerGroupDescribeResponse;

    /// Asks about KIP-848 groups.
    pub struct ConsumerGroupDescribeRequest {
        group_ids: Vec<String> [0..],
        include_authorized_operations: bool [0..],
    }

    /// Each group.
    pub struct ConsumerGroupDescribeResponse {
        throttle_time_ms: i32 [0..],
        groups: Vec<DescribedConsumerGroup> [0..],
    }

    /// One group.
    pub struct DescribedConsumerGroup {
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        group_id: String [0..],
        group_state: String [0..],
        group_epoch: i32 [0..],
        assignment_epoch: i32 [0..],
        assignor_name: String [0..],
        members: Vec<DescribedConsumerMember> [0..],
        authorized_operations: i32 [0..] = i32::MIN,
    }

    /// One member.
    pub struct DescribedConsumerMember {
        member_id: String [0..],
        instance_id: Option<String> [0..],
        rack_id: Option<String> [0..],
        member_epoch: i32 [0..],
        client_id: String [0..],
        client_host: String [0..],
        subscribed_topic_names: Vec<String> [0..],
        subscribed_topic_regex: Option<String> [0..],
        assignment: DescribedAssignment [0..],
        target_assignment: DescribedAssignment [0..],
        member_type: i8 [1.., ignorable] = -1,
    }

    /// A member's partitions.
    pub struct DescribedAssignment {
        topic_partitions: Vec<DescribedTopicPartitions> [0..],
    }

    /// The partitions of one topic.
    pub struct DescribedTopicPartitions {
        topic_id: Uuid [0..],
        topic_name: String [0..],
        partitions: Vec<i32> [0..],
    }
}

impl Request for ConsumerGroupDescribeRequest {
    type Response = ConsumerGroupDescribeResponse;
}

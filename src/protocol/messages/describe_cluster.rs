use crate::common::NodeId;
use crate::protocol::declare::api;
use crate::protocol::{ErrorCode, Request};

api! {
    DESCRIBE_CLUSTER [0..=2, throttle(0)]: DescribeClusterRequest => DescribeClusterResponse;

    /// Asks for the cluster's nodes. The endpoint type is 1 for brokers and 2 for controllers.
    pub struct DescribeClusterRequest {
        include_cluster_authorized_operations: bool [0..],
        endpoint_type: i8 [1..] = 1,
        include_fenced_brokers: bool [2..],
    }

    /// The cluster as one node sees it.
    pub struct DescribeClusterResponse {
        throttle_time_ms: i32 [0..],
        error_code: ErrorCode [0..],
        error_message: Option<String> [0..],
        endpoint_type: i8 [1..] = 1,
        cluster_id: String [0..],
        controller_id: NodeId [0..] = NodeId::NONE,
        brokers: Vec<DescribeClusterBroker> [0..],
        cluster_authorized_operations: i32 [0..] = i32::MIN,
    }

    /// A node's advertised address.
    pub struct DescribeClusterBroker {
        broker_id: NodeId [0..],
        host: String [0..],
        port: i32 [0..],
        rack: Option<String> [0..],
        is_fenced: bool [2..],
    }
}

impl Request for DescribeClusterRequest {
    type Response = DescribeClusterResponse;
}

mod bad_input;
mod layout;
mod leaves;
mod lenient;
mod oracle_crate;
mod oracle_java;
pub(super) mod sample;
mod versions;

/// Calls `$check!` with the name of each message of the producer and the consumer.
macro_rules! for_each_core_message {
    ($check:ident) => {
        $check!(
            ApiVersionsRequest ApiVersionsResponse MetadataRequest MetadataResponse ProduceRequest ProduceResponse
            FetchRequest FetchResponse ListOffsetsRequest ListOffsetsResponse FindCoordinatorRequest
            FindCoordinatorResponse CreateTopicsRequest CreateTopicsResponse DeleteTopicsRequest
            DeleteTopicsResponse InitProducerIdRequest InitProducerIdResponse OffsetForLeaderEpochRequest
            OffsetForLeaderEpochResponse JoinGroupRequest JoinGroupResponse SyncGroupRequest SyncGroupResponse
            HeartbeatRequest HeartbeatResponse LeaveGroupRequest LeaveGroupResponse OffsetCommitRequest
            OffsetCommitResponse OffsetFetchRequest OffsetFetchResponse ConsumerGroupHeartbeatRequest
            ConsumerGroupHeartbeatResponse SaslHandshakeRequest SaslHandshakeResponse SaslAuthenticateRequest
            SaslAuthenticateResponse AddPartitionsToTxnRequest AddPartitionsToTxnResponse AddOffsetsToTxnRequest
            AddOffsetsToTxnResponse EndTxnRequest EndTxnResponse TxnOffsetCommitRequest TxnOffsetCommitResponse
        )
    };
}
use for_each_core_message;

/// Calls `$check!` with those, and then with the names of all the others that we declare.
macro_rules! for_each_message {
    ($check:ident) => {
        $crate::protocol::tests::for_each_core_message!($check);
        $check!(
            DescribeLogDirsRequest DescribeLogDirsResponse CreatePartitionsRequest CreatePartitionsResponse
            DeleteRecordsRequest DeleteRecordsResponse ElectLeadersRequest ElectLeadersResponse
            AlterPartitionReassignmentsRequest AlterPartitionReassignmentsResponse
            ListPartitionReassignmentsRequest ListPartitionReassignmentsResponse DescribeConfigsRequest
            DescribeConfigsResponse IncrementalAlterConfigsRequest IncrementalAlterConfigsResponse
            ListGroupsRequest ListGroupsResponse DescribeGroupsRequest DescribeGroupsResponse
            ConsumerGroupDescribeRequest ConsumerGroupDescribeResponse ShareGroupDescribeRequest
            ShareGroupDescribeResponse StreamsGroupDescribeRequest StreamsGroupDescribeResponse
            DeleteGroupsRequest DeleteGroupsResponse OffsetDeleteRequest OffsetDeleteResponse
            DescribeShareGroupOffsetsRequest DescribeShareGroupOffsetsResponse AlterShareGroupOffsetsRequest
            AlterShareGroupOffsetsResponse DeleteShareGroupOffsetsRequest DeleteShareGroupOffsetsResponse
            DescribeAclsRequest DescribeAclsResponse CreateAclsRequest CreateAclsResponse DeleteAclsRequest
            DeleteAclsResponse DescribeUserScramCredentialsRequest DescribeUserScramCredentialsResponse
            AlterUserScramCredentialsRequest AlterUserScramCredentialsResponse DescribeClientQuotasRequest
            DescribeClientQuotasResponse AlterClientQuotasRequest AlterClientQuotasResponse
            ListTransactionsRequest ListTransactionsResponse DescribeTransactionsRequest
            DescribeTransactionsResponse DescribeProducersRequest DescribeProducersResponse
            ShareGroupHeartbeatRequest ShareGroupHeartbeatResponse ShareFetchRequest ShareFetchResponse
            ShareAcknowledgeRequest ShareAcknowledgeResponse AddRaftVoterRequest AddRaftVoterResponse
            RemoveRaftVoterRequest RemoveRaftVoterResponse AlterConfigsRequest AlterConfigsResponse
            AlterReplicaLogDirsRequest AlterReplicaLogDirsResponse CreateDelegationTokenRequest
            CreateDelegationTokenResponse RenewDelegationTokenRequest RenewDelegationTokenResponse
            ExpireDelegationTokenRequest ExpireDelegationTokenResponse DescribeDelegationTokenRequest
            DescribeDelegationTokenResponse DescribeClusterRequest DescribeClusterResponse
            DescribeQuorumRequest DescribeQuorumResponse DescribeTopicPartitionsRequest
            DescribeTopicPartitionsResponse GetTelemetrySubscriptionsRequest GetTelemetrySubscriptionsResponse
            PushTelemetryRequest PushTelemetryResponse ListConfigResourcesRequest ListConfigResourcesResponse
            StreamsGroupHeartbeatRequest StreamsGroupHeartbeatResponse
            StreamsGroupTopologyDescriptionUpdateRequest StreamsGroupTopologyDescriptionUpdateResponse
            UnregisterBrokerRequest UnregisterBrokerResponse UnregisterControllerRequest
            UnregisterControllerResponse UpdateFeaturesRequest UpdateFeaturesResponse WriteTxnMarkersRequest
            WriteTxnMarkersResponse
        )
    };
}
use for_each_message;

fn hex(text: &str) -> bytes::Bytes {
    let digits: Vec<_> = text.chars().filter_map(|c| c.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect()
}

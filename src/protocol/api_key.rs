use std::fmt;

/// The number that names an API.
///
/// Every key of Kafka 4.4 is listed, whether or not we declare its messages, since a proxy needs to know
/// each one's header layout.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApiKey(pub i16);

impl ApiKey {
    /// Whether this version of the API has compact lengths and tag sections. An API that we do not know is
    /// newer than we are, and new APIs are flexible from their first version.
    pub fn is_flexible(self, version: i16) -> bool {
        i32::from(version) >= self.entry().map_or(0, |(_, first_flexible)| first_flexible)
    }

    /// Kafka's name for the API, if we know it.
    pub fn name(self) -> Option<&'static str> {
        self.entry().map(|(name, _)| name)
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name().unwrap_or("Unknown"), self.0)
    }
}

impl fmt::Display for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "API {}", self.0),
        }
    }
}

const NEVER: i32 = i32::MAX;

macro_rules! api_keys {
    ($($key:literal $constant:ident $name:literal $first_flexible:expr,)*) => {
        impl ApiKey {
            $(
                #[doc = concat!("`", $name, "`, key ", $key, ".")]
                pub const $constant: Self = Self($key);
            )*

            #[inline]
            fn entry(self) -> Option<(&'static str, i32)> {
                match self.0 {
                    $($key => Some(($name, $first_flexible)),)*
                    _ => None,
                }
            }
        }
    };
}

// The last column is the first flexible version.
api_keys! {
    0 PRODUCE "Produce" 9,
    1 FETCH "Fetch" 12,
    2 LIST_OFFSETS "ListOffsets" 6,
    3 METADATA "Metadata" 9,
    4 LEADER_AND_ISR "LeaderAndIsr" 4,
    5 STOP_REPLICA "StopReplica" 2,
    6 UPDATE_METADATA "UpdateMetadata" 6,
    7 CONTROLLED_SHUTDOWN "ControlledShutdown" 3,
    8 OFFSET_COMMIT "OffsetCommit" 8,
    9 OFFSET_FETCH "OffsetFetch" 6,
    10 FIND_COORDINATOR "FindCoordinator" 3,
    11 JOIN_GROUP "JoinGroup" 6,
    12 HEARTBEAT "Heartbeat" 4,
    13 LEAVE_GROUP "LeaveGroup" 4,
    14 SYNC_GROUP "SyncGroup" 4,
    15 DESCRIBE_GROUPS "DescribeGroups" 5,
    16 LIST_GROUPS "ListGroups" 3,
    17 SASL_HANDSHAKE "SaslHandshake" NEVER,
    18 API_VERSIONS "ApiVersions" 3,
    19 CREATE_TOPICS "CreateTopics" 5,
    20 DELETE_TOPICS "DeleteTopics" 4,
    21 DELETE_RECORDS "DeleteRecords" 2,
    22 INIT_PRODUCER_ID "InitProducerId" 2,
    23 OFFSET_FOR_LEADER_EPOCH "OffsetForLeaderEpoch" 4,
    24 ADD_PARTITIONS_TO_TXN "AddPartitionsToTxn" 3,
    25 ADD_OFFSETS_TO_TXN "AddOffsetsToTxn" 3,
    26 END_TXN "EndTxn" 3,
    27 WRITE_TXN_MARKERS "WriteTxnMarkers" 1,
    28 TXN_OFFSET_COMMIT "TxnOffsetCommit" 3,
    29 DESCRIBE_ACLS "DescribeAcls" 2,
    30 CREATE_ACLS "CreateAcls" 2,
    31 DELETE_ACLS "DeleteAcls" 2,
    32 DESCRIBE_CONFIGS "DescribeConfigs" 4,
    33 ALTER_CONFIGS "AlterConfigs" 2,
    34 ALTER_REPLICA_LOG_DIRS "AlterReplicaLogDirs" 2,
    35 DESCRIBE_LOG_DIRS "DescribeLogDirs" 2,
    36 SASL_AUTHENTICATE "SaslAuthenticate" 2,
    37 CREATE_PARTITIONS "CreatePartitions" 2,
    38 CREATE_DELEGATION_TOKEN "CreateDelegationToken" 2,
    39 RENEW_DELEGATION_TOKEN "RenewDelegationToken" 2,
    40 EXPIRE_DELEGATION_TOKEN "ExpireDelegationToken" 2,
    41 DESCRIBE_DELEGATION_TOKEN "DescribeDelegationToken" 2,
    42 DELETE_GROUPS "DeleteGroups" 2,
    43 ELECT_LEADERS "ElectLeaders" 2,
    44 INCREMENTAL_ALTER_CONFIGS "IncrementalAlterConfigs" 1,
    45 ALTER_PARTITION_REASSIGNMENTS "AlterPartitionReassignments" 0,
    46 LIST_PARTITION_REASSIGNMENTS "ListPartitionReassignments" 0,
    47 OFFSET_DELETE "OffsetDelete" NEVER,
    48 DESCRIBE_CLIENT_QUOTAS "DescribeClientQuotas" 1,
    49 ALTER_CLIENT_QUOTAS "AlterClientQuotas" 1,
    50 DESCRIBE_USER_SCRAM_CREDENTIALS "DescribeUserScramCredentials" 0,
    51 ALTER_USER_SCRAM_CREDENTIALS "AlterUserScramCredentials" 0,
    52 VOTE "Vote" 0,
    53 BEGIN_QUORUM_EPOCH "BeginQuorumEpoch" 1,
    54 END_QUORUM_EPOCH "EndQuorumEpoch" 1,
    55 DESCRIBE_QUORUM "DescribeQuorum" 0,
    56 ALTER_PARTITION "AlterPartition" 0,
    57 UPDATE_FEATURES "UpdateFeatures" 0,
    58 ENVELOPE "Envelope" 0,
    59 FETCH_SNAPSHOT "FetchSnapshot" 0,
    60 DESCRIBE_CLUSTER "DescribeCluster" 0,
    61 DESCRIBE_PRODUCERS "DescribeProducers" 0,
    62 BROKER_REGISTRATION "BrokerRegistration" 0,
    63 BROKER_HEARTBEAT "BrokerHeartbeat" 0,
    64 UNREGISTER_BROKER "UnregisterBroker" 0,
    65 DESCRIBE_TRANSACTIONS "DescribeTransactions" 0,
    66 LIST_TRANSACTIONS "ListTransactions" 0,
    67 ALLOCATE_PRODUCER_IDS "AllocateProducerIds" 0,
    68 CONSUMER_GROUP_HEARTBEAT "ConsumerGroupHeartbeat" 0,
    69 CONSUMER_GROUP_DESCRIBE "ConsumerGroupDescribe" 0,
    70 CONTROLLER_REGISTRATION "ControllerRegistration" 0,
    71 GET_TELEMETRY_SUBSCRIPTIONS "GetTelemetrySubscriptions" 0,
    72 PUSH_TELEMETRY "PushTelemetry" 0,
    73 ASSIGN_REPLICAS_TO_DIRS "AssignReplicasToDirs" 0,
    74 LIST_CONFIG_RESOURCES "ListConfigResources" 0,
    75 DESCRIBE_TOPIC_PARTITIONS "DescribeTopicPartitions" 0,
    76 SHARE_GROUP_HEARTBEAT "ShareGroupHeartbeat" 0,
    77 SHARE_GROUP_DESCRIBE "ShareGroupDescribe" 0,
    78 SHARE_FETCH "ShareFetch" 0,
    79 SHARE_ACKNOWLEDGE "ShareAcknowledge" 0,
    80 ADD_RAFT_VOTER "AddRaftVoter" 0,
    81 REMOVE_RAFT_VOTER "RemoveRaftVoter" 0,
    82 UPDATE_RAFT_VOTER "UpdateRaftVoter" 0,
    83 INITIALIZE_SHARE_GROUP_STATE "InitializeShareGroupState" 0,
    84 READ_SHARE_GROUP_STATE "ReadShareGroupState" 0,
    85 WRITE_SHARE_GROUP_STATE "WriteShareGroupState" 0,
    86 DELETE_SHARE_GROUP_STATE "DeleteShareGroupState" 0,
    87 READ_SHARE_GROUP_STATE_SUMMARY "ReadShareGroupStateSummary" 0,
    88 STREAMS_GROUP_HEARTBEAT "StreamsGroupHeartbeat" 0,
    89 STREAMS_GROUP_DESCRIBE "StreamsGroupDescribe" 0,
    90 DESCRIBE_SHARE_GROUP_OFFSETS "DescribeShareGroupOffsets" 0,
    91 ALTER_SHARE_GROUP_OFFSETS "AlterShareGroupOffsets" 0,
    92 DELETE_SHARE_GROUP_OFFSETS "DeleteShareGroupOffsets" 0,
    93 STREAMS_GROUP_TOPOLOGY_DESCRIPTION_UPDATE "StreamsGroupTopologyDescriptionUpdate" 0,
    94 UNREGISTER_CONTROLLER "UnregisterController" 0,
}

//! A request's header picks a message, and what decodes must survive a round trip.
#![no_main]

use std::fmt::Debug;

use bytes::Bytes;
use kloop::protocol::messages::*;
use kloop::protocol::{Message, Request, RequestHeader, ResponseHeader};

fn round_trip<M: Message + Debug + PartialEq>(body: &Bytes, version: i16) {
    if let Ok(message) = M::decode(body, version) {
        let again = M::decode(&message.to_bytes(version).unwrap(), version).unwrap();
        assert!(again == message || format!("{message:?}").contains("value: NaN"), "{again:?} {message:?}");
    }
}

macro_rules! try_each {
    ($header:ident, $body:ident: $($request:ident)*) => {$(
        if $header.api_key == $request::KEY {
            round_trip::<$request>(&$body, $header.api_version);
            round_trip::<<$request as Request>::Response>(&$body, $header.api_version);
        }
    )*};
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok((header, body)) = RequestHeader::decode(&Bytes::copy_from_slice(input)) else { return };
    let _ = ResponseHeader::decode(&body, header.api_key, header.api_version);
    try_each!(header, body:
        AddOffsetsToTxnRequest AddPartitionsToTxnRequest ApiVersionsRequest ConsumerGroupHeartbeatRequest
        CreateTopicsRequest DeleteTopicsRequest EndTxnRequest FetchRequest FindCoordinatorRequest HeartbeatRequest
        InitProducerIdRequest JoinGroupRequest LeaveGroupRequest ListOffsetsRequest MetadataRequest OffsetCommitRequest
        OffsetFetchRequest OffsetForLeaderEpochRequest ProduceRequest SaslAuthenticateRequest SaslHandshakeRequest
        SyncGroupRequest TxnOffsetCommitRequest
        DescribeLogDirsRequest CreatePartitionsRequest DeleteRecordsRequest ElectLeadersRequest
        AlterPartitionReassignmentsRequest ListPartitionReassignmentsRequest DescribeConfigsRequest
        IncrementalAlterConfigsRequest ListGroupsRequest DescribeGroupsRequest ConsumerGroupDescribeRequest
        ShareGroupDescribeRequest StreamsGroupDescribeRequest DeleteGroupsRequest OffsetDeleteRequest
        DescribeShareGroupOffsetsRequest AlterShareGroupOffsetsRequest DeleteShareGroupOffsetsRequest
        DescribeAclsRequest CreateAclsRequest DeleteAclsRequest DescribeUserScramCredentialsRequest
        AlterUserScramCredentialsRequest DescribeClientQuotasRequest AlterClientQuotasRequest
        ListTransactionsRequest DescribeTransactionsRequest DescribeProducersRequest ShareGroupHeartbeatRequest
        ShareFetchRequest ShareAcknowledgeRequest
    );
});

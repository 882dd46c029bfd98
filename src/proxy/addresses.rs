//! Where responses carry brokers' addresses.

use std::io;

use bytes::Bytes;

use super::error::Fault;
use crate::common::NodeId;
use crate::protocol::messages::*;
use crate::protocol::{ApiKey, Message, Response};

/// A broker's id, host and port in a response.
pub(super) type Place<'a> = (NodeId, &'a mut String, &'a mut i32);
type Replace<'a> = &'a mut dyn FnMut(Place<'_>) -> io::Result<()>;

trait HasAddresses: Response {
    /// Earlier versions have none.
    const FIRST_VERSION: i16 = 0;

    fn places(&mut self) -> impl Iterator<Item = Place<'_>>;
}

impl HasAddresses for MetadataResponse {
    fn places(&mut self) -> impl Iterator<Item = Place<'_>> {
        self.brokers.iter_mut().map(|broker| (broker.node_id, &mut broker.host, &mut broker.port))
    }
}

impl HasAddresses for FindCoordinatorResponse {
    fn places(&mut self) -> impl Iterator<Item = Place<'_>> {
        let several =
            self.coordinators.iter_mut().map(|found| (found.node_id, &mut found.host, &mut found.port));
        several.chain([(self.node_id, &mut self.host, &mut self.port)])
    }
}

impl HasAddresses for DescribeClusterResponse {
    fn places(&mut self) -> impl Iterator<Item = Place<'_>> {
        self.brokers.iter_mut().map(|broker| (broker.broker_id, &mut broker.host, &mut broker.port))
    }
}

/// These name a partition's new leader (KIP-951).
macro_rules! has_leader_hints {
    ($($response:ty = $first_version:literal,)*) => {$(
        impl HasAddresses for $response {
            const FIRST_VERSION: i16 = $first_version;

            fn places(&mut self) -> impl Iterator<Item = Place<'_>> {
                self.node_endpoints.iter_mut().map(|leader| (leader.node_id, &mut leader.host, &mut leader.port))
            }
        }
    )*};
}

has_leader_hints! {
    ProduceResponse = 10,
    FetchResponse = 16,
    ShareFetchResponse = 0,
    ShareAcknowledgeResponse = 0,
}

pub(super) struct Rewriter {
    /// The newest version that it can read.
    pub(super) max_version: i16,
    pub(super) rewrite: fn(Bytes, i16, Replace<'_>) -> Result<Bytes, Fault>,
}

/// `None` for an API whose responses name no broker.
pub(super) fn rewriter_for(api: ApiKey) -> Option<Rewriter> {
    fn of<R: HasAddresses>() -> Option<Rewriter> {
        Some(Rewriter { max_version: R::VERSIONS.max, rewrite: rewrite::<R> })
    }
    match api {
        MetadataResponse::KEY => of::<MetadataResponse>(),
        FindCoordinatorResponse::KEY => of::<FindCoordinatorResponse>(),
        DescribeClusterResponse::KEY => of::<DescribeClusterResponse>(),
        ProduceResponse::KEY => of::<ProduceResponse>(),
        FetchResponse::KEY => of::<FetchResponse>(),
        ShareFetchResponse::KEY => of::<ShareFetchResponse>(),
        ShareAcknowledgeResponse::KEY => of::<ShareAcknowledgeResponse>(),
        _ => None,
    }
}

/// Decoding copies no records, and a response with no address goes on as it came.
fn rewrite<R: HasAddresses>(body: Bytes, version: i16, replace: Replace<'_>) -> Result<Bytes, Fault> {
    if version < R::FIRST_VERSION {
        return Ok(body);
    }
    let mut response = R::decode_leniently(&body, version)?;
    if response.places().next().is_none() {
        return Ok(body);
    }
    response.places().try_for_each(replace)?;
    Ok(response.to_bytes(version)?)
}

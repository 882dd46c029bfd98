//! Replaces the brokers' addresses in responses with the proxy's.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use kloop::client::{Node, RequestError};
use kloop::common::NodeId;
use kloop::protocol::messages::*;
use kloop::protocol::{ApiKey, ErrorCode, Message, RequestHeader, VersionRange};
use kloop::server::{Listener, Server};

use crate::Result;

/// The APIs whose responses we rewrite, and the newest version of each that we can read.
const REWRITTEN: [(ApiKey, i16); 5] = [
    (ApiKey::API_VERSIONS, ApiVersionsResponse::VERSIONS.max),
    (ApiKey::METADATA, MetadataResponse::VERSIONS.max),
    (ApiKey::FIND_COORDINATOR, FindCoordinatorResponse::VERSIONS.max),
    (ApiKey::PRODUCE, ProduceResponse::VERSIONS.max),
    (ApiKey::FETCH, FetchResponse::VERSIONS.max),
];
/// Their responses carry addresses too, and we cannot read them. So clients are told that they do not exist.
const HIDDEN: [ApiKey; 4] =
    [ApiKey::DESCRIBE_CLUSTER, ApiKey::DESCRIBE_QUORUM, ApiKey::SHARE_FETCH, ApiKey::SHARE_ACKNOWLEDGE];

pub(crate) struct Frontend {
    pub(crate) server: Server,
    ip: IpAddr,
    /// Each broker, and the address that stands for it.
    brokers: BTreeMap<NodeId, (Node, SocketAddr)>,
}

impl Frontend {
    pub(crate) fn new(server: Server, ip: IpAddr) -> Self {
        Self { server, ip, brokers: BTreeMap::new() }
    }

    pub(crate) fn broker_behind(&self, address: SocketAddr) -> Option<&Node> {
        self.brokers.values().find(|(_, ours)| *ours == address).map(|(node, _)| node)
    }

    pub(crate) fn rewrite(&mut self, request: &RequestHeader, body: Bytes) -> Result<Bytes> {
        let version = request.api_version;
        match request.api_key {
            ApiKey::API_VERSIONS => {
                let (mut response, version) = ApiVersionsResponse::decode_answer(&body, version)?;
                response.api_keys.retain(|api| !HIDDEN.contains(&api.api_key));
                for api in &mut response.api_keys {
                    let readable = REWRITTEN.iter().find(|(key, _)| *key == api.api_key);
                    api.max_version = readable.map_or(api.max_version, |&(_, max)| max.min(api.max_version));
                }
                Ok(response.to_bytes(version)?)
            }
            ApiKey::METADATA => {
                let mut response = MetadataResponse::decode(&body, version)?;
                response
                    .brokers
                    .iter_mut()
                    .try_for_each(|b| self.replace(b.node_id, &mut b.host, &mut b.port))?;
                Ok(response.to_bytes(version)?)
            }
            ApiKey::FIND_COORDINATOR => {
                let mut response = FindCoordinatorResponse::decode(&body, version)?;
                self.replace(response.node_id, &mut response.host, &mut response.port)?;
                response
                    .coordinators
                    .iter_mut()
                    .try_for_each(|c| self.replace(c.node_id, &mut c.host, &mut c.port))?;
                Ok(response.to_bytes(version)?)
            }
            ApiKey::PRODUCE => self
                .rewrite_hints(body, version, |response: &mut ProduceResponse| &mut response.node_endpoints),
            ApiKey::FETCH => {
                self.rewrite_hints(body, version, |response: &mut FetchResponse| &mut response.node_endpoints)
            }
            api if HIDDEN.contains(&api) => Err(format!("{api} cannot pass this proxy").into()),
            _ => Ok(body),
        }
    }

    /// Nearly every response has no hint, and passes without a copy.
    fn rewrite_hints<M: Message>(
        &mut self,
        body: Bytes,
        version: i16,
        hints: fn(&mut M) -> &mut Vec<NodeEndpoint>,
    ) -> Result<Bytes> {
        let mut response = M::decode(&body, version)?;
        hints(&mut response)
            .iter_mut()
            .try_for_each(|e| self.replace(e.node_id, &mut e.host, &mut e.port))?;
        Ok(if hints(&mut response).is_empty() { body } else { response.to_bytes(version)? })
    }

    /// Starts listening for a broker the first time that a response names it.
    fn replace(&mut self, id: NodeId, host: &mut String, port: &mut i32) -> Result<()> {
        let Some(node) = Node::advertised(id, host, *port, None) else { return Ok(()) };
        let ours = match self.brokers.get(&id) {
            Some(&(_, ours)) => ours,
            None => {
                let listener = Listener::bind(&id.to_string(), SocketAddr::new(self.ip, 0))?;
                let ours = listener.local_addr();
                self.server.add_listener(listener).map(|()| ours)?
            }
        };
        self.brokers.insert(id, (node, ours));
        (*host, *port) = (ours.ip().to_string(), ours.port().into());
        Ok(())
    }
}

/// Whether this is an ApiVersions request whose answer we could not read.
pub(crate) fn is_too_new(request: &RequestHeader) -> bool {
    request.api_key == ApiKey::API_VERSIONS && request.api_version > ApiVersionsResponse::VERSIONS.max
}

/// Tells the client to ask again in a version that both we and the broker have.
pub(crate) fn refuse_api_versions(offered: VersionRange) -> Result<Bytes> {
    let VersionRange { min, max } = offered.intersect(ApiVersionsResponse::VERSIONS);
    let range = ApiVersion::default().api_key(ApiKey::API_VERSIONS).min_version(min).max_version(max);
    Ok(ApiVersionsResponse::default()
        .error_code(ErrorCode::UNSUPPORTED_VERSION)
        .api_keys(vec![range])
        .to_bytes(0)?)
}

/// The broker's own answer to an ApiVersions request that is too new for it. Any other error has none.
pub(crate) fn refusal(error: RequestError) -> Result<Bytes> {
    match error {
        RequestError::UnsupportedVersion { api: ApiKey::API_VERSIONS, offered, .. } => {
            refuse_api_versions(offered)
        }
        _ => Err(error.into()),
    }
}

//! Which broker an item goes to, and how that is found out.

use std::collections::BTreeMap;

use super::Context;
use crate::admin::AdminErrorKind;
use crate::client::{
    ClientResponse, Cluster, CoordinatorKind, FoundCoordinator, Node, RequestId, Sendable, coordinators_in,
    only_coordinator_in,
};
use crate::common::{NodeId, TopicPartition, set_of};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    FindCoordinatorResponse, MetadataRequest, MetadataRequestTopic, MetadataResponse,
};

#[derive(Clone, Debug, PartialEq)]
pub(in crate::admin) enum Route {
    Any,
    Controller,
    Broker(NodeId),
    Leader(TopicPartition),
    GroupCoordinator(String),
    TransactionCoordinator(String),
}

/// Routes of one kind are looked up in one request.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lookup {
    None,
    Metadata,
    Coordinators(CoordinatorKind),
}

/// The answer to a lookup.
pub(super) enum Directory {
    Cluster(Cluster),
    Coordinators(BTreeMap<String, Result<Node, AdminErrorKind>>),
    /// The only one that was asked for.
    Coordinator(Result<Node, AdminErrorKind>),
}

impl Route {
    pub(super) fn lookup(&self) -> Lookup {
        match self {
            Self::Any => Lookup::None,
            Self::Controller | Self::Broker(_) | Self::Leader(_) => Lookup::Metadata,
            Self::GroupCoordinator(_) => Lookup::Coordinators(CoordinatorKind::Group),
            Self::TransactionCoordinator(_) => Lookup::Coordinators(CoordinatorKind::Transaction),
        }
    }

    /// What a lookup must name for it.
    fn key(&self) -> Option<&str> {
        match self {
            Self::Any | Self::Controller | Self::Broker(_) => None,
            Self::Leader(partition) => Some(partition.topic()),
            Self::GroupCoordinator(key) | Self::TransactionCoordinator(key) => Some(key),
        }
    }

    /// Whether its broker's answer is worth another try. Elsewhere than at a leader, a code such as
    /// UNKNOWN_TOPIC_OR_PARTITION is the answer itself, and no sign of stale metadata.
    pub(super) fn retries(&self, code: ErrorCode) -> bool {
        if code == ErrorCode::REBALANCE_IN_PROGRESS {
            return matches!(self, Self::GroupCoordinator(_));
        }
        let is_passing = matches!(code, ErrorCode::NETWORK_EXCEPTION | ErrorCode::LEADER_NOT_AVAILABLE);
        code.is_retriable()
            && (!code.needs_metadata_refresh() || is_passing || matches!(self, Self::Leader(_)))
    }
}

impl Lookup {
    /// Each call asks afresh, so that no cache grows with every topic and group that was ever named.
    pub(super) fn send<'a>(
        self,
        routes: impl Iterator<Item = &'a Route>,
        to: &Node,
        cx: &mut Context,
    ) -> RequestId {
        let keys = Vec::from_iter(set_of(routes.filter_map(Route::key)).into_iter().map(str::to_owned));
        match self {
            Self::Coordinators(kind) => send(kind.request(keys), to, cx),
            _ => send(metadata_of(keys), to, cx),
        }
    }

    pub(super) fn read(self, response: ClientResponse) -> Result<Directory, AdminErrorKind> {
        let version = response.version().unwrap_or_default();
        if self == Self::Metadata {
            return cluster_in(&response.into_body()?, version).map(Directory::Cluster);
        }
        let found = response.into_body::<FindCoordinatorResponse>()?;
        let node = |found: FoundCoordinator| {
            found.map_err(|(code, message)| AdminErrorKind::broker(code, message.as_deref()))
        };
        if version < 4 {
            return Ok(Directory::Coordinator(node(only_coordinator_in(found))));
        }
        Ok(Directory::Coordinators(coordinators_in(found).map(|(key, found)| (key, node(found))).collect()))
    }
}

impl Directory {
    pub(super) fn find(&self, route: &Route) -> Result<Node, AdminErrorKind> {
        let found = match (self, route) {
            (Self::Coordinator(found), _) => return found.clone(),
            (Self::Coordinators(all), _) => {
                let found = route.key().and_then(|key| all.get(key)).cloned();
                return found.unwrap_or(Err(AdminErrorKind::Protocol("leaves the coordinator out".into())));
            }
            (Self::Cluster(cluster), Route::Broker(id)) => {
                cluster.node(*id).ok_or(ErrorCode::BROKER_NOT_AVAILABLE)
            }
            (Self::Cluster(cluster), Route::Leader(partition)) => leader_of(partition, cluster),
            (Self::Cluster(cluster), _) => cluster.controller().ok_or(ErrorCode::NOT_CONTROLLER),
        };
        Ok(found?.clone())
    }
}

fn leader_of<'a>(partition: &TopicPartition, cluster: &'a Cluster) -> Result<&'a Node, ErrorCode> {
    let topic = cluster.topic(partition.topic()).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    let known = topic.partition(partition.partition());
    let known = known.ok_or(topic.error().unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))?;
    known.leader().and_then(|id| cluster.node(id)).ok_or(ErrorCode::LEADER_NOT_AVAILABLE)
}

/// It never creates a topic.
pub(in crate::admin) fn metadata_of(topics: impl IntoIterator<Item = String>) -> MetadataRequest {
    let topics = Vec::from_iter(topics.into_iter().map(|name| MetadataRequestTopic::default().name(name)));
    MetadataRequest::default().allow_auto_topic_creation(false).topics(topics)
}

pub(in crate::admin) fn cluster_in(
    response: &MetadataResponse,
    version: i16,
) -> Result<Cluster, AdminErrorKind> {
    // A broker that is starting lists none, and that passes.
    Ok(Cluster::of(response, version).ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?)
}

pub(super) fn send(request: impl Sendable, to: &Node, cx: &mut Context) -> RequestId {
    cx.client.send(to, request).expect("the connection was ready").id()
}

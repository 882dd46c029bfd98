//! The cluster as a whole, and single brokers.

use std::collections::BTreeMap;

use super::partitions_in;
use crate::admin::engine::{Batch, Route, Task, cluster_in, metadata_of};
use crate::admin::{Admin, AdminError, AdminErrorKind, Call, Listing, Results};
use crate::client::{Cluster, Sendable};
use crate::common::{NodeId, TopicPartition};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{DescribeLogDirsRequest, LogDirPartition, LogDirResult};

/// One of a broker's log directories.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogDir {
    /// The size of its volume, if the broker says.
    pub total_bytes: Option<i64>,
    /// How much of that is free.
    pub usable_bytes: Option<i64>,
    /// Whether it is closed to new partitions.
    pub is_cordoned: bool,
    /// The replicas in it.
    pub replicas: BTreeMap<TopicPartition, ReplicaSize>,
}

/// One replica in a [`LogDir`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplicaSize {
    /// The size of its segments.
    pub bytes: i64,
    /// How many offsets it is behind.
    pub offset_lag: i64,
    /// Whether it is a copy that is being made here, to replace the one in another directory.
    pub is_future: bool,
}

impl Admin {
    /// The cluster's id, its brokers and its controller, with no topics. Under KRaft the controller is any broker,
    /// which passes requests on.
    pub fn describe_cluster(&mut self) -> Call<'_, Result<Cluster, AdminError>> {
        self.call(describe_cluster())
    }

    /// Each broker's log directories, by path. A directory that is offline has an error.
    pub fn describe_log_dirs(
        &mut self,
        brokers: impl IntoIterator<Item = NodeId>,
    ) -> Call<'_, Results<NodeId, Results<String, LogDir>>> {
        self.call(to_each(brokers).run(
            |_, _| DescribeLogDirsRequest::default(),
            |response, answers| {
                AdminErrorKind::check(response.error_code, None)?;
                // Before version 3, this is how a broker says that the user may not ask.
                if response.results.is_empty() {
                    return Err(ErrorCode::CLUSTER_AUTHORIZATION_FAILED.into());
                }
                answers.give_all([Ok(Results(response.results.into_iter().map(log_dir).collect()))]);
                Ok(())
            },
        ))
    }

    /// Sends any request to one broker: a message, one that you declare, or a [`RawRequest`](crate::client::RawRequest).
    ///
    /// Only the connection is retried, since the request may not be safe to repeat. Error codes in the response are
    /// yours to read.
    pub fn send<R: Sendable>(
        &mut self,
        broker: NodeId,
        request: R,
    ) -> Call<'_, Result<R::Response, AdminError>> {
        let mut request = Some(request.into_client_request());
        let task = to_each([broker]).never_resent().run(
            move |_, _| request.take().expect("it is never resent"),
            |response, answers| {
                answers.give_all([Ok(response)]);
                Ok(())
            },
        );
        self.call(task.map(Results::into_only))
    }
}

fn describe_cluster() -> Task<Result<Cluster, AdminError>> {
    Batch::question(Route::Any, |_| metadata_of([]), |response, version| cluster_in(&response, version))
}

fn to_each(brokers: impl IntoIterator<Item = NodeId>) -> Batch<NodeId, ()> {
    Batch::reading(brokers.into_iter().map(|id| (id, ())), |&id| Route::Broker(id))
}

type Part<T> = Result<Vec<(String, T)>, AdminErrorKind>;

/// Asks every broker for its part of a list.
pub(super) fn list_everywhere<R: Sendable + Default + 'static, T: Send + 'static>(
    read: fn(R::Response) -> Part<T>,
) -> Task<Result<Listing<T>, AdminError>> {
    describe_cluster().and_then(move |cluster| {
        let parts = to_each(cluster.nodes().iter().map(|node| node.id())).run(
            |_, _| R::default(),
            move |response, answers| read(response).map(|part| answers.give_all([Ok(part)])),
        );
        // A refusal that every broker gives is no gap in the list: there is no list.
        parts.map(|parts| match parts.values().find_map(|part| part.as_ref().err()) {
            Some(error) if parts.values().all(Result::is_err) => Err(error.clone()),
            _ => Ok(Listing::merge(parts)),
        })
    })
}

fn log_dir(result: LogDirResult) -> (String, Result<LogDir, AdminError>) {
    let index = |entry: &LogDirPartition| entry.partition_index;
    let entries =
        result.topics.into_iter().flat_map(|topic| partitions_in(topic.name, topic.partitions, index));
    let replicas = entries.map(|(partition, entry)| {
        let bytes = entry.partition_size;
        let offset_lag = entry.offset_lag;
        let is_future = entry.is_future_key;
        (partition, ReplicaSize { bytes, offset_lag, is_future })
    });
    let directory = LogDir {
        total_bytes: Some(result.total_bytes).filter(|&bytes| bytes >= 0),
        usable_bytes: Some(result.usable_bytes).filter(|&bytes| bytes >= 0),
        is_cordoned: result.is_cordoned,
        replicas: replicas.collect(),
    };
    (
        result.log_dir,
        AdminErrorKind::check(result.error_code, None).map(|()| directory).map_err(AdminError::from),
    )
}

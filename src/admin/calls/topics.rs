//! Creating, growing, describing and deleting topics.

use std::collections::BTreeMap;

use super::{named, names};
use crate::admin::engine::{Batch, Route, Task, cluster_in, metadata_of};
use crate::admin::{Admin, AdminError, Call, Results};
use crate::client::TopicMetadata;
use crate::common::{NodeId, Uuid};
use crate::protocol::messages::{
    CreatableAssignment, CreatableConfig, CreatableTopic, CreatePartitionsAssignment,
    CreatePartitionsRequest, CreatePartitionsTopic, CreateTopicsRequest, DeleteTopicsRequest,
    MetadataRequest,
};

/// A topic to create. What is left unset takes the broker's default.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct NewTopic(CreatableTopic);

impl NewTopic {
    /// A topic with this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self(CreatableTopic::default().name(name.into()))
    }

    /// How many partitions it has.
    pub fn partitions(self, count: i32) -> Self {
        Self(self.0.num_partitions(count))
    }

    /// How many brokers hold each partition.
    pub fn replication_factor(self, factor: i16) -> Self {
        Self(self.0.replication_factor(factor))
    }

    /// The brokers of each partition in turn, the preferred leader first. It takes the place of both counts.
    pub fn replicas(self, partitions: impl IntoIterator<Item = impl IntoIterator<Item = NodeId>>) -> Self {
        let assignments = partitions.into_iter().zip(0..).map(|(brokers, index)| {
            CreatableAssignment::default().partition_index(index).broker_ids(Vec::from_iter(brokers))
        });
        Self(self.0.assignments(Vec::from_iter(assignments)))
    }

    /// Adds a setting, such as `cleanup.policy`.
    pub fn config(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.configs.push(CreatableConfig::default().name(name.into()).value(value.into()));
        self
    }
}

/// More partitions for a topic.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct NewPartitions(CreatePartitionsTopic);

impl NewPartitions {
    /// Gives the topic `total` partitions in all.
    pub fn increase_to(topic: impl Into<String>, total: i32) -> Self {
        Self(CreatePartitionsTopic::default().name(topic.into()).count(total))
    }

    /// The brokers of each new partition in turn. By default the controller picks.
    pub fn replicas(self, partitions: impl IntoIterator<Item = impl IntoIterator<Item = NodeId>>) -> Self {
        let partitions = partitions.into_iter().map(Vec::from_iter);
        let assignments = partitions.map(|brokers| CreatePartitionsAssignment::default().broker_ids(brokers));
        Self(self.0.assignments(Vec::from_iter(assignments)))
    }
}

impl Admin {
    /// Creates topics, and gives each one's id, which is zero before Kafka 2.8. Brokers learn of them a moment later.
    #[doc(alias = "createTopics")]
    pub fn create_topics(
        &mut self,
        topics: impl IntoIterator<Item = NewTopic>,
    ) -> Call<'_, Results<String, Uuid>> {
        self.call(create(Batch::altering(by_name(topics), |_| Route::Controller), false, |id| id))
    }

    /// Says whether [`create_topics`](Self::create_topics) would succeed, and changes nothing.
    pub fn validate_topics(
        &mut self,
        topics: impl IntoIterator<Item = NewTopic>,
    ) -> Call<'_, Results<String>> {
        self.call(create(Batch::reading(by_name(topics), |_| Route::Controller), true, drop))
    }

    /// Deletes topics, with their records and every group's offsets for them.
    #[doc(alias = "deleteTopics")]
    pub fn delete_topics(
        &mut self,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<'_, Results<String>> {
        self.call(Batch::altering(named(topics), |_| Route::Controller).run(
            |items, timeout_ms| {
                DeleteTopicsRequest::default().topic_names(names(items)).timeout_ms(timeout_ms)
            },
            |response, answers| {
                for topic in response.responses {
                    answers.give(
                        &topic.name.unwrap_or_default(),
                        topic.error_code,
                        topic.error_message.as_deref(),
                        (),
                    );
                }
                Ok(())
            },
        ))
    }

    /// Every topic that the user may describe, by name. Kafka's own are among them.
    #[doc(alias = "listTopics")]
    pub fn list_topics(&mut self) -> Call<'_, Result<BTreeMap<String, TopicMetadata>, AdminError>> {
        self.call(Batch::question(
            Route::Any,
            |_| MetadataRequest::default().topics(None),
            |response, version| {
                let cluster = cluster_in(&response, version)?;
                Ok(cluster.topics().map(|topic| (topic.name().to_owned(), topic.clone())).collect())
            },
        ))
    }

    /// Each topic's id, and the leader and the replicas of its partitions. It never creates one.
    #[doc(alias = "describeTopics")]
    pub fn describe_topics(
        &mut self,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<'_, Results<String, TopicMetadata>> {
        self.call(Batch::reading(named(topics), |_| Route::Any).run(
            |items, _| metadata_of(names(items)),
            |response, answers| {
                for topic in cluster_in(&response, answers.version)?.topics() {
                    answers.give(topic.name(), topic.error().unwrap_or_default(), None, topic.clone());
                }
                Ok(())
            },
        ))
    }

    /// Adds partitions to topics. Most keys then map to other partitions than before.
    #[doc(alias("createPartitions", "create_partitions"))]
    pub fn add_partitions(
        &mut self,
        topics: impl IntoIterator<Item = NewPartitions>,
    ) -> Call<'_, Results<String>> {
        let items = topics.into_iter().map(|NewPartitions(topic)| (topic.name.clone(), topic));
        self.call(Batch::altering(items, |_| Route::Controller).run(
            |items, timeout_ms| {
                let topics = Vec::from_iter(items.iter().map(|(_, topic)| topic.clone()));
                CreatePartitionsRequest::default().topics(topics).timeout_ms(timeout_ms)
            },
            |response, answers| {
                for topic in response.results {
                    answers.give(&topic.name, topic.error_code, topic.error_message.as_deref(), ());
                }
                Ok(())
            },
        ))
    }
}

fn by_name(topics: impl IntoIterator<Item = NewTopic>) -> impl Iterator<Item = (String, CreatableTopic)> {
    topics.into_iter().map(|NewTopic(topic)| {
        let topic = if topic.assignments.is_empty() {
            topic
        } else {
            topic.num_partitions(-1).replication_factor(-1i16)
        };
        (topic.name.clone(), topic)
    })
}

fn create<V: Send + 'static>(
    batch: Batch<String, CreatableTopic>,
    validate_only: bool,
    value: fn(Uuid) -> V,
) -> Task<Results<String, V>> {
    batch.run(
        move |items, timeout_ms| {
            let topics = Vec::from_iter(items.iter().map(|(_, topic)| topic.clone()));
            CreateTopicsRequest::default().topics(topics).timeout_ms(timeout_ms).validate_only(validate_only)
        },
        move |response, answers| {
            for topic in response.topics {
                answers.give(
                    &topic.name,
                    topic.error_code,
                    topic.error_message.as_deref(),
                    value(topic.topic_id),
                );
            }
            Ok(())
        },
    )
}

//! Metadata, CreateTopics and DeleteTopics.

use std::collections::BTreeSet;

use super::LogStore;
use super::partition::Partition;
use super::settings::Settings;
use super::topics::{OFFSETS_TOPIC, Topic};
use crate::admin::AclOperation;
use crate::common::{NodeId, Uuid, is_legal_topic_name};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    CreatableTopic, CreateTopicsRequest, CreateTopicsResponse, CreatedTopic, DeleteTopicsRequest,
    DeleteTopicsResponse, DeletedTopic, MetadataRequest, MetadataResponse, MetadataResponseBroker,
    MetadataResponsePartition, MetadataResponseTopic,
};
use crate::testkit::cluster::request::{Context, code_of, once_each};

impl LogStore {
    pub(in crate::testkit::cluster) fn metadata(
        &mut self,
        request: &MetadataRequest,
        context: Context,
    ) -> MetadataResponse {
        // A set, so that naming a large topic many times cannot blow up the response.
        let wanted: BTreeSet<(Option<String>, Uuid)> = if request.asks_for_all_topics(context.version) {
            let names: Vec<_> = match self.frozen_metadata.get(&context.node) {
                Some(topics) => topics.iter().map(|topic| topic.name.clone()).collect(),
                None => self.visible_topics(context).cloned().map(Some).collect(),
            };
            names.into_iter().map(|name| (name, Uuid::ZERO)).collect()
        } else {
            request.topics.iter().flatten().map(|topic| (topic.name.clone(), topic.topic_id)).collect()
        };
        let may_create = request.allow_auto_topic_creation && self.config.auto_create_topics;
        let topics = Vec::from_iter(wanted.into_iter().map(|(name, id)| {
            let found = context.injected().and_then(|()| match self.frozen_metadata.get(&context.node) {
                Some(topics) => find_among(topics, &name, id),
                None => self.describe(name.as_deref().unwrap_or(""), id, may_create, context),
            });
            found.unwrap_or_else(|code| {
                MetadataResponseTopic::default().name(name).topic_id(id).error_code(code)
            })
        }));
        let brokers = self.topics.running().map(|node| {
            MetadataResponseBroker::default().node_id(node.node_id).host(node.host).port(node.port)
        });
        let response = MetadataResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .cluster_id(&self.config.cluster_id);
        response.controller_id(context.node).brokers(Vec::from_iter(brokers)).topics(topics)
    }

    pub(in crate::testkit::cluster) fn freeze_metadata(&mut self, node: NodeId) {
        let topics =
            Vec::from_iter(self.topics.by_name.iter().map(|(name, topic)| self.metadata_of(name, topic)));
        self.frozen_metadata.entry(node).or_insert(topics);
    }

    pub(super) fn visible_topics(&self, context: Context) -> impl Iterator<Item = &String> {
        let names = self.topics.by_name.keys();
        names.filter(move |name| self.topics.acls.check_topic(context, AclOperation::Describe, name).is_ok())
    }

    fn check_creation(&self, name: &str, context: Context) -> Result<(), ErrorCode> {
        let acls = &self.topics.acls;
        acls.check_cluster(context, AclOperation::Create)
            .or_else(|_| acls.check_topic(context, AclOperation::Create, name))
    }

    pub(super) fn describe(
        &mut self,
        name: &str,
        id: Uuid,
        may_create: bool,
        context: Context,
    ) -> Result<MetadataResponseTopic, ErrorCode> {
        let name = self.topics.name_of(name, id)?;
        self.topics.acls.check_topic(context, AclOperation::Describe, &name)?;
        let Some(topic) = self.topics.by_name.get(&name) else {
            if !is_legal_topic_name(&name) {
                return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
            } else if may_create {
                self.check_creation(&name, context)?;
                self.topics.create(&CreatableTopic::default().name(name), false)?;
            }
            // Kafka too says this of a topic that the same request has just created.
            return Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        };
        Ok(self.metadata_of(&name, topic))
    }

    fn metadata_of(&self, name: &str, topic: &Topic) -> MetadataResponseTopic {
        let describe = |(partition, index): (&Partition, i32)| {
            let (up, down): (Vec<_>, Vec<_>) =
                partition.replicas.iter().partition(|&&node| self.topics.is_running(node));
            MetadataResponsePartition::default()
                .partition_index(index)
                .error_code(code_of(&partition.leader.ok_or(ErrorCode::LEADER_NOT_AVAILABLE)))
                .leader_id(partition.leader.unwrap_or(NodeId::NONE))
                .leader_epoch(partition.epoch)
                .replica_nodes(partition.replicas.clone())
                .isr_nodes(up)
                .offline_replicas(down)
        };
        let partitions = Vec::from_iter(topic.partitions.iter().zip(0..).map(describe));
        let is_internal = self.config.offsets_topic && name == OFFSETS_TOPIC;
        MetadataResponseTopic::default()
            .name(name)
            .topic_id(topic.id)
            .is_internal(is_internal)
            .partitions(partitions)
    }

    pub(in crate::testkit::cluster) fn create_topics(
        &mut self,
        request: &CreateTopicsRequest,
        context: Context,
    ) -> CreateTopicsResponse {
        let results = once_each(request.topics.iter(), |topic| &topic.name).map(|(topic, is_single)| {
            let allowed = is_single.and(context.injected()).and(self.check_creation(&topic.name, context));
            let result = CreatedTopic::default().name(topic.name.as_str());
            match allowed.and_then(|()| self.topics.create(topic, request.validate_only)) {
                Ok((id, partitions, replicas)) => {
                    result.topic_id(id).num_partitions(partitions as i32).replication_factor(replicas as i16)
                }
                Err(code @ ErrorCode::INVALID_CONFIG) => result
                    .error_code(code)
                    .error_message(Settings::of_topic(&topic.configs).err().and_then(|(_, why)| why)),
                Err(code) => result.error_code(code),
            }
        });
        CreateTopicsResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .topics(Vec::from_iter(results))
    }

    pub(in crate::testkit::cluster) fn delete_topics(
        &mut self,
        request: &DeleteTopicsRequest,
        context: Context,
    ) -> DeleteTopicsResponse {
        let named = request.topic_names.iter().map(|name| (Some(name.clone()), Uuid::ZERO));
        let wanted = named.chain(request.topics.iter().map(|topic| (topic.name.clone(), topic.topic_id)));
        let results = once_each(wanted, Clone::clone).map(|((name, id), is_single)| {
            let deleted =
                is_single.and(context.injected()).and_then(|()| self.delete(name.as_deref(), id, context));
            let code = code_of(&deleted);
            let (name, id) = deleted.map_or((name, id), |(name, id)| (Some(name), id));
            DeletedTopic::default().name(name).topic_id(id).error_code(code)
        });
        let results = Vec::from_iter(results);
        DeleteTopicsResponse::default().throttle_time_ms(context.throttle_ms()).responses(results)
    }

    fn delete(
        &mut self,
        name: Option<&str>,
        id: Uuid,
        context: Context,
    ) -> Result<(String, Uuid), ErrorCode> {
        if name.is_some() == id.known().is_some() {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let name = self.topics.name_of(name.unwrap_or(""), id)?;
        self.topics.acls.check_topic(context, AclOperation::Delete, &name)?;
        self.delete_topic(&name).map(|id| (name, id))
    }
}

fn find_among(
    topics: &[MetadataResponseTopic],
    name: &Option<String>,
    id: Uuid,
) -> Result<MetadataResponseTopic, ErrorCode> {
    match id.known() {
        Some(id) => {
            topics.iter().find(|topic| topic.topic_id == id).cloned().ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
        }
        None => topics
            .iter()
            .find(|topic| topic.name == *name)
            .cloned()
            .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    }
}

//! DescribeConfigs, ListConfigResources and both ways to alter settings.

use super::LogStore;
use super::known_settings::Kind;
use super::settings::{Owner, Settings, Source, as_changes};
use crate::admin::AclOperation;
use crate::common::{NodeId, set_of};
use crate::network::SecurityProtocol;
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::testkit::cluster::request::{Context, Refusal, code_of, once_each, require};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const GROUP: i8 = 32;
const MAX_GROUPS_WITH_SETTINGS: usize = 10_000;

#[derive(Clone, Copy)]
enum Resource<'a> {
    Topic(&'a str),
    /// `None` stands for all.
    Broker(Option<NodeId>),
    Group(&'a str),
}

impl LogStore {
    pub(in crate::testkit::cluster) fn describe_configs(
        &mut self,
        request: &DescribeConfigsRequest,
        context: Context,
    ) -> DescribeConfigsResponse {
        let resources = once_each(request.resources.iter(), |it| (it.resource_type, &it.resource_name));
        let results = resources.map(|(asked, _)| {
            let result = DescribeConfigsResult::default()
                .resource_type(asked.resource_type)
                .resource_name(&asked.resource_name);
            match self.find_resource(
                asked.resource_type,
                &asked.resource_name,
                AclOperation::DescribeConfigs,
                context,
            ) {
                Ok(resource) => {
                    let wanted = asked.configuration_keys.as_deref().unwrap_or_default();
                    let mut entries = self.entries_of(resource, context.node);
                    entries.retain(|entry| wanted.is_empty() || wanted.contains(&entry.name));
                    result.configs(entries)
                }
                Err((code, message)) => result.error_code(code).error_message(message),
            }
        });
        DescribeConfigsResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .results(Vec::from_iter(results))
    }

    fn entries_of(&self, resource: Resource<'_>, asked_node: NodeId) -> Vec<DescribedConfig> {
        match resource {
            Resource::Topic(name) => {
                let settings = self.topics.settings_of(name, asked_node);
                Owner::Topic
                    .known()
                    .map(|(name, known)| entry(name, &known.kind, settings.look_up(name)))
                    .collect()
            }
            Resource::Broker(None) => {
                let Some(own) = self.topics.settings.brokers.get(&None) else { return Vec::new() };
                let set = Owner::Broker
                    .known()
                    .filter_map(|(name, known)| Some((name, known, own.get(known.name)?)));
                set.map(|(name, known, value)| entry(name, &known.kind, (value, Source::AllBrokers)))
                    .collect()
            }
            Resource::Broker(Some(node)) => {
                let no_topic = Settings::default();
                let settings = self.topics.settings.of_topic(&no_topic, node);
                let changeable = Owner::Broker
                    .known()
                    .map(|(name, known)| entry(name, &known.kind, settings.look_up(known.name)));
                changeable.chain(self.fixed_entries(node)).collect()
            }
            Resource::Group(id) => Vec::from_iter(Owner::Group.known().map(|(name, known)| {
                let (value, source) = self.topics.settings.of_group(id, known, &self.config);
                entry(name, &known.kind, (&value, source))
            })),
        }
    }

    /// What a broker's properties file would say.
    fn fixed_entries(&self, node: NodeId) -> impl Iterator<Item = DescribedConfig> {
        const NUMBER: Kind = Kind::Int { min: 0, max: i32::MAX };
        let broker = &self.topics.nodes[node.0 as usize];
        let protocol = match self.config.security.protocol() {
            SecurityProtocol::Plaintext => "PLAINTEXT",
            SecurityProtocol::Ssl => "SSL",
            SecurityProtocol::SaslPlaintext => "SASL_PLAINTEXT",
            SecurityProtocol::SaslSsl => "SASL_SSL",
        };
        let fixed = [
            ("advertised.listeners", Kind::ListOf(&[]), format!("{protocol}://{}", broker.advertised())),
            ("auto.create.topics.enable", Kind::Flag, self.config.auto_create_topics.to_string()),
            ("broker.id", NUMBER, node.to_string()),
            ("default.replication.factor", NUMBER, self.topics.nodes.len().min(3).to_string()),
            ("delete.topic.enable", Kind::Flag, true.to_string()),
            ("listeners", Kind::ListOf(&[]), format!("{protocol}://{}", broker.address)),
            ("log.dirs", Kind::Text, super::cluster_admin::LOG_DIR.to_owned()),
            ("node.id", NUMBER, node.to_string()),
            ("num.partitions", NUMBER, 1.to_string()),
        ];
        fixed
            .into_iter()
            .map(|(name, kind, value)| entry(name, &kind, (&value, Source::BrokerFile)).read_only(true))
    }

    pub(in crate::testkit::cluster) fn alter_configs(
        &mut self,
        request: &IncrementalAlterConfigsRequest,
        context: Context,
    ) -> IncrementalAlterConfigsResponse {
        let results = self.alter_each(&request.resources, Settings::clone, request.validate_only, context);
        IncrementalAlterConfigsResponse::default().throttle_time_ms(context.throttle_ms()).responses(results)
    }

    pub(in crate::testkit::cluster) fn replace_configs(
        &mut self,
        request: &AlterConfigsRequest,
        context: Context,
    ) -> AlterConfigsResponse {
        let resources = Vec::from_iter(request.resources.iter().map(|resource| {
            let changes = AlterConfigsResource::default().configs(as_changes(&resource.configs));
            changes.resource_type(resource.resource_type).resource_name(&resource.resource_name)
        }));
        let results = self.alter_each(&resources, |_| Settings::default(), request.validate_only, context);
        AlterConfigsResponse::default().throttle_time_ms(context.throttle_ms()).responses(results)
    }

    /// `start` gives the settings that the changes apply to.
    fn alter_each(
        &mut self,
        resources: &[AlterConfigsResource],
        start: fn(&Settings) -> Settings,
        validate_only: bool,
        context: Context,
    ) -> Vec<AlterConfigsResult> {
        let results = once_each(resources.iter(), |it| (it.resource_type, &it.resource_name)).map(
            |(asked, is_single)| {
                let altered = is_single.map_err(|code| (code, None)).and_then(|()| {
                    let resource = self.find_resource(
                        asked.resource_type,
                        &asked.resource_name,
                        AclOperation::AlterConfigs,
                        context,
                    )?;
                    let (owner, settings) = self.own_settings(resource)?;
                    let changed = start(settings).changed(owner, &asked.configs)?;
                    if !validate_only {
                        *settings = changed;
                    }
                    Ok(())
                });
                let (code, message) = altered.err().unwrap_or_default();
                let result = AlterConfigsResult::default()
                    .resource_type(asked.resource_type)
                    .resource_name(&asked.resource_name);
                result.error_code(code).error_message(message)
            },
        );
        let results = results.collect();
        self.topics.settings.groups.retain(|_, settings| !settings.is_empty());
        results
    }

    fn own_settings(&mut self, resource: Resource<'_>) -> Result<(Owner, &mut Settings), Refusal> {
        let topics = &mut self.topics;
        Ok(match resource {
            Resource::Topic(name) => {
                (Owner::Topic, &mut topics.by_name.get_mut(name).expect("it was found").settings)
            }
            Resource::Broker(node) => (Owner::Broker, topics.settings.brokers.entry(node).or_default()),
            Resource::Group(id) => {
                let groups = &mut topics.settings.groups;
                let has_room = groups.len() < MAX_GROUPS_WITH_SETTINGS || groups.contains_key(id);
                require(has_room, ErrorCode::POLICY_VIOLATION).map_err(|code| (code, None))?;
                (Owner::Group, groups.entry(id.to_owned()).or_default())
            }
        })
    }

    fn find_resource<'a>(
        &self,
        kind: i8,
        name: &'a str,
        operation: AclOperation,
        context: Context,
    ) -> Result<Resource<'a>, Refusal> {
        let invalid = |problem: &str| (ErrorCode::INVALID_REQUEST, Some(problem.to_owned()));
        let acls = &self.topics.acls;
        let (resource, allowed) = match kind {
            TOPIC => {
                let exists =
                    require(self.topics.by_name.contains_key(name), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
                (Resource::Topic(name), acls.check_topic(context, operation, name).and(exists))
            }
            BROKER if name.is_empty() => (Resource::Broker(None), acls.check_cluster(context, operation)),
            BROKER => {
                let node = name.parse().ok().map(NodeId).filter(|&node| self.topics.node(node).is_some());
                let node = node.ok_or_else(|| invalid("there is no broker with this id"))?;
                (Resource::Broker(Some(node)), acls.check_cluster(context, operation))
            }
            GROUP if name.is_empty() => return Err(invalid("a group's id must not be empty")),
            GROUP => (Resource::Group(name), acls.check_group(context, operation, name)),
            _ => {
                return Err(invalid("in the embedded cluster only topics, brokers and groups have settings"));
            }
        };
        context.injected().and(allowed).map(|()| resource).map_err(|code| (code, None))
    }

    /// `groups` are those that exist. Others may have settings too.
    pub(in crate::testkit::cluster) fn list_config_resources<'a>(
        &'a self,
        request: &ListConfigResourcesRequest,
        context: Context,
        groups: impl Iterator<Item = &'a String>,
    ) -> ListConfigResourcesResponse {
        let allowed =
            context.injected().and(self.topics.acls.check_cluster(context, AclOperation::DescribeConfigs));
        let response = ListConfigResourcesResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .error_code(code_of(&allowed));
        // Version 0 asks for clients' metrics alone.
        if allowed.is_err() || context.version == 0 {
            return response;
        }
        let topics = self.topics.by_name.keys().map(|name| (TOPIC, name.clone()));
        let brokers = self.topics.running().map(|node| (BROKER, node.node_id.to_string()));
        let groups = set_of(groups.chain(self.topics.settings.groups.keys()));
        let all = topics.chain(brokers).chain(groups.into_iter().map(|id| (GROUP, id.clone())));
        let wanted = all
            .filter(|(kind, _)| request.resource_types.is_empty() || request.resource_types.contains(kind));
        let listed = wanted
            .map(|(kind, name)| ListedConfigResource::default().resource_type(kind).resource_name(name));
        response.config_resources(Vec::from_iter(listed))
    }
}

fn entry(name: &str, kind: &Kind, (value, source): (&str, Source)) -> DescribedConfig {
    DescribedConfig::default().name(name).value(value).config_source(source as i8).config_type(kind.code())
}

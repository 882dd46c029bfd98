//! The settings of topics, brokers and groups.

use std::collections::BTreeMap;
use std::fmt;

use super::wire_enum;
use crate::admin::engine::{Batch, Route, Task};
use crate::admin::{Admin, Call, Results};
use crate::common::NodeId;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AlterConfigsResource, AlterableConfig, DescribeConfigsRequest, DescribeConfigsResource, DescribedConfig,
    IncrementalAlterConfigsRequest,
};

/// Something that has settings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ConfigResource {
    /// A topic.
    Topic(String),
    /// One broker.
    Broker(NodeId),
    /// What every broker takes unless it has a setting of its own.
    BrokerDefaults,
    /// The levels of one broker's loggers.
    BrokerLogger(NodeId),
    /// A subscription to clients' metrics.
    ClientMetrics(String),
    /// A group, which need not exist yet. It needs Kafka 4.0.
    Group(String),
}

impl ConfigResource {
    fn to_wire(&self) -> (i8, String) {
        match self {
            Self::Topic(name) => (2, name.clone()),
            Self::Broker(id) => (4, id.to_string()),
            Self::BrokerDefaults => (4, String::new()),
            Self::BrokerLogger(id) => (8, id.to_string()),
            Self::ClientMetrics(name) => (16, name.clone()),
            Self::Group(id) => (32, id.clone()),
        }
    }

    fn from_wire(resource_type: i8, name: String) -> Option<Self> {
        match resource_type {
            2 => Some(Self::Topic(name)),
            4 if name.is_empty() => Some(Self::BrokerDefaults),
            4 => name.parse().ok().map(NodeId).map(Self::Broker),
            8 => name.parse().ok().map(NodeId).map(Self::BrokerLogger),
            16 => Some(Self::ClientMetrics(name)),
            32 => Some(Self::Group(name)),
            _ => None,
        }
    }

    /// Whether a broker can refuse to describe it for no reason but its own age.
    fn is_named_and_recent(&self) -> bool {
        matches!(self, Self::ClientMetrics(name) | Self::Group(name) if !name.is_empty())
    }

    /// Only a broker itself knows, and can check, its own settings.
    fn route(&self, otherwise: Route) -> Route {
        if let Self::Broker(id) | Self::BrokerLogger(id) = self { Route::Broker(*id) } else { otherwise }
    }
}

/// One setting as it is now.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigEntry {
    /// Its value. A broker never gives that of a sensitive one.
    pub value: Option<String>,
    /// Where the value comes from.
    pub source: ConfigSource,
    /// Whether it changes only with a restart.
    pub is_read_only: bool,
    /// Whether it is a secret.
    pub is_sensitive: bool,
}

wire_enum! {
    /// Where a setting's value comes from.
    #[derive(Copy)]
    ConfigSource: i8 {
        /// It was set for the topic.
        Topic = 1i8,
        /// It was set for the broker while it ran.
        Broker = 2i8,
        /// It was set for all brokers.
        BrokerDefaults = 3i8,
        /// The broker's properties file.
        BrokerFile = 4i8,
        /// Nobody has set it.
        Default = 5i8,
        /// It was set for the logger.
        BrokerLogger = 6i8,
        /// It was set for the subscription.
        ClientMetrics = 7i8,
        /// It was set for the group.
        Group = 8i8,
    }
}

/// A change to one setting. `Debug` leaves its value out, since that may be a password.
#[derive(Clone, PartialEq)]
pub struct ConfigChange(AlterableConfig);

impl ConfigChange {
    /// Gives it this value.
    pub fn set(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self::new(0, name.into(), Some(value.into()))
    }

    /// Takes it back to what it would inherit.
    pub fn delete(name: impl Into<String>) -> Self {
        Self::new(1, name.into(), None)
    }

    /// Adds to a list, unless the list has that already.
    pub fn append(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self::new(2, name.into(), Some(value.into()))
    }

    /// Removes from a list.
    pub fn subtract(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self::new(3, name.into(), Some(value.into()))
    }

    fn new(operation: i8, name: String, value: Option<String>) -> Self {
        Self(AlterableConfig::default().config_operation(operation).name(name).value(value))
    }
}

impl fmt::Debug for ConfigChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigChange").field("name", &self.0.name).finish_non_exhaustive()
    }
}

impl Admin {
    /// Every setting of each resource, by name.
    #[doc(alias = "describeConfigs")]
    pub fn describe_configs(
        &mut self,
        resources: impl IntoIterator<Item = ConfigResource>,
    ) -> Call<'_, Results<ConfigResource, BTreeMap<String, ConfigEntry>>> {
        let items = resources.into_iter().map(|resource| (resource, ()));
        self.call(Batch::reading(items, |resource| resource.route(Route::Any)).run(
            |items, _| {
                let resources = items.iter().map(|(resource, ())| resource.to_wire()).map(|(kind, name)| {
                    DescribeConfigsResource::default().resource_type(kind).resource_name(name)
                });
                DescribeConfigsRequest::default().resources(Vec::from_iter(resources))
            },
            |response, answers| {
                // One resource of an unknown kind fails them all, and they are then asked about apart.
                let is_alone = answers.keys.len() == 1;
                for result in response.results {
                    if let Some(resource) =
                        ConfigResource::from_wire(result.resource_type, result.resource_name)
                    {
                        let entries = result.configs.into_iter().map(entry).collect();
                        let code = clarified(result.error_code, is_alone && resource.is_named_and_recent());
                        answers.give(&resource, code, result.error_message.as_deref(), entries);
                    }
                }
                Ok(())
            },
        ))
    }

    /// Changes these settings and no others. The changes to one resource apply together or not at all.
    #[doc(alias = "incrementalAlterConfigs")]
    pub fn alter_configs(
        &mut self,
        changes: impl IntoIterator<Item = (ConfigResource, ConfigChange)>,
    ) -> Call<'_, Results<ConfigResource>> {
        self.call(alter(
            Batch::altering(by_resource(changes), |resource| resource.route(Route::Controller)),
            false,
        ))
    }

    /// Says whether [`alter_configs`](Self::alter_configs) would succeed, and changes nothing.
    pub fn validate_configs(
        &mut self,
        changes: impl IntoIterator<Item = (ConfigResource, ConfigChange)>,
    ) -> Call<'_, Results<ConfigResource>> {
        self.call(alter(
            Batch::reading(by_resource(changes), |resource| resource.route(Route::Controller)),
            true,
        ))
    }
}

/// A broker that predates a kind of resource only calls the request invalid.
fn clarified(code: ErrorCode, blames_the_kind: bool) -> ErrorCode {
    if code == ErrorCode::INVALID_REQUEST && blames_the_kind { ErrorCode::UNSUPPORTED_VERSION } else { code }
}

fn entry(config: DescribedConfig) -> (String, ConfigEntry) {
    let source = config.config_source.into();
    let is_read_only = config.read_only;
    let is_sensitive = config.is_sensitive;
    (config.name, ConfigEntry { value: config.value, source, is_read_only, is_sensitive })
}

fn by_resource(
    changes: impl IntoIterator<Item = (ConfigResource, ConfigChange)>,
) -> BTreeMap<ConfigResource, Vec<AlterableConfig>> {
    let mut gathered = BTreeMap::<_, Vec<_>>::new();
    for (resource, change) in changes {
        gathered.entry(resource).or_default().push(change.0);
    }
    gathered
}

fn alter(
    batch: Batch<ConfigResource, Vec<AlterableConfig>>,
    validate_only: bool,
) -> Task<Results<ConfigResource>> {
    batch.run(
        move |items, _| {
            let resources = items.iter().map(|(resource, changes)| {
                let (kind, name) = resource.to_wire();
                AlterConfigsResource::default()
                    .resource_type(kind)
                    .resource_name(name)
                    .configs(changes.clone())
            });
            IncrementalAlterConfigsRequest::default()
                .resources(Vec::from_iter(resources))
                .validate_only(validate_only)
        },
        |response, answers| {
            for result in response.responses {
                if let Some(resource) = ConfigResource::from_wire(result.resource_type, result.resource_name)
                {
                    let message = result.error_message.as_deref();
                    let blames_the_kind = message.is_some_and(|text| text.contains(" resource type"));
                    answers.give(&resource, clarified(result.error_code, blames_the_kind), message, ());
                }
            }
            Ok(())
        },
    )
}

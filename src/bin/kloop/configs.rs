//! `kloop configs`.

use std::collections::BTreeMap;

use kloop::admin::{Admin, ConfigChange, ConfigEntry, ConfigResource, ConfigSource, ItemError, NodeId};
use serde_json::json;

use crate::arguments::{Configs, Kind, Resource};
use crate::console::tell;
use crate::result::Result;
use crate::settings::PATIENCE;
use crate::table::Table;

pub(crate) fn run(admin: &mut Admin, command: Configs) -> Result<()> {
    match command {
        Configs::Show { resource, all, form } => {
            let entries = entries_of(admin, identify(resource)?)?;
            let shown = entries.into_iter().filter(|(_, entry)| all || entry.source != ConfigSource::Default);
            let rows =
                shown.map(|(name, entry)| [json!(name), json!(entry.value), json!(name_of(entry.source))]);
            Table::new(&["KEY", "VALUE", "SOURCE"], rows).print(form)
        }
        Configs::Set { resource, changes } => {
            // The error does not quote it, since it may be a password.
            let pairs =
                changes.iter().map(|change| change.split_once('=').ok_or("each setting must be KEY=VALUE"));
            let pairs = pairs.collect::<std::result::Result<Vec<_>, _>>()?;
            alter(
                admin,
                identify(resource)?,
                pairs.into_iter().map(|(key, value)| ConfigChange::set(key, value)),
            )
        }
        Configs::Unset { resource, keys } => {
            alter(admin, identify(resource)?, keys.into_iter().map(ConfigChange::delete))
        }
    }
}

pub(crate) fn entries_of(
    admin: &mut Admin,
    resource: ConfigResource,
) -> Result<BTreeMap<String, ConfigEntry>> {
    Ok(admin
        .describe_configs([resource])
        .wait(PATIENCE)
        .all()
        .map_err(for_resource)?
        .into_values()
        .flatten()
        .collect())
}

fn alter(
    admin: &mut Admin,
    resource: ConfigResource,
    changes: impl Iterator<Item = ConfigChange>,
) -> Result<()> {
    admin
        .alter_configs(changes.map(|change| (resource.clone(), change)))
        .wait(PATIENCE)
        .all()
        .map_err(for_resource)?;
    tell("changed the settings");
    Ok(())
}

fn for_resource(failed: ItemError<ConfigResource>) -> String {
    match &failed.item {
        ConfigResource::Topic(name) => format!("topic {name:?}: {}", failed.error),
        ConfigResource::Group(id) => format!("group {id:?}: {}", failed.error),
        ConfigResource::Broker(id) => format!("broker {id}: {}", failed.error),
        _ => failed.error.to_string(),
    }
}

fn identify(Resource { kind, name }: Resource) -> Result<ConfigResource> {
    Ok(match kind {
        Kind::Topic => ConfigResource::Topic(name),
        Kind::Group => ConfigResource::Group(name),
        Kind::Broker if name == "default" => ConfigResource::BrokerDefaults,
        Kind::Broker => ConfigResource::Broker(NodeId(
            name.parse().map_err(|_| "a broker is named by its id, or as default")?,
        )),
    })
}

fn name_of(source: ConfigSource) -> &'static str {
    match source {
        ConfigSource::Topic => "topic",
        ConfigSource::Group => "group",
        ConfigSource::Broker => "broker",
        ConfigSource::BrokerDefaults => "all-brokers",
        ConfigSource::BrokerFile => "broker-file",
        ConfigSource::Default => "default",
        _ => "other",
    }
}

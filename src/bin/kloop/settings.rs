//! From the command line to a client.

use std::time::Duration;

use kloop::admin::Admin;
use kloop::properties::{Defaults, Properties};

use crate::arguments::{Cluster, Whose};
use crate::result::Result;

/// How long the cluster has for each answer that a command cannot go on without, and for a goodbye.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

impl Cluster {
    pub(crate) fn load(&self) -> Result<Properties> {
        let from_file = self.file.as_ref().map(Properties::from_file).transpose()?.unwrap_or_default();
        let mut properties = from_file.defaults(match self.defaults {
            Whose::Java => Defaults::Java,
            Whose::Librdkafka => Defaults::Librdkafka,
        });
        for setting in &self.settings {
            let (key, value) = setting.split_once('=').ok_or("-X takes KEY=VALUE")?;
            properties.set(key, value)?;
        }
        match &self.brokers {
            Some(brokers) => properties.set("bootstrap.servers", brokers)?,
            None => set_unless_set(&mut properties, "bootstrap.servers", "localhost:9092")?,
        }
        Ok(properties)
    }
}

pub(crate) fn set_unless_set(properties: &mut Properties, key: &str, value: &str) -> Result<()> {
    if !properties.contains(key) {
        properties.set(key, value)?;
    }
    Ok(())
}

pub(crate) fn admin(properties: &Properties) -> Result<Admin> {
    Ok(Admin::new(properties.admin()?)?)
}

//! From the command line to a client.

use std::time::Duration;

use kloop::admin::Admin;
use kloop::io::{Address, Dialer};
use kloop::properties::{Defaults, Properties};

use crate::arguments::{Cluster, Whose};
use crate::result::Result;

/// How long the cluster has for each answer that a command cannot go on without, and for a goodbye.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

impl Cluster {
    pub(crate) fn load(&self) -> Result<Properties> {
        let mut properties = self.load_as_given()?;
        set_unless_set(&mut properties, "bootstrap.servers", "localhost:9092")?;
        Ok(properties)
    }

    pub(crate) fn load_as_given(&self) -> Result<Properties> {
        let from_file = match (&self.file, &self.key_prefix) {
            (Some(file), Some(prefix)) => Properties::from_application_file(file, prefix)?,
            (Some(file), None) => Properties::from_file(file)?,
            (None, Some(_)) => return Err("--key-prefix needs a file; give it with -F".into()),
            (None, None) => Properties::new(),
        };
        let mut properties = from_file.defaults(match self.defaults {
            Whose::Java => Defaults::Java,
            Whose::Librdkafka => Defaults::Librdkafka,
        });
        if let Some(prefix) = &self.env_prefix {
            properties.set_from_environment(prefix)?;
        }
        for setting in &self.settings {
            let (key, value) = setting.split_once('=').ok_or("-X takes KEY=VALUE")?;
            properties.set(key, value)?;
        }
        if let Some(brokers) = &self.brokers {
            properties.set("bootstrap.servers", brokers)?;
        }
        Ok(properties)
    }

    pub(crate) fn dialer(&self) -> Result<Dialer> {
        // An error does not quote the option, since people put a proxy's password there.
        let address =
            |text: &str, option: &str| text.parse::<Address>().map_err(|error| format!("{option}: {error}"));
        let mut dialer = Dialer::new();
        for mapping in &self.connect_to {
            let (from, to) = mapping.split_once('=').ok_or("--connect-to takes HOST:PORT=HOST:PORT")?;
            dialer = dialer.connect_to(address(from, "--connect-to")?, address(to, "--connect-to")?);
        }
        if let Some(proxy) = &self.socks5 {
            dialer = dialer.socks5(address(proxy, "--socks5")?);
        }
        Ok(dialer)
    }

    pub(crate) fn admin(&self) -> Result<Admin> {
        admin(&self.load()?, self.dialer()?)
    }
}

pub(crate) fn set_unless_set(properties: &mut Properties, key: &str, value: &str) -> Result<()> {
    if !properties.contains(key) {
        properties.set(key, value)?;
    }
    Ok(())
}

pub(crate) fn admin(properties: &Properties, dialer: Dialer) -> Result<Admin> {
    Ok(Admin::new(properties.admin()?.client(|client| client.dialer(dialer)))?)
}

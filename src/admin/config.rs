use std::time::Duration;

use crate::client::{ClientConfig, ConfigError, MetadataUpdater};

/// An [`Admin`](super::Admin)'s settings. They are checked when it is made.
#[derive(Clone, Debug)]
#[must_use]
pub struct AdminConfig {
    pub(super) client: ClientConfig,
    pub(super) operation_timeout: Duration,
}

impl From<ClientConfig> for AdminConfig {
    /// The defaults, on top of settings that other clients may share.
    fn from(client: ClientConfig) -> Self {
        Self { client, operation_timeout: Duration::from_secs(60) }
    }
}

impl AdminConfig {
    /// The defaults, for a cluster that has brokers at some of `bootstrap_servers`. See [`ClientConfig::new`].
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        ClientConfig::new(bootstrap_servers).into()
    }

    /// Changes the settings that all clients share.
    pub fn client(self, change: impl FnOnce(ClientConfig) -> ClientConfig) -> Self {
        Self { client: change(self.client), ..self }
    }

    /// How long a call that is [started](super::Call::start) is retried. By default 60 s.
    /// Java's `default.api.timeout.ms`.
    #[doc(alias = "default.api.timeout.ms")]
    pub fn operation_timeout(self, timeout: Duration) -> Self {
        Self { operation_timeout: timeout, ..self }
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        if self.operation_timeout.is_zero() {
            Err(ConfigError::Setting { setting: "operation_timeout", requirement: "must be above zero" })
        } else if self.client.metadata_updater != MetadataUpdater::Default {
            let requirement = "must be the default in an admin client";
            Err(ConfigError::Setting { setting: "metadata_updater", requirement })
        } else {
            Ok(())
        }
    }
}

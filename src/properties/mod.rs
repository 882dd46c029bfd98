//! Settings from `.properties` files or from pairs, under Java's names and librdkafka's.
//!
//! It needs the feature `properties`.
//!
//! [The manual](crate::manual::settings) lists every key.
//!
//! ```
//! use kloop::producer::Producer;
//! use kloop::properties::{Defaults, Properties};
//!
//! let mut properties = Properties::parse("bootstrap.servers=localhost:9092\ncompression.codec=none")?;
//! properties.set("linger.ms", "20")?;
//! let producer = Producer::new(properties.defaults(Defaults::Librdkafka).producer()?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "msk-iam")]
mod aws;
mod backoff;
mod client;
mod consumer;
mod defaults;
mod delivery;
mod entry;
mod error;
mod jaas;
mod kcat;
#[cfg(all(feature = "kerberos", target_os = "linux"))]
mod kerberos;
mod keys;
#[cfg(feature = "oidc")]
mod oidc;
mod producer;
mod providers;
mod reader;
mod sasl;
mod server;
mod text;
mod tls;
mod unsigned_token;

use std::collections::BTreeMap;
use std::path::Path;

pub use self::defaults::Defaults;
use self::entry::Entry;
pub use self::error::{Origin, PropertiesError};
use self::reader::Reader;
use self::text::FileText;
use crate::admin::AdminConfig;
use crate::client::ClientConfig;
use crate::common::map_of;
use crate::consumer::{ConsumerConfig, ShareConsumerConfig};
use crate::producer::ProducerConfig;
use crate::security::{Secret, ServerSecurity};

/// Keys that are known, with values that have not been looked at yet. `Debug` shows no value.
///
/// Of two values for a key the later counts, also where one is under Java's name and one under librdkafka's.
/// An empty value is as good as none, except that an empty `ssl.endpoint.identification.algorithm` turns off the check of
/// the host name, as in Java.
///
/// ```
/// use kloop::properties::Properties;
///
/// let properties = Properties::from_pairs([("bootstrap.servers", "localhost:9092"), ("group.id", "billing")])?;
/// let consumer = kloop::consumer::Consumer::new(properties.consumer()?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Properties {
    /// By the name that Java has for each, if it has one.
    entries: BTreeMap<String, Entry>,
    file: FileText,
    defaults: Defaults,
}

impl Properties {
    /// No keys, and Java's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a file of up to 1 MiB, in UTF-8 or in the encoding that its byte order mark names.
    ///
    /// What a backslash means depends on the [`defaults`](Self::defaults), so a line that only one of the two clients
    /// can read is refused later, when a client's settings are asked for.
    ///
    /// # Errors
    /// If the file cannot be read, is over 1 MiB or is not text, and as [`parse`](Self::parse).
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, PropertiesError> {
        Self::parse(&text::read(path.as_ref())?)
    }

    /// Reads the text of such a file.
    ///
    /// # Errors
    /// If a key is unknown, or is one that kloop refuses. The error names it, and shows no value.
    pub fn parse(text: &str) -> Result<Self, PropertiesError> {
        Self::of(FileText { text: text.into(), prefix: None })
    }

    /// Reads a file that also has an application's own keys.
    ///
    /// The client gets the known keys that follow `prefix`, such as `"kafka."` or `""`. The rest are for
    /// [`application_value`](Self::application_value), so a misspelled key is no error here. A prefix that gives no key at all is one.
    ///
    /// # Errors
    /// As those of [`from_file`](Self::from_file), and if the prefix gives none of the file's keys.
    pub fn from_application_file(path: impl AsRef<Path>, prefix: &str) -> Result<Self, PropertiesError> {
        let prefix =
            if prefix.is_empty() { String::new() } else { format!("{}.", prefix.trim_end_matches('.')) };
        let file = FileText { text: text::read(path.as_ref())?.into(), prefix: Some(prefix) };
        file.warn_of_slips();
        let properties = Self::of(file)?;
        if properties.entries.is_empty() {
            // A wrong prefix would otherwise give a client with no TLS and no login.
            let problem = "no key of a Kafka client follows that prefix in the file; check the prefix";
            return Err(PropertiesError::Syntax { line: None, problem });
        }
        Ok(properties)
    }

    fn of(file: FileText) -> Result<Self, PropertiesError> {
        let entries = file.entries(Defaults::Java).or_else(|_| file.entries(Defaults::Librdkafka))?;
        Ok(Self { entries, file, defaults: Defaults::Java })
    }

    /// The value of any key in the file, by its whole name and with Java's escapes. No `${...}` in it is filled in.
    ///
    /// # Errors
    /// If the value has a bad escape.
    pub fn application_value(&self, key: &str) -> Result<Option<Secret>, PropertiesError> {
        text::value_of(self.file.text.expose(), key)
    }

    /// Takes keys and values with no escapes. Spaces around each are dropped.
    ///
    /// # Errors
    /// If a key is unknown, or is one that kloop refuses. The error names it, and shows no value.
    pub fn from_pairs(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, PropertiesError> {
        let mut properties = Self::new();
        for (key, value) in pairs {
            properties.set(key.as_ref(), value.as_ref())?;
        }
        Ok(properties)
    }

    /// Sets one key.
    ///
    /// # Errors
    /// If a key is unknown, or is one that kloop refuses. The error names it, and shows no value.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), PropertiesError> {
        let (name, entry) = Entry::named(key, value, None)?;
        self.entries.insert(name, entry);
        Ok(())
    }

    /// Sets the key of each environment variable that begins with `prefix`: with `"KAFKA"`, `KAFKA_GROUP_ID` sets `group.id`.
    ///
    /// One underscore stands for a dot, two for an underscore and three for a hyphen. Empty variables are passed over. So are those
    /// that name no key, such as `KAFKA_HOME`, unless one is a single slip away from a key.
    ///
    /// # Errors
    /// If a variable's name is one slip away from a key, or its value is not text.
    pub fn set_from_environment(&mut self, prefix: &str) -> Result<(), PropertiesError> {
        let prefix = format!("{}_", prefix.trim_end_matches('_'));
        for (name, value) in map_of(std::env::vars_os()) {
            let Some((name, rest)) = name.to_str().and_then(|name| {
                Some((
                    name,
                    name.strip_prefix(&prefix).or_else(|| name.strip_prefix(&prefix.to_uppercase()))?,
                ))
            }) else {
                continue;
            };
            let key = rest.to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_");
            let origin = Origin { key: name.to_owned(), line: None };
            if keys::canonical(&key).is_none() {
                match keys::misspelled(&key) {
                    Some(known) => return Err(PropertiesError::UnknownKey { origin, nearest: Some(known) }),
                    None => continue,
                }
            }
            let value =
                value.to_str().ok_or(PropertiesError::Value { origin, expected: "UTF-8".to_owned() })?;
            if !value.trim().is_empty() {
                self.set(&key, value)?;
            }
        }
        Ok(())
    }

    /// Whether a key has a value, under either of its names.
    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// A key's value, under either of its names. It may be a secret. No `${...}` in it is filled in yet.
    pub fn get(&self, key: &str) -> Option<&str> {
        Some(self.entries.get(keys::canonical(key)?)?.text()).filter(|text| !text.is_empty())
    }

    /// Picks the client that the settings came from. Both sets of names load under either.
    pub fn defaults(mut self, defaults: Defaults) -> Self {
        self.defaults = defaults;
        // A file that this client cannot read is reported by `read`.
        if let Ok(mut entries) = self.file.entries(defaults) {
            self.entries.retain(|_, entry| entry.origin.line.is_none());
            entries.append(&mut self.entries);
            self.entries = entries;
        }
        self
    }

    /// A producer's settings.
    ///
    /// # Errors
    /// If a value is invalid, a required key is missing, a `${...}` cannot be filled in, or a certificate or a key is
    /// unusable. The error names the key.
    pub fn producer(&self) -> Result<ProducerConfig, PropertiesError> {
        self.read("a producer", producer::read)
    }

    /// A consumer's settings.
    ///
    /// # Errors
    /// If a value is invalid, a required key is missing, a `${...}` cannot be filled in, or a certificate or a key is
    /// unusable. The error names the key.
    pub fn consumer(&self) -> Result<ConsumerConfig, PropertiesError> {
        self.read("a consumer", consumer::read)
    }

    /// A share consumer's settings.
    ///
    /// # Errors
    /// If a value is invalid, a required key is missing, a `${...}` cannot be filled in, or a certificate or a key is
    /// unusable. The error names the key.
    pub fn share_consumer(&self) -> Result<ShareConsumerConfig, PropertiesError> {
        self.read("a share consumer", consumer::read_share)
    }

    /// An admin client's settings.
    ///
    /// # Errors
    /// If a value is invalid, a required key is missing, a `${...}` cannot be filled in, or a certificate or a key is
    /// unusable. The error names the key.
    pub fn admin(&self) -> Result<AdminConfig, PropertiesError> {
        self.read("an admin client", client::read_admin)
    }

    /// A network client's settings.
    ///
    /// # Errors
    /// If a value is invalid, a required key is missing, a `${...}` cannot be filled in, or a certificate or a key is
    /// unusable. The error names the key.
    pub fn client(&self) -> Result<ClientConfig, PropertiesError> {
        self.read("a network client", client::read_alone)
    }

    /// What a server must require for a client with these settings to get in, so that one file serves both.
    ///
    /// The key and its certificate become the server's. The user may log in by the mechanism that is named, which must be
    /// PLAIN or SCRAM, and so may each `user_NAME="PASSWORD"` in `sasl.jaas.config`. No client certificate is asked for.
    ///
    /// # Errors
    /// If the settings lack the key or the users that their protocol needs, or name a mechanism other than PLAIN and SCRAM.
    pub fn server_security(&self) -> Result<ServerSecurity, PropertiesError> {
        self.read("a server", server::read)
    }

    fn read<T>(
        &self,
        client: &'static str,
        read: fn(&Reader<'_>) -> Result<T, PropertiesError>,
    ) -> Result<T, PropertiesError> {
        // The file may have loaded only because the other client can read it.
        self.file.entries(self.defaults)?;
        let entries = providers::fill_in(&self.entries)?;
        let reader = Reader::new(&entries, &self.file, self.defaults, client)?;
        let config = read(&reader)?;
        for (level, note) in reader.notes() {
            log::log!(level, "{note}");
        }
        Ok(config)
    }
}

#[cfg(test)]
mod tests;

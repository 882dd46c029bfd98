//! Settings from `.properties` files or from pairs, under Java's names and librdkafka's.
//!
//! `docs/settings.md` lists every key.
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
mod client;
mod consumer;
mod error;
mod jaas;
mod keys;
mod producer;
mod reader;
mod sasl;
mod text;
mod tls;
mod unsigned_token;

use std::collections::BTreeMap;
use std::path::Path;

pub use self::error::{Origin, PropertiesError};
use self::reader::Reader;
use crate::admin::AdminConfig;
use crate::client::ClientConfig;
use crate::consumer::{ConsumerConfig, ShareConsumerConfig};
use crate::producer::ProducerConfig;
use crate::security::Secret;

/// Whose defaults apply to the three keys in which they decide what is read and where it is written.
///
/// | | Java | librdkafka |
/// |---|---|---|
/// | `isolation.level` | `read_uncommitted` | `read_committed` |
/// | `partitioner` | `murmur2_random` | `consistent_random` |
/// | `allow.auto.create.topics`, in a consumer | `true` | `false` |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Defaults {
    /// The Java client's.
    #[default]
    Java,
    /// Those of librdkafka, and so of kcat and the clients built on it.
    Librdkafka,
}

/// Keys that are known, with values that have not been looked at yet. `Debug` shows no value.
///
/// Of two values for a key the later counts, also where one is under Java's name and one under librdkafka's.
/// An empty value is as good as none, except that an empty `ssl.endpoint.identification.algorithm` turns off the check of
/// the host name, as in Java.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Properties {
    /// By the name that Java has for each, if it has one.
    entries: BTreeMap<String, Entry>,
    defaults: Defaults,
}

#[derive(Clone, Debug)]
struct Entry {
    origin: Origin,
    value: Secret,
}

impl Properties {
    /// No keys, and Java's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a file of up to 1 MiB, in UTF-8 or in the encoding that its byte order mark names.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, PropertiesError> {
        Self::parse(&text::read(path.as_ref())?)
    }

    /// Reads the text of such a file.
    pub fn parse(text: &str) -> Result<Self, PropertiesError> {
        let mut properties = Self::new();
        text::each_pair(text, |line, key, value| properties.insert(key, value, Some(line)))?;
        Ok(properties)
    }

    /// Takes keys and values with no escapes. Spaces around each are dropped.
    pub fn from_pairs(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, PropertiesError> {
        let mut properties = Self::new();
        pairs.into_iter().try_for_each(|(key, value)| properties.set(key.as_ref(), value.as_ref()))?;
        Ok(properties)
    }

    /// Sets one key.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), PropertiesError> {
        self.insert(key, value, None)
    }

    fn insert(&mut self, key: &str, value: &str, line: Option<usize>) -> Result<(), PropertiesError> {
        let origin = Origin { key: key.trim().to_owned(), line };
        let name = keys::canonical(&origin.key).ok_or_else(|| PropertiesError::unknown(&origin))?.to_owned();
        self.entries.insert(name, Entry { origin, value: value.trim().into() });
        Ok(())
    }

    /// Whether a key has a value, under either of its names.
    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// A key's value, under either of its names. It may be a secret.
    pub fn get(&self, key: &str) -> Option<&str> {
        Some(self.entries.get(keys::canonical(key)?)?.text()).filter(|text| !text.is_empty())
    }

    /// Picks whose defaults apply. Both sets of names load under either.
    pub fn defaults(self, defaults: Defaults) -> Self {
        Self { defaults, ..self }
    }

    /// A producer's settings.
    pub fn producer(&self) -> Result<ProducerConfig, PropertiesError> {
        self.read("a producer", producer::read)
    }

    /// A consumer's settings.
    pub fn consumer(&self) -> Result<ConsumerConfig, PropertiesError> {
        self.read("a consumer", consumer::read)
    }

    /// A share consumer's settings.
    pub fn share_consumer(&self) -> Result<ShareConsumerConfig, PropertiesError> {
        self.read("a share consumer", consumer::read_share)
    }

    /// An admin client's settings.
    pub fn admin(&self) -> Result<AdminConfig, PropertiesError> {
        self.read("an admin client", client::read_admin)
    }

    /// A network client's settings.
    pub fn client(&self) -> Result<ClientConfig, PropertiesError> {
        self.read("a network client", client::read_alone)
    }

    fn read<T>(
        &self,
        client: &'static str,
        read: fn(&Reader<'_>) -> Result<T, PropertiesError>,
    ) -> Result<T, PropertiesError> {
        let reader = Reader::new(self, client)?;
        let config = read(&reader)?;
        reader.notes().into_iter().for_each(|(level, note)| log::log!(level, "{note}"));
        Ok(config)
    }
}

impl Entry {
    fn text(&self) -> &str {
        self.value.expose()
    }
}

#[cfg(test)]
mod tests;

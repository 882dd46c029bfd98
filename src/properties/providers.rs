//! Fills in Java's `${provider:path:key}`, from the three providers that come with Kafka.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use regex_lite::Regex;

use super::reader::Result;
use super::{Entry, PropertiesError, keys, text};
use crate::common::read_text;
use crate::security::Secret;

const LIST: &str = "config.providers";
/// So that a value cannot grow without limit.
const MAX_VALUE: usize = 4 << 20;

type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Copy)]
enum Kind {
    Environment,
    File,
    Directory,
}

struct Provider<'a> {
    kind: Kind,
    /// The pattern for variables, or the list of paths, that it may read.
    allowed: Option<&'a Entry>,
}

/// The entries with their references filled in, and without the providers' own.
pub(super) fn fill_in(entries: &Entries) -> Result<Entries> {
    let providers = declared(entries)?;
    let reference = Regex::new(r"\$\{([^}:]*):(?:([^}]*):)?([^}]*)\}").expect("the pattern is fixed");
    let mut filled = Entries::new();
    for (name, entry) in entries.iter().filter(|(name, _)| keys::fate(name) != Some(keys::Fate::Provider)) {
        let mut value = String::new();
        let mut copied = 0;
        for found in reference.captures_iter(entry.text()) {
            let Some(provider) = providers.get(&found[1]) else {
                if ["env", "file", "dir", "directory"].contains(&&found[1]) {
                    return Err(unfilled(
                        entry,
                        format!("config.providers does not list the provider {}", &found[1]),
                    ));
                }
                // As in Java, this is the value's own text, which a password may well be.
                continue;
            };
            let path = found.get(2).map_or("", |path| path.as_str());
            let secret = provider.look_up(path, &found[3]).map_err(|problem| unfilled(entry, problem))?;
            let whole = found.get(0).expect("it matched");
            value.push_str(&entry.text()[copied..whole.start()]);
            value.push_str(secret.expose().trim());
            copied = whole.end();
            if value.len() > MAX_VALUE {
                return Err(unfilled(entry, "it would be over 4 MiB".to_owned()));
            }
        }
        value.push_str(&entry.text()[copied..]);
        filled.insert(name.clone(), Entry { origin: entry.origin.clone(), value: value.into() });
    }
    Ok(filled)
}

fn unfilled(entry: &Entry, problem: String) -> PropertiesError {
    PropertiesError::Provider { origin: entry.origin.clone(), problem }
}

fn declared(entries: &Entries) -> Result<BTreeMap<&str, Provider<'_>>> {
    let Some(list) = entries.get(LIST) else { return Ok(BTreeMap::new()) };
    let mut providers = BTreeMap::new();
    for alias in list.text().split(',').map(str::trim).filter(|alias| !alias.is_empty()) {
        let setting = |name: &str| {
            entries.get(&format!("{LIST}.{alias}.{name}")).filter(|entry| !entry.text().is_empty())
        };
        let class = setting("class")
            .ok_or_else(|| list.must_be("names that each have a key config.providers.NAME.class"))?;
        let (kind, limit) = match class.class_names().next().unwrap_or_default() {
            "EnvVarConfigProvider" => (Kind::Environment, "param.allowlist.pattern"),
            "FileConfigProvider" => (Kind::File, "param.allowed.paths"),
            "DirectoryConfigProvider" => (Kind::Directory, "param.allowed.paths"),
            _ => {
                return Err(class.refused(
                    "kloop has only EnvVarConfigProvider, FileConfigProvider and DirectoryConfigProvider; give other values with Properties::set",
                ));
            }
        };
        providers.insert(alias, Provider { kind, allowed: setting(limit) });
    }
    Ok(providers)
}

impl Provider<'_> {
    /// An error is the problem. It names where the value should be, and never shows one.
    fn look_up(&self, path: &str, key: &str) -> std::result::Result<Secret, String> {
        match self.kind {
            Kind::Environment => self.variable(key),
            Kind::Directory => self.read(&Path::new(path).join(key)),
            Kind::File => {
                let content = self.read(Path::new(path))?;
                let value =
                    text::value_of(content.expose(), key).map_err(|error| format!("in {path:?}, {error}"))?;
                value.ok_or_else(|| format!("{path:?} has no key {key:?}"))
            }
        }
    }

    fn variable(&self, name: &str) -> std::result::Result<Secret, String> {
        if let Some(allowed) = self.allowed {
            let pattern = Regex::new(&format!("^(?:{})$", allowed.text()));
            if !pattern.map_err(|_| format!("{} is not a regular expression", allowed.origin))?.is_match(name)
            {
                return Err(format!("{} does not allow the variable {name:?}", allowed.origin));
            }
        }
        // The error's own message would show the value.
        std::env::var(name)
            .map(Secret::from)
            .map_err(|_| format!("the variable {name:?} is not set, or is not UTF-8"))
    }

    fn read(&self, path: &Path) -> std::result::Result<Secret, String> {
        if let Some(allowed) = self.allowed {
            let climbs = path.components().any(|part| part == Component::ParentDir);
            let mut folders = allowed.text().split(',').map(str::trim).filter(|folder| !folder.is_empty());
            if climbs || !folders.any(|folder| path.starts_with(folder)) {
                return Err(format!("{} does not allow {path:?}", allowed.origin));
            }
        }
        read_text(path).map(Secret::from).map_err(|error| format!("cannot read {path:?}: {error}"))
    }
}

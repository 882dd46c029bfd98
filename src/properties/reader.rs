//! Typed values, and an account of which keys one client has asked for.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use log::Level;

use super::keys::{self, Fate};
use super::text::FileText;
use super::{Defaults, Entry, PropertiesError};

pub(super) type Result<T> = std::result::Result<T, PropertiesError>;

const MILLIS: &str = "a number of milliseconds, from 0";

pub(super) struct Reader<'a> {
    entries: &'a BTreeMap<String, Entry>,
    file: &'a FileText,
    defaults: Defaults,
    client: &'static str,
    pub(super) asked: RefCell<BTreeSet<&'static str>>,
    /// Keys that were left to Java's defaults, which differ from librdkafka's.
    left_to_java: RefCell<Vec<&'static str>>,
    warnings: RefCell<Vec<String>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        entries: &'a BTreeMap<String, Entry>,
        file: &'a FileText,
        defaults: Defaults,
        client: &'static str,
    ) -> Result<Self> {
        for (key, entry) in entries {
            if let Some(Fate::Refused(remedy)) = keys::fate(key).filter(|_| !entry.text().is_empty()) {
                return Err(entry.refused(remedy));
            }
        }
        Ok(Self {
            entries,
            file,
            defaults,
            client,
            asked: RefCell::default(),
            left_to_java: RefCell::default(),
            warnings: RefCell::default(),
        })
    }

    pub(super) fn follows_librdkafka(&self) -> bool {
        self.defaults == Defaults::Librdkafka
    }

    /// For a key that both clients have. A name that only librdkafka knows has its meaning under either defaults.
    pub(super) fn has_librdkafkas_meaning(&self, key: &'static str) -> bool {
        self.follows_librdkafka()
            || self.any_of(&[key]).is_some_and(|entry| keys::is_librdkafkas(&entry.origin.key))
    }

    /// Whether kcat would read another value from the key's line than the one that applies.
    pub(super) fn differs_in_kcat(&self, key: &'static str) -> bool {
        let Some(entry) = self.any_of(&[key]).filter(|entry| entry.origin.line.is_some()) else {
            return false;
        };
        let kcats = self.file.entries(Defaults::Librdkafka).unwrap_or_default();
        kcats.get(key).is_some_and(|other| other.text().contains('\\') && other.value != entry.value)
    }

    /// Adds a line for the log if the key is set.
    pub(super) fn warn(&self, key: &'static str, problem: &str) {
        if let Some(entry) = self.any_of(&[key]) {
            self.warnings.borrow_mut().push(format!("{} {problem}", entry.origin));
        }
    }

    /// Also one whose value is empty.
    pub(super) fn entry(&self, key: &'static str) -> Option<&'a Entry> {
        self.asked.borrow_mut().insert(key);
        self.entries.get(key)
    }

    pub(super) fn get(&self, key: &'static str) -> Option<&'a Entry> {
        self.entry(key).filter(|entry| !entry.text().is_empty())
    }

    /// The first of `keys` that has a value, without asking for it.
    pub(super) fn any_of(&self, keys: &[&str]) -> Option<&'a Entry> {
        keys.iter().filter_map(|key| self.entries.get(*key)).find(|entry| !entry.text().is_empty())
    }

    /// The entries whose keys have this prefix, without asking for them.
    pub(super) fn under(&self, prefix: &'static str) -> impl Iterator<Item = (&'a str, &'a Entry)> {
        self.entries.iter().filter_map(move |(key, entry)| Some((key.strip_prefix(prefix)?, entry)))
    }

    pub(super) fn text(&self, key: &'static str) -> Option<&'a str> {
        self.get(key).map(Entry::text)
    }

    pub(super) fn value<T>(
        &self,
        key: &'static str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(|entry| parse(entry.text()).ok_or_else(|| entry.must_be(expected))).transpose()
    }

    pub(super) fn choice<T: Copy>(&self, key: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.value(key, &one_of(choices), |text| choose(text, choices))
    }

    pub(super) fn flag(&self, key: &'static str) -> Result<Option<bool>> {
        self.value(key, "true or false", parse_flag)
    }

    pub(super) fn count<T: TryFrom<u64>>(&self, key: &'static str) -> Result<Option<T>> {
        self.value(key, "a whole number, from 0 and in digits alone", |text| {
            text.parse::<u64>().ok()?.try_into().ok()
        })
    }

    /// A number of bytes. Java's may be more than a `usize` holds.
    pub(super) fn size(&self, key: &'static str) -> Result<Option<usize>> {
        Ok(self.count::<u64>(key)?.map(|bytes| bytes.try_into().unwrap_or(usize::MAX)))
    }

    /// `buffer.memory`, or else librdkafka's key for the budget in KiB, and no less than the client can work in.
    pub(super) fn budget(&self, in_kib: &'static str, least: usize) -> Result<Option<usize>> {
        let librdkafkas = self.size(in_kib)?.map(|kib| kib.saturating_mul(1024));
        Ok(self.size("buffer.memory")?.or(librdkafkas).map(|bytes| bytes.max(least)))
    }

    pub(super) fn millis(&self, key: &'static str) -> Result<Option<Duration>> {
        self.value(key, MILLIS, |text| parse_millis(text).filter(|_| !may_be_thousands(text)))
    }

    /// For a key that librdkafka reads as a decimal number, so that `1.500` is in no doubt there.
    pub(super) fn exact_millis(&self, key: &'static str) -> Result<Option<Duration>> {
        if self.has_librdkafkas_meaning(key) {
            self.value(key, MILLIS, parse_millis)
        } else {
            self.millis(key)
        }
    }

    /// For a key in which another client allows 0 and kloop does not.
    pub(super) fn positive_millis(&self, key: &'static str) -> Result<Option<Duration>> {
        Ok(self.millis(key)?.map(|time| time.max(Duration::from_millis(1))))
    }

    /// For a key in which 0 and -1 turn a limit off.
    pub(super) fn limit<T>(
        &self,
        key: &'static str,
        read: fn(&Self, &'static str) -> Result<Option<T>>,
    ) -> Result<Option<Option<T>>> {
        match self.text(key) {
            Some("0" | "-1") => Ok(Some(None)),
            _ => Ok(read(self, key)?.map(Some)),
        }
    }

    /// What `key` is to be, given that it is not set.
    pub(super) fn by_default<T>(&self, key: &'static str, java: T, librdkafka: T) -> T {
        if self.follows_librdkafka() {
            return librdkafka;
        }
        self.left_to_java.borrow_mut().push(key);
        java
    }

    /// The lines for the log, once all has been read.
    pub(super) fn notes(self) -> Vec<(Level, String)> {
        let asked = self.asked.into_inner();
        let left_to_java = self.left_to_java.into_inner();
        let set = || self.entries.iter().filter(|(_, entry)| !entry.text().is_empty());
        let mut notes =
            Vec::from_iter(set().filter(|(key, _)| !asked.contains(key.as_str())).map(|(key, entry)| {
                let reason = match keys::fate(key) {
                    Some(Fate::Ignored(reason)) => reason.to_owned(),
                    _ => format!("{} with these settings has no use for it", self.client),
                };
                (Level::Info, format!("{} is ignored: {reason}", entry.origin))
            }));
        let mut origins = set().map(|(_, entry)| &entry.origin);
        if let Some(origin) =
            origins.find(|origin| !left_to_java.is_empty() && keys::is_librdkafkas(&origin.key))
        {
            let keys = left_to_java.join(" and ");
            let warning = format!(
                "{origin} is librdkafka's, but Java's defaults apply, which differ for {keys}; set {keys}, or pick librdkafka's defaults"
            );
            notes.push((Level::Warn, warning));
        }
        notes.extend(self.warnings.into_inner().into_iter().map(|warning| (Level::Warn, warning)));
        notes
    }
}

pub(super) fn parse_flag(text: &str) -> Option<bool> {
    choose(text, &[("true", true), ("false", false), ("t", true), ("f", false), ("1", true), ("0", false)])
}

pub(super) fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, value)| value)
}

fn one_of<T>(choices: &[(&str, T)]) -> String {
    format!("one of {}", Vec::from_iter(choices.iter().map(|&(name, _)| name)).join(", "))
}

/// librdkafka allows a fraction.
fn parse_millis(text: &str) -> Option<Duration> {
    if text.contains('.') {
        Duration::try_from_secs_f64(text.parse::<f64>().ok()? / 1000.0).ok()
    } else {
        text.parse().ok().map(Duration::from_millis)
    }
}

/// `1.000` is a thousand in much of the world.
fn may_be_thousands(text: &str) -> bool {
    text.split_once('.').is_some_and(|(whole, fraction)| fraction.len() == 3 && whole != "0")
}

/// Lets a chain of settings take those that are there.
pub(super) trait Apply: Sized {
    fn apply<T>(self, set: impl FnOnce(Self, T) -> Self, value: Option<T>) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<C> Apply for C {}

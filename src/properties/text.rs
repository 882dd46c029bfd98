//! From a file to its pairs.

use std::collections::BTreeMap;
use std::path::Path;

use java_properties::{LineContent, PropertiesIter};

use super::{Defaults, Entry, PropertiesError, kcat, keys};
use crate::common::read_text;
use crate::security::Secret;

const STRAY_BACKSLASH: &str = "a backslash starts no escape here; write it as \\\\, or use / in a path; \
    for kcat's key=value lines, pick librdkafka's defaults";

pub(super) fn read(path: &Path) -> Result<String, PropertiesError> {
    read_text(path).map_err(|error| PropertiesError::Read { path: path.to_owned(), error })
}

/// A file's text, which is read again once it is known whose it is.
#[derive(Clone, Debug)]
pub(super) struct FileText {
    pub(super) text: Secret,
    /// If the file also has an application's own keys: what the client's keys begin with.
    pub(super) prefix: Option<String>,
}

impl Default for FileText {
    fn default() -> Self {
        Self { text: "".into(), prefix: None }
    }
}

impl FileText {
    /// The pairs as that client reads them, by their canonical keys.
    pub(super) fn entries(&self, defaults: Defaults) -> Result<BTreeMap<String, Entry>, PropertiesError> {
        let mut entries = BTreeMap::new();
        for pair in pairs(self.text.expose(), defaults, |key| self.clients_key(key).is_some())? {
            let key = self.clients_key(&pair.key).unwrap_or(&pair.key);
            let (name, entry) = Entry::named(key, pair.value.expose(), Some(pair.line))?;
            entries.insert(name, entry);
        }
        Ok(entries)
    }

    /// Without the prefix. `None` for a key of the application's.
    fn clients_key<'a>(&self, key: &'a str) -> Option<&'a str> {
        if self.prefix.is_none() {
            return Some(key);
        }
        self.after_prefix(key).filter(|key| keys::canonical(key).is_some())
    }

    /// Spring has most keys one level further down, under `properties.`.
    fn after_prefix<'a>(&self, key: &'a str) -> Option<&'a str> {
        let rest = key.strip_prefix(self.prefix.as_ref()?)?;
        Some(rest.strip_prefix("properties.").unwrap_or(rest))
    }

    /// An unknown key is the application's, so a slip can only be pointed out.
    pub(super) fn warn_of_slips(&self) {
        for (line, number) in self.text.expose().lines().zip(1..) {
            let unknown = self.after_prefix(key_in(line.trim())).filter(|key| keys::canonical(key).is_none());
            if let Some(known) = unknown.and_then(keys::misspelled) {
                log::warn!("the key on line {number} is left to the application; did you mean {known}?");
            }
        }
    }
}

fn key_in(line: &str) -> &str {
    line.split(['=', ':', ' ', '\t']).next().unwrap_or_default()
}

/// The last value of a key, in a file of any keys.
pub(super) fn value_of(text: &str, key: &str) -> Result<Option<Secret>, PropertiesError> {
    Ok(pairs(text, Defaults::Java, |other| other == key)?.pop().map(|pair| pair.value))
}

struct Pair {
    key: String,
    value: Secret,
    line: usize,
}

fn pairs(
    text: &str,
    defaults: Defaults,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Pair>, PropertiesError> {
    let text = tidy(text, defaults, is_wanted)?;
    let mut pairs = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        // The parser's own message may quote a secret.
        let line = line.map_err(|error| PropertiesError::Syntax {
            line: error.line_number(),
            problem: "a \\u needs four hex digits of one character; write a backslash itself as \\\\",
        })?;
        if let LineContent::KVPair(key, value) = line.content() {
            pairs.push(Pair { key: key.clone(), value: value.into(), line: line.line_number() });
        }
    }
    Ok(pairs)
}

/// Blanks the comments and the pairs that are not wanted, trims each line so that a space after a `\` does no harm, and refuses what would be misread.
/// What comes out is in Java's syntax, line for line.
fn tidy(text: &str, defaults: Defaults, is_wanted: impl Fn(&str) -> bool) -> Result<String, PropertiesError> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(str::trim).zip(1..).peekable();
    let mut tidied = String::new();
    let mut is_continued = false;
    let mut is_passed_over = false;
    while let Some((line, number)) = lines.next() {
        let is_comment = !is_continued && line.starts_with(['#', '!']);
        if !is_continued {
            is_passed_over = !is_wanted(key_in(line));
        }
        if is_passed_over && !is_comment {
            let backslashes = line.len() - line.trim_end_matches('\\').len();
            is_continued = backslashes % 2 == 1;
        } else if !is_comment {
            let next_line = lines.peek().map_or("", |&(next, _)| next);
            let may_be_kcats = defaults == Defaults::Librdkafka && !is_continued;
            let translated = if may_be_kcats { kcat::line_for_java(line, next_line) } else { None };
            let line = translated.as_deref().unwrap_or(line);
            is_continued =
                check(line).map_err(|problem| PropertiesError::Syntax { line: Some(number), problem })?;
            tidied.push_str(line);
        }
        tidied.push('\n');
    }
    Ok(tidied)
}

/// Whether the next line continues this one.
fn check(line: &str) -> Result<bool, &'static str> {
    if line.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        return Err("this is not UTF-8; save the file as UTF-8");
    }
    let mut chars = line.chars();
    while chars.any(|char| char == '\\') {
        match chars.next() {
            None => return Ok(true),
            Some(escaped) if "tnrfu\\ :=#!\"'".contains(escaped) => {}
            // Java would drop the backslash and librdkafka's tools would keep it.
            Some(_) => return Err(STRAY_BACKSLASH),
        }
    }
    Ok(false)
}

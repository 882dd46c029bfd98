//! One key with its value.

use super::{Origin, PropertiesError, keys};
use crate::security::Secret;

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) origin: Origin,
    pub(super) value: Secret,
}

impl Entry {
    /// Also gives the name to keep it under.
    pub(super) fn named(
        key: &str,
        value: &str,
        line: Option<usize>,
    ) -> Result<(String, Self), PropertiesError> {
        let origin = Origin { key: key.trim().to_owned(), line };
        let name = keys::canonical(&origin.key).ok_or_else(|| PropertiesError::unknown(&origin))?.to_owned();
        Ok((name, Self { origin, value: value.trim().into() }))
    }

    pub(super) fn text(&self) -> &str {
        self.value.expose()
    }

    pub(super) fn must_be(&self, expected: &str) -> PropertiesError {
        PropertiesError::Value { origin: self.origin.clone(), expected: expected.to_owned() }
    }

    pub(super) fn refused(&self, remedy: &'static str) -> PropertiesError {
        PropertiesError::Refused { origin: self.origin.clone(), remedy }
    }

    pub(super) fn is(&self, word: &str) -> bool {
        self.text().eq_ignore_ascii_case(word)
    }

    /// The items of a list, each without its Java package.
    pub(super) fn class_names(&self) -> impl Iterator<Item = &str> {
        self.text()
            .split(',')
            .filter_map(|class| class.trim().rsplit('.').next())
            .filter(|name| !name.is_empty())
    }
}

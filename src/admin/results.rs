//! The shapes of a call's result.

use std::collections::{BTreeMap, btree_map};
use std::fmt::Debug;
use std::ops::Deref;

use thiserror::Error;

use super::AdminError;
use crate::common::NodeId;

/// A result for each item that a call asked about. It reads as a map.
#[derive(Clone, Debug)]
#[must_use = "any item may have failed"]
pub struct Results<K, V = ()>(pub(super) BTreeMap<K, Result<V, AdminError>>);

impl<K: Ord + Debug, V> Results<K, V> {
    /// Every item's value, or else the first item that failed.
    ///
    /// # Errors
    /// If any item has failed. The error names the first, in the order of their keys.
    pub fn all(self) -> Result<BTreeMap<K, V>, ItemError<K>> {
        let mut values = BTreeMap::new();
        for (item, result) in self {
            match result {
                Ok(value) => values.insert(item, value),
                Err(error) => return Err(ItemError { item, error }),
            };
        }
        Ok(values)
    }

    /// The items that failed, in order.
    pub fn failures(&self) -> impl Iterator<Item = (&K, &AdminError)> {
        self.iter().filter_map(|(item, result)| Some((item, result.as_ref().err()?)))
    }
}

impl<K, V> Deref for Results<K, V> {
    type Target = BTreeMap<K, Result<V, AdminError>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V> IntoIterator for Results<K, V> {
    type Item = (K, Result<V, AdminError>);
    type IntoIter = btree_map::IntoIter<K, Result<V, AdminError>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, K, V> IntoIterator for &'a Results<K, V> {
    type Item = (&'a K, &'a Result<V, AdminError>);
    type IntoIter = btree_map::Iter<'a, K, Result<V, AdminError>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

/// One item of a call, and why it failed.
#[derive(Clone, Debug, Error)]
#[error("{item:?}: {error}")]
#[non_exhaustive]
pub struct ItemError<K: Debug> {
    /// The item.
    pub item: K,
    /// Why.
    pub error: AdminError,
}

/// A list that every broker has a part of.
#[derive(Clone, Debug)]
#[must_use = "a broker may not have answered"]
#[non_exhaustive]
pub struct Listing<T> {
    /// What the brokers that answered have, in order of id.
    pub found: BTreeMap<String, T>,
    /// The brokers that did not. Their parts are missing.
    pub failures: BTreeMap<NodeId, AdminError>,
}

impl<T> Listing<T> {
    /// The whole list, or else the first broker that failed.
    ///
    /// # Errors
    /// If any broker's part of the list is missing.
    pub fn all(mut self) -> Result<BTreeMap<String, T>, ItemError<NodeId>> {
        self.failures.pop_first().map_or(Ok(self.found), |(item, error)| Err(ItemError { item, error }))
    }

    pub(super) fn merge(parts: Results<NodeId, Vec<(String, T)>>) -> Self {
        let mut listing = Self { found: BTreeMap::new(), failures: BTreeMap::new() };
        for (node, part) in parts {
            match part {
                Ok(found) => listing.found.extend(found),
                Err(error) => _ = listing.failures.insert(node, error),
            }
        }
        listing
    }
}

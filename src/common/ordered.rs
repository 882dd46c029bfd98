//! Builds ordered maps and sets by insertion. Their own `collect` compiles a whole sort for each place that calls it, which
//! would be a tenth of this crate's code.

use std::collections::{BTreeMap, BTreeSet};

/// Of two entries with one key, the later stays.
pub(crate) fn map_of<K: Ord, V>(entries: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, V> {
    let mut map = BTreeMap::new();
    map.extend(entries);
    map
}

pub(crate) fn set_of<T: Ord>(members: impl IntoIterator<Item = T>) -> BTreeSet<T> {
    let mut set = BTreeSet::new();
    set.extend(members);
    set
}

//! The calls, each beside the types that it takes and gives.

pub(super) mod acls;
pub(super) mod cluster;
pub(super) mod configs;
pub(super) mod features;
pub(super) mod group_descriptions;
pub(super) mod group_offsets;
pub(super) mod groups;
mod logs;
pub(super) mod quorum;
pub(super) mod quotas;
pub(super) mod replicas;
pub(super) mod scram;
mod share_offsets;
pub(super) mod tokens;
pub(super) mod topics;
pub(super) mod transactions;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Results;
use super::engine::Route;
use crate::common::{Offset, TopicPartition, by_topic};

/// Each offset, with the lag if the coordinator knows it.
type Stored = Results<TopicPartition, (Offset, Option<i64>)>;

fn coordinator_of(group: &str) -> Route {
    Route::GroupCoordinator(group.to_owned())
}

/// Items that have no input but their name.
fn named(names: impl IntoIterator<Item = impl AsRef<str>>) -> impl Iterator<Item = (String, ())> {
    names.into_iter().map(|name| (name.as_ref().to_owned(), ()))
}

fn names<I>(items: &[&(String, I)]) -> Vec<String> {
    items.iter().map(|(name, _)| name.clone()).collect()
}

/// A request's list of topics, each with an entry for each of its partitions.
fn topics_of<I, P, T>(
    items: &[&(TopicPartition, I)],
    entry: impl Fn(i32, &I) -> P,
    topic: impl Fn(&str, Vec<P>) -> T,
) -> Vec<T> {
    let entries = items.iter().map(|(partition, input)| (partition, entry(partition.partition(), input)));
    by_topic(entries).into_iter().map(|(name, entries)| topic(name, entries)).collect()
}

/// Each entry of a response's topic, with the partition that it is for.
fn partitions_in<P>(
    topic: String,
    entries: Vec<P>,
    index: impl Fn(&P) -> i32,
) -> impl Iterator<Item = (TopicPartition, P)> {
    let topic = Arc::<str>::from(topic);
    entries.into_iter().map(move |entry| (TopicPartition::sharing(&topic, index(&entry)), entry))
}

fn partition_set(topics: impl IntoIterator<Item = (String, Vec<i32>)>) -> BTreeSet<TopicPartition> {
    let each = topics.into_iter().flat_map(|(topic, indexes)| partitions_in(topic, indexes, |&index| index));
    each.map(|(partition, _)| partition).collect()
}

/// Declares an enum whose variants the protocol gives as numbers or as names, with one more for those to come.
macro_rules! wire_enum {
    ($(#[$meta:meta])* $name:ident: $wire:ty { $($(#[$variant_meta:meta])* $variant:ident = $value:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)*
            /// One that this version of kloop has no name for. A later one may, so compare with what `from` gives.
            Other($wire),
        }

        impl From<$wire> for $name {
            fn from(value: $wire) -> Self {
                $(if value == $value { return Self::$variant; })*
                Self::Other(value)
            }
        }

        impl From<&$name> for $wire {
            fn from(value: &$name) -> Self {
                match value {
                    $($name::$variant => $value.to_owned(),)*
                    $name::Other(value) => value.to_owned(),
                }
            }
        }

        /// As the protocol has it.
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                <$wire>::from(self).fmt(f)
            }
        }
    };
}
use wire_enum;

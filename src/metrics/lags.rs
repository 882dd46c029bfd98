use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use super::series::Series;
use crate::common::{TopicPartition, lock, set_of};
use crate::consumer::PartitionLag;

/// The partitions that each client had when it was last exported. A recorder cannot be told to forget a series, so the
/// lag of one that has gone is set to zero. It would otherwise stay, and count twice in a sum over the group.
static EXPORTED: Mutex<BTreeMap<String, BTreeSet<TopicPartition>>> = Mutex::new(BTreeMap::new());

pub(super) fn export(lags: &[PartitionLag], client: &str) {
    let series_of = |partition: &TopicPartition| {
        let series = Series::new("partition", client).labelled("topic", partition.topic().to_owned());
        series.labelled("partition", partition.partition().to_string())
    };
    let assigned = set_of(lags.iter().map(|lag| lag.partition.clone()));
    let before = lock(&EXPORTED).insert(client.to_owned(), assigned.clone()).unwrap_or_default();
    for gone in before.difference(&assigned) {
        series_of(gone).level("lag", 0.0);
        series_of(gone).level("committed_lag", 0.0);
    }
    for PartitionLag { partition, lag, committed_lag } in lags {
        for (name, lag) in [("lag", lag), ("committed_lag", committed_lag)] {
            if let Some(lag) = *lag {
                series_of(partition).level(name, lag as f64);
            }
        }
    }
}

//! Fails the batches whose time has run out, each with the best explanation that is known.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::batch::{Batch, BatchId};
use super::batches::RecordAccumulator;
use super::ledger::PartitionId;
use crate::client::{NetworkClient, TopicMetadata};
use crate::common::{after, earliest};
use crate::producer::FailureCause;
use crate::producer::settings::Settings;
use crate::protocol::ErrorCode;

pub(crate) fn next_expiry(accumulator: &RecordAccumulator) -> Option<Instant> {
    let ledger = accumulator.ledger();
    let settings = accumulator.settings();
    let (waiting_timeout, _) = waiting_timeout(settings);
    earliest([
        ledger.placed.keys().next().map(|id| after(id.origin.created, settings.delivery_timeout)),
        ledger.waiting.keys().next().map(|id| after(id.origin.created, waiting_timeout)),
    ])
}

/// `id_error` is why there is no producer id, if that is so.
pub(crate) fn expire(
    accumulator: &mut RecordAccumulator,
    id_error: Option<&FailureCause>,
    client: &NetworkClient,
) {
    let now = accumulator.now();
    let is_over = |id: &BatchId, timeout: Duration| after(id.origin.created, timeout) <= now;
    let timeout = accumulator.settings().delivery_timeout;
    while let Some((&oldest, &id)) = accumulator.ledger().placed.first_key_value()
        && is_over(&oldest, timeout)
    {
        let last = obstacle(id, accumulator, client).or_else(|| id_error.cloned().map(Arc::new));
        let cause = FailureCause::TimedOut { setting: "delivery_timeout", timeout, last };
        accumulator.update(id, |partition| {
            let place =
                partition.batches.iter().position(|batch| batch.id == oldest).expect("the ledger is true");
            partition.fail_first(place + 1, &cause);
        });
    }

    let (timeout, setting) = waiting_timeout(accumulator.settings());
    while let Some((&oldest, &slot)) = accumulator.ledger().waiting.first_key_value()
        && is_over(&oldest, timeout)
    {
        let topic = &accumulator.topics()[slot];
        let has_partitions = topic.count > 0;
        let named = topic.waiting.iter().find(|batch| batch.id == oldest).and_then(|batch| batch.partition);
        let last = why_waiting(&oldest, slot, accumulator, client);
        let cause = FailureCause::TimedOut { setting, timeout, last: last.map(Arc::new) };
        let shares_cause = |batch: &Batch| !has_partitions || batch.partition == named;
        accumulator.fail_waiting(slot, &cause, |batch| is_over(&batch.id, timeout) && shares_cause(batch));
    }
}

/// Since when the oldest batch has been due, and what is known of why it has not finished.
pub(crate) fn oldest_wait(
    accumulator: &RecordAccumulator,
    id_error: Option<&FailureCause>,
    client: &NetworkClient,
) -> Option<(Instant, String)> {
    let ledger = accumulator.ledger();
    let placed = ledger.placed.first_key_value().map(|(batch, &id)| {
        let cause = obstacle(id, accumulator, client).as_deref().or(id_error).cloned();
        (after(batch.origin.created, accumulator.settings().linger), id.topic, cause)
    });
    let waiting = ledger
        .waiting
        .first_key_value()
        .map(|(batch, &slot)| (batch.origin.created, slot, why_waiting(batch, slot, accumulator, client)));
    let (since, slot, cause) = placed.into_iter().chain(waiting).min_by_key(|&(since, ..)| since)?;
    let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
    Some((
        since,
        format!("records for topic {} are not acknowledged yet{cause}", accumulator.topics()[slot].handle),
    ))
}

/// Why a batch has no partition to go to.
fn why_waiting(
    id: &BatchId,
    slot: usize,
    accumulator: &RecordAccumulator,
    client: &NetworkClient,
) -> Option<FailureCause> {
    let topic = &accumulator.topics()[slot];
    let named = topic.waiting.iter().find(|batch| batch.id == *id).and_then(|batch| batch.partition);
    match named.filter(|&partition| topic.count > 0 && !topic.lists(partition)) {
        Some(partition) => Some(FailureCause::NoSuchPartition { partition, count: topic.count }),
        None => why_unknown(topic.handle.name(), client),
    }
}

/// The timeout of a record that waits for metadata, and the name of its setting.
fn waiting_timeout(settings: &Settings) -> (Duration, &'static str) {
    (settings.metadata_timeout, "metadata_timeout").min((settings.delivery_timeout, "delivery_timeout"))
}

/// Why a partition's batches are not getting through.
fn obstacle(
    id: PartitionId,
    accumulator: &RecordAccumulator,
    client: &NetworkClient,
) -> Option<Arc<FailureCause>> {
    let topic = &accumulator.topics()[id.topic];
    let partition = &topic.partitions[id.index];
    let present = match partition.route() {
        // The topic was created again with fewer partitions, after these records had been placed.
        None if (1..=id.index).contains(&topic.count) => {
            Some(FailureCause::NoSuchPartition { partition: id.index as i32, count: topic.count })
        }
        None => why_unknown(topic.handle.name(), client).or(Some(ErrorCode::LEADER_NOT_AVAILABLE.into())),
        // A request that is merely in flight explains less than the response to the last one.
        Some(key) if partition.last_error().is_some() && client.session_id(key).is_some() => None,
        Some(key) => client.problem(key).map(FailureCause::Connection),
    };
    present.map(Arc::new).or_else(|| partition.last_error().cloned())
}

/// Why a topic's metadata is lacking, if that is known.
pub(crate) fn why_unknown(topic: &str, client: &NetworkClient) -> Option<FailureCause> {
    let refusal = client.metadata().cluster().topic(topic).and_then(TopicMetadata::error);
    refusal
        .map(FailureCause::from)
        .or_else(|| client.connection_problems().into_iter().next().map(FailureCause::Connection))
}

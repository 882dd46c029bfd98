//! The order of one send: interceptors, timestamp, partition, batch.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::accumulator::{Entry, Home, RecordAccumulator, next_expiry};
use super::delivery::{Listener, ListenerKind};
use super::partitioning::Placer;
use super::sender::Routes;
use super::timestamps::Timestamps;
use super::{FailureCause, Producer, Record, SendError, TransactionState};
use crate::client::Cluster;
use crate::common::Life;
use crate::record::Fields;

impl Producer {
    #[inline(always)]
    pub(super) fn check_can_accept(&mut self) -> Result<(), SendError> {
        if self.life != Life::Open {
            return Err(SendError::Closed);
        } else if let Some(manager) = self.guarantee.transactions()
            && manager.state() != TransactionState::InTransaction
        {
            return Err(SendError::NotInTransaction(manager.state()));
        }
        while self.accumulator.is_behind_with_placing() && self.place_next_batch() {}
        Ok(())
    }

    #[inline(always)]
    pub(super) fn accept(&mut self, record: &Record<'_>) -> Result<Home, SendError> {
        self.check_can_accept()?;
        let Self { interceptors, timestamps, placer, accumulator, sender, client, .. } = self;
        let cluster = client.metadata().cluster();
        let accepted = if interceptors.chain.is_empty() {
            append(record, timestamps, placer, accumulator, &sender.routes, cluster)
        } else {
            interceptors.send(record, |record| {
                append(record, timestamps, placer, accumulator, &sender.routes, cluster)
            })
        };
        let home = accepted.map_err(|error| self.on_refusal(error))?;
        self.reports.on_accepted(1);
        // Most records join an open batch, and leave nothing to settle.
        if self.accumulator.has_changed() {
            self.settle();
        }
        Ok(home)
    }

    /// Also charges for a listener that holds `bytes`, and returns that charge.
    pub(super) fn accept_for_listener(
        &mut self,
        record: &Record<'_>,
        bytes: usize,
    ) -> Result<(Home, usize), SendError> {
        let charge = Listener::charge_for(bytes);
        if !self.accumulator.pool().has_room(charge) && self.life == Life::Open {
            return Err(self.on_refusal(SendError::Full));
        }
        self.accumulator.pool().charge(charge);
        self.accept(record)
            .map(|home| (home, charge))
            .inspect_err(|_| self.accumulator.pool().release(charge))
    }

    /// For the record that has just been accepted.
    pub(super) fn listen(&mut self, home: Home, charge: usize, kind: ListenerKind) {
        self.accumulator.listen(home, Listener { index: 0, charge, kind });
        if self.accumulator.has_changed() {
            self.settle();
        }
    }

    #[cold]
    pub(super) fn on_refusal(&mut self, error: SendError) -> SendError {
        if error != SendError::Full {
            if let Some(manager) = self.guarantee.transactions_mut() {
                manager.fail_transaction(FailureCause::Refused(error.clone()), &mut self.accumulator);
            }
            self.settle();
            return error;
        }
        self.reports.on_refused_as_full();
        // Batches that linger hold the room that is wanted.
        self.hurry();
        let unread = self.reports.unread_charge();
        let only_events_are_left = unread > 0 && self.accumulator.is_empty();
        if only_events_are_left || unread > self.accumulator.settings().buffer_memory / 2 {
            return SendError::UnreadEvents;
        }
        error
    }

    /// Gives partitions to the records that have waited for metadata, as far as the memory and this poll's time allow.
    pub(super) fn place_waiting_records(&mut self) {
        while self.place_next_batch() {
            // A record must not time out for want of metadata that has come.
            let is_overdue = next_expiry(&self.accumulator).is_some_and(|at| at <= self.accumulator.now());
            if !is_overdue && !self.client.allows_step() {
                break;
            }
        }
    }

    /// Returns whether there was one.
    #[inline(never)]
    fn place_next_batch(&mut self) -> bool {
        let Some((slot, batch)) = self.accumulator.take_placeable() else { return false };
        if batch.is_forwarded() {
            self.accumulator.place_whole(slot, batch);
            self.settle();
            return true;
        }
        let Self { placer, accumulator, sender, reports, client, .. } = self;
        let handle = accumulator.topics()[slot].handle().clone();
        let origin = batch.id.origin;
        let partition = batch.partition;
        let charge = batch.dissolve(|entry, listener| {
            let fields = &entry.fields;
            let record = Record::new(&handle).nullable_key(fields.key).nullable_value(fields.value);
            let record = record.headers(fields.headers.clone()).timestamp(fields.timestamp).tag(entry.tag);
            let record = Record { partition, ..record };
            let topic = &accumulator.topics()[slot];
            let place = || placer.place(&record, &entry, topic, &sender.routes, client.metadata().cluster());
            let placement = catch_unwind(AssertUnwindSafe(place)).unwrap_or_else(|panic| {
                reports.keep_panic(panic);
                // No topic has this partition, so the record fails.
                Home::Waiting(slot, Some(-1)).into()
            });
            let size = accumulator.append_accepted(placement, &entry, origin);
            placer.on_appended(placement, size);
            if let Some(listener) = listener {
                accumulator.listen(placement.home, listener);
            }
        });
        accumulator.pool().release(charge);
        self.settle();
        true
    }
}

#[inline(always)]
fn append(
    record: &Record<'_>,
    timestamps: &mut Timestamps,
    placer: &mut Placer,
    accumulator: &mut RecordAccumulator,
    routes: &Routes,
    cluster: &Cluster,
) -> Result<Home, SendError> {
    let timestamp = timestamps.of(record)?;
    let fields = Fields { timestamp, key: record.key, value: record.value, headers: record.headers.clone() };
    let entry = Entry { fields, tag: record.tag };
    let slot = accumulator.slot_for(&record.topic)?;
    let topic = &accumulator.topics()[slot];
    let placement = if topic.is_open() {
        placer.place(record, &entry, topic, routes, cluster)
    } else {
        Home::Waiting(slot, record.partition).into()
    };
    let size = accumulator.append(placement, &entry)?;
    placer.on_appended(placement, size);
    Ok(placement.home)
}

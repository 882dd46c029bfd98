//! The table of transactional ids: when each one's timer is due, how much it holds, and its markers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::state::{Identity, OVERHEAD, Participant, Surroundings, Transaction};
use crate::io::Clock;
use crate::protocol::ErrorCode;
use crate::record::Marker;
use crate::testkit::cluster::ClusterConfig;
use crate::testkit::cluster::request::require;

const MAX_IDS: usize = 10_000;
/// For all ids together, with the partitions and groups of their transactions.
const MAX_BYTES: usize = 64 << 20;

pub(in crate::testkit::cluster) struct TransactionCoordinator {
    by_id: BTreeMap<String, Transaction>,
    timers: BTreeSet<(Instant, String)>,
    size: usize,
    next_producer_id: i64,
    /// The markers that are due, until they are taken to the partitions and groups.
    markers: Vec<(Participant, Marker, Identity)>,
    marker_delay: Duration,
    /// The level of the feature `transaction.version`.
    version: i16,
    clock: Arc<dyn Clock>,
}

impl TransactionCoordinator {
    pub(in crate::testkit::cluster) fn new(config: &ClusterConfig, clock: Arc<dyn Clock>) -> Self {
        Self {
            by_id: BTreeMap::new(),
            timers: BTreeSet::new(),
            size: 0,
            next_producer_id: 0,
            markers: Vec::new(),
            marker_delay: config.transaction_marker_delay,
            version: config.transaction_version,
            clock,
        }
    }

    pub(in crate::testkit::cluster) fn version(&self) -> i16 {
        self.version
    }

    pub(in crate::testkit::cluster) fn set_version(&mut self, level: i16) {
        self.version = level;
    }

    pub(in crate::testkit::cluster) fn take_markers(&mut self) -> Vec<(Participant, Marker, Identity)> {
        std::mem::take(&mut self.markers)
    }

    pub(in crate::testkit::cluster) fn next_deadline(&self) -> Option<Instant> {
        self.timers.first().map(|&(deadline, _)| deadline)
    }

    fn take(&mut self, id: &str) -> Option<(String, Transaction)> {
        let (id, transaction) = self.by_id.remove_entry(id)?;
        self.size -= charge(&id) + transaction.size;
        if let Some(deadline) = transaction.next_deadline() {
            self.timers.remove(&(deadline, id.clone()));
        }
        Some((id, transaction))
    }

    fn put(&mut self, id: String, transaction: Transaction) {
        self.size += charge(&id) + transaction.size;
        self.timers.extend(transaction.next_deadline().map(|deadline| (deadline, id.clone())));
        self.by_id.insert(id, transaction);
    }

    /// Kafka forgets an id after a week unused. We forget the longest unused when its place is needed.
    fn make_room_for(&mut self, id: &str) -> Result<(), ErrorCode> {
        // Half is left for what transactions add, since that makes no room for itself.
        require(charge(id) <= MAX_BYTES / 2, ErrorCode::POLICY_VIOLATION)?;
        while self.by_id.len() >= MAX_IDS || self.size + charge(id) > MAX_BYTES / 2 {
            let idle = self.by_id.iter().filter(|(_, transaction)| transaction.next_deadline().is_none());
            let oldest = idle.min_by_key(|(_, transaction)| transaction.used_at);
            self.take(&oldest.ok_or(ErrorCode::POLICY_VIOLATION)?.0.clone());
        }
        Ok(())
    }

    pub(super) fn surroundings(&mut self) -> Surroundings<'_> {
        Surroundings {
            now: self.clock.now(),
            marker_delay: self.marker_delay,
            has_kip_890: self.version >= 2,
            next_producer_id: &mut self.next_producer_id,
            room: MAX_BYTES.saturating_sub(self.size),
        }
    }

    pub(super) fn create_transaction(&mut self, id: &str, timeout: Duration) -> Result<Identity, ErrorCode> {
        self.make_room_for(id)?;
        let transaction = Transaction::new(timeout, &mut self.surroundings());
        let producer = transaction.producer;
        self.put(id.to_owned(), transaction);
        Ok(producer)
    }

    /// Every change to a transaction passes through here, which keeps the timers and the size true.
    pub(super) fn change_transaction<T>(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut Transaction, &mut Surroundings<'_>) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        let room = self.surroundings().room;
        let (id, mut transaction) = self.take(id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        let mut around = Surroundings { room, ..self.surroundings() };
        let result = change(&mut transaction, &mut around);
        transaction.used_at = around.now;
        if let Some((marker, writer, participants)) = transaction.take_markers(around.now) {
            self.markers.extend(participants.into_iter().map(|participant| (participant, marker, writer)));
        }
        self.put(id, transaction);
        result
    }

    pub(super) fn transactions(&self) -> &BTreeMap<String, Transaction> {
        &self.by_id
    }

    pub(super) fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    pub(super) fn knows(&self, id: &str) -> bool {
        self.by_id.contains_key(id)
    }

    /// Aborts the transactions that have timed out, and releases the markers that were held back.
    pub(in crate::testkit::cluster) fn expire(&mut self, now: Instant) {
        let due = self.timers.iter().take_while(|&&(deadline, _)| deadline <= now);
        for id in Vec::from_iter(due.map(|(_, id)| id.clone())) {
            _ = self.change_transaction(&id, |transaction, around| {
                transaction.expire(around);
                Ok(())
            });
        }
    }

    /// What a broker asks the coordinator before a transaction's first write to a partition or a group.
    pub(in crate::testkit::cluster) fn admit_write(
        &mut self,
        id: &str,
        producer: Identity,
        participant: Participant,
        dialect: Dialect,
    ) -> Result<(), ErrorCode> {
        require(!id.is_empty(), ErrorCode::INVALID_REQUEST)?;
        let admitted = self.change_transaction(id, |transaction, around| match dialect {
            Dialect::Kip890 => transaction.add(producer, BTreeSet::from([participant]), around),
            Dialect::Abortable | Dialect::Original => transaction.verify(producer, &participant),
        });
        admitted.map_err(|code| match code {
            ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH,
            ErrorCode::TRANSACTION_ABORTABLE if dialect == Dialect::Original => ErrorCode::INVALID_TXN_STATE,
            code => code,
        })
    }
}

/// An id is held twice while it has a timer.
fn charge(id: &str) -> usize {
    2 * (OVERHEAD + id.len())
}

/// What the version of a Produce or TxnOffsetCommit says of its sender. The cluster's feature has no say.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::testkit::cluster) enum Dialect {
    Original,
    /// The first protocol, from a client that knows TRANSACTION_ABORTABLE.
    Abortable,
    /// The write itself adds to the transaction.
    Kip890,
}

impl Dialect {
    pub(in crate::testkit::cluster) fn of(version: i16, first_of_kip_890: i16) -> Self {
        match version - first_of_kip_890 {
            0.. => Self::Kip890,
            -1 => Self::Abortable,
            _ => Self::Original,
        }
    }
}

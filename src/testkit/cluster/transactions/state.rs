//! What the coordinator knows of one transactional id, and how each request changes that.

use std::collections::BTreeSet;
use std::mem;
use std::time::{Duration, Instant};

use crate::common::after;
use crate::protocol::ErrorCode;
use crate::record::Marker;
use crate::testkit::cluster::request::require;

/// The last epoch that a producer is given. The one above it is kept for the markers that fence it.
const LAST_EPOCH: i16 = i16::MAX - 1;
/// What an entry is charged beyond its name.
pub(super) const OVERHEAD: usize = 64;

/// A producer id with one of its epochs.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::testkit::cluster) struct Identity {
    pub(in crate::testkit::cluster) id: i64,
    pub(in crate::testkit::cluster) epoch: i16,
}

/// Something that a transaction writes to, and so must tell of its end.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::testkit::cluster) enum Participant {
    /// By name, as in Kafka, so a topic that is created again stays in the transaction.
    Partition(String, i32),
    Group(String),
}

pub(super) struct Transaction {
    pub(super) producer: Identity,
    /// Who asked for the last bump, and may ask again if the answer was lost.
    previous: Option<Identity>,
    pub(super) timeout: Duration,
    phase: Phase,
    /// When the last transaction began.
    pub(super) started_at: Option<Instant>,
    pub(super) participants: BTreeSet<Participant>,
    /// Of the participants.
    pub(super) size: usize,
    pub(super) used_at: Instant,
}

/// Kafka's Empty, Ongoing, Prepare and Complete states.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Empty,
    Open { expires_at: Instant },
    Preparing { marker: Marker, writer: Identity, markers_at: Instant },
    Ended(Marker),
}

/// What a transaction may use while it changes.
pub(super) struct Surroundings<'a> {
    pub(super) now: Instant,
    pub(super) marker_delay: Duration,
    /// Whether the cluster is at `transaction.version` 2, which decides how the coordinator itself aborts.
    pub(super) has_kip_890: bool,
    pub(super) next_producer_id: &'a mut i64,
    /// How many more bytes the table may hold.
    pub(super) room: usize,
}

impl Surroundings<'_> {
    pub(super) fn new_producer(&mut self) -> Identity {
        *self.next_producer_id += 1;
        Identity { id: *self.next_producer_id - 1, epoch: 0 }
    }
}

impl Participant {
    fn size(&self) -> usize {
        let (Self::Partition(name, _) | Self::Group(name)) = self;
        OVERHEAD + name.len()
    }
}

impl Transaction {
    pub(super) fn new(timeout: Duration, around: &mut Surroundings<'_>) -> Self {
        Self {
            producer: around.new_producer(),
            previous: None,
            timeout,
            phase: Phase::Empty,
            started_at: None,
            participants: BTreeSet::new(),
            size: 0,
            used_at: around.now,
        }
    }

    /// Kafka's name for its state.
    pub(super) fn state(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Open { .. } => "Ongoing",
            Phase::Preparing { marker: Marker::Commit, .. } => "PrepareCommit",
            Phase::Preparing { .. } => "PrepareAbort",
            Phase::Ended(Marker::Commit) => "CompleteCommit",
            Phase::Ended(_) => "CompleteAbort",
        }
    }

    /// `None` while no transaction is under way.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Open { expires_at: at } | Phase::Preparing { markers_at: at, .. } => Some(at),
            Phase::Empty | Phase::Ended(_) => None,
        }
    }

    /// With `claimed`, a producer asks for its own next epoch (KIP-360). Without, a new one takes over.
    pub(super) fn init(
        &mut self,
        timeout: Duration,
        claimed: Option<Identity>,
        around: &mut Surroundings<'_>,
    ) -> Result<Identity, ErrorCode> {
        let is_retry = claimed.is_some() && claimed == self.previous;
        let has_id = claimed.is_none_or(|claimed| claimed.id == self.producer.id);
        require(has_id || is_retry, ErrorCode::PRODUCER_FENCED)?;
        if let Phase::Open { .. } = self.phase {
            // Kafka does this before it looks at the claimed epoch.
            self.fence(around);
        }
        self.check_not_preparing()?;
        if !is_retry {
            require(claimed.is_none_or(|claimed| claimed == self.producer), ErrorCode::PRODUCER_FENCED)?;
            self.bump(around);
            self.previous = claimed;
        }
        self.timeout = timeout;
        self.phase = Phase::Empty;
        self.started_at = None;
        Ok(self.producer)
    }

    /// The first addition opens the transaction, and starts its timeout.
    pub(super) fn add(
        &mut self,
        producer: Identity,
        mut added: BTreeSet<Participant>,
        around: &Surroundings<'_>,
    ) -> Result<(), ErrorCode> {
        self.check_not_preparing()?;
        self.check_identity(producer)?;
        added.retain(|participant| !self.participants.contains(participant));
        let size: usize = added.iter().map(Participant::size).sum();
        require(size <= around.room, ErrorCode::POLICY_VIOLATION)?;
        self.participants.extend(added);
        self.size += size;
        if self.next_deadline().is_none() {
            self.phase = Phase::Open { expires_at: after(around.now, self.timeout) };
            self.started_at = Some(around.now);
        }
        Ok(())
    }

    pub(super) fn verify(&self, producer: Identity, participant: &Participant) -> Result<(), ErrorCode> {
        self.check_identity(producer)?;
        self.check_not_preparing()?;
        require(self.participants.contains(participant), ErrorCode::TRANSACTION_ABORTABLE)
    }

    /// EndTxn of the first protocol, which keeps the epoch.
    pub(super) fn end(
        &mut self,
        producer: Identity,
        marker: Marker,
        around: &Surroundings<'_>,
    ) -> Result<Identity, ErrorCode> {
        self.check_identity(producer)?;
        self.check_not_preparing()?;
        match self.phase {
            Phase::Open { .. } => self.decide(marker, producer, around),
            phase => require(phase == Phase::Ended(marker), ErrorCode::INVALID_TXN_STATE)?,
        }
        Ok(self.producer)
    }

    /// EndTxn of KIP-890. The epoch before the present one marks a retry.
    pub(super) fn end_and_bump(
        &mut self,
        producer: Identity,
        marker: Marker,
        around: &mut Surroundings<'_>,
    ) -> Result<Identity, ErrorCode> {
        let is_one_behind = if producer.id == self.producer.id {
            producer.epoch.checked_add(1) == Some(self.producer.epoch)
        } else {
            self.previous == Some(producer) && self.producer.epoch == 0
        };
        require(is_one_behind || producer.id == self.producer.id, ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        self.check_not_preparing()?;
        if is_one_behind && let Phase::Ended(ended) = self.phase {
            return require(ended == marker, ErrorCode::INVALID_TXN_STATE).map(|()| self.producer);
        }
        self.check_identity(producer)?;
        // A producer cannot know whether a failed write opened the transaction, so it may always abort.
        require(
            marker == Marker::Abort || matches!(self.phase, Phase::Open { .. }),
            ErrorCode::INVALID_TXN_STATE,
        )?;
        self.decide_and_bump(marker, around);
        Ok(self.producer)
    }

    /// Aborts a transaction that has timed out.
    pub(super) fn expire(&mut self, around: &mut Surroundings<'_>) {
        if matches!(self.phase, Phase::Open { expires_at } if expires_at <= around.now) {
            self.fence(around);
        }
    }

    /// Completes the transaction if its markers are due. The caller writes them.
    pub(super) fn take_markers(&mut self, now: Instant) -> Option<(Marker, Identity, BTreeSet<Participant>)> {
        let Phase::Preparing { marker, writer, markers_at } = self.phase else { return None };
        (markers_at <= now).then(|| {
            self.phase = Phase::Ended(marker);
            self.size = 0;
            (marker, writer, mem::take(&mut self.participants))
        })
    }

    fn check_identity(&self, producer: Identity) -> Result<(), ErrorCode> {
        require(producer.id == self.producer.id, ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        require(producer.epoch == self.producer.epoch, ErrorCode::PRODUCER_FENCED)
    }

    fn check_not_preparing(&self) -> Result<(), ErrorCode> {
        require(!matches!(self.phase, Phase::Preparing { .. }), ErrorCode::CONCURRENT_TRANSACTIONS)
    }

    /// The coordinator's own abort. Under KIP-890 it looks like the producer's, who can therefore carry on.
    fn fence(&mut self, around: &mut Surroundings<'_>) {
        if around.has_kip_890 {
            self.decide_and_bump(Marker::Abort, around);
        } else {
            self.producer = self.one_epoch_on();
            self.previous = None;
            self.decide(Marker::Abort, self.producer, around);
        }
    }

    fn decide(&mut self, marker: Marker, writer: Identity, around: &Surroundings<'_>) {
        self.phase = Phase::Preparing { marker, writer, markers_at: after(around.now, around.marker_delay) };
    }

    fn decide_and_bump(&mut self, marker: Marker, around: &mut Surroundings<'_>) {
        self.decide(marker, self.one_epoch_on(), around);
        self.previous = Some(self.producer);
        self.bump(around);
    }

    fn bump(&mut self, around: &mut Surroundings<'_>) {
        let has_epochs_left = self.producer.epoch < LAST_EPOCH;
        self.producer = if has_epochs_left { self.one_epoch_on() } else { around.new_producer() };
    }

    fn one_epoch_on(&self) -> Identity {
        Identity { epoch: self.producer.epoch.saturating_add(1), ..self.producer }
    }
}

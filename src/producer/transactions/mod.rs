//! [`TransactionManager`]: which request a transaction needs next, and what each answer does to it.

mod api;
mod calls;
mod link;
mod state;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use self::calls::{Answer, Call};
use self::link::{Ending, Link};
use self::state::TransactionState::*;
pub use self::state::{TransactionError, TransactionState};
use super::accumulator::RecordAccumulator;
use super::partition::PartitionId;
use super::producer_id::{Identity, ProducerId};
use super::{Event, FailureCause};
use crate::client::{ClientResponse, NetworkClient, RequestId};
use crate::common::{GroupOffsets, OperationId, TopicPartition};
use crate::protocol::ErrorCode;

pub(super) struct TransactionManager {
    id: String,
    timeout_ms: i32,
    state: TransactionState,
    /// What the two error states give.
    error: Option<TransactionError>,
    identity: Option<Identity>,
    /// Whether KIP-890 is in use. It changes only between transactions.
    is_v2: bool,
    /// The next transaction needs a new epoch, and its batches wait for that.
    bump: Option<Bump>,
    open: Open,
    link: Link,
    /// The call that is in flight, or that must be repeated until its outcome is known.
    call: Option<Call>,
    operation: Option<Operation>,
    has_work: bool,
}

/// The steps to a new epoch.
#[derive(Clone, Copy, PartialEq)]
enum Bump {
    /// A coordinator fences whoever asks for an epoch while a transaction is open, even its owner. Claiming the epoch
    /// that follows would be no cure, since a newer producer may have that. So the transaction is aborted first.
    AbortStray,
    Init,
    /// The coordinator has answered CONCURRENT_TRANSACTIONS, as it does when it begins such an abort.
    InitAgain,
}

/// What is known of the current transaction.
#[derive(Default)]
struct Open {
    /// By group. They are sent with the commit, so that an older set can never land after a newer one.
    offsets: BTreeMap<String, GroupOffsets>,
    /// The group that was last added, under the first protocol.
    added_group: Option<String>,
    /// When the offsets first had to be sent again.
    offsets_failing_since: Option<Instant>,
    /// The coordinator may know of it, so it needs an EndTxn.
    has_begun: bool,
    /// A request went unanswered. Under the first protocol it could still land, inside a later transaction.
    has_straggler: bool,
    /// An attempt to commit may have taken effect, or may yet.
    may_have_committed: bool,
    is_commit_in_flight: bool,
    /// The cluster may have been replaced by one that knows neither the transaction nor the producer.
    may_be_unknown: bool,
}

/// An init, a commit or an abort.
struct Operation {
    id: OperationId,
    /// The state that it runs in.
    kind: TransactionState,
    /// A waiting call is to have its result, and no event is.
    is_awaited: bool,
    result: Option<Result<(), TransactionError>>,
}

impl TransactionManager {
    pub(super) fn new(id: String, timeout_ms: i32, accumulator: &mut RecordAccumulator) -> Self {
        accumulator.enlistment.refusal = Some(Uninitialized);
        accumulator.enlistment.transactional_id = Some(id.clone());
        Self {
            id,
            timeout_ms,
            state: Uninitialized,
            error: None,
            identity: None,
            is_v2: false,
            bump: None,
            open: Open::default(),
            link: Link::default(),
            call: None,
            operation: None,
            has_work: false,
        }
    }

    pub(super) fn awaits(&self, id: RequestId) -> bool {
        self.link.awaits(id)
    }

    pub(super) fn deadline(&self, accumulator: &RecordAccumulator) -> Option<Instant> {
        let enlistment = &accumulator.enlistment;
        let must_add = !enlistment.wanted.is_empty()
            && self.call.is_none()
            && matches!(self.state, InTransaction | Committing);
        if self.has_work || must_add || enlistment.failure.is_some() {
            Some(accumulator.now)
        } else {
            self.link.deadline()
        }
    }

    /// Whether `close` has anything to wait for.
    pub(super) fn is_settled(&self) -> bool {
        matches!(self.state, Uninitialized | Initializing | Ready | FatalError)
    }

    fn enter(&mut self, state: TransactionState, accumulator: &mut RecordAccumulator) {
        (self.state, self.has_work) = (state, true);
        accumulator.enlistment.refusal = Some(state).filter(|&state| state != InTransaction);
    }

    pub(super) fn advance(
        &mut self,
        is_closing: bool,
        client: &mut NetworkClient,
        accumulator: &mut RecordAccumulator,
    ) {
        // Cleared first, so that an operation which ends in here keeps the poll from waiting.
        self.has_work = false;
        self.hear_of_failures(accumulator);
        if is_closing && matches!(self.state, InTransaction | AbortableError) {
            self.start_abort(accumulator);
        }
        let may_send = self.link.has_rested(accumulator.now) && !self.link.is_busy();
        if self.call.is_none() {
            self.call = self.next_call(client, accumulator);
        }
        if let Some(call) = self.call.as_ref().filter(|_| may_send)
            && self.link.try_send(call, &self.id, client, accumulator)
        {
            self.open.has_begun |= matches!(call, Call::CommitOffsets { .. });
            self.open.is_commit_in_flight = matches!(call, Call::End { commits: true, .. });
        }
    }

    fn hear_of_failures(&mut self, accumulator: &mut RecordAccumulator) {
        match accumulator.enlistment.failure.take() {
            Some(cause) if cause.is_fatal_to_transactions() => self.fail_for_good(cause, accumulator),
            Some(cause) => self.fail_transaction(cause, accumulator),
            None => {}
        }
    }

    fn next_call(&mut self, client: &NetworkClient, accumulator: &mut RecordAccumulator) -> Option<Call> {
        match self.bump.filter(|_| self.state != FatalError) {
            Some(Bump::AbortStray) => return self.identity.map(Call::AbortStray),
            None if self.state != Initializing => {}
            _ => return Some(Call::Init { current: self.identity, timeout_ms: self.timeout_ms }),
        }
        let (identity, is_v2) = (self.identity?, self.is_v2);
        if !matches!(self.state, InTransaction | Committing | Aborting) {
            return None;
        } else if !accumulator.enlistment.wanted.is_empty() && self.state != Aborting {
            let named = |&id: &PartitionId| {
                (TopicPartition::new(accumulator.topics[id.topic].handle.name(), id.index as i32), id)
            };
            return Some(Call::AddPartitions(
                identity,
                accumulator.enlistment.wanted.iter().map(named).collect(),
            ));
        } else if let Some((group, offsets)) =
            self.open.offsets.first_key_value().filter(|_| self.state == Committing)
        {
            return Some(match is_v2 || self.open.added_group.as_ref() == Some(group) {
                true => Call::CommitOffsets { identity, offsets: offsets.clone(), is_v2 },
                false => Call::AddOffsets(identity, group.clone()),
            });
        } else if self.state == InTransaction || !accumulator.ledger.is_empty() {
            return None;
        } else if self.open.has_begun || accumulator.enlistment.has_sent {
            return Some(Call::End { identity, commits: self.state == Committing, is_v2 });
        }
        self.finish(None, client, accumulator);
        self.next_call(client, accumulator)
    }

    pub(super) fn on_response(
        &mut self,
        response: ClientResponse,
        client: &NetworkClient,
        accumulator: &mut RecordAccumulator,
    ) {
        let (ending, was_commit) = (
            self.link.on_response(response, accumulator),
            std::mem::take(&mut self.open.is_commit_in_flight),
        );
        let Some(call) = self.call.take() else { return };
        match ending {
            Ending::Done(answer) => self.on_done(call, answer, client, accumulator),
            Ending::Again { is_in_doubt } => {
                let code = self.link.last_error.as_ref().and_then(FailureCause::code);
                if self.bump == Some(Bump::Init) && code == Some(ErrorCode::CONCURRENT_TRANSACTIONS) {
                    self.bump = Some(Bump::InitAgain);
                }
                self.open.has_straggler |=
                    is_in_doubt && !matches!(call, Call::Init { .. } | Call::AbortStray(_));
                self.open.may_have_committed |= was_commit && is_in_doubt;
                // A topic that has gone must not hold up the abort, and nor must the group's coordinator.
                let is_for_missing_topic = code.is_some_and(ErrorCode::needs_metadata_refresh);
                let is_dispensable = match call {
                    Call::AddPartitions(..) => is_for_missing_topic,
                    Call::CommitOffsets { .. } => true,
                    _ => false,
                };
                if matches!(call, Call::CommitOffsets { .. }) {
                    self.limit_offset_retries(accumulator);
                }
                self.call = Some(call).filter(|_| !is_dispensable);
            }
            Ending::Refused(cause) => {
                self.open.may_have_committed |= was_commit && !cause.code().is_some_and(rules_out_commit);
                self.on_refusal(&call, cause, client, accumulator);
            }
        }
    }

    /// Offsets of a deleted topic are refused as retriable for ever. No EndTxn has gone out, so an abort is still safe.
    fn limit_offset_retries(&mut self, accumulator: &mut RecordAccumulator) {
        let since = *self.open.offsets_failing_since.get_or_insert(accumulator.now);
        if accumulator.now - since >= Duration::from_millis(self.timeout_ms as u64)
            && let Some(cause) = self.link.last_error.clone()
        {
            self.fail_transaction(cause, accumulator);
        }
    }

    fn on_done(
        &mut self,
        call: Call,
        answer: Answer,
        client: &NetworkClient,
        accumulator: &mut RecordAccumulator,
    ) {
        match call {
            Call::Init { .. } if self.state == Initializing => {
                self.is_v2 = offers_v2(client);
                self.finish(answer, client, accumulator);
            }
            Call::AbortStray(_) => self.bump = Some(Bump::Init),
            Call::Init { .. } => {
                self.bump = None;
                self.adopt(answer, accumulator);
                accumulator.schedule_all();
            }
            Call::AddPartitions(_, partitions) => {
                self.open.has_begun = true;
                accumulator.on_added(partitions.into_iter().map(|(_, id)| id));
            }
            Call::AddOffsets(_, group) => (self.open.has_begun, self.open.added_group) = (true, Some(group)),
            Call::CommitOffsets { offsets, .. } => _ = self.open.offsets.remove(&offsets.group.group_id),
            Call::End { .. } => self.finish(answer, client, accumulator),
        }
    }

    fn on_refusal(
        &mut self,
        call: &Call,
        cause: FailureCause,
        client: &NetworkClient,
        accumulator: &mut RecordAccumulator,
    ) {
        use ErrorCode as Code;
        let code = cause.code().unwrap_or_default();
        accumulator.enlistment.has_gap |= code == Code::UNKNOWN_PRODUCER_ID;
        // A new cluster's coordinator may answer before the metadata has shown that it is new.
        self.open.may_be_unknown |= code == Code::INVALID_PRODUCER_ID_MAPPING
            && matches!(call, Call::AddPartitions(..) | Call::AddOffsets(..))
            && client.may_have_lost_cluster();
        // A broker whose limit on metadata is very low still takes the offsets without the consumer's marks.
        if code == Code::OFFSET_METADATA_TOO_LARGE
            && let Some(offsets) = call.group().and_then(|group| self.open.offsets.get_mut(group))
            && !offsets.marks.is_empty()
        {
            return offsets.marks.clear();
        }
        let is_abortable = match (call, code) {
            (
                Call::Init { .. },
                Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED | Code::CLUSTER_AUTHORIZATION_FAILED,
            ) if self.state == Initializing => {
                return self.fail_init(cause, accumulator);
            }
            (Call::Init { .. }, Code::PRODUCER_FENCED | Code::INVALID_PRODUCER_EPOCH)
                if self.bump == Some(Bump::InitAgain) =>
            {
                return self.fail_for_good(FailureCause::FencedByEpochBump(code), accumulator);
            }
            // Asking for an epoch would abort the transaction of the producer that has fenced this one.
            (Call::AbortStray(_), Code::PRODUCER_FENCED | Code::INVALID_PRODUCER_EPOCH) => false,
            // Mostly no transaction was open. Any other cause shows again in the next request.
            (Call::AbortStray(_), _) => {
                self.bump = Some(Bump::Init);
                return;
            }
            (Call::End { commits: false, .. }, Code::INVALID_PRODUCER_ID_MAPPING)
                if self.open.may_be_unknown =>
            {
                return self.finish(None, client, accumulator);
            }
            (Call::Init { .. }, _) => false,
            (_, Code::INVALID_PRODUCER_ID_MAPPING) if self.open.may_be_unknown => {
                !self.open.may_have_committed
            }
            (Call::End { commits: false, .. }, Code::UNKNOWN_PRODUCER_ID) => {
                return self.finish(None, client, accumulator);
            }
            (Call::End { commits: true, .. }, Code::TRANSACTION_ABORTABLE | Code::UNKNOWN_PRODUCER_ID) => {
                !self.open.may_have_committed
            }
            // The transaction has timed out. Under KIP-890 an abort then succeeds, and the producer can go on.
            (Call::End { commits: true, is_v2: true, .. }, Code::INVALID_TXN_STATE) => {
                !self.open.may_have_committed
            }
            (Call::End { .. }, _) => false,
            (Call::CommitOffsets { .. }, _) => !cause.is_fatal_to_transactions(),
            _ => {
                !cause.is_fatal_to_transactions()
                    && !matches!(code, Code::INVALID_PRODUCER_EPOCH | Code::INVALID_TXN_STATE)
            }
        };
        if is_abortable {
            self.fail_transaction(cause, accumulator)
        } else {
            self.fail_for_good(cause, accumulator)
        }
    }

    fn adopt(&mut self, identity: Option<Identity>, accumulator: &mut RecordAccumulator) {
        self.identity = identity.or(self.identity);
        let usable = self.identity.filter(|_| self.bump.is_none());
        accumulator.ids =
            usable.map_or_else(ProducerId::default, |Identity { id, epoch }| ProducerId::known(id, epoch));
    }

    /// After an init, a commit or an abort has succeeded. `next` is the identity that its answer gave.
    fn finish(
        &mut self,
        next: Option<Identity>,
        client: &NetworkClient,
        accumulator: &mut RecordAccumulator,
    ) {
        let (ended, enlistment) = (std::mem::take(&mut self.open), &mut accumulator.enlistment);
        let was_v2 = std::mem::replace(&mut self.is_v2, offers_v2(client));
        let needs_epoch =
            ended.has_straggler || ended.may_be_unknown || enlistment.has_gap || self.is_v2 && !was_v2;
        let first_step = if ended.has_straggler && !was_v2 { Bump::AbortStray } else { Bump::Init };
        self.bump = (next.is_none() && needs_epoch).then_some(first_step);
        enlistment.restart(self.is_v2);
        self.adopt(next, accumulator);
        self.error = None;
        self.enter(Ready, accumulator);
        self.end_operation(Ok(()), accumulator);
    }

    fn start_abort(&mut self, accumulator: &mut RecordAccumulator) {
        self.enter(Aborting, accumulator);
        self.give_up_the_rest(&FailureCause::TransactionAborted, accumulator);
    }

    fn give_up_the_rest(&mut self, cause: &FailureCause, accumulator: &mut RecordAccumulator) {
        let unheard = accumulator.enlistment.failure.take().filter(FailureCause::is_fatal_to_transactions);
        accumulator.fail_never_sent(cause);
        accumulator.enlistment.failure = unheard;
        self.call.take_if(|call| matches!(call, Call::CommitOffsets { .. }) && !self.link.is_busy());
    }

    pub(super) fn fail_transaction(&mut self, cause: FailureCause, accumulator: &mut RecordAccumulator) {
        if matches!(self.state, InTransaction | Committing) {
            log::warn!("a transaction has failed: {cause}");
            self.enter(AbortableError, accumulator);
            self.give_up_the_rest(&FailureCause::TransactionFailed(cause.clone().into()), accumulator);
            self.error = Some(TransactionError::Abort(cause.clone()));
            self.end_operation(Err(TransactionError::Abort(cause)), accumulator);
        }
    }

    /// The cluster or a topic has another id. What the open transaction wrote may be gone, and the producer id may be
    /// somebody else's. A coordinator that does not know the transactional id answers a bump with a new producer id.
    pub(super) fn on_replaced(&mut self, accumulator: &mut RecordAccumulator) {
        match self.state {
            Uninitialized | Initializing | FatalError => {}
            Ready => self.start_bump(accumulator),
            InTransaction | Committing | Aborting | AbortableError => {
                self.open.may_be_unknown = true;
                // Once a commit has gone out, only the coordinator can say how it ended.
                if !self.open.is_commit_in_flight && !self.open.may_have_committed {
                    self.call.take_if(|call| matches!(call, Call::End { commits: true, .. }));
                    self.fail_transaction(FailureCause::Replaced, accumulator);
                }
            }
        }
    }

    /// Nothing shows that the topics in use are in the cluster that gave the producer id. Under the first protocol the
    /// coordinator checks that id before any write. Under KIP-890 a leader does not ask it, if the partition has a
    /// transaction open under the same id and epoch.
    pub(super) fn on_doubt(&mut self, accumulator: &mut RecordAccumulator) {
        let has_begun = self.open.has_begun || self.call.is_some() || accumulator.enlistment.has_sent;
        match self.state {
            Ready => self.start_bump(accumulator),
            InTransaction | Committing if !self.is_v2 || self.bump.is_some() => {}
            InTransaction | Committing if has_begun => self.on_replaced(accumulator),
            InTransaction | Committing => self.start_bump(accumulator),
            _ => {}
        }
    }

    fn start_bump(&mut self, accumulator: &mut RecordAccumulator) {
        self.bump.get_or_insert(Bump::Init);
        self.adopt(None, accumulator);
        self.has_work = true;
    }

    /// For a refusal that an operator can mend, after which another init may succeed.
    pub(super) fn fail_init(&mut self, cause: FailureCause, accumulator: &mut RecordAccumulator) {
        if self.state == Initializing && !self.link.is_busy() {
            self.call = None;
            self.enter(Uninitialized, accumulator);
            self.end_operation(Err(TransactionError::Retry(cause)), accumulator);
        }
    }

    pub(super) fn fail_for_good(&mut self, cause: FailureCause, accumulator: &mut RecordAccumulator) {
        if self.state != FatalError {
            let may_have_committed = self.open.may_have_committed || self.open.is_commit_in_flight;
            accumulator.unstage();
            accumulator.fail_all(&cause);
            (self.call, self.link, accumulator.enlistment.failure) = (None, Link::default(), None);
            self.enter(FatalError, accumulator);
            let error = self.error.insert(TransactionError::Fatal { cause, may_have_committed }).clone();
            self.end_operation(Err(error), accumulator);
        }
    }

    fn end_operation(&mut self, result: Result<(), TransactionError>, accumulator: &mut RecordAccumulator) {
        if let Some(Operation { id, .. }) = self.operation.take_if(|operation| !operation.is_awaited) {
            accumulator.announce(Event::Transaction { id, result }, 0);
        } else if let Some(awaited) = &mut self.operation {
            awaited.result.get_or_insert(result);
        }
    }
}

fn offers_v2(client: &NetworkClient) -> bool {
    client.finalized_feature("transaction.version") >= Some(2)
}

/// Whether a coordinator that answers a commit like this has done nothing.
fn rules_out_commit(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::PRODUCER_FENCED
            | ErrorCode::INVALID_PRODUCER_EPOCH
            | ErrorCode::INVALID_PRODUCER_ID_MAPPING
            | ErrorCode::INVALID_TXN_STATE
            | ErrorCode::TRANSACTION_ABORTABLE
            | ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
            | ErrorCode::UNKNOWN_PRODUCER_ID
    )
}

//! [`TransactionManager`]: which request a transaction needs next, and what each answer does to it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::calls::{Answer, Call};
use super::enlistment::Enlistment;
use super::error::TransactionError;
use super::link::{Link, Progress};
use super::refusal::{AfterRefusal, is_fencing, rules_out_commit};
use super::state::TransactionState::{self, *};
use crate::client::{ClientResponse, NetworkClient, RequestId};
use crate::common::{Backoff, GroupOffsets, OperationId, TopicPartition};
use crate::producer::FailureCause;
use crate::producer::accumulator::{PartitionId, RecordAccumulator};
use crate::producer::idempotence::Identity;
use crate::protocol::ErrorCode;

pub(crate) struct TransactionManager {
    id: String,
    timeout_ms: i32,
    state: TransactionState,
    /// What the two error states give.
    error: Option<TransactionError>,
    identity: Option<Identity>,
    /// The next transaction needs a new epoch, and its batches wait for that.
    bump: Option<Bump>,
    /// It shows whether KIP-890 is in use, which changes only between transactions.
    enlistment: Enlistment,
    open: Open,
    link: Link,
    /// The call that is in flight, or that must be repeated until its outcome is known.
    call: Option<Call>,
    operation: Option<Operation>,
    /// Operations that have finished, and whose results go in events.
    results: Vec<(OperationId, Result<(), TransactionError>)>,
    /// Its state and its bump when `advance` last began. If either has changed, that has more to do.
    advanced_from: (TransactionState, Option<Bump>),
    /// The end of the backoff that `advance` last ran into.
    wakes_at: Option<Instant>,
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

    /// A numbered batch has failed, so the sequences cannot go on in this epoch.
    has_gap: bool,
    /// The first failure of a batch that has yet to be acted on, or a fatal one.
    failure: Option<FailureCause>,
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

/// What the application's calls do.
impl TransactionManager {
    pub(crate) fn new(id: String, timeout_ms: i32, backoff: Backoff, rng: Rng) -> Self {
        Self {
            id,
            timeout_ms,
            state: Uninitialized,
            error: None,
            identity: None,
            bump: None,
            enlistment: Enlistment::new(false),
            open: Open::default(),
            link: Link::new(backoff, rng),
            call: None,
            operation: None,
            results: Vec::new(),
            advanced_from: (Uninitialized, None),
            wakes_at: None,
        }
    }

    #[inline(always)]
    pub(crate) fn state(&self) -> TransactionState {
        self.state
    }

    pub(crate) fn error(&self) -> Option<&TransactionError> {
        self.error.as_ref()
    }

    /// Why the last request to a coordinator failed, if it did.
    pub(crate) fn coordinator_error(&self) -> Option<&FailureCause> {
        self.link.last_error()
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms as u64)
    }

    pub(crate) fn begin(&mut self, accumulator: &mut RecordAccumulator) -> Result<(), TransactionError> {
        self.require(&[Ready], accumulator)?;
        self.enter(InTransaction);
        Ok(())
    }

    pub(crate) fn add_offsets(
        &mut self,
        mut offsets: GroupOffsets,
        accumulator: &mut RecordAccumulator,
    ) -> Result<(), TransactionError> {
        self.require(&[InTransaction], accumulator)?;
        // All go under the first membership, since a later one would vouch for a lost partition.
        if let Some(mut earlier) = self.open.offsets.remove(&offsets.group.group_id) {
            earlier.offsets.append(&mut offsets.offsets);
            earlier.marks.append(&mut offsets.marks);
            offsets = earlier;
        }
        if !offsets.offsets.is_empty() {
            self.open.offsets.insert(offsets.group.group_id.clone(), offsets);
        }
        Ok(())
    }

    /// Starts the init, commit or abort that runs in the state `kind`, under `id`. If one of that kind has not finished, or
    /// its result has not been taken, that one is taken up again and keeps its id.
    pub(crate) fn start(
        &mut self,
        kind: TransactionState,
        id: OperationId,
        is_awaited: bool,
        accumulator: &mut RecordAccumulator,
    ) -> Result<OperationId, TransactionError> {
        if let Some(operation) = self.operation.as_mut().filter(|operation| operation.kind == kind) {
            let id = operation.id;
            operation.is_awaited = is_awaited;
            if let Some(result) = operation.result.take() {
                self.end_operation(result);
            }
            return Ok(id);
        }
        let allowed: &[_] = match kind {
            Initializing => &[Uninitialized],
            Committing => &[InTransaction],
            _ => &[InTransaction, AbortableError],
        };
        self.require(allowed, accumulator)?;
        self.operation = Some(Operation { id, kind, is_awaited, result: None });
        accumulator.hurry();
        if kind == Aborting {
            self.start_abort(accumulator)
        } else {
            self.enter(kind)
        }
        Ok(id)
    }

    fn require(
        &mut self,
        allowed: &[TransactionState],
        accumulator: &mut RecordAccumulator,
    ) -> Result<(), TransactionError> {
        self.act_on_failure(accumulator);
        match &self.operation {
            Some(operation) => Err(TransactionError::WrongState(operation.kind)),
            None if allowed.contains(&self.state) => Ok(()),
            None => Err(self.error.clone().unwrap_or(TransactionError::WrongState(self.state))),
        }
    }

    /// The result of the operation that a call is waiting for, once it has finished.
    pub(crate) fn take_awaited_result(&mut self) -> Option<Result<(), TransactionError>> {
        self.operation.take_if(|operation| operation.result.is_some())?.result
    }

    pub(crate) fn take_results(&mut self) -> Vec<(OperationId, Result<(), TransactionError>)> {
        std::mem::take(&mut self.results)
    }

    /// Whether `close` has nothing to wait for.
    pub(crate) fn is_settled(&self) -> bool {
        matches!(self.state, Uninitialized | Initializing | Ready | FatalError)
    }
}

/// What the batches need, and what becomes of them.
impl TransactionManager {
    pub(crate) fn transactional_id(&self) -> &str {
        &self.id
    }

    /// `None` while batches must wait for a new epoch.
    pub(crate) fn identity(&self) -> Option<Identity> {
        self.identity.filter(|_| self.bump.is_none())
    }

    pub(crate) fn enlistment(&self) -> &Enlistment {
        &self.enlistment
    }

    pub(crate) fn on_batch_for(&mut self, id: PartitionId) {
        self.enlistment.want(id);
    }

    pub(crate) fn on_batch_sent(&mut self) {
        self.open.has_begun = true;
    }

    pub(crate) fn on_sequence_gap(&mut self) {
        self.open.has_gap = true;
    }

    pub(crate) fn on_failed_batch(&mut self, cause: &FailureCause, was_numbered: bool) {
        self.open.has_gap |= was_numbered;
        if self.open.failure.is_none() || cause.is_fatal_to_transactions() {
            self.open.failure = Some(cause.clone());
        }
    }

    fn act_on_failure(&mut self, accumulator: &mut RecordAccumulator) {
        match self.open.failure.take() {
            Some(cause) if cause.is_fatal_to_transactions() => self.fail_for_good(cause, accumulator),
            Some(cause) => self.fail_transaction(cause, accumulator),
            None => {}
        }
    }
}

/// The requests to the coordinators.
impl TransactionManager {
    pub(crate) fn awaits(&self, id: RequestId) -> bool {
        self.link.awaits(id)
    }

    pub(crate) fn deadline(&self, now: Instant) -> Option<Instant> {
        let must_add = self.enlistment.wanted().is_some()
            && self.call.is_none()
            && matches!(self.state, InTransaction | Committing);
        let has_work =
            must_add || self.open.failure.is_some() || self.advanced_from != (self.state, self.bump);
        if has_work { Some(now) } else { self.wakes_at }
    }

    fn is_v2(&self) -> bool {
        matches!(self.enlistment, Enlistment::Implicit)
    }

    fn enter(&mut self, state: TransactionState) {
        log::debug!("transactional id {:?} goes from {:?} to {state:?}", self.id, self.state);
        self.state = state;
    }

    pub(crate) fn advance(
        &mut self,
        is_closing: bool,
        client: &mut NetworkClient,
        accumulator: &mut RecordAccumulator,
    ) {
        // Noted first, so that an operation which finishes in here keeps the poll from waiting.
        self.advanced_from = (self.state, self.bump);
        self.act_on_failure(accumulator);
        if is_closing && matches!(self.state, InTransaction | AbortableError) {
            self.start_abort(accumulator);
        }
        if self.call.is_none() {
            self.call = self.next_call(client, accumulator);
        }
        let now = accumulator.now();
        if let Some(call) = &self.call
            && !self.link.is_busy()
            && self.link.waits_until(now).is_none()
            && self.link.try_send(call, &self.id, client, now)
        {
            self.open.has_begun |= matches!(call, Call::CommitOffsets { .. });
            self.open.is_commit_in_flight = matches!(call, Call::End { commits: true, .. });
        }
        self.wakes_at = self.link.waits_until(now);
    }

    fn next_call(&mut self, client: &NetworkClient, accumulator: &mut RecordAccumulator) -> Option<Call> {
        match self.bump.filter(|_| self.state != FatalError) {
            Some(Bump::AbortStray) => return self.identity.map(Call::AbortStray),
            None if self.state != Initializing => {}
            _ => return Some(Call::Init { current: self.identity, timeout_ms: self.timeout_ms }),
        }
        let identity = self.identity?;
        let is_v2 = self.is_v2();
        if !matches!(self.state, InTransaction | Committing | Aborting) {
            return None;
        } else if let Some(wanted) = self.enlistment.wanted().filter(|_| self.state != Aborting) {
            let name_of = |id: PartitionId| accumulator.topics()[id.topic].handle().name();
            let named = wanted.iter().map(|&id| (TopicPartition::new(name_of(id), id.index as i32), id));
            return Some(Call::AddPartitions(identity, named.collect()));
        } else if let Some((group, offsets)) =
            self.open.offsets.first_key_value().filter(|_| self.state == Committing)
        {
            return Some(match is_v2 || self.open.added_group.as_ref() == Some(group) {
                true => Call::CommitOffsets { identity, offsets: offsets.clone(), is_v2 },
                false => Call::AddOffsets(identity, group.clone()),
            });
        } else if self.state == InTransaction || !accumulator.is_empty() {
            return None;
        } else if self.open.has_begun {
            return Some(Call::End { identity, commits: self.state == Committing, is_v2 });
        }
        self.finish(None, client);
        self.next_call(client, accumulator)
    }

    pub(crate) fn on_response(
        &mut self,
        response: ClientResponse,
        client: &NetworkClient,
        accumulator: &mut RecordAccumulator,
    ) {
        let progress = self.link.on_response(response, accumulator.now());
        let was_commit = std::mem::take(&mut self.open.is_commit_in_flight);
        let Some(call) = self.call.take() else { return };
        match progress {
            Progress::Done(answer) => self.on_done(call, answer, client, accumulator),
            Progress::Again { is_in_doubt } => {
                let code = self.link.last_error().and_then(FailureCause::code);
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
            Progress::Refused(cause) => {
                self.open.may_have_committed |= was_commit && !cause.code().is_some_and(rules_out_commit);
                self.on_refusal(&call, cause, client, accumulator);
            }
        }
    }

    /// Offsets of a deleted topic are refused as retriable for ever. No EndTxn has gone out, so an abort is still safe.
    fn limit_offset_retries(&mut self, accumulator: &mut RecordAccumulator) {
        let since = *self.open.offsets_failing_since.get_or_insert(accumulator.now());
        if accumulator.now() - since >= self.timeout()
            && let Some(cause) = self.link.last_error().cloned()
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
                self.enlistment = Enlistment::new(offers_v2(client));
                self.finish(answer, client);
            }
            Call::AbortStray(_) => self.bump = Some(Bump::Init),
            Call::Init { .. } => {
                self.bump = None;
                self.identity = answer.or(self.identity);
            }
            Call::AddPartitions(_, partitions) => {
                self.open.has_begun = true;
                for (_, id) in partitions {
                    self.enlistment.on_added(id);
                    accumulator.touch(id);
                }
            }
            Call::AddOffsets(_, group) => {
                self.open.has_begun = true;
                self.open.added_group = Some(group);
            }
            Call::CommitOffsets { offsets, .. } => _ = self.open.offsets.remove(&offsets.group.group_id),
            Call::End { .. } => self.finish(answer, client),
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
        self.open.has_gap |= code == Code::UNKNOWN_PRODUCER_ID;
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
        match (call, code) {
            (
                Call::Init { .. },
                Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED | Code::CLUSTER_AUTHORIZATION_FAILED,
            ) if self.state == Initializing => self.fail_init(cause),
            (Call::Init { .. }, _) if is_fencing(code) && self.bump == Some(Bump::InitAgain) => {
                self.fail_for_good(FailureCause::FencedByEpochBump(code), accumulator);
            }
            _ => match call.after_refusal(&cause, self.open.may_be_unknown, self.open.may_have_committed) {
                AfterRefusal::AskForEpoch => self.bump = Some(Bump::Init),
                AfterRefusal::CountAsAborted => self.finish(None, client),
                AfterRefusal::FailTransaction => self.fail_transaction(cause, accumulator),
                AfterRefusal::FailForGood => self.fail_for_good(cause, accumulator),
            },
        }
    }

    /// After an init, a commit or an abort has succeeded. `next` is the identity that its response gave.
    fn finish(&mut self, next: Option<Identity>, client: &NetworkClient) {
        let ended = std::mem::take(&mut self.open);
        let was_v2 = self.is_v2();
        self.enlistment = Enlistment::new(offers_v2(client));
        let needs_epoch =
            ended.has_straggler || ended.may_be_unknown || ended.has_gap || self.is_v2() && !was_v2;
        let first_step = if ended.has_straggler && !was_v2 { Bump::AbortStray } else { Bump::Init };
        self.bump = (next.is_none() && needs_epoch).then_some(first_step);
        self.identity = next.or(self.identity);
        self.error = None;
        self.enter(Ready);
        self.end_operation(Ok(()));
    }

    fn start_abort(&mut self, accumulator: &mut RecordAccumulator) {
        self.enter(Aborting);
        self.give_up_the_rest(&FailureCause::TransactionAborted, accumulator);
    }

    fn give_up_the_rest(&mut self, cause: &FailureCause, accumulator: &mut RecordAccumulator) {
        accumulator.fail_never_sent(cause);
        self.enlistment.want_none();
        self.call.take_if(|call| matches!(call, Call::CommitOffsets { .. }) && !self.link.is_busy());
    }

    pub(crate) fn fail_transaction(&mut self, cause: FailureCause, accumulator: &mut RecordAccumulator) {
        if matches!(self.state, InTransaction | Committing) {
            log::warn!("a transaction has failed: {cause}");
            self.enter(AbortableError);
            self.give_up_the_rest(&FailureCause::TransactionFailed(cause.clone().into()), accumulator);
            self.error = Some(TransactionError::Abort(cause.clone()));
            self.end_operation(Err(TransactionError::Abort(cause)));
        }
    }

    /// The cluster or a topic has another id. What the open transaction wrote may be gone, and the producer id may be
    /// somebody else's. A coordinator that does not know the transactional id answers a bump with a new producer id.
    pub(crate) fn on_replaced(&mut self, accumulator: &mut RecordAccumulator) {
        match self.state {
            Uninitialized | Initializing | FatalError => {}
            Ready => self.start_bump(),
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
    pub(crate) fn on_doubt(&mut self, accumulator: &mut RecordAccumulator) {
        let has_begun = self.open.has_begun || self.call.is_some();
        match self.state {
            Ready => self.start_bump(),
            InTransaction | Committing if !self.is_v2() || self.bump.is_some() => {}
            InTransaction | Committing if has_begun => self.on_replaced(accumulator),
            InTransaction | Committing => self.start_bump(),
            _ => {}
        }
    }

    fn start_bump(&mut self) {
        self.bump.get_or_insert(Bump::Init);
    }

    /// For a refusal that an operator can mend, after which another init may succeed.
    pub(crate) fn fail_init(&mut self, cause: FailureCause) {
        if self.state == Initializing && !self.link.is_busy() {
            self.call = None;
            self.enter(Uninitialized);
            self.end_operation(Err(TransactionError::Retry(cause)));
        }
    }

    pub(crate) fn fail_for_good(&mut self, cause: FailureCause, accumulator: &mut RecordAccumulator) {
        if self.state != FatalError {
            let may_have_committed = self.open.may_have_committed || self.open.is_commit_in_flight;
            accumulator.fail_all(&cause);
            self.call = None;
            self.link.abandon();
            self.enter(FatalError);
            let error = self.error.insert(TransactionError::Fatal { cause, may_have_committed }).clone();
            self.end_operation(Err(error));
        }
    }

    fn end_operation(&mut self, result: Result<(), TransactionError>) {
        if let Some(Operation { id, .. }) = self.operation.take_if(|operation| !operation.is_awaited) {
            self.results.push((id, result));
        } else if let Some(awaited) = &mut self.operation {
            awaited.result.get_or_insert(result);
        }
    }
}

fn offers_v2(client: &NetworkClient) -> bool {
    client.finalized_feature("transaction.version") >= Some(2)
}

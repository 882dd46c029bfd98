//! What the result of a request does to its session, its acknowledgements and its partitions.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Fetcher;
use crate::client::{Network, RequestError};
use crate::common::{NodeId, Retry, after, map_of};
use crate::group::{ConsumerError, Events, Notice, OperationError};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{ShareAcknowledgeResponse, ShareFetchResponse};
use crate::share::ShareEvent;
use crate::share::acquired::{Acquired, Lock};
use crate::share::ledger::{Entries, Origin, PartitionId};
use crate::share::session::{Call, InFlight};

/// Between two renewals in one session, so that a caller who renews at every turn leaves room for other requests.
const RENEWAL_PAUSE: Duration = Duration::from_millis(250);

/// Each partition's code and message.
type Results<'a> = BTreeMap<PartitionId, (ErrorCode, Option<&'a str>)>;

impl Fetcher {
    /// `waited` is how long the poll before this turn waited.
    pub(in crate::share) fn collect(
        &mut self,
        waited: Duration,
        network: &mut Network,
        events: &mut Events<ShareEvent>,
    ) {
        if let Some((partition, offset)) = self.ledger.take_dropped() {
            events.notice(Notice::Released { partition, offset });
        }
        while let Some((node, InFlight { call, entries })) = (self.sessions.iter_mut())
            .find_map(|(&node, session)| Some((node, session.in_flight.take_if(|it| it.is_done())?)))
        {
            match call {
                Call::Fetch { mut future, sent_at, awaited_at, .. } => {
                    let Some(result) = future.take() else { continue };
                    let has_waited = network.now().saturating_duration_since(sent_at)
                        >= self.config.common.fetch_max_wait / 2;
                    let is_fruitful =
                        match self.review(node, result, |it| (it.error_code, &it.error_message), network) {
                            Ok(response) => {
                                // The response may have lain unread while the application worked, but not while a poll was waiting for it.
                                let unread_since = after(awaited_at, self.config.common.fetch_max_wait);
                                let locked_at = network.now().min(unread_since + waited);
                                self.on_fetched(node, response, entries, locked_at, network, events)
                                    || has_waited
                            }
                            Err(error) => {
                                self.outcomes.fail(entries, &error);
                                self.on_refusal(node, error, sent_at, network, events)
                            }
                        };
                    if let Some(session) = self.sessions.get_mut(&node) {
                        session.retry =
                            if is_fruitful { Retry::default() } else { network.backed_off(session.retry) };
                    }
                }
                Call::Acknowledge { mut future, closes } => {
                    let Some(result) = future.take() else { continue };
                    if let Some(session) = self.sessions.get_mut(&node).filter(|_| entries.are_renewals()) {
                        session.next_renewal = Some(after(network.now(), RENEWAL_PAUSE));
                    }
                    match self.review(node, result, |it| (it.error_code, &it.error_message), network) {
                        Ok(response) => self.on_acknowledged(&response, entries, network),
                        Err(error) => self.outcomes.fail(entries, &error),
                    }
                    if closes {
                        self.restart(node);
                    }
                }
            }
        }
        for in_flight in self.sessions.values_mut().filter_map(|session| session.in_flight.as_mut()) {
            if let Call::Fetch { awaited_at, .. } = &mut in_flight.call {
                *awaited_at = network.now();
            }
        }
    }

    /// Moves the session's epoch on, or starts it again. `top` finds a response's own error.
    fn review<T>(
        &mut self,
        node: NodeId,
        result: Result<T, RequestError>,
        top: impl FnOnce(&T) -> (ErrorCode, &Option<String>),
        network: &mut Network,
    ) -> Result<T, OperationError> {
        let response = result.inspect_err(|error| {
            // Such a request never left, and its connection is unharmed.
            if !matches!(error, RequestError::UnsupportedVersion { .. }) {
                self.restart(node);
                network.metadata_mut().request_update();
            }
        })?;
        let (code, message) = top(&response);
        match code {
            ErrorCode::SHARE_SESSION_NOT_FOUND
            | ErrorCode::INVALID_SHARE_SESSION_EPOCH
            | ErrorCode::SHARE_SESSION_LIMIT_REACHED => self.restart(node),
            _ => {
                if let Some(session) = self.sessions.get_mut(&node) {
                    session.advance_epoch();
                }
            }
        }
        if code.is_error() {
            Err(OperationError::broker(code, None, message.as_deref()))
        } else {
            Ok(response)
        }
    }

    fn restart(&mut self, node: NodeId) {
        if let Some(session) = self.sessions.get_mut(&node) {
            session.restart(self.routing.next_session_serial());
        }
    }

    /// Says whether the next fetch may follow at once.
    fn on_refusal(
        &mut self,
        node: NodeId,
        cause: OperationError,
        sent_at: Instant,
        network: &Network,
        events: &mut Events<ShareEvent>,
    ) -> bool {
        log::debug!("a share fetch from broker {node} failed: {cause}");
        // Only the record limit was too new for the broker. Its versions are known now, so the next fetch does without.
        if let OperationError::Request(RequestError::UnsupportedVersion { needed, offered, .. }) = &cause
            && needed.min > 1
            && offered.max == 1
            && !self.config.has_strict_limit
        {
            return true;
        }
        for partition in self.sessions.get(&node).into_iter().flat_map(|session| session.wanted.values()) {
            self.stalls.on_error(
                partition,
                cause.clone(),
                after(sent_at, self.config.common.fetch_max_wait).min(network.now()),
            );
        }
        let may_last =
            !cause.is_worth_resending() || cause.code() == Some(ErrorCode::SHARE_SESSION_LIMIT_REACHED);
        if may_last && self.is_news(None, cause.code()) {
            events.error(ConsumerError::Group { cause, is_fatal: false });
        }
        false
    }

    fn is_news(&mut self, partition: Option<PartitionId>, code: Option<ErrorCode>) -> bool {
        self.reported.insert(partition, code) != Some(code)
    }

    /// Says whether the next fetch may follow at once, with no risk of a spin.
    fn on_fetched(
        &mut self,
        node: NodeId,
        mut response: ShareFetchResponse,
        entries: Entries,
        locked_at: Instant,
        network: &mut Network,
        events: &mut Events<ShareEvent>,
    ) -> bool {
        let mut is_fruitful = !entries.is_empty() || response.throttle_time_ms > 0;
        let results = response.responses.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| {
                let result = (it.acknowledge_error_code, it.acknowledge_error_message.as_deref());
                ((topic.topic_id, it.partition_index), result)
            })
        });
        self.settle(entries, &results.collect());
        self.reported.remove(&None);
        if let Some(session) = self.sessions.get_mut(&node) {
            session.on_fetched();
        }

        let timeout = Duration::from_millis(response.acquisition_lock_timeout_ms.try_into().unwrap_or(0));
        self.window.on_lock_timeout(timeout);
        let lock = Lock { timeout, ends_by: (!timeout.is_zero()).then(|| after(locked_at, timeout)) };
        self.review_stalls(node, &response, network);
        for topic in std::mem::take(&mut response.responses) {
            for result in topic.partitions {
                let Some(session) = self.sessions.get(&node) else { break };
                let Some(partition) = session.members.get(&(topic.topic_id, result.partition_index)) else {
                    continue;
                };
                let origin = Origin {
                    session: session.serial,
                    topic_id: topic.topic_id,
                    partition: partition.clone(),
                };
                let code = result.error_code;
                let batches = result.records.unwrap_or_default();
                self.counters.bytes_fetched += batches.len() as u64;
                if !code.is_error() {
                    self.reported.remove(&Some(origin.id()));
                }
                if code.is_retriable() && code != ErrorCode::CORRUPT_MESSAGE {
                    let hint = &result.current_leader;
                    if network.metadata_mut().apply_leader_hint(
                        origin.partition.topic(),
                        result.partition_index,
                        hint,
                        &response.node_endpoints,
                    ) {
                        self.routing.on_leader_hint();
                    }
                } else if code.is_error() {
                    if self.is_news(Some(origin.id()), Some(code)) {
                        let cause = OperationError::broker(
                            code,
                            Some(&origin.partition),
                            result.error_message.as_deref(),
                        );
                        events.error(ConsumerError::Topic {
                            topic: origin.partition.topic().to_owned(),
                            cause,
                        });
                    }
                } else if let Some(acquired) =
                    Acquired::new(origin, lock, self.budget.keep(batches), result.acquired_records)
                {
                    self.ledger.supersede(&acquired.origin, |offsets| acquired.overlaps(offsets));
                    self.acquired.push_back(acquired);
                    is_fruitful = true;
                }
            }
        }
        is_fruitful
    }

    /// A response leaves out the partitions with no news, and those are well too.
    fn review_stalls(&mut self, node: NodeId, response: &ShareFetchResponse, network: &Network) {
        let Some(session) = self.sessions.get(&node) else { return };
        let failures = map_of(response.responses.iter().flat_map(|topic| {
            let failed = topic.partitions.iter().filter(|result| result.error_code.is_error());
            failed.map(|result| ((topic.topic_id, result.partition_index), result.error_code))
        }));
        if failures.is_empty() && !self.stalls.has_any() {
            return;
        }
        for (id, partition) in &session.wanted {
            match failures.get(id) {
                Some(&code) => self.stalls.on_error(
                    partition,
                    OperationError::broker(code, Some(partition), None),
                    network.now(),
                ),
                None => self.stalls.on_progress(partition),
            }
        }
    }

    fn on_acknowledged(
        &mut self,
        response: &ShareAcknowledgeResponse,
        entries: Entries,
        network: &mut Network,
    ) {
        let results = Results::from_iter(response.responses.iter().flat_map(|topic| {
            let results = topic.partitions.iter();
            results.map(|it| {
                ((topic.topic_id, it.partition_index), (it.error_code, it.error_message.as_deref()))
            })
        }));
        if results.values().any(|(code, _)| code.is_retriable()) {
            network.metadata_mut().request_update();
        }
        self.settle(entries, &results);
    }

    fn settle(&mut self, entries: Entries, results: &Results<'_>) {
        self.outcomes.end(entries, |origin| match results.get(&origin.id()) {
            Some((ErrorCode::NONE, _)) => Ok(()),
            Some(&(code, message)) => Err(OperationError::broker(code, Some(&origin.partition), message)),
            None => Err(OperationError::protocol("the broker did not answer for the partition")),
        });
    }
}

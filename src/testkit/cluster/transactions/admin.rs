//! ListTransactions and DescribeTransactions.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::state::Transaction;
use super::{Participant, TransactionCoordinator};
use crate::admin::AclOperation;
use crate::common::{millis, set_of};
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::testkit::cluster::pattern::compile;
use crate::testkit::cluster::request::{Context, require};
use crate::testkit::cluster::store::Topics;

impl TransactionCoordinator {
    pub(in crate::testkit::cluster) fn list_transactions(
        &mut self,
        request: &ListTransactionsRequest,
        context: Context,
        topics: &Topics,
    ) -> ListTransactionsResponse {
        let response = ListTransactionsResponse::default().throttle_time_ms(context.throttle_ms());
        let pattern = compile(request.transactional_id_pattern.as_deref().unwrap_or_default());
        let pattern = match context.injected().and(pattern) {
            Ok(pattern) => pattern,
            Err(code) => return response.error_code(code),
        };
        let states = set_of(request.state_filters.iter().map(String::as_str));
        let producers = set_of(&request.producer_id_filters);
        let min_age = u64::try_from(request.duration_filter).ok().map(Duration::from_millis);
        let listed = self.transactions().iter().filter(|&(id, transaction)| {
            admit(id, context, topics).is_ok()
                && (states.is_empty() || states.contains(transaction.state()))
                && (producers.is_empty() || producers.contains(&transaction.producer.id))
                && min_age.is_none_or(|min_age| self.age_of(transaction).is_some_and(|age| age > min_age))
                && pattern.as_ref().is_none_or(|pattern| pattern.is_match(id))
        });
        response.transaction_states(Vec::from_iter(listed.map(|(id, transaction)| {
            let listed =
                ListedTransaction::default().transactional_id(id).producer_id(transaction.producer.id);
            listed.transaction_state(transaction.state())
        })))
    }

    pub(in crate::testkit::cluster) fn describe_transactions(
        &mut self,
        request: &DescribeTransactionsRequest,
        context: Context,
        topics: &Topics,
    ) -> DescribeTransactionsResponse {
        let described = set_of(&request.transactional_ids).into_iter().map(|id| {
            let known = self.transactions().get(id).ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND);
            let found = admit(id, context, topics).and(known).map(|transaction| self.describe(transaction));
            found.unwrap_or_else(|code| DescribedTransaction::default().error_code(code)).transactional_id(id)
        });
        DescribeTransactionsResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .transaction_states(Vec::from_iter(described))
    }

    fn age_of(&self, transaction: &Transaction) -> Option<Duration> {
        Some(self.clock().now().saturating_duration_since(transaction.started_at?))
    }

    fn describe(&self, transaction: &Transaction) -> DescribedTransaction {
        let mut by_topic = BTreeMap::<_, Vec<_>>::new();
        for participant in &transaction.participants {
            if let Participant::Partition(topic, index) = participant {
                by_topic.entry(topic).or_default().push(*index);
            }
        }
        let topics = by_topic
            .into_iter()
            .map(|(topic, indexes)| TopicNamePartitions::default().topic(topic).partitions(indexes));
        let now = self.clock().wall_time().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let started_at = self.age_of(transaction).map(|age| now.saturating_sub(age).as_millis() as i64);
        DescribedTransaction::default()
            .transaction_state(transaction.state())
            .transaction_timeout_ms(millis(transaction.timeout))
            .transaction_start_time_ms(started_at.unwrap_or(-1))
            .producer_id(transaction.producer.id)
            .producer_epoch(transaction.producer.epoch)
            .topics(Vec::from_iter(topics))
    }
}

fn admit(id: &str, context: Context, topics: &Topics) -> Result<(), ErrorCode> {
    context.injected()?;
    topics.acls.check_transaction(context, AclOperation::Describe, id)?;
    require(topics.coordinator(id) == Some(context.node), ErrorCode::NOT_COORDINATOR)
}

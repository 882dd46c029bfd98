use std::time::Duration;

use super::accumulator::oldest_wait;
use super::{Producer, TransactionState};
use crate::client::{Checkup, Health, ProblemKind};
use crate::common::after;

/// A producer that seldom sends must not count as failing for ever after one bad record.
const FAILURE_MEMORY: Duration = Duration::from_secs(60);

impl Producer {
    /// Whether the producer is connected and its records are getting through, as of its last poll. It does no I/O.
    ///
    /// A failed record is a problem until another is delivered, and for a minute at most.
    pub fn health(&self) -> Health {
        Checkup::run(&self.client, self.life, |checkup| {
            if let Some((since, cause)) =
                oldest_wait(&self.accumulator, self.guarantee.id_error(), &self.client)
                && checkup.is_notable(since)
            {
                checkup.add(ProblemKind::Stalled, since, cause);
            }
            self.check_failures(checkup);
        })
    }

    fn check_failures(&self, checkup: &mut Checkup<'_>) {
        if let Some(manager) = self.guarantee.transactions()
            && manager.state() == TransactionState::FatalError
            && let Some(error) = manager.error()
        {
            let since = self.reports.last_transaction_error_at().unwrap_or(checkup.now());
            return checkup.add(ProblemKind::AwaitsApplication, since, error);
        }
        let Some(failures) = self.reports.last_failures() else { return };
        let error = &failures.error;
        if let Some((_, topic)) = self.accumulator.topics().iter().find(|(_, topic)| topic.has_halt()) {
            let cause =
                format_args!("topic {} is halted; the last record to fail was {error}", topic.handle());
            checkup.add(ProblemKind::AwaitsApplication, failures.since, cause);
        } else if failures.is_ongoing && checkup.now() < after(failures.last_at, FAILURE_MEMORY) {
            checkup.add(ProblemKind::Stalled, failures.since, format_args!("the last record was {error}"));
        }
    }
}

//! The order of one poll.

use std::io;
use std::time::{Duration, Instant};

use super::accumulator::{expire, next_expiry};
use super::metadata::MetadataFollower;
use super::transactions::TransactionManager;
use super::{Event, FailureCause, Producer};
use crate::common::{Life, Pollable, delegate_to_host, earliest, impl_as_fd, wait_limit};

impl Pollable for Producer {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.client.check_timeout(timeout)?;
        let is_running = self.life != Life::Closed;
        let now = self.client.now();
        self.client.begin_work(now, timeout);
        self.accumulator.on_poll(now);
        // A batch whose time is up must not go out. It fails after the I/O, which may bring another's response.
        let is_overdue = next_expiry(&self.accumulator).is_some_and(|at| at <= now);
        if is_running && !is_overdue {
            self.send_requests();
        }
        self.client.poll(wait_limit(timeout, self.own_deadline(), now))?;

        self.accumulator.on_poll(self.client.polled_at());
        if is_running {
            self.follow_metadata();
            self.collect_responses();
            self.place_waiting_records();
            expire(&mut self.accumulator, self.guarantee.id_error(), &self.client);
            self.advance_guarantee();
            if is_overdue {
                self.send_requests();
            }
        }
        self.advance_operations();
        self.timestamps.forget();
        self.reports.dispatch(&mut self.interceptors, self.accumulator.pool());
        self.reports.resume_panic();
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        earliest([self.own_deadline(), self.client.next_deadline()])
    }

    fn has_events(&self) -> bool {
        self.reports.has_unread()
    }

    delegate_to_host!(|this| this.client);
}

impl_as_fd!(Producer);

impl Producer {
    fn send_requests(&mut self) {
        self.advance_guarantee();
        MetadataFollower::request(&mut self.accumulator, &mut self.client);
        self.sender.send(&mut self.accumulator, &mut self.guarantee, &mut self.client);
        // Sending may have used up the last epoch, and a metadata request that was due has now had its turn.
        if self.guarantee.transactions().is_none() {
            self.guarantee.advance(false, &mut self.accumulator, &mut self.client);
        }
        self.settle();
    }

    fn advance_guarantee(&mut self) {
        // A transaction must know of every failure before it takes its next step.
        self.settle();
        self.guarantee.advance(self.life != Life::Open, &mut self.accumulator, &mut self.client);
        self.settle();
    }

    fn follow_metadata(&mut self) {
        let Self { accumulator, placer, sender, guarantee, operations, reports, client, .. } = self;
        let is_looked_up = |slot| operations.is_looking_up(slot);
        self.metadata.follow(is_looked_up, accumulator, placer, &mut sender.routes, guarantee, client);
        while let Some((_, error)) = client.take_failure() {
            if error.is_authentication() && self.refusing.insert(error.node().id()) {
                reports.announce(Event::AuthenticationFailed(error), 0, accumulator.pool());
            }
        }
        if client.metadata().has_error()
            && let Some(error) = client.metadata_mut().take_failure()
        {
            let cause = FailureCause::Metadata(error);
            accumulator.fail_all_waiting(&cause);
            operations.fail_lookups(&cause, accumulator, reports);
            if let Some(manager) = guarantee.transactions_mut() {
                manager.fail_init(cause);
            }
        }
    }

    fn collect_responses(&mut self) {
        while let Some(response) = self.client.next_response() {
            if self.sender.awaits(response.id()) {
                if response.error().is_none() {
                    self.refusing.remove(&response.destination().node.id());
                }
                self.sender.on_response(
                    response,
                    &mut self.accumulator,
                    &mut self.guarantee,
                    &mut self.client,
                );
            } else {
                self.settle();
                self.guarantee.on_response(response, &mut self.accumulator, &self.client);
            }
        }
        self.settle();
    }

    fn advance_operations(&mut self) {
        let now = self.accumulator.now();
        let closes = self.close_deadline().is_some_and(|at| at <= now);
        self.operations.advance(&mut self.accumulator, &mut self.reports, &self.client);
        if !closes && self.life != Life::Closed {
            return;
        }
        if let Some(manager) = self.guarantee.transactions_mut() {
            manager.fail_for_good(FailureCause::Closed, &mut self.accumulator);
        }
        self.accumulator.fail_all(&FailureCause::Closed);
        self.settle();
        self.operations.fail_lookups(&FailureCause::Closed, &mut self.accumulator, &mut self.reports);
        // The flushes follow the records that have just failed.
        self.operations.advance(&mut self.accumulator, &mut self.reports, &self.client);
        if closes {
            self.client.shut_down();
            self.life = Life::Closed;
            self.reports.announce(Event::Closed, 0, self.accumulator.pool());
        }
    }

    /// When a close that has begun is to end, which is at once if nothing is left to wait for.
    fn close_deadline(&self) -> Option<Instant> {
        let Life::Closing { deadline } = self.life else { return None };
        let is_idle = self.accumulator.is_empty()
            && self.guarantee.transactions().is_none_or(TransactionManager::is_settled);
        Some(if is_idle { self.accumulator.now() } else { deadline })
    }

    fn own_deadline(&self) -> Option<Instant> {
        let accumulator = &self.accumulator;
        let sending = earliest([
            accumulator.deadline(),
            next_expiry(accumulator),
            self.sender.routes.deadline(&self.client),
            self.guarantee.deadline(accumulator),
        ]);
        earliest([
            sending.filter(|_| self.life != Life::Closed),
            self.reports.has_pending().then(|| accumulator.now()),
            self.operations.deadline(accumulator),
            self.close_deadline(),
        ])
    }
}

//! Keeps lag true under back-pressure. Fetches bring the end of each log, and they stop just when the lag grows.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::assignment::Assignment;
use super::fetcher::Fetcher;
use super::position::{LeaderCalls, OffsetAt};
use crate::client::{IsolationLevel, Network, OffsetQuery};
use crate::common::{Retry, after};

const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct EndOffsets {
    /// The application has read a lag. Until then nothing is asked.
    is_wanted: AtomicBool,
    /// When the present interval ends, and how many fetches there had been when it began.
    interval: Option<(Instant, u64)>,
    calls: LeaderCalls<OffsetAt>,
}

impl EndOffsets {
    pub(super) fn on_lag_read(&self) {
        self.is_wanted.store(true, Ordering::Relaxed);
    }

    /// A consumer whose partitions are all paused may have no other reason for a turn.
    pub(super) fn has_work(&self, assignment: &Assignment) -> bool {
        self.interval.is_none() && !assignment.paused().is_empty() && self.is_wanted.load(Ordering::Relaxed)
    }

    pub(super) fn advance(
        &mut self,
        isolation_level: IsolationLevel,
        fetcher: &Fetcher,
        assignment: &mut Assignment,
        network: &mut Network,
    ) {
        if !*self.is_wanted.get_mut() {
            return;
        }
        for reply in self.calls.collect(assignment.stalls(), network) {
            if let Ok(Some(end)) = reply.result
                && assignment.current(&reply.partition, reply.question.generation).is_some()
            {
                assignment.update(&reply.partition, |state| state.on_end_listed(end.offset));
            }
        }
        self.calls.retain(|partition, asked| assignment.current(partition, asked.generation).is_some());
        let fetches = fetcher.counters().fetches;
        let (_, fetches_before) = self.interval.unwrap_or((network.now(), fetches));
        if assignment.paused().is_empty() && fetcher.has_fetched_all_since(fetches_before) {
            self.interval = None;
        } else if self.interval.is_none_or(|(ends_at, _)| network.has_passed(ends_at)) {
            if self.interval.is_some() {
                self.ask(isolation_level, assignment);
            }
            let ends_at = after(network.now(), INTERVAL);
            network.wake_at(ends_at);
            self.interval = Some((ends_at, fetches));
        }
        self.calls.send(network);
    }

    fn ask(&mut self, isolation_level: IsolationLevel, assignment: &Assignment) {
        let timestamp = OffsetQuery::End.timestamp();
        for (partition, state) in assignment.partitions() {
            if state.position().next().is_some() {
                let question = OffsetAt { timestamp, isolation_level, generation: state.generation() };
                self.calls.ask(partition.clone(), question, Retry::default());
            }
        }
    }
}

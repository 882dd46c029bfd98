//! How acknowledgements end: as events, and as the results of commits.

use std::collections::VecDeque;

use super::ledger::{Entries, Origin, Verdict, len};
use super::{Acknowledged, ShareEvent};
use crate::client::{Expiry, Network};
use crate::common::OperationId;
use crate::group::{Events, OperationError};

#[derive(Default)]
pub(super) struct Outcomes {
    /// Results that become events at the end of this turn.
    unpublished: Vec<Acknowledged>,
    commits: VecDeque<Commit>,
    /// How many commits there have been.
    count: u64,
    /// The first failure that the next commit must tell of.
    failure: Option<OperationError>,
    stored: u64,
    failed: u64,
}

struct Commit {
    id: OperationId,
    number: u64,
    expiry: Expiry,
    failure: Option<OperationError>,
}

impl Outcomes {
    pub(super) fn start_commit(&mut self, id: OperationId, number: u64, expiry: Expiry) {
        self.commits.push_back(Commit { id, number, expiry, failure: self.failure.take() });
        self.count = number + 1;
    }

    /// A failure that neither an event nor the result of a commit has told the caller of.
    pub(super) fn unread_failure<'a>(&'a self, events: &'a Events<ShareEvent>) -> Option<&'a OperationError> {
        events.iter().find_map(|event| match event {
            ShareEvent::Acknowledged(Acknowledged { result: Err(_), .. }) => self.failure.as_ref(),
            ShareEvent::Committed { result: Err(error), .. } => Some(error),
            _ => None,
        })
    }

    /// How many records' acknowledgements have been stored, and how many have failed.
    pub(super) fn totals(&self) -> (u64, u64) {
        (self.stored, self.failed)
    }

    pub(super) fn commits_started(&self) -> u64 {
        self.count
    }

    pub(super) fn has_commits(&self) -> bool {
        !self.commits.is_empty()
    }

    /// Reports the acknowledgements that have finished, then the commits that nothing holds up or whose time has run out.
    pub(super) fn publish(
        &mut self,
        is_held_up: impl Fn(u64) -> bool,
        network: &mut Network,
        events: &mut Events<ShareEvent>,
    ) {
        for acknowledged in self.unpublished.drain(..) {
            events.push_if_room(ShareEvent::Acknowledged(acknowledged));
        }
        // What holds up one commit holds up all that follow it.
        let mut waits = false;
        self.commits.retain_mut(|commit| {
            waits = waits || is_held_up(commit.number);
            if waits && !network.has_passed(commit.expiry.at) {
                return true;
            }
            let timed_out = || OperationError::timed_out(commit.expiry.timeout, None, network.client());
            let failure = commit.failure.take().or_else(|| waits.then(timed_out));
            events.push(ShareEvent::Committed { id: commit.id, result: failure.map_or(Ok(()), Err) });
            false
        });
    }

    pub(super) fn fail(&mut self, entries: Entries, error: &OperationError) {
        self.end(entries, |_| Err(error.clone()));
    }

    pub(super) fn end(
        &mut self,
        entries: Entries,
        mut result_of: impl FnMut(&Origin) -> Result<(), OperationError>,
    ) {
        for (origin, entries) in entries.0 {
            let result = result_of(&origin);
            let mut offsets = Vec::new();
            for (range, verdict) in entries {
                let said = match verdict {
                    Verdict::Gap | Verdict::Own(_) => continue,
                    Verdict::Renew => None,
                    Verdict::Callers { what, commit } => {
                        self.count(len(&range), commit, &result);
                        Some(what)
                    }
                };
                offsets.push((range.start..=range.end - 1, said));
            }
            if let Err(error) = &result {
                log::warn!("acknowledgements for partition {} failed: {error}", origin.partition);
            }
            if !offsets.is_empty() {
                self.unpublished.push(Acknowledged { partition: origin.partition, offsets, result });
            }
        }
    }

    fn count(&mut self, records: usize, commit: u64, result: &Result<(), OperationError>) {
        let Err(error) = result else { return self.stored += records as u64 };
        self.failed += records as u64;
        let failure = match self.commits.binary_search_by_key(&commit, |open| open.number) {
            Ok(place) => &mut self.commits[place].failure,
            Err(_) if commit == self.count => &mut self.failure,
            // That commit has timed out.
            Err(_) => return,
        };
        failure.get_or_insert_with(|| error.clone());
    }
}

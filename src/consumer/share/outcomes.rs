//! How acknowledgements end: as events, and as the results of commits.

use std::collections::VecDeque;

use super::ledger::{Entries, Origin, Verdict, len};
use super::{Acknowledged, ShareEvent};
use crate::common::OperationId;
use crate::consumer::OperationError;
use crate::consumer::context::{Context, Expiry, MAX_UNREAD};

#[derive(Default)]
pub(super) struct Outcomes {
    pub(super) events: VecDeque<ShareEvent>,
    commits: VecDeque<Commit>,
    /// How many commits there have been.
    count: u64,
    /// The first failure that the next commit must tell of.
    failure: Option<OperationError>,
    pub(super) stored: u64,
    pub(super) failed: u64,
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
    pub(super) fn unread_failure(&self) -> Option<&OperationError> {
        self.events.iter().find_map(|event| match event {
            ShareEvent::Acknowledged(Acknowledged { result: Err(_), .. }) => self.failure.as_ref(),
            ShareEvent::Committed { result: Err(error), .. } => Some(error),
            _ => None,
        })
    }

    pub(super) fn has_commits(&self) -> bool {
        !self.commits.is_empty()
    }

    /// Ends the commits that nothing holds up, and those whose time has run out.
    pub(super) fn end_commits(&mut self, is_held_up: impl Fn(u64) -> bool, cx: &mut Context) {
        // What holds up one commit holds up all that follow it.
        let mut waits = false;
        self.commits.retain_mut(|commit| {
            waits = waits || is_held_up(commit.number);
            if waits && !cx.has_passed(commit.expiry.at) {
                return true;
            }
            let failure = commit.failure.take().or_else(|| waits.then(|| cx.timed_out(commit.expiry, None)));
            self.events
                .push_back(ShareEvent::Committed { id: commit.id, result: failure.map_or(Ok(()), Err) });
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
            let (result, mut offsets) = (result_of(&origin), Vec::new());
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
            if !offsets.is_empty() && self.events.len() < MAX_UNREAD {
                let partition = origin.partition;
                self.events.push_back(ShareEvent::Acknowledged(Acknowledged { partition, offsets, result }));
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

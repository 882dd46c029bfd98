//! Keeps a member that joins just after a topic has appeared from skipping its records under `OffsetReset::Latest`.
//!
//! Only the older members know that the topic is new, and they can say so only in a commit. In a classic group they do that
//! before they join again, and the newcomer gets nothing until then. A KIP-848 group waits for nobody, so there the newcomer
//! looks at the commits again later.

use std::time::{Duration, Instant};

use super::committer::{CommitMode, Committer};
use super::lookups::{Lookups, Purpose};
use crate::client::Network;
use crate::common::{TopicPartition, after};
use crate::consumer::assignment::Assignment;
use crate::consumer::position::Origins;

/// The longest that a rebalance waits for the claims.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(5);
/// The waits double from this on, and end at `max_poll_interval`, since no member may stay busy for longer.
const FIRST_REVIEW: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Newcomers {
    claim: Option<Claim>,
    /// When the next review is due, and how long the wait for it is.
    review: Option<(Instant, Duration)>,
    /// How many partitions had been taken for old ones at the last look.
    assumptions: u64,
}

struct Claim {
    /// The metadata request that must be answered first.
    awaited: Option<u64>,
    until: Instant,
}

impl Newcomers {
    /// Before a classic member joins again, commits a start for each new topic with no commit. Returns whether the join may go.
    pub(crate) fn claim(
        &mut self,
        is_due: bool,
        origins: &Origins,
        committer: &Committer,
        lookups: &mut Lookups,
        network: &mut Network,
    ) -> bool {
        if !is_due || committer.mode() != CommitMode::AutoCommit {
            self.claim = None;
            return true;
        }
        let claim = self.claim.get_or_insert_with(|| {
            network.metadata_mut().request_update();
            Claim {
                awaited: Some(network.metadata().covering_request()),
                until: after(network.now(), CLAIM_TIMEOUT),
            }
        });
        if claim.awaited.take_if(|&mut request| network.metadata().has_settled(request)).is_some() {
            let topics = origins.new_topics().filter_map(|name| network.cluster().topic(name));
            let partitions = topics.flat_map(|topic| {
                topic.partitions().iter().map(|it| TopicPartition::new(topic.name(), it.index()))
            });
            lookups.start(Purpose::Claim, partitions, committer.last_serial());
        }
        let is_done = claim.awaited.is_none() && !lookups.has(Purpose::Claim) && committer.is_idle();
        is_done || network.has_passed(claim.until)
    }

    /// For a while after a KIP-848 member has taken a partition for an old one, looks for a commit that shows it to be new.
    pub(crate) fn review(
        &mut self,
        longest_wait: Duration,
        origins: &Origins,
        assignment: &Assignment,
        committer: &Committer,
        lookups: &mut Lookups,
        network: &mut Network,
    ) {
        let has_assumed = std::mem::replace(&mut self.assumptions, origins.assumptions()) != self.assumptions;
        // Going back would repeat the output of transactions.
        if !matches!(committer.mode(), CommitMode::AutoCommit | CommitMode::Application) {
            return;
        }
        if has_assumed && assignment.is_from_group() {
            self.review = Some((after(network.now(), FIRST_REVIEW), FIRST_REVIEW));
        }
        let Some((_, waited)) = self.review.filter(|&(at, _)| network.has_passed(at)) else { return };
        let wait = waited.saturating_mul(2);
        let at = after(network.now(), wait);
        self.review = (wait < longest_wait).then_some((at, wait));
        network.wake_at(at);
        if !lookups.has(Purpose::Review) {
            lookups.start(Purpose::Review, assignment.list().into_iter(), committer.last_serial());
        }
    }
}

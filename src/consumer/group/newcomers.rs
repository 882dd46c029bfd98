//! Keeps a member that joins just after a topic has appeared from skipping its records under `OffsetReset::Latest`.
//!
//! Only the older members know that the topic is new, and they can say so only in a commit. In a classic group they do that
//! before they join again, and the newcomer gets nothing until then. A KIP-848 group waits for nobody, so there the newcomer
//! looks at the commits again later.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Commits;
use super::committed::{Lookups, Purpose};
use crate::common::after;
use crate::consumer::context::{Committer, Context};
use crate::consumer::{OffsetReset, TopicPartition};

/// The longest that a rebalance waits for the claims.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(5);
/// The waits double from this on, and end at `max_poll_interval`, since no member may stay busy for longer.
const FIRST_REVIEW: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Newcomers {
    claim: Option<Claim>,
    /// When the next review is due, and how long the wait for it is.
    review: Option<(Instant, Duration)>,
}

struct Claim {
    /// The metadata request that must be answered first.
    awaited: Option<u64>,
    until: Instant,
}

impl Newcomers {
    /// Before a classic member joins again, commits a start for each new topic with no commit. Says whether the join may go.
    pub(super) fn claim(
        &mut self,
        is_due: bool,
        lookups: &mut Lookups,
        commits: &Commits,
        cx: &mut Context,
    ) -> bool {
        if !is_due || cx.config.offset_reset != OffsetReset::Latest || cx.committer != Committer::AutoCommit {
            self.claim = None;
            return true;
        }
        let claim = self.claim.get_or_insert_with(|| {
            let metadata = cx.client.metadata_mut();
            metadata.request_update();
            Claim { awaited: Some(metadata.covering_request()), until: after(cx.now, CLAIM_TIMEOUT) }
        });
        if claim.awaited.take_if(|&mut request| cx.client.metadata().has_settled(request)).is_some() {
            lookups.start(partitions_of_new_topics(cx), Purpose::Claim, commits);
            cx.has_work = true;
        }
        let is_done = claim.awaited.is_none() && !lookups.has(Purpose::Claim) && commits.is_empty();
        is_done || cx.has_passed(claim.until)
    }

    /// For a while after a KIP-848 member has taken a partition for an old one, looks for a commit that shows it to be new.
    pub(super) fn review(&mut self, lookups: &mut Lookups, commits: &Commits, cx: &mut Context) {
        // Going back would repeat the output of transactions.
        let may_go_back = matches!(cx.committer, Committer::AutoCommit | Committer::Application);
        if cx.origins.take_has_assumed() && may_go_back && cx.is_group_assigned() {
            self.review = Some((after(cx.now, FIRST_REVIEW), FIRST_REVIEW));
        }
        let Some((_, waited)) = self.review.filter(|&(at, _)| may_go_back && cx.has_passed(at)) else {
            return;
        };
        let wait = waited.saturating_mul(2);
        self.review = (wait < cx.config.max_poll_interval).then(|| (after(cx.now, wait), wait));
        cx.has_work = true;
        if !lookups.has(Purpose::Review) {
            let assigned = cx.assignment.list().into_iter().map(|partition| (partition, 0));
            lookups.start(assigned.collect(), Purpose::Review, commits);
        }
    }
}

fn partitions_of_new_topics(cx: &Context) -> BTreeMap<TopicPartition, u64> {
    let cluster = cx.client.metadata().cluster();
    let topics = cx.origins.new_topics().filter_map(|name| cluster.topic(name));
    let partitions = topics.flat_map(|topic| {
        (0..topic.partitions().len() as i32).map(|index| (TopicPartition::new(topic.name(), index), 0))
    });
    partitions.collect()
}

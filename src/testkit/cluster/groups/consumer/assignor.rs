//! Spreads partitions evenly over their subscribers, and moves few of those that have an owner.

use std::collections::{BTreeMap, BTreeSet};

use super::subscription::Subscription;
use crate::common::{Uuid, set_of};
use crate::testkit::cluster::groups::PartitionId;

/// The name and the partition count of each topic that some member wants.
pub(super) type WantedTopics = BTreeMap<Uuid, (String, i32)>;

/// One member, with the partitions that it is to have.
pub(super) struct Share<'a> {
    pub(super) subscription: &'a Subscription,
    pub(super) target: &'a mut BTreeSet<PartitionId>,
}

struct Assignor<'a> {
    topics: &'a WantedTopics,
    shares: Vec<Share<'a>>,
    /// Each share's partition count and its index.
    by_load: BTreeSet<(usize, usize)>,
}

pub(super) fn assign<'a>(topics: &'a WantedTopics, mut shares: Vec<Share<'a>>) {
    for Share { subscription, target } in &mut shares {
        target.retain(|(id, _)| topics.get(id).is_some_and(|(name, _)| subscription.includes(name)));
    }
    let by_load = shares.iter().map(|share| share.target.len()).zip(0..).collect();
    let mut assignor = Assignor { topics, shares, by_load };
    assignor.place_the_unowned();
    // Each move lowers the sum of the squared loads, so this ends.
    while assignor.level() {}
}

impl Assignor<'_> {
    fn place_the_unowned(&mut self) {
        let owned = set_of(self.shares.iter().flat_map(|share| share.target.iter().copied()));
        let all = self.topics.iter().flat_map(|(&id, &(_, count))| (0..count).map(move |index| (id, index)));
        for partition in all.filter(|partition| !owned.contains(partition)) {
            if let Some(&(_, taker)) = self.by_load.iter().find(|&&(_, share)| self.wants(share, partition)) {
                self.change(taker, |target| target.insert(partition));
            }
        }
    }

    /// Takes from whoever has most, until nobody has anything to give. Gives whether anything moved.
    fn level(&mut self) -> bool {
        let mut givers = self.by_load.clone();
        let mut has_moved = false;
        while let Some((load, giver)) = givers.pop_last() {
            let mut poorer = self.by_load.iter().take_while(|&&(other, _)| other + 1 < load);
            let found = poorer.find_map(|&(taker_load, taker)| {
                let partition = self.shares[giver].target.iter().rfind(|&&given| self.wants(taker, given))?;
                Some((taker_load, taker, *partition))
            });
            let Some((taker_load, taker, partition)) = found else { continue };
            self.change(giver, |target| target.remove(&partition));
            self.change(taker, |target| target.insert(partition));
            givers.remove(&(taker_load, taker));
            givers.extend([(load - 1, giver), (taker_load + 1, taker)]);
            has_moved = true;
        }
        has_moved
    }

    fn wants(&self, share: usize, (topic, _): PartitionId) -> bool {
        self.shares[share].subscription.includes(&self.topics[&topic].0)
    }

    fn change(&mut self, share: usize, change: impl FnOnce(&mut BTreeSet<PartitionId>) -> bool) {
        let target = &mut *self.shares[share].target;
        self.by_load.remove(&(target.len(), share));
        change(target);
        self.by_load.insert((target.len(), share));
    }
}

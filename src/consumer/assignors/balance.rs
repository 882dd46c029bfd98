//! Evens out the members' loads, and moves no partition that need not move.
//!
//! It ends when no member has a partition that one with at least two fewer could take. Where all members want the
//! same topics, their loads then differ by one at most.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{GroupMember, MemberAssignment, Owners};
use crate::common::{Slicer, TopicPartition};

/// Members that want different topics can need a few rounds. Each one leaves a valid assignment.
const MAX_ROUNDS: usize = 32;
/// This many looks at the table of wants take about as long as one of a slice's units.
const LOOKS_PER_UNIT: usize = 16;

struct Table {
    /// For each topic, whether each member wants it.
    wants: Vec<Vec<bool>>,
    /// For each member, its partitions by topic. Those that it did not have before come last, and so move first.
    held: Vec<BTreeMap<usize, Vec<i32>>>,
    loads: Vec<usize>,
    by_load: BTreeSet<(usize, usize)>,
}

pub(super) async fn balance(
    members: &[GroupMember],
    topics: &BTreeMap<String, i32>,
    owners: &Owners<'_>,
    slicer: &mut Slicer,
) -> Vec<MemberAssignment> {
    let names = Vec::from_iter(topics.keys().map(|name| Arc::<str>::from(name.as_str())));
    let mut table = Table::new(members, &names, slicer).await;
    let mut free = vec![Vec::new(); names.len()];
    let mut order = BTreeSet::new();
    for (topic, &count) in topics.values().enumerate() {
        for index in 0..count {
            let owner = owners.owner(&TopicPartition::sharing(&names[topic], index));
            match owner.filter(|&member| table.wants[topic][member]) {
                Some(member) => table.give(member, topic, index),
                None => free[topic].push(index),
            }
            slicer.spend(2).await;
        }
        // Topics that few members want have the least choice, so they go first.
        order.insert((table.wants[topic].iter().filter(|&&wants| wants).count(), topic));
    }

    for (_, topic) in order {
        for &index in &free[topic] {
            let lightest =
                table.by_load.iter().enumerate().find(|(_, (_, member))| table.wants[topic][*member]);
            let Some((passed_over, &(_, member))) = lightest else { break };
            table.give(member, topic, index);
            slicer.spend(2 + passed_over / LOOKS_PER_UNIT).await;
        }
    }
    for _ in 0..MAX_ROUNDS {
        if !table.even_out(slicer).await {
            break;
        }
    }

    let mut assignments = Vec::new();
    for held in table.held {
        let mut partitions = Vec::new();
        for (topic, indexes) in held {
            partitions.extend(indexes.into_iter().map(|index| TopicPartition::sharing(&names[topic], index)));
        }
        slicer.spend(partitions.len()).await;
        assignments.push(partitions.into());
    }
    assignments
}

impl Table {
    async fn new(members: &[GroupMember], names: &[Arc<str>], slicer: &mut Slicer) -> Self {
        let mut wants = vec![vec![false; members.len()]; names.len()];
        for (place, member) in members.iter().enumerate() {
            // Both lists are in order, so one pass over each finds what they share.
            let mut own = member.topics.iter().peekable();
            for (topic, name) in names.iter().enumerate() {
                while own.next_if(|own| own.as_str() < &**name).is_some() {}
                wants[topic][place] = own.next_if(|own| own.as_str() == &**name).is_some();
            }
            slicer.spend(names.len()).await;
        }
        let count = members.len();
        Self {
            wants,
            held: vec![BTreeMap::new(); count],
            loads: vec![0; count],
            by_load: (0..count).map(|member| (0, member)).collect(),
        }
    }

    fn set_load(&mut self, member: usize, load: usize) {
        self.by_load.remove(&(std::mem::replace(&mut self.loads[member], load), member));
        self.by_load.insert((load, member));
    }

    fn give(&mut self, member: usize, topic: usize, index: i32) {
        self.held[member].entry(topic).or_default().push(index);
        self.set_load(member, self.loads[member] + 1);
    }

    /// The lightest member that could take one of the donor's partitions, and that partition's topic.
    async fn find_move(&self, donor: usize, slicer: &mut Slicer) -> Option<(usize, usize)> {
        slicer.spend(4).await;
        for &(load, taker) in &self.by_load {
            if load + 1 >= self.loads[donor] {
                break;
            }
            if let Some(&topic) = self.held[donor].keys().find(|&&topic| self.wants[topic][taker]) {
                return Some((taker, topic));
            }
            slicer.spend(1 + self.held[donor].len() / LOOKS_PER_UNIT).await;
        }
        None
    }

    /// Moves partitions from the heaviest members until none can give, and says whether any moved.
    async fn even_out(&mut self, slicer: &mut Slicer) -> bool {
        let mut donors = self.by_load.clone();
        let mut has_moved = false;
        while let Some((load, donor)) = donors.pop_last() {
            let Some((taker, topic)) = self.find_move(donor, slicer).await else { continue };
            let Some(index) = self.held[donor].get_mut(&topic).and_then(Vec::pop) else { continue };
            if self.held[donor][&topic].is_empty() {
                self.held[donor].remove(&topic);
            }
            donors.remove(&(self.loads[taker], taker));
            self.set_load(donor, load - 1);
            self.give(taker, topic, index);
            donors.extend([(load - 1, donor), (self.loads[taker], taker)]);
            has_moved = true;
        }
        has_moved
    }
}

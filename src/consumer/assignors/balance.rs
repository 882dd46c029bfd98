//! Evens out the members' loads, and moves no partition that need not move.
//!
//! It ends when no member has a partition that one with at least two fewer could take. Where all members want the
//! same topics, their loads then differ by one at most.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{GroupMember, MemberAssignment};
use crate::common::TopicPartition;

/// Members that want different topics can need a few rounds. Each one leaves a valid assignment.
const MAX_ROUNDS: usize = 32;

struct Table {
    /// For each topic, whether each member wants it.
    wants: Vec<Vec<bool>>,
    /// For each member, its partitions by topic. Those that it did not have before come last, and so move first.
    held: Vec<BTreeMap<usize, Vec<i32>>>,
    loads: Vec<usize>,
    by_load: BTreeSet<(usize, usize)>,
}

pub(super) fn balance(
    members: &[GroupMember],
    topics: &BTreeMap<String, i32>,
    owners: &BTreeMap<&TopicPartition, Option<usize>>,
) -> Vec<MemberAssignment> {
    let names = Vec::from_iter(topics.keys().map(|name| Arc::<str>::from(name.as_str())));
    let mut table = Table::new(members, &names);
    let mut free = vec![Vec::new(); names.len()];
    for (topic, &count) in topics.values().enumerate() {
        for index in 0..count {
            let owner = owners.get(&TopicPartition::new(names[topic].clone(), index)).copied().flatten();
            match owner.filter(|&member| table.wants[topic][member]) {
                Some(member) => table.give(member, topic, index),
                None => free[topic].push(index),
            }
        }
    }

    // Topics that few members want have the least choice, so they go first.
    let mut order = Vec::from_iter(0..names.len());
    order.sort_by_cached_key(|&topic| table.wants[topic].iter().filter(|&&wants| wants).count());
    for topic in order {
        for &index in &free[topic] {
            let lightest =
                table.by_load.iter().map(|&(_, member)| member).find(|&member| table.wants[topic][member]);
            if let Some(member) = lightest {
                table.give(member, topic, index);
            }
        }
    }
    (0..MAX_ROUNDS).find(|_| !table.even_out());

    let partitions_of = |held: BTreeMap<usize, Vec<i32>>| {
        let all = held
            .into_iter()
            .flat_map(|(topic, indexes)| indexes.into_iter().map(move |index| (topic, index)));
        MemberAssignment::from(Vec::from_iter(
            all.map(|(topic, index)| TopicPartition::new(names[topic].clone(), index)),
        ))
    };
    table.held.into_iter().map(partitions_of).collect()
}

impl Table {
    fn new(members: &[GroupMember], names: &[Arc<str>]) -> Self {
        let mut wants = vec![vec![false; members.len()]; names.len()];
        for (place, member) in members.iter().enumerate() {
            // Both lists are in order, so one pass over each finds what they share.
            let mut own = member.topics.iter().map(String::as_str).peekable();
            for (topic, name) in names.iter().enumerate() {
                while own.next_if(|own| *own < &**name).is_some() {}
                wants[topic][place] = own.next_if_eq(&&**name).is_some();
            }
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

    /// Moves partitions from the heaviest members until none can give, and says whether any moved.
    fn even_out(&mut self) -> bool {
        let mut donors = self.by_load.clone();
        let mut has_moved = false;
        while let Some((load, donor)) = donors.pop_last() {
            let mut lighter = self.by_load.iter().take_while(|&&(other, _)| other + 1 < load);
            let topic_for =
                |taker: usize| self.held[donor].keys().copied().find(|&topic| self.wants[topic][taker]);
            let Some((taker, topic)) = lighter.find_map(|&(_, taker)| Some((taker, topic_for(taker)?)))
            else {
                continue;
            };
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

//! Watches a group read one topic of three partitions. The simulator's tests and the live ones share it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kloop::Pollable;
use kloop::consumer::{Consumer, Event, Notice, Records, TopicPartition};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct History {
    /// Who was given each record, in order: the member, the partition and the offset.
    pub(crate) trace: Vec<(usize, i32, i64)>,
    /// How far each partition has been read by anyone.
    pub(crate) read: [i64; 3],
    /// How far it had been read at the last clean hand-over. Nothing before that may come again.
    handed_over: [i64; 3],
    pub(crate) clean_hand_overs: usize,
}

pub(crate) struct Member {
    number: usize,
    /// `None` once it is killed or closed.
    pub(crate) consumer: Option<Consumer>,
    /// The next offset in each partition that it has read from since it was assigned.
    next: BTreeMap<i32, i64>,
    /// Partitions whose guards are dropped, and which have yet to go.
    going: BTreeSet<TopicPartition>,
}

impl Member {
    pub(crate) fn new(number: usize, consumer: Consumer) -> Self {
        Self { number, consumer: Some(consumer), next: BTreeMap::new(), going: BTreeSet::new() }
    }

    pub(crate) fn partitions(&self) -> Vec<TopicPartition> {
        self.consumer.iter().flat_map(Consumer::assignment).cloned().collect()
    }

    /// Polls without waiting, and panics at a record that was missed or should not have come again.
    pub(crate) fn step(&mut self, history: &mut History) {
        let Some(consumer) = &mut self.consumer else { return };
        consumer.poll(Some(Duration::ZERO)).unwrap();
        let events = Vec::from_iter(std::iter::from_fn(|| consumer.next_event()));
        if events
            .iter()
            .any(|event| matches!(event, Event::Lost(_) | Event::Notice(Notice::AutoCommitFailed(_))))
        {
            self.going.clear();
        }
        let has_gone = |partition: &TopicPartition| {
            events.iter().any(|event| matches!(event, Event::Assigned(added) if added.contains(partition)))
                || consumer.assignment().all(|own| own != partition)
        };
        for index in self.going.extract_if(.., has_gone).map(|partition| partition.partition()) {
            let handed_over = &mut history.handed_over[index as usize];
            *handed_over = self.next.get(&index).copied().unwrap_or(0).max(*handed_over);
            history.clean_hand_overs += 1;
        }
        for event in events {
            match event {
                Event::Records(records) => self.read(&records, history),
                Event::Assigned(added) => {
                    added.iter().for_each(|partition| _ = self.next.remove(&partition.partition()))
                }
                Event::Revoked(revoked) => self.going.extend(revoked.partitions().iter().cloned()),
                Event::Lost(_) => self.going.clear(),
                Event::Notice(
                    Notice::AutoCommitFailed(_)
                    | Notice::Stalled { .. }
                    | Notice::Recovered { .. }
                    | Notice::GroupStalled { .. }
                    | Notice::GroupRecovered,
                ) => {}
                Event::Closed => self.consumer = None,
                other => panic!("{other:?}"),
            }
        }
    }

    fn read(&mut self, records: &Records, history: &mut History) {
        let (number, index) = (self.number, records.partition().partition());
        let (read, handed_over) = (&mut history.read[index as usize], history.handed_over[index as usize]);
        for offset in records.iter().map(|record| record.offset()) {
            assert!(offset <= *read, "records of partition {index} before {offset} were missed");
            match self.next.insert(index, offset + 1) {
                Some(expected) => assert_eq!(offset, expected, "member {number} jumped"),
                None => assert!(offset >= handed_over, "{offset} came again after a clean hand-over"),
            }
            *read = (offset + 1).max(*read);
            history.trace.push((number, index, offset));
        }
        records.done();
    }
}

/// Whether each partition has one owner.
pub(crate) fn is_settled(owned: &[TopicPartition]) -> bool {
    owned.len() == 3 && BTreeSet::from_iter(owned).len() == 3
}

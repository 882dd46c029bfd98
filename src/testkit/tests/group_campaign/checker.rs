//! Looks in a group's history for what must never happen.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

#[derive(Debug, PartialEq)]
pub(super) enum Anomaly {
    /// It was written after the group began, is still in the log, and was never handled.
    UnhandledWrite(usize),
    /// Under `Latest`, it was written before the group's first member started, and was handled.
    ReplayedHistory(usize),
    /// With no faults left, the committed offset did not reach the end of the log.
    CommitShortOfEnd(TopicPartition),
    /// It had reached the end, and was gone or lower soon after the last member had stopped.
    CommitDidNotLast(TopicPartition),
    /// A member lost its partitions, though no fault lasted.
    NeedlessLoss { app: usize, at: Duration },
    /// A member was given records of a partition that a later owner had begun to read.
    ReadAfterReassignment { app: usize, at: Duration },
    /// An event did not follow on from the last, with no seek, assignment or notice in between.
    PositionJumped { app: usize, at: Duration },
}

/// What the campaign knows, beside the programs' log.
#[derive(Default)]
pub(super) struct Facts {
    /// Under `Latest`, the values below this were written before the group's first member started.
    pub(super) history: usize,
    /// The values from this on were written after the group began.
    pub(super) began: Option<usize>,
    /// Those that retention, or their topic's deletion, has removed.
    pub(super) removed: BTreeSet<usize>,
    pub(super) may_lose_partitions: bool,
    /// A program that closes waits only briefly for a rebalance, and may lose its partitions to it.
    pub(super) closing: BTreeSet<usize>,
    pub(super) short_of_end: Vec<TopicPartition>,
    pub(super) not_lasting: Vec<TopicPartition>,
}

pub(super) fn check(log: &[Logged], written: usize, facts: &Facts) -> Vec<Anomaly> {
    let mut found = Vec::new();
    let mut handled = BTreeSet::new();
    let mut assignments = BTreeMap::<_, usize>::new();
    let mut newest_readers = BTreeMap::new();
    let mut next_offsets = BTreeMap::new();
    for (place, &Logged { at, app, ref entry }) in log.iter().enumerate() {
        match entry {
            Entry::Handled(values) => handled.extend(values.iter().copied()),
            Entry::Given(partition, offsets, value) => {
                // An `Assigned` may be stale by the time it is read, so ownership shows only in being given records.
                let assigned_at = assignments[&(app, partition)];
                let newest = newest_readers.entry(partition).or_insert(assigned_at);
                *newest = assigned_at.max(*newest);
                // What is left of a deleted topic is nobody else's.
                if assigned_at < *newest && !facts.removed.contains(value) {
                    found.push(Anomaly::ReadAfterReassignment { app, at });
                }
                if next_offsets
                    .insert((app, partition), offsets.end)
                    .is_some_and(|next| next != offsets.start)
                {
                    found.push(Anomaly::PositionJumped { app, at });
                }
            }
            Entry::Assigned(partitions) => {
                for partition in partitions {
                    assignments.insert((app, partition), place);
                    next_offsets.remove(&(app, partition));
                }
            }
            Entry::Sought(partition) => _ = next_offsets.remove(&(app, partition)),
            Entry::Told(text)
                if ["was created again", "is outside the log", "is newer than its group"]
                    .iter()
                    .any(|reset| text.contains(reset)) =>
            {
                next_offsets.retain(|&(other, _), _| other != app);
            }
            Entry::Lost if !facts.may_lose_partitions && !facts.closing.contains(&app) => {
                found.push(Anomaly::NeedlessLoss { app, at })
            }
            Entry::Lost | Entry::Told(_) => {}
        }
    }
    let mut owed = (facts.began.unwrap_or(written)..written).filter(|value| !facts.removed.contains(value));
    found.extend(owed.find(|value| !handled.contains(value)).map(Anomaly::UnhandledWrite));
    found.extend(handled.range(..facts.history).next().copied().map(Anomaly::ReplayedHistory));
    found.extend(facts.short_of_end.iter().cloned().map(Anomaly::CommitShortOfEnd));
    found.extend(facts.not_lasting.iter().cloned().map(Anomaly::CommitDidNotLast));
    found
}

#[test]
fn it_finds_each_kind_of_anomaly() {
    use Anomaly::*;
    let (partition, at) = (TopicPartition::new("t", 0), Duration::ZERO);
    let given = |offsets| Entry::Given(partition.clone(), offsets, 1);
    let assigned = Entry::Assigned(vec![partition.clone()]);
    let checked = |more: &[(usize, Entry)], written: usize, facts: Facts| {
        let sound = [(1, assigned.clone()), (1, given(1..2)), (1, Entry::Handled(vec![1]))];
        let log = sound.iter().chain(more).cloned().map(|(app, entry)| Logged { at, app, entry });
        check(&Vec::from_iter(log), written, &Facts { history: 1, began: Some(1), ..facts })
    };
    assert_eq!(checked(&[], 2, Facts::default()), []);
    assert_eq!(checked(&[], 3, Facts::default()), [UnhandledWrite(2)]);
    for (more, anomaly) in [
        (vec![(1, Entry::Handled(vec![0]))], ReplayedHistory(0)),
        (vec![(1, Entry::Lost)], NeedlessLoss { app: 1, at }),
        (
            vec![(2, assigned.clone()), (2, given(2..3)), (1, given(2..3))],
            ReadAfterReassignment { app: 1, at },
        ),
        (vec![(1, given(3..4))], PositionJumped { app: 1, at }),
    ] {
        assert_eq!(checked(&more, 2, Facts::default()), [anomaly]);
    }
    let lacking = vec![partition.clone()];
    let facts = Facts { short_of_end: lacking.clone(), not_lasting: lacking, ..Facts::default() };
    assert_eq!(
        checked(&[], 2, facts),
        [CommitShortOfEnd(partition.clone()), CommitDidNotLast(partition.clone())]
    );
}

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use kloop::Pollable;
use kloop::consumer::{Consumer, Event, Notice, Records};
use kloop::exactly_once::{ExactlyOnce, ExactlyOnceError, Outcome};
use kloop::producer::Record;

use super::Client;
use super::history::{History, Poll, Side};

/// A member of the group, or the auditor. A member sits on its records for a while, and a kill loses that work.
pub(super) struct Reader {
    id: usize,
    output: String,
    consumer: Consumer,
    is_member: bool,
    spells: BTreeMap<i32, usize>,
    held: VecDeque<(usize, Records)>,
}

impl Reader {
    pub(super) fn new(id: usize, output: &str, consumer: Consumer, is_member: bool) -> Self {
        Self {
            id,
            output: output.to_owned(),
            consumer,
            is_member,
            spells: BTreeMap::new(),
            held: VecDeque::new(),
        }
    }

    fn deal_with_held(&mut self, history: &mut History) {
        for (spell, records) in self.held.drain(..) {
            let side = match records.partition().topic() {
                _ if self.is_member => Side::Group,
                topic if topic == self.output => Side::Output,
                _ => Side::Input,
            };
            for record in &records {
                let value = usize::from_be_bytes(record.value().unwrap().try_into().unwrap());
                history.on_poll(Poll {
                    side,
                    spell: (self.id, spell),
                    partition: records.partition().partition(),
                    offset: record.offset(),
                    value,
                });
            }
            records.done();
        }
    }
}

impl Client for Reader {
    fn pollables(&mut self) -> Vec<&mut dyn Pollable> {
        vec![&mut self.consumer]
    }

    fn step(&mut self, history: &mut History) -> bool {
        while let Some(event) = self.consumer.next_event() {
            match event {
                Event::Records(records) => self
                    .held
                    .push_back((*self.spells.entry(records.partition().partition()).or_default(), records)),
                Event::Assigned(added) => added
                    .iter()
                    .for_each(|partition| *self.spells.entry(partition.partition()).or_default() += 1),
                Event::Revoked(_guard) => self.deal_with_held(history),
                Event::Lost(_) => self.held.clear(),
                Event::Notice(
                    Notice::AutoCommitFailed(_)
                    | Notice::Stalled { .. }
                    | Notice::Recovered { .. }
                    | Notice::GroupStalled { .. }
                    | Notice::GroupRecovered,
                ) => {}
                other => panic!("{other:?}"),
            }
        }
        if history.is_healed {
            self.deal_with_held(history);
        }
        true
    }

    fn act(&mut self, rng: &mut Rng, history: &mut History) {
        if rng.u8(..3) == 0 {
            self.deal_with_held(history);
        }
    }
}

/// Copies the input to the same partitions of the output.
pub(super) struct Copier {
    pub(super) pipeline: ExactlyOnce,
    pub(super) output: String,
}

impl Client for Copier {
    fn pollables(&mut self) -> Vec<&mut dyn Pollable> {
        self.pipeline.clients().into()
    }

    fn step(&mut self, history: &mut History) -> bool {
        loop {
            let stepped = self.pipeline.step(|from, record, output| {
                Ok(output.send(
                    Record::new(&self.output).partition(from.partition()).nullable_value(record.value()),
                )?)
            });
            match stepped {
                Ok(None) => return true,
                Ok(Some(Outcome::Committed { records, .. })) => history.copied += records,
                Ok(Some(_)) => history.copies_aborted += 1,
                Err(ExactlyOnceError::Transaction(kloop::producer::TransactionError::Fatal { .. })) => {
                    return false;
                }
                Err(other) => panic!("{other}"),
            }
        }
    }
}

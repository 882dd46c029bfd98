use std::collections::BTreeSet;

use fastrand::Rng;
use kloop::Pollable;
use kloop::client::Delivery;
use kloop::producer::{Event, Producer, Record, TransactionError, TransactionState};

use super::history::{Ending, History};
use super::{Client, PARTITIONS};

/// An idempotent producer, or a transactional one.
pub(super) struct Writer {
    id: usize,
    topic: String,
    producer: Producer,
    open_sends: BTreeSet<usize>,
    /// With what a successful ending of its operation makes of it.
    transaction: Option<(usize, Ending)>,
}

impl Writer {
    pub(super) fn new(id: usize, topic: &str, producer: Producer) -> Self {
        Self { id, topic: topic.to_owned(), producer, open_sends: BTreeSet::new(), transaction: None }
    }

    fn send(&mut self, partition: i32, history: &mut History) -> usize {
        let value = history.begin_send(self.id, partition, self.transaction.map(|(index, _)| index));
        match self
            .producer
            .send(Record::new(&self.topic).partition(partition).value(&value.to_be_bytes()).tag(value as u64))
        {
            Ok(()) => _ = self.open_sends.insert(value),
            Err(_) => history.end_send(value, Ending::Failed, None),
        }
        value
    }

    fn end_send(&mut self, tag: u64, ending: Ending, offset: Option<i64>, history: &mut History) {
        self.open_sends.remove(&(tag as usize));
        history.end_send(tag as usize, ending, offset);
    }

    fn end_transaction(&mut self, ending: Option<Ending>, history: &mut History) {
        self.transaction
            .take()
            .into_iter()
            .for_each(|(index, planned)| history.end_transaction(index, ending.unwrap_or(planned)));
    }

    /// Asks for a commit or an abort. A refusal shows in the state, which the next step looks at.
    fn conclude(&mut self, commits: bool) {
        let started =
            if commits { self.producer.commit_transaction() } else { self.producer.abort_transaction() };
        if let Some((_, planned)) = self.transaction.as_mut().filter(|_| started.is_ok()) {
            *planned = if commits { Ending::Done } else { Ending::Failed };
        }
    }
}

impl Client for Writer {
    fn pollables(&mut self) -> Vec<&mut dyn Pollable> {
        vec![&mut self.producer]
    }

    fn step(&mut self, history: &mut History) -> bool {
        while let Some(event) = self.producer.next_event() {
            match event {
                Event::Delivered(batch) => batch
                    .records()
                    .for_each(|record| self.end_send(record.tag, Ending::Done, record.offset, history)),
                Event::Failed(batch) => batch.records().for_each(|failed| {
                    let ending = if failed.error.delivery() == Delivery::NotWritten {
                        Ending::Failed
                    } else {
                        Ending::Unknown
                    };
                    self.end_send(failed.record.tag, ending, None, history);
                }),
                Event::Transaction { result: Ok(()), .. } => self.end_transaction(None, history),
                Event::Transaction { result: Err(TransactionError::Abort(_)), .. } => {}
                Event::Transaction {
                    result: Err(TransactionError::Fatal { may_have_committed: true, .. }),
                    ..
                } => self.end_transaction(Some(Ending::Unknown), history),
                Event::Transaction { result: Err(_), .. } => {
                    self.end_transaction(Some(Ending::Failed), history)
                }
                // It is no loss in itself, and the checker would find one.
                Event::PossibleLoss { .. } => {}
                other => panic!("{other:?}"),
            }
        }
        match self.producer.transaction_state() {
            Some(TransactionState::Uninitialized) => {
                self.transaction = Some((history.begin_transaction(), Ending::Done));
                _ = self.producer.init_transactions().unwrap();
            }
            Some(TransactionState::AbortableError) => self.conclude(false),
            Some(TransactionState::FatalError) => return false,
            _ => {}
        }
        true
    }

    fn act(&mut self, rng: &mut Rng, history: &mut History) {
        let state = self.producer.transaction_state();
        if history.is_finishing {
            if state.is_none() {
                history.last_values =
                    (0..PARTITIONS).map(|partition| self.send(partition, history)).collect();
            }
            return;
        } else if state == Some(TransactionState::Ready) && !history.is_draining {
            self.producer.begin_transaction().unwrap();
            self.transaction = Some((history.begin_transaction(), Ending::Failed));
        }
        let is_open = self.producer.transaction_state() == Some(TransactionState::InTransaction);
        if (is_open || state.is_none()) && !history.is_draining {
            (0..rng.u8(1..5)).for_each(|_| _ = self.send(rng.i32(0..PARTITIONS), history));
        }
        match rng.u8(..6) {
            _ if !is_open => {}
            _ if history.is_draining || history.is_healed => self.conclude(true),
            0 | 1 => {}
            choice => self.conclude(choice > 2),
        }
    }

    fn on_kill(&mut self, history: &mut History) {
        self.open_sends.iter().for_each(|&value| history.end_send(value, Ending::Unknown, None));
        let is_committing = self.producer.transaction_state() == Some(TransactionState::Committing);
        self.end_transaction(Some(if is_committing { Ending::Unknown } else { Ending::Failed }), history);
    }
}

//! A forwarded batch's way in. All of its records are accepted, or none.

use super::RecordAccumulator;
use crate::producer::SendError;
use crate::producer::accumulator::batch::{Batch, BatchId, Entry};
use crate::producer::accumulator::placement::Home;
use crate::producer::accumulator::store::Age;
use crate::record::{Forwardable, RecordBatchBuilder};

impl RecordAccumulator {
    /// Whether a batch of this size and count is within the limits.
    pub(crate) fn takes_whole(&self, size: usize, count: u32) -> bool {
        let cost = Batch::cost_of_forwarded(self.store.pool.capacity_for(size), count);
        size <= self.settings.max_request_size && cost <= self.settings.buffer_memory
    }

    pub(crate) fn append_whole(
        &mut self,
        home: Home,
        source: Forwardable<'_>,
        count: u32,
        tag: u64,
    ) -> Result<(), SendError> {
        let capacity = self.store.pool.capacity_for(source.batch().as_bytes().len());
        let id = self.admit_all(home, Batch::cost_of_forwarded(capacity, count))?;
        let batch = Batch::forwarded(id, home.partition(), source, count, tag, &mut self.store.pool);
        if let Home::Waiting(..) = home {
            self.store.on_waiting_grown(batch.charge());
        }
        self.close_last(home);
        self.enqueue(home, batch, Age::New(self.now));
        Ok(())
    }

    /// Takes the records of a batch that has been unpacked. More than the budget holds go in when it is empty.
    pub(crate) fn append_all(
        &mut self,
        home: Home,
        records: &RecordBatchBuilder,
        tag: u64,
    ) -> Result<(), SendError> {
        let entries = || records.records().map(|record| Entry { fields: record.fields(), tag });
        entries().try_for_each(|entry| self.check_size(&entry))?;
        let cost = Batch::cost(2 * records.size()).min(self.settings.buffer_memory);
        let origin = self.admit_all(home, cost)?.origin;
        for entry in entries() {
            self.put(home, &entry, Age::Accepted(origin));
        }
        Ok(())
    }

    /// Gives the id for records that will take `cost` of the budget, if they may go to `home` now.
    fn admit_all(&mut self, home: Home, cost: usize) -> Result<BatchId, SendError> {
        self.unstage();
        self.check_home(home)?;
        if !self.store.pool.has_room(cost) || !self.may_wait(home) {
            return Err(SendError::Full);
        }
        self.now = self.clock.now();
        Ok(self.store.ledger.new_id(self.now))
    }

    /// Moves a forwarded batch that `take_placeable` has given to its partition. It keeps its charge.
    pub(crate) fn place_whole(&mut self, slot: usize, batch: Batch) {
        let index = batch.partition.expect("a forwarded batch names its partition");
        let home = self.topics[slot].home(index as usize);
        let age = Age::Accepted(batch.id.origin);
        self.close_last(home);
        self.enqueue(home, batch, age);
    }
}

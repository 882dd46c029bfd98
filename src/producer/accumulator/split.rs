use super::RecordAccumulator;
use crate::client::Delivery;
use crate::producer::batch::{Batch, State};
use crate::producer::partition::PartitionId;
use crate::producer::sequence::advanced;
use crate::record::RecordBatchBuilder;

impl RecordAccumulator {
    /// Replaces a batch that the broker found too large by pieces of at most half its size. This may pass the budget.
    pub(super) fn split(&mut self, id: PartitionId, place: usize) {
        let topic = &mut self.topics[id.topic];
        topic.partitions[id.index].largest_stored = 0;
        let batches = &mut topic.partitions[id.index].batches;
        let Some(whole) = batches.remove(place) else { return };
        let Batch { id: whole_id, partition, mut stamp, attempts, delivery, .. } = whole;
        let limit = (whole.size / 2).min(topic.batch_size);
        log::debug!("splitting a batch of {} bytes for topic {}", whole.size, topic.handle);
        // So that later batches do not each take a refusal first.
        topic.batch_size = limit;
        self.recorder.batch_splits += 1;
        self.ledger.placed.remove(&whole_id);

        let mut pieces = Vec::<Batch>::new();
        let charge = whole.dissolve(|entry, listener| {
            let size = pieces.last().and_then(|piece| piece.size_with(&entry)).unwrap_or_else(|| {
                let (id, size) = (
                    self.ledger.next_id(Some(whole_id.origin), self.now),
                    RecordBatchBuilder::size_alone(&entry.fields),
                );
                pieces.push(Batch::open(
                    id,
                    partition,
                    limit.max(size),
                    self.pool.capacity_for(size),
                    &mut self.pool,
                ));
                size
            });
            let piece = pieces.last_mut().expect("one was just opened, if none had room");
            piece.grow(size, &mut self.pool);
            piece.append_in_place(&entry).expect("it has grown to fit");
            listener.into_iter().for_each(|listener| piece.listen(listener));
        });
        self.pool.release(charge);

        for (mut piece, place) in pieces.into_iter().zip(place..) {
            (piece.state, piece.stamp, piece.attempts) = (State::Queued, stamp, attempts - 1);
            (piece.delivery, piece.is_doubtful_piece) = (delivery, delivery == Delivery::PerhapsWritten);
            stamp = stamp.map(|stamp| advanced(stamp, piece.receipts.len()));
            self.ledger.placed.insert(piece.id, id);
            batches.insert(place, piece);
        }
    }
}

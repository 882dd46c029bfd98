use super::producer_id::{Identity, ProducerId};

use crate::record::ProducerStamp;

/// One partition's sequence numbers.
#[derive(Default)]
pub(super) struct Sequence {
    identity: Option<Identity>,
    next: i32,
    /// The broker may expect an earlier number than ours, since a numbered batch failed and no later one has been stored.
    has_gap: bool,
    has_stored: bool,
}

impl Sequence {
    pub(super) fn producer_id(&self) -> Option<i64> {
        self.identity.map(|identity| identity.id)
    }

    /// Whether the next batch can follow the last, or must start again from 0.
    pub(super) fn continues_under(&self, identity: Identity) -> bool {
        self.identity == Some(identity) && !self.has_gap
    }

    /// Whether only a new epoch would let the partition go on.
    pub(super) fn is_broken_under(&self, identity: Option<Identity>) -> bool {
        self.identity == identity && self.has_gap
    }

    /// Numbers a batch. `None` if that needs a producer id which has yet to come.
    pub(super) fn next_stamp(&mut self, records: u32, ids: &mut ProducerId) -> Option<ProducerStamp> {
        let mut identity = ids.current()?;
        if !self.continues_under(identity) {
            // Under an epoch that it has seen here, the broker would take the new 0 for a duplicate.
            if self.identity == Some(identity) {
                identity = ids.bump_epoch()?;
            }
            *self = Self { identity: Some(identity), ..Self::default() };
        }
        let following = self.next.wrapping_add_unsigned(records) & i32::MAX;
        Some(ProducerStamp::new(identity.id, identity.epoch, std::mem::replace(&mut self.next, following)))
    }

    /// For each numbered batch as it ends, in order.
    pub(super) fn on_ending(&mut self, stamp: ProducerStamp, is_stored: bool) {
        if self.identity == Some(Identity { id: stamp.id, epoch: stamp.epoch }) {
            self.has_gap = !is_stored;
            self.has_stored |= is_stored;
        }
    }

    pub(super) fn break_off(&mut self) {
        self.has_gap = true;
    }

    /// Whether the oldest batch that has not ended comes straight after one that was acknowledged.
    pub(super) fn follows_stored_batch(&self) -> bool {
        self.has_stored && !self.has_gap
    }
}

/// The stamp of the batch that starts `records` after this one's start.
pub(super) fn advanced(stamp: ProducerStamp, records: u32) -> ProducerStamp {
    let mut later = stamp;
    later.base_sequence = stamp.base_sequence.wrapping_add_unsigned(records) & i32::MAX;
    later
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pro_21_sequences_count_records_and_wrap_to_zero() {
        let (mut ids, mut sequence) = (ProducerId::known(7, 0), Sequence::default());
        let bases = [3, i32::MAX as u32 - 3, 1, 5]
            .map(|count| sequence.next_stamp(count, &mut ids).unwrap().base_sequence);
        assert_eq!(bases, [0, 3, i32::MAX, 0]);
        assert_eq!(advanced(ProducerStamp::new(7, 0, i32::MAX - 1), 4).base_sequence, 2);
    }
}

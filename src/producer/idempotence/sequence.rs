use super::producer_id::Identity;
use crate::record::ProducerStamp;

/// One partition's sequence numbers.
#[derive(Default)]
pub(crate) struct Sequence {
    identity: Option<Identity>,
    next: i32,
    /// The broker may expect an earlier number than ours, since a numbered batch failed and no later one has been stored.
    has_gap: bool,
    has_stored: bool,
}

impl Sequence {
    pub(crate) fn producer_id(&self) -> Option<i64> {
        self.identity.map(|identity| identity.id)
    }

    /// Whether the next batch can follow the last, or must start again from 0.
    pub(crate) fn continues_under(&self, identity: Identity) -> bool {
        self.identity == Some(identity) && !self.has_gap
    }

    /// Whether only a new epoch would let the partition go on.
    pub(crate) fn is_broken_under(&self, identity: Identity) -> bool {
        self.identity == Some(identity) && self.has_gap
    }

    /// Numbers a batch. The sequence must not be [broken](Self::is_broken_under) under this identity, or the broker
    /// would take the new 0 for a duplicate.
    pub(crate) fn next_stamp(&mut self, records: u32, identity: Identity) -> ProducerStamp {
        debug_assert!(!self.is_broken_under(identity));
        if self.identity != Some(identity) {
            *self = Self { identity: Some(identity), ..Self::default() };
        }
        let stamp = ProducerStamp::new(identity.id, identity.epoch, self.next);
        self.next = advanced(stamp, records).base_sequence;
        stamp
    }

    /// For each numbered batch as it ends, in order.
    pub(crate) fn on_finished(&mut self, stamp: ProducerStamp, is_stored: bool) {
        if self.identity == Some(Identity { id: stamp.id, epoch: stamp.epoch }) {
            self.has_gap = !is_stored;
            self.has_stored |= is_stored;
        }
    }

    pub(crate) fn break_off(&mut self) {
        self.has_gap = true;
    }

    /// Whether the oldest batch that has not ended comes straight after one that was acknowledged.
    pub(crate) fn follows_stored_batch(&self) -> bool {
        self.has_stored && !self.has_gap
    }
}

/// The stamp of the batch that starts `records` after this one's start.
pub(crate) fn advanced(stamp: ProducerStamp, records: u32) -> ProducerStamp {
    let mut later = stamp;
    later.base_sequence = stamp.base_sequence.wrapping_add_unsigned(records) & i32::MAX;
    later
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pro_21_sequences_count_records_and_wrap_to_zero() {
        let mut sequence = Sequence::default();
        let bases = [3, i32::MAX as u32 - 3, 1, 5]
            .map(|count| sequence.next_stamp(count, Identity { id: 7, epoch: 0 }).base_sequence);
        assert_eq!(bases, [0, 3, i32::MAX, 0]);
        assert_eq!(advanced(ProducerStamp::new(7, 0, i32::MAX - 1), 4).base_sequence, 2);
    }

    #[test]
    fn a_failed_batch_breaks_the_sequence_until_a_later_one_is_stored_or_the_epoch_changes() {
        let identity = Identity { id: 7, epoch: 0 };
        let mut sequence = Sequence::default();
        let [first, second, third] = [2, 2, 2].map(|count| sequence.next_stamp(count, identity));
        sequence.on_finished(first, false);
        assert!(sequence.is_broken_under(identity));
        sequence.on_finished(second, true);
        assert!(sequence.continues_under(identity));
        sequence.on_finished(third, false);
        assert_eq!(sequence.next_stamp(1, Identity { epoch: 1, ..identity }).base_sequence, 0);
    }
}

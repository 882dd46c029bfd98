//! Compresses the batches of a request over as many polls as it takes, so that no poll holds the caller's loop for long.

use super::{Home, RecordAccumulator, partition_in};
use crate::client::Key;
use crate::record::Compression;

/// How many bytes one poll may compress. The batch that passes this is finished.
pub(in crate::producer) const PACKED_PER_POLL: usize = 128 << 10;

impl RecordAccumulator {
    /// Compresses what [`drain`](Self::drain) would take, and says whether `allowance` was enough.
    pub(in crate::producer) fn pack(&mut self, key: Key, allowance: &mut usize) -> bool {
        if self.compressor.codec() == Compression::None {
            return true;
        }
        let (mut request_size, mut turns) = (0, 0..);
        while request_size <= self.settings.max_request_size
            && let Some(&id) = self.routes.by_key.get(&key).and_then(|route| route.queue.get(turns.next()?))
        {
            let is_listed = partition_in(&mut self.topics, id).is_some_and(|it| it.listed_on == Some(key));
            let Some((place, _)) = self.sendable(id).filter(|_| is_listed) else { continue };
            let batch = &self.topics[id.topic].partitions[id.index].batches[place];
            if !batch.is_sealed() {
                if *allowance == 0 {
                    return false;
                }
                *allowance = allowance.saturating_sub(batch.size);
                if batch.is_open() {
                    self.close_last(Home::Partition(id));
                }
            }
            let batch = &mut self.topics[id.topic].partitions[id.index].batches[place];
            request_size += batch.seal(&mut self.compressor, None).len();
        }
        true
    }
}

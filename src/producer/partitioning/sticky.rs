//! Keeps records with no key on one partition for a while, so that they make large batches.

use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::producer::settings::JAVAS_BATCH_SIZE;

/// A draw weighs this many partitions at most, so that its cost does not grow with the topic.
const MAX_CANDIDATES: usize = 64;
/// With a large batch size, a trickle would stay on one partition for minutes. So it also moves on once Java's
/// default batch size has gone there, and that has taken this long.
const TRICKLE_TIME: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) struct Sticky {
    pub(super) index: usize,
    pub(super) bytes: usize,
    pub(super) since: Instant,
}

impl Sticky {
    /// Whether it stays until the open batch is full. A batch that leaves early would otherwise keep it for ever.
    #[inline(always)]
    pub(super) fn may_fill_batch(&self, batch_size: usize) -> bool {
        self.bytes < 2 * batch_size
    }

    /// Whether to move on now that a record of `size` bytes needs a new batch.
    pub(super) fn is_spent(&self, size: usize, batch_size: usize, now: Instant) -> bool {
        self.bytes > 0 && self.bytes + size > batch_size
            || self.bytes >= JAVAS_BATCH_SIZE && now - self.since >= TRICKLE_TIME
    }
}

/// Draws one of `count` partitions. `queue` gives the batches that wait in each, or `None` to leave it out.
pub(super) fn draw(count: usize, queue: impl Fn(usize) -> Option<usize>, rng: &mut Rng) -> Option<usize> {
    let start = rng.usize(..count);
    let candidates =
        (start..count).chain(0..start).filter_map(|index| Some((index, queue(index)?))).take(MAX_CANDIDATES);
    let longest = candidates.clone().map(|(_, queue)| queue).max()?;
    let mut weights = candidates.map(|(index, queue)| (index, longest + 1 - queue));
    let mut lot = rng.usize(..weights.clone().map(|(_, weight)| weight).sum::<usize>());
    let (index, _) = weights.find(|&(_, weight)| lot.checked_sub(weight).map(|rest| lot = rest).is_none())?;
    Some(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pro_6_weights_follow_the_queues() {
        let (mut rng, mut drawn) = (Rng::with_seed(1), [0_u32; 4]);
        for _ in 0..80_000 {
            drawn[draw(4, |index| [Some(0), Some(3), Some(1), None][index], &mut rng).unwrap()] += 1;
        }
        assert_eq!(drawn.map(|count| (count + 500) / 1000), [40, 10, 30, 0]);
        assert_eq!(draw(4, |_| None, &mut rng), None);
    }

    #[test]
    fn every_partition_of_a_large_topic_is_drawn() {
        let mut rng = Rng::with_seed(1);
        let drawn =
            std::collections::BTreeSet::from_iter((0..5000).map(|_| draw(300, |_| Some(0), &mut rng)));
        assert_eq!(drawn.len(), 300);
    }
}

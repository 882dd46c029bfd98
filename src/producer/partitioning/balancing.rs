//! Steers records with no key away from a broker that does not keep up, so that it cannot fill the budget.

use std::time::Instant;

use fastrand::Rng;

use super::sticky;
use crate::client::Key;
use crate::producer::accumulator::Partition;

/// What the sticky choice needs to know of the connections that batches wait for.
pub(crate) trait Backlogs {
    /// How many connections there are.
    fn count(&self) -> usize;

    /// Whether the connection's broker may be hung, and the bytes of the batches that it has yet to acknowledge.
    fn load(&self, route: Key, now: Instant) -> Option<(bool, usize)>;
}

/// Draws the next sticky partition, among those with a leader if there are any.
pub(super) fn draw_evenly(partitions: &[Partition], rng: &mut Rng) -> usize {
    let if_led = |index: usize| partitions[index].route().map(|_| 0);
    sticky::draw(partitions.len(), if_led, rng).unwrap_or_else(|| rng.usize(..partitions.len()))
}

/// Draws among the brokers that keep up. If none of the topic's does, it takes the one that is least behind.
pub(super) fn draw_adaptively(
    partitions: &[Partition],
    backlogs: &impl Backlogs,
    budget: usize,
    batch_size: usize,
    now: Instant,
    rng: &mut Rng,
) -> Option<usize> {
    // A broker keeps up while one more batch would leave it within its share of the budget.
    let most_backlog = (budget / backlogs.count().max(1)).saturating_sub(batch_size);
    let mut draw_among = |is_eligible: &dyn Fn(Key) -> bool| {
        let queue_len =
            |index: usize| is_eligible(partitions[index].route()?).then(|| partitions[index].unsent());
        sticky::draw(partitions.len(), queue_len, rng)
    };
    let keeps_up = |route: Key| {
        backlogs.load(route, now).is_some_and(|(is_hung, bytes)| !is_hung && bytes <= most_backlog)
    };
    draw_among(&keeps_up).or_else(|| {
        let loads = partitions.iter().filter_map(|it| Some((it.route()?, backlogs.load(it.route()?, now)?)));
        let (best, _) = loads.min_by_key(|&(_, load)| load)?;
        draw_among(&|route| route == best)
    })
}

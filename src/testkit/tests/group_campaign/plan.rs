//! What one seed of the group campaign holds fixed.

use fastrand::Rng;

use super::*;
use crate::consumer::{ConsumerConfig, CooperativeSticky, GroupProtocol, OffsetReset};
use crate::testkit::tests::stage::defaults;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Faults {
    /// Programs come, go and are killed, and topics change.
    None,
    /// Connections also break, and the coordinator restarts. That must cost no member its partitions.
    Brief,
    /// Brokers also stop, lag and are cut off, answers are late, lost or damaged, and whole processes freeze.
    Lasting,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Protocol {
    Eager,
    Cooperative,
    Kip848,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) faults: Faults,
    pub(super) protocol: Protocol,
    pub(super) reset: OffsetReset,
    pub(super) finish: Finish,
    pub(super) per_record: Duration,
    pub(super) is_static: bool,
    pub(super) has_pattern: bool,
    /// The broker keeps offsets for the least time that Kafka can be set to.
    pub(super) has_short_retention: bool,
    /// With `None`, every setting that is not named above has its default.
    max_poll_records: Option<usize>,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Plan {
    pub(super) fn draw(rng: &mut Rng) -> Self {
        let by_duration = OffsetReset::ByDuration(3600 * SECOND);
        let faults = pick(rng, &[Faults::None, Faults::Brief, Faults::Lasting, Faults::Lasting]);
        let latest = OffsetReset::Latest;
        Self {
            faults,
            protocol: pick(rng, &[Protocol::Eager, Protocol::Cooperative, Protocol::Kip848]),
            reset: pick(
                rng,
                &[latest, latest, latest, OffsetReset::Earliest, by_duration, OffsetReset::None],
            ),
            finish: pick(
                rng,
                &[
                    Finish::Done,
                    Finish::Done,
                    Finish::Done,
                    Finish::CommitDone,
                    Finish::Commit,
                    Finish::OutOfOrder,
                    Finish::OutOfOrder,
                ],
            ),
            per_record: Duration::from_millis(pick(rng, &[0, 0, 1, 100, 100, 1000, 5000, 10_000])),
            is_static: rng.u8(..4) == 0,
            has_pattern: rng.u8(..4) == 0,
            // A lasting fault can leave the group empty for longer than that.
            has_short_retention: rng.u8(..6) == 0 && faults != Faults::Lasting,
            max_poll_records: (rng.u8(..6) > 0).then(|| pick(rng, &[1, 20, 500, 500])),
        }
    }

    pub(super) fn config(&self, slot: usize) -> ConsumerConfig {
        let mut config = defaults().offset_reset(self.reset).auto_commit(self.finish != Finish::CommitDone);
        config = match self.protocol {
            Protocol::Eager => config,
            Protocol::Cooperative => config.assignor(CooperativeSticky),
            Protocol::Kip848 => config.group_protocol(GroupProtocol::Consumer),
        };
        if self.is_static {
            config = config.group_instance_id(format!("instance-{slot}"));
        }
        // Idle fetches and the wait for new partitions would take most of the time if every seed had the defaults.
        self.max_poll_records.map_or(config.clone(), |records| {
            let config = config.max_poll_records(records).fetch_max_wait(8 * SECOND);
            config.client(|client| client.metadata_max_age(30 * SECOND))
        })
    }

    /// As many records as the handler needs a minute for, or as fill more than one event.
    pub(super) fn burst(&self) -> usize {
        (60_000 / self.per_record.as_millis().max(100)) as usize
    }
}

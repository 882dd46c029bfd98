//! Which channel is served next, and which expires next. No operation looks at a channel that is idle.

use std::time::Duration;

use fastrand::Rng;

use super::channel::KafkaChannel;
use super::slot_list::SlotList;
use super::stopwatch::{Nanos, to_nanos};
use super::{DisconnectCause, SelectorConfig};

pub(super) struct Schedule {
    /// Channels that a turn would advance, first come first served.
    pub(super) active: SlotList<()>,
    /// Channels that wait for the pool, first come first served.
    pub(super) starved: SlotList<()>,
    /// Every channel, with when it will have been idle too long. One limit for all keeps the list in order.
    pub(super) idle: SlotList<Nanos>,
    /// Accepted channels that are inside a frame, oldest first.
    partial: SlotList<()>,
    /// Those of them that wait for the peer and not for the pool, with when the frame must be whole.
    stalled: SlotList<Nanos>,
    max_idle: Option<Nanos>,
    frame_timeout: Nanos,
}

impl Schedule {
    pub(super) fn new(config: &SelectorConfig) -> Self {
        Self {
            active: SlotList::new(),
            starved: SlotList::new(),
            idle: SlotList::new(),
            partial: SlotList::new(),
            stalled: SlotList::new(),
            max_idle: config.max_idle.map(to_nanos),
            frame_timeout: to_nanos(config.frame_timeout),
        }
    }

    /// Puts a channel in the lists that its state calls for. `now` is read only if a frame's clock may start.
    pub(super) fn update(&mut self, channel: &KafkaChannel, now: impl FnOnce() -> Nanos) {
        let slot = channel.id.slot;
        if channel.has_work() {
            self.active.insert(slot, ())
        } else {
            self.active.remove(slot)
        }
        if channel.starved {
            self.starved.insert(slot, ())
        } else {
            self.starved.remove(slot)
        }
        let is_partial = channel.has_partial_frame();
        if is_partial {
            self.partial.insert(slot, ())
        } else {
            self.partial.remove(slot)
        }
        if is_partial && !channel.starved {
            self.stalled.insert(slot, now().saturating_add(self.frame_timeout));
        } else {
            self.stalled.remove(slot);
        }
    }

    pub(super) fn on_activity(&mut self, slot: usize, now: Nanos) {
        self.idle.move_to_back(slot, now.saturating_add(self.max_idle.unwrap_or(Nanos::MAX)));
    }

    pub(super) fn on_frame_finished(&mut self, slot: usize) {
        self.partial.remove(slot);
        self.stalled.remove(slot);
    }

    pub(super) fn remove(&mut self, slot: usize) {
        self.active.remove(slot);
        self.starved.remove(slot);
        self.idle.remove(slot);
        self.partial.remove(slot);
        self.stalled.remove(slot);
    }

    pub(super) fn oldest_partial_frame(&self) -> Option<usize> {
        self.partial.front().map(|(slot, _)| slot)
    }

    #[cold]
    pub(super) fn shuffle_active(&mut self, rng: &mut Rng) {
        let mut slots = Vec::from_iter(std::iter::from_fn(|| self.active.pop_front()));
        rng.shuffle(&mut slots);
        slots.into_iter().for_each(|slot| self.active.insert(slot, ()));
    }

    pub(super) fn next_expiry(&self) -> Option<Nanos> {
        match (self.max_idle.and(self.idle.front()), self.stalled.front()) {
            (Some((_, idle)), Some((_, stalled))) => Some(idle.min(stalled)),
            (idle, stalled) => idle.or(stalled).map(|(_, at)| at),
        }
    }

    /// A channel that has expired by `now`, and why. One that is due a turn gets that first.
    pub(super) fn expired(&self, now: Nanos) -> Option<(usize, DisconnectCause)> {
        let overdue = |list: &SlotList<Nanos>| {
            list.front().filter(|&(slot, at)| at <= now && !self.active.contains(slot)).map(|(slot, _)| slot)
        };
        match overdue(&self.stalled) {
            Some(slot) => {
                Some((slot, DisconnectCause::FrameTimeout(Duration::from_nanos(self.frame_timeout))))
            }
            None => Some((overdue(&self.idle)?, DisconnectCause::Idle(Duration::from_nanos(self.max_idle?)))),
        }
    }
}

//! [`WorkBudget`]: how long one poll may work.

use std::time::Duration;

use super::stopwatch::{Nanos, to_nanos};

const DEFAULT: Nanos = 1_000_000;
/// After a poll that used up the default budget, the next may take the time between them divided by this.
const CATCH_UP_DIVISOR: Nanos = 10;
/// Under a budget that the caller has set, a turn moves a byte for each this many nanoseconds that are left.
/// With TLS that takes about half of them.
const NANOS_PER_BYTE: Nanos = 4;
const MIN_TURN_BYTES: Nanos = 16 << 10;
const MAX_TURN_BYTES: Nanos = 256 << 10;

/// Every kind of work takes one step in a poll whatever is left of the budget, so that none starves another.
pub(super) struct WorkBudget {
    /// What the caller has set.
    fixed: Option<Nanos>,
    ends_at: Nanos,
    /// When the step that is under way began.
    step_began: Nanos,
    /// When this poll last had work that it had no time for.
    ran_out_at: Option<Nanos>,
}

impl WorkBudget {
    pub(super) fn new(fixed: Option<Duration>) -> Self {
        Self { fixed: fixed.map(to_nanos), ends_at: 0, step_began: 0, ran_out_at: None }
    }

    /// How much one channel may read, and write, before the others have their turn.
    pub(super) fn bytes_per_turn(&self, now: Nanos) -> usize {
        let left = self.ends_at.saturating_sub(now);
        let bytes = if self.fixed.is_some() { left / NANOS_PER_BYTE } else { MAX_TURN_BYTES };
        bytes.clamp(MIN_TURN_BYTES, MAX_TURN_BYTES) as usize
    }

    pub(super) fn begin(&mut self, now: Nanos) {
        // With one millisecond for each poll, a program that polls once a second would see its records time out.
        let catch_up = self.ran_out_at.take().map_or(0, |at| now.saturating_sub(at) / CATCH_UP_DIVISOR);
        self.step_began = now;
        self.ends_at = now.saturating_add(self.fixed.unwrap_or(DEFAULT.max(catch_up)));
    }

    pub(super) fn on_wait(&mut self, waited: Nanos) {
        self.ends_at = self.ends_at.saturating_add(waited);
        self.step_began += waited;
    }

    /// Whether there is time for another step, if that takes as long as the last did. After one `false` there is none in this poll.
    pub(super) fn allows_step(&mut self, now: Nanos) -> bool {
        let last_step = now.saturating_sub(std::mem::replace(&mut self.step_began, now));
        let has_time = self.ran_out_at.is_none() && now + last_step < self.ends_at;
        if !has_time {
            self.ran_out_at = Some(now);
        }
        has_time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = 1_000_000;

    #[test]
    fn a_wait_costs_nothing_and_a_step_begins_only_if_it_would_fit() {
        let mut budget = WorkBudget::new(Some(Duration::from_millis(10)));
        budget.begin(0);
        budget.on_wait(50 * MS);
        assert_eq!([53, 56, 59, 59].map(|now| budget.allows_step(now * MS)), [true, true, false, false]);
    }

    #[test]
    fn only_the_default_grows_for_a_slow_loop_that_has_fallen_behind() {
        for (fixed, catches_up) in [(None, true), (Some(Duration::from_millis(1)), false)] {
            let mut budget = WorkBudget::new(fixed);
            budget.begin(1000 * MS);
            assert!(!budget.allows_step(1001 * MS));
            budget.begin(2001 * MS);
            assert_eq!(budget.allows_step(2050 * MS), catches_up);
        }
    }
}

//! How many records a handler can be given at once, going by how long the last ones took.

use std::time::Duration;

/// A handler that is down to one record at a time is tried with two once in this many rounds.
const ROUNDS_BETWEEN_PROBES: u32 = 32;
/// A round that takes this many times as long as it should says little about the next.
const OVERRUN: u32 = 4;

/// How long one round of the handler's work may take.
#[derive(Clone, Copy)]
pub(super) struct Deadlines {
    /// What rounds are sized for.
    pub(super) target: Duration,
    /// What must never be reached, since a session or a lock would end.
    pub(super) limit: Duration,
}

/// Starts at one record, at most doubles with each round, and shrinks at once.
pub(super) struct Pace {
    allowance: usize,
    capacity: usize,
    /// The part of a round's time that smaller rounds would not save, as far as is known.
    overhead: Duration,
    rounds_until_probe: u32,
}

impl Pace {
    pub(super) fn starting_at(records: usize) -> Self {
        Self { allowance: records, capacity: records, overhead: Duration::ZERO, rounds_until_probe: 0 }
    }

    /// How many records the next round may have.
    pub(super) fn allowance(&self) -> usize {
        self.allowance
    }

    /// How many would fit in a round at the last one's speed. The allowance takes some rounds to get there.
    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Takes account of a round, and says whether it took far longer than it should.
    pub(super) fn learn(
        &mut self,
        records: usize,
        elapsed: Duration,
        may_grow: bool,
        deadlines: Deadlines,
    ) -> bool {
        // A bulk write takes as long for one record as for hundreds. Starving it would gain no time.
        self.overhead = if records == 1 { elapsed } else { self.overhead.min(elapsed) };
        let allowed = (self.overhead * 3 / 2).min(deadlines.limit / 2).max(deadlines.target);

        let capacity = (records as u128 * allowed.as_nanos()).checked_div(elapsed.as_nanos());
        self.capacity = capacity.and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX);
        let growth = if may_grow { records } else { 0 };
        // The average of such a round may hide a few records that were slower still.
        let is_overrun = elapsed > allowed.saturating_mul(OVERRUN);
        self.allowance =
            if is_overrun { 1 } else { self.allowance.saturating_add(growth).min(self.capacity).max(1) };

        if records > 1 && elapsed <= allowed {
            self.rounds_until_probe = 0;
        } else if records == 1 && self.allowance == 1 {
            self.probe(elapsed, deadlines);
        }
        is_overrun
    }

    /// Only a round of two can show whether the time goes on each record or on each round.
    fn probe(&mut self, elapsed: Duration, deadlines: Deadlines) {
        if self.rounds_until_probe > 0 {
            self.rounds_until_probe -= 1;
        } else if elapsed <= deadlines.limit / 3 {
            self.allowance = 2;
            self.rounds_until_probe = ROUNDS_BETWEEN_PROBES;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const DEADLINES: Deadlines = Deadlines { target: SECOND, limit: Duration::from_secs(45) };

    fn rounds(pace: &mut Pace, count: usize, time_of: impl Fn(u32) -> Duration) -> Vec<usize> {
        let round = |_| {
            let records = pace.allowance().min(500);
            pace.learn(records, time_of(records as u32), true, DEADLINES);
            records
        };
        (0..count).map(round).collect()
    }

    #[test]
    fn it_doubles_up_to_what_fits_the_target() {
        assert_eq!(
            rounds(&mut Pace::starting_at(1), 6, |records| SECOND / 10 * records),
            [1, 2, 4, 8, 10, 10]
        );
        assert_eq!(rounds(&mut Pace::starting_at(1), 10, |_| Duration::ZERO)[9], 500);
    }

    #[test]
    fn a_very_slow_handler_gets_one_record_and_is_seldom_tried_with_two() {
        let sizes = rounds(&mut Pace::starting_at(1), 60, |records| 10 * SECOND * records);
        assert_eq!(sizes.iter().sum::<usize>(), 62);
        assert_eq!(rounds(&mut Pace::starting_at(1), 60, |records| 16 * SECOND * records), [1; 60]);
    }

    #[test]
    fn a_handler_whose_time_does_not_depend_on_the_count_gets_full_events() {
        for seconds in [2, 5, 14] {
            assert_eq!(rounds(&mut Pace::starting_at(1), 20, |_| seconds * SECOND)[19], 500);
        }
    }

    #[test]
    fn after_an_overrun_it_starts_small_again() {
        assert_eq!(rounds(&mut Pace::starting_at(500), 3, |records| SECOND / 10 * records), [500, 1, 2]);
    }
}

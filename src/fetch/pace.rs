//! How many records a handler can be given at once, going by how long the last ones took.

use std::time::Duration;

/// A handler that is down to one record at a time is tried with two ever more seldom, and at last once in this many rounds.
const MOST_ROUNDS_BETWEEN_PROBES: u32 = 32;
/// A round that takes this many times as long as it should says little about the next.
const OVERRUN: u32 = 4;

/// How long one round of the handler's work may take.
#[derive(Clone, Copy)]
pub(crate) struct Deadlines {
    /// What rounds are sized for.
    pub(crate) target: Duration,
    /// What must never be reached, since a session or a lock would end.
    pub(crate) limit: Duration,
}

/// Starts at one record, at most doubles with each round, and shrinks at once.
pub(crate) struct Pace {
    allowance: usize,
    capacity: usize,
    /// The part of a round's time that smaller rounds would not save, as far as is known.
    overhead: Duration,
    /// How long the last rounds took, oldest first.
    recent: [Duration; 5],
    rounds_until_probe: u32,
    rounds_between_probes: u32,
}

impl Pace {
    pub(crate) fn starting_at(records: usize) -> Self {
        Self {
            allowance: records,
            capacity: records,
            overhead: Duration::ZERO,
            recent: [Duration::ZERO; 5],
            rounds_until_probe: 0,
            rounds_between_probes: 0,
        }
    }

    /// How many records the next round may have.
    pub(crate) fn allowance(&self) -> usize {
        self.allowance
    }

    /// How many would fit in a round at the last one's speed. The allowance takes some rounds to get there.
    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Takes account of a round, and says whether it took far longer than it should.
    pub(crate) fn learn(
        &mut self,
        records: usize,
        elapsed: Duration,
        may_grow: bool,
        deadlines: Deadlines,
    ) -> bool {
        self.estimate_overhead(records, elapsed);
        let longest = deadlines.limit / 2;
        // A bulk write takes as long for one record as for hundreds. Starving it would gain no time.
        let for_overhead = (self.overhead * 7 / 4).min(longest);
        let allowed = for_overhead.max(deadlines.target);

        self.capacity = records_within(allowed, records, elapsed);
        if records > 1 && elapsed <= for_overhead {
            // Most of the time was overhead. The growth is still limited, in case it was not.
            let doubled = records.saturating_mul(2).min(records_within(longest, records, elapsed));
            self.capacity = self.capacity.max(doubled);
            self.rounds_until_probe = 0;
        }
        let growth = if may_grow { records } else { 0 };
        // The average of such a round may hide a few records that were slower still.
        let is_overrun = elapsed > allowed.saturating_mul(OVERRUN);
        self.allowance =
            if is_overrun { 1 } else { self.allowance.saturating_add(growth).min(self.capacity).max(1) };

        if records == 1 && self.allowance == 1 {
            self.probe(elapsed, deadlines);
        }
        is_overrun
    }

    /// A round of one record shows it. After that it only falls, and by the median, so that one quick round cannot lower it.
    fn estimate_overhead(&mut self, records: usize, elapsed: Duration) {
        if records == 1 {
            self.overhead = elapsed;
            self.recent.fill(elapsed);
            return;
        }
        self.recent.rotate_left(1);
        self.recent[4] = elapsed;
        let mut sorted = self.recent;
        sorted.sort_unstable();
        self.overhead = self.overhead.min(sorted[2]);
    }

    /// Only a round of two can show whether the time goes on each record or on each round.
    fn probe(&mut self, elapsed: Duration, deadlines: Deadlines) {
        if self.rounds_until_probe > 0 {
            self.rounds_until_probe -= 1;
        } else if elapsed <= deadlines.limit / 3 {
            self.allowance = 2;
            self.rounds_between_probes =
                (4 * self.rounds_between_probes).clamp(2, MOST_ROUNDS_BETWEEN_PROBES);
            self.rounds_until_probe = self.rounds_between_probes;
        }
    }
}

/// How many records `time` is enough for, if `records` took `elapsed`.
fn records_within(time: Duration, records: usize, elapsed: Duration) -> usize {
    let count = (records as u128 * time.as_nanos()).checked_div(elapsed.as_nanos());
    count.and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX)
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
        assert_eq!(sizes.iter().sum::<usize>(), 64);
        assert_eq!(rounds(&mut Pace::starting_at(1), 60, |records| 16 * SECOND * records), [1; 60]);
    }

    #[test]
    fn a_handler_whose_time_does_not_depend_on_the_count_gets_full_events() {
        for seconds in [2, 5, 14] {
            assert_eq!(rounds(&mut Pace::starting_at(1), 20, |_| seconds * SECOND)[19], 500);
        }
    }

    #[test]
    fn so_does_one_whose_time_varies_from_round_to_round() {
        let cycles: [&[u32]; 3] = [
            &[2000, 2010],
            &[1000, 2900, 1400, 2200, 3000, 1100, 1900],
            &[2000, 2001, 2002, 2003, 2004, 2005, 2006, 2007, 2008, 5],
        ];
        for millis in cycles {
            let round = std::cell::Cell::new(0);
            let time_of = |_| SECOND / 1000 * millis[round.replace(round.get() + 1) % millis.len()];
            let sizes = rounds(&mut Pace::starting_at(1), 60, time_of);
            assert!(sizes[30..].iter().all(|&size| size >= 250), "{sizes:?}");
        }
    }

    #[test]
    fn a_slow_first_record_is_not_taken_for_overhead() {
        let mut pace = Pace::starting_at(1);
        rounds(&mut pace, 1, |_| 12 * SECOND);
        assert!(rounds(&mut pace, 20, |records| SECOND / 10 * records).iter().all(|&size| size < 30));
    }

    #[test]
    fn after_an_overrun_it_starts_small_again() {
        assert_eq!(rounds(&mut Pace::starting_at(500), 3, |records| SECOND / 10 * records), [500, 1, 2]);
    }
}

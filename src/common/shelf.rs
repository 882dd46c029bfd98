use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

/// A buffer that has gone unused for this long was for a burst that is over.
const SHELF_LIFE: Duration = Duration::from_secs(10);

/// Buffers that wait to be used again, in classes of size that the owner numbers.
#[derive(Default)]
pub(crate) struct Shelf {
    /// Each buffer with the last sweep before it came, oldest first.
    classes: Vec<VecDeque<(Vec<u8>, Option<Instant>)>>,
    bytes: usize,
    swept_at: Option<Instant>,
}

impl Shelf {
    /// How often an owner that is polled should sweep. None wakes up for it.
    pub(crate) const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn put(&mut self, class: usize, buffer: Vec<u8>) {
        if self.classes.len() <= class {
            self.classes.resize_with(class + 1, VecDeque::new);
        }
        self.bytes += buffer.capacity();
        self.classes[class].push_back((buffer, self.swept_at));
    }

    /// The newest buffer of the first class that has any, so that those beyond the need grow old.
    pub(crate) fn take(&mut self, classes: Range<usize>) -> Option<Vec<u8>> {
        let mut wanted = self.classes.iter_mut().skip(classes.start).take(classes.len());
        let (buffer, _) = wanted.find_map(VecDeque::pop_back)?;
        self.bytes -= buffer.capacity();
        Some(buffer)
    }

    /// Frees buffers, from the highest class down, until at most `bytes` are left.
    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes
            && let Some((buffer, _)) = self.classes.iter_mut().rev().find_map(VecDeque::pop_front)
        {
            self.bytes -= buffer.capacity();
        }
    }

    /// Frees the buffers that have outlived their use.
    #[cold]
    pub(crate) fn sweep(&mut self, now: Instant) {
        self.swept_at = Some(now);
        for class in &mut self.classes {
            let old = class.partition_point(|(_, since)| since.is_none_or(|since| now - since >= SHELF_LIFE));
            self.bytes -= class.drain(..old).map(|(buffer, _)| buffer.capacity()).sum::<usize>();
            if old > 0 {
                class.shrink_to_fit();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buffers_of_a_burst_are_freed_while_one_in_use_stays() {
        let (mut shelf, start) = (Shelf::default(), Instant::now());
        shelf.sweep(start);
        for (class, size) in [(0, 10), (0, 10), (3, 80)] {
            shelf.put(class, Vec::with_capacity(size));
        }
        let held = Vec::from_iter((1..=12).map(|second| {
            shelf.sweep(start + Duration::from_secs(second));
            let buffer = shelf.take(0..1).unwrap();
            shelf.put(0, buffer);
            shelf.bytes()
        }));
        assert_eq!(held, [[100; 9].as_slice(), &[10; 3]].concat());
    }
}

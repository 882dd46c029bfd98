use std::net::IpAddr;

/// More than any real name has.
const MAX_ADDRESSES: usize = 64;

/// Which of a host's addresses to try next.
///
/// Java keeps only the first address's family, and lists IPv4 first. The system's order often starts with
/// `::1` for a broker that listens on IPv4 alone, so we keep both families.
#[derive(Default)]
pub(crate) struct Addresses {
    resolved: Vec<IpAddr>,
    index: usize,
    last_lost: Option<IpAddr>,
}

impl Addresses {
    /// `None` means that the name is to be resolved.
    pub(crate) fn current(&self) -> Option<IpAddr> {
        self.resolved.get(self.index).copied()
    }

    pub(crate) fn on_resolved(&mut self, mut addresses: Vec<IpAddr>) {
        addresses.truncate(MAX_ADDRESSES);
        // The address that was just lost may be a broker that is restarting, so it goes last.
        if let Some(lost) = self.last_lost.take()
            && addresses.first() == Some(&lost)
        {
            addresses.rotate_left(1);
        }
        self.resolved = addresses;
        self.index = 0;
    }

    /// Moves on to the next address, unless this one is the last.
    pub(crate) fn advance_within_list(&mut self) -> bool {
        let has_next = self.index + 1 < self.resolved.len();
        self.index += usize::from(has_next);
        has_next
    }

    pub(super) fn on_failed_attempt(&mut self) {
        self.index = (self.index + 1).min(self.resolved.len());
    }

    pub(super) fn on_lost_connection(&mut self) {
        self.last_lost = self.current();
        self.resolved.clear();
    }
}

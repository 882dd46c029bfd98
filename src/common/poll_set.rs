use std::io;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use super::{Pollable, checked_poll_fd, wait_limit};

const EVENTS_PER_WAIT: usize = 1024;

/// Lets one thread wait for several [`Pollable`]s.
///
/// [`add`](Self::add) each of them once, then pass them all to each [`poll`](Self::poll).
/// A member leaves the set by being dropped.
///
#[cfg_attr(feature = "testkit", doc = "```")]
#[cfg_attr(not(feature = "testkit"), doc = "```ignore")]
/// # let (_cluster, servers) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/example_cluster.rs"));
/// use kloop::common::PollSet;
/// use kloop::producer::{Producer, ProducerConfig, Record};
///
/// let mut orders = Producer::new(ProducerConfig::new(&servers))?;
/// let mut audit = Producer::new(ProducerConfig::new(&servers))?;
/// let mut set = PollSet::new()?;
/// set.add(&orders)?;
/// set.add(&audit)?;
/// orders.send(Record::new("orders").value("paid"))?;
/// audit.send(Record::new("audit").value("paid"))?;
/// while orders.pending_records() + audit.pending_records() > 0 {
///     set.poll(&mut [&mut orders, &mut audit], None)?;
/// }
/// assert!(matches!(audit.next_event(), Some(kloop::producer::Event::Delivered(_))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct PollSet {
    poll: Poll,
    events: Events,
    /// By the number of each member's descriptor, which is also its token.
    watches: Vec<Option<Watch>>,
    /// The deadlines of the members of the current poll.
    deadlines: Vec<Option<Instant>>,
}

#[derive(Clone, Copy, Debug)]
struct Watch {
    /// A member that was dropped leaves its descriptor's number to some other value.
    selector_number: u64,
    /// The kernel says so only once, so this is kept until the member has been polled.
    has_news: bool,
}

impl PollSet {
    /// An empty set.
    ///
    /// # Errors
    /// If the system refuses a poller, most likely for want of descriptors.
    pub fn new() -> io::Result<Self> {
        let events = Events::with_capacity(EVENTS_PER_WAIT);
        Ok(Self { poll: Poll::new()?, events, watches: Vec::new(), deadlines: Vec::new() })
    }

    /// Makes `member`'s sockets and its waker end this set's waits.
    ///
    /// # Errors
    /// If it has been added already, or its host has no descriptor.
    pub fn add(&mut self, member: &dyn Pollable) -> io::Result<()> {
        let fd = checked_poll_fd(member)?.as_raw_fd();
        let index = fd as usize;
        match self.poll.registry().register(&mut SourceFd(&fd), Token(index), Interest::READABLE) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(io::Error::new(error.kind(), "this member is in the PollSet already"));
            }
            other => other?,
        }
        if self.watches.len() <= index {
            self.watches.resize(index + 1, None);
        }
        self.watches[index] = Some(Watch { selector_number: member.selector_number(), has_news: false });
        Ok(())
    }

    /// Waits up to `timeout` until any member has work, then polls those that have, without waiting.
    ///
    /// # Errors
    /// If the wait fails, or a member's `poll` does.
    pub fn poll(&mut self, members: &mut [&mut dyn Pollable], timeout: Option<Duration>) -> io::Result<()> {
        let mut timeout = timeout;
        self.deadlines.clear();
        for member in members.iter() {
            self.deadlines.push(member.next_deadline());
            if self.watch_of(&**member).is_some_and(|watch| watch.has_news) {
                timeout = Some(Duration::ZERO);
            }
        }
        let deadline = self.deadlines.iter().flatten().min().copied();
        self.wait(wait_limit(timeout, deadline, Instant::now()))?;

        let now = Instant::now();
        for (place, member) in members.iter_mut().enumerate() {
            let is_due = self.deadlines[place].is_some_and(|at| at <= now);
            // Nothing would tell us of the news of one that was not added, so it is polled each time.
            let has_news = self.watch_of(&**member).is_none_or(|watch| std::mem::take(&mut watch.has_news));
            if is_due || has_news {
                member.poll(Some(Duration::ZERO))?;
            }
        }
        Ok(())
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            other => other?,
        }
        for event in &self.events {
            if let Some(watch) = &mut self.watches[event.token().0] {
                watch.has_news = true;
            }
        }
        Ok(())
    }

    fn watch_of(&mut self, member: &dyn Pollable) -> Option<&mut Watch> {
        let index = member.has_poll_fd().then(|| member.poll_fd().as_raw_fd() as usize)?;
        self.watches
            .get_mut(index)?
            .as_mut()
            .filter(|watch| watch.selector_number == member.selector_number())
    }
}

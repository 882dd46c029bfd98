//! TCP, as far as a selector can tell.
//!
//! Readiness is as stingy as mio allows: a direction is reported once, and again only after it has returned
//! `WouldBlock`. So code that relies on a kernel's generosity hangs here.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, ErrorKind, IoSlice};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::common::Waker;
use crate::io::Event;

/// Small, so that tests reach a list of events that comes back full.
const EVENTS_PER_WAIT: usize = 8;
/// Where the search for a free port begins.
const FIRST_FREE_PORT: u16 = 49_152;

/// How unkind the network is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conditions {
    /// Each packet takes a random time up to this.
    pub(crate) max_delay: Duration,
    /// Each read and write moves a random number of bytes up to this. `None` moves all that it can.
    pub(crate) max_chunk: Option<usize>,
    /// How many unread bytes one direction holds.
    pub(crate) window: usize,
}

impl Conditions {
    pub(crate) const PERFECT: Self = Self { max_delay: Duration::ZERO, max_chunk: None, window: 1 << 20 };
}

pub(super) struct Wires {
    pub(super) started: Instant,
    pub(super) now: Instant,
    pub(super) rng: Rng,
    /// Grows whenever something happens that another party may have to answer.
    pub(super) activity: u64,
    /// A hash of every packet so far: its time, its connection and its size.
    pub(super) digest: u64,
    pub(super) socket_calls: u64,
    #[cfg(test)]
    pub(super) attempts: Vec<(Instant, SocketAddr)>,
    pub(super) rearms_both: bool,
    conditions: Conditions,
    /// The two ends of a connection are neighbours: `index` and `index ^ 1`.
    ends: Vec<End>,
    ports: BTreeMap<SocketAddr, Port>,
    in_transit: BTreeMap<(Instant, u64), (usize, Packet)>,
    hosts: Vec<HostQueue>,
    /// Addresses whose packets, in both directions, are held up until a time.
    pub(super) partitions: BTreeMap<SocketAddr, Instant>,
    /// Addresses whose next frame is replaced by random bytes.
    pub(super) garbled: BTreeSet<SocketAddr>,
}

enum Port {
    Listening(Backlog),
    #[cfg(test)]
    DroppingPackets,
}

#[derive(Default)]
struct Backlog {
    ends: VecDeque<usize>,
    host: Option<usize>,
    /// The host has been told, and has not yet met `WouldBlock`.
    is_reported: bool,
    /// What the next calls of `accept` fail with.
    errors: VecDeque<io::Error>,
}

enum Packet {
    Connect,
    Accepted,
    Data(Vec<u8>),
    Finish,
    Reset,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Connecting,
    Open,
    Failed(ErrorKind),
    Closed,
}

struct End {
    address: SocketAddr,
    status: Status,
    inbox: VecDeque<u8>,
    /// Bytes in the inbox or on their way to it.
    unread: usize,
    peer_finished: bool,
    last_arrival: Instant,
    /// The host and slot to tell.
    registration: Option<(usize, usize)>,
    awaits_readable: bool,
    awaits_writable: bool,
}

struct HostQueue {
    waker: Waker,
    events: VecDeque<Event>,
    /// An event has come since an outer loop last looked.
    has_edge: bool,
}

impl Wires {
    pub(super) fn new(seed: u64, conditions: Conditions) -> Self {
        let now = Instant::now();
        Self {
            started: now,
            now,
            rng: Rng::with_seed(seed),
            activity: 0,
            socket_calls: 0,
            digest: 0,
            #[cfg(test)]
            attempts: Vec::new(),
            rearms_both: false,
            conditions,
            ends: Vec::new(),
            ports: BTreeMap::new(),
            in_transit: BTreeMap::new(),
            hosts: Vec::new(),
            partitions: BTreeMap::new(),
            garbled: BTreeSet::new(),
        }
    }

    pub(super) fn host_count(&self) -> usize {
        self.hosts.len()
    }

    pub(super) fn add_host(&mut self, waker: Waker) {
        self.hosts.push(HostQueue { waker, events: VecDeque::new(), has_edge: false });
    }

    pub(super) fn raise(&mut self, host: usize, event: Event) {
        self.hosts[host].events.push_back(event);
        self.hosts[host].has_edge = true;
        self.activity += 1;
    }

    pub(super) fn has_events(&self, host: usize) -> bool {
        !self.hosts[host].events.is_empty()
    }

    pub(super) fn has_host_of(&self, waker: &Waker) -> bool {
        self.hosts.iter().any(|host| host.waker.wakes_same(waker))
    }

    pub(super) fn take_edge(&mut self, waker: &Waker) -> bool {
        let host = self.hosts.iter_mut().find(|host| host.waker.wakes_same(waker));
        host.is_some_and(|host| std::mem::take(&mut host.has_edge) && !host.events.is_empty())
    }

    /// Says whether the list came back full.
    pub(super) fn take_events(&mut self, host: usize, events: &mut Vec<Event>) -> bool {
        self.deliver_due();
        let queue = &mut self.hosts[host].events;
        events.extend(queue.drain(..queue.len().min(EVENTS_PER_WAIT)));
        events.len() == EVENTS_PER_WAIT
    }

    #[cfg(test)]
    pub(super) fn listen(&mut self, address: SocketAddr) {
        self.ports.insert(address, Port::Listening(Backlog::default()));
    }

    pub(super) fn stop_listening(&mut self, address: SocketAddr) {
        self.ports.remove(&address);
    }

    #[cfg(test)]
    pub(super) fn drop_packets_to(&mut self, address: SocketAddr) {
        self.ports.insert(address, Port::DroppingPackets);
    }

    fn backlog(&mut self, address: SocketAddr) -> Option<&mut Backlog> {
        match self.ports.get_mut(&address)? {
            Port::Listening(backlog) => Some(backlog),
            #[cfg(test)]
            Port::DroppingPackets => None,
        }
    }

    /// Listens for `host`, and returns the address that clients must use.
    pub(super) fn bind(&mut self, mut address: SocketAddr, host: usize) -> io::Result<SocketAddr> {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let ports =
            if address.port() == 0 { FIRST_FREE_PORT..=u16::MAX } else { address.port()..=address.port() };
        let mut candidates = ports.map(|port| SocketAddr::new(address.ip(), port));
        let free =
            candidates.find(|&candidate| self.backlog(candidate).is_none()).ok_or(ErrorKind::AddrInUse)?;
        self.ports.insert(free, Port::Listening(Backlog { host: Some(host), ..Backlog::default() }));
        Ok(free)
    }

    fn report_backlog(&mut self, address: SocketAddr) {
        if let Some(backlog) =
            self.backlog(address).filter(|backlog| !backlog.is_reported && !backlog.ends.is_empty())
            && let Some(host) = backlog.host
        {
            backlog.is_reported = true;
            self.raise(host, Event::Acceptable);
        }
    }

    #[cfg(test)]
    pub(super) fn fail_accept(&mut self, address: SocketAddr, error: io::Error) {
        self.backlog(address).expect("something listens there").errors.push_back(error);
    }

    pub(super) fn accept(&mut self, address: SocketAddr) -> io::Result<usize> {
        let backlog = self.backlog(address).ok_or(ErrorKind::WouldBlock)?;
        if let Some(error) = backlog.errors.pop_front() {
            return Err(error);
        }
        backlog.is_reported = !backlog.ends.is_empty();
        Ok(backlog.ends.pop_front().ok_or(ErrorKind::WouldBlock)?)
    }

    /// Gives the caller's end. As on a real system, a connection to the broadcast address fails at once.
    pub(super) fn connect(&mut self, from: Ipv4Addr, address: SocketAddr) -> io::Result<usize> {
        self.socket_calls += 1;
        #[cfg(test)]
        self.attempts.push((self.now, address));
        if address.ip() == Ipv4Addr::BROADCAST {
            return Err(ErrorKind::NetworkUnreachable.into());
        }
        let end = self.ends.len();
        for address in [SocketAddr::from((from, (end / 2) as u16)), address] {
            self.ends.push(End {
                address,
                status: Status::Connecting,
                inbox: VecDeque::new(),
                unread: 0,
                peer_finished: false,
                last_arrival: self.now,
                registration: None,
                awaits_readable: true,
                awaits_writable: true,
            });
        }
        self.transmit(end ^ 1, Packet::Connect);
        Ok(end)
    }

    pub(super) fn register(&mut self, end: usize, host: usize, slot: usize) {
        self.socket_calls += 1;
        self.ends[end].registration = Some((host, slot));
        self.report_readiness(end);
    }

    pub(super) fn peer_addr(&self, end: usize) -> SocketAddr {
        self.ends[end ^ 1].address
    }

    pub(super) fn finish_connect(&mut self, end: usize) -> io::Result<bool> {
        self.socket_calls += 1;
        match self.ends[end].status {
            Status::Failed(kind) => Err(kind.into()),
            status => Ok(status == Status::Open),
        }
    }

    pub(super) fn read(&mut self, index: usize, buffer: &mut [u8]) -> io::Result<usize> {
        let limit = self.chunk().min(buffer.len());
        let end = &mut self.ends[index];
        match end.status {
            _ if !end.inbox.is_empty() => {}
            Status::Failed(kind) => return Err(kind.into()),
            _ if end.peer_finished => return Ok(0),
            _ => {
                end.awaits_readable = true;
                return Err(self.would_block(index));
            }
        }
        let count = limit.min(end.inbox.len());
        io::Read::read_exact(&mut end.inbox, &mut buffer[..count])?;
        end.unread -= count;
        self.report_readiness(index ^ 1);
        Ok(count)
    }

    pub(super) fn write(&mut self, end: usize, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let limit = self.chunk().min(self.room(end));
        if let Status::Failed(_) = self.ends[end].status {
            return Err(ErrorKind::BrokenPipe.into());
        } else if limit == 0 {
            self.ends[end].awaits_writable = true;
            return Err(self.would_block(end));
        }
        let mut data = Vec::new();
        for part in parts {
            data.extend_from_slice(&part[..part.len().min(limit - data.len())]);
        }
        // Only from a frame's header on. Damage that spares the header may decode as a lie that no client could see.
        let offered: usize = parts.iter().map(|part| part.len()).sum();
        let starts_frame =
            data.first_chunk().is_some_and(|&length| u32::from_be_bytes(length) as usize + 4 == offered);
        if starts_frame && data.len() >= 8 && self.garbled.remove(&self.ends[end].address) {
            let from = self.rng.usize(..5);
            self.rng.fill(&mut data[from..]);
        }
        let count = data.len();
        self.ends[end ^ 1].unread += count;
        self.transmit(end ^ 1, Packet::Data(data));
        Ok(count)
    }

    fn would_block(&mut self, end: usize) -> io::Error {
        if self.rearms_both {
            self.ends[end].awaits_readable = true;
            self.ends[end].awaits_writable = true;
            self.report_readiness(end);
        }
        ErrorKind::WouldBlock.into()
    }

    pub(super) fn reset_connections_to(&mut self, address: SocketAddr) {
        for end in 0..self.ends.len() {
            if self.ends[end].address == address && self.ends[end].status == Status::Open {
                self.transmit(end, Packet::Reset);
                self.transmit(end ^ 1, Packet::Reset);
            }
        }
    }

    #[cfg(test)]
    pub(super) fn shut_down_writing(&mut self, end: usize) {
        self.transmit(end ^ 1, Packet::Finish);
    }

    /// As in TCP, closing with bytes unread resets the connection.
    pub(super) fn close(&mut self, end: usize) {
        self.socket_calls += 1;
        self.ends[end].status = Status::Closed;
        self.ends[end].registration = None;
        let unread = std::mem::take(&mut self.ends[end].inbox);
        self.transmit(end ^ 1, if unread.is_empty() { Packet::Finish } else { Packet::Reset });
    }

    pub(super) fn next_arrival(&self) -> Option<Instant> {
        self.in_transit.first_key_value().map(|(&(at, _), _)| at)
    }

    /// Gives the activity count afterwards.
    pub(super) fn deliver_due(&mut self) -> u64 {
        while let Some(entry) = self.in_transit.first_entry().filter(|entry| entry.key().0 <= self.now) {
            let (end, packet) = entry.remove();
            self.arrive(end, packet);
            self.report_readiness(end);
        }
        self.activity
    }

    fn arrive(&mut self, index: usize, packet: Packet) {
        let end = &mut self.ends[index];
        match (packet, end.status) {
            (Packet::Connect, _) => match self.ports.get_mut(&end.address) {
                Some(Port::Listening(backlog)) => {
                    end.status = Status::Open;
                    backlog.ends.push_back(index);
                    let address = end.address;
                    self.report_backlog(address);
                    self.transmit(index ^ 1, Packet::Accepted);
                }
                #[cfg(test)]
                Some(Port::DroppingPackets) => {}
                None => self.transmit(index ^ 1, Packet::Reset),
            },
            (Packet::Accepted, Status::Connecting) => end.status = Status::Open,
            (Packet::Data(data), Status::Open) => end.inbox.extend(data),
            (Packet::Data(_), Status::Closed) => self.transmit(index ^ 1, Packet::Reset),
            (Packet::Finish, _) => end.peer_finished = true,
            (Packet::Reset, Status::Connecting) => end.status = Status::Failed(ErrorKind::ConnectionRefused),
            (Packet::Reset, Status::Open) => end.status = Status::Failed(ErrorKind::ConnectionReset),
            _ => {}
        }
    }

    fn transmit(&mut self, to: usize, packet: Packet) {
        let healed =
            [to, to ^ 1].into_iter().filter_map(|end| self.partitions.get(&self.ends[end].address).copied());
        let arrival = healed.fold(self.now, Instant::max) + self.conditions.max_delay.mul_f64(self.rng.f64());
        let size = if let Packet::Data(data) = &packet { data.len() } else { 0 };
        for number in [(arrival - self.started).as_nanos() as u64, to as u64, size as u64] {
            self.digest = Rng::with_seed(self.digest ^ number).u64(..);
        }
        let end = &mut self.ends[to];
        end.last_arrival = end.last_arrival.max(arrival);
        self.activity += 1;
        self.in_transit.insert((end.last_arrival, self.activity), (to, packet));
    }

    fn report_readiness(&mut self, index: usize) {
        let has_room = self.room(index) > 0;
        let end = &mut self.ends[index];
        let Some((host, slot)) = end.registration else { return };
        let has_failed = matches!(end.status, Status::Failed(_));
        let readable = end.awaits_readable && (has_failed || end.peer_finished || !end.inbox.is_empty());
        let writable = end.awaits_writable && (has_failed || end.status == Status::Open && has_room);
        end.awaits_readable &= !readable;
        end.awaits_writable &= !writable;
        if readable {
            self.raise(host, Event::Readable(slot));
        }
        if writable {
            self.raise(host, Event::Writable(slot));
        }
    }

    fn room(&self, end: usize) -> usize {
        self.conditions.window - self.ends[end ^ 1].unread
    }

    /// Counts a read or a write, and draws how much it may move.
    fn chunk(&mut self) -> usize {
        self.socket_calls += 1;
        self.conditions.max_chunk.map_or(usize::MAX, |max| self.rng.usize(1..=max))
    }
}

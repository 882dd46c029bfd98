use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::rate::RateMeter;
use crate::common::{Waiters, Waker, lock};

/// How many connections may be open, and how fast they may come. By default there is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ConnectionLimits {
    open: Option<usize>,
    per_second: Option<u32>,
}

impl ConnectionLimits {
    /// No limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// At most this many at a time. Zero keeps everyone out.
    pub fn open(self, connections: usize) -> Self {
        Self { open: Some(connections), ..self }
    }

    /// At most this many new ones a second; at least 1. A second's worth may come at once.
    pub fn per_second(self, connections: u32) -> Self {
        Self { per_second: Some(connections.max(1)), ..self }
    }
}

/// The limits on a server's connections, and the count of them. Clones share both, and the limits can change
/// while the server runs.
///
/// At the total limit or a listener's, accepting stops. A connection over its address's limit is accepted and
/// closed, since it would otherwise block those behind it.
#[derive(Clone, Default)]
pub struct ConnectionQuotas(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    total_limits: ConnectionLimits,
    listener_limits: BTreeMap<String, ConnectionLimits>,
    address_limits: ConnectionLimits,
    overrides: BTreeMap<IpAddr, ConnectionLimits>,
    total: Usage,
    listeners: BTreeMap<Arc<str>, Usage>,
    addresses: BTreeMap<IpAddr, Usage>,
    /// The size at which `addresses` is next rid of those that have no trace left.
    prune_at: usize,
    acceptors: Waiters,
    processors: Waiters,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    open: usize,
    rate: RateMeter,
}

impl Usage {
    fn is_full(self, limits: ConnectionLimits) -> bool {
        limits.open.is_some_and(|limit| self.open >= limit)
    }

    fn add(&mut self, limits: ConnectionLimits, now: Instant) {
        self.open += 1;
        self.rate.record(limits.per_second, now);
    }
}

/// Why a listener may not accept now.
pub(super) enum Hold {
    /// Its waker is woken when a connection closes.
    UntilWoken,
    Until(Instant),
}

pub(super) enum Admission {
    Granted(QuotaSlot),
    Refused,
    RefusedAt(Instant),
}

impl ConnectionQuotas {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// For all listeners together. Java's `max.connections` and `max.connection.creation.rate`.
    /// If more are open already, the least recently used are closed.
    #[doc(alias("max.connections", "max.connection.creation.rate"))]
    pub fn limit_total(&self, limits: ConnectionLimits) -> &Self {
        self.change(|state| state.total_limits = limits)
    }

    /// For the listener with this name.
    pub fn limit_listener(&self, name: &str, limits: ConnectionLimits) -> &Self {
        self.change(|state| _ = state.listener_limits.insert(name.to_owned(), limits))
    }

    /// For each client address. Java's `max.connections.per.ip`.
    #[doc(alias = "max.connections.per.ip")]
    pub fn limit_each_address(&self, limits: ConnectionLimits) -> &Self {
        self.change(|state| state.address_limits = limits)
    }

    /// For one address, in place of the limits for each. Java's `max.connections.per.ip.overrides`.
    #[doc(alias = "max.connections.per.ip.overrides")]
    pub fn limit_address(&self, address: IpAddr, limits: ConnectionLimits) -> &Self {
        self.change(|state| _ = state.overrides.insert(address.to_canonical(), limits))
    }

    /// How many connections are open.
    pub fn open_connections(&self) -> usize {
        lock(&self.0).total.open
    }

    fn change(&self, change: impl FnOnce(&mut State)) -> &Self {
        let mut state = lock(&self.0);
        change(&mut state);
        state.acceptors.wake_all();
        state.processors.wake_all();
        self
    }

    pub(super) fn hold(
        &self,
        listener: &str,
        is_inter_broker: bool,
        now: Instant,
        waker: &Waker,
    ) -> Option<Hold> {
        let mut state = lock(&self.0);
        let own = (state.listeners.get(listener).copied().unwrap_or_default(), state.limits_of(listener));
        let total = (state.total, if is_inter_broker { ConnectionLimits::new() } else { state.total_limits });
        if [own, total].into_iter().any(|(usage, limits)| usage.is_full(limits)) {
            state.acceptors.add(waker);
            return Some(Hold::UntilWoken);
        }
        let delays = [own, total].map(|(usage, limits)| usage.rate.blocked_until(limits.per_second, now));
        delays.into_iter().flatten().max().map(Hold::Until)
    }

    pub(super) fn admit(
        &self,
        listener: &Arc<str>,
        is_inter_broker: bool,
        address: IpAddr,
        now: Instant,
    ) -> Admission {
        let mut state = lock(&self.0);
        let address = address.to_canonical();
        let limits = state.overrides.get(&address).copied().unwrap_or(state.address_limits);
        let usage = state.addresses.get(&address).copied().unwrap_or_default();
        if let Some(at) = usage.rate.blocked_until(limits.per_second, now) {
            return Admission::RefusedAt(at);
        } else if usage.is_full(limits) {
            return Admission::Refused;
        }
        if state.addresses.len() >= state.prune_at {
            state.addresses.retain(|_, usage| usage.open > 0 || !usage.rate.is_clear(now));
            state.prune_at = 2 * state.addresses.len() + 64;
        }
        state.addresses.entry(address).or_default().add(limits, now);
        let own_limits = state.limits_of(listener);
        let total_limits = state.total_limits;
        state.listeners.entry(Arc::clone(listener)).or_default().add(own_limits, now);
        if is_inter_broker {
            state.total.open += 1
        } else {
            state.total.add(total_limits, now)
        }
        if state.is_over_total() {
            state.processors.wake_all();
        }
        Admission::Granted(QuotaSlot { quotas: self.clone(), listener: Arc::clone(listener), address })
    }

    /// Whether more are open than the total limit allows. `waker` is woken when that may have become so.
    pub(super) fn is_over_total(&self, waker: &Waker) -> bool {
        let mut state = lock(&self.0);
        state.processors.add(waker);
        state.is_over_total()
    }
}

impl State {
    fn limits_of(&self, listener: &str) -> ConnectionLimits {
        self.listener_limits.get(listener).copied().unwrap_or_default()
    }

    fn is_over_total(&self) -> bool {
        self.total_limits.open.is_some_and(|limit| self.total.open > limit)
    }
}

impl fmt::Debug for ConnectionQuotas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectionQuotas").field("open", &self.open_connections()).finish_non_exhaustive()
    }
}

/// One connection's place in the counts. However the connection ends, dropping this gives it back once.
pub(super) struct QuotaSlot {
    quotas: ConnectionQuotas,
    listener: Arc<str>,
    address: IpAddr,
}

impl Drop for QuotaSlot {
    fn drop(&mut self) {
        let State { total, listeners, addresses, acceptors, .. } = &mut *lock(&self.quotas.0);
        for usage in [Some(total), listeners.get_mut(&self.listener), addresses.get_mut(&self.address)]
            .into_iter()
            .flatten()
        {
            usage.open -= 1;
        }
        acceptors.wake_all();
    }
}

//! Takes a batch's items to their brokers, and retries those that fail for a passing reason.
//!
//! Items are known here by their places in the batch, so this is compiled once for all calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::route::Lookup;
use super::{Context, Route};
use crate::admin::{AdminError, AdminErrorKind};
use crate::client::{ClientResponse, ConnectionError, Delivery, Node, RequestError, RequestId};
use crate::common::{NodeId, Retry};
use crate::protocol::ErrorCode;

/// How often a topic that the metadata lacks is looked for again. It may be new, and on its way.
const LOOKS_FOR_THE_UNKNOWN: u32 = 3;

/// The part of a batch that knows its types.
pub(super) trait Exchange {
    fn send(&mut self, items: &[usize], to: &Node, cx: &mut Context) -> RequestId;
    /// Keeps the value of each item that succeeded, and says how each ended.
    fn read(&mut self, items: &[usize], response: ClientResponse) -> Result<Vec<Outcome>, AdminErrorKind>;
}

pub(super) type Outcome = Result<(), AdminErrorKind>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Reads,
    Alters,
    /// So it is never sent twice.
    Unknown,
}

pub(super) struct Dispatcher {
    items: Vec<Item>,
    trips: Vec<Trip>,
    effect: Effect,
}

struct Item {
    route: Route,
    /// Its last failure, which stands once no trip has it.
    error: Option<AdminErrorKind>,
    delivery: Delivery,
    times_unknown: u32,
}

/// Some items that travel together, in order. It divides as their brokers or their fates turn out to differ.
struct Trip {
    items: Vec<usize>,
    retry: Retry,
    stage: Stage,
}

#[derive(Clone)]
enum Stage {
    BackingOff,
    /// It waits for a connection to any broker, to ask the way or for the request itself.
    Starting,
    LookingUp(RequestId),
    Connecting(Node),
    Sent(RequestId),
}

impl Dispatcher {
    /// An item with an error in place of a route has ended already.
    pub(super) fn new(
        routes: Vec<Result<Route, AdminErrorKind>>,
        effect: Effect,
        max_per_request: usize,
    ) -> Self {
        let mut by_lookup = BTreeMap::<Lookup, Vec<usize>>::new();
        let items = Vec::from_iter(routes.into_iter().enumerate().map(|(index, route)| {
            if let Ok(route) = &route {
                by_lookup.entry(route.lookup()).or_default().push(index);
            }
            let (route, error) = route.map_or_else(|error| (Route::Any, Some(error)), |route| (route, None));
            Item { route, error, delivery: Delivery::NotWritten, times_unknown: 0 }
        }));
        let parts = by_lookup.values().flat_map(|items| items.chunks(max_per_request));
        let trips = parts.map(|items| Trip {
            items: items.to_vec(),
            retry: Retry::default(),
            stage: Stage::Starting,
        });
        Self { items, trips: trips.collect(), effect }
    }

    /// Says whether every item has ended.
    pub(super) fn advance(&mut self, exchange: &mut dyn Exchange, cx: &mut Context) -> bool {
        let mut waiting = Vec::new();
        // Reversed, so that requests go out in the items' order.
        self.trips.reverse();
        while let Some(trip) = self.trips.pop() {
            waiting.extend(self.step(trip, exchange, cx));
        }
        self.trips = waiting;
        self.trips.is_empty()
    }

    pub(super) fn take_error(&mut self, index: usize) -> Option<AdminError> {
        let item = &mut self.items[index];
        Some(AdminError { kind: item.error.take()?, delivery: item.delivery })
    }

    /// Gives the trip back if it must wait. What it turns into goes on the list, for a step of its own.
    fn step(&mut self, trip: Trip, exchange: &mut dyn Exchange, cx: &mut Context) -> Option<Trip> {
        let lookup = self.items[trip.items[0]].route.lookup();
        let response = match trip.stage {
            Stage::LookingUp(id) | Stage::Sent(id) => cx.responses.remove(&id),
            _ => None,
        };
        match (trip.stage.clone(), response) {
            (Stage::LookingUp(_), Some(response)) => self.on_directions(trip, lookup, response, cx),
            (_, Some(response)) => self.on_response(trip, exchange, response, cx),
            _ if cx.stop.is_some() => self.stop(&trip, cx),
            (Stage::BackingOff, _) => match trip.retry.waits_until(cx.now) {
                None => self.trips.push(Trip { stage: Stage::Starting, ..trip }),
                Some(until) => {
                    cx.wake_at(until);
                    return Some(trip);
                }
            },
            (Stage::Starting, _) => match any_ready_node(cx) {
                Ok(Some(node)) if lookup != Lookup::None => {
                    let id = lookup.send(trip.items.iter().map(|&index| &self.items[index].route), &node, cx);
                    return Some(Trip { stage: Stage::LookingUp(id), ..trip });
                }
                Ok(Some(node)) => {
                    return Some(Trip { stage: Stage::Sent(exchange.send(&trip.items, &node, cx)), ..trip });
                }
                Ok(None) => return Some(trip),
                Err(refusal) => self.fail_all(trip, &AdminErrorKind::Connection(refusal), cx),
            },
            (Stage::Connecting(node), _) if cx.client.ready(&node) => {
                return Some(Trip { stage: Stage::Sent(exchange.send(&trip.items, &node, cx)), ..trip });
            }
            (Stage::Connecting(node), _) => match cx.client.connection_failed(&node).cloned() {
                Some(error) => self.fail_all(trip, &AdminErrorKind::Connection(error), cx),
                None => return Some(trip),
            },
            (Stage::LookingUp(_) | Stage::Sent(_), None) => return Some(trip),
        }
        None
    }

    fn on_directions(&mut self, trip: Trip, lookup: Lookup, response: ClientResponse, cx: &mut Context) {
        let directory = match lookup.read(response) {
            Ok(directory) => directory,
            Err(error) => return self.fail_all(trip, &error, cx),
        };
        let mut by_node = BTreeMap::<NodeId, (Node, Vec<usize>)>::new();
        let mut again = Vec::new();
        for index in trip.items {
            let item = &mut self.items[index];
            match directory.find(&item.route) {
                Ok(node) => by_node.entry(node.id()).or_insert((node, Vec::new())).1.push(index),
                Err(error) => {
                    let looks_again = match error.code() {
                        Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                            item.times_unknown += 1;
                            item.times_unknown <= LOOKS_FOR_THE_UNKNOWN
                        }
                        // The metadata leaves a broker out for as long as it is restarting.
                        Some(ErrorCode::BROKER_NOT_AVAILABLE) => true,
                        _ => item.retries(&error),
                    };
                    if looks_again {
                        again.push(index);
                    }
                    item.error = Some(error);
                }
            }
        }
        for (node, items) in by_node.into_values() {
            self.trips.push(Trip { items, retry: trip.retry, stage: Stage::Connecting(node) });
        }
        self.retry(again, trip.retry, cx);
    }

    fn on_response(
        &mut self,
        trip: Trip,
        exchange: &mut dyn Exchange,
        response: ClientResponse,
        cx: &mut Context,
    ) {
        let outcomes = match exchange.read(&trip.items, response) {
            Ok(outcomes) if outcomes.len() > 1 && outcomes.iter().all(may_be_for_the_whole) => {
                return self.halve(trip);
            }
            Ok(outcomes) => outcomes,
            Err(error) if trip.items.len() > 1 && may_be_one_items_fault(&error) => return self.halve(trip),
            Err(error) => vec![Err(error); trip.items.len()],
        };
        let mut again = Vec::new();
        for (&index, outcome) in trip.items.iter().zip(outcomes) {
            let item = &mut self.items[index];
            item.error = outcome.err();
            let Some(error) = &item.error else { continue };
            if self.effect != Effect::Reads && leaves_doubt(error) {
                item.delivery = Delivery::PerhapsWritten;
            }
            again.extend((self.effect != Effect::Unknown && item.retries(error)).then_some(index));
        }
        self.retry(again, trip.retry, cx);
    }

    /// For a failure that came before the items' own request.
    fn fail_all(&mut self, mut trip: Trip, error: &AdminErrorKind, cx: &mut Context) {
        if trip.items.len() > 1 && may_be_one_items_fault(error) {
            return self.halve(trip);
        }
        trip.items.retain(|&index| {
            self.items[index].error = Some(error.clone());
            self.items[index].retries(error)
        });
        self.retry(trip.items, trip.retry, cx);
    }

    /// Until the item that a request cannot carry is alone.
    fn halve(&mut self, trip: Trip) {
        let halves = trip.items.chunks(trip.items.len().div_ceil(2));
        self.trips.extend(halves.map(|items| Trip { items: items.to_vec(), stage: Stage::Starting, ..trip }));
    }

    fn retry(&mut self, items: Vec<usize>, retry: Retry, cx: &mut Context) {
        if !items.is_empty() {
            let retry = retry.after_failure(cx.client.config().retry_backoff, cx.now, &mut cx.rng);
            self.trips.push(Trip { items, retry, stage: Stage::BackingOff });
        }
    }

    fn stop(&mut self, trip: &Trip, cx: &Context) {
        let problem = cx.client.connection_problems().into_iter().next().map(AdminErrorKind::Connection);
        for &index in &trip.items {
            let item = &mut self.items[index];
            if self.effect != Effect::Reads && matches!(trip.stage, Stage::Sent(_)) {
                item.delivery = Delivery::PerhapsWritten;
            }
            let earlier = std::mem::replace(&mut item.error, cx.stop.clone());
            if let Some(AdminErrorKind::TimedOut { last, .. }) = &mut item.error {
                *last = earlier.or_else(|| problem.clone()).map(Arc::new);
            }
        }
    }
}

impl Item {
    fn retries(&self, error: &AdminErrorKind) -> bool {
        match error {
            AdminErrorKind::Broker { code, .. } => self.route.retries(*code),
            AdminErrorKind::Request(error) => error.is_retriable(),
            AdminErrorKind::Connection(error) => error.is_retriable(),
            _ => false,
        }
    }
}

/// `None` while none is. Only a login that every broker refuses ends the wait.
fn any_ready_node(cx: &mut Context) -> Result<Option<Node>, ConnectionError> {
    let refusal = cx.client.login_refusal().cloned();
    match cx.client.least_loaded_node() {
        Some(node) if cx.client.ready(&node) => Ok(Some(node)),
        // A new attempt is under way, perhaps with new credentials.
        Some(_) if refusal.as_ref().is_none_or(|it| cx.client.connection_failed(it.node()).is_none()) => {
            Ok(None)
        }
        _ => refusal.map_or(Ok(None), Err),
    }
}

fn may_be_one_items_fault(error: &AdminErrorKind) -> bool {
    match error {
        AdminErrorKind::Unsupported(RequestError::UnsupportedVersion { offered, .. }) => {
            offered.highest().is_some()
        }
        _ => matches!(error, AdminErrorKind::Request(RequestError::Encode(_))),
    }
}

/// Kafka gives these to every item of a request that has too many partitions, or one resource of an unknown type.
fn may_be_for_the_whole(outcome: &Outcome) -> bool {
    let code = outcome.as_ref().err().and_then(AdminErrorKind::code);
    matches!(code, Some(ErrorCode::POLICY_VIOLATION | ErrorCode::INVALID_REQUEST))
}

/// Whether a change that ended like this may have been made.
fn leaves_doubt(error: &AdminErrorKind) -> bool {
    match error {
        AdminErrorKind::Request(error) => error.delivery() == Delivery::PerhapsWritten,
        AdminErrorKind::Protocol(_) => true,
        // A controller or a coordinator that loses its place gives these for writes that may yet be committed.
        _ => matches!(
            error.code(),
            Some(
                ErrorCode::REQUEST_TIMED_OUT
                    | ErrorCode::NETWORK_EXCEPTION
                    | ErrorCode::UNKNOWN_SERVER_ERROR
                    | ErrorCode::NOT_CONTROLLER
                    | ErrorCode::NOT_COORDINATOR
                    | ErrorCode::COORDINATOR_NOT_AVAILABLE
            )
        ),
    }
}

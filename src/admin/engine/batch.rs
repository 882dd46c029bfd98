//! The items of one call, each with a key `K` and an input `I`, and how they become requests and results.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::marker::PhantomData;

use super::dispatch::{Dispatcher, Effect, Exchange, Outcome};
use super::{Context, Route, Task, route};
use crate::admin::{AdminError, AdminErrorKind, Results};
use crate::client::{ClientResponse, Node, RequestId, Sendable};
use crate::common::map_of;
use crate::protocol::ErrorCode;

const MAX_ITEMS_PER_REQUEST: usize = 1000;

pub(in crate::admin) struct Batch<K, I> {
    /// In order of key.
    items: Vec<(K, I)>,
    routes: Vec<Result<Route, AdminErrorKind>>,
    effect: Effect,
    max_per_request: usize,
}

impl<K: Ord + Send + 'static, I: PartialEq + Send + 'static> Batch<K, I> {
    pub(in crate::admin) fn reading(
        items: impl IntoIterator<Item = (K, I)>,
        route: impl Fn(&K) -> Route,
    ) -> Self {
        let mut distinct = BTreeMap::new();
        for (key, input) in items {
            match distinct.entry(key) {
                Entry::Vacant(place) => _ = place.insert((input, false)),
                Entry::Occupied(mut earlier) => earlier.get_mut().1 |= earlier.get().0 != input,
            }
        }
        let contradiction =
            AdminErrorKind::Invalid("the call names it twice, and asks for different things".into());
        let routes = distinct.iter().map(|(key, &(_, is_contradicted))| match is_contradicted {
            true => Err(contradiction.clone()),
            false => Ok(route(key)),
        });
        Self {
            routes: routes.collect(),
            items: distinct.into_iter().map(|(key, (input, _))| (key, input)).collect(),
            effect: Effect::Reads,
            max_per_request: MAX_ITEMS_PER_REQUEST,
        }
    }

    pub(in crate::admin) fn altering(
        items: impl IntoIterator<Item = (K, I)>,
        route: impl Fn(&K) -> Route,
    ) -> Self {
        Self { effect: Effect::Alters, ..Self::reading(items, route) }
    }

    pub(in crate::admin) fn never_resent(self) -> Self {
        Self { effect: Effect::Unknown, ..self }
    }

    pub(in crate::admin) fn one_by_one(self) -> Self {
        Self { max_per_request: 1, ..self }
    }

    pub(in crate::admin) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(in crate::admin) fn fail<V>(self, error: &AdminError) -> Results<K, V> {
        Results(map_of(self.items.into_iter().map(|(key, _)| (key, Err(error.clone())))))
    }

    /// Fails the items that are bad, for this reason.
    pub(in crate::admin) fn refuse(mut self, is_bad: impl Fn(&K, &I) -> bool, reason: &'static str) -> Self {
        let routes = self.items.iter().zip(&mut self.routes).filter(|((key, input), _)| is_bad(key, input));
        for (_, route) in routes {
            *route = Err(AdminErrorKind::Invalid(reason.into()));
        }
        self
    }

    /// `ask` makes the request for some items, of which there is at least one, given the broker's timeout in
    /// milliseconds. `read` answers them from the response, and its error is for them all.
    pub(in crate::admin) fn run<R: Sendable + 'static, V: Send + 'static>(
        self,
        ask: impl FnMut(&[&(K, I)], i32) -> R + Send + 'static,
        read: impl Fn(R::Response, &mut Answers<'_, K, V>) -> Outcome + Send + 'static,
    ) -> Task<Results<K, V>> {
        let mut dispatcher = Dispatcher::new(self.routes, self.effect, self.max_per_request);
        let values = self.items.iter().map(|_| None).collect();
        let mut typed = Typed { items: self.items, values, ask, read, request: PhantomData };
        Task(Box::new(move |cx| {
            dispatcher.advance(&mut typed, cx).then(|| {
                let results = typed.items.drain(..).zip(typed.values.drain(..)).enumerate();
                Results(map_of(results.map(|(index, ((key, _), value))| {
                    let error = || dispatcher.take_error(index).expect("an item ends in a value or an error");
                    (key, value.ok_or_else(error))
                })))
            })
        }))
    }
}

impl Batch<(), ()> {
    /// A question that is about no items.
    pub(in crate::admin) fn question<R: Sendable + 'static, V: Send + 'static>(
        route: Route,
        ask: impl Fn(i32) -> R + Send + 'static,
        read: impl Fn(R::Response, i16) -> Result<V, AdminErrorKind> + Send + 'static,
    ) -> Task<Result<V, AdminError>> {
        Self::reading([((), ())], |()| route.clone()).run_alone(ask, read)
    }

    /// A change that is about no items.
    pub(in crate::admin) fn change(route: Route) -> Self {
        Self::altering([((), ())], |()| route.clone())
    }

    pub(in crate::admin) fn run_alone<R: Sendable + 'static, V: Send + 'static>(
        self,
        ask: impl Fn(i32) -> R + Send + 'static,
        read: impl Fn(R::Response, i16) -> Result<V, AdminErrorKind> + Send + 'static,
    ) -> Task<Result<V, AdminError>> {
        let task = self.run(
            move |_, timeout_ms| ask(timeout_ms),
            move |response, answers| {
                read(response, answers.version).map(|value| answers.give_all([Ok(value)]))
            },
        );
        task.map(Results::into_only)
    }
}

impl<K, V> Results<K, V> {
    pub(in crate::admin) fn into_only(self) -> Result<V, AdminError> {
        self.into_iter().next().expect("the batch had one item").1
    }
}

struct Typed<K, I, V, R, Ask, Read> {
    items: Vec<(K, I)>,
    values: Vec<Option<V>>,
    ask: Ask,
    read: Read,
    request: PhantomData<fn() -> R>,
}

impl<K, I, V, R, Ask, Read> Exchange for Typed<K, I, V, R, Ask, Read>
where
    R: Sendable,
    Ask: FnMut(&[&(K, I)], i32) -> R,
    Read: Fn(R::Response, &mut Answers<'_, K, V>) -> Outcome,
{
    fn send(&mut self, items: &[usize], to: &Node, cx: &mut Context) -> RequestId {
        let items = Vec::from_iter(items.iter().map(|&index| &self.items[index]));
        route::send((self.ask)(&items, cx.broker_timeout_ms()), to, cx)
    }

    fn read(&mut self, items: &[usize], response: ClientResponse) -> Result<Vec<Outcome>, AdminErrorKind> {
        let omitted = |_| Err(AdminErrorKind::Protocol("leaves it out".into()));
        let mut answers = Answers {
            keys: items.iter().map(|&index| &self.items[index].0).collect(),
            results: items.iter().map(omitted).collect(),
            version: response.version().unwrap_or_default(),
        };
        (self.read)(response.into_body()?, &mut answers)?;
        let results = items.iter().zip(answers.results);
        Ok(results.map(|(&index, result)| result.map(|value| self.values[index] = Some(value))).collect())
    }
}

/// Takes the results for the items of one request. One for anything else is dropped.
pub(in crate::admin) struct Answers<'a, K, V> {
    pub(in crate::admin) keys: Vec<&'a K>,
    results: Vec<Result<V, AdminErrorKind>>,
    /// The response's.
    pub(in crate::admin) version: i16,
}

impl<K: Ord, V> Answers<'_, K, V> {
    /// The value stands if the code is no error.
    pub(in crate::admin) fn give<Q: Ord + ?Sized>(
        &mut self,
        key: &Q,
        code: ErrorCode,
        message: Option<&str>,
        value: V,
    ) where
        K: Borrow<Q>,
    {
        if let Ok(place) = self.keys.binary_search_by(|&asked| asked.borrow().cmp(key)) {
            self.results[place] = AdminErrorKind::check(code, message).map(|()| value);
        }
    }

    /// For a response that goes by the request's order.
    pub(in crate::admin) fn give_all(
        &mut self,
        results: impl IntoIterator<Item = Result<V, AdminErrorKind>>,
    ) {
        for (place, result) in self.results.iter_mut().zip(results) {
            *place = result;
        }
    }
}

//! [`Filter`]: the application's say in what passes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bytes::Bytes;

use super::error::Fault;
use crate::protocol::{ApiKey, Message, Request, RequestHeader, Response, VersionRange};
use crate::server::ConnectionInfo;

/// Whose request it is.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Origin<'a> {
    /// The client's connection. It has a principal only if the proxy itself has checked the client.
    pub connection: &'a ConnectionInfo,
    /// The request's header, with its version and the client id.
    pub header: &'a RequestHeader,
}

/// What becomes of a request.
#[derive(Clone, Debug)]
pub enum Verdict<T> {
    /// It goes to the broker, with any changes.
    Pass,
    /// The client gets this, in its turn, and the broker hears nothing. With error codes, it is the refusal that a client
    /// understands. A Produce with `acks` of 0 gets no response, so it is dropped.
    Answer(T),
    /// The client's connection is closed, after the responses to its earlier requests.
    Refuse,
}

pub(super) enum Step {
    Forward(Bytes),
    Answer(Bytes),
}

type RequestHook = Box<dyn FnMut(Origin<'_>, &Bytes) -> Result<Step, Fault> + Send>;
type ResponseHook = Box<dyn FnMut(Origin<'_>, &Bytes) -> Result<Bytes, Fault> + Send>;

/// Sees the requests and responses that it asks for. The default lets everything pass.
///
/// Its functions run on the proxy's loop, so they must not wait. Those for one API run in the order in which they were added.
/// Clients are offered only the versions of that API which its type can read, so none gets past it unseen.
#[derive(Default)]
#[must_use]
pub struct Filter {
    requests: BTreeMap<ApiKey, Vec<RequestHook>>,
    responses: BTreeMap<ApiKey, Vec<ResponseHook>>,
    limits: BTreeMap<ApiKey, VersionRange>,
    only: Option<BTreeSet<ApiKey>>,
}

impl Filter {
    /// Lets everything pass.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has `judge` see each request of type `R`, which it may change.
    pub fn on_request<R: Request>(
        mut self,
        mut judge: impl FnMut(Origin<'_>, &mut R) -> Verdict<R::Response> + Send + 'static,
    ) -> Self {
        self.requests.entry(R::KEY).or_default().push(Box::new(move |origin, body| {
            let version = origin.header.api_version;
            let mut request = R::decode(body, version)?;
            match judge(origin, &mut request) {
                Verdict::Pass => Ok(Step::Forward(request.to_bytes(version)?)),
                Verdict::Answer(response) => Ok(Step::Answer(response.to_bytes(version)?)),
                Verdict::Refuse => Err(Fault::Refused(R::KEY)),
            }
        }));
        self.limit(R::KEY, VersionRange::of(..=R::VERSIONS.max))
    }

    /// Has `change` see each response of type `R` from a broker. Its addresses are the proxy's by then.
    pub fn on_response<R: Response>(
        mut self,
        mut change: impl FnMut(Origin<'_>, &mut R) + Send + 'static,
    ) -> Self {
        self.responses.entry(R::KEY).or_default().push(Box::new(move |origin, body| {
            let version = origin.header.api_version;
            let mut response = R::decode_leniently(body, version)?;
            change(origin, &mut response);
            Ok(response.to_bytes(version)?)
        }));
        self.limit(R::KEY, VersionRange::of(..=R::VERSIONS.max))
    }

    /// Offers only these versions of an API. A client that sends another loses its connection.
    pub fn limit(mut self, api: ApiKey, versions: VersionRange) -> Self {
        let limit = self.limits.entry(api).or_insert(VersionRange::ALL);
        *limit = limit.intersect(versions);
        self
    }

    /// Offers no other APIs than these, those that it sees, and those for agreeing on versions and logging in.
    pub fn only(self, apis: impl IntoIterator<Item = ApiKey>) -> Self {
        let needed = [ApiKey::API_VERSIONS, ApiKey::SASL_HANDSHAKE, ApiKey::SASL_AUTHENTICATE];
        Self { only: Some(apis.into_iter().chain(needed).collect()), ..self }
    }

    /// `None` if the API is not to pass at all.
    pub(super) fn versions_of(&self, api: ApiKey) -> Option<VersionRange> {
        let is_seen = self.requests.contains_key(&api) || self.responses.contains_key(&api);
        let is_allowed = is_seen || self.only.as_ref().is_none_or(|only| only.contains(&api));
        is_allowed.then(|| self.limits.get(&api).copied().unwrap_or(VersionRange::ALL))
    }

    pub(super) fn pass_request(&mut self, origin: Origin<'_>, mut body: Bytes) -> Result<Step, Fault> {
        for hook in self.requests.get_mut(&origin.header.api_key).into_iter().flatten() {
            match hook(origin, &body)? {
                Step::Forward(changed) => body = changed,
                answer => return Ok(answer),
            }
        }
        Ok(Step::Forward(body))
    }

    pub(super) fn pass_response(&mut self, origin: Origin<'_>, body: Bytes) -> Result<Bytes, Fault> {
        let mut hooks = self.responses.get_mut(&origin.header.api_key).into_iter().flatten();
        hooks.try_fold(body, |body, hook| hook(origin, &body))
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter")
            .field("requests", &self.requests.keys())
            .field("responses", &self.responses.keys())
            .finish_non_exhaustive()
    }
}

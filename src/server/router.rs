use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::{ConnectionInfo, Handler, IncomingRequest, Responder};
use crate::protocol::messages::{
    ApiVersion, ApiVersionsRequest, ApiVersionsResponse, FinalizedFeature, ProduceRequest,
};
use crate::protocol::{ApiKey, ErrorCode, Message, Request, RequestHeader, VersionRange, is_software_label};

/// A decoded request, and the means to answer it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Call<R> {
    /// The body.
    pub request: R,
    /// The header, which has the version and the client id.
    pub header: RequestHeader,
    /// Where it came from.
    pub connection: Arc<ConnectionInfo>,
    /// Sends its response.
    pub responder: Responder,
}

type Route<S> = Box<dyn Fn(&mut S, IncomingRequest, Responder) + Send + Sync>;

/// Passes each request to the handler for its API, and answers ApiVersions from what is registered.
///
/// A request that no handler takes, or that does not decode, closes its connection. `S` is state that each
/// handler borrows; a router with none is a [`Handler`].
#[doc(alias = "KafkaApis")]
#[must_use]
pub struct Router<S = ()> {
    routes: BTreeMap<ApiKey, (VersionRange, Route<S>)>,
    fallback: Option<Route<S>>,
    api_versions: VersionRange,
    features_epoch: i64,
    features: Vec<FinalizedFeature>,
}

impl<S> Router<S> {
    /// A router that knows only ApiVersions.
    pub fn new() -> Self {
        Self {
            routes: BTreeMap::new(),
            fallback: None,
            api_versions: ApiVersionsRequest::VERSIONS,
            features_epoch: -1,
            features: Vec::new(),
        }
    }

    /// Handles every version of `R`, in place of any earlier handler.
    pub fn route<R: Request>(self, handler: impl Fn(&mut S, Call<R>) + Send + Sync + 'static) -> Self {
        self.route_versions(R::VERSIONS, handler)
    }

    /// Handles and advertises only some versions of `R`.
    pub fn route_versions<R: Request>(
        self,
        versions: VersionRange,
        handler: impl Fn(&mut S, Call<R>) + Send + Sync + 'static,
    ) -> Self {
        self.route_raw(R::KEY, versions.intersect(R::VERSIONS), move |state, incoming, responder| {
            match incoming.decode() {
                Ok(request) => {
                    let IncomingRequest { connection, header, body } = incoming;
                    // Unless the request has slices of it, this returns its buffer to the pool.
                    drop(body);
                    handler(state, Call { request, header, connection, responder });
                }
                Err(error) => refuse(&incoming, error),
            }
        })
    }

    /// Handles and advertises an API without decoding it.
    pub fn route_raw(
        mut self,
        api: ApiKey,
        versions: VersionRange,
        handler: impl Fn(&mut S, IncomingRequest, Responder) + Send + Sync + 'static,
    ) -> Self {
        self.routes.insert(api, (versions, Box::new(handler)));
        self
    }

    /// Narrows the versions of an API that has a route, or of ApiVersions.
    pub fn limit(mut self, api: ApiKey, versions: VersionRange) -> Self {
        let own = (api == ApiKey::API_VERSIONS).then_some(&mut self.api_versions);
        if let Some(offered) = self.routes.get_mut(&api).map(|(offered, _)| offered).or(own) {
            *offered = offered.intersect(versions);
        }
        self
    }

    /// Lists the cluster's feature levels in ApiVersions. Of several brokers' lists, a client believes the one
    /// with the highest `epoch`.
    pub fn finalized_features(self, epoch: i64, features: Vec<FinalizedFeature>) -> Self {
        Self { features_epoch: epoch, features, ..self }
    }

    /// Takes every API that has no route, ApiVersions included, since only a proxy's upstream knows those.
    pub fn fallback(
        self,
        handler: impl Fn(&mut S, IncomingRequest, Responder) + Send + Sync + 'static,
    ) -> Self {
        Self { fallback: Some(Box::new(handler)), ..self }
    }

    /// Passes one request on.
    pub fn dispatch(&self, state: &mut S, request: IncomingRequest, responder: Responder) {
        let RequestHeader { api_key, api_version, .. } = request.header;
        match (self.routes.get(&api_key), &self.fallback) {
            (Some((versions, route)), _) if versions.contains(api_version) => {
                route(state, request, responder)
            }
            (Some(&(versions, _)), _) if api_key == ApiKey::API_VERSIONS => {
                refuse_version(versions, responder)
            }
            (None, Some(fallback)) => fallback(state, request, responder),
            (None, None) if api_key == ApiKey::API_VERSIONS => self.answer_api_versions(&request, responder),
            _ => refuse(&request, "it is not enabled"),
        }
    }

    fn answer_api_versions(&self, incoming: &IncomingRequest, responder: Responder) {
        let version = incoming.header.api_version;
        let own = self.api_versions;
        if !own.contains(version) {
            return refuse_version(own, responder);
        }
        let hello: ApiVersionsRequest = match incoming.decode() {
            Ok(hello) => hello,
            Err(error) => return refuse(incoming, error),
        };
        if version >= 3
            && !(is_software_label(&hello.client_software_name)
                && is_software_label(&hello.client_software_version))
        {
            return responder.send(&ApiVersionsResponse::default().error_code(ErrorCode::INVALID_REQUEST));
        }
        let response = ApiVersionsResponse::default().api_keys(self.apis());
        responder.send(
            &response.finalized_features_epoch(self.features_epoch).finalized_features(self.features.clone()),
        );
    }

    /// What it advertises. As in Kafka, Produce is listed from version 0, though versions 0 to 2 are not served.
    pub fn apis(&self) -> Vec<ApiVersion> {
        let routed = self.routes.iter().map(|(&api, &(versions, _))| (api, advertised(api, versions)));
        let listed = routed.chain([(ApiKey::API_VERSIONS, self.api_versions)]);
        listed.filter(|(_, versions)| versions.highest().is_some()).map(ApiVersion::of).collect()
    }
}

/// Older librdkafka silently turns compression off unless Produce version 0 is listed (KAFKA-18659).
fn advertised(api: ApiKey, served: VersionRange) -> VersionRange {
    if api == ApiKey::PRODUCE && served.contains(ProduceRequest::VERSIONS.min) {
        VersionRange::new(0, served.max)
    } else {
        served
    }
}

/// A newer client must be able to read this, so it is in the oldest layout.
fn refuse_version(offered: VersionRange, responder: Responder) {
    let response =
        ApiVersionsResponse::default().api_keys(vec![ApiVersion::of((ApiKey::API_VERSIONS, offered))]);
    responder.send_in(0, &response.error_code(ErrorCode::UNSUPPORTED_VERSION));
}

/// The caller drops the responder, which does the closing.
fn refuse(request: &IncomingRequest, reason: impl fmt::Display) {
    let RequestHeader { api_key, api_version, .. } = request.header;
    log::debug!(
        "closing the connection from {} over {api_key} v{api_version}: {reason}",
        request.connection.peer
    );
}

impl Handler for Router {
    fn handle(&self, request: IncomingRequest, responder: Responder) {
        self.dispatch(&mut (), request, responder);
    }
}

impl<S> Default for Router<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> fmt::Debug for Router<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router").field("apis", &self.routes.keys()).finish_non_exhaustive()
    }
}

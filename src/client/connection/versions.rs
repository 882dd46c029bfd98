//! Finding out which versions a broker speaks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::protocol::messages::{
    ApiVersion, ApiVersionsRequest, ApiVersionsResponse, FinalizedFeature, SupportedFeature,
};
use crate::protocol::{ApiKey, ErrorCode, Message, VersionRange};

/// What a broker said of itself when its connection was made.
#[derive(Clone, Debug)]
pub struct NodeApiVersions {
    ranges: BTreeMap<ApiKey, VersionRange>,
    features_epoch: i64,
    features: Vec<FinalizedFeature>,
    supported_features: Vec<SupportedFeature>,
}

impl NodeApiVersions {
    pub(crate) fn new(response: ApiVersionsResponse) -> Self {
        let ranges = response
            .api_keys
            .iter()
            .map(|api| (api.api_key, VersionRange::new(api.min_version, api.max_version)));
        Self {
            ranges: ranges.collect(),
            features_epoch: response.finalized_features_epoch,
            features: response.finalized_features,
            supported_features: response.supported_features,
        }
    }

    /// As the broker gave them.
    pub(crate) fn to_response(&self) -> ApiVersionsResponse {
        ApiVersionsResponse::default()
            .api_keys(Vec::from_iter(self.iter().map(ApiVersion::of)))
            .supported_features(self.supported_features.clone())
            .finalized_features_epoch(self.features_epoch)
            .finalized_features(self.features.clone())
    }

    /// The broker's versions of an API, unless it lacks it.
    pub fn range(&self, api: ApiKey) -> Option<VersionRange> {
        self.ranges.get(&api).copied()
    }

    /// Every API that the broker has, in order of key.
    pub fn iter(&self) -> impl Iterator<Item = (ApiKey, VersionRange)> {
        self.ranges.iter().map(|(&api, &range)| (api, range))
    }

    /// The level at which the cluster runs a feature, such as `transaction.version`.
    pub fn finalized_feature(&self, name: &str) -> Option<i16> {
        self.features.iter().find(|feature| feature.name == name).map(|feature| feature.max_version_level)
    }

    /// Tells which of two brokers has the newer view of the features. -1 if this one has none.
    pub(crate) fn finalized_features_epoch(&self) -> i64 {
        self.features_epoch
    }
}

/// The version of ApiVersions that a connection starts with.
///
/// Kafka answers one that is too new with an error, but some gateways reset the connection, or say nothing.
#[derive(Clone, Copy)]
pub(crate) struct FirstVersion(i16);

impl FirstVersion {
    /// The oldest version that gives the cluster's features.
    const WITH_FEATURES: i16 = 3;

    pub(crate) fn get(self) -> i16 {
        self.0
    }

    /// After a request in `failed` has brought no answer. Says whether a lower version is left to try. If none is, the
    /// version was not the cause, and the next attempt starts with the newest again.
    pub(crate) fn step_down(&mut self, failed: i16) -> bool {
        let lower = [Self::WITH_FEATURES, 0].into_iter().find(|&version| version < failed);
        *self = lower.map_or_else(Self::default, Self);
        lower.is_some()
    }

    /// Goes by what the broker lists, so that a reset with another cause does not lower the version for good.
    pub(crate) fn follow(&mut self, versions: &NodeApiVersions) {
        if let Some(offered) = versions.range(ApiKey::API_VERSIONS) {
            self.0 = offered.max.clamp(0, ApiVersionsRequest::VERSIONS.max);
        }
    }
}

impl Default for FirstVersion {
    fn default() -> Self {
        Self(ApiVersionsRequest::VERSIONS.max)
    }
}

/// An ApiVersions request that is out.
#[derive(Clone, Copy)]
pub(crate) struct VersionCheck {
    pub(crate) version: i16,
    pub(crate) correlation_id: i32,
    pub(crate) sent_at: Instant,
    pub(crate) timeout: Duration,
}

impl VersionCheck {
    /// The version to ask again with after an error. It is strictly lower, so a faulty broker cannot cause a loop.
    pub(crate) fn retry_version(&self, response: &ApiVersionsResponse) -> Option<i16> {
        let offered = response.versions_of(ApiKey::API_VERSIONS).map_or(0, |range| range.max);
        (response.error_code == ErrorCode::UNSUPPORTED_VERSION && (0..self.version).contains(&offered))
            .then_some(offered)
    }
}

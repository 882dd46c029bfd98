//! Which APIs and versions clients are offered.

use bytes::Bytes;

use super::Filter;
use super::addresses::rewriter_for;
use crate::protocol::messages::{ApiVersion, ApiVersionsResponse};
use crate::protocol::{ApiKey, EncodeError, ErrorCode, Message, VersionRange};

/// What may pass, whatever the brokers offer.
pub(super) struct Policy {
    pub(super) filter: Filter,
    /// Clients log in to the brokers themselves.
    pub(super) passes_sasl: bool,
}

impl Policy {
    fn versions_of(&self, api: ApiKey) -> Option<VersionRange> {
        // The responses of an API that is newer than we are might give a broker's own address away.
        api.name()?;
        let readable = match api {
            ApiKey::SASL_HANDSHAKE | ApiKey::SASL_AUTHENTICATE if !self.passes_sasl => return None,
            ApiKey::API_VERSIONS => ApiVersionsResponse::VERSIONS.max,
            _ => rewriter_for(api).map_or(i16::MAX, |rewriter| rewriter.max_version),
        };
        Some(self.filter.versions_of(api)?.intersect(VersionRange::of(..=readable)))
    }

    pub(super) fn allows(&self, api: ApiKey, version: i16) -> bool {
        // After this handshake, tokens come with no header. It stays listed, since librdkafka looks for it.
        let is_bare_login = (api, version) == (ApiKey::SASL_HANDSHAKE, 0);
        !is_bare_login && self.versions_of(api).is_some_and(|versions| versions.contains(version))
    }

    /// Takes out of a broker's response what may not pass.
    pub(super) fn narrow(&self, mut response: ApiVersionsResponse) -> ApiVersionsResponse {
        let offered = response.api_keys.iter().filter_map(|api| {
            let versions =
                self.versions_of(api.api_key)?.intersect(VersionRange::new(api.min_version, api.max_version));
            versions.highest().map(|_| ApiVersion::of((api.api_key, versions)))
        });
        response.api_keys = offered.collect();
        response
    }
}

/// The answer to a request in a version that is too new, which tells the client to ask again. `None` if it is not.
pub(super) fn refusal(offer: &ApiVersionsResponse, version: i16) -> Result<Option<Bytes>, EncodeError> {
    let own = offer.versions_of(ApiKey::API_VERSIONS).unwrap_or(VersionRange::new(0, 0));
    let response = ApiVersionsResponse::default().api_keys(vec![ApiVersion::of((ApiKey::API_VERSIONS, own))]);
    (!own.contains(version))
        .then(|| response.error_code(ErrorCode::UNSUPPORTED_VERSION).to_bytes(0))
        .transpose()
}

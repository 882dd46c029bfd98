use bytes::Bytes;

use crate::common::NodeId;
use crate::protocol::declare::api;
use crate::protocol::{ApiKey, DecodeError, ErrorCode, Message, Request, Response, VersionRange};

api! {
    API_VERSIONS [0..=5, throttle(2)]: ApiVersionsRequest => ApiVersionsResponse;

    /// Asks which versions of each API a broker speaks.
    pub struct ApiVersionsRequest {
        client_software_name: String [3.., ignorable],
        client_software_version: String [3.., ignorable],
        /// The cluster that the client means to reach.
        cluster_id: Option<String> [5.., ignorable],
        /// The broker that the client means to reach.
        node_id: NodeId [5.., ignorable] = NodeId::NONE,
    }

    /// A broker's versions and its cluster's features.
    pub struct ApiVersionsResponse {
        error_code: ErrorCode [0..],
        api_keys: Vec<ApiVersion> [0..],
        throttle_time_ms: i32 [1.., ignorable, may_be_cut],
        supported_features: Vec<SupportedFeature> [3.., tag(0), ignorable],
        finalized_features_epoch: i64 [3.., tag(1), ignorable] = -1,
        finalized_features: Vec<FinalizedFeature> [3.., tag(2), ignorable],
        zk_migration_ready: bool [3.., tag(3), ignorable],
    }

    /// The versions of one API.
    pub struct ApiVersion {
        api_key: ApiKey [0..],
        min_version: i16 [0..],
        max_version: i16 [0..],
    }

    /// The levels of a feature that one broker can run.
    pub struct SupportedFeature {
        name: String [0..],
        min_version: i16 [0..],
        max_version: i16 [0..],
    }

    /// The level of a feature that the whole cluster runs.
    pub struct FinalizedFeature {
        name: String [0..],
        max_version_level: i16 [0..],
        min_version_level: i16 [0..],
    }
}

impl Request for ApiVersionsRequest {
    type Response = ApiVersionsResponse;
}

impl ApiVersion {
    pub(crate) fn of((api, versions): (ApiKey, VersionRange)) -> Self {
        Self::default().api_key(api).min_version(versions.min).max_version(versions.max)
    }
}

impl ApiVersionsResponse {
    /// Decodes the answer to a request of `version`, and gives the version that it was written in.
    /// A broker that does not know the request's version answers in version 0, and some do so with no error.
    ///
    /// # Errors
    /// If the body is valid neither in `version` nor as a refusal in version 0.
    pub fn decode_answer(body: &Bytes, version: i16) -> Result<(Self, i16), DecodeError> {
        let error = match Self::decode(body, version) {
            Ok(response) => return Ok((response, version)),
            Err(error) => error,
        };
        // Read in the wrong layout, a list comes out empty.
        let readings = [(Self::decode(body, 0), 0), (Self::decode_leniently(body, version), version)];
        for (reading, version) in readings {
            if let Some(response) = reading.ok().filter(|response| !response.api_keys.is_empty()) {
                return Ok((response, version));
            }
        }
        // Every layout starts with the code.
        match body.first_chunk().map(|&code| ErrorCode(i16::from_be_bytes(code))) {
            Some(code) if code.is_error() && code.name().is_some() => {
                Ok((Self::default().error_code(code), 0))
            }
            _ => Err(error),
        }
    }

    /// The versions of `key` that the broker lists.
    pub fn versions_of(&self, key: ApiKey) -> Option<VersionRange> {
        let entry = self.api_keys.iter().find(|entry| entry.api_key == key)?;
        Some(VersionRange::new(entry.min_version, entry.max_version))
    }
}

//! The levels at which the cluster runs its features.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::admin::engine::{Batch, Route, Task};
use crate::admin::{Admin, AdminError, AdminErrorKind, Call};
use crate::client::ClientRequest;
use crate::protocol::VersionRange;
use crate::protocol::messages::{
    ApiVersionsRequest, ApiVersionsResponse, UpdatableFeature, UpdateFeaturesRequest,
};

/// A feature of the cluster, such as `metadata.version`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Feature {
    /// The level at which the cluster runs it. 0 is off.
    pub level: i16,
    /// The levels that the broker which answered could run.
    pub supported: Option<RangeInclusive<i16>>,
}

/// A new level for one feature.
#[derive(Clone, Debug, PartialEq)]
pub struct FeatureUpdate(UpdatableFeature);

impl FeatureUpdate {
    /// Raises it.
    pub fn upgrade(name: impl Into<String>, level: i16) -> Self {
        Self::new(1, name.into(), level)
    }

    /// Lowers it, unless that would lose metadata. Level 0 turns it off. It needs Kafka 3.3.
    pub fn downgrade(name: impl Into<String>, level: i16) -> Self {
        Self::new(2, name.into(), level)
    }

    /// Lowers it even if that loses metadata.
    pub fn force_downgrade(name: impl Into<String>, level: i16) -> Self {
        Self::new(3, name.into(), level)
    }

    fn new(upgrade_type: i8, name: String, level: i16) -> Self {
        Self(UpdatableFeature::default().feature(name).max_version_level(level).upgrade_type(upgrade_type))
    }
}

impl Admin {
    /// The cluster's features, by name.
    pub fn describe_features(&mut self) -> Call<'_, Result<BTreeMap<String, Feature>, AdminError>> {
        let config = self.network_client().config();
        let request = ApiVersionsRequest::default()
            .client_software_name(&*config.software_name)
            .client_software_version(&*config.software_version);
        let ask = move |_| ClientRequest::new(request.clone()).versions(VersionRange::of(3..));
        self.call(Batch::question(Route::Any, ask, |response, _| features_in(response)))
    }

    /// Changes features' levels. From Kafka 4.0 all change or none does. Before that, some may have changed despite an error.
    pub fn update_features(
        &mut self,
        updates: impl IntoIterator<Item = FeatureUpdate>,
    ) -> Call<'_, Result<(), AdminError>> {
        self.call(update(updates, false))
    }

    /// Says whether [`update_features`](Self::update_features) would succeed, and changes nothing. It needs Kafka 3.3.
    pub fn validate_features(
        &mut self,
        updates: impl IntoIterator<Item = FeatureUpdate>,
    ) -> Call<'_, Result<(), AdminError>> {
        self.call(update(updates, true))
    }
}

fn features_in(response: ApiVersionsResponse) -> Result<BTreeMap<String, Feature>, AdminErrorKind> {
    AdminErrorKind::check(response.error_code, None)?;
    let mut features = BTreeMap::<String, Feature>::new();
    for feature in response.supported_features {
        features.entry(feature.name).or_default().supported = Some(feature.min_version..=feature.max_version);
    }
    for feature in response.finalized_features {
        features.entry(feature.name).or_default().level = feature.max_version_level;
    }
    Ok(features)
}

fn update(
    updates: impl IntoIterator<Item = FeatureUpdate>,
    validate_only: bool,
) -> Task<Result<(), AdminError>> {
    let updates = Vec::from_iter(updates.into_iter().map(|update| update.0));
    if updates.is_empty() {
        return Task::ready(Ok(()));
    }
    let request = UpdateFeaturesRequest::default().feature_updates(updates).validate_only(validate_only);
    let batch = if validate_only {
        Batch::reading([((), ())], |()| Route::Controller)
    } else {
        Batch::change(Route::Controller)
    };
    batch.run_alone(
        move |timeout_ms| request.clone().timeout_ms(timeout_ms),
        |response, _| {
            AdminErrorKind::check(response.error_code, response.error_message.as_deref())?;
            response.results.iter().try_for_each(|result| {
                AdminErrorKind::check(result.error_code, result.error_message.as_deref())
            })
        },
    )
}

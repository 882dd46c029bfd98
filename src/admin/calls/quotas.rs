//! Clients' quotas.

use std::collections::BTreeMap;

use super::wire_enum;
use crate::admin::engine::{Batch, Route};
use crate::admin::{Admin, AdminError, AdminErrorKind, Call, Results};
use crate::protocol::messages::{
    AlterClientQuotasRequest, DescribeClientQuotasRequest, DescribeClientQuotasResponse, QuotaAlteration,
    QuotaEntityPart, QuotaFilterPart, QuotaOperation,
};

wire_enum! {
    /// What clients are told apart by.
    QuotaScope: String {
        /// The user that they log in as.
        User = "user",
        /// Their `client.id`.
        ClientId = "client-id",
        /// The address that they connect from. It goes with no other scope.
        Ip = "ip",
    }
}

/// The clients that some quotas apply to: those of a user, a client id, both, or an address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[must_use]
pub struct QuotaEntity(BTreeMap<QuotaScope, Option<String>>);

impl QuotaEntity {
    /// Those with this name.
    pub fn named(scope: QuotaScope, name: impl Into<String>) -> Self {
        Self([(scope, Some(name.into()))].into())
    }

    /// Each name that has no quotas of its own.
    pub fn default_of(scope: QuotaScope) -> Self {
        Self([(scope, None)].into())
    }

    /// Those that are in both, such as one client id of one user.
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Each scope and its name. `None` is the default.
    pub fn parts(&self) -> impl Iterator<Item = (&QuotaScope, Option<&str>)> {
        self.0.iter().map(|(scope, name)| (scope, name.as_deref()))
    }

    fn from_wire(parts: Vec<QuotaEntityPart>) -> Self {
        Self(parts.into_iter().map(|part| (part.entity_type.into(), part.entity_name)).collect())
    }

    fn to_wire(&self) -> Vec<QuotaEntityPart> {
        let parts = self.0.iter().map(|(scope, name)| (String::from(scope), name.clone()));
        parts.map(|(scope, name)| QuotaEntityPart::default().entity_type(scope).entity_name(name)).collect()
    }
}

/// An entity's quotas, by name, such as `producer_byte_rate`.
pub type Quotas = BTreeMap<String, f64>;

/// A change to one quota.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaChange(QuotaOperation);

impl QuotaChange {
    /// Gives it this value.
    pub fn set(name: impl Into<String>, value: f64) -> Self {
        Self(QuotaOperation::default().key(name.into()).value(value))
    }

    /// Removes it.
    pub fn delete(name: impl Into<String>) -> Self {
        Self(QuotaOperation::default().key(name.into()).remove(true))
    }
}

impl Admin {
    /// Every entity that has quotas.
    pub fn list_quotas(&mut self) -> Call<'_, Result<BTreeMap<QuotaEntity, Quotas>, AdminError>> {
        self.call(Batch::question(
            Route::Any,
            |_| DescribeClientQuotasRequest::default(),
            |it, _| quotas_in(it),
        ))
    }

    /// The quotas that are set for exactly each entity. Those that it would inherit are not among them.
    pub fn describe_quotas(
        &mut self,
        entities: impl IntoIterator<Item = QuotaEntity>,
    ) -> Call<'_, Results<QuotaEntity, Quotas>> {
        let items = entities.into_iter().map(|entity| (entity, ()));
        self.call(Batch::reading(items, |_| Route::Any).one_by_one().run(
            |items, _| {
                let parts = items[0].0.to_wire().into_iter().map(|part| {
                    let filter = QuotaFilterPart::default().match_type(i8::from(part.entity_name.is_none()));
                    filter.entity_type(part.entity_type).r#match(part.entity_name)
                });
                DescribeClientQuotasRequest::default().components(Vec::from_iter(parts)).strict(true)
            },
            |response, answers| {
                let found = quotas_in(response)?.remove(answers.keys[0]);
                answers.give_all([Ok(found.unwrap_or_default())]);
                Ok(())
            },
        ))
    }

    /// Changes these quotas and no others.
    pub fn alter_quotas(
        &mut self,
        changes: impl IntoIterator<Item = (QuotaEntity, QuotaChange)>,
    ) -> Call<'_, Results<QuotaEntity>> {
        let mut by_entity = BTreeMap::<QuotaEntity, Vec<QuotaOperation>>::new();
        for (entity, change) in changes {
            by_entity.entry(entity).or_default().push(change.0);
        }
        self.call(Batch::altering(by_entity, |_| Route::Controller).run(
            |items, _| {
                let entries = items.iter().map(|(entity, changes)| {
                    QuotaAlteration::default().entity(entity.to_wire()).ops(changes.clone())
                });
                AlterClientQuotasRequest::default().entries(Vec::from_iter(entries))
            },
            |response, answers| {
                for entry in response.entries {
                    let entity = QuotaEntity::from_wire(entry.entity);
                    answers.give(&entity, entry.error_code, entry.error_message.as_deref(), ());
                }
                Ok(())
            },
        ))
    }
}

fn quotas_in(
    response: DescribeClientQuotasResponse,
) -> Result<BTreeMap<QuotaEntity, Quotas>, AdminErrorKind> {
    AdminErrorKind::check(response.error_code, response.error_message.as_deref())?;
    let entries = response.entries.into_iter().flatten().map(|entry| {
        let quotas = entry.values.into_iter().map(|quota| (quota.key, quota.value));
        (QuotaEntity::from_wire(entry.entity), quotas.collect())
    });
    Ok(entries.collect())
}

//! Delegation tokens. The brokers need `delegation.token.secret.key`, and the client must have logged in with no token.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::admin::engine::{Batch, Route, Task};
use crate::admin::{Admin, AdminError, AdminErrorKind, Call};
use crate::protocol::messages::{
    CreateDelegationTokenRequest, CreateDelegationTokenResponse, DescribeDelegationTokenRequest,
    DescribedDelegationToken, ExpireDelegationTokenRequest, RenewDelegationTokenRequest, SecretBytes,
    TokenPrincipal,
};
use crate::security::Secret;

/// Asks for the broker's own period, or with an expiry for none at all.
const NO_PERIOD: i64 = -1;

/// A token to create. By default it is the user's own, and lives as long as the brokers allow.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct NewDelegationToken {
    owner: Option<String>,
    renewers: Vec<String>,
    max_lifetime: Option<Duration>,
}

impl NewDelegationToken {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Who it logs in as, such as `User:alice`. It needs Kafka 3.3.
    pub fn owner(self, principal: impl Into<String>) -> Self {
        Self { owner: Some(principal.into()), ..self }
    }

    /// Adds a principal who may renew and expire it, beside its owner.
    pub fn renewer(mut self, principal: impl Into<String>) -> Self {
        self.renewers.push(principal.into());
        self
    }

    /// The time after which no renewal keeps it alive.
    pub fn max_lifetime(self, lifetime: Duration) -> Self {
        Self { max_lifetime: Some(lifetime), ..self }
    }

    fn to_request(&self) -> Option<CreateDelegationTokenRequest> {
        let renewers = self.renewers.iter().map(|renewer| parse_principal(renewer));
        let request = CreateDelegationTokenRequest::default()
            .renewers(renewers.collect::<Option<Vec<_>>>()?)
            .max_lifetime_ms(period_ms(self.max_lifetime));
        let Some(owner) = &self.owner else { return Some(request) };
        let owner = parse_principal(owner)?;
        Some(request.owner_principal_type(owner.principal_type).owner_principal_name(owner.principal_name))
    }
}

/// A credential that logs in as its owner, by SCRAM with `tokenauth=true`. Times are in milliseconds since 1970.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DelegationToken {
    /// The user name for the login.
    pub id: String,
    /// Such as `User:alice`.
    pub owner: String,
    /// Who else may renew and expire it.
    pub renewers: Vec<String>,
    /// When it was made.
    pub issued_at: i64,
    /// When it ends, unless it is renewed.
    pub expires_at: i64,
    /// The latest that a renewal can make that.
    pub max_expires_at: i64,
    hmac: SecretBytes,
}

impl DelegationToken {
    /// The password for the login, which is its HMAC in base64.
    pub fn password(&self) -> Secret {
        STANDARD.encode(&self.hmac.0).into()
    }
}

impl Admin {
    /// Creates a token. The request is never sent twice, since that would leave a token that nobody knows of.
    pub fn create_delegation_token(
        &mut self,
        token: NewDelegationToken,
    ) -> Call<'_, Result<DelegationToken, AdminError>> {
        let Some(request) = token.to_request() else {
            let invalid =
                AdminErrorKind::Invalid("a principal is not a type and a name, as in User:alice".into());
            return self.call(Task::ready(Err(invalid.into())));
        };
        let read = move |response, _| created(response, token.renewers.clone());
        self.call(Batch::change(Route::Any).never_resent().run_alone(move |_| request.clone(), read))
    }

    /// Every token that the user owns, may renew or may describe.
    pub fn list_delegation_tokens(&mut self) -> Call<'_, Result<Vec<DelegationToken>, AdminError>> {
        self.call(Batch::question(
            Route::Any,
            |_| DescribeDelegationTokenRequest::default(),
            |response, _| {
                AdminErrorKind::check(response.error_code, None)?;
                Ok(response.tokens.into_iter().map(described).collect())
            },
        ))
    }

    /// Lets a token live for `period` from now, or for the brokers' default, and gives its new expiry.
    pub fn renew_delegation_token(
        &mut self,
        token: &DelegationToken,
        period: Option<Duration>,
    ) -> Call<'_, Result<i64, AdminError>> {
        let request = RenewDelegationTokenRequest::default()
            .hmac(token.hmac.clone())
            .renew_period_ms(period_ms(period));
        self.call(Batch::change(Route::Any).run_alone(
            move |_| request.clone(),
            |response, _| {
                AdminErrorKind::check(response.error_code, None).map(|()| response.expiry_timestamp_ms)
            },
        ))
    }

    /// Ends a token now.
    pub fn expire_delegation_token(&mut self, token: &DelegationToken) -> Call<'_, Result<(), AdminError>> {
        let request =
            ExpireDelegationTokenRequest::default().hmac(token.hmac.clone()).expiry_time_period_ms(NO_PERIOD);
        let batch = Batch::change(Route::Any);
        self.call(batch.run_alone(
            move |_| request.clone(),
            |response, _| AdminErrorKind::check(response.error_code, None),
        ))
    }
}

/// A broker takes 0 for its default, so a shorter time is rounded up.
fn period_ms(period: Option<Duration>) -> i64 {
    period.map_or(NO_PERIOD, |period| period.as_millis().try_into().unwrap_or(i64::MAX).max(1))
}

fn parse_principal(principal: &str) -> Option<TokenPrincipal> {
    let (kind, name) = principal.split_once(':').filter(|(_, name)| !name.is_empty())?;
    Some(TokenPrincipal::default().principal_type(kind).principal_name(name))
}

fn created(
    response: CreateDelegationTokenResponse,
    renewers: Vec<String>,
) -> Result<DelegationToken, AdminErrorKind> {
    AdminErrorKind::check(response.error_code, None)?;
    Ok(DelegationToken {
        id: response.token_id,
        owner: format!("{}:{}", response.principal_type, response.principal_name),
        renewers,
        issued_at: response.issue_timestamp_ms,
        expires_at: response.expiry_timestamp_ms,
        max_expires_at: response.max_timestamp_ms,
        hmac: response.hmac,
    })
}

fn described(token: DescribedDelegationToken) -> DelegationToken {
    let renewers =
        token.renewers.iter().map(|renewer| format!("{}:{}", renewer.principal_type, renewer.principal_name));
    DelegationToken {
        id: token.token_id,
        owner: format!("{}:{}", token.principal_type, token.principal_name),
        renewers: renewers.collect(),
        issued_at: token.issue_timestamp,
        expires_at: token.expiry_timestamp,
        max_expires_at: token.max_timestamp,
        hmac: token.hmac,
    }
}

//! SCRAM users.

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;

use super::named;
use crate::admin::engine::{Answers, Batch, Route};
use crate::admin::{Admin, AdminError, AdminErrorKind, Call, Results};
use crate::protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse, DescribeUserScramCredentialsRequest,
    DescribedScramCredential, ScramCredentialDeletion, ScramCredentialUpsertion, ScramUserName, SecretBytes,
};
use crate::security::{Credentials, SCRAM_ITERATIONS, ScramHash, nonce};

/// One credential that a user has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScramInfo {
    /// Its mechanism.
    pub hash: ScramHash,
    /// How often its password was hashed.
    pub iterations: u32,
}

/// A user's password for one mechanism, salted and hashed. The password itself never reaches the cluster.
#[derive(Clone, Debug)]
pub struct NewScramCredential(ScramHash, ScramCredentialUpsertion);

impl NewScramCredential {
    /// Hashes the password 4,096 times, which takes a millisecond or a few.
    ///
    /// # Errors
    /// If the system has no random numbers.
    pub fn new(hash: ScramHash, credentials: &Credentials) -> io::Result<Self> {
        Self::with_iterations(hash, credentials, *SCRAM_ITERATIONS.start())
    }

    /// Like [`new`](Self::new), with 4,096 to 16,384 iterations.
    ///
    /// # Errors
    /// If the count is outside that range, or the system has no random bytes for the salt.
    pub fn with_iterations(hash: ScramHash, credentials: &Credentials, iterations: u32) -> io::Result<Self> {
        if !SCRAM_ITERATIONS.contains(&iterations) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "Kafka takes 4,096 to 16,384 iterations",
            ));
        }
        let salt = Bytes::from(nonce()?);
        let salted = SecretBytes(Bytes::from_owner(hash.salted(&credentials.password, &salt, iterations)));
        let entry = ScramCredentialUpsertion::default().name(&*credentials.user).mechanism(code_of(hash));
        Ok(Self(hash, entry.iterations(iterations as i32).salt(salt).salted_password(salted)))
    }
}

type Key = (String, ScramHash);

impl Admin {
    /// Every user that has a credential.
    pub fn list_scram_users(&mut self) -> Call<'_, Result<BTreeMap<String, Vec<ScramInfo>>, AdminError>> {
        self.call(Batch::question(
            Route::Any,
            |_| DescribeUserScramCredentialsRequest::default(),
            |response, _| {
                AdminErrorKind::check(response.error_code, response.error_message.as_deref())?;
                let users = response.results.into_iter().filter(|user| !user.error_code.is_error());
                Ok(users.map(|user| (user.user, infos(&user.credential_infos))).collect())
            },
        ))
    }

    /// Each user's credentials. One that has none fails with `RESOURCE_NOT_FOUND`.
    pub fn describe_scram_users(
        &mut self,
        users: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<'_, Results<String, Vec<ScramInfo>>> {
        self.call(Batch::reading(named(users), |_| Route::Any).run(
            |items, _| {
                let users = items.iter().map(|(name, ())| ScramUserName::default().name(&**name));
                DescribeUserScramCredentialsRequest::default().users(Vec::from_iter(users))
            },
            |response, answers| {
                AdminErrorKind::check(response.error_code, response.error_message.as_deref())?;
                for user in response.results {
                    let message = user.error_message.as_deref();
                    answers.give(&user.user, user.error_code, message, infos(&user.credential_infos));
                }
                Ok(())
            },
        ))
    }

    /// Adds or replaces credentials. Each result is under its user and its mechanism.
    pub fn set_scram_credentials(
        &mut self,
        credentials: impl IntoIterator<Item = NewScramCredential>,
    ) -> Call<'_, Results<(String, ScramHash)>> {
        let items = credentials
            .into_iter()
            .map(|NewScramCredential(hash, entry)| ((entry.name.clone(), hash), entry));
        // A request may not name a user twice, even with two mechanisms.
        self.call(Batch::altering(items, |_| Route::Controller).one_by_one().run(
            |items, _| AlterUserScramCredentialsRequest::default().upsertions(vec![items[0].1.clone()]),
            read_alteration,
        ))
    }

    /// Deletes credentials, each given by its user and its mechanism.
    pub fn delete_scram_credentials(
        &mut self,
        credentials: impl IntoIterator<Item = (impl AsRef<str>, ScramHash)>,
    ) -> Call<'_, Results<(String, ScramHash)>> {
        let items = credentials.into_iter().map(|(user, hash)| ((user.as_ref().to_owned(), hash), ()));
        self.call(Batch::altering(items, |_: &Key| Route::Controller).one_by_one().run(
            |items, _| {
                let (user, hash) = &items[0].0;
                let deletion = ScramCredentialDeletion::default().name(&**user).mechanism(code_of(*hash));
                AlterUserScramCredentialsRequest::default().deletions(vec![deletion])
            },
            read_alteration,
        ))
    }
}

fn read_alteration(
    response: AlterUserScramCredentialsResponse,
    answers: &mut Answers<'_, Key, ()>,
) -> Result<(), AdminErrorKind> {
    answers.give_all(
        response.results.iter().map(|it| AdminErrorKind::check(it.error_code, it.error_message.as_deref())),
    );
    Ok(())
}

fn code_of(hash: ScramHash) -> i8 {
    match hash {
        ScramHash::Sha256 => 1,
        ScramHash::Sha512 => 2,
    }
}

fn infos(described: &[DescribedScramCredential]) -> Vec<ScramInfo> {
    let of = |hash: ScramHash| {
        let found = described.iter().find(|credential| credential.mechanism == code_of(hash))?;
        Some(ScramInfo { hash, iterations: found.iterations.try_into().ok()? })
    };
    [ScramHash::Sha256, ScramHash::Sha512].into_iter().filter_map(of).collect()
}

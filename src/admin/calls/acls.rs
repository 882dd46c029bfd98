//! Access control lists. The cluster needs an authorizer for them.

use super::wire_enum;
use crate::admin::engine::{Batch, Route};
use crate::admin::{Admin, AdminError, AdminErrorKind, Call, Results};
use crate::protocol::messages::{
    AclCreation, CreateAclsRequest, DeleteAclsFilter, DeleteAclsFilterResult, DeleteAclsRequest,
    DescribeAclsRequest, DescribeAclsResponse,
};

/// In a filter, the code that passes anything. Below it is the code for "unknown".
const ANY: i8 = 1;
/// The pattern type in a filter that passes every pattern which covers a name.
const COVERING: i8 = 2;
/// For the resources' names in one response, which gives each once for all its ACLs.
const MAX_NAME_BYTES: usize = 64 << 20;

wire_enum! {
    /// What an ACL guards.
    #[derive(Copy)]
    ResourceType: i8 {
        /// Topics.
        Topic = 2i8,
        /// Groups.
        Group = 3i8,
        /// The cluster, whose name is `kafka-cluster`.
        Cluster = 4i8,
        /// Transactional ids.
        TransactionalId = 5i8,
        /// Delegation tokens.
        DelegationToken = 6i8,
        /// Users, for whom tokens are made.
        User = 7i8,
    }
}

wire_enum! {
    /// How an ACL's name picks resources.
    #[derive(Copy)]
    PatternType: i8 {
        /// The one with that name, or all if the name is `*`.
        Literal = 3i8,
        /// Those whose names start with it.
        Prefixed = 4i8,
    }
}

wire_enum! {
    /// What an ACL allows or denies.
    #[derive(Copy)]
    AclOperation: i8 {
        /// Everything.
        All = 2i8,
        /// Consuming, and being a member.
        Read = 3i8,
        /// Producing.
        Write = 4i8,
        /// Creating.
        Create = 5i8,
        /// Deleting.
        Delete = 6i8,
        /// Changing, other than settings.
        Alter = 7i8,
        /// Seeing that it exists.
        Describe = 8i8,
        /// What brokers ask of each other.
        ClusterAction = 9i8,
        /// Reading settings.
        DescribeConfigs = 10i8,
        /// Changing settings.
        AlterConfigs = 11i8,
        /// Idempotent producing, before Kafka 2.8.
        IdempotentWrite = 12i8,
        /// Making a user's tokens.
        CreateTokens = 13i8,
        /// Listing a user's tokens.
        DescribeTokens = 14i8,
        /// Taking part in a two-phase commit.
        TwoPhaseCommit = 15i8,
    }
}

wire_enum! {
    /// Whether an ACL allows or denies. A denial wins.
    #[derive(Copy)]
    AclPermission: i8 {
        /// It denies.
        Deny = 2i8,
        /// It allows.
        Allow = 3i8,
    }
}

/// One rule: who may, or may not, do what to which resources.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Acl {
    /// The kind of resource.
    pub resource_type: ResourceType,
    /// Its name, or the start of that.
    pub resource_name: String,
    /// Which of the two.
    pub pattern_type: PatternType,
    /// Such as `User:alice`.
    pub principal: String,
    /// The address that the client connects from, or `*`.
    pub host: String,
    /// What is allowed or denied.
    pub operation: AclOperation,
    /// Which of the two.
    pub permission: AclPermission,
}

impl Acl {
    /// Allows `principal` an operation on the resource with this name, from any host.
    pub fn allow(
        principal: impl Into<String>,
        operation: AclOperation,
        resource_type: ResourceType,
        resource_name: impl Into<String>,
    ) -> Self {
        Self {
            resource_type,
            resource_name: resource_name.into(),
            pattern_type: PatternType::Literal,
            principal: principal.into(),
            host: "*".to_owned(),
            operation,
            permission: AclPermission::Allow,
        }
    }

    /// Like [`allow`](Self::allow), and denies it.
    pub fn deny(
        principal: impl Into<String>,
        operation: AclOperation,
        resource_type: ResourceType,
        resource_name: impl Into<String>,
    ) -> Self {
        Self {
            permission: AclPermission::Deny,
            ..Self::allow(principal, operation, resource_type, resource_name)
        }
    }

    /// Covers every resource whose name starts with the one given.
    #[must_use]
    pub fn prefixed(self) -> Self {
        Self { pattern_type: PatternType::Prefixed, ..self }
    }

    /// Covers only clients at this address.
    #[must_use]
    pub fn host(self, host: impl Into<String>) -> Self {
        Self { host: host.into(), ..self }
    }

    /// A broker fails a whole request for one such code.
    fn has_filter_code(&self) -> bool {
        let codes = [i8::from(&self.resource_type), (&self.operation).into(), (&self.permission).into()];
        codes.into_iter().any(|code| code <= ANY) || i8::from(&self.pattern_type) <= COVERING
    }
}

/// Picks ACLs. Start from [`all`](Self::all) and narrow it, or convert an [`Acl`] to pick just that one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[must_use]
pub struct AclFilter {
    resource_type: i8,
    resource_name: Option<String>,
    pattern_type: i8,
    principal: Option<String>,
    host: Option<String>,
    operation: i8,
    permission: i8,
}

impl AclFilter {
    /// Passes every ACL.
    pub fn all() -> Self {
        let resource_name = None;
        let principal = None;
        let host = None;
        Self {
            resource_type: ANY,
            resource_name,
            pattern_type: ANY,
            principal,
            host,
            operation: ANY,
            permission: ANY,
        }
    }

    /// Only those for this kind of resource.
    pub fn resource_type(self, resource_type: ResourceType) -> Self {
        Self { resource_type: (&resource_type).into(), ..self }
    }

    /// Only those that have exactly this name and pattern type.
    pub fn resource_name(self, name: impl Into<String>, pattern_type: PatternType) -> Self {
        Self { resource_name: Some(name.into()), pattern_type: (&pattern_type).into(), ..self }
    }

    /// Only those that apply to the resource with this name: by that name, by a prefix, or by `*`.
    pub fn covering(self, name: impl Into<String>) -> Self {
        Self { resource_name: Some(name.into()), pattern_type: COVERING, ..self }
    }

    /// Only those for this principal.
    pub fn principal(self, principal: impl Into<String>) -> Self {
        Self { principal: Some(principal.into()), ..self }
    }

    /// Only those for this host. `*` is a host like any other here.
    pub fn host(self, host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// Only those for this operation.
    pub fn operation(self, operation: AclOperation) -> Self {
        Self { operation: (&operation).into(), ..self }
    }

    /// Only those that allow, or only those that deny.
    pub fn permission(self, permission: AclPermission) -> Self {
        Self { permission: (&permission).into(), ..self }
    }
}

impl From<Acl> for AclFilter {
    fn from(acl: Acl) -> Self {
        let filter =
            Self::all().resource_type(acl.resource_type).resource_name(acl.resource_name, acl.pattern_type);
        filter.principal(acl.principal).host(acl.host).operation(acl.operation).permission(acl.permission)
    }
}

/// The two messages name a filter's fields alike.
macro_rules! fill {
    ($message:ty, $filter:expr) => {
        <$message>::default()
            .resource_type_filter($filter.resource_type)
            .resource_name_filter($filter.resource_name.clone())
            .pattern_type_filter($filter.pattern_type)
            .principal_filter($filter.principal.clone())
            .host_filter($filter.host.clone())
            .operation($filter.operation)
            .permission_type($filter.permission)
    };
}

/// And two name an ACL's alike.
macro_rules! acl {
    ($resource:expr, $entry:expr) => {
        Acl {
            resource_type: $resource.resource_type.into(),
            resource_name: $resource.resource_name.clone(),
            pattern_type: $resource.pattern_type.into(),
            principal: $entry.principal,
            host: $entry.host,
            operation: $entry.operation.into(),
            permission: $entry.permission_type.into(),
        }
    };
}

impl Admin {
    /// Adds ACLs. One that exists already is no error.
    pub fn create_acls(&mut self, acls: impl IntoIterator<Item = Acl>) -> Call<'_, Results<Acl>> {
        let batch = Batch::altering(acls.into_iter().map(|acl| (acl, ())), |_| Route::Controller);
        self.call(
            batch.refuse(|acl, ()| acl.has_filter_code(), "it has a code that only a filter may have").run(
                |items, _| {
                    CreateAclsRequest::default()
                        .creations(Vec::from_iter(items.iter().map(|(acl, ())| creation(acl))))
                },
                |response, answers| {
                    let results = response.results.iter();
                    answers.give_all(
                        results.map(|it| AdminErrorKind::check(it.error_code, it.error_message.as_deref())),
                    );
                    Ok(())
                },
            ),
        )
    }

    /// The ACLs that pass a filter.
    pub fn describe_acls(&mut self, filter: AclFilter) -> Call<'_, Result<Vec<Acl>, AdminError>> {
        let ask = move |_| fill!(DescribeAclsRequest, filter);
        self.call(Batch::question(Route::Any, ask, |response, _| described(response)))
    }

    /// Deletes the ACLs that pass each filter, and gives them. No filter deletes nothing.
    /// If an answer was lost and the request sent again, those that the first attempt deleted are not given.
    pub fn delete_acls(
        &mut self,
        filters: impl IntoIterator<Item = impl Into<AclFilter>>,
    ) -> Call<'_, Results<AclFilter, Vec<Acl>>> {
        let items = filters.into_iter().map(|filter| (filter.into(), ()));
        // A broker fails a whole request for one such code.
        let is_unknown = |filter: &AclFilter, (): &()| {
            [filter.resource_type, filter.pattern_type, filter.operation, filter.permission]
                .iter()
                .any(|&code| code < ANY)
        };
        self.call(
            Batch::altering(items, |_| Route::Controller)
                .refuse(is_unknown, "it has a code that means nothing")
                .run(
                    |items, _| {
                        let filters = items.iter().map(|(filter, ())| fill!(DeleteAclsFilter, filter));
                        DeleteAclsRequest::default().filters(Vec::from_iter(filters))
                    },
                    |response, answers| {
                        answers.give_all(response.filter_results.into_iter().map(deleted));
                        Ok(())
                    },
                ),
        )
    }
}

fn creation(acl: &Acl) -> AclCreation {
    AclCreation::default()
        .resource_type(i8::from(&acl.resource_type))
        .resource_name(&*acl.resource_name)
        .resource_pattern_type(i8::from(&acl.pattern_type))
        .principal(&*acl.principal)
        .host(&*acl.host)
        .operation(i8::from(&acl.operation))
        .permission_type(i8::from(&acl.permission))
}

fn described(response: DescribeAclsResponse) -> Result<Vec<Acl>, AdminErrorKind> {
    AdminErrorKind::check(response.error_code, response.error_message.as_deref())?;
    if response.resources.iter().map(|it| it.resource_name.len() * it.acls.len()).sum::<usize>()
        > MAX_NAME_BYTES
    {
        return Err(AdminErrorKind::Protocol("has too many ACLs; narrow the filter".into()));
    }
    let mut acls = Vec::new();
    for mut resource in response.resources {
        acls.extend(std::mem::take(&mut resource.acls).into_iter().map(|entry| acl!(resource, entry)));
    }
    acls.sort();
    Ok(acls)
}

fn deleted(result: DeleteAclsFilterResult) -> Result<Vec<Acl>, AdminErrorKind> {
    AdminErrorKind::check(result.error_code, result.error_message.as_deref())?;
    let each = result.matching_acls.into_iter().map(|entry| {
        AdminErrorKind::check(entry.error_code, entry.error_message.as_deref()).map(|()| acl!(entry, entry))
    });
    each.collect()
}

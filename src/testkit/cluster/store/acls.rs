//! The ACLs, and what they let a client do.

use std::collections::BTreeMap;

use crate::admin::{Acl, AclOperation, AclPermission, PatternType, ResourceType};
use crate::protocol::ErrorCode;
use crate::testkit::cluster::request::{Context, Principal, require};

const MAX_ACLS: usize = 10_000;
pub(super) const CLUSTER_NAME: &str = "kafka-cluster";

/// A resource that no ACL covers is open to all, and a client that has not logged in may do anything.
#[derive(Default)]
pub(in crate::testkit::cluster) struct Acls(BTreeMap<Acl, Principal>);

impl Acls {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Acl> {
        self.0.keys()
    }

    pub(super) fn add(&mut self, acl: Acl) -> Result<(), ErrorCode> {
        require(self.0.len() < MAX_ACLS, ErrorCode::POLICY_VIOLATION)?;
        let principal = Principal::named(&acl.principal);
        self.0.insert(acl, principal);
        Ok(())
    }

    pub(super) fn remove(&mut self, picks: impl Fn(&Acl) -> bool) -> Vec<Acl> {
        self.0.extract_if(.., |acl, _| picks(acl)).map(|(acl, _)| acl).collect()
    }

    pub(in crate::testkit::cluster) fn check_topic(
        &self,
        context: Context,
        operation: AclOperation,
        name: &str,
    ) -> Result<(), ErrorCode> {
        require(
            self.allows(context, operation, ResourceType::Topic, name),
            ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        )
    }

    pub(in crate::testkit::cluster) fn check_group(
        &self,
        context: Context,
        operation: AclOperation,
        id: &str,
    ) -> Result<(), ErrorCode> {
        require(
            self.allows(context, operation, ResourceType::Group, id),
            ErrorCode::GROUP_AUTHORIZATION_FAILED,
        )
    }

    pub(in crate::testkit::cluster) fn check_transaction(
        &self,
        context: Context,
        operation: AclOperation,
        id: &str,
    ) -> Result<(), ErrorCode> {
        let is_allowed = self.allows(context, operation, ResourceType::TransactionalId, id);
        require(is_allowed, ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    }

    pub(in crate::testkit::cluster) fn check_cluster(
        &self,
        context: Context,
        operation: AclOperation,
    ) -> Result<(), ErrorCode> {
        let is_allowed = self.allows(context, operation, ResourceType::Cluster, CLUSTER_NAME);
        require(is_allowed, ErrorCode::CLUSTER_AUTHORIZATION_FAILED)
    }

    fn allows(&self, context: Context, operation: AclOperation, kind: ResourceType, name: &str) -> bool {
        let Some(principal) = context.requester.principal else { return true };
        let covering = self.0.iter().filter(|(acl, _)| acl.resource_type == kind && covers(acl, name));
        if covering.clone().next().is_none() {
            return true;
        }
        let is_from = |host: &str| host == "*" || host.parse() == Ok(context.requester.host);
        let own = covering
            .filter(|&(acl, &named)| (named == principal || acl.principal == "User:*") && is_from(&acl.host));
        let (denials, grants): (Vec<_>, Vec<_>) =
            own.map(|(acl, _)| acl).partition(|acl| acl.permission == AclPermission::Deny);
        let is_named = |acl: &&Acl| acl.operation == operation || acl.operation == AclOperation::All;
        !denials.iter().any(is_named)
            && grants.iter().any(|acl| is_named(acl) || implies(acl.operation, operation))
    }
}

pub(super) fn covers(acl: &Acl, name: &str) -> bool {
    match acl.pattern_type {
        PatternType::Prefixed => name.starts_with(&acl.resource_name),
        _ => acl.resource_name == name || acl.resource_name == "*",
    }
}

fn implies(granted: AclOperation, wanted: AclOperation) -> bool {
    use AclOperation::{Alter, AlterConfigs, Delete, Describe, DescribeConfigs, Read, Write};
    matches!((granted, wanted), (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs))
}

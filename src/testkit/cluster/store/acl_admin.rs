//! CreateAcls, DescribeAcls and DeleteAcls.

use super::LogStore;
use super::acls::{CLUSTER_NAME, covers};
use crate::admin::{Acl, AclOperation, AclPermission, PatternType, ResourceType};
use crate::common::Escaped;
use crate::protocol::ErrorCode;
use crate::protocol::messages::*;
use crate::testkit::cluster::request::{Context, Refusal, code_of};

/// In a filter, the code that passes anything.
const ANY: i8 = 1;
/// The pattern type in a filter that passes every pattern which covers a name.
const COVERING: i8 = 2;
const MAX_TEXT: usize = 1024;

impl LogStore {
    pub(in crate::testkit::cluster) fn create_acls(
        &mut self,
        request: &CreateAclsRequest,
        context: Context,
    ) -> CreateAclsResponse {
        let allowed = context.injected().and(self.topics.acls.check_cluster(context, AclOperation::Alter));
        let results = request.creations.iter().map(|creation| {
            let checked = allowed.map_err(|code| (code, None)).and_then(|()| to_acl(creation));
            let added = checked.and_then(|acl| self.topics.acls.add(acl).map_err(|code| (code, None)));
            let (code, message) = added.err().unwrap_or_default();
            AclCreationResult::default().error_code(code).error_message(message)
        });
        CreateAclsResponse::default().throttle_time_ms(context.throttle_ms()).results(Vec::from_iter(results))
    }

    pub(in crate::testkit::cluster) fn describe_acls(
        &mut self,
        request: &DescribeAclsRequest,
        context: Context,
    ) -> DescribeAclsResponse {
        let allowed = context.injected().and(self.topics.acls.check_cluster(context, AclOperation::Describe));
        let filter = DeleteAclsFilter::default()
            .resource_type_filter(request.resource_type_filter)
            .resource_name_filter(request.resource_name_filter.clone())
            .pattern_type_filter(request.pattern_type_filter)
            .principal_filter(request.principal_filter.clone())
            .host_filter(request.host_filter.clone())
            .operation(request.operation)
            .permission_type(request.permission_type);
        let found =
            Vec::from_iter(self.topics.acls.iter().filter(|acl| allowed.is_ok() && passes(acl, &filter)));
        let has_same_pattern = |one: &&Acl, next: &&Acl| {
            (one.resource_type, &one.resource_name, one.pattern_type)
                == (next.resource_type, &next.resource_name, next.pattern_type)
        };
        let response = DescribeAclsResponse::default().throttle_time_ms(context.throttle_ms());
        response
            .error_code(code_of(&allowed))
            .resources(Vec::from_iter(found.chunk_by(has_same_pattern).map(described)))
    }

    pub(in crate::testkit::cluster) fn delete_acls(
        &mut self,
        request: &DeleteAclsRequest,
        context: Context,
    ) -> DeleteAclsResponse {
        let allowed = context.injected().and(self.topics.acls.check_cluster(context, AclOperation::Alter));
        let results = request.filters.iter().map(|filter| {
            let removed = self.topics.acls.remove(|acl| allowed.is_ok() && passes(acl, filter));
            let result = DeleteAclsFilterResult::default().error_code(code_of(&allowed));
            result.matching_acls(Vec::from_iter(removed.into_iter().map(deleted)))
        });
        DeleteAclsResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .filter_results(Vec::from_iter(results))
    }
}

fn to_acl(creation: &AclCreation) -> Result<Acl, Refusal> {
    let acl = Acl {
        resource_type: creation.resource_type.into(),
        resource_name: creation.resource_name.clone(),
        pattern_type: creation.resource_pattern_type.into(),
        principal: creation.principal.clone(),
        host: creation.host.clone(),
        operation: creation.operation.into(),
        permission: creation.permission_type.into(),
    };
    let has_unknown_code = matches!(acl.resource_type, ResourceType::Other(_))
        || matches!(acl.pattern_type, PatternType::Other(_))
        || matches!(acl.operation, AclOperation::Other(_))
        || matches!(acl.permission, AclPermission::Other(_));
    let problem = if has_unknown_code {
        "the ACL has a code that is unknown, or only for filters".to_owned()
    } else if [&acl.resource_name, &acl.principal, &acl.host]
        .iter()
        .any(|text| !(1..=MAX_TEXT).contains(&text.len()))
    {
        format!("an ACL's resource, principal and host must have from 1 to {MAX_TEXT} bytes")
    } else if acl.resource_type == ResourceType::Cluster && acl.resource_name != CLUSTER_NAME {
        format!("the cluster's name is {CLUSTER_NAME}")
    } else if !acl.principal.contains(':') {
        format!("the principal {} is not a type and a name, as in User:alice", Escaped(&acl.principal))
    } else {
        return Ok(acl);
    };
    Err((ErrorCode::INVALID_REQUEST, Some(problem)))
}

fn passes(acl: &Acl, filter: &DeleteAclsFilter) -> bool {
    let has_code = |wanted: i8, code: i8| wanted == ANY || wanted == code;
    let has_text =
        |wanted: &Option<String>, text: &str| wanted.as_deref().is_none_or(|wanted| wanted == text);
    let has_pattern = match filter.pattern_type_filter {
        COVERING => filter.resource_name_filter.as_deref().is_none_or(|name| covers(acl, name)),
        wanted => {
            has_code(wanted, (&acl.pattern_type).into())
                && has_text(&filter.resource_name_filter, &acl.resource_name)
        }
    };
    has_pattern
        && has_code(filter.resource_type_filter, (&acl.resource_type).into())
        && has_code(filter.operation, (&acl.operation).into())
        && has_code(filter.permission_type, (&acl.permission).into())
        && has_text(&filter.principal_filter, &acl.principal)
        && has_text(&filter.host_filter, &acl.host)
}

/// The ACLs of one pattern.
fn described(acls: &[&Acl]) -> DescribedAclResource {
    let entries = acls.iter().map(|acl| {
        let entry = DescribedAcl::default().principal(&acl.principal).host(&acl.host);
        entry.operation(i8::from(&acl.operation)).permission_type(i8::from(&acl.permission))
    });
    DescribedAclResource::default()
        .resource_type(i8::from(&acls[0].resource_type))
        .resource_name(&acls[0].resource_name)
        .pattern_type(i8::from(&acls[0].pattern_type))
        .acls(Vec::from_iter(entries))
}

fn deleted(acl: Acl) -> DeletedAcl {
    DeletedAcl::default()
        .resource_type(i8::from(&acl.resource_type))
        .resource_name(acl.resource_name)
        .pattern_type(i8::from(&acl.pattern_type))
        .principal(acl.principal)
        .host(acl.host)
        .operation(i8::from(&acl.operation))
        .permission_type(i8::from(&acl.permission))
}

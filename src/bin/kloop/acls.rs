//! `kloop acls`.

use kloop::admin::{Acl, AclFilter, AclOperation, Admin, ResourceType};
use serde_json::json;

use crate::arguments::{AclRule, Acls};
use crate::console::{escape, tell};
use crate::result::Result;
use crate::settings::PATIENCE;
use crate::table::Table;

pub(crate) fn run(admin: &mut Admin, command: Acls) -> Result<()> {
    match command {
        Acls::List { principal, form } => {
            let filter = principal.into_iter().fold(AclFilter::all(), AclFilter::principal);
            let rows = admin.describe_acls(filter).wait(PATIENCE)?.into_iter().map(|acl| {
                let (permission, operation) = (word_for(acl.permission), word_for(acl.operation));
                let (kind, pattern) = (word_for(acl.resource_type), word_for(acl.pattern_type));
                [acl.principal, permission, operation, kind, acl.resource_name, pattern, acl.host]
                    .map(|cell| json!(cell))
            });
            Table::new(&["PRINCIPAL", "PERMISSION", "OPERATION", "TYPE", "NAME", "PATTERN", "HOST"], rows)
                .print(form)
        }
        Acls::Add(rule) => {
            let added =
                admin.create_acls(expand(&rule)?).wait(PATIENCE).all().map_err(|failed| failed.error)?;
            tell(format_args!("ACLs added: {}", added.len()));
            Ok(())
        }
        Acls::Delete(rule) => {
            let deleted =
                admin.delete_acls(expand(&rule)?).wait(PATIENCE).all().map_err(|failed| failed.error)?;
            let count = deleted.values().flatten().count();
            // Whoever takes a right away must learn that a slip has left it in place.
            if count < deleted.len() {
                return Err(format!(
                    "only {count} of these {} ACLs existed and were deleted; see acls list",
                    deleted.len()
                )
                .into());
            }
            tell(format_args!("ACLs deleted: {count}"));
            Ok(())
        }
    }
}

/// A variant's name as the command line has it, such as `describe-configs`.
fn word_for(variant: impl std::fmt::Debug) -> String {
    let mut word = String::new();
    for char in format!("{variant:?}").chars() {
        if char.is_uppercase() && !word.is_empty() {
            word.push('-');
        }
        word.push(char.to_ascii_lowercase());
    }
    word
}

/// Takes Java's spellings too, such as `DescribeConfigs`.
fn operation_named(name: &str) -> Result<AclOperation> {
    let known = (0..=i8::MAX)
        .map(AclOperation::from)
        .filter(|operation| !matches!(operation, AclOperation::Other(_)));
    let plain = name.replace(['-', '_'], "");
    known.clone().find(|operation| format!("{operation:?}").eq_ignore_ascii_case(&plain)).ok_or_else(|| {
        let words = Vec::from_iter(known.map(word_for)).join(", ");
        format!("{} is no operation; there are {words}", escape(name.as_bytes())).into()
    })
}

fn expand(rule: &AclRule) -> Result<Vec<Acl>> {
    let resources = [
        (ResourceType::Topic, rule.topic.as_deref()),
        (ResourceType::Group, rule.group.as_deref()),
        (ResourceType::TransactionalId, rule.transactional_id.as_deref()),
        (ResourceType::Cluster, rule.is_for_cluster.then_some("kafka-cluster")),
    ];
    let mut acls = Vec::new();
    for operation in &rule.operations {
        let operation = operation_named(operation)?;
        for (kind, name) in resources.into_iter().filter_map(|(kind, name)| Some((kind, name?))) {
            let make = if rule.deny { Acl::deny } else { Acl::allow };
            let acl = make(&rule.principal, operation, kind, name).host(&rule.host);
            acls.push(if rule.prefixed { acl.prefixed() } else { acl });
        }
    }
    Ok(acls)
}

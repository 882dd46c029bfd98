//! Finds a member by its ids, in the same way under both protocols.

use std::collections::BTreeMap;

use super::require;
use crate::protocol::ErrorCode;

pub(super) trait MayBeStatic {
    fn instance_id(&self) -> Option<&str>;
}

/// A group's members, by id.
pub(super) trait Roster<M> {
    fn holder_of(&self, instance_id: Option<&str>) -> Option<&String>;
    /// A member that names an instance id must be its holder.
    fn member(&mut self, id: &str, instance_id: Option<&str>) -> Result<&mut M, ErrorCode>;
}

impl<M: MayBeStatic> Roster<M> for BTreeMap<String, M> {
    fn holder_of(&self, instance_id: Option<&str>) -> Option<&String> {
        let wanted = Some(instance_id?);
        self.iter().find(|(_, member)| member.instance_id() == wanted).map(|(id, _)| id)
    }

    fn member(&mut self, id: &str, instance_id: Option<&str>) -> Result<&mut M, ErrorCode> {
        if instance_id.is_some() {
            let holder = self.holder_of(instance_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
            require(holder == id, ErrorCode::FENCED_INSTANCE_ID)?;
        }
        self.get_mut(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }
}

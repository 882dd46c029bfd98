//! Finds a member by its ids, in the same way under both protocols.

use std::collections::BTreeMap;

use super::require;
use crate::protocol::ErrorCode;
use crate::protocol::messages::LeavingMember;
use crate::server::Call;

/// How much of a client's name is kept.
pub(super) const MAX_NAME_CHARS: usize = 255;

/// Who a member's last request came from.
#[derive(Default)]
pub(super) struct Client {
    pub(super) id: String,
    pub(super) host: String,
}

impl Client {
    pub(super) fn of<R>(call: &Call<R>) -> Self {
        let id = format!("{:.MAX_NAME_CHARS$}", call.header.client_id.as_deref().unwrap_or(""));
        Self { id, host: format!("/{}", call.connection.peer.ip()) }
    }

    pub(super) fn size(&self) -> usize {
        self.id.len() + self.host.len()
    }
}

pub(super) trait MayBeStatic {
    fn instance_id(&self) -> Option<&str>;
}

/// A group's members, by id.
pub(super) trait Roster<M> {
    /// An operator removes a static member by its instance id alone.
    fn id_of(&self, leaving: &LeavingMember) -> String {
        let holder =
            self.holder_of(leaving.group_instance_id.as_deref()).filter(|_| leaving.member_id.is_empty());
        holder.unwrap_or(&leaving.member_id).clone()
    }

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

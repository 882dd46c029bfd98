//! Listing and deleting groups, and removing their members.

use super::cluster::list_everywhere;
use super::{coordinator_of, named, names};
use crate::admin::engine::Batch;
use crate::admin::{Admin, AdminError, AdminErrorKind, Call, GroupState, GroupType, Listing, Results};
use crate::protocol::messages::{
    DeleteGroupsRequest, LeaveGroupRequest, LeavingMember, ListGroupsRequest, ListedGroup,
};

/// A group, as its coordinator lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupListing {
    /// Its protocol.
    pub group_type: GroupType,
    /// What its members are, such as `consumer` or `connect`. It is empty if the group has only ever had offsets.
    pub protocol_type: String,
    /// Its state, from Kafka 2.6 on.
    pub state: Option<GroupState>,
}

/// A member of a group, by either of its ids.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum MemberRef {
    /// The id that [`describe_groups`](Admin::describe_groups) shows.
    Id(String),
    /// A static member's `group.instance.id`.
    InstanceId(String),
}

impl Admin {
    /// Every group of every type, by id.
    pub fn list_groups(&mut self) -> Call<'_, Result<Listing<GroupListing>, AdminError>> {
        self.call(list_everywhere::<ListGroupsRequest, _>(|response| {
            AdminErrorKind::check(response.error_code, None)?;
            Ok(response.groups.into_iter().map(listing).collect())
        }))
    }

    /// Deletes groups of any type, with their offsets. One that has members is refused.
    pub fn delete_groups(
        &mut self,
        groups: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Call<'_, Results<String>> {
        self.call(Batch::altering(named(groups), |id| coordinator_of(id)).run(
            |items, _| DeleteGroupsRequest::default().groups_names(names(items)),
            |response, answers| {
                for group in response.results {
                    answers.give(&group.group_id, group.error_code, group.error_message.as_deref(), ());
                }
                Ok(())
            },
        ))
    }

    /// Takes members out of a classic or KIP-848 group, so that it need not wait out their sessions. One that is
    /// still running joins again. Kafka has no way to do this in the other types.
    pub fn remove_members(
        &mut self,
        group: &str,
        members: impl IntoIterator<Item = MemberRef>,
    ) -> Call<'_, Results<MemberRef>> {
        let items = members.into_iter().map(|member| (member, ()));
        let batch = Batch::altering(items, |_| coordinator_of(group));
        let group = group.to_owned();
        self.call(batch.run(
            move |items, _| {
                let members = Vec::from_iter(items.iter().map(|(member, ())| leaving(member)));
                LeaveGroupRequest::default().group_id(&*group).members(members)
            },
            |response, answers| {
                AdminErrorKind::check(response.error_code, None)?;
                for left in response.members {
                    // A coordinator may fill in the id that the request left out.
                    answers.give(&MemberRef::Id(left.member_id), left.error_code, None, ());
                    let instance = MemberRef::InstanceId(left.group_instance_id.unwrap_or_default());
                    answers.give(&instance, left.error_code, None, ());
                }
                Ok(())
            },
        ))
    }
}

fn listing(group: ListedGroup) -> (String, GroupListing) {
    let group_type = match group.group_type.to_ascii_lowercase() {
        // A broker that names no type has only the one.
        name if name.is_empty() => GroupType::Classic,
        name => name.into(),
    };
    let state = (!group.group_state.is_empty()).then(|| group.group_state.into());
    (group.group_id, GroupListing { group_type, protocol_type: group.protocol_type, state })
}

fn leaving(member: &MemberRef) -> LeavingMember {
    let leaving = LeavingMember::default().reason("an operator removed it");
    match member {
        MemberRef::Id(id) => leaving.member_id(&**id),
        MemberRef::InstanceId(id) => leaving.group_instance_id(&**id),
    }
}

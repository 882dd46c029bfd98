//! A classic group as an operator sees it.

use bytes::Bytes;

use super::member::Member;
use super::{ClassicGroup, Phase};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    ConsumerProtocolSubscription, DescribedClassicGroup, DescribedClassicMember, ListedGroup,
};

impl ClassicGroup {
    pub(in crate::testkit::cluster::groups) fn listing(&self) -> ListedGroup {
        let listing = ListedGroup::default().group_type("classic").protocol_type(&*self.protocol_type);
        listing.group_state(format!("{:?}", self.phase))
    }

    /// What the members agreed on is told only while it holds.
    pub(in crate::testkit::cluster::groups) fn describe(&self) -> DescribedClassicGroup {
        let is_stable = self.phase == Phase::Stable;
        let describe = |(id, member): (&String, &Member)| {
            let metadata = member.terms.metadata(&self.protocol).filter(|_| is_stable);
            DescribedClassicMember::default()
                .member_id(&**id)
                .group_instance_id(member.instance_id.clone())
                .client_id(&*member.client.id)
                .client_host(&*member.client.host)
                .member_metadata(metadata.cloned().unwrap_or_default())
                .member_assignment(if is_stable { member.assignment.clone() } else { Bytes::new() })
        };
        DescribedClassicGroup::default()
            .group_state(self.listing().group_state)
            .protocol_type(&*self.protocol_type)
            .protocol_data(if is_stable { &*self.protocol } else { "" })
            .members(Vec::from_iter(self.members.iter().map(describe)))
    }

    /// It cannot be told what members use that are no consumers.
    pub(in crate::testkit::cluster::groups) fn check_is_legible(&self) -> Result<(), ErrorCode> {
        if self.has_members() && self.protocol_type != "consumer" {
            Err(ErrorCode::NON_EMPTY_GROUP)
        } else {
            Ok(())
        }
    }

    pub(in crate::testkit::cluster::groups) fn may_read(&self, topic: &str) -> bool {
        self.members.values().any(|member| {
            let metadata = member.terms.metadata(&self.protocol);
            let subscription =
                metadata.and_then(|bytes| ConsumerProtocolSubscription::from_bytes(bytes).ok());
            subscription.is_none_or(|subscription| subscription.topics.iter().any(|name| name == topic))
        })
    }
}

//! The assignors that move as few partitions as balance allows. They differ in how a member's past is known.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::balance::balance;
use super::{Assignor, GroupMember, LastAssignment, MemberAssignment, from_wire, owners, to_wire};
use crate::client::Cluster;
use crate::common::TopicPartition;
use crate::protocol::{Reader, Wire, Writer};

/// `sticky`: members give everything up to rebalance, and mostly get the same back.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sticky;

/// `cooperative-sticky`: members keep reading while the group rebalances, and give up only what moves.
#[derive(Clone, Copy, Debug, Default)]
pub struct CooperativeSticky;

impl Assignor for Sticky {
    fn name(&self) -> &str {
        "sticky"
    }

    fn user_data(&self, last: &LastAssignment) -> Option<Bytes> {
        let generation = last.generation?;
        let mut out = Writer::new();
        to_wire(&last.assignment.partitions)
            .write(&mut out)
            .and_then(|()| generation.write(&mut out))
            .ok()?;
        Some(out.into_bytes())
    }

    fn assign(
        &self,
        members: &[GroupMember],
        topics: &BTreeMap<String, i32>,
        _: &Cluster,
    ) -> Vec<MemberAssignment> {
        let past = |member: &GroupMember| -> Option<(Vec<TopicPartition>, Option<i32>)> {
            let mut input = Reader::new(member.user_data.as_ref()?, 0, false);
            Some((from_wire(Wire::read(&mut input).ok()?), i32::read(&mut input).ok()))
        };
        let pasts = Vec::from_iter(members.iter().map(|member| past(member).unwrap_or_default()));
        balance(
            members,
            topics,
            &owners(pasts.iter().map(|(partitions, generation)| (&partitions[..], *generation))),
        )
    }
}

impl Assignor for CooperativeSticky {
    fn name(&self) -> &str {
        "cooperative-sticky"
    }

    fn is_cooperative(&self) -> bool {
        true
    }

    fn user_data(&self, last: &LastAssignment) -> Option<Bytes> {
        Some(Bytes::copy_from_slice(&last.generation.unwrap_or(-1).to_be_bytes()))
    }

    fn assign(
        &self,
        members: &[GroupMember],
        topics: &BTreeMap<String, i32>,
        _: &Cluster,
    ) -> Vec<MemberAssignment> {
        // A subscription has had a generation of its own only since version 2.
        let in_user_data =
            |member: &GroupMember| Some(i32::from_be_bytes(member.user_data.as_deref()?.try_into().ok()?));
        let claims = members
            .iter()
            .map(|member| (&member.owned[..], member.generation.or_else(|| in_user_data(member))));
        balance(members, topics, &owners(claims))
    }
}

//! The assignors that move as few partitions as balance allows. They differ in how a member's past is known.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::balance::balance;
use super::{Assignor, GroupMember, LastAssignment, MemberAssignment, Owners, from_wire, to_wire};
use crate::client::Cluster;
use crate::common::{Sliced, Slicer, TopicPartition};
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
        Sliced::new(from_user_data(members, topics)).finish()
    }

    fn assign_in_slices<'a>(
        &self,
        members: &'a [GroupMember],
        topics: &'a BTreeMap<String, i32>,
    ) -> Option<Sliced<'a, Vec<MemberAssignment>>> {
        Some(Sliced::new(from_user_data(members, topics)))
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
        Sliced::new(from_owned(members, topics)).finish()
    }

    fn assign_in_slices<'a>(
        &self,
        members: &'a [GroupMember],
        topics: &'a BTreeMap<String, i32>,
    ) -> Option<Sliced<'a, Vec<MemberAssignment>>> {
        Some(Sliced::new(from_owned(members, topics)))
    }
}

async fn from_user_data(members: &[GroupMember], topics: &BTreeMap<String, i32>) -> Vec<MemberAssignment> {
    let mut slicer = Slicer::default();
    let mut pasts = Vec::new();
    for member in members {
        let (partitions, generation) = read_past(member).unwrap_or_default();
        slicer.spend(1 + partitions.len()).await;
        pasts.push((partitions, generation));
    }
    let claims = Vec::from_iter(pasts.iter().map(|(partitions, generation)| (&partitions[..], *generation)));
    let owners = Owners::of(claims, &mut slicer).await;
    balance(members, topics, &owners, &mut slicer).await
}

fn read_past(member: &GroupMember) -> Option<(Vec<TopicPartition>, Option<i32>)> {
    let mut input = Reader::new(member.user_data.as_ref()?, 0, false);
    Some((from_wire(Wire::read(&mut input).ok()?), i32::read(&mut input).ok()))
}

async fn from_owned(members: &[GroupMember], topics: &BTreeMap<String, i32>) -> Vec<MemberAssignment> {
    let mut slicer = Slicer::default();
    // A subscription has had a generation of its own only since version 2.
    let in_user_data =
        |member: &GroupMember| Some(i32::from_be_bytes(member.user_data.as_deref()?.try_into().ok()?));
    let claims = Vec::from_iter(
        members.iter().map(|member| (&member.owned[..], member.generation.or_else(|| in_user_data(member)))),
    );
    let owners = Owners::of(claims, &mut slicer).await;
    balance(members, topics, &owners, &mut slicer).await
}

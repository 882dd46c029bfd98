//! The first half of a rebalance: gathering the members, and choosing a leader and a protocol.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::member::{Member, Terms};
use super::{ClassicGroup, Phase};
use crate::common::after;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{JoinGroupMember, JoinGroupRequest, JoinGroupResponse};
use crate::testkit::cluster::groups::reply::{Caller, Reply};
use crate::testkit::cluster::groups::roster::{Client, MAX_NAME_CHARS, Roster};
use crate::testkit::cluster::groups::{MAX_MEMBERS, Surroundings, require};

/// Of one member.
const MAX_PROTOCOLS: usize = 32;

/// What follows once a join is accepted.
enum Admission {
    /// It must ask again with its new id (KIP-394), so that a retried first join leaves no ghost.
    Promised,
    Rebalance,
    /// Nothing has changed, so it gets the current generation.
    Unchanged,
    /// A static member is back under a new id, and keeps its assignment (KIP-345).
    Replaced {
        old_id: String,
    },
}

impl ClassicGroup {
    pub(super) fn join(
        &mut self,
        request: &JoinGroupRequest,
        client: Client,
        caller: Caller,
        around: &mut Surroundings<'_>,
    ) {
        let mut id = request.member_id.clone();
        let version = caller.context.version;
        if id.is_empty() {
            let name = request.group_instance_id.as_deref().unwrap_or(&client.id);
            id = format!("{name:.MAX_NAME_CHARS$}-{:?}", around.random_id());
        }
        let admission = self.admit(&id, request, version, around);
        if let Some(member) = self.members.get_mut(&id).filter(|_| admission.is_ok()) {
            member.client = client;
        }
        let reply = match admission {
            Err(code) => Reply::failed_join(caller, &request.member_id, code),
            Ok(Admission::Promised) => Reply::failed_join(caller, &id, ErrorCode::MEMBER_ID_REQUIRED),
            Ok(Admission::Unchanged) => Reply::Join(caller, self.generation_for(&id)),
            Ok(Admission::Replaced { old_id }) => {
                let response = self.generation_for(&id).skip_assignment(id == self.leader);
                // An older leader cannot be told to skip the assignment, so it must not learn that it leads.
                let hides = response.skip_assignment && version < 9;
                let as_follower = |response: JoinGroupResponse| {
                    response.skip_assignment(false).leader(old_id).members(Vec::new())
                };
                Reply::Join(caller, if hides { as_follower(response) } else { response })
            }
            Ok(Admission::Rebalance) => {
                let member = self.members.get_mut(&id).expect("it was just admitted");
                member.fail_calls(&id, ErrorCode::REBALANCE_IN_PROGRESS, &mut self.replies);
                member.waiting_join = Some(caller);
                return self.rebalance(around.now);
            }
        };
        self.replies.push(reply);
    }

    fn admit(
        &mut self,
        id: &str,
        request: &JoinGroupRequest,
        version: i16,
        around: &Surroundings<'_>,
    ) -> Result<Admission, ErrorCode> {
        let instance_id = request.group_instance_id.as_deref();
        let now = around.now;
        require(request.protocols.len() <= MAX_PROTOCOLS, ErrorCode::INVALID_REQUEST)?;
        require(self.is_compatible(request), ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        let terms = Terms::of(request);
        around.check_room(terms.size() + request.protocol_type.len())?;
        if request.member_id.is_empty() {
            if let Some(old_id) = self.members.holder_of(instance_id).cloned() {
                return Ok(self.replace(old_id, id, terms, now));
            }
            let count = self.members.len() + self.promised.len();
            require(count < MAX_MEMBERS, ErrorCode::GROUP_MAX_SIZE_REACHED)?;
            if instance_id.is_none() && version >= 4 {
                self.promised.insert(id.to_owned(), after(now, terms.session_timeout));
                return Ok(Admission::Promised);
            }
        } else if instance_id.is_some() || self.promised.remove(id).is_none() {
            return self.rejoin(id, instance_id, terms);
        }
        self.protocol_type.clone_from(&request.protocol_type);
        self.members.insert(id.to_owned(), Member::new(request.group_instance_id.clone(), terms, now));
        Ok(Admission::Rebalance)
    }

    fn rejoin(&mut self, id: &str, instance_id: Option<&str>, terms: Terms) -> Result<Admission, ErrorCode> {
        // A leader joins a stable group again when it has seen topics change.
        let is_settled =
            self.phase == Phase::CompletingRebalance || (self.phase == Phase::Stable && self.leader != id);
        let member = self.members.member(id, instance_id)?;
        if is_settled && member.terms.protocols == terms.protocols {
            return Ok(Admission::Unchanged);
        }
        member.terms = terms;
        Ok(Admission::Rebalance)
    }

    fn replace(&mut self, old_id: String, id: &str, terms: Terms, now: Instant) -> Admission {
        let mut member = self.members.remove(&old_id).expect("it holds the instance id");
        member.fail_calls(&old_id, ErrorCode::FENCED_INSTANCE_ID, &mut self.replies);
        self.members.insert(id.to_owned(), Member { terms, heard_at: now, ..member });
        if self.leader == old_id {
            id.clone_into(&mut self.leader);
        }
        // While the leader is assigning, it does so under the old id.
        let is_settled = self.phase == Phase::Stable && self.vote() == self.protocol;
        if is_settled { Admission::Replaced { old_id } } else { Admission::Rebalance }
    }

    fn is_compatible(&self, request: &JoinGroupRequest) -> bool {
        !request.protocol_type.is_empty()
            && (self.members.is_empty() || request.protocol_type == self.protocol_type)
            && request.protocols.iter().any(|protocol| self.is_common(&protocol.name))
    }

    fn is_common(&self, protocol: &str) -> bool {
        self.members.values().all(|member| member.terms.metadata(protocol).is_some())
    }

    /// Each member votes for its favourite of the protocols that all have. The leader's order breaks a tie.
    fn vote(&self) -> String {
        let offered = self.members.get(&self.leader).into_iter().flat_map(|leader| &leader.terms.protocols);
        let common = Vec::from_iter(offered.map(|(name, _)| name).filter(|name| self.is_common(name)));
        let votes = Vec::from_iter(self.members.values().filter_map(|member| {
            member.terms.protocols.iter().map(|(name, _)| name).find(|name| common.contains(name))
        }));
        let winner =
            common.iter().min_by_key(|&name| Reverse(votes.iter().filter(|&vote| vote == name).count()));
        winner.map(|&name| name.clone()).unwrap_or_default()
    }

    /// Starts a rebalance, or carries on with the one that is gathering members.
    pub(super) fn rebalance(&mut self, now: Instant) {
        if self.phase == Phase::Empty {
            return self.end_join(now);
        } else if self.phase != Phase::PreparingRebalance {
            for member in self.members.values_mut() {
                if let Some(caller) = member.waiting_sync.take() {
                    self.replies.push(Reply::failed_sync(caller, ErrorCode::REBALANCE_IN_PROGRESS));
                    member.heard_at = now;
                }
            }
            self.phase = Phase::PreparingRebalance;
            self.start_timer(now);
        }
        self.end_join_if_all_came(now);
    }

    pub(super) fn end_join_if_all_came(&mut self, now: Instant) {
        let is_nobody_expected = self.promised.is_empty() || self.members.is_empty();
        let all_came =
            is_nobody_expected && self.members.values().all(|member| member.waiting_join.is_some());
        if self.phase == Phase::PreparingRebalance && all_came {
            self.end_join(now);
        }
    }

    /// Starts the next generation with those who came. A static member that did not keeps its place.
    pub(super) fn end_join(&mut self, now: Instant) {
        self.remove(|_, member| member.waiting_join.is_none() && member.instance_id.is_none());
        self.start_timer(now);
        let present = || self.members.iter().filter(|(_, member)| member.waiting_join.is_some());
        match present().find(|(id, _)| **id == self.leader).or_else(|| present().next()) {
            Some((leader, _)) => (self.phase, self.leader) = (Phase::CompletingRebalance, leader.clone()),
            None if self.members.is_empty() => {
                self.phase = Phase::Empty;
                self.protocol_type = String::new();
            }
            None => {
                // Only absent static members remain, and none can lead. A timeout of zero must not spin.
                self.deadline = self.deadline.max(Some(after(now, Duration::from_secs(1))));
                return;
            }
        }
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.vote();
        let mut callers = Vec::new();
        for (id, member) in &mut self.members {
            member.heard_at = now;
            member.is_new = false;
            member.owes_sync = true;
            member.assignment = Bytes::new();
            callers.extend(member.waiting_join.take().map(|caller| (id.clone(), caller)));
        }
        for (id, caller) in callers {
            self.replies.push(Reply::Join(caller, self.generation_for(&id)));
        }
    }

    fn generation_for(&self, id: &str) -> JoinGroupResponse {
        let describe = |(id, member): (&String, &Member)| {
            JoinGroupMember::default()
                .member_id(id.as_str())
                .group_instance_id(member.instance_id.clone())
                .metadata(member.terms.metadata(&self.protocol).cloned().unwrap_or_default())
        };
        let members =
            if id == self.leader { self.members.iter().map(describe).collect() } else { Vec::new() };
        JoinGroupResponse::default()
            .generation_id(self.generation)
            .protocol_type(self.protocol_type.as_str())
            .protocol_name(self.protocol.as_str())
            .leader(self.leader.as_str())
            .member_id(id)
            .members(members)
    }
}

//! [`Admin`]: looks at and changes a cluster's topics, settings, groups and access, on the caller's loop.

mod api;
mod call;
mod calls;
mod config;
mod engine;
mod error;
mod results;
mod ticket;

pub use api::{Admin, Event};
pub use call::Call;
pub use calls::acls::{Acl, AclFilter, AclOperation, AclPermission, PatternType, ResourceType};
pub use calls::cluster::{LogDir, ReplicaSize};
pub use calls::configs::{ConfigChange, ConfigEntry, ConfigResource, ConfigSource};
pub use calls::features::{Feature, FeatureUpdate};
pub use calls::group_descriptions::{GroupDescription, GroupState, GroupType, MemberDescription};
pub use calls::group_offsets::Lag;
pub use calls::groups::{GroupListing, MemberRef};
pub use calls::quorum::{Quorum, QuorumReplica};
pub use calls::quotas::{QuotaChange, QuotaEntity, QuotaScope, Quotas};
pub use calls::replicas::{Election, ElectionType, Reassignment};
pub use calls::scram::{NewScramCredential, ScramInfo};
pub use calls::tokens::{DelegationToken, NewDelegationToken};
pub use calls::topics::{NewPartitions, NewTopic};
pub use calls::transactions::{
    ActiveProducer, TransactionDescription, TransactionListing, TransactionStatus,
};
pub use config::AdminConfig;
pub use error::{AdminError, AdminErrorKind};
pub use results::{ItemError, Listing, Results};
pub use ticket::{Ending, Ticket};

pub use crate::client::{FoundOffset, IsolationLevel, OffsetQuery};
pub use crate::common::{NodeId, Offset, TopicPartition};

#[cfg(test)]
mod tests;

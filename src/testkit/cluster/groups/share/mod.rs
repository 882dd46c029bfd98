//! Share groups (KIP-932).

mod admin;
mod deliveries;
mod fetches;
mod group;
mod sessions;

pub(in crate::testkit::cluster) use fetches::ShareFetches;
pub(super) use group::ShareGroup;

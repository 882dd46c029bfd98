//! Makes sure that a new connection leads to the same cluster, before a batch with our producer id goes out on it.
//!
//! A cluster that has taken another's place gives out the same producer ids again. It would take our batches for another
//! producer's duplicates, acknowledge them and drop them. It often has the old cluster id too, but never the old topic ids.

use crate::client::{Destination, NetworkClient};
use crate::network::ConnectionId;
use crate::protocol::ApiKey;

/// From this version on a Produce request names each topic by its id, which no other cluster knows.
const FIRST_VERSION_WITH_IDS: i16 = 13;

#[derive(Clone, Copy, Default)]
pub(crate) enum Confirmation {
    #[default]
    Lacking,
    /// The metadata request with this number is younger than the connection.
    Requested {
        session: ConnectionId,
        request: u64,
    },
    Given(ConnectionId),
}

impl Confirmation {
    /// Says whether batches may go to a destination that is ready. If not, the metadata is on its way.
    pub(crate) fn advance(&mut self, to: &Destination, client: &mut NetworkClient) -> bool {
        let Some(session) = client.session_id(to.key()) else { return false };
        *self = match *self {
            Self::Given(given) if given == session => return true,
            _ if self.is_awaited(to, client) => return false,
            Self::Requested { session: asked, .. } if asked == session => Self::Given(session),
            _ if is_beyond_doubt(to, client) => Self::Given(session),
            _ => Self::Requested { session, request: client.metadata_mut().request_update_at_once() },
        };
        matches!(self, Self::Given(_))
    }

    pub(crate) fn is_awaited(&self, to: &Destination, client: &NetworkClient) -> bool {
        let Self::Requested { session, request } = *self else { return false };
        client.session_id(to.key()) == Some(session) && !client.metadata().has_confirmed_ids(request)
    }
}

/// Spares a producer that is starting a round trip.
fn is_beyond_doubt(to: &Destination, client: &NetworkClient) -> bool {
    let offered = client.api_versions(to).and_then(|versions| versions.range(ApiKey::PRODUCE));
    !client.may_have_lost_cluster() && offered.is_some_and(|offered| offered.contains(FIRST_VERSION_WITH_IDS))
}

//! On an older Kafka, a test of a newer feature checks the error that a user would get instead.

use kloop::client::Cluster;
use kloop::consumer::{Consumer, ConsumerError, Event, GroupProtocol};

use crate::cluster::{setting, unique};
use crate::consumer::settings;
use crate::support::Driver;

/// Whether the real cluster is older than this release of Kafka.
pub(crate) fn is_before(major: u32, minor: u32) -> bool {
    let version = setting("KAFKA_VERSION");
    let numbers = version.split('.').take(2).map(|number| number.parse::<u32>().unwrap());
    numbers.lt([major, minor])
}

/// The same for a cluster that may be the embedded one, which answers as the newest release does.
pub(crate) fn cluster_is_before(cluster: &Cluster, major: u32, minor: u32) -> bool {
    cluster.id().unwrap() != "kloop-embedded" && is_before(major, minor)
}

pub(crate) fn refuses_kip_848() -> bool {
    let is_too_old = is_before(4, 0);
    if is_too_old {
        let config = settings().group_id(unique("old")).group_protocol(GroupProtocol::Consumer);
        let mut consumer = Consumer::new(config).unwrap();
        consumer.subscribe(["any"]).unwrap();
        let cause = Driver::Waiting.until(&mut consumer, |consumer| match consumer.next_event()? {
            Event::Error(ConsumerError::Group { cause, is_fatal: true, .. }) => Some(cause),
            _ => None,
        });
        assert!(cause.is_unsupported(), "{cause}");
    }
    is_too_old
}

//! On Kafka 3, a test of a newer feature checks the error that a user would get instead.

use kloop::consumer::{Consumer, ConsumerError, Event, GroupProtocol};

use crate::cluster::{setting, unique};
use crate::consumer::settings;
use crate::support::Driver;

pub(crate) fn is_kafka_3() -> bool {
    setting("KAFKA_VERSION").starts_with('3')
}

pub(crate) fn refuses_kip_848() -> bool {
    if is_kafka_3() {
        let config = settings().group_id(unique("old")).group_protocol(GroupProtocol::Consumer);
        let mut consumer = Consumer::new(config).unwrap();
        consumer.subscribe(["any"]).unwrap();
        let cause = Driver::Waiting.until(&mut consumer, |consumer| match consumer.next_event()? {
            Event::Error(ConsumerError::Group { cause, is_fatal: true, .. }) => Some(cause),
            _ => None,
        });
        assert!(cause.is_unsupported(), "{cause}");
    }
    is_kafka_3()
}

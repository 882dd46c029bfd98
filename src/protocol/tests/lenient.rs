//! Responses as servers other than Kafka write them.

use super::hex;
use crate::protocol::messages::*;
use crate::protocol::{ApiKey, ErrorCode, Response, VersionRange};

/// Reads a body that a strict reader refuses.
#[track_caller]
fn read<R: Response>(body: &str, version: i16) -> R {
    assert!(R::decode(&hex(body), version).is_err());
    R::decode_leniently(&hex(body), version).unwrap()
}

#[test]
fn a_null_or_a_negative_length_is_read_as_empty() {
    let join: JoinGroupResponse = read("00000000 004f ffffffff ffff fffe 0001 6d ffffffff", 2);
    assert_eq!((join.error_code, &*join.member_id), (ErrorCode::MEMBER_ID_REQUIRED, "m"));
    assert!(join.leader.is_empty() && join.members.is_empty());

    let login: SaslAuthenticateResponse = read("003a 0002 6e6f ffffffff", 0);
    assert_eq!((login.error_code.0, login.error_message.as_deref()), (58, Some("no")));
}

#[test]
fn a_body_may_end_before_what_nobody_needs_and_nowhere_else() {
    let login: SaslAuthenticateResponse = read("0000 ffff 00000001 61", 1);
    assert_eq!((&login.auth_bytes.0[..], login.session_lifetime_ms), (&b"a"[..], 0));
    let heartbeat: HeartbeatResponse = read("00000000 001b", 4);
    assert_eq!(heartbeat.error_code, ErrorCode::REBALANCE_IN_PROGRESS);
    assert!(HeartbeatResponse::decode_leniently(&hex("00000000"), 4).is_err());
}

#[test]
fn a_tagged_field_that_cannot_be_read_is_left_out() {
    let versions: ApiVersionsResponse = read("0000 02 0012 0000 0003 00 00000000 01 01 02 abcd", 3);
    assert_eq!((versions.api_keys.len(), versions.finalized_features_epoch), (1, -1));
}

#[test]
fn api_versions_is_understood_in_whichever_layout_it_comes() {
    let (oldest, version) =
        ApiVersionsResponse::decode_answer(&hex("0000 00000001 0012 0000 0002"), 3).unwrap();
    assert_eq!((oldest.versions_of(ApiKey::API_VERSIONS), version), (Some(VersionRange::new(0, 2)), 0));
    for body in ["0023", "0023 ffffffff", "0023 01 00000000 00"] {
        let (refusal, _) = ApiVersionsResponse::decode_answer(&hex(body), 5).unwrap();
        assert_eq!(refusal.error_code, ErrorCode::UNSUPPORTED_VERSION);
    }
    assert!(ApiVersionsResponse::decode_answer(&hex("4854 5450"), 5).is_err());
}

#[test]
fn a_subscription_may_have_fewer_fields_than_its_version() {
    let subscription =
        ConsumerProtocolSubscription::from_bytes(&hex("0001 00000001 0001 74 ffffffff")).unwrap();
    assert_eq!((subscription.topics, subscription.generation_id), (vec!["t".to_owned()], -1));
}

#[test]
fn no_bytes_make_the_lenient_reader_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..5000 {
        let body = bytes::Bytes::from_iter(
            (0..rng.usize(..60)).map(|_| [0, 0, 1, 0xff, rng.u8(..)][rng.usize(..5)]),
        );
        accepted += usize::from(MetadataResponse::decode_leniently(&body, rng.i16(0..=13)).is_ok());
        accepted += usize::from(FetchResponse::decode_leniently(&body, rng.i16(4..=18)).is_ok());
    }
    assert!((1..10_000).contains(&accepted));
}

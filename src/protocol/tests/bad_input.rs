//! WIRE-8: cut and mutated bytes give an error, never a panic or a huge allocation.

use std::fmt::Debug;

use bytes::Bytes;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::sample::{Sample, sample};
use super::{for_each_message, hex};
use crate::protocol::messages::{self as ours, *};
use crate::protocol::*;

fn survives<M: Message + Sample + Debug + PartialEq>(
    seed: u64,
    version: Index,
    cut: Index,
    edits: &[(Index, u8)],
) {
    let version = M::VERSIONS.min + version.index((M::VERSIONS.max - M::VERSIONS.min + 1) as usize) as i16;
    let whole = sample::<M>(version, seed).to_bytes(version).unwrap();
    if whole.is_empty() {
        return;
    }
    assert!(M::decode(&whole.slice(..cut.index(whole.len())), version).is_err());

    let mut mutated = whole.to_vec();
    for (position, byte) in edits {
        *position.get_mut(&mut mutated) = *byte;
    }
    if let Ok(message) = M::decode(&mutated.into(), version) {
        let again = M::decode(&message.to_bytes(version).unwrap(), version).unwrap();
        assert!(again == message || format!("{message:?}").contains("value: NaN"), "{again:?} {message:?}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn messages_survive_cuts_and_mutations(
        seed: u64,
        version: Index,
        cut: Index,
        edits in prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), Just(0), Just(0x7f), Just(0xff)]), 1..4),
    ) {
        macro_rules! check {
            ($($name:ident)*) => { $(survives::<ours::$name>(seed, version, cut, &edits);)* };
        }
        for_each_message!(check);
    }

    #[test]
    fn headers_survive_cuts_and_mutations(cut: Index, position: Index, byte: u8) {
        let request = hex("0003 000c 00000005 0002 6162 01 07 01 aa");
        let response = hex("00000005 01 07 01 aa");
        let body_length = |frame: Bytes, is_request: bool| match is_request {
            true => RequestHeader::decode(&frame).map(|(_, body)| body.len()),
            false => ResponseHeader::decode(&frame, ApiKey::METADATA, 12).map(|(_, body)| body.len()),
        };
        for (whole, is_request) in [(request, true), (response, false)] {
            prop_assert!(body_length(whole.slice(..cut.index(whole.len())), is_request).is_err());
            let mut mutated = whole.to_vec();
            *position.get_mut(&mut mutated) = byte;
            prop_assert!(body_length(mutated.into(), is_request).unwrap_or(0) < whole.len());
        }
    }
}

#[test]
fn a_count_is_checked_before_any_allocation() {
    let kind = |bytes: &str| MetadataResponse::decode(&hex(bytes), 0).unwrap_err().kind();
    assert_eq!(kind("7fffffff 00"), DecodeErrorKind::Truncated);
    assert_eq!(kind("fffffffe"), DecodeErrorKind::InvalidLength(-2));
}

#[test]
fn a_count_that_fits_the_bytes_but_would_inflate_is_refused() {
    let mut body = hex("00000000 00100000").to_vec();
    body.resize(body.len() + 0x10_0000, 0);
    let error = FetchResponse::decode(&body.into(), 4).unwrap_err();
    assert_eq!(
        (error.kind(), error.field()),
        (DecodeErrorKind::TooManyElements, Some("FetchResponse.responses"))
    );
}

#[test]
fn the_densest_real_messages_stay_within_the_allowance() {
    let names = (0..50_000).map(|n| MetadataRequestTopic::default().name(format!("t{n}")));
    let request = MetadataRequest::default().topics(Vec::from_iter(names));
    assert_eq!(MetadataRequest::decode(&request.to_bytes(9).unwrap(), 9), Ok(request));

    let topic = FetchTopicResponse::default().partitions(vec![FetchPartitionResponse::default(); 50_000]);
    let response = FetchResponse::default().responses(vec![topic]);
    assert_eq!(FetchResponse::decode(&response.to_bytes(4).unwrap(), 4), Ok(response));
}

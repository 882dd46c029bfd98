//! Every core message and version that the `kafka-protocol` crate knows, against that crate.

use std::fmt::Debug;

use bytes::BytesMut;
use kafka_protocol::messages as theirs;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message as TheirMessage};

use super::for_each_core_message;
use super::leaves::leaves;
use super::sample::{Sample, sample};
use crate::protocol::{Message, Request, RequestHeader, ResponseHeader, Writer, messages as ours};

fn agree<Ours, Theirs>()
where
    Ours: Message + Sample + Debug + PartialEq,
    Theirs: TheirMessage + Decodable + Encodable + Debug,
{
    assert!(Theirs::VERSIONS.min <= Ours::VERSIONS.min && Theirs::VERSIONS.max + 1 >= Ours::VERSIONS.max);
    for version in Ours::VERSIONS.min..=Ours::VERSIONS.max.min(Theirs::VERSIONS.max) {
        for seed in 0..40 {
            let case = format!("{} v{version} seed {seed}", std::any::type_name::<Ours>());
            let message: Ours = sample(version, seed);
            let bytes = message.to_bytes(version).expect(&case);

            let mut rest = bytes.clone();
            let decoded = Theirs::decode(&mut rest, version).expect(&case);
            assert!(rest.is_empty(), "{case}");
            let mut expected = leaves(&message);
            if case.contains("ApiVersionsRequest") {
                // These two came with version 5, which that crate lacks.
                expected.retain(|leaf| leaf != "cluster_id=None" && leaf != "node_id=-1");
            }
            if case.contains("TxnOffsetCommit") {
                // Version 6 brought the ids, and a new name for the generation.
                expected.retain(|leaf| !leaf.starts_with("topics.topic_id="));
                expected.iter_mut().for_each(|leaf| *leaf = leaf.replace("_or_member_epoch=", "="));
            }
            assert_eq!(leaves(&decoded), expected, "{case}");

            let mut again = BytesMut::new();
            decoded.encode(&mut again, version).expect(&case);
            assert_eq!(again, bytes, "{case}");
            assert_eq!(Ours::decode(&again.freeze(), version).expect(&case), message, "{case}");
        }
    }
}

/// WIRE-4, WIRE-5, WIRE-6
#[test]
fn every_version_has_the_same_fields_and_bytes() {
    macro_rules! check {
        ($($name:ident)*) => { $(agree::<ours::$name, theirs::$name>();)* };
    }
    for_each_core_message!(check);
}

fn headers_agree<Ours: Request, Theirs: kafka_protocol::protocol::Request>() {
    for version in Ours::VERSIONS.min..=Ours::VERSIONS.max {
        let mut out = Writer::new();
        let header = RequestHeader::new(Ours::KEY, version, 77, Some("billing".into()));
        header.encode(&mut out).unwrap();
        let frame = out.into_bytes();
        let mut rest = frame.clone();
        let decoded = theirs::RequestHeader::decode(&mut rest, Theirs::header_version(version)).unwrap();
        assert_eq!((decoded.request_api_key, decoded.request_api_version), (Theirs::KEY, version));
        assert_eq!((decoded.correlation_id, decoded.client_id.as_deref()), (77, Some("billing")));
        assert!(rest.is_empty());
        assert_eq!(RequestHeader::decode(&frame).unwrap(), (header, rest));

        let mut expected = BytesMut::new();
        let header = theirs::ResponseHeader::default().with_correlation_id(78);
        header.encode(&mut expected, Theirs::Response::header_version(version)).unwrap();
        let mut out = Writer::new();
        ResponseHeader::new(78).encode(Ours::KEY, version, &mut out).unwrap();
        assert_eq!(out.into_bytes(), expected);
        let (header, body) = ResponseHeader::decode(&expected.freeze(), Ours::KEY, version).unwrap();
        assert_eq!((header.correlation_id, body.len()), (78, 0));
    }
}

/// WIRE-2, WIRE-3
#[test]
fn every_version_has_the_same_headers() {
    macro_rules! check {
        ($($request:ident $response:ident)*) => { $(headers_agree::<ours::$request, theirs::$request>();)* };
    }
    for_each_core_message!(check);
}

//! Exact bytes, for the corners that samples do not reach.

use bytes::Bytes;

use super::hex;
use crate::common::Uuid;
use crate::protocol::messages::*;
use crate::protocol::*;

crate::wire_structs! {
    struct Outer {
        flag: bool [0..],
        id: Uuid [0..],
        inner: Option<Inner> [0..],
        late: i16 [1.., tag(5)] = 7,
        early: i8 [1.., tag(2)],
    }

    struct Inner {
        text: String [0..],
    }
}

fn written(value: &impl Wire, version: i16) -> Bytes {
    let mut out = Writer::new();
    out.set_layout(version, version >= 1);
    value.write(&mut out).unwrap();
    out.into_bytes()
}

fn read<T: Wire>(bytes: &str, version: i16) -> Result<T, DecodeError> {
    T::read(&mut Reader::new(&hex(bytes), version, version >= 1))
}

const NO_ID: &str = "00000000000000000000000000000000";

#[test]
fn wire_2_the_client_id_keeps_its_old_length_in_a_flexible_header() {
    let mut out = Writer::new();
    RequestHeader::new(ApiKey::METADATA, 12, 5, Some("ab".into())).encode(&mut out).unwrap();
    assert_eq!(out.into_bytes(), hex("0003 000c 00000005 0002 6162 00"));
}

#[test]
fn wire_4_lengths_and_null() {
    assert_eq!(written(&"ab".to_owned(), 0), hex("0002 6162"));
    assert_eq!(written(&"ab".to_owned(), 1), hex("03 6162"));
    assert_eq!(written(&None::<String>, 0), hex("ffff"));
    assert_eq!(written(&None::<Bytes>, 0), hex("ffffffff"));
    assert_eq!(written(&None::<Vec<i8>>, 1), hex("00"));
    let error = read::<Inner>("ffff", 0).unwrap_err();
    assert_eq!(error.to_string(), "null is not allowed in Inner.text");
    let error = MetadataRequest::decode(&hex("ffffffff"), 0).unwrap_err();
    assert_eq!(error.kind(), DecodeErrorKind::UnexpectedNull);
}

#[test]
fn wire_5_tags_rise_and_defaults_are_left_out() {
    assert_eq!(written(&Outer::default(), 1), hex(&format!("00 {NO_ID} ff 00")));
    let mut value = Outer::default().late(8).early(9);
    value.unknown_tagged_fields.insert(3, hex("aa"));
    assert_eq!(written(&value, 1), hex(&format!("00 {NO_ID} ff 03 020109 0301aa 05020008")));
    assert_eq!(read(&format!("00 {NO_ID} ff 03 05020008 0301aa 020109"), 1), Ok(value));
}

#[test]
fn wire_6_uuids_bools_and_nullable_structs() {
    let value = Outer::default().flag(true).id(Uuid([0x11; 16])).inner(Inner::default().text("a"));
    let bytes = format!("01 {} 01 0001 61", "11".repeat(16));
    assert_eq!(written(&value, 0), hex(&bytes));
    assert_eq!(read(&bytes, 0), Ok(value));
    assert_eq!(read::<Outer>(&format!("00 {NO_ID} ff"), 0).unwrap().id.known(), None);
}

#[test]
fn byte_fields_are_shared_in_both_directions() {
    let batch = Bytes::from(vec![7; 4096]);
    let partition = ProducePartition::default().records(batch.clone());
    let request =
        ProduceRequest::default().topic_data(vec![ProduceTopic::default().partition_data(vec![partition])]);
    let mut out = Writer::new();
    request.encode(9, &mut out).unwrap();
    let parts = out.into_parts();
    assert_eq!(parts[1].as_ptr(), batch.as_ptr());

    let frame = Bytes::from(parts.concat());
    let decoded = ProduceRequest::decode(&frame, 9).unwrap();
    let records = decoded.topic_data[0].partition_data[0].records.as_ref().unwrap();
    assert_eq!(records.as_ptr(), frame[parts[0].len()..].as_ptr());
}

#[test]
fn a_string_that_does_not_fit_is_refused_by_name() {
    let error = FindCoordinatorRequest::default().key("k".repeat(40_000)).to_bytes(3).unwrap_err();
    assert_eq!(
        error.to_string(),
        "a length of 40000 is above the limit of 32767 in FindCoordinatorRequest.key"
    );
}

#[test]
fn an_unknown_error_code_keeps_its_number() {
    assert_eq!(ErrorCode(999).to_string(), "UNKNOWN_SERVER_ERROR (999)");
    assert!(ErrorCode(999).is_error() && !ErrorCode(999).is_retriable());
}

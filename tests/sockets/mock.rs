//! Peers on threads. The broker speaks through a codec that is not ours.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{
    ApiVersionsResponse, FindCoordinatorRequest, FindCoordinatorResponse, ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, decode_request_header_from_buffer};
use kloop::client::{ClientConfig, MetadataUpdater, Node};
use kloop::common::NodeId;

pub(crate) fn manual() -> ClientConfig {
    ClientConfig::new("").metadata_updater(MetadataUpdater::Manual)
}

pub(crate) fn node(id: i32, address: SocketAddr) -> Node {
    Node::new(NodeId(id), address.ip().to_string(), address.port())
}

/// Runs `serve` on a thread for each connection.
pub(crate) fn spawn(serve: impl Fn(TcpStream) + Copy + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            std::thread::spawn(move || serve(stream.unwrap()));
        }
    });
    address
}

pub(crate) fn read_frame(stream: &mut TcpStream) -> Option<Bytes> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).ok()?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).ok().map(|()| frame.into())
}

pub(crate) fn write_frame(stream: &mut TcpStream, frame: &[u8]) {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).unwrap();
}

fn response<R: Encodable + HeaderVersion>(correlation_id: i32, version: i16, body: &R) -> BytesMut {
    let mut frame = BytesMut::new();
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    header.encode(&mut frame, R::header_version(version)).unwrap();
    body.encode(&mut frame, version).unwrap();
    frame
}

/// Knows ApiVersions up to v3, and answers FindCoordinator with the key as the host.
pub(crate) fn broker(mut stream: TcpStream) {
    stream.set_nodelay(true).unwrap();
    let listed = [10, 18].map(|key| ApiVersion::default().with_api_key(key).with_max_version(3));
    let versions = ApiVersionsResponse::default().with_api_keys(listed.to_vec());
    while let Some(mut frame) = read_frame(&mut stream) {
        let header = decode_request_header_from_buffer(&mut frame).unwrap();
        let (id, version) = (header.correlation_id, header.request_api_version);
        let answer = match header.request_api_key {
            18 if version > 3 => response(id, 0, &versions.clone().with_error_code(35)),
            18 => response(id, version, &versions),
            _ => {
                let key = FindCoordinatorRequest::decode(&mut frame, version).unwrap().key;
                response(id, version, &FindCoordinatorResponse::default().with_host(key))
            }
        };
        write_frame(&mut stream, &answer);
    }
}

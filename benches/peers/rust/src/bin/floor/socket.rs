use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use bytes::BufMut;
use peer_drivers::Job;

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

pub struct Socket {
    stream: Box<dyn Stream>,
    response: Vec<u8>,
}

impl Socket {
    pub fn connect(job: &Job) -> Self {
        let tcp = TcpStream::connect(&job.bootstrap).unwrap();
        tcp.set_nodelay(true).unwrap();
        let Some(path) = &job.roots else { return Self { stream: Box::new(tcp), response: Vec::new() } };
        #[allow(deprecated, reason = "kloop uses the same provider")]
        let config =
            rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(peer_drivers::roots(path))
                .with_no_client_auth();
        let tls =
            rustls::ClientConnection::new(Arc::new(config), tcp.peer_addr().unwrap().ip().into()).unwrap();
        Self { stream: Box::new(rustls::StreamOwned::new(tls, tcp)), response: Vec::new() }
    }

    /// Fills in the size of a frame that [`request`] began, and sends it.
    pub fn send(&mut self, frame: &mut [u8]) {
        let size = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        self.stream.write_all(frame).and_then(|()| self.stream.flush()).unwrap();
    }

    /// The next response, after its header.
    pub fn receive(&mut self) -> &[u8] {
        let mut size = [0; 4];
        self.stream.read_exact(&mut size).unwrap();
        let size = u32::from_be_bytes(size) as usize;
        self.response.resize(size.max(self.response.len()), 0);
        self.stream.read_exact(&mut self.response[..size]).unwrap();
        &self.response[4..size]
    }
}

/// Begins a frame, with no correlation id and no client id.
pub fn request(api_key: i16, version: i16) -> Vec<u8> {
    [&[0; 4][..], &api_key.to_be_bytes(), &version.to_be_bytes(), &[0; 6]].concat()
}

/// Writes a list of one topic, up to the index of its one partition.
pub fn put_topic(frame: &mut Vec<u8>, topic: &str) {
    frame.put_i32(1);
    frame.put_i16(topic.len() as i16);
    frame.put_slice(topic.as_bytes());
    frame.put_i32(1);
}

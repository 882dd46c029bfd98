//! The servers under test. Each answers ApiVersions with as many APIs as real Kafka lists.

use std::io::Read;

use bytes::{BufMut, Bytes};
use kloop::Pollable;
use kloop::protocol::messages::{ApiVersion, ApiVersionsRequest, ApiVersionsResponse};
use kloop::protocol::{ApiKey, Message, RequestHeader, ResponseHeader, Writer};
use kloop::server::{Call, Listener, Router, Server, ServerConfig, SocketServer};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

pub(crate) const KINDS: [&str; 4] = ["one thread", "one thread, 16 in progress", "threaded", "tokio"];

fn answer() -> ApiVersionsResponse {
    ApiVersionsResponse::default()
        .api_keys(Vec::from_iter((0..75).map(|key| ApiVersion::default().api_key(ApiKey(key)))))
}

fn router() -> Router {
    let answer = answer();
    Router::new().route(move |(), call: Call<ApiVersionsRequest>| call.responder.send(&answer))
}

/// Prints its address, and serves until its input closes.
pub(crate) fn serve(kind: &str) {
    let socket = socket2::Socket::from(std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    socket.listen(4096).unwrap();
    let socket = std::net::TcpListener::from(socket);
    println!("{}", socket.local_addr().unwrap());
    std::thread::spawn(|| {
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        std::process::exit(0);
    });
    let config = ServerConfig::new().max_in_progress(if kind.contains("16") { 16 } else { 1 });
    match kind {
        "tokio" => tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()
            .unwrap()
            .block_on(on_tokio(socket)),
        "threaded" => {
            let mut server = SocketServer::start(&config, router()).unwrap();
            server.add_listener(Listener::from_std("bench", socket).unwrap()).unwrap();
            loop {
                std::thread::park();
            }
        }
        _ => {
            let (mut server, router) = (Server::new(&config).unwrap(), router());
            server.add_listener(Listener::from_std("bench", socket).unwrap()).unwrap();
            loop {
                server.poll(None).unwrap();
                server.serve(|request, responder| router.dispatch(&mut (), request, responder));
            }
        }
    }
}

/// A task for each connection, with buffered reads and one write for each response.
async fn on_tokio(socket: std::net::TcpListener) {
    socket.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(socket).unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).unwrap();
        tokio::spawn(async move {
            let (mut stream, answer, mut reply) = (BufReader::new(stream), answer(), Vec::new());
            while let Ok(length) = stream.read_u32().await {
                let mut frame = vec![0; length as usize];
                stream.read_exact(&mut frame).await.unwrap();
                let (header, body) = RequestHeader::decode(&Bytes::from(frame)).unwrap();
                ApiVersionsRequest::decode(&body, header.api_version).unwrap();
                let mut out = Writer::new();
                ResponseHeader::new(header.correlation_id)
                    .encode(header.api_key, header.api_version, &mut out)
                    .unwrap();
                answer.encode(header.api_version, &mut out).unwrap();
                let response = out.into_bytes();
                reply.clear();
                reply.put_u32(response.len() as u32);
                reply.put_slice(&response);
                stream.write_all(&reply).await.unwrap();
            }
        });
    }
}

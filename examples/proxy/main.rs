//! A Kafka proxy on one thread. Each broker gets a port of its own, and every address that a response carries
//! is replaced by that port's, so clients never reach a broker directly.
//!
//! `cargo run --release --example proxy -- LISTEN BOOTSTRAP`, where LISTEN is an IP address and port that clients
//! can reach.

mod rewrite;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use kloop::client::{
    ClientConfig, ClientRequest, ClientResponse, Destination, Lane, MetadataUpdater, NetworkClient, Node,
    RawRequest, RawResponse, RequestId, Ticket,
};
use kloop::common::PollSet;
use kloop::protocol::messages::ProduceRequest;
use kloop::protocol::{ApiKey, RequestHeader, VersionRange};
use kloop::server::{
    ClientConnectionId, ConnectionInfo, IncomingRequest, Listener, Responder, Server, ServerConfig,
    ServerEvent,
};
use rewrite::Frontend;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A join can wait on the broker for minutes. Clients have timeouts of their own.
const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(600);

/// A client's one request in progress.
struct Exchange {
    client: ClientConnectionId,
    header: RequestHeader,
    responder: Responder,
    is_answered: bool,
}

struct Proxy {
    frontend: Frontend,
    upstream: NetworkClient,
    /// Each client has a connection of its own to the broker, so that nobody waits behind another's fetch.
    destinations: BTreeMap<ClientConnectionId, Destination>,
    unsent: Vec<(Exchange, RawRequest)>,
    sent: BTreeMap<RequestId, (Exchange, Ticket<RawResponse>)>,
    lanes: u32,
}

impl Proxy {
    fn on_connected(&mut self, client: &ConnectionInfo) {
        self.lanes = self.lanes.wrapping_add(1);
        let bootstrap = self.upstream.metadata().cluster().nodes();
        let node: &Node = self
            .frontend
            .broker_behind(client.listener_address)
            .unwrap_or(&bootstrap[self.lanes as usize % bootstrap.len()]);
        self.destinations.insert(client.id, node.lane(Lane(self.lanes)));
    }

    fn on_request(&mut self, request: IncomingRequest, responder: Responder) -> Result<()> {
        if rewrite::is_too_new(&request.header) {
            responder.send_raw(&rewrite::refuse_api_versions(VersionRange::ALL)?);
            return Ok(());
        }
        let is_answered =
            request.header.api_key != ApiKey::PRODUCE || request.decode::<ProduceRequest>()?.acks != 0;
        let raw = RawRequest::forward(request.header.clone(), request.body);
        let exchange =
            Exchange { client: request.connection.id, header: request.header, responder, is_answered };
        self.unsent.push((exchange, if is_answered { raw } else { raw.without_response() }));
        Ok(())
    }

    fn try_send(&mut self, exchange: Exchange, raw: RawRequest) -> Result<()> {
        let Some(to) = self.destinations.get(&exchange.client) else { return Ok(()) };
        if self.upstream.connection_failed(to).is_none() && self.upstream.ready(to) {
            let ticket = self.upstream.send(to, ClientRequest::new(raw).timeout(UPSTREAM_TIMEOUT))?;
            self.sent.insert(ticket.id(), (exchange, ticket));
        } else {
            self.unsent.push((exchange, raw));
        }
        Ok(())
    }

    fn on_response(&mut self, response: ClientResponse) -> Result<()> {
        let (Exchange { header, responder, is_answered, .. }, ticket) =
            self.sent.remove(&response.id()).ok_or("a response has no ticket")?;
        match ticket.redeem(response) {
            Ok(_) if !is_answered => responder.no_response(),
            Ok(response) => responder.send_raw(&self.frontend.rewrite(&header, response.body)?),
            Err(error) => responder.send_raw(&rewrite::refusal(error)?),
        }
        Ok(())
    }

    /// An error has dropped its responder, which closes that client.
    fn turn(&mut self) {
        let complain =
            |outcome: Result<()>| outcome.unwrap_or_else(|error| log::warn!("closing a client: {error}"));
        while let Some(event) = self.frontend.server.next_event() {
            match event {
                ServerEvent::Connected(client) => self.on_connected(&client),
                ServerEvent::Request(request, responder) => complain(self.on_request(request, responder)),
                ServerEvent::Disconnected { connection: client, .. } => {
                    self.destinations.remove(&client.id).into_iter().for_each(|to| self.upstream.close(to))
                }
                _ => {}
            }
        }
        for (exchange, raw) in std::mem::take(&mut self.unsent) {
            complain(self.try_send(exchange, raw));
        }
        while let Some(response) = self.upstream.next_response() {
            complain(self.on_response(response));
        }
        // A lost connection is the only sign of a failed `acks=0` write, so the client must lose its own at once.
        for (&client, to) in &self.destinations {
            if self.upstream.connection_failed(to).is_some() {
                self.frontend.server.disconnect(client);
            }
        }
    }
}

fn run(listen: &str, bootstrap: &str) -> Result<()> {
    let listen: SocketAddr =
        listen.parse().map_err(|_| format!("{listen:?} is not an IP address and a port"))?;
    let config =
        ClientConfig::new(bootstrap).metadata_updater(MetadataUpdater::Manual).connections_max_idle(None);
    let upstream = NetworkClient::new(config)?;
    if upstream.metadata().cluster().nodes().is_empty() || listen.ip().is_unspecified() {
        return Err("BOOTSTRAP must name a broker, and LISTEN an address that clients can reach".into());
    }
    let (mut server, listener, mut set) =
        (Server::new(&ServerConfig::new())?, Listener::bind("bootstrap", listen)?, PollSet::new()?);
    println!("{}", listener.local_addr());
    server.add_listener(listener)?;
    set.add(&server).and_then(|()| set.add(&upstream))?;
    let frontend = Frontend::new(server, listen.ip());
    let mut proxy = Proxy {
        frontend,
        upstream,
        destinations: BTreeMap::new(),
        unsent: Vec::new(),
        sent: BTreeMap::new(),
        lanes: 0,
    };
    loop {
        set.poll(&mut [&mut proxy.frontend.server, &mut proxy.upstream], None)?;
        proxy.turn();
    }
}

fn main() -> ExitCode {
    env_logger::init();
    let outcome = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [listen, bootstrap] => run(listen, bootstrap),
        _ => Err("usage: proxy IP:PORT BOOTSTRAP".into()),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

//! A server that poses as a cluster of one broker, and lists a group for whoever asks.

use std::net::SocketAddr;
use std::time::Duration;

use kloop::admin::{Admin, AdminConfig};
use kloop::common::{BoxError, NodeId};
use kloop::protocol::messages::{
    ListGroupsRequest, ListGroupsResponse, ListedGroup, MetadataRequest, MetadataResponse,
    MetadataResponseBroker,
};
use kloop::server::{Call, Listener, Router, ServerConfig, SocketServer};

const NODE: NodeId = NodeId(1);
const PATIENCE: Duration = Duration::from_secs(60);

/// Starts the server on a free port.
fn start() -> Result<(SocketServer, SocketAddr), BoxError> {
    let router = Router::new().route(metadata).route(list_groups);
    let mut server = SocketServer::start(&ServerConfig::new().network_threads(1).handler_threads(1), router)?;
    let listener = Listener::bind("clients", "127.0.0.1:0".parse()?)?;
    let address = listener.local_addr();
    server.add_listener(listener)?;
    Ok((server, address))
}

/// A client asks for this first, and then talks to the brokers that it names.
fn metadata(_: &mut (), call: Call<MetadataRequest>) {
    let address = call.connection.listener_address;
    let broker = MetadataResponseBroker::default()
        .node_id(NODE)
        .host(address.ip().to_string())
        .port(i32::from(address.port()));
    call.responder.send(&MetadataResponse::default().brokers(vec![broker]).controller_id(NODE));
}

fn list_groups(_: &mut (), call: Call<ListGroupsRequest>) {
    let client = call.header.client_id.as_deref().unwrap_or("nobody");
    let group = ListedGroup::default().group_id(format!("friends-of-{client}"));
    call.responder.send(&ListGroupsResponse::default().groups(vec![group]));
}

#[test]
fn an_admin_client_gets_the_answer() -> Result<(), BoxError> {
    let (server, address) = start()?;
    let mut admin =
        Admin::new(AdminConfig::new(address.to_string()).client(|client| client.client_id("alice")))?;

    let response = admin.send(NODE, ListGroupsRequest::default()).wait(PATIENCE)?;

    assert_eq!(response.groups, [ListedGroup::default().group_id("friends-of-alice")]);
    assert!(server.shutdown(PATIENCE));
    Ok(())
}

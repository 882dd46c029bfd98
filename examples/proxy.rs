//! A proxy that gives each tenant topics of its own: what `alice` calls `orders` is `alice.orders` in the cluster.
//!
//! `TENANTS=alice:secret,bob:secret cargo run --release --example proxy -- LISTEN BOOTSTRAP`
//!
//! Tenants log in with SCRAM-SHA-256. They can produce, and consume in classic groups, whose ids get the prefix too.

use kloop::Pollable;
use kloop::client::ClientConfig;
use kloop::common::BoxError;
use kloop::protocol::messages::*;
use kloop::protocol::{Message, VersionRange};
use kloop::proxy::{Filter, Origin, Proxy, ProxyConfig, Verdict};
use kloop::security::{Credentials, ScramHash, ScramServer, ServerSecurity};

fn prefix(origin: Origin<'_>) -> String {
    format!("{}.", origin.connection.principal.as_deref().expect("every client has logged in"))
}

fn add_prefix<'a, T>(origin: Origin<'_>, names: impl IntoIterator<Item = &'a mut String>) -> Verdict<T> {
    names.into_iter().for_each(|name| name.insert_str(0, &prefix(origin)));
    Verdict::Pass
}

/// Says whether the topic is the tenant's own.
fn strip_prefix(origin: Origin<'_>, name: &mut String) -> bool {
    name.strip_prefix(&prefix(origin)).map(str::to_owned).map(|own| *name = own).is_some()
}

/// Each line has an API's newest version with no topic ids, and where its request and its response name topics.
macro_rules! prefixing {
    ($($request:ty [$max:literal] |$asked:ident| $names:expr => $response:ty, |$told:ident| $list:ident, $name:expr;)*) => {
        Filter::new()$(
            .limit(<$request>::KEY, VersionRange::of(..=$max))
            .on_request(|origin, $asked: &mut $request| add_prefix(origin, $names))
            .on_response(|origin, response: &mut $response| response.$list.retain_mut(|$told| strip_prefix(origin, $name)))
        )*
    };
}

macro_rules! prefixing_ids {
    ($filter:ident; $($request:ident.$id:ident),*) => {
        $filter$(.on_request(|origin, it: &mut $request| add_prefix(origin, [&mut it.$id])))*
    };
}

fn tenant_filter() -> Filter {
    let filter = prefixing! {
        MetadataRequest [9] |it| it.topics.iter_mut().flatten().flat_map(|topic| &mut topic.name)
            => MetadataResponse, |topic| topics, topic.name.get_or_insert_default();
        CreateTopicsRequest [6] |it| it.topics.iter_mut().map(|topic| &mut topic.name)
            => CreateTopicsResponse, |topic| topics, &mut topic.name;
        DeleteTopicsRequest [5] |it| it.topic_names.iter_mut()
            => DeleteTopicsResponse, |topic| responses, topic.name.get_or_insert_default();
        ProduceRequest [11] |it| it.topic_data.iter_mut().map(|topic| &mut topic.name)
            => ProduceResponse, |topic| responses, &mut topic.name;
        FetchRequest [12] |it| it.topics.iter_mut().map(|topic| &mut topic.topic)
            .chain(it.forgotten_topics_data.iter_mut().map(|topic| &mut topic.topic))
            => FetchResponse, |topic| responses, &mut topic.topic;
        ListOffsetsRequest [10] |it| it.topics.iter_mut().map(|topic| &mut topic.name)
            => ListOffsetsResponse, |topic| topics, &mut topic.name;
        OffsetForLeaderEpochRequest [4] |it| it.topics.iter_mut().map(|topic| &mut topic.topic)
            => OffsetForLeaderEpochResponse, |topic| topics, &mut topic.topic;
        OffsetCommitRequest [9] |it| it.topics.iter_mut().map(|topic| &mut topic.name)
            => OffsetCommitResponse, |topic| topics, &mut topic.name;
        OffsetFetchRequest [7] |it| it.topics.iter_mut().flatten().map(|topic| &mut topic.name)
            => OffsetFetchResponse, |topic| topics, &mut topic.name;
    };
    let filter = prefixing_ids!(filter; JoinGroupRequest.group_id, SyncGroupRequest.group_id, HeartbeatRequest.group_id,
        LeaveGroupRequest.group_id, OffsetCommitRequest.group_id, OffsetFetchRequest.group_id, FindCoordinatorRequest.key);
    // An API that the filter does not see could reach what is another tenant's.
    filter
        .limit(FindCoordinatorRequest::KEY, VersionRange::of(..=3))
        .on_request(|origin, it: &mut InitProducerIdRequest| add_prefix(origin, &mut it.transactional_id))
        .only([])
}

fn tenants() -> Result<Vec<Credentials>, BoxError> {
    let list = std::env::var("TENANTS").map_err(|_| "set TENANTS to NAME:PASSWORD,...")?;
    // With a dot in a name, one tenant's prefix could begin with another's.
    let is_plain = |name: &str| !name.is_empty() && name.chars().all(|char| char.is_ascii_alphanumeric());
    let pairs = list.split(',').map(|tenant| tenant.split_once(':').filter(|(name, _)| is_plain(name)));
    let tenants = pairs.map(|pair| pair.map(|(name, password)| Credentials::new(name, password)));
    Ok(tenants.collect::<Option<_>>().ok_or("a tenant is NAME:PASSWORD, with letters and digits in NAME")?)
}

fn main() -> Result<(), BoxError> {
    env_logger::init();
    let [listen, bootstrap] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err("usage: proxy IP:PORT BOOTSTRAP".into());
    };
    let security = ServerSecurity::new().sasl(ScramServer::with_users(ScramHash::Sha256, tenants()?)?);
    let config = ProxyConfig::new(listen.parse()?, ClientConfig::new(bootstrap)).security(security);
    let mut proxy = Proxy::new(config, tenant_filter())?;
    println!("{}", proxy.local_addr());
    loop {
        proxy.poll(None)?;
    }
}

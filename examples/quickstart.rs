//! Writes three records and reads them back, on one thread that also runs the brokers unless it is given some.
//!
//! `cargo run --release --features testkit --example quickstart -- [BOOTSTRAP]`

use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use kloop::client::{ClientConfig, ConsumerNetworkClient, Node, Sendable};
use kloop::common::PollSet;
use kloop::protocol::ErrorCode;
use kloop::protocol::messages::*;
use kloop::record::{BatchReader, Batches, Compressor, RecordBatchBuilder};
use kloop::testkit::{ClusterConfig, EmbeddedCluster};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TOPIC: &str = "quickstart";

/// The program's event loop.
struct App {
    client: ConsumerNetworkClient,
    cluster: Option<EmbeddedCluster>,
    set: PollSet,
    deadline: Instant,
}

impl App {
    fn new(bootstrap: Option<String>) -> Result<Self> {
        let cluster = bootstrap.is_none().then(|| EmbeddedCluster::new(ClusterConfig::new())).transpose()?;
        let servers =
            cluster.as_ref().map(EmbeddedCluster::bootstrap_servers).or(bootstrap).unwrap_or_default();
        let (client, mut set) = (ConsumerNetworkClient::new(ClientConfig::new(servers))?, PollSet::new()?);
        set.add(&client)?;
        cluster.iter().try_for_each(|cluster| set.add(cluster))?;
        Ok(Self { client, cluster, set, deadline: Instant::now() + Duration::from_secs(10) })
    }

    fn run_until<T>(&mut self, mut look: impl FnMut(&mut ConsumerNetworkClient) -> Option<T>) -> Result<T> {
        loop {
            if let Some(found) = look(&mut self.client) {
                return Ok(found);
            }
            let Some(timeout) = self.deadline.checked_duration_since(Instant::now()) else {
                let problems = self.client.network_client().connection_problems();
                return Err(problems
                    .first()
                    .map_or_else(|| "timed out".into(), |problem| problem.clone().into()));
            };
            match &mut self.cluster {
                Some(cluster) => self.set.poll(&mut [&mut self.client, cluster], Some(timeout))?,
                None => self.set.poll(&mut [&mut self.client], Some(timeout))?,
            }
        }
    }

    fn call<R: Sendable>(&mut self, to: &Node, request: R) -> Result<R::Response> {
        let mut future = self.client.send(to, request);
        Ok(self.run_until(|_| future.take())??)
    }

    /// Gives the partition's leader and the batch's offset. A topic that is new may need a moment.
    fn write(&mut self, batch: Vec<u8>) -> Result<(Node, i64)> {
        let data = ProduceTopic::default()
            .name(TOPIC)
            .partition_data(vec![ProducePartition::default().records(batch)]);
        let request = ProduceRequest::default().timeout_ms(5000).topic_data(vec![data]);
        loop {
            let metadata = self.client.metadata_mut();
            let stale = metadata.version();
            metadata.request_update();
            self.run_until(|client| (client.metadata().version() > stale).then_some(()))?;
            let Some(leader) = self.client.metadata().cluster().leader(TOPIC, 0).cloned() else { continue };
            let mut results = self
                .call(&leader, request.clone())?
                .responses
                .into_iter()
                .flat_map(|topic| topic.partition_responses);
            let result = results.next().ok_or("Produce came back empty")?;
            if !result.error_code.needs_metadata_refresh() {
                result.error_code.into_result()?;
                return Ok((leader, result.base_offset));
            }
        }
    }
}

fn run(bootstrap: Option<String>) -> Result<()> {
    let mut app = App::new(bootstrap)?;
    let broker = app.run_until(|client| client.metadata().cluster().controller().cloned())?;
    let create =
        CreateTopicsRequest::default().topics(vec![CreatableTopic::default().name(TOPIC).num_partitions(1)]);
    for created in app.call(&broker, create)?.topics {
        if created.error_code != ErrorCode::TOPIC_ALREADY_EXISTS {
            created.error_code.into_result()?;
        }
    }
    app.client.metadata_mut().add_topic(TOPIC);

    let (mut builder, now) =
        (RecordBatchBuilder::new(16 * 1024), SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64);
    for value in ["one thread", "no executor", "no C"] {
        builder.append(now, None, Some(value.as_bytes()))?;
    }
    let (leader, offset) = app.write(builder.finish(&mut Compressor::none(), None)?)?;
    println!("wrote 3 records to {leader}");

    let from = FetchPartition::default().fetch_offset(offset).partition_max_bytes(16 * 1024);
    let fetch =
        FetchRequest::default().topics(vec![FetchTopic::default().topic(TOPIC).partitions(vec![from])]);
    let mut reader = BatchReader::new();
    for fetched in app.call(&leader, fetch)?.responses.into_iter().flat_map(|topic| topic.partitions) {
        fetched.error_code.into_result()?;
        for batch in Batches::new(&fetched.records.unwrap_or_default()) {
            for record in reader.records(&batch?)? {
                let record = record?;
                println!("offset {}: {}", record.offset(), record.value().unwrap_or_default().escape_ascii());
            }
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    env_logger::init();
    let outcome = run(std::env::args().nth(1));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

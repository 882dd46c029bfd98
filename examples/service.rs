//! A complete service on Tokio. It turns each payment, a number of cents, into a receipt.
//!
//! ```sh
//! export KAFKA_BOOTSTRAP_SERVERS=localhost:9092 KAFKA_GROUP_ID=receipts KAFKA_AUTO_OFFSET_RESET=earliest
//! cargo run --example service --features tokio,properties,metrics
//! ```
//!
//! Any other Kafka setting can come from a `KAFKA_` variable too. `INPUT`, `OUTPUT` and `DEAD_LETTERS` name the topics,
//! which must exist. `/health` and `/metrics` are served at `LISTEN`. SIGTERM or Ctrl-C stops it cleanly.

use std::process::ExitCode;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use kloop::common::BoxError;
use kloop::consumer::{Consumer, OwnedRecord};
use kloop::metrics::Export;
use kloop::producer::{Producer, Record};
use kloop::properties::Properties;
use kloop::record::Header;
use kloop::runtime::{Concurrency, ConsumerHandle, Driver, ProducerHandle};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

const HANDLERS: usize = 100;
const ATTEMPTS: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// A start-up or a rebalance takes less than this.
const UNHEALTHY_AFTER: Duration = Duration::from_secs(30);
const STOP_TIMEOUT: Duration = Duration::from_secs(25);

struct Service {
    producer: ProducerHandle,
    output: String,
    dead_letters: String,
}

impl Service {
    /// An error stops the service, and the record comes again after a restart.
    async fn handle(&self, payment: OwnedRecord) -> Result<(), BoxError> {
        let key = payment.as_record().key();
        let pending = match book_with_retries(&payment).await {
            Ok(receipt) => {
                self.producer.send(Record::new(&self.output).nullable_key(key).value(&receipt)).await?
            }
            Err(error) => {
                let origin = format!("{} at offset {}", payment.partition(), payment.offset());
                let error = error.to_string();
                let mut headers = Vec::from_iter(payment.headers());
                headers.push(Header::new("origin", Some(origin.as_bytes())));
                headers.push(Header::new("error", Some(error.as_bytes())));
                let letter = Record::new(&self.dead_letters).nullable_key(key).headers(&headers[..]);
                self.producer.send(letter.nullable_value(payment.as_record().value())).await?
            }
        };
        // The payment counts as done when this returns, so its result must be stored first.
        pending.await?;
        Ok(())
    }
}

/// Only the later records of this key wait while it backs off.
async fn book_with_retries(payment: &OwnedRecord) -> Result<String, BoxError> {
    for attempt in 1..ATTEMPTS {
        match book(payment).await {
            Ok(receipt) => return Ok(receipt),
            Err(error) => log::warn!("attempt {attempt} at {payment:?} failed: {error}"),
        }
        tokio::time::sleep(FIRST_BACKOFF * 2u32.pow(attempt - 1)).await;
    }
    book(payment).await
}

/// Your own work goes here. After a crash it may see a record again.
async fn book(payment: &OwnedRecord) -> Result<String, BoxError> {
    let cents: u64 = str::from_utf8(payment.value().ok_or("the payment has no value")?)?.trim().parse()?;
    // This stands for a call to a database.
    tokio::time::sleep(Duration::from_millis(10)).await;
    Ok(format!("received {cents}"))
}

fn endpoints(consumer: &ConsumerHandle, producer: &ProducerHandle) -> Result<Router, BoxError> {
    let prometheus = PrometheusBuilder::new().install_recorder()?;
    let clients = (consumer.clone(), producer.clone());
    let health = {
        let (consumer, producer) = clients.clone();
        async move || {
            let (reading, writing) = (consumer.health(), producer.health());
            let is_well = reading.longest_problem().max(writing.longest_problem()) < UNHEALTHY_AFTER;
            let status = if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
            (status, format!("consumer: {reading}\nproducer: {writing}\n"))
        }
    };
    let (consumer, producer) = clients;
    let metrics = async move || {
        consumer.metrics().export("payments");
        producer.metrics().export("receipts");
        prometheus.render()
    };
    Ok(Router::new().route("/health", get(health)).route("/metrics", get(metrics)))
}

fn setting(name: &str, default: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| default.to_owned())
}

async fn run() -> Result<(), BoxError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut settings = Properties::new();
    settings.set_from_environment("KAFKA")?;
    let driver = Driver::tokio(tokio::runtime::Handle::current());
    let producer = driver.producer(Producer::new(settings.producer()?)?)?;
    // The handlers' results must be committed, whatever the environment says.
    let consumer = driver.consumer(Consumer::new(settings.consumer()?.auto_commit(true))?)?;
    consumer.with(|consumer| consumer.subscribe([setting("INPUT", "payments")]))?;

    let listener = TcpListener::bind(setting("LISTEN", "127.0.0.1:8080")).await?;
    println!("{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, endpoints(&consumer, &producer)?).into_future());

    let to_close = consumer.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        // The handlers finish first, and the call below then returns.
        to_close.close(STOP_TIMEOUT).await;
    });

    let service = Service {
        producer,
        output: setting("OUTPUT", "receipts"),
        dead_letters: setting("DEAD_LETTERS", "payments-dead-letters"),
    };
    let handled =
        consumer.handle_in_key_order(Concurrency::new(HANDLERS), |record| service.handle(record)).await;
    // After an error too, this commits what is done and lets the group go on at once.
    consumer.close(STOP_TIMEOUT).await;
    let closed = service.producer.close(Duration::from_secs(3)).await;
    handled?;
    Ok(closed?)
}

#[tokio::main]
async fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));
    run()
        .await
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

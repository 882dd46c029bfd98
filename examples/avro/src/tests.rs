use kloop::testkit::{ClusterConfig, EmbeddedCluster};
use serde_json::{Value, json};
use tiny_http::{Response, Server};

use super::*;

/// Keeps one schema under the id 7, and is down for reads until one has been registered.
fn start_registry() -> String {
    let server = Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.server_addr());
    std::thread::spawn(move || {
        let mut schema = Value::Null;
        for mut request in server.incoming_requests() {
            if request.url().starts_with("/subjects/orders-value") {
                schema = serde_json::from_reader::<_, Value>(request.as_reader()).unwrap()["schema"].take();
            }
            let status = if schema.is_null() { 503 } else { 200 };
            let body = json!({"id": 7, "version": 1, "subject": "orders-value", "schema": schema});
            request.respond(Response::from_string(body.to_string()).with_status_code(status)).unwrap();
        }
    });
    url
}

#[test]
fn an_order_comes_back_and_a_registry_that_is_down_is_an_error() {
    let mut cluster = EmbeddedCluster::new(ClusterConfig::new()).unwrap();
    cluster.create_topic("orders", 1).unwrap();
    let cluster = cluster.spawn().unwrap();
    let arguments = [cluster.bootstrap_servers().to_owned(), start_registry(), "orders".to_owned()];
    assert_eq!(run(&arguments).unwrap(), [Order { item: "tea".to_owned(), cents: 250 }]);

    let unwell = SrSettings::new(start_registry());
    let error = read(cluster.bootstrap_servers(), unwell, TopicPartition::new("orders", 0)).unwrap_err();
    assert!(error.to_string().contains("cannot deserialize the value at offset 0"), "{error}");
}

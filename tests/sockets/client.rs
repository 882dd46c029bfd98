use std::thread;
use std::time::Instant;

use kloop::Pollable;
use kloop::client::{ConsumerNetworkClient, NetworkClient, Node, RequestError, RequestFuture, WaitError};
use kloop::common::NodeId;
use kloop::protocol::messages::FindCoordinatorRequest;

use crate::mock::{self, manual, node};
use crate::support::{PATIENCE, both_ways};

fn ask(key: &str) -> FindCoordinatorRequest {
    FindCoordinatorRequest::default().key(key)
}

fn consumer_client() -> ConsumerNetworkClient {
    ConsumerNetworkClient::new(manual()).unwrap()
}

#[test]
fn pipelined_requests_come_back_in_order_from_a_host_known_by_name() {
    both_ways(
        || NetworkClient::new(manual()).unwrap(),
        |driver, client| {
            let broker = Node::new(NodeId(0), "localhost", mock::spawn(mock::broker).port());
            let keys = Vec::from_iter((0..200).map(|number| "k".repeat(number * 150)));
            let tickets = Vec::from_iter(keys.iter().map(|key| {
                driver.until(client, |client| client.ready(&broker).then_some(()));
                client.send(&broker, ask(key)).unwrap()
            }));
            for (ticket, key) in tickets.iter().zip(&keys) {
                let response = driver.until(client, NetworkClient::next_response);
                assert_eq!(response.version(), Some(3));
                assert!(ticket.redeem(response).unwrap().host == *key);
            }
        },
    );
}

/// CNC-9
#[test]
fn other_threads_can_send_and_wake_while_the_client_waits() {
    both_ways(consumer_client, |driver, client| {
        let (handle, broker) = (client.handle(), node(0, mock::spawn(mock::broker)));
        let (mut answer, promise) = RequestFuture::new();
        let waker = client.waker();
        thread::spawn(move || {
            handle.send(&broker, ask("from afar")).chain(promise);
            // The response may have come before `chain`, which then ends the future on this thread.
            waker.wake();
        });
        assert_eq!(driver.until(client, |_| answer.take()).unwrap().host, "from afar");

        let (mut never, _promise) = RequestFuture::<(), RequestError>::new();
        let handle = client.handle();
        thread::spawn(move || handle.wakeup());
        assert!(matches!(client.poll_until(&mut never, PATIENCE), Err(WaitError::Wakeup)));
    });
}

#[test]
fn a_client_can_move_to_another_thread_and_a_third_can_end_its_wait() {
    let (mut client, (mut future, promise)) = (consumer_client(), RequestFuture::<u8, RequestError>::new());
    let started = Instant::now();
    let waiter = thread::spawn(move || client.poll_until(&mut future, PATIENCE).unwrap().unwrap());
    thread::spawn(move || promise.complete(Ok(7)));
    assert_eq!(waiter.join().unwrap(), 7);
    assert!(started.elapsed() < PATIENCE, "it hangs");
}

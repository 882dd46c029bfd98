use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use kloop::io::{Host, MioHost, SocketOptions, Stream, Target};

use super::*;

#[test]
fn with_tokios_time_paused_a_linger_still_ends_and_nothing_spins() {
    struct Counting(std::sync::Arc<AtomicUsize>, MioHost);

    impl Host for Counting {
        fn connect(
            &mut self,
            slot: usize,
            target: Target<'_>,
            options: &SocketOptions,
        ) -> io::Result<Box<dyn Stream>> {
            self.1.connect(slot, target, options)
        }

        fn wait(&mut self, timeout: Option<Duration>, events: &mut Vec<kloop::io::Event>) -> io::Result<()> {
            self.0.fetch_add(1, Ordering::Relaxed);
            self.1.wait(timeout, events)
        }

        fn has_events(&self) -> bool {
            self.1.has_events()
        }

        fn waker(&self) -> kloop::common::Waker {
            self.1.waker()
        }

        fn fd(&self) -> Option<std::os::fd::BorrowedFd<'_>> {
            self.1.fd()
        }
    }

    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    let rig = Rig::new(Driver::tokio(runtime.handle().clone()));
    let polls = std::sync::Arc::<AtomicUsize>::default();
    let config = ProducerConfig::new(rig.cluster.bootstrap_servers()).linger(Duration::from_millis(300));
    let producer = Producer::on_host(Counting(polls.clone(), MioHost::new().unwrap()), config).unwrap();
    let producer = rig.driver.producer(producer).unwrap();
    runtime.block_on(async {
        producer.send(record("first")).await.unwrap().await.unwrap();
        tokio::time::sleep(Duration::from_secs(3600)).await;
        producer.send(record("second")).await.unwrap().await.unwrap();
    });
    assert!(polls.load(Ordering::Relaxed) < 100, "{polls:?} polls");
}

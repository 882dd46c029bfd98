use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use kloop::Pollable;
use kloop::common::{PollSet, Waker};
use kloop::network::KSelector;

use crate::support::PATIENCE;

struct Counted {
    selector: KSelector,
    deadline: Option<Instant>,
    polls: usize,
}

impl Pollable for Counted {
    fn poll(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.polls += 1;
        self.deadline = None;
        self.selector.poll(timeout)
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.deadline
    }

    fn waker(&self) -> Waker {
        self.selector.waker()
    }

    fn poll_fd(&self) -> BorrowedFd<'_> {
        self.selector.poll_fd()
    }
}

fn polled(set: &mut PollSet, members: &mut [Counted]) -> Vec<usize> {
    let started = Instant::now();
    set.poll(
        &mut Vec::from_iter(members.iter_mut().map(|member| member as &mut dyn Pollable)),
        Some(PATIENCE),
    )
    .unwrap();
    assert!(started.elapsed() < PATIENCE, "it hangs");
    members.iter_mut().map(|member| std::mem::take(&mut member.polls)).collect()
}

#[test]
fn only_members_with_news_or_a_deadline_are_polled_and_no_news_is_lost() {
    let mut set = PollSet::new().unwrap();
    let mut members = [(); 4].map(|()| Counted {
        selector: KSelector::new(Default::default()).unwrap(),
        deadline: None,
        polls: 0,
    });
    for member in &members[..3] {
        set.add(member).unwrap();
    }
    members[1].waker().wake();
    assert_eq!(polled(&mut set, &mut members[..3]), [0, 1, 0]);

    members[0].deadline = Some(Instant::now());
    members[2].waker().wake();
    assert_eq!(polled(&mut set, &mut members[..2]), [1, 0]);
    // The third was left out of that poll, and the fourth was never added.
    assert_eq!(polled(&mut set, &mut members), [0, 0, 1, 1]);
}

#[test]
fn a_value_that_inherits_the_descriptor_of_a_dropped_member_is_not_taken_for_it() {
    use kloop::io::{Event, Host, MioHost, SocketOptions, Stream, Target};

    /// Each has the same descriptor, and tells of its polls.
    struct Heir(std::sync::Arc<MioHost>, std::sync::mpsc::Sender<()>);

    impl Host for Heir {
        fn connect(&mut self, _: usize, _: Target<'_>, _: &SocketOptions) -> io::Result<Box<dyn Stream>> {
            unreachable!("nothing connects")
        }

        fn wait(&mut self, _: Option<Duration>, _: &mut Vec<Event>) -> io::Result<()> {
            self.1.send(()).map_err(io::Error::other)
        }

        fn has_events(&self) -> bool {
            false
        }

        fn waker(&self) -> Waker {
            self.0.waker()
        }

        fn fd(&self) -> Option<BorrowedFd<'_>> {
            self.0.fd()
        }
    }

    let owner = std::sync::Arc::new(MioHost::new().unwrap());
    let (sender, polls) = std::sync::mpsc::channel();
    let [mut added, mut heir] =
        [(); 2].map(|()| KSelector::on_host(Heir(owner.clone(), sender.clone()), Default::default()));
    let mut set = PollSet::new().unwrap();
    set.add(&added).unwrap();
    assert!(set.add(&added).unwrap_err().to_string().contains("already"));
    set.poll(&mut [&mut added], Some(Duration::ZERO)).unwrap();
    assert_eq!(polls.try_iter().count(), 0);
    set.poll(&mut [&mut heir], Some(Duration::ZERO)).unwrap();
    assert_eq!(polls.try_iter().count(), 1);
}

use std::io;
use std::net::TcpListener;
#[cfg(unix)]
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use mio::{Events, Poll, Token};

use super::{Event, Host, Incoming, ListeningSocket, SocketOptions, Stream, Target, mio_sockets};
use crate::common::{LONGEST_WAIT, Waker};

const WAKER: Token = Token(usize::MAX);
const LISTENERS: Token = Token(usize::MAX - 1);
const EVENTS_PER_WAIT: usize = 1024;

/// The default [`Host`]: a `mio::Poll` of its own. It can wait, and on Unix it has a descriptor.
#[derive(Debug)]
pub struct MioHost {
    poll: Poll,
    events: Events,
    /// The last wait may have left events in the kernel, which will not signal them again to an edge-triggered loop.
    was_cut_short: bool,
    waker: Waker,
}

impl MioHost {
    /// A host with no sockets.
    ///
    /// # Errors
    /// If the system refuses a poller, most likely for want of descriptors.
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let waker = mio_sockets::task_waker(Arc::new(mio::Waker::new(poll.registry(), WAKER)?)).into();
        Ok(Self { poll, events: Events::with_capacity(EVENTS_PER_WAIT), was_cut_short: false, waker })
    }
}

impl Host for MioHost {
    fn connect(
        &mut self,
        slot: usize,
        target: Target<'_>,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>> {
        mio_sockets::connect(self.poll.registry(), Token(slot), target, options)
    }

    fn wait(&mut self, timeout: Option<Duration>, events: &mut Vec<Event>) -> io::Result<()> {
        match self.poll.poll(&mut self.events, timeout.map(|limit| limit.min(LONGEST_WAIT))) {
            // Return on a signal, so that the caller can look at whatever its handler set.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {
                self.was_cut_short = true;
                return Ok(());
            }
            other => other?,
        }
        let mut count = 0;
        for event in &self.events {
            match event.token() {
                WAKER => events.push(Event::Woken),
                LISTENERS => events.push(Event::Acceptable),
                Token(slot) => mio_sockets::translate(event, slot, |event| events.push(event)),
            }
            count += 1;
        }
        self.was_cut_short = count >= EVENTS_PER_WAIT;
        Ok(())
    }

    fn has_events(&self) -> bool {
        self.was_cut_short
    }

    fn waker(&self) -> Waker {
        self.waker.clone()
    }

    fn can_wait(&self) -> bool {
        true
    }

    #[cfg(unix)]
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.poll.registry().as_fd())
    }

    fn adopt_listener(&mut self, listener: TcpListener) -> io::Result<Box<dyn ListeningSocket>> {
        mio_sockets::adopt_listener(self.poll.registry(), LISTENERS, listener)
    }

    fn adopt(
        &mut self,
        slot: usize,
        incoming: Incoming,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Stream>> {
        mio_sockets::adopt(self.poll.registry(), Token(slot), incoming, options)
    }

    fn on_close(&mut self, _: usize, stream: &mut dyn Stream) {
        mio_sockets::deregister(self.poll.registry(), stream);
    }

    fn on_close_listener(&mut self, listener: &mut dyn ListeningSocket) {
        mio_sockets::deregister(self.poll.registry(), listener);
    }
}

#[cfg(test)]
mod tests {
    use std::any::Any;

    use socket2::SockRef;

    use super::*;

    #[test]
    fn sel_1_connect_sets_the_options_and_does_not_wait() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let options = SocketOptions {
            send_buffer_size: Some(20_000),
            receive_buffer_size: Some(30_000),
            configure: None,
        };
        let target = Target::Tcp(listener.local_addr().unwrap());
        let mut stream = MioHost::new().unwrap().connect(0, target, &options).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        let socket = SockRef::from((&*stream as &dyn Any).downcast_ref::<mio::net::TcpStream>().unwrap());
        assert!(socket.tcp_nodelay().unwrap() && socket.keepalive().unwrap());
        // Linux doubles what it is given.
        assert!((20_000..=40_000).contains(&socket.send_buffer_size().unwrap()));
        assert!((30_000..=60_000).contains(&socket.recv_buffer_size().unwrap()));
    }
}

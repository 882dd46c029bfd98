use std::io::ErrorKind;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::Result;
use crate::echo::Echo;

pub(crate) fn run(mut echo: Echo) -> Result<()> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(16));
    for (index, fd) in echo.descriptors().iter().enumerate() {
        poll.registry().register(&mut SourceFd(fd), Token(index), Interest::READABLE)?;
    }
    loop {
        match poll.poll(&mut events, echo.timeout()) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error.into()),
            _ => echo.turn()?,
        }
    }
}

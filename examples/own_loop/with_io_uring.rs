use std::io;
use std::os::fd::RawFd;

use io_uring::opcode::PollAdd;
use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue};

use crate::Result;
use crate::echo::Echo;

pub(crate) fn run(mut echo: Echo) -> Result<()> {
    let mut ring = IoUring::new(16).map_err(|error| format!("this system gives no io_uring: {error}"))?;
    let mut unwatched = Vec::from(echo.descriptors());
    loop {
        unwatched.drain(..).try_for_each(|fd| watch(&mut ring, fd))?;
        let timeout = echo.timeout().map(Timespec::from);
        let arguments = timeout.iter().fold(SubmitArgs::new(), SubmitArgs::timespec);
        match ring.submitter().submit_with_args(1, &arguments) {
            Err(error) if !matches!(error.raw_os_error(), Some(libc::ETIME | libc::EINTR)) => {
                return Err(error.into());
            }
            _ => {}
        }
        for completion in ring.completion() {
            if completion.result() < 0 {
                return Err(io::Error::from_raw_os_error(-completion.result()).into());
            }
            // The kernel may end a watch at any time.
            if !cqueue::more(completion.flags()) {
                unwatched.push(completion.user_data() as RawFd);
            }
        }
        echo.turn()?;
    }
}

/// One entry gives a completion each time that the descriptor becomes readable.
#[allow(unsafe_code)]
fn watch(ring: &mut IoUring, fd: RawFd) -> Result<()> {
    let entry = PollAdd::new(Fd(fd), libc::POLLIN as u32).multi(true).build().user_data(fd as u64);
    // SAFETY: the entry points to no memory.
    Ok(unsafe { ring.submission().push(&entry) }?)
}

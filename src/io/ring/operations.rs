//! [`Operations`]: what the kernel has been asked to do, with the memory that it may touch meanwhile.
//!
//! All of the ring's `unsafe` is here. It is sound for these reasons:
//!
//! - **Buffers and sockets** of an operation are moved into `in_flight`, and leave it only with the operation's completion.
//!   Their bytes are on the heap, so they stay in place. The drop cancels all operations and waits for them, or else leaks them.
//! - **Descriptions** of an operation (a `msghdr`, its list of slices, an address) are read by the kernel only while it is being
//!   submitted, which `IORING_FEAT_SUBMIT_STABLE` promises. A method that has them on its stack submits before it returns.
//! - **Borrowed bytes** are lent only to operations that cannot block, and the method waits for the completion before it returns.
//!   It must not unwind meanwhile, and it aborts the process if the kernel takes the entry and then cannot be entered.
//! - **After a failed submission** an entry may remain that points to memory which is gone. No kernel thread polls our queue, so
//!   it is read only by a later submission, and `failure` rules that out.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use io_uring::IoUring;
use io_uring::opcode::{AsyncCancel2, Connect, PollAdd, Recv, SendMsg};
use io_uring::squeue::Entry;
use io_uring::types::{CancelBuilder, Fd, SubmitArgs, Timespec};
use slab::Slab;
use socket2::{MsgHdr, SockAddr};

/// More than this between two system calls only costs one more.
const SUBMISSION_ENTRIES: u32 = 256;
/// The kernel keeps any further completions until there is room.
const COMPLETION_ENTRIES: u32 = 4096;
/// The `user_data` of entries that are not in `in_flight`.
const CANCELLATION: u64 = u64::MAX;
const BORROWING: u64 = u64::MAX - 1;
/// How often the drop waits for cancelled operations, and how long each time.
const LAST_WAITS: usize = 100;
const LAST_WAIT: Duration = Duration::from_millis(10);

/// A kind of operation, with its buffers.
pub(super) enum Operation {
    Connect,
    Receive(Vec<u8>),
    Send(Vec<Bytes>),
    AwaitConnection,
}

pub(super) struct Completion {
    pub(super) owner: usize,
    pub(super) operation: Operation,
    pub(super) result: io::Result<usize>,
}

struct InFlight {
    owner: usize,
    operation: Operation,
    /// Otherwise its number could be another socket's by the time that the entry is submitted.
    _socket: Arc<OwnedFd>,
}

pub(super) struct Operations {
    ring: IoUring,
    in_flight: Slab<InFlight>,
    completed: VecDeque<Completion>,
    /// The result of the operation that has borrowed bytes.
    borrowing_result: Option<i32>,
    /// The code with which the kernel refused to be entered.
    failure: Option<i32>,
}

impl Operations {
    pub(super) fn new() -> io::Result<Self> {
        // With these flags a completion does not interrupt the thread, and we can tell without a system call that one is due.
        let mut builder = IoUring::builder();
        builder.setup_coop_taskrun().setup_taskrun_flag().setup_submit_all().setup_cqsize(COMPLETION_ENTRIES);
        let ring = builder.build(SUBMISSION_ENTRIES)?;
        if !ring.params().is_feature_submit_stable() || !ring.params().is_feature_nodrop() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(Self {
            ring,
            in_flight: Slab::new(),
            completed: VecDeque::new(),
            borrowing_result: None,
            failure: None,
        })
    }

    pub(super) fn connect(
        &mut self,
        owner: usize,
        socket: &Arc<OwnedFd>,
        address: &SockAddr,
    ) -> io::Result<()> {
        let entry = Connect::new(fd(socket), address.as_ptr().cast(), address.len()).build();
        // SAFETY: the address is a description, and is submitted below.
        unsafe { self.start(entry, owner, Operation::Connect, socket)? };
        self.submit()
    }

    /// It begins with the next system call.
    pub(super) fn receive(
        &mut self,
        owner: usize,
        socket: &Arc<OwnedFd>,
        mut buffer: Vec<u8>,
    ) -> io::Result<()> {
        let entry = Recv::new(fd(socket), buffer.as_mut_ptr(), length_of(&buffer)).build();
        // SAFETY: the buffer moves into the operation.
        unsafe { self.start(entry, owner, Operation::Receive(buffer), socket) }
    }

    pub(super) fn send(&mut self, owner: usize, socket: &Arc<OwnedFd>, parts: Vec<Bytes>) -> io::Result<()> {
        let kept = Operation::Send(parts.clone());
        let slices = Vec::from_iter(parts.iter().map(|part| IoSlice::new(part)));
        let message = MsgHdr::new().with_buffers(&slices);
        // SAFETY: clones of `Bytes` share their memory, which the operation so keeps. The rest is submitted below.
        unsafe { self.start(send_entry(socket, &message, 0), owner, kept, socket)? };
        self.submit()
    }

    /// It completes when the listener has a connection to accept, and begins with the next system call.
    pub(super) fn await_connection(&mut self, owner: usize, listener: &Arc<OwnedFd>) -> io::Result<()> {
        let entry = PollAdd::new(fd(listener), libc::POLLIN as u32).build();
        // SAFETY: it points to no memory.
        unsafe { self.start(entry, owner, Operation::AwaitConnection, listener) }
    }

    /// Reads what has arrived straight into `buffer`, or fails with `WouldBlock`.
    pub(super) fn receive_now(&mut self, socket: &OwnedFd, buffer: &mut [u8]) -> io::Result<usize> {
        let entry =
            Recv::new(fd(socket), buffer.as_mut_ptr(), length_of(buffer)).flags(libc::MSG_DONTWAIT).build();
        // SAFETY: the buffer is borrowed for the whole call.
        unsafe { self.run(entry) }
    }

    /// Writes what the socket has room for, or fails with `WouldBlock`.
    pub(super) fn send_now(&mut self, socket: &OwnedFd, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let message = MsgHdr::new().with_buffers(parts);
        // SAFETY: the message and its parts are borrowed for the whole call.
        unsafe { self.run(send_entry(socket, &message, libc::MSG_DONTWAIT)) }
    }

    /// Has the socket's operations complete soon.
    pub(super) fn cancel(&mut self, socket: &OwnedFd) -> io::Result<()> {
        self.cancel_those(CancelBuilder::fd(fd(socket)).all())
    }

    fn cancel_those(&mut self, which: CancelBuilder) -> io::Result<()> {
        // SAFETY: it points to no memory.
        unsafe { self.push(&AsyncCancel2::new(which).build().user_data(CANCELLATION))? };
        self.submit()
    }

    pub(super) fn next_completion(&mut self) -> Option<Completion> {
        self.completed.pop_front()
    }

    /// Submits what is queued, and waits up to `timeout` unless something has completed. With nothing to do it makes no system call.
    pub(super) fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.reap();
        if timeout != Some(Duration::ZERO) && self.completed.is_empty() {
            return self.enter(1, timeout);
        }
        let queue = self.ring.submission();
        let kernel_has_work = !queue.is_empty() || queue.taskrun() || queue.cq_overflow();
        drop(queue);
        if kernel_has_work { self.enter(0, None) } else { Ok(()) }
    }

    /// # Safety
    /// What the entry points to must be owned by `operation`, or be a description that the caller submits while it lives.
    unsafe fn start(
        &mut self,
        entry: Entry,
        owner: usize,
        operation: Operation,
        socket: &Arc<OwnedFd>,
    ) -> io::Result<()> {
        let key = self.in_flight.insert(InFlight { owner, operation, _socket: Arc::clone(socket) });
        // SAFETY: `in_flight` now keeps the operation until it has completed.
        unsafe { self.push(&entry.user_data(key as u64)) }
    }

    /// # Safety
    /// What the entry points to must be valid for the whole call.
    unsafe fn run(&mut self, entry: Entry) -> io::Result<usize> {
        // SAFETY: we return only once the operation has completed, or can never begin.
        unsafe { self.push(&entry.user_data(BORROWING))? };
        let mut outcome = self.submit();
        loop {
            if let Some(result) = self.borrowing_result.take() {
                return to_result(result);
            }
            match outcome {
                Ok(()) => outcome = self.enter(1, None),
                // Entries are read in order, and ours was the last.
                Err(error) if !self.ring.submission().is_empty() => return Err(error),
                // The kernel has the caller's memory, and cannot be asked when it has done with it.
                Err(_) => std::process::abort(),
            }
        }
    }

    /// # Safety
    /// What the entry points to must be valid for as long as the kernel uses it.
    unsafe fn push(&mut self, entry: &Entry) -> io::Result<()> {
        if self.ring.submission().is_full() {
            self.submit()?;
        }
        // SAFETY: the caller's promise.
        unsafe { self.ring.submission().push(entry) }.map_err(io::Error::other)
    }

    /// When this succeeds, the kernel has read every entry.
    fn submit(&mut self) -> io::Result<()> {
        for _ in 0..SUBMISSION_ENTRIES {
            self.enter(0, None)?;
            if self.ring.submission().is_empty() {
                return Ok(());
            }
        }
        // The kernel has been out of memory for that many attempts.
        self.failure = Some(libc::EAGAIN);
        Err(failed(libc::EAGAIN))
    }

    fn enter(&mut self, completions: usize, timeout: Option<Duration>) -> io::Result<()> {
        if let Some(code) = self.failure {
            return Err(failed(code));
        }
        let outcome = match timeout.map(Timespec::from) {
            Some(timeout) => {
                self.ring.submitter().submit_with_args(completions, &SubmitArgs::new().timespec(&timeout))
            }
            None => self.ring.submit_and_wait(completions),
        };
        self.reap();
        match outcome.map_err(|error| error.raw_os_error().unwrap_or(libc::EIO)) {
            Ok(_) | Err(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN) => Ok(()),
            Err(code) => {
                self.failure = Some(code);
                Err(failed(code))
            }
        }
    }

    fn reap(&mut self) {
        for entry in self.ring.completion() {
            match entry.user_data() {
                CANCELLATION => {}
                BORROWING => self.borrowing_result = Some(entry.result()),
                key => {
                    let InFlight { owner, operation, .. } = self.in_flight.remove(key as usize);
                    self.completed.push_back(Completion {
                        owner,
                        operation,
                        result: to_result(entry.result()),
                    });
                }
            }
        }
    }
}

impl Drop for Operations {
    fn drop(&mut self) {
        let mut outcome = self.cancel_those(CancelBuilder::any());
        for _ in 0..LAST_WAITS {
            if self.in_flight.is_empty() || outcome.is_err() {
                break;
            }
            outcome = self.enter(1, Some(LAST_WAIT));
        }
        if !self.in_flight.is_empty() {
            log::error!(
                "the buffers of {} io_uring operations are leaked, since they did not end",
                self.in_flight.len()
            );
            std::mem::forget(std::mem::take(&mut self.in_flight));
        }
    }
}

fn send_entry(socket: &OwnedFd, message: &MsgHdr<'_, '_, '_>, flags: i32) -> Entry {
    // `MsgHdr` is a transparent wrapper of `msghdr`.
    SendMsg::new(fd(socket), std::ptr::from_ref(message).cast())
        .flags((flags | libc::MSG_NOSIGNAL) as u32)
        .build()
}

fn fd(socket: &OwnedFd) -> Fd {
    Fd(socket.as_raw_fd())
}

fn length_of(buffer: &[u8]) -> u32 {
    buffer.len().try_into().unwrap_or(u32::MAX)
}

fn to_result(result: i32) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
}

/// It is never `WouldBlock`, which would promise an event.
fn failed(code: i32) -> io::Error {
    io::Error::other(format!("the io_uring has failed: {}", io::Error::from_raw_os_error(code)))
}

//! The threaded runner.

mod network_thread;
mod request_channel;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io, thread};

use self::network_thread::NetworkThread;
use self::request_channel::RequestChannel;
use super::handler::run_guarded;
use super::metrics::Recorder;
use super::{Acceptor, Handler, Listener, Processor, ServerConfig, ServerMetrics};
use crate::common::{Pollable, Waker, lock};

/// A server on threads of its own: for each listener an [`Acceptor`] and some [`Processor`]s, and for all of them
/// one request queue and one pool of handler threads.
///
/// For a control plane that a flood of clients cannot delay, run a second one.
/// Dropping it starts the [`shutdown`](Self::shutdown), and does not wait.
///
/// ```
/// use kloop::protocol::messages::{MetadataRequest, MetadataResponse};
/// use kloop::server::{Call, Listener, Router, ServerConfig, SocketServer};
///
/// let router = Router::new().route(|(), call: Call<MetadataRequest>| call.responder.send(&MetadataResponse::default()));
/// let mut server = SocketServer::start(&ServerConfig::new(), router)?;
/// server.add_listener(Listener::bind("clients", "127.0.0.1:0".parse()?)?)?;
/// assert!(server.shutdown(std::time::Duration::from_secs(60)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "the server shuts down when this is dropped"]
pub struct SocketServer {
    config: ServerConfig,
    handler: Arc<dyn Handler>,
    channel: Arc<RequestChannel>,
    is_stopping: Arc<AtomicBool>,
    wakers: Vec<Waker>,
    /// What each Processor last published.
    recorders: Vec<Arc<Mutex<Recorder>>>,
    /// Every thread holds a clone, so that `threads_ended` disconnects when the last has ended.
    thread_token: mpsc::Sender<()>,
    threads_ended: Mutex<Option<mpsc::Receiver<()>>>,
}

impl SocketServer {
    /// Starts the handler threads. There is no listener yet.
    ///
    /// # Errors
    /// If the system refuses a thread.
    pub fn start(config: &ServerConfig, handler: impl Handler) -> io::Result<Self> {
        let (thread_token, threads_ended) = mpsc::channel();
        let server = Self {
            config: config.clone(),
            handler: Arc::new(handler),
            channel: Arc::new(RequestChannel::new(config.max_queued_requests)),
            is_stopping: Arc::default(),
            wakers: Vec::new(),
            recorders: Vec::new(),
            thread_token,
            threads_ended: Mutex::new(Some(threads_ended)),
        };
        server.resize_handlers(config.handler_threads)?;
        Ok(server)
    }

    /// Starts an Acceptor and its Processors for one more socket.
    ///
    /// # Errors
    /// If the system refuses a thread or a poller.
    pub fn add_listener(&mut self, listener: Listener) -> io::Result<()> {
        let mut acceptor = Acceptor::new(&self.config)?;
        acceptor.add_listener(listener)?;
        for _ in 0..self.config.network_threads {
            let processor = Processor::new(&self.config)?;
            let published = Arc::default();
            acceptor.add_processor(&processor);
            self.recorders.push(Arc::clone(&published));
            let waker = processor.waker();
            let channel = Arc::clone(&self.channel);
            let mut thread = NetworkThread::new(processor, channel, published);
            self.spawn_loop("kloop-processor", waker, move || thread.turn())?;
        }
        self.spawn_loop("kloop-acceptor", acceptor.waker(), move || acceptor.poll(None))
    }

    /// Changes the number of handler threads; at least 1. One that is too many first ends its current request.
    ///
    /// # Errors
    /// If the system refuses a thread.
    pub fn resize_handlers(&self, threads: usize) -> io::Result<()> {
        self.channel.resize(threads.max(1), || {
            let channel = Arc::clone(&self.channel);
            let handler = Arc::clone(&self.handler);
            self.spawn("kloop-handler", move || {
                while let Some((request, mut responder)) = channel.next() {
                    responder.on_dequeued();
                    run_guarded(|request, responder| handler.handle(request, responder), request, responder);
                }
            })
        })
    }

    /// A snapshot of the counters. The Processors' part may be up to 100 ms old.
    pub fn metrics(&self) -> ServerMetrics {
        let mut sum = Recorder::default();
        for recorder in &self.recorders {
            sum.add(&lock(recorder));
        }
        let (queued, handlers) = self.channel.size_and_time();
        sum.counters.request_queue_size += queued;
        ServerMetrics { handlers, ..sum.snapshot() }
    }

    /// Stops accepting, closes every connection and drops the queued requests. Each handler finishes the
    /// request that it has. Says whether every thread had ended within `timeout`.
    pub fn shutdown(self, timeout: Duration) -> bool {
        let threads_ended = lock(&self.threads_ended).take();
        drop(self);
        threads_ended.is_some_and(|ended| ended.recv_timeout(timeout) == Err(RecvTimeoutError::Disconnected))
    }

    fn spawn_loop(
        &mut self,
        name: &'static str,
        waker: Waker,
        mut turn: impl FnMut() -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let is_stopping = Arc::clone(&self.is_stopping);
        self.wakers.push(waker);
        self.spawn(name, move || {
            while !is_stopping.load(Ordering::SeqCst) {
                if let Err(error) = turn() {
                    return log::error!("a {name} thread ends, since its selector failed: {error}");
                }
            }
        })
    }

    fn spawn(&self, name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let token = self.thread_token.clone();
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            run();
            drop(token);
        });
        thread.map(drop)
    }
}

impl Drop for SocketServer {
    fn drop(&mut self) {
        self.channel.close();
        self.is_stopping.store(true, Ordering::SeqCst);
        for waker in &self.wakers {
            waker.wake();
        }
    }
}

impl fmt::Debug for SocketServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SocketServer").field("processors", &self.recorders.len()).finish_non_exhaustive()
    }
}

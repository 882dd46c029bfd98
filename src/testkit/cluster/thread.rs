use std::sync::mpsc::{self, Sender, TryRecvError};
use std::{io, thread};

use super::EmbeddedCluster;
use crate::common::{Pollable, Waker};

type Command = Box<dyn FnOnce(&mut EmbeddedCluster) + Send>;

/// An [`EmbeddedCluster`] on a thread of its own, which ends soon after this is dropped.
#[derive(Debug)]
#[must_use = "the cluster stops when this is dropped"]
pub struct ClusterThread {
    /// Taken on drop, so that the thread finds it gone when it wakes.
    commands: Option<Sender<Command>>,
    waker: Waker,
    bootstrap_servers: String,
}

impl EmbeddedCluster {
    /// Moves the cluster to a thread of its own.
    ///
    /// # Errors
    /// If the system refuses a thread.
    pub fn spawn(self) -> io::Result<ClusterThread> {
        ClusterThread::spawn(self)
    }
}

impl ClusterThread {
    fn spawn(mut cluster: EmbeddedCluster) -> io::Result<Self> {
        let (commands, inbox) = mpsc::channel::<Command>();
        let handle = Self {
            commands: Some(commands),
            waker: cluster.waker(),
            bootstrap_servers: cluster.bootstrap_servers(),
        };
        thread::Builder::new().name("kloop-cluster".to_owned()).spawn(move || {
            loop {
                match inbox.try_recv() {
                    Ok(command) => command(&mut cluster),
                    Err(TryRecvError::Empty) => {
                        cluster.poll(None).expect("the embedded cluster's selector failed")
                    }
                    Err(TryRecvError::Disconnected) => return,
                }
            }
        })?;
        Ok(handle)
    }

    /// Every broker's address, as a client's bootstrap list.
    pub fn bootstrap_servers(&self) -> &str {
        &self.bootstrap_servers
    }

    /// Runs `change` on the cluster's thread between two polls, and waits for its result.
    ///
    /// # Panics
    /// If `change` does, or an earlier one did.
    pub fn with<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut EmbeddedCluster) -> T + Send + 'static,
    ) -> T {
        let (result, results) = mpsc::channel();
        if let Some(commands) = &self.commands {
            _ = commands.send(Box::new(move |cluster| _ = result.send(change(cluster))));
        }
        self.waker.wake();
        results.recv().expect("the embedded cluster's thread has ended")
    }
}

impl Drop for ClusterThread {
    fn drop(&mut self) {
        self.commands = None;
        self.waker.wake();
    }
}

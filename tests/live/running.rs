use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::cluster::Process;

/// An example that serves until it is dropped.
pub(crate) struct Running {
    _process: Process,
    /// The first that it printed.
    pub(crate) address: String,
}

impl Running {
    pub(crate) fn of(command: &mut Command) -> Self {
        let (mut child, mut line) = (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { _process: Process(child), address: line.trim().split(',').next().unwrap().to_owned() }
    }
}

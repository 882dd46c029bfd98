//! Runs the `kloop` tool.

use std::io::Write;
use std::process::{Command, Stdio};

/// With every standard stream piped.
pub(crate) fn kloop(servers: &str, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kloop"));
    command.args(["-b", servers]).args(arguments.split(' ')).env_remove("RUST_LOG");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) data: Vec<u8>,
    pub(crate) told: String,
}

impl Outcome {
    pub(crate) fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            // One that fails early takes no input.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        Self {
            code: output.status.code(),
            data: output.stdout,
            told: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Its standard output.
    #[track_caller]
    pub(crate) fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.told);
        String::from_utf8(self.data).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_fails_in_one_line(&self, phrases: &[&str]) {
        assert_eq!((self.code, self.data.len(), self.told.lines().count()), (Some(1), 0, 1), "{self:?}");
        assert!(
            phrases.iter().all(|phrase| self.told.contains(phrase)),
            "{phrases:?} should be in: {}",
            self.told
        );
    }
}

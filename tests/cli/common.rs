//! A scratch folder in which to run the program as a user would.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

pub const BINARY: &str = env!("CARGO_BIN_EXE_spectuner-mpi");

/// A path in the checkout.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path in the reference data beside the checkout. Where that is absent, a test returns early.
pub fn shared(path: &str) -> Option<PathBuf> {
    project("../shared").join(path).canonicalize().ok()
}

/// The working folder of its commands, with a catalogue cache of its own. It is removed when dropped.
pub struct Sandbox(tempfile::TempDir);

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With a copy of the files in inputs/, so that `survey.toml` is the example.
    pub fn with_example() -> Self {
        let sandbox = Self::new();
        for file in fs::read_dir(project("inputs")).unwrap().flatten().filter(|file| file.path().is_file()) {
            fs::copy(file.path(), sandbox.dir().join(file.file_name())).unwrap();
        }
        sandbox
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The rows of a CSV file, by column name.
    pub fn rows(&self, name: &str) -> Vec<HashMap<String, String>> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }

    /// Any program, set up to run here.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir()).env("SPECTUNER_CACHE", self.path(".cache"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(args);
        command
    }

    pub fn mpirun(&self, ranks: usize, args: &[&str]) -> Command {
        let mut command = self.program(project("scripts/mpirun-local"));
        command.args(["-n", &ranks.to_string(), BINARY]).args(args);
        command
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args)).succeeded()
    }

    /// Runs a command that must be refused, and gives its message.
    #[track_caller]
    pub fn fails(&self, args: &[&str]) -> String {
        Ran::of(&mut self.command(args)).failed()
    }

    /// Runs a shell script that may mount a small file system of its own. The program is its `$0`.
    pub fn in_namespace(&self, script: &str) -> Ran {
        Ran::of(self.program("unshare").args(["-rm", "sh", "-c", script, BINARY]))
    }

    /// On `disk`. That takes a user namespace, which some systems forbid.
    pub fn can_mount(&self) -> bool {
        self.in_namespace("mkdir disk && mount -t tmpfs none disk").code == Some(0)
    }
}

#[derive(Debug)]
pub struct Ran {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into());
        Self { code: output.status.code(), stdout, stderr }
    }
}

impl Ran {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")).into()
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    /// The message of an orderly failure.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(matches!(self.code, Some(1 | 2)) && !self.stderr.contains("panicked"), "{self:#?}");
        self.stderr
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}

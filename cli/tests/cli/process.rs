//! Runs the program and waits for it. A process never outlives its test, and a failed test shows its logs.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Far longer than anything takes, since only a test that is failing anyway waits it out.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Keeps other tests that run a cluster waiting, so that they do not starve each other's ticks.
pub fn one_at_a_time() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Polls `check` until it is `Ok`. Its `Err` says what it saw instead.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(5);
    loop {
        match check() {
            Ok(found) => return found,
            Err(seen) => assert!(Instant::now() < deadline, "gave up waiting for {what}; last seen: {seen}"),
        }
        std::thread::sleep(pause);
        pause = (2 * pause).min(Duration::from_millis(200));
    }
}

/// A program to run in place of the one that was built with the tests, such as a release build to measure.
pub fn other_program() -> Option<PathBuf> {
    let program = PathBuf::from(std::env::var_os("WORLDMESH_TEST_PROGRAM").filter(|path| !path.is_empty())?);
    assert!(program.is_absolute() && program.is_file(), "WORLDMESH_TEST_PROGRAM is not a file's full path");
    Some(program)
}

/// The program with the words of `line`, run in `folder`, with none of the caller's settings.
pub fn worldmesh(folder: &TempDir, line: &str) -> Command {
    let mut command = Command::new(other_program().unwrap_or(env!("CARGO_BIN_EXE_worldmesh").into()));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("WORLDMESH_"))
    {
        command.env_remove(name);
    }
    command.env_remove("RUST_LOG").env_remove("CLICOLOR_FORCE").env("TMPDIR", folder.path());
    command.args(line.split_whitespace()).current_dir(folder).stdin(Stdio::null());
    command
}

pub fn folder() -> TempDir {
    tempfile::tempdir().unwrap()
}

/// Runs `line` in `folder` to its end.
#[track_caller]
pub fn run(folder: &TempDir, line: &str) -> Ended {
    Process::start(&mut worldmesh(folder, line)).wait()
}

pub struct Process {
    child: Child,
    name: String,
    /// Files, because a pipe that nobody reads would stop a server.
    output: TempDir,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command, |command| command)
    }

    /// `redirect` may send an output elsewhere.
    pub fn start_with(command: &mut Command, redirect: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let output = folder();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let child = redirect(command.stdout(file("stdout")).stderr(file("stderr"))).spawn().unwrap();
        let words: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
        Self { child, name: format!("`worldmesh {}`", words.join(" ")), output }
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.output.path().join(name)).unwrap_or_default()
    }

    /// The word after `prefix`, once standard error has a whole line with it.
    #[track_caller]
    pub fn announced(&self, prefix: &str) -> String {
        eventually(&format!("{} to print {prefix:?}", self.name), || {
            let log = self.read("stderr");
            let word = || log.split_once(prefix)?.1.split_once('\n')?.0.split_whitespace().next();
            word().map(str::to_owned).ok_or(log.clone())
        })
    }

    #[track_caller]
    pub fn wait(mut self) -> Ended {
        let status = eventually(&format!("{} to end", self.name), || {
            self.child.try_wait().unwrap().ok_or_else(|| "still running".to_owned())
        });
        Ended {
            name: self.name.clone(),
            code: status.code(),
            stdout: self.read("stdout"),
            stderr: self.read("stderr"),
        }
    }

    #[cfg(target_os = "linux")]
    pub fn limit_open_files(&self, limit: u64) {
        use rustix::process::{Resource, Rlimit, prlimit};
        let limit = Rlimit { current: Some(limit), maximum: Some(limit) };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Nofile, limit).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn stop(self, signal: Signal) -> Ended {
        self.signal(signal);
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.name, self.read("stderr"));
        }
    }
}

#[derive(Debug)]
pub struct Ended {
    pub name: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        let Self { name, stdout, stderr, .. } = &self;
        assert!(self.code == Some(code), "{name} exited with {:?}, not {code}:\n{stdout}{stderr}", self.code);
        assert!(!stderr.contains("panicked"), "{name} panicked:\n{stderr}");
        self
    }

    /// The object on the last line of standard output.
    #[track_caller]
    pub fn json(&self) -> Value {
        let last = self.stdout.lines().last().and_then(|line| serde_json::from_str(line).ok());
        last.filter(Value::is_object).unwrap_or_else(|| panic!("no JSON object in {self:?}"))
    }

    /// Checks that it failed with `code` and one line on standard error, which has all of `phrases`.
    #[track_caller]
    pub fn refused(self, code: i32, phrases: &[&str]) {
        let Self { name, stderr, .. } = self.exited(code);
        assert!(stderr.starts_with("error: ") && stderr.lines().count() == 1, "{name} printed:\n{stderr}");
        for phrase in phrases {
            assert!(stderr.contains(phrase), "{name} did not say {phrase:?}: {stderr}");
        }
    }
}

#[track_caller]
pub fn number(object: &Value, key: &str) -> f64 {
    object[key].as_f64().unwrap_or_else(|| panic!("no number {key:?} in {object}"))
}

/// Checks that `object` has a number for each of the words in `keys`.
#[track_caller]
pub fn assert_numbers(object: &Value, keys: &str) {
    for key in keys.split_whitespace() {
        assert!(number(object, key) >= 0.0, "{key} is negative in {object}");
    }
}

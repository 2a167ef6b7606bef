//! A throw-away PostgreSQL server, on a loopback port and in a temporary folder.
//!
//! `WORLDMESH_TEST_POSTGRES_BIN` names the folder with `initdb`, `postgres`, `pg_ctl` and `psql`. Starting a server
//! without it panics, so mark each test that needs one `#[ignore]`. `scripts/test` passes `--include-ignored`.
//!
//! The server never outlives the tests, even if they are killed or it is never dropped: a cleanup process
//! waits for a pipe from them to close, and then stops it and removes its folder.

use std::fs::{self, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// The superuser.
pub const USER: &str = "tester";
/// Its password, which no output of the product may contain.
pub const PASSWORD: &str = "open-sesame";

const BIN_VARIABLE: &str = "WORLDMESH_TEST_POSTGRES_BIN";

/// Stopping the server loses nothing that it has written, so only a test of the machine's disk needs `fsync`.
const SETTINGS: &str = "
    listen_addresses = '127.0.0.1'
    unix_socket_directories = ''
    fsync = off
    max_connections = 200
";

/// Waits for its standard input to close, and then stops the server and removes its folder.
const CLEANUP_SCRIPT: &str = r#"read -r line; "$0" stop --pgdata "$1/data" --mode immediate; rm -rf "$1""#;

/// How a server is stopped.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// It ends its sessions, and shuts down in good order.
    Fast,
    /// As in a crash: it recovers from its log at the next start.
    Immediate,
}

/// A PostgreSQL server. Dropping it stops it.
pub struct Server {
    programs: Programs,
    port: u16,
    databases: AtomicU32,
    cleanup: Child,
}

impl Server {
    /// The server that all tests share, which none may stop or reconfigure. It panics as [`Self::start`] does.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Server> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    /// A running server of the caller's own.
    ///
    /// # Panics
    /// If `WORLDMESH_TEST_POSTGRES_BIN` does not name a folder with PostgreSQL's programs.
    pub fn start() -> Self {
        let server = Self::without_data(Programs::find());
        let password = server.write_file("password", PASSWORD);
        run(server
            .programs
            .program("initdb")
            .args(["--pgdata=data", "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=password"])
            .args(["--username", USER, "--pwfile"])
            .arg(password));
        server.configure(&format!("{SETTINGS}\nport = {}", server.port));
        server.start_again();
        server
    }

    /// A running copy of this server that follows it by streaming replication, asynchronously. Its name for
    /// `synchronous_standby_names` is `standby`.
    pub fn start_standby(&self) -> Self {
        let standby = Self::without_data(Programs::find());
        run(standby
            .programs
            .program("pg_basebackup")
            .args(["--pgdata=data", "--no-sync", "--checkpoint=fast", "--write-recovery-conf"])
            .args(["--dbname", &self.url()]));
        standby.configure(&format!("port = {}\ncluster_name = standby", standby.port));
        standby.start_again();
        standby
    }

    /// Returns once this standby has replayed all that `primary` had written at the call.
    pub fn catch_up_with(&self, primary: &Self) {
        let written = primary.sql(&primary.url(), "SELECT pg_current_wal_flush_lsn()");
        let has_replayed = format!("SELECT pg_last_wal_replay_lsn() >= '{written}'");
        let started = Instant::now();
        while self.sql(&self.url(), &has_replayed) != "t" {
            assert!(started.elapsed() < Duration::from_secs(60), "the standby did not catch up");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Makes this standby lag from now on: it gets nothing more from its primary.
    pub fn stop_following(&self) {
        self.sql(&self.url(), "ALTER SYSTEM SET primary_conninfo = ''");
        self.stop(Stop::Fast);
        self.start_again();
    }

    /// Makes this standby a primary, and returns once it takes writes.
    pub fn promote(&self) {
        run(self.programs.program("pg_ctl").args(["promote", "--pgdata=data"]));
    }

    fn without_data(programs: Programs) -> Self {
        let mut cleanup = programs.command("/bin/sh");
        cleanup.args(["-c", CLEANUP_SCRIPT]).arg(programs.bin.join("pg_ctl")).arg(&programs.folder);
        // In a group of its own, so that Ctrl-C does not end it with the tests.
        cleanup.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let cleanup = cleanup.spawn().expect("the cleanup process starts");
        Self { programs, port: free_port(), databases: AtomicU32::new(0), cleanup }
    }

    /// Returns once the server has stopped.
    pub fn stop(&self, how: Stop) {
        let mode = match how {
            Stop::Fast => "--mode=fast",
            Stop::Immediate => "--mode=immediate",
        };
        run(self.programs.program("pg_ctl").args(["stop", "--pgdata=data", mode]));
    }

    /// Starts a stopped server on the same port, and returns once it takes connections.
    pub fn start_again(&self) {
        let mut pg_ctl = self.programs.program("pg_ctl");
        let output = pg_ctl.args(["start", "--pgdata=data", "--log=log"]).output().expect("pg_ctl runs");
        let log = || fs::read_to_string(self.programs.folder.join("log")).unwrap_or_default();
        assert!(output.status.success(), "PostgreSQL did not start: {output:?}\n{}", log());
    }

    /// Adds lines to `postgresql.conf`, for the next start.
    pub fn configure(&self, lines: &str) {
        let path = self.programs.folder.join("data/postgresql.conf");
        writeln!(OpenOptions::new().append(true).open(path).unwrap(), "{lines}").unwrap();
    }

    /// Writes a file that only the server can read, and returns its path.
    pub fn write_file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.programs.folder.join(name);
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path);
        file.unwrap().write_all(text.as_bytes()).unwrap();
        self.programs.give_to_server_user(&path);
        path
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The URL of the database that every server starts with.
    pub fn url(&self) -> String {
        self.url_of("postgres")
    }

    /// The URL that a database of this name has, or would have.
    pub fn url_of(&self, database: &str) -> String {
        format!("postgres://{USER}:{PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }

    /// Creates an empty database, and returns its URL.
    pub fn new_database(&self) -> String {
        let name = format!("world_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.sql(&self.url(), &format!("CREATE DATABASE {name}"));
        self.url_of(&name)
    }

    /// Runs statements as one transaction in the database at `url`, and returns what they select.
    pub fn sql(&self, url: &str, statements: &str) -> String {
        let options = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only"];
        run(self.programs.program("psql").args(options).args(["--dbname", url, "--command", statements]))
    }

    /// The database at [`Self::url`], as statements for [`Self::sql`].
    pub fn dump(&self) -> String {
        let dump = run(self.programs.program("pg_dump").args(["--no-owner", "--inserts", &self.url()]));
        // The others are commands to psql, or comments.
        let statements = dump
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('\\') && !line.starts_with("--"));
        statements.flat_map(|line| [line, "\n"]).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        _ = self.cleanup.wait();
    }
}

/// Where the programs are, and where and as whom they run.
struct Programs {
    bin: PathBuf,
    folder: PathBuf,
    /// The user and group to switch to, because PostgreSQL will not run as root.
    unprivileged: Option<Account>,
}

#[derive(Clone, Copy)]
struct Account {
    user: u32,
    group: u32,
}

impl Programs {
    fn find() -> Self {
        let bin = PathBuf::from(std::env::var_os(BIN_VARIABLE).unwrap_or_default());
        assert!(
            !bin.as_os_str().is_empty(),
            "this test needs PostgreSQL: run scripts/test, or set {BIN_VARIABLE} to the folder that has initdb"
        );
        assert!(
            bin.is_absolute() && bin.join("initdb").is_file(),
            "{BIN_VARIABLE} is not the full path of a folder with initdb"
        );

        let folder = tempfile::Builder::new().prefix("worldmesh-postgres-").tempdir().unwrap().keep();
        let nobody = |flag| run(Command::new("id").args([flag, "nobody"])).parse().unwrap();
        let unprivileged = (folder.metadata().unwrap().uid() == 0)
            .then(|| Account { user: nobody("-u"), group: nobody("-g") });
        let programs = Self { bin, folder, unprivileged };
        programs.give_to_server_user(&programs.folder);
        programs
    }

    fn give_to_server_user(&self, path: &Path) {
        if let Some(Account { user, group }) = self.unprivileged {
            chown(path, Some(user), Some(group)).unwrap();
        }
    }

    fn program(&self, name: &str) -> Command {
        self.command(self.bin.join(name))
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        // Variables such as PGPORT would point the programs at somebody's real server.
        command
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"PG")));
        command.current_dir(&self.folder).env("HOME", &self.folder).env("LC_ALL", "C").stdin(Stdio::null());
        if let Some(Account { user, group }) = self.unprivileged {
            command.uid(user).gid(group);
        }
        command
    }
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?} cannot run: {error}"));
    assert!(
        output.status.success(),
        "{:?} failed: {}",
        command.get_program(),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().into()
}

/// Below the range that the system hands out, so that no other socket gets it while the server is stopped.
pub fn free_port() -> u16 {
    let mut candidates = (0..100).map(|_| 10_000 + (RandomState::new().hash_one(0) % 20_000) as u16);
    candidates.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("a loopback port is free")
}

//! A throw-away PgBouncer in transaction mode, in front of a test's server.

use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use worldmesh_test_support::postgres::{PASSWORD, Server, USER, free_port};

/// Runs its arguments until a pipe from the tests closes, even if they are killed.
const CLEANUP_SCRIPT: &str = r#""$@" & read -r line; kill $!; wait"#;

pub struct PgBouncer {
    cleanup: Child,
    port: u16,
    server_port: u16,
}

impl PgBouncer {
    /// `settings` are more lines for its configuration. It panics if the program is not installed.
    pub fn start(server: &Server, settings: &str) -> Self {
        let program = find_program()
            .expect("this test needs PgBouncer: run scripts/test, or put pgbouncer on the path");
        let port = free_port();
        let server_port = server.port();
        let users = server.write_file(&format!("users-{port}"), &format!("\"{USER}\" \"{PASSWORD}\"\n"));
        let configuration = format!(
            "[databases]\n* = host=127.0.0.1 port={server_port}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = {}\npool_mode = transaction\n{settings}\n",
            users.display()
        );
        let configuration = server.write_file(&format!("pgbouncer-{port}.ini"), &configuration);

        let mut cleanup = Command::new("/bin/sh");
        cleanup.args(["-c", CLEANUP_SCRIPT, "cleanup"]).arg(program).arg("--quiet");
        // It will not run as root.
        if tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0 {
            cleanup.arg("--user=nobody");
        }
        let cleanup = cleanup.arg(configuration).process_group(0).stdin(Stdio::piped()).spawn().unwrap();
        super::wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { cleanup, port, server_port }
    }

    /// The database at `url`, through the pooler.
    pub fn url_for(&self, url: &str) -> String {
        url.replace(&format!(":{}/", self.server_port), &format!(":{}/", self.port))
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        _ = self.cleanup.wait();
    }
}

/// Debian keeps it in a folder that only root has on the path.
fn find_program() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join("pgbouncer")).find(|program| program.is_file())
}

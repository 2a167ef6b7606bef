//! The server's hold on the clients' process.
//!
//! That process reads a line with the [`Setup`], and then one byte after each of the server's ticks: 1 if the tick is
//! measured, and 0 if not. So the clients answer as soon as they can, which spares lightyear resends, and the server
//! never waits for them. At the end of its input, the process prints its [`Results`].

use crate::truth::Sample;
use bevy::prelude::Result;
use lightyear::netcode::Key;
use serde::{Deserialize, Serialize};
use std::env;
use std::io::Write;
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub address: SocketAddr,
    pub private_key: Key,
    /// The bits of the server's entity for each walker.
    pub entities: Vec<u64>,
}

/// All clients' bytes of UDP payload, downstream and then upstream, and what the checked clients held.
pub type Results = ([usize; 2], Sample);

pub struct ClientsProcess(Child);

impl ClientsProcess {
    pub fn start(setup: &Setup) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.args(env::args_os().skip(1)).arg("--play").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Self(command.spawn()?);
        process.write(format!("{}\n", serde_json::to_string(setup)?).as_bytes())?;
        Ok(process)
    }

    pub fn tick(&mut self, is_measured: bool) -> Result {
        self.write(&[is_measured.into()])
    }

    pub fn finish(self) -> Result<Results> {
        let output = self.0.wait_with_output()?;
        if !output.status.success() {
            return Err(format!("the clients' process failed: {}", output.status).into());
        }
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    fn write(&mut self, bytes: &[u8]) -> Result {
        let input = self.0.stdin.as_mut().expect("the input is piped");
        input.write_all(bytes).map_err(|error| format!("the clients' process has ended: {error}").into())
    }
}

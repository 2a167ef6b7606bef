//! The process around a server: its clocks, its build and its signals.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// The time that a driver tells its state machine.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    start: Instant,
    unix_at_start: Duration,
}

impl Clock {
    /// A clock that reads zero now.
    pub fn start() -> Self {
        Self { start: Instant::now(), unix_at_start: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() }
    }

    /// The time since it started. It never goes back.
    pub fn now(&self) -> Duration {
        self.start.elapsed()
    }

    /// What it read at `instant`.
    pub fn at(&self, instant: std::time::Instant) -> Duration {
        instant.saturating_duration_since(self.start.into_std())
    }

    /// The wall-clock time at which it read zero, since 1970.
    pub fn unix_at_start(&self) -> Duration {
        self.unix_at_start
    }

    /// Waits until it reads `time`, or for ever.
    pub async fn sleep_until(&self, time: Option<Duration>) {
        match time {
            // The timer rounds up to a millisecond, which would slow a run of overdue ticks.
            Some(time) if time <= self.now() => {}
            Some(time) => tokio::time::sleep_until(self.start + time).await,
            None => std::future::pending().await,
        }
    }
}

/// Lets the process open as many files as the system allows. The usual 1,024 is less than a gateway has WebSockets.
pub fn allow_many_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    }
}

/// How many files the process may have open, if there is a limit.
pub(crate) fn open_file_limit() -> Option<u64> {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    None
}

/// A random number from the system.
pub fn entropy() -> anyhow::Result<u64> {
    getrandom::u64().map_err(|error| anyhow::anyhow!("cannot get random numbers: {error}"))
}

/// Names this build of the program, by a hash of its file. It is never 0.
pub fn build_id() -> anyhow::Result<u64> {
    static ID: LazyLock<std::io::Result<u64>> = LazyLock::new(|| {
        let mut file = BufReader::with_capacity(1 << 20, File::open(std::env::current_exe()?)?);
        let mut hash = ring::digest::Context::new(&ring::digest::SHA256);
        while let piece @ [_, ..] = file.fill_buf()? {
            hash.update(piece);
            let length = piece.len();
            file.consume(length);
        }
        Ok(u64::from_le_bytes(*hash.finish().as_ref().first_chunk().expect("a digest has 32 bytes")).max(1))
    });
    ID.as_ref().copied().map_err(|error| anyhow::anyhow!("cannot read this program's own file: {error}"))
}

/// A token that SIGINT or SIGTERM cancels. A second signal ends the process at once.
pub fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    let mut signals = Signals::listen()?;
    let token = stop.clone();
    tokio::spawn(async move {
        signals.next().await;
        stop.cancel();
        signals.next().await;
        std::process::exit(1);
    });
    Ok(token)
}

#[cfg(unix)]
struct Signals {
    interrupt: tokio::signal::unix::Signal,
    terminate: tokio::signal::unix::Signal,
}

#[cfg(unix)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    async fn next(&mut self) {
        tokio::select! { _ = self.interrupt.recv() => {}, _ = self.terminate.recv() => {} }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}

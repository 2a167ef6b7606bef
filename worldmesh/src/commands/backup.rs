//! `export` and `import`: a world to a file, and back.
//!
//! A signal makes the next read or write fail, so that it is cleaned up after like any other failure.

use super::stored::{failure, no_world};
use crate::arguments::Backup;
use crate::failure::Failure;
use crate::terminal::Terminal;
use indicatif::HumanBytes;
use serde_json::json;
use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read, Seek, Write};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use worldmesh_store::Location;
use worldmesh_store::backup::{self, BackupError, Counts, Replacement};

/// How much of an import's input is read at once. At most three such chunks are held.
const CHUNK_BYTES: usize = 64 << 10;

pub(crate) fn export(backup: &Backup, runtime: &Runtime, terminal: &Terminal) -> Result<(), Failure> {
    let mut transfer = Transfer::new(backup, "standard output", "write", terminal);
    let open = || transfer.location.open_existing().map_err(|error| transfer.explain(error.into()));
    let Some(path) = backup.file() else {
        if terminal.json {
            return Err(Failure::input("--json and the backup cannot share standard output; name a file"));
        } else if io::stdout().is_terminal() {
            return Err(Failure::input("a backup is not text; name a file, or send the output to a pipe"));
        }
        let counts = backup::export(&mut *open()?, io::stdout().lock(), transfer.progress("exporting", None));
        let counts = counts.map_err(|error| transfer.explain(error))?;
        terminal.note(&format!("exported {}", describe(&counts)));
        return Ok(());
    };

    let mut store = open()?;
    transfer.stop_on_signal(runtime)?;
    let replacement =
        Replacement::of(path).map_err(|error| Failure::input(transfer.explain(error).message))?;
    let output = Output { file: replacement.file(), stop: &transfer.stop };
    let counts = backup::export(&mut *store, output, transfer.progress("exporting", None));
    transfer.report(counts.and_then(|counts| replacement.finish().map(|()| counts)))
}

pub(crate) fn import(backup: &Backup, runtime: &Runtime, terminal: &Terminal) -> Result<(), Failure> {
    let mut transfer = Transfer::new(backup, "standard input", "read", terminal);
    let unreadable = |error: io::Error| Failure::input(transfer.explain(error.into()).message);
    let file = backup.file().map(File::open).transpose().map_err(unreadable)?;
    let found = file.as_ref().map(File::metadata).transpose().map_err(unreadable)?;
    if found.as_ref().is_some_and(|found| found.is_dir()) {
        return Err(Failure::input(format!("{} is a folder; name a backup inside it", transfer.name)));
    } else if file.is_none() && io::stdin().is_terminal() {
        return Err(Failure::input("a backup is not text; name a file, or send one through a pipe"));
    }

    // A file can be read twice, so a bad one need not even create the store's tables.
    let size = found.filter(|found| found.is_file()).map(|found| found.len());
    if let Some(mut file) = file.as_ref().filter(|_| size.is_some()) {
        backup::verify(file, transfer.progress("checking", size)).map_err(|error| transfer.explain(error))?;
        file.rewind().map_err(unreadable)?;
    }
    transfer.stop_on_signal(runtime)?;
    let source: Box<dyn Read + Send> = match file {
        Some(file) => Box::new(file),
        None => Box::new(io::stdin()),
    };
    let input = Input::start(source, runtime, &transfer.stop)?;
    transfer.report(backup::import_to(transfer.location, input, transfer.progress("importing", size)))
}

struct Transfer<'a> {
    /// Of the file or the pipe.
    name: String,
    /// What is done with it.
    verb: &'static str,
    location: &'a Location,
    terminal: &'a Terminal,
    stop: CancellationToken,
}

impl<'a> Transfer<'a> {
    fn new(backup: &'a Backup, pipe: &str, verb: &'static str, terminal: &'a Terminal) -> Self {
        let name = backup.file().map_or(pipe.into(), |path| path.display().to_string());
        Self { name, verb, location: &backup.store.location, terminal, stop: CancellationToken::new() }
    }

    /// Until this is called there is nothing to clean up, and a signal just ends the process.
    fn stop_on_signal(&mut self, runtime: &Runtime) -> io::Result<()> {
        let _entered = runtime.enter();
        self.stop = worldmesh_net::stop_on_signal()?;
        Ok(())
    }

    fn progress(&self, doing: &'static str, size: Option<u64>) -> impl FnMut(&Counts) {
        move |counts| {
            let share = size.and_then(|size| (100 * counts.bytes).checked_div(size));
            let share = share.map(|percent| format!(" {percent}%")).unwrap_or_default();
            self.terminal.status(format!("{doing}{share}: {}", describe(counts)));
        }
    }

    fn report(&self, outcome: Result<Counts, BackupError>) -> Result<(), Failure> {
        let Counts { epoch, entities, mail, dead_letters, receipts, events, bytes } =
            outcome.map_err(|error| self.explain(error))?;
        self.terminal.result(&json!({
            "epoch": epoch, "entities": entities, "mail": mail, "dead_letters": dead_letters,
            "receipts": receipts, "events": events, "bytes": bytes,
        }))
    }

    fn explain(&self, error: BackupError) -> Failure {
        let Self { name, verb, location, .. } = self;
        match error {
            // Ctrl-C also ends whatever feeds a pipe, which then looks cut short.
            BackupError::Io(_) | BackupError::BadFile(_) if self.stop.is_cancelled() => {
                Failure::run("interrupted, so nothing was changed")
            }
            BackupError::Io(error) => Failure::run(format!("cannot {verb} {name}: {error}")),
            BackupError::BadFile(problem) => Failure::input(format!("{name} {problem}")),
            BackupError::NoWorld => no_world(location, "--store"),
            BackupError::NotEmpty => Failure::input(format!(
                "{location} is not empty: it has a world already; import into a new file or database"
            )),
            BackupError::Store(error) => failure(error),
        }
    }
}

fn describe(Counts { entities, mail, dead_letters, events, bytes, .. }: &Counts) -> String {
    format!("{entities} entities, {} letters, {events} events, {}", mail + dead_letters, HumanBytes(*bytes))
}

/// Not [`io::ErrorKind::Interrupted`], which asks for a retry.
fn stopped() -> io::Error {
    io::Error::other("stopped by a signal")
}

struct Output<'a> {
    file: &'a File,
    stop: &'a CancellationToken,
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.stop.is_cancelled() { Err(stopped()) } else { self.file.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Reads on another thread, because a signal does not end a read from a pipe that has stalled.
struct Input<'a> {
    chunks: mpsc::Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
    runtime: &'a Runtime,
    stop: &'a CancellationToken,
}

impl<'a> Input<'a> {
    fn start(
        mut source: Box<dyn Read + Send>,
        runtime: &'a Runtime,
        stop: &'a CancellationToken,
    ) -> io::Result<Self> {
        let (sender, chunks) = mpsc::channel(1);
        std::thread::Builder::new().name("worldmesh-import".into()).spawn(move || {
            loop {
                let mut chunk = vec![0; CHUNK_BYTES];
                let read = source.read(&mut chunk).map(|count| chunk.truncate(count));
                if chunk.is_empty() || sender.blocking_send(read.map(|()| chunk)).is_err() {
                    break;
                }
            }
        })?;
        Ok(Self { chunks, chunk: Cursor::default(), runtime, stop })
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let next = self.runtime.block_on(self.stop.run_until_cancelled(self.chunks.recv()));
            self.chunk = Cursor::new(next.ok_or_else(stopped)?.transpose()?.unwrap_or_default());
        }
        self.chunk.read(buffer)
    }
}

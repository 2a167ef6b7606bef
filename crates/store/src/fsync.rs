//! Making a file's new name survive a loss of power.

use std::fs::File;
use std::io;
use std::path::Path;

/// Syncs the folder that holds `path`. Only Unix can open a folder, so elsewhere it does nothing.
pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}

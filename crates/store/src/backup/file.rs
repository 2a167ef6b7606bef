//! Writing a backup to a file, so that a failure at any point leaves what was there.

use super::BackupError;
use super::container::MAGIC;
use crate::fsync::sync_folder_of;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A temporary file beside the one that it will replace. Only its owner can read it, and dropping it deletes it.
#[derive(Debug)]
pub struct Replacement {
    temporary: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    /// Refuses a `path` that holds anything but a backup or an empty file. A symbolic link is followed.
    pub fn of(path: &Path) -> Result<Self, BackupError> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        require_replaceable(&path)?;
        let folder = path.parent().filter(|folder| folder.is_dir());
        let folder =
            folder.ok_or_else(|| BackupError::BadFile("is in a folder that does not exist".into()))?;
        Ok(Self {
            temporary: tempfile::Builder::new().prefix(".worldmesh-export-").tempfile_in(folder)?,
            path,
        })
    }

    /// Where to write.
    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    /// Syncs what was written, and renames it over the file that it replaces.
    pub fn finish(self) -> Result<(), BackupError> {
        self.file().sync_all()?;
        // An export can take minutes.
        require_replaceable(&self.path)?;
        self.temporary.persist(&self.path).map_err(io::Error::from)?;
        Ok(sync_folder_of(&self.path)?)
    }
}

fn require_replaceable(path: &Path) -> Result<(), BackupError> {
    let problem = match path.metadata() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(());
        }
        Err(error) => return Err(error.into()),
        Ok(found) if found.is_dir() => "is a folder; name a file inside it",
        Ok(found) if !found.is_file() => "is not a plain file; use - to write to standard output",
        Ok(_) => {
            let mut start = Vec::new();
            File::open(path)?.take(MAGIC.len() as u64).read_to_end(&mut start)?;
            if start.is_empty() || start == MAGIC {
                return Ok(());
            }
            "exists and is not a backup, so it is not overwritten; choose another name"
        }
    };
    Err(BackupError::BadFile(problem.into()))
}

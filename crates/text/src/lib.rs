//! Reads the small text files that flags and variables name: settings, keys and passwords.

use anyhow::{Context, anyhow, ensure};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// A key in base64 has no other mark than its length.
const MAX_PATH: usize = 150;
const MAX_SECRET_MIB: u64 = 1;

/// UTF-8, or what a byte order mark says, as in the UTF-16 that Windows PowerShell's `>` writes. Anything else is
/// [`ErrorKind::InvalidData`].
pub fn read_text(path: &Path, max_mib: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    let limit = max_mib << 20;
    if std::fs::File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {max_mib} MiB")));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(at) = text.find(|c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER) {
        let line = text[..at].matches('\n').count() + 1;
        return Err(io::Error::new(ErrorKind::InvalidData, format!("line {line} is not UTF-8 text")));
    }
    Ok(text.into_owned())
}

/// The text of a file, which `flag` named, without space at the ends.
pub fn read_secret(flag: &str, path: &Path) -> anyhow::Result<String> {
    let is_a_key = path.as_os_str().len() > MAX_PATH
        || path.to_string_lossy().contains(['\n', '\r'])
        || path.to_string_lossy().contains("-----");
    ensure!(!is_a_key || path.exists(), "{flag} takes the path of a file, not what is in it");
    let text = read_text(path, MAX_SECRET_MIB).map_err(|error| match error.kind() {
        ErrorKind::InvalidData => anyhow!("{error}; keys must be in PEM form"),
        _ => error.into(),
    });
    let text = text.with_context(|| format!("cannot read {flag} {}", path.display()))?;
    // Files that were joined have a byte order mark at each seam, which would hide the block that follows it.
    Ok(text.replace('\u{feff}', "").trim().to_owned())
}

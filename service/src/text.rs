//! Reads a small text file as editors and shells really save it.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// UTF-8, or what a byte order mark says, as in the UTF-16 that Windows PowerShell's `>` writes. Anything else is
/// [`ErrorKind::InvalidData`].
pub fn read_text(path: &Path, max_mib: u64) -> io::Result<String> {
    let (mut bytes, limit) = (Vec::new(), max_mib << 20);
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

//! The files that a URL names: `password_file` and `sslrootcert`.

use std::io;
use std::path::Path;

const MAX_BYTES: u64 = 1 << 20;

/// The file's text. It is not trimmed, since a password may begin or end with a space.
pub(super) fn read(path: &Path) -> io::Result<String> {
    let text = worldmesh_text::read_text(path, MAX_BYTES >> 20)?;
    // Files that were joined have a byte order mark at each seam, which would hide the PEM block that follows it.
    Ok(text.replace('\u{feff}', ""))
}

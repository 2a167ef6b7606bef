//! Quotes the user's text for a message, so that no file can break its one line or send control codes to a terminal.

use std::path::Path;

const EXCERPT_CHARS: usize = 48;
const PATH_CHARS: usize = 200;

/// The start of `text`.
pub(super) fn excerpt(text: impl AsRef<[u8]>) -> String {
    let text = String::from_utf8_lossy(text.as_ref());
    match text.char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => format!("{:?}", format!("{}...", &text[..end])),
        None => format!("{text:?}"),
    }
}

/// The end of `path`, which is the part that tells files apart.
pub(super) fn path_excerpt(path: &Path) -> String {
    let path = path.to_string_lossy();
    match path.char_indices().nth_back(PATH_CHARS) {
        Some((start, _)) => format!("{:?}", format!("...{}", &path[start..])),
        None => format!("{path:?}"),
    }
}

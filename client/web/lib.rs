//! The files of the browser client, for gateways to serve. A debug build reads them from the source tree.

use std::borrow::Cow;

#[derive(rust_embed::Embed)]
#[folder = "src"]
struct Files;

/// The file at this path, such as `index.js`.
pub fn file(path: &str) -> Option<Cow<'static, [u8]>> {
    Files::get(path).map(|file| file.data)
}

//! `new`: a game project.

use crate::arguments::New;
use crate::escape::escape_controls;
use crate::failure::Failure;
use crate::project::{self, Source};
use crate::terminal::Terminal;
use serde_json::json;

pub(crate) fn new(New { folder, git, rev, path }: New, terminal: &Terminal) -> Result<(), Failure> {
    let source = match (git, path) {
        (Some(url), _) => Source::git(url, rev),
        (None, Some(path)) => Source::checkout(&path),
        (None, None) => Source::of_this_program(),
    };
    let source = source.map_err(Failure::input)?;
    let name = project::create(&folder, &source).map_err(Failure::input)?;
    if terminal.json {
        return terminal.result(&json!({ "name": name, "folder": folder.to_string_lossy() }));
    }
    let [folder, source] =
        [folder.to_string_lossy().into(), source.to_string()].map(|text| escape_controls(&text));
    terminal.print(&format!(
        "Made {name}, on worldmesh from {source}. In the folder {folder}:\n  \
         cargo run    runs the game, and prints the address of its page\n  \
         cargo test   plays it on a simulated cluster, through crashes"
    ))
}

//! Makes a game project from the files in `template/`.
//!
//! Those have `my-game` for the name, and a word between `@` signs for what depends on the [`Source`].

mod source;

pub(crate) use source::Source;

use std::io::{self, ErrorKind};
use std::path::Path;

const MAX_NAME: usize = 50;
/// Cargo keeps these for folders beside the program.
const RESERVED: [&str; 4] = ["build", "deps", "examples", "incremental"];

/// Files that Cargo, Git or Docker would act on have `.in` after their names.
macro_rules! files {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../template/", $path)))),*] };
}

const FILES: [(&str, &str); 15] = files![
    ".dockerignore.in",
    ".gitignore.in",
    "Cargo.toml.in",
    "Dockerfile",
    "README.md",
    "docker-compose.yml",
    "rules/Cargo.toml.in",
    "rules/src/lib.rs",
    "server/Cargo.toml.in",
    "server/page/index.html",
    "server/page/main.js",
    "server/src/bot.rs",
    "server/src/lib.rs",
    "server/src/main.rs",
    "server/tests/world.rs"
];

/// It must suit Cargo, Docker and a shell.
fn check(name: &str) -> Result<(), String> {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9'));
    let cause =
        if !name.split(['-', '_']).all(is_word) || name.starts_with(|first: char| first.is_ascii_digit()) {
            "use lower-case letters and digits, from a letter on, with - or _ between words".to_owned()
        } else if name.len() > MAX_NAME {
            format!("the most is {MAX_NAME} letters")
        } else if RESERVED.contains(&name) || name.starts_with("worldmesh") {
            "Cargo or worldmesh has a use for that name".to_owned()
        } else {
            return Ok(());
        };
    Err(format!("a game cannot be called {name:?}; {cause}"))
}

fn write(folder: &Path, name: &str, source: &Source) -> io::Result<()> {
    let blanks = source.blanks();
    for (path, text) in FILES {
        let text = text.replace("my-game", name);
        // In one pass, so that nothing in a path or a URL is taken for a blank.
        let fill = |part| blanks.iter().find(|(blank, _)| *blank == part).map(|(_, value)| value.as_str());
        let mut filled = String::new();
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once('@') {
            let found = after.split_once('@').and_then(|(blank, after)| Some((fill(blank)?, after)));
            let (value, after) = found.unwrap_or(("@", after));
            filled = filled + before + value;
            rest = after;
        }
        let path = folder.join(path.trim_end_matches(".in"));
        std::fs::create_dir_all(path.parent().expect("it is in the folder"))?;
        std::fs::write(path, filled + rest)?;
    }
    if source.local().is_some() {
        std::fs::write(
            folder.join("worldmesh.Dockerfile"),
            include_str!("../template/worldmesh.Dockerfile"),
        )?;
    }
    // Cargo drops what the game does not need, and keeps the versions that worldmesh was tested with.
    source.lock_file().map_or(Ok(()), |lock| std::fs::write(folder.join("Cargo.lock"), lock))
}

/// Fills `folder`, which must be new or empty, and gives the game's name.
pub(crate) fn create(folder: &Path, source: &Source) -> Result<String, String> {
    let cannot = |error: io::Error| format!("cannot make the project in {}: {error}", folder.display());
    let whole = std::path::absolute(folder).map_err(cannot)?;
    let name = whole.file_name().unwrap_or_default().to_string_lossy().into_owned();
    check(&name)?;
    // A repository that was just made or cloned is as good as empty.
    let is_in_use = match folder.read_dir() {
        Ok(mut entries) => entries.any(|entry| !entry.is_ok_and(|entry| entry.file_name() == ".git")),
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        Err(error) => return Err(cannot(error)),
    };
    if is_in_use {
        return Err(format!("{} is not empty; choose another name", folder.display()));
    }
    write(folder, &name, source).map_err(cannot)?;
    Ok(name)
}

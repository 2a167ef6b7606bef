//! Checks the files of a game's page.

use crate::failure::Failure;
use worldmesh_proto::control::v1::{Page, PageFile};

/// Every zone sends its page to the orchestrator, so large assets belong on a web server.
const MAX_BYTES: usize = 16 << 20;
const MAX_FILES: usize = 1024;
/// What a gateway serves itself.
const RESERVED: [&str; 5] = ["certificate", "healthz", "play", "readyz", "worldmesh"];

fn fault(files: &[PageFile]) -> Option<String> {
    let bytes: usize = files.iter().map(|file| file.path.len() + file.content.len()).sum();
    if files.len() > MAX_FILES || bytes > MAX_BYTES {
        let count = files.len();
        let most = MAX_BYTES >> 20;
        return Some(format!("has {count} files and {bytes} bytes; the most is {MAX_FILES} and {most} MiB"));
    }
    for (index, PageFile { path, .. }) in files.iter().enumerate() {
        let cause = if path.contains('\\') || path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            "which is not a plain relative path with slashes"
        } else if path.split('/').next().is_some_and(|first| RESERVED.contains(&first)) {
            "but gateways keep that name for themselves"
        } else if files[..index].iter().any(|earlier| earlier.path == *path) {
            "twice"
        } else {
            continue;
        };
        return Some(format!("has {path:?}, {cause}"));
    }
    let has_index = files.is_empty() || files.iter().any(|file| file.path == "index.html");
    (!has_index).then(|| "has no index.html".to_owned())
}

pub(crate) fn checked(page: &Page) -> Result<Page, Failure> {
    fault(&page.files)
        .map_or_else(|| Ok(page.clone()), |fault| Err(Failure::input(format!("the game's page {fault}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_cannot_be_served_is_refused_with_the_cause() {
        let judge = |paths: &[&str], bytes: usize| {
            let file = |path: &&str| PageFile { path: (*path).to_owned(), content: vec![0; bytes].into() };
            fault(&paths.iter().map(file).collect::<Vec<_>>()).unwrap_or_default()
        };
        assert_eq!(judge(&[], 0) + &judge(&["index.html", "art/player.png", "player.js"], 9), "");
        for (paths, bytes, cause) in [
            (&["main.js"][..], 1, "no index.html"),
            (&["index.html", "index.html"], 1, "twice"),
            (&["/index.html"], 1, "relative"),
            (&["index.html", "../x.js"], 1, "relative"),
            (&["index.html", "worldmesh/index.js"], 1, "keep that name"),
            (&["index.html"], MAX_BYTES, "16 MiB"),
        ] {
            assert!(judge(paths, bytes).contains(cause), "{paths:?}");
        }
    }
}

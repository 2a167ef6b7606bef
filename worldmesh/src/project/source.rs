//! Where a new project gets worldmesh from.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

const MAX_FILE_MIB: u64 = 16;
/// The root of the checkout that this program was built from, if it was built from one.
const BUILT_FROM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

// What the README, the compose file and the Dockerfile need if worldmesh is in a folder of this machine.
const FIRST: &str = "\ndocker compose build worldmesh  # at first, and whenever worldmesh has changed";
const ARGUMENTS: &str = "
        LOCAL_IMAGE: &local-image ${WORLDMESH_IMAGE:-${COMPOSE_PROJECT_NAME}:local}-worldmesh
        LOCAL_WORLDMESH: &local FOLDER";
const SERVICE: &str = "

  worldmesh:
    image: *local-image
    profiles: [build]
    build:
      context: *local
      dockerfile: ${PWD}/worldmesh.Dockerfile";
const STAGE: &str = "
ARG LOCAL_IMAGE

# If this image is missing, run `docker compose build worldmesh`.
FROM ${LOCAL_IMAGE} AS worldmesh";
const COPY: &str = "
ARG LOCAL_WORLDMESH
COPY --from=worldmesh /source ${LOCAL_WORLDMESH}/";

enum Place {
    Git { url: String, rev: Option<String> },
    Folder(String),
}

pub(crate) struct Source {
    place: Place,
    /// A checkout of the same version.
    checkout: Option<PathBuf>,
}

/// A string in TOML and in YAML.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn plain(text: String) -> Result<String, String> {
    if text.contains(char::is_control) {
        return Err(format!("{text:?} has a control character, so it cannot go in Cargo.toml"));
    }
    Ok(text)
}

/// The repository that `cargo install` says it took `program` from. `record` is its `.crates.toml`.
fn installed_from(record: &str, program: &str) -> Option<Place> {
    let tables: BTreeMap<String, BTreeMap<String, Vec<String>>> = toml::from_str(record).ok()?;
    let (package, _) =
        tables.get("v1")?.iter().find(|(_, programs)| programs.iter().any(|it| it == program))?;
    // Another game's program comes from that game's repository.
    let source = package.strip_prefix("worldmesh-cli ")?.split_once("(git+")?.1.strip_suffix(')')?;
    let (url, rev) = source.rsplit_once('#')?;
    Some(Place::Git { url: url.split('?').next()?.to_owned(), rev: Some(rev.to_owned()) })
}

impl Source {
    pub(crate) fn git(url: String, rev: Option<String>) -> Result<Self, String> {
        if !url.contains("://") {
            return Err("--git takes a URL, such as https://HOST/PATH, ssh://git@HOST/PATH or file:///PATH"
                .to_owned());
        }
        Ok(Self { place: Place::Git { url: plain(url)?, rev: rev.map(plain).transpose()? }, checkout: None })
    }

    pub(crate) fn checkout(path: &Path) -> Result<Self, String> {
        let refusal = |cause: &dyn fmt::Display| format!("cannot use --path {}: {cause}", path.display());
        let root = path.canonicalize().map_err(|error| refusal(&error))?;
        if !["worldmesh", "model"].iter().all(|part| root.join(part).join("Cargo.toml").is_file()) {
            return Err(refusal(&"it is not the top folder of a checkout of worldmesh"));
        }
        let text = root.to_str().ok_or_else(|| refusal(&"its name is not UTF-8"))?;
        Ok(Self { place: Place::Folder(plain(text.to_owned())?), checkout: Some(root) })
    }

    /// The commit that it was installed from, or else the checkout that it was built in.
    pub(crate) fn of_this_program() -> Result<Self, String> {
        let installed = || {
            let program = std::env::current_exe().ok()?;
            let record =
                worldmesh_text::read_text(&program.parent()?.with_file_name(".crates.toml"), MAX_FILE_MIB);
            installed_from(&record.ok()?, program.file_name()?.to_str()?)
        };
        let built = Self::checkout(Path::new(BUILT_FROM));
        match installed() {
            Some(place) => Ok(Self { place, checkout: built.ok().and_then(|built| built.checkout) }),
            // Cargo's own checkouts have this file, and it deletes them when it likes.
            None => built.ok().filter(|_| !Path::new(BUILT_FROM).join(".cargo-ok").exists()).ok_or_else(|| {
                "this program's source is not on this machine; say where worldmesh is, with --git URL or --path DIR"
                    .to_owned()
            }),
        }
    }

    pub(super) fn lock_file(&self) -> Option<String> {
        worldmesh_text::read_text(&self.checkout.as_ref()?.join("Cargo.lock"), MAX_FILE_MIB).ok()
    }

    /// The folder of this machine that a build needs, if any.
    pub(super) fn local(&self) -> Option<String> {
        match &self.place {
            Place::Folder(root) => Some(root.clone()),
            Place::Git { url, .. } => {
                let root =
                    url::Url::parse(url).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()?;
                let repository = Some(root.join(".git")).filter(|inner| inner.is_dir()).unwrap_or(root);
                repository.to_str().map(str::to_owned)
            }
        }
    }

    /// What goes in each of the template's blanks.
    pub(super) fn blanks(&self) -> [(&'static str, String); 7] {
        let location = |folder: &str| match &self.place {
            Place::Folder(root) => format!("path = {}", quoted(&format!("{root}/{folder}"))),
            Place::Git { url, rev: None } => format!("git = {}", quoted(url)),
            Place::Git { url, rev: Some(rev) } => format!("git = {}, rev = {}", quoted(url), quoted(rev)),
        };
        // Compose would take a $ for the start of a variable.
        let local = self.local().map(|folder| quoted(&folder.replace('$', "$$")));
        let if_local = |text: &str| local.as_ref().map(|it| text.replace("FOLDER", it)).unwrap_or_default();
        [
            ("WORLDMESH", location("worldmesh")),
            ("MODEL", location("model")),
            ("FIRST", if_local(FIRST)),
            ("ARGUMENTS", if_local(ARGUMENTS)),
            ("SERVICE", if_local(SERVICE)),
            ("STAGE", if_local(STAGE)),
            ("COPY", if_local(COPY)),
        ]
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Place::Git { url: place, .. } | Place::Folder(place)) = &self.place;
        out.write_str(place)
    }
}

//! `schema`: what a game declares, to read or as the JSON that servers and clients exchange; and whether it can patch the
//! world of an earlier version.

use super::stored::no_world;
use crate::binary::LoadedGame;
use crate::escape::escape_controls;
use crate::failure::Failure;
use crate::terminal::Terminal;
use serde_json::json;
use std::path::Path;
use worldmesh_model::{Catalog, Schema};
use worldmesh_store::{Location, Reply, Request};

/// No schema within the limits comes near it.
const MAX_FILE_MIB: u64 = 64;

pub(crate) fn schema(
    loaded_game: &LoadedGame,
    check: Option<&Path>,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let schema = loaded_game.rules.catalog().schema();
    let Some(old) = check else {
        return terminal.print(if terminal.json { schema.to_json() } else { schema.to_string() }.trim_end());
    };
    let store = old
        .to_str()
        .filter(|old| ["sqlite:", "postgres:", "postgresql:"].iter().any(|it| old.starts_with(it)));
    let (earlier, history) = store.map_or_else(|| in_file(old), in_store)?;
    let [from, to] = [&earlier, schema].map(|schema| schema.settings.version);
    let problems = loaded_game.rules.check_patch(earlier, &history).err().unwrap_or_default();
    let verdict = if terminal.json {
        json!({ "from": from, "to": to, "problems": problems }).to_string()
    } else if !problems.is_empty() {
        problems.iter().map(|it| escape_controls(it)).collect::<Vec<_>>().join("\n")
    } else if from == to {
        format!("Both are version {to}, with the same types. Zones can be replaced one at a time.")
    } else {
        format!("Version {to} can patch a world of version {from}. Stop all its zones first.")
    };
    terminal.print(&verdict)?;
    if !problems.is_empty() {
        return Err(Failure::run(format!("a world of version {from} would refuse this version {to}")));
    }
    Ok(())
}

fn read(json: &str) -> Result<Schema, String> {
    let catalog = Schema::from_json(json).and_then(Catalog::new).map_err(|error| error.0)?;
    Ok(catalog.schema().clone())
}

fn in_file(path: &Path) -> Result<(Schema, String), Failure> {
    let text = worldmesh_text::read_text(path, MAX_FILE_MIB).map_err(|error| error.to_string());
    let schema = text.and_then(|text| {
        read(&text).map_err(|cause| format!("{cause}; make it with the earlier version's `schema --json`"))
    });
    let schema =
        schema.map_err(|cause| Failure::input(format!("cannot use --check {}: {cause}", path.display())))?;
    Ok((schema, String::new()))
}

fn in_store(text: &str) -> Result<(Schema, String), Failure> {
    let location: Location = text.parse().map_err(Failure::input)?;
    match location
        .open_existing()
        .and_then(|mut store| store.execute(&Request::ReadWorld))
        .map_err(Failure::input)?
    {
        Reply::World(Some(world)) => Ok((read(&world.schema).map_err(Failure::input)?, world.history)),
        _ => Err(no_world(&location, "--check")),
    }
}

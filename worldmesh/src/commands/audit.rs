//! `audit`: a stored world's sums.

use super::stored::{failure, no_world};
use crate::binary::LoadedGame;
use crate::escape::escape_controls;
use crate::failure::Failure;
use crate::game::Audit;
use crate::terminal::Terminal;
use serde_json::{Map, Value, json};
use worldmesh_store::Location;

const RECORDS_PER_STATUS: u64 = 4096;

pub(crate) fn audit(
    loaded_game: &LoadedGame,
    location: &Location,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let progress = |Audit { entities, mail, dead_letters, .. }: &Audit| {
        if (entities + mail + dead_letters).is_multiple_of(RECORDS_PER_STATUS) {
            terminal.status(format!("auditing: {entities} entities, {} letters", mail + dead_letters));
        }
    };
    let audit = location
        .open_existing()
        .and_then(|mut store| worldmesh_zone_server::audit_store(&loaded_game.rules, &mut *store, progress));
    let Audit {
        has_world,
        mismatch,
        entities,
        parked,
        quarantined,
        mail,
        dead_letters,
        sums,
        violations,
        problems,
        quarantine,
        ..
    } = audit.map_err(failure)?;
    if !has_world {
        return Err(no_world(location, "--store"));
    }
    if let Some(cause) = mismatch {
        return Err(Failure::input(cause));
    }
    for line in &quarantine {
        terminal.note(&escape_controls(line));
    }
    let number = |total: i128| i64::try_from(total).map_or_else(|_| total.to_string().into(), Value::from);
    let sums: Map<_, _> = sums.iter().map(|(name, total)| (name.to_owned(), number(total))).collect();
    terminal.result(&json!({
        "entities": entities, "parked": parked, "quarantined": quarantined, "mail": mail,
        "dead_letters": dead_letters, "sums": sums, "violations": violations,
    }))?;
    super::no_violations(violations, &problems)
}

//! `audit`: a stored world's sums.

use crate::binary::Title;
use crate::console::Console;
use crate::failure::Failure;
use crate::game::Audit;
use serde_json::{Map, Value, json};
use worldmesh_store::{Location, StoreError};

pub(super) fn failure(error: StoreError) -> Failure {
    if let StoreError::Unavailable(_) = error { Failure::run(error) } else { Failure::input(error) }
}

pub(super) fn no_world(location: &Location) -> Failure {
    Failure::input(format!("{location} has no world yet; check --store"))
}

pub(crate) fn audit(title: &Title, location: &Location, console: &Console) -> Result<(), Failure> {
    let audit = location.open_existing().and_then(|mut store| Audit::of(&title.rules, &mut *store));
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
        return Err(no_world(location));
    }
    mismatch.map_or(Ok(()), |cause| Err(Failure::input(cause)))?;
    quarantine.iter().for_each(|line| console.note(&line.replace(char::is_control, " ")));
    let number = |total: i128| i64::try_from(total).map_or_else(|_| total.to_string().into(), Value::from);
    let sums: Map<_, _> = sums.iter().map(|(name, total)| (name.to_owned(), number(total))).collect();
    console.result(&json!({
        "entities": entities, "parked": parked, "quarantined": quarantined, "mail": mail,
        "dead_letters": dead_letters, "sums": sums, "violations": violations,
    }))?;
    super::no_violations(violations, &problems)
}

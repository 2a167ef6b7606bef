//! An entity's row, for people to read. The schema alone says what its state means.

use crate::warnings::cell_json;
use serde_json::{Value, json};
use worldmesh_model::{Catalog, EntityId, Layout, Persistence, Unreadable, ZoneId};
use worldmesh_store::{ACCOUNT_KEY_PREFIX, Request, StoredRow};

/// The reads that could find what `query` names, to be tried in order. An account's name may look like an id, so
/// `account:` before it rules the id out.
pub(super) fn reads(query: &str) -> impl Iterator<Item = Request> + use<> {
    // As a number, or in the form that logs have: the issuer and the serial, as in e3.17.
    let logged = || {
        let (issuer, serial) = query.strip_prefix('e')?.split_once('.')?;
        let (issuer, serial) = (ZoneId(issuer.parse().ok()?), serial.parse().ok()?);
        (issuer <= ZoneId::MAX && (1..=EntityId::MAX_SERIAL).contains(&serial))
            .then(|| EntityId::new(issuer, serial))
    };
    let id = query.parse().ok().and_then(EntityId::from_bits).or_else(logged);
    let account = query.strip_prefix(ACCOUNT_KEY_PREFIX).unwrap_or(query);
    id.map(Request::ReadRow).into_iter().chain([Request::ReadKeyed(format!("{ACCOUNT_KEY_PREFIX}{account}"))])
}

pub(super) fn describe(stored: &StoredRow, catalog: &Catalog) -> Value {
    let (row, layout) = (&stored.row, catalog.kind(stored.row.kind));
    let state = match layout {
        // No zone has filled it yet.
        _ if row.state.is_empty() => Ok(None),
        Some(layout) => {
            read(layout, &row.state).map(|words| Some((layout, words))).map_err(|error| error.to_string())
        }
        None => Err(format!("the schema has no kind {}", row.kind)),
    };
    let (mut components, mut position) = (Vec::new(), None);
    if let Ok(Some((layout, words))) = &state {
        let kept =
            layout.parts().iter().enumerate().filter(|(_, part)| part.persistence != Persistence::Transient);
        for (index, part, words) in kept.filter_map(|(index, part)| Some((index, part, part.of(words)?))) {
            let def = part.record.def();
            let fields = def.to_json(words);
            components.push(json!({ "name": def.name, "persistence": part.persistence, "fields": fields }));
            position = position.or(layout.pose_in(index).map(|pose| pose.position(words).to_array()));
        }
    }
    json!({
        "id": row.id,
        "key": stored.key,
        "kind": layout.map(|layout| &layout.def().name),
        "owner": stored.owner,
        "cell": cell_json(row.cell),
        "position": position,
        "generation": row.generation,
        "parked": stored.parked,
        "quarantine": stored.quarantine,
        "unreadable": state.err(),
        "components": components,
    })
}

fn read(layout: &Layout, state: &[u8]) -> Result<Vec<u64>, Unreadable> {
    // Only the game knows the defaults of what is not stored, and the zeros in their place need not be allowed.
    let is_transient = |field: &str| {
        let mut transient = layout.parts().iter().filter(|part| part.persistence == Persistence::Transient);
        transient.any(|part| field.split('.').next() == Some(&part.record.def().name))
    };
    let mut words = vec![0; layout.words()];
    match layout.read_tagged(state, &mut words) {
        Err(Unreadable::Invalid(invalid)) if is_transient(&invalid.field) => Ok(words),
        outcome => outcome.map(|()| words),
    }
}

#[cfg(test)]
mod tests;

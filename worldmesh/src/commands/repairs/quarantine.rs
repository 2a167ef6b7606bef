//! `quarantine`: the entities that were set aside.

use super::{StoredWorld, page, show};
use crate::arguments::{Listing, Quarantine};
use crate::failure::Failure;
use crate::terminal::Terminal;
use serde_json::{Value, json};
use worldmesh_model::EntityId;
use worldmesh_store::{Breaker, Reply, Request, breakers};

fn not_quarantined(id: EntityId) -> Failure {
    Failure::input(format!("entity {id} is not quarantined; `quarantine list` shows those that are"))
}

pub(crate) fn quarantine(command: Quarantine, terminal: &Terminal) -> Result<(), Failure> {
    match command {
        Quarantine::List(listing) => list(listing, terminal),
        Quarantine::Release { id, stored } => match (stored.open()?.ask(&Request::Release(id))?, id) {
            (Reply::Released(0), Some(id)) => Err(not_quarantined(id)),
            (Reply::Released(released), _) => terminal.result(&json!({ "released": released })),
            (reply, _) => unreachable!("the store answered another question: {reply:?}"),
        },
        Quarantine::Delete { id, stored } => {
            let mut world = stored.open()?;
            let Reply::Row(Some(row)) = world.ask(&Request::ReadRow(id))? else {
                return Err(not_quarantined(id));
            };
            let entity = world.with_mail(&row)?;
            if world.ask(&Request::DeleteQuarantined(id))? != Reply::Deleted(true) {
                return Err(not_quarantined(id));
            }
            show::print(terminal, &json!({ "deleted": entity }), show::entity(&entity))?;
            terminal
                .note(&format!("Entity {id} is deleted, and its mail will bounce. {}", show::SUMS_DIFFER));
            Ok(())
        }
    }
}

fn list(Listing { after, limit, stored }: Listing, terminal: &Terminal) -> Result<(), Failure> {
    let mut world = stored.open()?;
    let after = after.and_then(EntityId::from_bits);
    let mut rows = match world.ask(&Request::ReadQuarantined { after, limit: limit + 1 })? {
        Reply::Rows(rows) => rows,
        reply => unreachable!("the store answered another question: {reply:?}"),
    };
    let next = json!(page(&mut rows, limit).map(|last| last.row.id));
    let brief = |row| {
        let mut entity = world.decoder.entity(row);
        entity.as_object_mut().map(|members| members.shift_remove("components"));
        entity
    };
    let entities = Vec::from_iter(rows.iter().map(brief));
    let handlers = switched_off(&mut world)?;
    let mut lines = show::list(entities.iter().map(show::quarantined), &next, "No entity is quarantined.");
    lines.extend(handlers.iter().map(show::handler));
    show::print(terminal, &json!({ "entities": entities, "next": next, "handlers": handlers }), lines)
}

fn switched_off(world: &mut StoredWorld) -> Result<Vec<Value>, Failure> {
    let strikes = match world.ask(&Request::ReadHealth)? {
        Reply::Health(report) => report.strikes,
        reply => unreachable!("the store answered another question: {reply:?}"),
    };
    let describe = |(name, breaker)| {
        let cause = strikes.iter().rfind(|strike| strike.handler == name).map(|last| &last.cause);
        json!({ "name": name, "restricted": breaker != Breaker::Off, "cause": cause })
    };
    Ok(breakers(&strikes).into_iter().map(describe).collect())
}

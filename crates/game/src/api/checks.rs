//! The checks that a game must pass at start-up. Each error says what to change.

use super::definition::{Definition, Trigger};
use super::kinds::require_stored;
use super::query::Term;
use crate::ecs::{ComponentType, MAX_ALIGN, MAX_TERMS};
use worldmesh_model::{Catalog, Component, Controller, Delivery, KindId, Schema, Shape};
use worldmesh_replication::wire::MAX_GATEWAY_FRAME;

/// A client gets the schema as JSON in one frame, with the rest of its welcome.
const MAX_SCHEMA_BYTES: usize = 4_000_000;
const _: () = assert!(MAX_SCHEMA_BYTES + 4096 < MAX_GATEWAY_FRAME);

pub(super) fn check_length(schema: &Schema) -> Result<(), String> {
    match schema.to_json().len() {
        ..=MAX_SCHEMA_BYTES => Ok(()),
        bytes => Err(format!(
            "it is {bytes} bytes of JSON, and the most is {MAX_SCHEMA_BYTES}; shorten its constants or settings"
        )),
    }
}

/// Refuses a kind that cannot play the part that it was given.
pub(super) fn check_roles(game: &Definition, catalog: &Catalog) -> Result<(), String> {
    let avatar = game.avatar.as_ref().map(|(kind, _)| *kind);
    let name = |kind: KindId| &catalog[kind].def().name;
    if avatar.is_some_and(|kind| catalog[kind].part(Controller::ID).is_some()) {
        return Err("an avatar is its account's alone, so its kind cannot have a Controller".to_owned());
    }
    let mut placed = avatar.into_iter().chain(game.instances.keys().copied());
    if let Some(kind) = placed.find(|kind| catalog[*kind].def().placeless) {
        return Err(format!("{} is an avatar or keeps instances, so it cannot be placeless", name(kind)));
    }
    let is_keeper = |kind: &KindId| game.instances.contains_key(kind);
    let mut others = avatar.iter().chain(game.keyed.keys()).chain(game.idle_s.keys());
    if let Some(kind) = others.find(|kind| is_keeper(kind)) {
        return Err(format!(
            "{} keeps instances, so it cannot also be an avatar, be keyed or park",
            name(*kind)
        ));
    }
    if let Some(kind) = avatar.filter(|kind| game.idle_s.contains_key(kind)) {
        return Err(format!("{} is an avatar, so it is parked only when its player goes", name(kind)));
    }
    let empty_s = game.instances.iter().map(|(kind, (instancing, _))| (kind, &instancing.empty_s));
    for (kind, seconds) in empty_s.chain(&game.idle_s) {
        require_stored(&catalog[*kind])?;
        if !(0.0..).contains(seconds) {
            return Err(format!("{} is to wait {seconds} s; it must be 0 or more", name(*kind)));
        }
    }
    Ok(())
}

/// `types` and `defaults` are in the order of the schema's components.
pub(super) fn check_components(
    catalog: &Catalog,
    types: &[ComponentType],
    defaults: &[Vec<u64>],
) -> Result<(), String> {
    let schema = catalog.schema();
    if let Some(index) = types.iter().position(|of| of.align() > MAX_ALIGN) {
        let name = &schema.components[index].record.name;
        return Err(format!("{name} is aligned to more than {MAX_ALIGN} bytes"));
    }
    // Defaults fill in what a row lacks, so a bad one would make every row of its kinds unreadable.
    for part in schema.kinds.iter().flat_map(|kind| catalog[kind.id].parts()) {
        let index = schema.components.iter().position(|def| def.record.id == part.record.def().id);
        if let Some(Err(invalid)) = index.map(|index| part.record.check(&defaults[index])) {
            return Err(format!("by default, {invalid}; give it a Default that it allows"));
        }
    }
    Ok(())
}

/// The index in `types` of each component that a query asks for.
pub(super) fn resolve_terms(terms: &[Term], types: &[ComponentType]) -> Result<Vec<usize>, String> {
    let mut components = Vec::new();
    for term in terms {
        let problem = |problem| format!("a system or handler asks for {}{problem}", term.name);
        match types.iter().position(|of| of.type_id() == term.type_id) {
            None => return Err(problem(", which no declared kind has")),
            Some(index) if components.contains(&index) => return Err(problem(" twice")),
            Some(_) if components.len() == MAX_TERMS => return Err(problem(" after eight others, the most")),
            Some(index) => components.push(index),
        }
    }
    Ok(components)
}

/// Refuses a callback that could never be called.
pub(super) fn check_trigger(catalog: &Catalog, trigger: Trigger, components: &[usize]) -> Result<(), String> {
    let all = &catalog.schema().components;
    match trigger {
        Trigger::Bounce(id)
            if let Some((record, Delivery::Reliable | Delivery::Unreliable)) = catalog.message(id) =>
        {
            Err(format!("{} is not durable, so it never bounces", record.def().name))
        }
        Trigger::Step(kind, _) => match &all[components[0]] {
            def if def.predicted && catalog[kind].part(def.record.id).is_some() => Ok(()),
            def => Err(format!(
                "{} has a step, so it must be a predicted component of {}",
                def.record.name,
                catalog[kind].def().name
            )),
        },
        Trigger::Timer(id) => match all.iter().find(|def| def.record.id == id).map(|def| &def.record) {
            Some(record) if record.fields.iter().any(|field| field.shape == Shape::Timer) => Ok(()),
            Some(record) => Err(format!("{} has a timer's handler, but no Timer", record.name)),
            None => Err(format!("a timer's handler is for component {id}, which no declared kind has")),
        },
        _ => Ok(()),
    }
}

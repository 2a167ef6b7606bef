//! Injects a bug into any game: one of its handlers panics or hangs.

use crate::work;
use std::cell::RefCell;
use worldmesh_model::EntityId;
use worldmesh_zone_server::MAX_CALL;

/// The message of each injected panic, by which the checkers tell it from a game's own.
pub(crate) const PANIC_MESSAGE: &str = "a bug injected by the simulator";

#[derive(Clone, Copy)]
pub(crate) enum Symptom {
    Panic,
    Hang,
}

#[derive(Clone, Copy)]
pub(crate) enum Scope {
    AllEntities,
    /// Only the entity of the handler's first call.
    OneEntity,
}

/// A bug in one handler, which is chosen by the order in which handlers are called.
pub(crate) struct Bug {
    symptom: Symptom,
    scope: Scope,
    spared: Vec<String>,
    /// How many more handlers are spared. The next one that is called has the bug.
    still_to_spare: usize,
    /// The handler that has it, and the entity for which that first failed.
    victim: Option<(String, EntityId)>,
}

impl Bug {
    /// It is in none of `spared`, nor in the next `skip` different handlers that are called.
    pub(crate) fn new(symptom: Symptom, scope: Scope, spared: Vec<String>, skip: usize) -> Self {
        Self { symptom, scope, spared, still_to_spare: skip, victim: None }
    }

    pub(crate) fn into_victim(self) -> Option<(String, EntityId)> {
        self.victim
    }

    /// How this call fails, if it does.
    fn on_call(&mut self, handler: &str, entity: EntityId) -> Option<Symptom> {
        if self.victim.is_none() && !self.spared.iter().any(|spared| spared == handler) {
            if self.still_to_spare > 0 {
                self.still_to_spare -= 1;
                self.spared.push(handler.to_owned());
            } else {
                self.victim = Some((handler.to_owned(), entity));
            }
        }
        let (faulty_handler, first_entity) = self.victim.as_ref()?;
        let is_in_scope = matches!(self.scope, Scope::AllEntities) || *first_entity == entity;
        (faulty_handler == handler && is_in_scope).then_some(self.symptom)
    }
}

thread_local! {
    /// A zone's hook is a plain function, so the bug is lent to it here.
    static ACTIVE: RefCell<Option<Bug>> = const { RefCell::new(None) };
}

/// Runs a zone with `bug` in its game code.
pub(crate) fn run_with<R>(bug: &mut Option<Bug>, run: impl FnOnce() -> R) -> R {
    ACTIVE.set(bug.take());
    let outcome = run();
    *bug = ACTIVE.take();
    outcome
}

/// The hook that a zone calls before each handler.
pub(crate) fn before_call(handler: &str, entity: EntityId) {
    match ACTIVE.with_borrow_mut(|bug| bug.as_mut()?.on_call(handler, entity)) {
        Some(Symptom::Hang) => work::spend(MAX_CALL),
        // This does not run the panic hook, which would print it.
        Some(Symptom::Panic) => std::panic::resume_unwind(Box::new(PANIC_MESSAGE)),
        None => {}
    }
}

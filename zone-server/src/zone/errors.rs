//! Logs and counts what game code has done wrong, once a second. It remembers the first, for a game's tests.

use super::metrics::ZoneMetrics;
use worldmesh_game::{ErrorCounts, Tally};

#[derive(Default)]
pub(super) struct ErrorLog {
    first_mistake: Option<String>,
    /// How many dropped messages have been logged and counted.
    dropped_messages: u64,
}

impl ErrorLog {
    /// The first mistake among those that were logged and those that are `pending`.
    pub(super) fn first_mistake(&self, pending: &ErrorCounts) -> Option<String> {
        let undone = |(id, cause): &(_, String)| format!("a call on entity {id} was undone: {cause}");
        let quarantined = |(id, cause): &(_, String)| format!("entity {id} was set aside: {cause}");
        (self.first_mistake.clone())
            .or_else(|| pending.undone.first.as_ref().map(undone))
            .or_else(|| pending.quarantined.first.as_ref().map(quarantined))
            .or_else(|| pending.excused.first.as_ref().map(undone))
            .or_else(|| pending.hooks.first.as_ref().map(|cause| format!("a hook failed: {cause}")))
    }

    /// `dropped_so_far` is all the messages that the zone has ever dropped.
    pub(super) fn log(&mut self, errors: ErrorCounts, dropped_so_far: u64, metrics: &ZoneMetrics) {
        self.first_mistake = self.first_mistake(&errors);
        for Tally { count: calls, first } in [errors.undone, errors.excused] {
            if let Some((entity, cause)) = first {
                metrics.undone.add(calls);
                tracing::error!(calls, %entity, "game code was undone, because {cause}");
            }
        }
        if let Tally { count: hooks, first: Some(cause) } = errors.hooks {
            metrics.undone.add(hooks);
            tracing::error!(hooks, "a hook failed: {cause}");
        }
        if let Tally { count: entities, first: Some((first, cause)) } = errors.quarantined {
            metrics.quarantines.add(entities);
            tracing::error!(entities, %first, "an entity is quarantined, because {cause}");
        }
        let dropped_messages = dropped_so_far - std::mem::replace(&mut self.dropped_messages, dropped_so_far);
        metrics.dropped_messages.add(dropped_messages);
        metrics.dropped_events.add(errors.dropped_events);
        let dropped = dropped_messages + errors.dropped_events;
        if dropped > 0 {
            tracing::error!(
                dropped,
                "messages or events were dropped, because a queue was full or a link was down for too long"
            );
        }
    }
}

//! Events, from the entities that send them to the avatars whose clients are to get them.

use super::entities::Entities;
use crate::effects::Effects;
use crate::entity::{DueEvents, Entity};
use crate::envelope::{Envelope, EnvelopeKind};
use crate::ledger::Ledger;
use bytes::Bytes;
use worldmesh_model::{EntityId, EventDelivery, Groups, Sight, Tick};

/// Events that a client has not acknowledged after this long are sent again.
const RESEND_S: f64 = 1.0;

/// Queues an event for an avatar's client. It does nothing for any other entity.
pub(super) fn tell(
    entity: &mut Entity,
    event: Bytes,
    delivery: EventDelivery,
    ledger: &mut Ledger,
    effects: &mut Effects,
) {
    let Some(avatar) = &mut entity.avatar else { return };
    let commit = (delivery == EventDelivery::Committed).then(|| ledger.await_commit());
    if delivery == EventDelivery::Unreliable {
        avatar.outbox_mut().push_unreliable(event);
    } else if !avatar.outbox_mut().push(event, entity.identity.generation, commit) {
        effects.errors.dropped_events += 1;
    }
}

/// Sends an event from the entity in `slot` to each of these avatars.
pub(super) fn announce(
    entities: &Entities,
    slot: u32,
    envelope: Envelope,
    receivers: Vec<EntityId>,
    effects: &mut Effects,
) {
    let groups = entities.component::<Groups>(&entities[slot]).unwrap_or_default().list().to_vec();
    let envelope = Envelope { groups, ..envelope };
    let controller = entities[slot].input_state.as_ref().and_then(|state| state.controller);
    for to in receivers {
        // A client sees what it controls, whatever its groups.
        let kind = if Some(to) == controller { EnvelopeKind::Event } else { envelope.kind };
        effects.send_or_drop(Envelope { target: Some(to), kind, ..envelope.clone() });
    }
}

/// Gives an event to an avatar that is here, if its client may get it.
pub(super) fn deliver(
    entities: &mut Entities,
    id: EntityId,
    envelope: &Envelope,
    ledger: &mut Ledger,
    effects: &mut Effects,
) {
    let slot = entities.slot(id);
    let sight = || entities.component::<Sight>(&entities[slot]).unwrap_or_default();
    let may_see = |sender| sender == id || sight().admits(sender, &envelope.groups);
    if envelope.kind == EnvelopeKind::Event || envelope.sender.is_some_and(may_see) {
        let delivery = if envelope.unreliable { EventDelivery::Unreliable } else { EventDelivery::Reliable };
        tell(&mut entities[slot], envelope.body.clone(), delivery, ledger, effects);
    }
}

pub(super) fn release_committed(entities: &mut Entities, ledger: &Ledger) {
    entities.visit_avatars(|entity| {
        let avatar = entity.avatar.as_mut().expect("it is listed as one");
        avatar.outbox_mut().release(ledger.answered(), entity.identity.generation);
    });
}

pub(super) fn take_due(entities: &mut Entities, tick: Tick) -> Vec<(EntityId, DueEvents)> {
    let resend_ticks = entities.catalog().settings().ticks(RESEND_S);
    let mut due = Vec::new();
    entities.visit_avatars(|entity| {
        let avatar = entity.avatar.as_mut().expect("it is listed as one");
        if let Some(events) = avatar.due_events(tick, resend_ticks) {
            due.push((entity.identity.id, events));
        }
    });
    due
}

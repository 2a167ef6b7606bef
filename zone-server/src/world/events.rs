//! Events, from the entities that send them to the avatars whose clients are to hear them.

use super::{Avatar, World};
use bytes::Bytes;
use worldmesh_model::{EntityId, EventDelivery, Groups, Sight, Tick, Topic, Topics};
use worldmesh_proto::zone::v1::{self as proto, Envelope, EnvelopeKind};

/// Events that a client has not heard after this long are sent again.
const RESEND_S: f64 = 1.0;

impl World {
    /// Does nothing unless the entity is an avatar.
    pub(super) fn tell(&mut self, slot: u32, event: Bytes, delivery: EventDelivery) {
        let entity = &mut self.entities[slot];
        let Some(Avatar { outbox, .. }) = entity.avatar.as_deref_mut() else { return };
        let commit = (delivery == EventDelivery::Committed).then_some(self.ledger.number() + 1);
        match delivery {
            EventDelivery::Unreliable => outbox.notify(event),
            _ => {
                self.mishaps.dropped_events +=
                    u64::from(!outbox.push(event, entity.identity.generation, commit))
            }
        }
    }

    pub(super) fn announce(&mut self, slot: u32, envelope: Envelope, hearers: Vec<EntityId>) {
        let groups = self.component::<Groups>(&self.entities[slot]).unwrap_or_default().list().to_vec();
        let envelope = Envelope { groups, ..envelope };
        let controller = self.entities[slot].helm.as_ref().and_then(|helm| helm.controller());
        for to in hearers {
            // A client sees what it controls, whatever its groups.
            let kind = if Some(to) == controller { EnvelopeKind::Event.into() } else { envelope.kind };
            self.send(Envelope { target: to.to_bits(), kind, ..envelope.clone() });
        }
    }

    /// Gives an event to an avatar that is here, if its client may hear it.
    pub(crate) fn deliver_event(&mut self, id: EntityId, envelope: &Envelope) {
        let slot = self.slots[&id];
        let may_see = |sender| {
            sender == id
                || self
                    .component::<Sight>(&self.entities[slot])
                    .unwrap_or_default()
                    .admits(sender, &envelope.groups)
        };
        if envelope.kind() == EnvelopeKind::Event || EntityId::from_bits(envelope.sender).is_some_and(may_see)
        {
            let delivery =
                if envelope.unreliable { EventDelivery::Unreliable } else { EventDelivery::Reliable };
            self.tell(slot, envelope.body.clone(), delivery);
        }
    }

    /// The topics that an entity listens to.
    pub(crate) fn topics(&self, id: EntityId) -> Vec<Topic> {
        self.get(id)
            .and_then(|entity| self.component::<Topics>(entity))
            .map_or(Vec::new(), |topics| topics.iter().collect())
    }

    pub(crate) fn avatars(&self) -> impl Iterator<Item = EntityId> {
        self.avatars.iter().copied()
    }

    /// Lets go of the events whose commits have been answered.
    pub(crate) fn release_events(&mut self) {
        for id in &self.avatars {
            let entity = &mut self.entities[self.slots[id]];
            let outbox = &mut entity.avatar.as_mut().expect("it is listed as one").outbox;
            outbox.release(self.ledger.answered(), entity.identity.generation);
        }
    }

    /// Whether every client has heard all that its avatar has told it.
    pub(crate) fn is_heard(&self) -> bool {
        self.avatars.iter().filter_map(|id| self.get(*id)?.avatar.as_ref()).all(|avatar| avatar.is_heard())
    }

    /// The events to send at the end of `tick`.
    pub(crate) fn due_events(&mut self, tick: Tick) -> Vec<(EntityId, proto::Events)> {
        let patience = self.rules.catalog().settings().ticks(RESEND_S);
        let due = self.avatars.iter().filter_map(|id| {
            let avatar = self.entities[self.slots[id]].avatar.as_mut().expect("it is listed as one");
            Some((*id, proto::Events { avatar: id.to_bits(), ..avatar.due(tick, patience)? }))
        });
        due.collect()
    }
}

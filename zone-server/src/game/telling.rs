//! What a call says to clients, and to the outside.
//!
//! An event for another entity's client travels to that avatar as a message would, and joins its events there. So it
//! is handled once through handoffs, by the same means.

use super::effects::Deed;
use super::{Context, MAX_MESSAGES};
use std::any::type_name;
use worldmesh_model::{EntityId, Event, EventDelivery, Topic, to_words};
use worldmesh_proto::zone::v1::{Envelope, EnvelopeKind};
use worldmesh_replication::wire::MAX_REASON;
use worldmesh_store::EmittedEvent;

impl Context<'_, '_> {
    fn encode<E: Event>(&mut self, event: E) -> Option<(Vec<u8>, EventDelivery)> {
        let catalog = self.scene.catalog;
        if catalog.event(E::ID) == Some(EventDelivery::Outside) {
            self.fail(format!("{} is for the outside, so it can only be emitted", type_name::<E>()));
        }
        let bytes =
            catalog.write_event(E::ID, &to_words(&event)).map_err(|invalid| self.fail(invalid.to_string()));
        bytes.ok().zip(catalog.event(E::ID))
    }

    fn wrap<E: Event>(&mut self, event: E, sort: EnvelopeKind) -> Option<Envelope> {
        let (bytes, delivery) = self.encode(event)?;
        if delivery == EventDelivery::Committed {
            self.fail(format!(
                "{} is committed, so only an avatar can tell it, to its own client",
                type_name::<E>()
            ));
        }
        Some(self.envelope(sort, bytes, delivery == EventDelivery::Unreliable))
    }

    /// Sends an event to the client that controls this entity, if there is one. A `committed` event waits until no
    /// crash can undo this call, and others can overtake it meanwhile.
    pub fn tell<E: Event>(&mut self, event: E) {
        if self.me().avatar.is_none() && self.me().helm.is_some() {
            return self
                .wrap(event, EnvelopeKind::Event)
                .into_iter()
                .for_each(|it| self.ask(Deed::TellController(it)));
        }
        if let Some((bytes, delivery)) = self.encode(event).filter(|_| self.me().avatar.is_some()) {
            self.lasting |= delivery == EventDelivery::Committed;
            self.ask(Deed::Tell(bytes.into(), delivery));
        }
    }

    /// Sends an event to the client of an avatar at any distance, if that is in the world.
    pub fn tell_to<E: Event>(&mut self, avatar: EntityId, event: E) {
        if let Some(Err(cause)) =
            self.wrap(event, EnvelopeKind::Event).map(|envelope| self.pass(avatar, envelope))
        {
            self.fail(cause);
        }
    }

    /// Sends an event to the client of each avatar within `radius_m`, which is cut to this kind's `range` and to
    /// the interest radius, and to this entity's if it is one. A client that may not see this entity gets nothing.
    pub fn announce<E: Event>(&mut self, radius_m: f64, event: E) {
        let kind = self.scene.rules.avatar_kind;
        let seen_within_m = self.scene.catalog.settings().interest_radius_m;
        let near = self
            .near(if seen_within_m > 0.0 { radius_m.min(seen_within_m) } else { radius_m })
            .into_iter()
            .filter(|other| other.layout.def().id == kind)
            .map(|other| other.id);
        let hearers = near.chain(self.me().avatar.as_ref().map(|_| self.id())).collect();
        if let Some(envelope) = self.wrap(event, EnvelopeKind::NearbyEvent) {
            self.ask(Deed::Announce(envelope, hearers));
        }
    }

    /// Sends an event to the client of every avatar in the world whose `Topics` have this one. Every zone is sent
    /// it, so it suits what is said a few times a second, not in every tick.
    pub fn publish<E: Event>(&mut self, topic: Topic, event: E) {
        if let Some(envelope) = self.wrap(event, EnvelopeKind::Event) {
            self.ask(Deed::Publish(envelope, topic));
        }
    }

    /// Adds an event to the journal that programs outside the world follow. It is committed together with this call, so
    /// they get it once, and only if no crash can undo the call.
    pub fn emit<E: Event>(&mut self, event: E) {
        self.try_emit(event).unwrap_or_else(|cause| self.fail(cause));
    }

    fn try_emit<E: Event>(&mut self, event: E) -> Result<(), String> {
        let (catalog, words) = (self.scene.catalog, to_words(&event));
        let declared = catalog.event_record(E::ID).filter(|record| record.words() == E::WORDS);
        let record = declared.filter(|_| catalog.event(E::ID) == Some(EventDelivery::Outside));
        let record =
            record.ok_or_else(|| format!("{} is not a declared `outside` event", type_name::<E>()))?;
        record.check(&words).map_err(|invalid| invalid.to_string())?;
        self.needs_row("emit an event")?;
        if self.scene.effects.emitted.len() >= MAX_MESSAGES {
            return Err(format!("{MAX_MESSAGES} emitted events are waiting for the store"));
        }
        let (name, json) = (record.def().name.clone(), record.def().to_json(&words).to_string());
        let emission = EmittedEvent { source: self.id(), tick: self.tick(), name, json };
        self.scene.effects.emitted.push(emission);
        Ok(())
    }

    /// Ends this avatar's session. Its client gets the first 512 bytes of `reason`, none of its further inputs is
    /// applied, and the avatar is parked. The account can log in again.
    pub fn kick(&mut self, reason: &str) {
        match self.me().avatar {
            Some(_) => self.ask(Deed::Kick(reason[..reason.floor_char_boundary(MAX_REASON)].to_owned())),
            None => self.fail("only an avatar can kick, and only its own client".to_owned()),
        }
    }
}

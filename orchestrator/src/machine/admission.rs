//! Whether a server that says hello to the leader may join, as a pure function.

use super::world::KnownWorld;
use worldmesh_model::ZoneId;
use worldmesh_proto::PROTOCOL;
use worldmesh_proto::control::v1::Hello;
use worldmesh_store::Membership;

pub(super) enum Admission {
    /// It joins as this zone.
    Zone(ZoneId),
    /// It joins as a gateway.
    Gateway,
    /// It can never join, for this reason.
    Refuse(String),
    /// It is a zone that is marked dead.
    Dead,
    /// It is a zone of an earlier epoch, and will learn of the rollback from the store.
    MemberIsBehind,
    /// It knows of a patch or a rollback that the orchestrator has yet to read. It will come back by itself.
    MemberIsAhead,
}

pub(super) fn decide(hello: &Hello, world: &KnownWorld, membership: &Membership) -> Admission {
    let record = world.record();
    let version = world.schema().settings.version;
    if hello.protocol != PROTOCOL {
        return Admission::Refuse(format!(
            "it speaks protocol {}, not {PROTOCOL}; run one version on every server",
            hello.protocol
        ));
    }
    let is_new_gateway = hello.world == 0 && hello.zone.is_none();
    if hello.world != record.identity_at(hello.epoch) && !is_new_gateway {
        let reason = "it serves another world; give every server the same --store, and start it again";
        return Admission::Refuse(reason.into());
    }
    // A gateway of an earlier epoch joins, and learns of the rollback from the world that it is sent.
    if hello.zone.is_some() && hello.epoch < record.epoch {
        return Admission::MemberIsBehind;
    }
    let has_other_layout =
        hello.version == version && ![0, world.schema().layout_hash()].contains(&hello.layout_hash);
    if hello.version > version || has_other_layout || hello.epoch > record.epoch {
        return Admission::MemberIsAhead;
    }
    match hello.zone.as_ref().map(|zone| ZoneId(zone.id)) {
        Some(zone) if membership.is_dead(zone) => Admission::Dead,
        Some(_) if hello.version < version => Admission::Refuse(format!(
            "it runs version {} of the game, and the world is at version {version}",
            hello.version
        )),
        Some(zone) => Admission::Zone(zone),
        None => Admission::Gateway,
    }
}

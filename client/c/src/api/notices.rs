//! The queues: notices of what happens in the scene, the game's events, and RPCs that were skipped.

use super::schema::{Group, Type};
use super::{Client, Entity, Item};
use crate::handles::with;
use crate::memory::{Growing, Out};
use crate::notices::Happening;
use crate::session::known;
use crate::status::Status;
use crate::words::tidy;
use std::collections::BTreeMap;
use std::ffi::c_void;
use worldmesh_client::untyped;

/// What has happened to an entity in WORLDMESH_VIEW_SHOWN.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeType {
    /// It has appeared. After a long frame it may be hidden again already, and then cannot be read.
    Spawn = 1,
    /// It was despawned, or has left the view. Stop drawing it, and keep what it took to build.
    Hide = 2,
    /// It is back within a second.
    Show = 3,
    /// It has been hidden for a second, and is forgotten.
    Despawn = 4,
    /// A watched component has changed, come or gone.
    Change = 5,
    /// 16 MiB of notices went untaken, and were dropped. Forget every entity: each is about to be spawned again.
    Reset = 6,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Notice {
    pub entity: Entity,
    pub r#type: NoticeType,
    pub kind: Item,
    /// The rest is for a change.
    pub component: Item,
    pub size: u32,
    /// The old value and the new, each null if the entity lacked it. They are aligned to 8 bytes, and last until the
    /// next worldmesh_next_notice() or worldmesh_free().
    pub before: *const c_void,
    pub after: *const c_void,
}

impl Growing for Notice {
    const FIRST_BYTES: usize = 24 + 2 * size_of::<usize>();
}

/// Something that an entity has told this client.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Event {
    /// Which event it is.
    pub item: Item,
    pub size: u32,
    /// It is aligned to 8 bytes, and lasts until the next worldmesh_next_event() or worldmesh_free().
    pub value: *const c_void,
}

impl Growing for Event {
    const FIRST_BYTES: usize = 8 + size_of::<usize>();
}

/// Why an RPC was not run.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkipCause {
    /// A zone that has since crashed may have run it. All, some or none of its effects may have lasted.
    MayHaveRun = 0,
    /// Its handler is switched off, after faults in the game's code.
    SwitchedOff = 1,
}

/// An RPC that counts as applied, but was not run.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Skipped {
    /// Which RPC it was.
    pub item: Item,
    /// Its number: what the report's `applied` and `unapplied` added up to once it was sent.
    pub order: u32,
    pub cause: SkipCause,
}

impl Growing for Skipped {
    const FIRST_BYTES: usize = 12;
}

/// From now on, gives a notice whenever this component of a spawned entity changes.
#[unsafe(no_mangle)]
pub extern "C" fn worldmesh_watch(client: Client, component: Item) -> Status {
    with(client, |session| {
        let items = known(&session.items)?;
        let node = items.of_type(component, &[Type::Component], "a component")?;
        if session.watched.insert(component) {
            let kinds =
                items.catalog.schema().kinds.iter().map(|def| (def.id, items.by_id(Group::Kinds, def.id.0)));
            let (kinds, fields) = (BTreeMap::from_iter(kinds), node.fields.clone());
            untyped::on_change(&mut session.scene, node.id, move |notices, shown, mut values| {
                values.iter_mut().flatten().for_each(|words| tidy(&fields, words));
                let (entity, kind) = (shown.id().to_bits(), kinds[&untyped::layout(&shown).def().id]);
                notices.push(Happening { r#type: NoticeType::Change, entity, kind, component, values });
            });
        }
        Ok(Status::Ok)
    })
}

/// Takes the oldest notice, or gives WORLDMESH_STATUS_ABSENT. Skip one whose type you do not know.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_next_notice(client: Client, notice: *mut Notice, size: u32) -> Status {
    with(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::sized(notice, size, "notice")? };
        Ok(out.set_if(session.notices.take().map(
            |&Happening { r#type, entity, kind, component, ref values }| {
                let size = values.iter().flatten().next().map_or(0, |words| 8 * words.len() as u32);
                let [before, after] = values
                    .each_ref()
                    .map(|words| words.as_ref().map_or(std::ptr::null(), |words| words.as_ptr().cast()));
                Notice { entity, r#type, kind, component, size, before, after }
            },
        )))
    })
}

/// Takes the oldest event, or gives WORLDMESH_STATUS_ABSENT. Up to 1,024 wait here, and further reliable ones wait
/// with the avatar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_next_event(client: Client, event: *mut Event, size: u32) -> Status {
    with(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::sized(event, size, "event")? };
        let Some((id, words)) = session.client.poll_event().map(untyped::event) else {
            return Ok(Status::Absent);
        };
        let items = known(&session.items)?;
        let item = items.by_id(Group::Events, id);
        let node = items.get(item)?;
        session.event = words;
        tidy(&node.fields, &mut session.event);
        Ok(out.set(Event { item, size: node.size, value: session.event.as_ptr().cast() }))
    })
}

/// Takes the oldest RPC that a zone did not run, or gives WORLDMESH_STATUS_ABSENT. Only the last 256 are kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_next_skipped(client: Client, skipped: *mut Skipped, size: u32) -> Status {
    with(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::sized(skipped, size, "skipped")? };
        let Some(skipped) = session.client.poll_skipped() else { return Ok(Status::Absent) };
        let item = known(&session.items)?.by_id(Group::Rpcs, skipped.rpc);
        let cause = match skipped.cause {
            worldmesh_client::SkipCause::SwitchedOff => SkipCause::SwitchedOff,
            _ => SkipCause::MayHaveRun,
        };
        Ok(out.set(Skipped { item, order: skipped.order, cause }))
    })
}

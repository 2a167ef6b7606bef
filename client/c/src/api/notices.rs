//! The queues: notices of what happens in the scene, the game's events, and RPCs that were skipped.

use crate::handles::with_session;
use crate::memory::{Extensible, Out};
use crate::normalise::normalise;
use crate::notice_queue::QueuedNotice;
use crate::session::require_schema;
use crate::status::Status;
use crate::types::{Client, Entity, Group, Item, NoticeType, Type};
use std::collections::BTreeMap;
use std::ffi::c_void;
use worldmesh_client::untyped;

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

impl Extensible for Notice {
    const FIRST_VERSION_BYTES: usize = 24 + 2 * size_of::<usize>();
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

impl Extensible for Event {
    const FIRST_VERSION_BYTES: usize = 8 + size_of::<usize>();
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

impl Extensible for Skipped {
    const FIRST_VERSION_BYTES: usize = 12;
}

/// From now on, gives a notice whenever this component of a spawned entity changes.
#[unsafe(no_mangle)]
pub extern "C" fn worldmesh_watch(client: Client, component: Item) -> Status {
    with_session(client, |session| {
        let items = require_schema(&session.items)?;
        let node = items.require_type(component, &[Type::Component], "a component")?;
        if session.watched.insert(component) {
            let kinds =
                items.catalog.schema().kinds.iter().map(|def| (def.id, items.by_id(Group::Kinds, def.id.0)));
            let kinds = BTreeMap::from_iter(kinds);
            let fields = node.fields.clone();
            untyped::on_change(&mut session.scene, node.id, move |notices, shown, mut before, mut after| {
                for words in before.iter_mut().chain(&mut after) {
                    normalise(&fields, words);
                }
                let entity = shown.id().to_bits();
                let kind = kinds[&untyped::layout(&shown).def().id];
                notices.push(QueuedNotice {
                    r#type: NoticeType::Change,
                    entity,
                    kind,
                    component,
                    before,
                    after,
                });
            });
        }
        Ok(Status::Ok)
    })
}

/// Takes the oldest notice, or gives WORLDMESH_STATUS_ABSENT. Skip one whose type you do not know.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_next_notice(client: Client, notice: *mut Notice, size: u32) -> Status {
    with_session(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::sized(notice, size, "notice")? };
        let Some(queued) = session.notices.take() else { return Ok(Status::Absent) };
        let before = queued.before.as_deref();
        let after = queued.after.as_deref();
        let pointer = |words: Option<&[u64]>| words.map_or(std::ptr::null(), |words| words.as_ptr().cast());
        Ok(out.set(Notice {
            entity: queued.entity,
            r#type: queued.r#type,
            kind: queued.kind,
            component: queued.component,
            size: before.or(after).map_or(0, size_of_val) as u32,
            before: pointer(before),
            after: pointer(after),
        }))
    })
}

/// Takes the oldest event, or gives WORLDMESH_STATUS_ABSENT. Up to 1,024 wait here, and further reliable ones wait
/// with the avatar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_next_event(client: Client, event: *mut Event, size: u32) -> Status {
    with_session(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::sized(event, size, "event")? };
        let Some((id, words)) = session.client.poll_event().map(untyped::event) else {
            return Ok(Status::Absent);
        };
        let items = require_schema(&session.items)?;
        let item = items.by_id(Group::Events, id);
        let node = items.get(item)?;
        session.event = words;
        normalise(&node.fields, &mut session.event);
        Ok(out.set(Event { item, size: node.size, value: session.event.as_ptr().cast() }))
    })
}

/// Takes the oldest RPC that a zone did not run, or gives WORLDMESH_STATUS_ABSENT. Only the last 256 are kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_next_skipped(client: Client, skipped: *mut Skipped, size: u32) -> Status {
    with_session(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::sized(skipped, size, "skipped")? };
        let Some(skipped) = session.client.poll_skipped() else { return Ok(Status::Absent) };
        let item = require_schema(&session.items)?.by_id(Group::Rpcs, skipped.rpc);
        let cause = match skipped.cause {
            worldmesh_client::SkipCause::SwitchedOff => SkipCause::SwitchedOff,
            _ => SkipCause::MayHaveRun,
        };
        Ok(out.set(Skipped { item, order: skipped.order, cause }))
    })
}

//! Reading the entities in view.

use crate::handles::with_session;
use crate::items::Items;
use crate::memory::{Extensible, Out, write_words};
use crate::normalise::normalise;
use crate::session::{Session, require_schema};
use crate::status::{CallResult, Status};
use crate::types::{Client, Entity, Group, Item, Type};
use std::ffi::c_void;
use worldmesh_client::{Seen, Shown, untyped};
use worldmesh_model::{EntityId, Layout, SpaceId};

/// Which state of an entity to read.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq)]
pub enum View {
    /// What to draw: interpolated a short delay behind, or predicted and smoothed. Notices follow this one.
    Shown = 0,
    /// The server's own, from the newest snapshot.
    Newest = 1,
    /// The same, but with predicted components as the last input that was sent will leave them.
    Predicted = 2,
}

/// The bits of WorldmeshPose.flags.
#[repr(u32)]
pub enum PoseFlag {
    /// This client controls it.
    Controlled = 1,
    /// It is this client's avatar.
    Avatar = 2,
}

/// Where an entity is, and how it is turned.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pose {
    pub entity: Entity,
    pub kind: Item,
    /// Some of WorldmeshPoseFlag.
    pub flags: u32,
    /// In metres. y is up.
    pub x: f64,
    pub y: f64,
    pub z: f64,
    /// A quaternion, from the first angle or quaternion beside the position. An entity faces along its own x axis.
    pub qx: f32,
    pub qy: f32,
    pub qz: f32,
    pub qw: f32,
    /// 0 for the open world, UINT32_MAX for a placeless entity, which is at the origin, and else an instance.
    /// An instance's number may not fit, and is then folded into another: `space_id` has it whole.
    pub space: u32,
    /// Always 0.
    pub reserved: u32,
    /// The space's number, as the server and a `SpaceId` field have it.
    pub space_id: u64,
}

impl Extensible for Pose {
    const FIRST_VERSION_BYTES: usize = 64;
}

/// A space in 32 bits. An instance never gets the number of the open world, nor that of placeless entities.
pub(crate) fn fold_space(space: SpaceId) -> u32 {
    u32::try_from(space.0).unwrap_or((space.0 % u64::from(u32::MAX - 1)) as u32 + 1)
}

/// One view of one client.
struct ViewReader<'a> {
    session: &'a Session,
    items: &'a Items,
    view: View,
}

enum EntityRef<'a> {
    Shown(Shown<'a>),
    Seen(Seen<'a>),
}

impl<'a> ViewReader<'a> {
    fn new(session: &'a Session, view: u32) -> CallResult<Self> {
        match [View::Shown, View::Newest, View::Predicted].into_iter().find(|known| *known as u32 == view) {
            Some(view) => Ok(Self { session, items: require_schema(&session.items)?, view }),
            None => Status::Argument.error(format!("{view} is not a view")),
        }
    }

    fn find(&self, entity: Entity) -> Option<EntityRef<'a>> {
        let id = EntityId::from_bits(entity)?;
        match self.view {
            View::Shown => self.session.scene.get(id).map(EntityRef::Shown),
            _ => self.session.client.entity(id).map(EntityRef::Seen),
        }
    }

    fn all(&self) -> Box<dyn Iterator<Item = EntityRef<'a>> + 'a> {
        match self.view {
            View::Shown => Box::new(self.session.scene.entities().map(EntityRef::Shown)),
            _ => Box::new(self.session.client.entities().map(EntityRef::Seen)),
        }
    }

    fn layout(&self, entity: &EntityRef<'a>) -> &'a Layout {
        match entity {
            EntityRef::Shown(shown) => untyped::layout(shown),
            EntityRef::Seen(seen) => &self.items.catalog[seen.kind()],
        }
    }

    fn words(&self, entity: &EntityRef<'a>, part: usize) -> Option<Vec<u64>> {
        match entity {
            EntityRef::Shown(shown) => untyped::shown(shown, part),
            EntityRef::Seen(seen) => match untyped::predicted(&self.session.client, seen.id(), part) {
                Some(words) if self.view == View::Predicted => Some(words.to_vec()),
                _ => untyped::unpack(self.layout(entity), part, seen.role(), seen.lanes()),
            },
        }
    }

    fn pose(&self, entity: &EntityRef<'a>) -> Pose {
        let (id, space, is_controlled) = match entity {
            EntityRef::Shown(shown) => (shown.id(), shown.space(), shown.is_controlled()),
            EntityRef::Seen(seen) => (seen.id(), seen.space(), seen.controlled().is_some()),
        };
        let layout = self.layout(entity);
        let (position, rotation) = layout.pose().map_or_else(Default::default, |pose| {
            let words = self.words(entity, pose.part).expect("every entity shows its position");
            (pose.position(&words), pose.rotation(&words))
        });
        let rotation = rotation.as_quat();
        let mut flags = 0;
        if is_controlled {
            flags |= PoseFlag::Controlled as u32;
        }
        if self.session.avatar == Some(id) {
            flags |= PoseFlag::Avatar as u32;
        }
        let kind = self.items.by_id(Group::Kinds, layout.def().id.0);
        Pose {
            entity: id.to_bits(),
            kind,
            flags,
            x: position.x,
            y: position.y,
            z: position.z,
            qx: rotation.x,
            qy: rotation.y,
            qz: rotation.z,
            qw: rotation.w,
            space: fold_space(space),
            reserved: 0,
            space_id: space.0,
        }
    }
}

/// Gives the pose of every entity in a WorldmeshView. `poses` has room for `capacity` of `size` bytes each, and may be
/// null if that is 0. `count` gets how many there are, also when they do not all fit, which is
/// WORLDMESH_STATUS_TOO_SMALL. Before the schema is known there are none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_poses(
    client: Client,
    view: u32,
    poses: *mut Pose,
    size: u32,
    capacity: u32,
    count: *mut u32,
) -> Status {
    with_session(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::array(poses, size, capacity, "poses")? };
        // SAFETY: the header's promise.
        let count = unsafe { Out::number(count, "count")? };
        let reader = match ViewReader::new(session, view) {
            Err(failure) if failure.status == Status::State => return Ok(count.set(0)),
            reader => reader?,
        };
        let mut total = 0;
        for entity in reader.all() {
            if total < capacity as usize {
                out.set_at(total, reader.pose(&entity));
            }
            total += 1;
        }
        count.set(total as u32);
        if total > capacity as usize {
            return Status::TooSmall.error(format!("there are {total} poses, and room for {capacity}"));
        }
        Ok(Status::Ok)
    })
}

/// Gives one entity's pose in a WorldmeshView, or WORLDMESH_STATUS_ABSENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_pose(
    client: Client,
    view: u32,
    entity: Entity,
    pose: *mut Pose,
    size: u32,
) -> Status {
    with_session(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::sized(pose, size, "pose")? };
        let reader = ViewReader::new(session, view)?;
        Ok(out.set_or_absent(reader.find(entity).map(|entity| reader.pose(&entity))))
    })
}

/// Copies out a component of an entity in a WorldmeshView. `size` must be exactly the component's. It gives
/// WORLDMESH_STATUS_ABSENT if the entity is not in view, or lacks it, or this client is sent none of its fields.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn worldmesh_read(
    client: Client,
    view: u32,
    entity: Entity,
    component: Item,
    value: *mut c_void,
    size: u32,
) -> Status {
    with_session(client, |session| {
        let reader = ViewReader::new(session, view)?;
        let node =
            reader.items.require_type(component, &[Type::Component], "a component")?.require_size(size)?;
        let mut words = reader
            .find(entity)
            .and_then(|entity| reader.words(&entity, reader.layout(&entity).part(node.id)?));
        if let Some(words) = &mut words {
            normalise(&node.fields, words);
        }
        // SAFETY: the header's promise.
        unsafe { write_words(value, size, words.as_deref()) }
    })
}

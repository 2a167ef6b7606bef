//! Reading the entities in view.

use super::schema::{Group, Type};
use super::{Client, Entity, Item};
use crate::handles::with;
use crate::items::Items;
use crate::memory::{Growing, Out, write_words};
use crate::session::{Session, known};
use crate::status::{Outcome, Status};
use crate::words::tidy;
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

impl Growing for Pose {
    const FIRST_BYTES: usize = 64;
}

/// A space in 32 bits. An instance never gets the number of the open world, nor that of placeless entities.
pub(crate) fn fold(space: SpaceId) -> u32 {
    u32::try_from(space.0).unwrap_or((space.0 % u64::from(u32::MAX - 1)) as u32 + 1)
}

/// One view of one client.
struct Reader<'a> {
    session: &'a Session,
    items: &'a Items,
    view: View,
}

enum Found<'a> {
    Shown(Shown<'a>),
    Seen(Seen<'a>),
}

impl<'a> Reader<'a> {
    fn new(session: &'a Session, view: u32) -> Outcome<Self> {
        match [View::Shown, View::Newest, View::Predicted].into_iter().find(|known| *known as u32 == view) {
            Some(view) => Ok(Self { session, items: known(&session.items)?, view }),
            None => Status::Argument.because(format!("{view} is not a view")),
        }
    }

    fn find(&self, entity: Entity) -> Option<Found<'a>> {
        let id = EntityId::from_bits(entity)?;
        match self.view {
            View::Shown => self.session.scene.get(id).map(Found::Shown),
            _ => self.session.client.entity(id).map(Found::Seen),
        }
    }

    fn all(&self) -> Box<dyn Iterator<Item = Found<'a>> + 'a> {
        match self.view {
            View::Shown => Box::new(self.session.scene.entities().map(Found::Shown)),
            _ => Box::new(self.session.client.entities().map(Found::Seen)),
        }
    }

    fn layout(&self, found: &Found<'a>) -> &'a Layout {
        match found {
            Found::Shown(shown) => untyped::layout(shown),
            Found::Seen(seen) => &self.items.catalog[seen.kind()],
        }
    }

    fn words(&self, found: &Found<'a>, part: usize) -> Option<Vec<u64>> {
        match found {
            Found::Shown(shown) => untyped::shown(shown, part),
            Found::Seen(seen) => match untyped::predicted(&self.session.client, seen.id(), part) {
                Some(words) if self.view == View::Predicted => Some(words.to_vec()),
                _ => untyped::unpack(self.layout(found), part, seen.role(), seen.lanes()),
            },
        }
    }

    fn pose(&self, found: &Found<'a>) -> Pose {
        let (id, space, is_controlled) = match found {
            Found::Shown(shown) => (shown.id(), shown.space(), shown.is_controlled()),
            Found::Seen(seen) => (seen.id(), seen.space(), seen.controlled().is_some()),
        };
        let layout = self.layout(found);
        let (position, rotation) = layout.pose().map_or_else(Default::default, |pose| {
            let words = self.words(found, pose.part).expect("every entity shows its position");
            (pose.position(&words), pose.rotation(&words))
        });
        let ([x, y, z], [qx, qy, qz, qw]) = (position.to_array(), rotation.as_quat().to_array());
        let flags = u32::from(is_controlled) * PoseFlag::Controlled as u32
            + u32::from(self.session.avatar == Some(id)) * PoseFlag::Avatar as u32;
        let kind = self.items.by_id(Group::Kinds, layout.def().id.0);
        Pose {
            entity: id.to_bits(),
            kind,
            flags,
            x,
            y,
            z,
            qx,
            qy,
            qz,
            qw,
            space: fold(space),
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
    with(client, |session| {
        // SAFETY: the header's promise.
        let (out, count) =
            unsafe { (Out::array(poses, size, capacity, "poses")?, Out::number(count, "count")?) };
        let reader = match Reader::new(session, view) {
            Err(failure) if failure.0 == Status::State => return Ok(count.set(0)),
            reader => reader?,
        };
        let mut all = reader.all();
        let fitting = all.by_ref().take(capacity as usize).enumerate();
        let total =
            fitting.map(|(index, found)| out.set_at(index, reader.pose(&found))).count() + all.count();
        count.set(total as u32);
        match total > capacity as usize {
            true => Status::TooSmall.because(format!("there are {total} poses, and room for {capacity}")),
            false => Ok(Status::Ok),
        }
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
    with(client, |session| {
        // SAFETY: the header's promise.
        let out = unsafe { Out::sized(pose, size, "pose")? };
        let reader = Reader::new(session, view)?;
        Ok(out.set_if(reader.find(entity).map(|found| reader.pose(&found))))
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
    with(client, |session| {
        let reader = Reader::new(session, view)?;
        let node = reader.items.of_type(component, &[Type::Component], "a component")?.of_size(size)?;
        let mut words =
            reader.find(entity).and_then(|found| reader.words(&found, reader.layout(&found).part(node.id)?));
        words.iter_mut().for_each(|words| tidy(&node.fields, words));
        // SAFETY: the header's promise.
        unsafe { write_words(value, size, words.as_deref()) }
    })
}

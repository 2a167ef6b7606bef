//! An entity as a scene shows it.

use super::entity::{Sample, SceneEntity, Visibility};
use std::collections::BTreeMap;
use std::sync::Arc;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{
    Attachment, Catalog, Component, EntityId, Kind, Layout, Part, Pose, ReadOnly, Role, SpaceId, with_words,
};

/// As deep as attachments go on the server. Samples of different ticks can make a ring.
const MAX_DEPTH: u32 = 8;

type Blend = Box<dyn Fn(&mut [u64], &[u64], f32) + Send>;

/// A scene without its callbacks, which can therefore read it while they run.
#[derive(Default)]
pub(super) struct SceneState {
    pub(super) catalog: Option<Arc<Catalog>>,
    pub(super) moment: f64,
    pub(super) entities: BTreeMap<EntityId, SceneEntity>,
    /// The game's own interpolation, by component id.
    pub(super) blends: BTreeMap<u16, Blend>,
}

impl SceneState {
    /// The entity with this id, even if it is hidden.
    pub(super) fn shown(&self, id: EntityId) -> Option<Shown<'_>> {
        let entity = self.entities.get(&id)?;
        Some(Shown { state: self, layout: &self.catalog.as_ref()?[entity.kind], id, entity })
    }

    pub(super) fn visible(&self, id: EntityId) -> Option<Shown<'_>> {
        self.shown(id).filter(|shown| shown.entity.visibility == Visibility::Visible)
    }

    pub(super) fn blend(&self, part: &Part, from: &mut [u64], to: &[u64], share: f32) {
        match self.blends.get(&part.record.def().id) {
            Some(blend) => blend(from, to, share),
            None => part.record.blend(from, to, share),
        }
    }
}

/// An entity at the moment that a [`Scene`](super::Scene) shows: interpolated, or predicted and smoothed if this
/// client predicts it.
#[derive(Clone, Copy)]
pub struct Shown<'a> {
    state: &'a SceneState,
    pub(crate) layout: &'a Layout,
    id: EntityId,
    pub(super) entity: &'a SceneEntity,
}

impl<'a> Shown<'a> {
    /// Its id, which is the same on the server and in every client.
    pub fn id(&self) -> EntityId {
        self.id
    }

    /// Whether it is a `K`.
    pub fn is<K: Kind>(&self) -> bool {
        self.entity.kind == K::ID
    }

    /// Whether this client controls it.
    pub fn is_controlled(&self) -> bool {
        self.entity.samples[0].role == Role::Autonomous
    }

    /// The entity that one of its fields refers to. `None` is normal: it resolves once that entity is in view.
    pub fn resolve(&self, reference: Option<EntityId>) -> Option<Shown<'a>> {
        self.state.visible(reference?)
    }

    /// Its space.
    pub fn space(&self) -> SpaceId {
        self.entity.samples[0].space
    }

    /// Its position. That of an attached entity follows its parent as that is shown. A placeless one is at the
    /// origin.
    pub fn position(&self) -> DVec3 {
        self.pose(0).map_or(DVec3::ZERO, |(pose, words)| pose.position(&words))
    }

    /// One of its components, with hidden fields at their defaults. `None` if it lacks the component, or this client
    /// sees none of its fields.
    pub fn get<C: Component>(&self) -> Option<ReadOnly<C>> {
        let part = self.layout.part_of::<C>()?;
        with_words(C::WORDS, |words| {
            C::default().write(words);
            self.fill(part, words, 0).then(|| C::read(words).into())
        })
    }

    /// Its kind's constant of this type.
    pub fn constant<C: Component>(&self) -> Option<ReadOnly<C>> {
        self.layout.constant::<C>().map(ReadOnly::from)
    }

    /// The words of the part that has its position.
    fn pose(&self, depth: u32) -> Option<(&'a Pose, Vec<u64>)> {
        let pose = self.layout.pose()?;
        let mut words = vec![0; self.layout.parts()[pose.part].record.words()];
        self.fill(pose.part, &mut words, depth);
        Some((pose, words))
    }

    /// A part as one sample has it, with the position at which that is drawn.
    fn unpack(&self, sample: &Sample, part: usize, words: &mut [u64]) {
        let view = self.layout.view(sample.role);
        view.unpack(part, &sample.lanes, words);
        // Otherwise the words stay, since those of a controlled entity are exact.
        if let Some(pose) = self.layout.pose_in(part)
            && view.extrapolation(&sample.lanes) != [0; 3]
        {
            pose.set_position(words, sample.position);
        }
    }

    /// Returns false if the part is not there.
    pub(crate) fn fill(&self, part: usize, words: &mut [u64], depth: u32) -> bool {
        let (from, to) = self.entity.between(self.layout, self.state.moment);
        let pose = self.layout.pose_in(part);
        let view = self.layout.view(from.role);
        if let Some((_, predicted)) = self.entity.predicted.iter().find(|(predicted, _)| *predicted == part) {
            words.copy_from_slice(predicted);
        } else if view.shows(part, &from.lanes) {
            self.unpack(from, part, words);
            if let Some((to, share)) = to.filter(|(to, _)| view.shows(part, &to.lanes)) {
                let mut next = words.to_vec();
                self.unpack(to, part, &mut next);
                self.state.blend(&self.layout.parts()[part], words, &next, share);
            }
            if let Some((pose, position)) = pose.zip(self.entity.catch_up_position(self.state.moment)) {
                pose.set_position(words, position);
            }
        } else {
            return false;
        }
        if let Some(pose) = pose
            && depth < MAX_DEPTH
            && let Some(attachment) = self.get::<Attachment>()
            && let Some(parent) = self.resolve(attachment.parent)
            && let Some((parent_pose, at)) = parent.pose(depth + 1)
        {
            pose.set_position(words, parent_pose.carry(&at, attachment.offset));
        }
        true
    }
}

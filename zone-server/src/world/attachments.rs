//! Attached entities: each follows its parent at the end of every tick, and lives in its parent's zone.
//!
//! At first an entity follows the view of its parent, as any other code sees that, wherever the parent is. Meanwhile it
//! is handed to the parent's zone. From then on it follows the parent exactly, and they are handed off together.

use super::World;
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::prelude::Vec3;
use worldmesh_model::{Attachment, Component, EntityId, Role, ZoneId, distance_squared, point_of, to_words};
use worldmesh_replication::Table;

/// The longest chain from an entity to its root. One that is longer, or is a ring, comes apart.
const MAX_DEPTH: usize = 8;
/// How long a parent may be out of sight, as while a crash is recovered from.
const ORPHAN_S: f64 = 1.0;
/// Time enough to be handed to the parent's zone, so that a game cannot tell whether it had to be.
const JOINING_TICKS: u32 = 8;
/// Every zone mirrors this much farther than the game's longest range.
const REACH_M: f64 = 8.0;

#[derive(Clone, Copy, Debug)]
struct Link {
    parent: EntityId,
    offset: Vec3,
    /// For how many ticks the parent has been out of sight.
    lost: u64,
    joining: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Attachments {
    links: BTreeMap<EntityId, Link>,
    /// Each parent and child.
    children: BTreeSet<(EntityId, EntityId)>,
    /// Those that came off since the zone last looked.
    freed: Vec<EntityId>,
}

impl Attachments {
    pub(super) fn link(&mut self, id: EntityId, attachment: Option<Attachment>) {
        let Attachment { parent, offset } = attachment.unwrap_or_default();
        if let Some(link) = self.links.get_mut(&id).filter(|link| Some(link.parent) == parent) {
            return link.offset = offset;
        }
        if let Some(before) = self.links.remove(&id) {
            self.children.remove(&(before.parent, id));
            self.freed.push(id);
        }
        self.children.extend(parent.map(|parent| (parent, id)));
        self.links
            .extend(parent.map(|parent| (id, Link { parent, offset, lost: 0, joining: JOINING_TICKS })));
    }

    /// For how many more ticks the entity follows only the view of its parent. It goes along in a handoff.
    pub(crate) fn joining(&mut self, id: EntityId) -> Option<&mut u32> {
        self.links.get_mut(&id).map(|link| &mut link.joining)
    }

    pub(crate) fn parent_of(&self, id: EntityId) -> Option<EntityId> {
        self.links.get(&id).map(|link| link.parent)
    }

    fn children_of(&self, parent: EntityId) -> impl Iterator<Item = EntityId> {
        let lowest = EntityId::from_bits(1).expect("it is not 0");
        self.children
            .range((parent, lowest)..)
            .take_while(move |(of, _)| *of == parent)
            .map(|(_, child)| *child)
    }

    /// An entity, and all that is attached to it in this zone, each after its parent.
    pub(crate) fn family(&self, root: EntityId) -> Vec<EntityId> {
        let (mut family, mut next) = (vec![root], 0);
        while let Some(&parent) = family.get(next) {
            family.extend(self.children_of(parent).filter(|child| *child != root));
            next += 1;
        }
        family
    }
}

impl World {
    pub(super) fn detach(&mut self, id: EntityId) {
        let slot = self.slots[&id];
        let part = self.layout(&self.entities[slot]).part(Attachment::ID).expect("it was attached");
        self.write(slot, part, Some(&to_words(&Attachment::default())));
    }

    /// `parent` is leaving the world.
    pub(super) fn detach_from(&mut self, parent: EntityId) {
        let joined =
            self.attachments.children_of(parent).filter(|child| self.attachments.links[child].joining == 0);
        joined.collect::<Vec<_>>().into_iter().for_each(|child| self.detach(child));
    }

    /// How many entities lie between this one and its root, that included, or more than the most.
    fn depth(&self, id: EntityId, view: &Table) -> usize {
        let parent = |id: &EntityId| match self.slots.contains_key(id) {
            true => self.attachments.parent_of(*id),
            false => {
                let mirror = view.get(*id)?;
                self.rules.catalog()[mirror.kind].get::<Attachment>(Role::Server, &mirror.lanes)?.parent
            }
        };
        std::iter::successors(parent(&id), parent).take(MAX_DEPTH + 1).count()
    }

    /// Puts each attached entity in its place, parents first. It follows the systems.
    pub(crate) fn carry_attached(&mut self, view: &Table) {
        let mut order: Vec<_> =
            self.attachments.links.keys().map(|id| (self.depth(*id, view), *id)).collect();
        order.sort_unstable();
        let patience = self.rules.catalog().settings().ticks(ORPHAN_S);
        for (depth, id) in order {
            let carried = depth <= MAX_DEPTH && self.carry(id, view).is_some();
            let link = self.attachments.links.get_mut(&id).expect("nothing else has come off");
            link.joining = link.joining.saturating_sub(1);
            link.lost = if carried { 0 } else { link.lost + 1 };
            if depth > MAX_DEPTH || link.lost > patience {
                self.detach(id);
            }
        }
        // One that has come off may be in a cell of another zone.
        self.moved.append(&mut self.attachments.freed);
    }

    /// Gives `None` if the parent is out of sight.
    fn carry(&mut self, id: EntityId, view: &Table) -> Option<()> {
        let (catalog, slot, Link { parent, offset, joining, .. }) =
            (self.rules.catalog(), self.slots[&id], self.attachments.links[&id]);
        let (layout, (cell, point), words) = match self.get(parent).filter(|_| joining == 0) {
            Some(parent) => {
                let layout = self.layout(parent);
                (
                    layout,
                    self.publisher.place_of(parent.handle),
                    self.words_of(parent, 1 << layout.pose()?.part),
                )
            }
            None => {
                let (mirror, layout) = view.get(parent).map(|mirror| (mirror, &catalog[mirror.kind]))?;
                let mut words = vec![0; layout.parts()[layout.pose()?.part].words.len()];
                layout.view(Role::Server).unpack(layout.pose()?.part, &mirror.lanes, &mut words);
                (layout, (mirror.cell, point_of(&mirror.lanes)), words)
            }
        };
        // A parent that only this zone happens to have does not count, or one zone would differ from many.
        let (child, reach_m) =
            (&self.entities[slot], catalog.range_m() + REACH_M + offset.as_dvec3().length());
        let (own_cell, own_point) = self.publisher.place_of(child.handle);
        if own_cell.space != cell.space
            || distance_squared(own_point, point) > (catalog.grid().steps(reach_m) as u64).pow(2)
        {
            return None;
        }
        let (position, layout) = (layout.pose()?.carry(&words, offset), self.layout(child));
        let (pose, mut words) = (*layout.pose()?, self.words_of(child, 1 << layout.pose()?.part));
        if pose.position(&words) != position {
            pose.set_position(&mut words, position);
            layout.parts()[pose.part].record.check(&words).ok()?;
            self.write(slot, pose.part, Some(&words));
        }
        Some(())
    }

    /// Each entity whose parent is running in another zone, with that zone.
    pub(crate) fn separated(&self, view: &Table) -> Vec<(EntityId, ZoneId)> {
        let apart = self
            .attachments
            .links
            .iter()
            .filter(|(_, link)| link.lost == 0 && self.get(link.parent).is_none());
        apart
            .filter_map(|(id, link)| Some((*id, view.get(link.parent).filter(|it| it.is_current())?.source)))
            .collect()
    }
}

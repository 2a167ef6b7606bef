//! The zone's own reads and writes of components, between calls.

use super::{Entity, KindTable, World};
use crate::ecs::Ecs;
use worldmesh_model::{Attachment, Component, Controller, Layout, Tick, with_words};

/// Fills all the words of one of an entity's parts.
#[inline(always)]
pub(super) fn read_part(
    ecs: &Ecs,
    kind: &KindTable,
    layout: &Layout,
    entity: &Entity,
    part: usize,
    words: &mut [u64],
) {
    match ecs.read(&entity.key, kind.components[part], words) {
        true if layout.parts()[part].optional => words[words.len() - 1] = 1,
        true => {}
        false => words.fill(0),
    }
}

impl World {
    pub(super) fn layout(&self, entity: &Entity) -> &Layout {
        &self.rules.catalog()[entity.identity.kind]
    }

    /// The entity's components at full precision.
    pub(crate) fn words(&self, entity: &Entity) -> Vec<u64> {
        self.words_of(entity, u64::MAX)
    }

    /// The words of the parts with these bits, one after the other.
    pub(super) fn words_of(&self, entity: &Entity, parts: u64) -> Vec<u64> {
        let mut words = Vec::new();
        self.read_words(entity, parts, &mut words);
        words
    }

    /// The same in place of what `words` held.
    pub(super) fn read_words(&self, entity: &Entity, parts: u64, words: &mut Vec<u64>) {
        let (layout, kind) = (self.layout(entity), self.kinds.of(entity.identity.kind));
        words.clear();
        words.reserve(if parts == u64::MAX { layout.words() } else { 0 });
        for (index, part) in layout.parts().iter().enumerate().filter(|(index, _)| parts >> index & 1 == 1) {
            let start = words.len();
            words.resize(start + part.words.len(), 0);
            read_part(&self.ecs, kind, layout, entity, index, &mut words[start..]);
        }
    }

    /// Gives `look` the words of one part, without allocating.
    pub(super) fn with_part<R>(&self, entity: &Entity, part: usize, look: impl FnOnce(&[u64]) -> R) -> R {
        let layout = self.layout(entity);
        with_words(layout.parts()[part].words.len(), |words| {
            read_part(&self.ecs, self.kinds.of(entity.identity.kind), layout, entity, part, words);
            look(words)
        })
    }

    pub(super) fn component<C: Component>(&self, entity: &Entity) -> Option<C> {
        let component = self.kinds.of(entity.identity.kind).components[self.layout(entity).part_of::<C>()?];
        with_words(C::WORDS, |words| self.ecs.read(&entity.key, component, words).then(|| C::read(words)))
    }

    /// Gives a part these checked words, or takes an optional one away.
    pub(super) fn write(&mut self, slot: u32, part: usize, words: Option<&[u64]>) {
        let entity = &mut self.entities[slot];
        self.ecs.set(&entity.key, self.kinds.of(entity.identity.kind).components[part], words);
        entity.lacks = entity.lacks & !(1 << part) | u64::from(words.is_none()) << part;
        entity.mark(slot, 1 << part, &mut self.effects);
        if self.kinds.reviewed(entity.identity.kind) >> part & 1 == 1 {
            self.review(slot);
        }
    }

    /// When the timer in one of an entity's parts is due.
    pub(super) fn timer(&self, entity: &Entity, part: usize) -> Option<Tick> {
        let word = self.layout(entity).parts()[part].timer?;
        Some(Tick(self.words_of(entity, 1 << part)[word])).filter(|due| due.0 > 0)
    }

    /// Brings the zone's lists in line with an entity's timers, attachment and controller.
    pub(super) fn review(&mut self, slot: u32) {
        let entity = &self.entities[slot];
        if !entity.reviewed {
            return;
        }
        let reviewed = self.kinds.reviewed(entity.identity.kind);
        for part in (0..u64::BITS as usize).filter(|part| reviewed >> part & 1 == 1) {
            self.timers.set(entity.identity.id, part, self.timer(entity, part));
        }
        self.attachments.link(entity.identity.id, self.component::<Attachment>(entity));
        if let Some(Controller(avatar)) = self.component(entity) {
            self.entities[slot].helm.iter_mut().for_each(|helm| helm.give_to(avatar));
            self.publisher.set_controller(self.entities[slot].handle, avatar);
        }
    }
}

//! What has happened in the scene, queued until the caller asks.
//!
//! A caller that takes every notice knows exactly the entities of the scene. If the queue overflows that still holds:
//! it gets a reset, and then the scene as it has become.

use crate::api::Item;
use crate::api::notices::NoticeType;
use std::collections::{BTreeMap, VecDeque};

/// Room for the spawns of the largest view, and as many changes again.
const MAX_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq)]
pub(crate) struct Happening {
    pub(crate) r#type: NoticeType,
    pub(crate) entity: u64,
    pub(crate) kind: Item,
    pub(crate) component: Item,
    /// Before and after.
    pub(crate) values: [Option<Vec<u64>>; 2],
}

impl Happening {
    pub(crate) fn of_life(r#type: NoticeType, entity: u64, kind: Item) -> Self {
        Self { r#type, entity, kind, component: 0, values: [None, None] }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.values.iter().flatten().map(|words| 8 * words.len()).sum::<usize>()
    }
}

#[derive(Default)]
pub(crate) struct Notices {
    waiting: VecDeque<Happening>,
    bytes: usize,
    overflowed: bool,
    /// Each entity in the scene, with its kind and whether it is hidden.
    entities: BTreeMap<u64, (Item, bool)>,
    /// The last one taken, into which the caller has pointers.
    lent: Option<Happening>,
}

impl Notices {
    pub(crate) fn push(&mut self, happening: Happening) {
        let Happening { r#type, entity, kind, .. } = happening;
        match r#type {
            NoticeType::Spawn | NoticeType::Show => _ = self.entities.insert(entity, (kind, false)),
            NoticeType::Hide => _ = self.entities.insert(entity, (kind, true)),
            NoticeType::Despawn => _ = self.entities.remove(&entity),
            NoticeType::Change | NoticeType::Reset => {}
        }
        if !self.overflowed {
            self.bytes += happening.bytes();
            self.waiting.push_back(happening);
        }
        if self.bytes > MAX_BYTES {
            (self.waiting, self.bytes, self.overflowed) = (VecDeque::new(), 0, true);
        }
    }

    pub(crate) fn take(&mut self) -> Option<&Happening> {
        if std::mem::take(&mut self.overflowed) {
            self.waiting.push_back(Happening::of_life(NoticeType::Reset, 0, 0));
            for (&entity, &(kind, is_hidden)) in &self.entities {
                self.waiting.push_back(Happening::of_life(NoticeType::Spawn, entity, kind));
                self.waiting.extend(is_hidden.then(|| Happening::of_life(NoticeType::Hide, entity, kind)));
            }
            self.bytes = self.waiting.iter().map(Happening::bytes).sum();
        }
        self.lent = self.waiting.pop_front();
        self.bytes -= self.lent.as_ref().map_or(0, Happening::bytes);
        self.lent.as_ref()
    }
}

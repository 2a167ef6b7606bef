//! What has happened in the scene, queued until the caller asks.
//!
//! A caller that takes every notice knows exactly the entities of the scene. If the queue overflows that still holds:
//! it gets a reset, and then the scene as it has become.

use crate::types::{Item, NoticeType};
use std::collections::{BTreeMap, VecDeque};

/// Room for the spawns of the largest view, and as many changes again.
const MAX_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq)]
pub(crate) struct QueuedNotice {
    pub(crate) r#type: NoticeType,
    pub(crate) entity: u64,
    pub(crate) kind: Item,
    pub(crate) component: Item,
    pub(crate) before: Option<Vec<u64>>,
    pub(crate) after: Option<Vec<u64>>,
}

impl QueuedNotice {
    pub(crate) fn lifecycle(r#type: NoticeType, entity: u64, kind: Item) -> Self {
        Self { r#type, entity, kind, component: 0, before: None, after: None }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.before.iter().chain(&self.after).map(|words| 8 * words.len()).sum::<usize>()
    }
}

#[derive(Default)]
pub(crate) struct NoticeQueue {
    waiting: VecDeque<QueuedNotice>,
    bytes: usize,
    overflowed: bool,
    /// Each entity in the scene, with its kind and whether it is hidden.
    entities: BTreeMap<u64, (Item, bool)>,
    /// The last one taken, into which the caller has pointers.
    last_taken: Option<QueuedNotice>,
}

impl NoticeQueue {
    pub(crate) fn push(&mut self, notice: QueuedNotice) {
        let QueuedNotice { r#type, entity, kind, .. } = notice;
        match r#type {
            NoticeType::Spawn | NoticeType::Show => _ = self.entities.insert(entity, (kind, false)),
            NoticeType::Hide => _ = self.entities.insert(entity, (kind, true)),
            NoticeType::Despawn => _ = self.entities.remove(&entity),
            NoticeType::Change | NoticeType::Reset => {}
        }
        if !self.overflowed {
            self.bytes += notice.bytes();
            self.waiting.push_back(notice);
        }
        if self.bytes > MAX_BYTES {
            self.waiting = VecDeque::new();
            self.bytes = 0;
            self.overflowed = true;
        }
    }

    pub(crate) fn take(&mut self) -> Option<&QueuedNotice> {
        if std::mem::take(&mut self.overflowed) {
            self.waiting.push_back(QueuedNotice::lifecycle(NoticeType::Reset, 0, 0));
            for (&entity, &(kind, is_hidden)) in &self.entities {
                self.waiting.push_back(QueuedNotice::lifecycle(NoticeType::Spawn, entity, kind));
                if is_hidden {
                    self.waiting.push_back(QueuedNotice::lifecycle(NoticeType::Hide, entity, kind));
                }
            }
            self.bytes = self.waiting.iter().map(QueuedNotice::bytes).sum();
        }
        self.last_taken = self.waiting.pop_front();
        self.bytes -= self.last_taken.as_ref().map_or(0, QueuedNotice::bytes);
        self.last_taken.as_ref()
    }
}

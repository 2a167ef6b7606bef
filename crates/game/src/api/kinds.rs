//! What each kind of entity may be and do: the rules that a call or a hook checks as it makes or moves one.

use super::makers::Instancing;
use std::collections::BTreeMap;
use std::sync::Arc;
use worldmesh_model::{Catalog, KindId, Layout, SpaceId};

pub(crate) struct KindRules {
    catalog: Arc<Catalog>,
    avatar: KindId,
    keepers: BTreeMap<KindId, Instancing>,
}

impl KindRules {
    pub(super) fn new(catalog: Arc<Catalog>, avatar: KindId, keepers: BTreeMap<KindId, Instancing>) -> Self {
        Self { catalog, avatar, keepers }
    }

    pub(super) fn avatar(&self) -> KindId {
        self.avatar
    }

    /// How the instances that this kind keeps are run, if it keeps any.
    pub(crate) fn instancing(&self, kind: KindId) -> Option<Instancing> {
        self.keepers.get(&kind).copied()
    }

    /// The space of a new entity of this kind, which something in `maker` has made.
    pub(super) fn space_for(&self, kind: KindId, maker: SpaceId) -> SpaceId {
        match maker {
            _ if self.catalog[kind].def().placeless => SpaceId::PLACELESS,
            SpaceId::PLACELESS => SpaceId::OPEN,
            _ => maker,
        }
    }

    /// The layout of an entity that game code has made.
    pub(super) fn checked(&self, kind: KindId, words: &[u64]) -> Result<&Layout, String> {
        let declared = self.catalog.kind(kind).filter(|layout| layout.words() == words.len());
        let layout = declared.ok_or_else(|| format!("the kind with id {kind} is not declared"))?;
        layout.check(words).map(|()| layout).map_err(|invalid| invalid.to_string())
    }

    /// The same, if it can do without a key.
    pub(super) fn spawnable(&self, kind: KindId, words: &[u64]) -> Result<&Layout, String> {
        match (self.checked(kind, words)?, self.instancing(kind)) {
            (layout, None) => Ok(layout),
            (layout, _) => {
                Err(format!("a {} keeps an instance, so only mail to its name makes one", layout.def().name))
            }
        }
    }
}

/// Refuses a kind that has no row.
pub(super) fn require_stored(layout: &Layout) -> Result<&Layout, String> {
    let transient = || format!("{} has only transient components, so it cannot be stored", layout.def().name);
    layout.is_stored().then_some(layout).ok_or_else(transient)
}

//! An entity that a client controls has two views: the public one, and the Autonomous one that only that client gets.

use worldmesh_model::EntityId;

/// An entity, and whether its Autonomous view is meant.
pub(crate) type ViewKey = (EntityId, bool);

/// One `T` for public views, and one for Autonomous ones.
#[derive(Debug, Default)]
pub(crate) struct PerView<T> {
    pub(crate) public: T,
    pub(crate) autonomous: T,
}

impl<T> PerView<T> {
    #[inline]
    pub(crate) fn of(&self, autonomous: bool) -> &T {
        if autonomous { &self.autonomous } else { &self.public }
    }

    #[inline]
    pub(crate) fn of_mut(&mut self, autonomous: bool) -> &mut T {
        if autonomous { &mut self.autonomous } else { &mut self.public }
    }
}

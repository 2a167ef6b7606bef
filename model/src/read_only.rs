//! A copy of a component that belongs to someone else.

/// A component of an entity that this code has no authority over. It can be read, and copied with `*`. A write to
/// it would change nothing in the world, so none compiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadOnly<C>(C);

impl<C> From<C> for ReadOnly<C> {
    fn from(component: C) -> Self {
        Self(component)
    }
}

impl<C> std::ops::Deref for ReadOnly<C> {
    type Target = C;

    #[inline]
    fn deref(&self) -> &C {
        &self.0
    }
}

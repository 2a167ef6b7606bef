//! Whether opening a store may create or upgrade it.

/// What opening does where there is no store, or only one that needs a migration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfMissing {
    Create,
    Refuse,
}

//! All that a game has declared, before it is checked.

use super::audit_rules::AuditRules;
use super::handlers::Handlers;
use super::makers::{Generate, Instancing, MakeAvatar, MakeInstance, MakeKeyed};
use super::patches::Patches;
use super::query::Term;
use super::resource::ResourceType;
use super::scope::CallScope;
use crate::calls::HandlerId;
use crate::ecs::{Columns, ComponentType};
use std::collections::BTreeMap;
use worldmesh_model::{ActionId, KindId, Schema};

/// When in a tick a system runs. Before them all come inputs, messages and timers. Within a phase, systems
/// run in the order in which they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Phase {
    /// Decide what to do.
    Think,
    /// Move and act.
    Act,
    /// Deal with the outcome.
    Settle,
}

/// What starts a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trigger {
    System(Phase),
    Action(ActionId),
    /// An input for an entity of this kind.
    Step(KindId, u16),
    Message(u16),
    Bounce(u16),
    /// The timer in this component.
    Timer(u16),
    Join,
    Leave,
    Close,
}

impl Trigger {
    pub(crate) fn takes_input(self, input: u16) -> bool {
        matches!(self, Self::Action(ActionId::Input(id)) | Self::Step(_, id) if id == input)
    }
}

/// Calls a system or handler for each entity in the columns, with the words of its message or action.
pub(super) type Call = dyn Fn(Columns<'_>, &mut CallScope<'_>, &[u64]) + Send + Sync;

#[derive(Default)]
pub(super) struct Definition {
    pub(super) schema: Schema,
    /// Each component's type and default words.
    pub(super) types: BTreeMap<u16, (ComponentType, Vec<u64>)>,
    pub(super) callbacks: Vec<(HandlerId, Trigger, Vec<Term>, Box<Call>)>,
    pub(super) handlers: Handlers,
    pub(super) generate: Vec<Box<Generate>>,
    pub(super) avatar: Option<(KindId, Box<MakeAvatar>)>,
    pub(super) keyed: BTreeMap<KindId, Box<MakeKeyed>>,
    pub(super) instances: BTreeMap<KindId, (Instancing, Box<MakeInstance>)>,
    /// After how many seconds each of these kinds is parked.
    pub(super) idle_s: BTreeMap<KindId, f64>,
    pub(super) resources: Vec<ResourceType>,
    pub(super) patches: Patches,
    pub(super) audit: AuditRules,
}

//! The traits through which Rust types enter a schema. Each is implemented by the derive of its name.

use super::{ComponentDef, EventDef, KindDef, MessageDef, RecordDef, Schema, Settings};
use crate::{Field, KindId};

/// A part of an entity's state.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a component",
    note = "a component is a struct with `#[derive(Component, Clone, Copy, Default)]` and `#[net(id = …)]`; \
            every field of a kind must be one, so put plain values inside a component"
)]
pub trait Component: Field + Default {
    /// Its stable id.
    const ID: u16;
    #[doc(hidden)]
    fn def() -> ComponentDef;
    // A kind reaches its components only through this trait, so a type that is not one gets one error.
    #[doc(hidden)]
    fn show_to(visitor: &mut impl ComponentVisitor) {
        visitor.component::<Self>();
    }
    #[doc(hidden)]
    fn append_words(&self, words: &mut Vec<u64>) {
        words.extend(crate::to_words(self));
    }
}

/// What one entity sends to another.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a message",
    note = "add `#[derive(Message, Clone, Copy)]` and `#[net(id = …)]` to it"
)]
pub trait Message: Field {
    /// Its stable id.
    const ID: u16;
    #[doc(hidden)]
    fn def() -> MessageDef;
}

/// What a client sends to its avatar.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an input",
    note = "add `#[derive(Input, Clone, Copy)]` and `#[net(id = …)]` to it"
)]
pub trait Input: Field {
    /// Its stable id.
    const ID: u16;
    #[doc(hidden)]
    fn def() -> RecordDef;
}

/// A one-off request from a client to its avatar.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an RPC",
    note = "add `#[derive(Rpc, Clone, Copy)]` and `#[net(id = …)]` to it"
)]
pub trait Rpc: Field {
    /// Its stable id.
    const ID: u16;
    #[doc(hidden)]
    fn def() -> RecordDef;
}

/// What an avatar tells its client.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event",
    note = "add `#[derive(Event, Clone, Copy)]` and `#[net(id = …)]` to it"
)]
pub trait Event: Field {
    /// Its stable id.
    const ID: u16;
    #[doc(hidden)]
    fn def() -> EventDef;
}

/// A kind of entity: a struct of components, which is also what a game spawns.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kind of entity",
    note = "add `#[derive(Kind)]` and `#[net(id = …)]` to it"
)]
pub trait Kind: 'static {
    /// Its stable id.
    const ID: KindId;
    #[doc(hidden)]
    fn def() -> KindDef;
    #[doc(hidden)]
    fn visit(visitor: &mut impl ComponentVisitor);
    /// The words of its components, one after the other.
    #[doc(hidden)]
    fn words(&self) -> Vec<u64>;
}

/// Is shown each component type of a kind.
#[doc(hidden)]
pub trait ComponentVisitor {
    fn component<C: Component>(&mut self);
}

/// Takes a game's declarations. A game's rules declare everything in one function over this trait, which
/// its server and its clients both call.
pub trait Declare {
    /// The constants of the world.
    fn settings(&mut self) -> &mut Settings;
    /// Declares a kind and its components.
    fn kind<K: Kind>(&mut self);
    /// Declares an input.
    fn input<I: Input>(&mut self);
    /// Declares a message.
    fn message<M: Message>(&mut self);
    /// Declares an RPC.
    fn rpc<R: Rpc>(&mut self);
    /// Declares an event.
    fn event<E: Event>(&mut self);
}

/// Keeps `list` in id order, so that the order of declarations is no part of the schema. Two different
/// things with one id are both kept, for validation to name.
fn insert<T: PartialEq>(list: &mut Vec<T>, item: T, id: impl Fn(&T) -> u16) {
    if !list.contains(&item) {
        list.push(item);
        list.sort_by_key(id);
    }
}

impl ComponentVisitor for Schema {
    fn component<C: Component>(&mut self) {
        insert(&mut self.components, C::def(), |def| def.record.id);
    }
}

impl Declare for Schema {
    fn settings(&mut self) -> &mut Settings {
        &mut self.settings
    }

    fn kind<K: Kind>(&mut self) {
        K::visit(self);
        insert(&mut self.kinds, K::def(), |def| def.id.0);
    }

    fn input<I: Input>(&mut self) {
        insert(&mut self.inputs, I::def(), |def| def.id);
    }

    fn message<M: Message>(&mut self) {
        insert(&mut self.messages, M::def(), |def| def.record.id);
    }

    fn rpc<R: Rpc>(&mut self) {
        insert(&mut self.rpcs, R::def(), |def| def.id);
    }

    fn event<E: Event>(&mut self) {
        insert(&mut self.events, E::def(), |def| def.record.id);
    }
}

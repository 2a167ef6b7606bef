//! The traits through which Rust types enter a schema. Each is implemented by the derive of its name.

use super::{ComponentDef, ConstantDef, EventDef, KindDef, MessageDef, RecordDef, RpcDef, Schema, Settings};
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
    fn accept_visitor(visitor: &mut impl ComponentVisitor) {
        visitor.component::<Self>();
    }
    #[doc(hidden)]
    fn append_words(&self, words: &mut Vec<u64>) {
        words.extend(crate::to_words(self));
    }
    #[doc(hidden)]
    fn append_optional(value: &Option<Self>, words: &mut Vec<u64>) {
        words.extend(value.as_ref().map_or_else(|| vec![0; Self::WORDS], crate::to_words));
        words.push(value.is_some().into());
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

/// What a client sends, once a tick, to an entity that it controls.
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

/// A one-off request from a client to an entity.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an RPC",
    note = "add `#[derive(Rpc, Clone, Copy)]` and `#[net(id = …)]` to it"
)]
pub trait Rpc: Field {
    /// Its stable id.
    const ID: u16;
    #[doc(hidden)]
    fn def() -> RpcDef;
}

/// An RPC that any client may call on any entity.
#[diagnostic::on_unimplemented(
    message = "only an entity's controller may call `{Self}` on it",
    note = "use `call` or `call_on`, or add `open` to the RPC's `#[net(…)]`"
)]
pub trait OpenRpc: Rpc {}

/// What an entity tells clients.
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
/// its server and its clients both call. Only [`Schema`] and a server's `Game` implement it.
pub trait Declare {
    /// What has been declared so far.
    #[doc(hidden)]
    fn declared(&mut self) -> &mut Schema;

    /// Is called for each kind, for an implementor that needs the components' Rust types.
    #[doc(hidden)]
    fn register_kind<K: Kind>(&mut self) {}

    /// The constants of the world.
    fn settings(&mut self) -> &mut Settings {
        &mut self.declared().settings
    }

    /// Declares a kind and its components.
    fn kind<K: Kind>(&mut self) {
        self.register_kind::<K>();
        let schema = self.declared();
        let def = K::def();
        K::visit(schema);
        if !schema.kinds.iter().any(|known| KindDef { constants: Vec::new(), ..known.clone() } == def) {
            insert(&mut schema.kinds, def, |def| def.id.0);
        }
    }

    /// Declares a kind, and gives it a constant: a value that every zone and client reads from the schema, and that
    /// is never sent or stored with an entity. It replaces an earlier one of the same type.
    fn constant<K: Kind, C: Component>(&mut self, value: C) {
        self.kind::<K>();
        let mut def = ConstantDef { record: C::def().record, value: Vec::new() };
        crate::tagged::put_fields(&mut def.value, &def.record.fields, &crate::to_words(&value));
        let kind =
            self.declared().kinds.iter_mut().find(|kind| kind.id == K::ID).expect("it was just declared");
        kind.constants.retain(|known| known.record != def.record);
        insert(&mut kind.constants, def, |def| def.record.id);
    }

    /// Declares an input.
    fn input<I: Input>(&mut self) {
        insert(&mut self.declared().inputs, I::def(), |def| def.id);
    }

    /// Declares a message.
    fn message<M: Message>(&mut self) {
        insert(&mut self.declared().messages, M::def(), |def| def.record.id);
    }

    /// Declares an RPC.
    fn rpc<R: Rpc>(&mut self) {
        insert(&mut self.declared().rpcs, R::def(), |def| def.record.id);
    }

    /// Declares an event.
    fn event<E: Event>(&mut self) {
        insert(&mut self.declared().events, E::def(), |def| def.record.id);
    }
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
    fn declared(&mut self) -> &mut Schema {
        self
    }
}

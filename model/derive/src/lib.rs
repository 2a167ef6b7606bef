//! Derive macros for worldmesh schemas. `docs/reference/schema.md` lists every attribute.
//!
//! They name no particular field type, so a new one needs no change here unless it has a new attribute.
//!
//! They generate only a description and the conversion to and from words. Whatever can be told from one
//! type's own source is refused here, at the offending token; the rest is refused at start-up.

mod attributes;
mod fields;
mod items;

use proc_macro::TokenStream;
use proc_macro_crate::{FoundCrate, crate_name};
use quote::{format_ident, quote};
use syn::DeriveInput;

/// Makes a struct a component. It takes `#[net(id = N)]`, optionally with `durable`, `loose` (the default)
/// or `transient`; `predicted`; and `requires(A, B)`.
#[proc_macro_derive(Component, attributes(net))]
pub fn component(input: TokenStream) -> TokenStream {
    expand(input, items::component)
}

/// Makes a struct of components, each a `C` or an `Option<C>`, a kind of entity. It takes `#[net(id = N)]`,
/// optionally with `importance` (default 1), `range` in metres (default 0: it looks at no other entity), `static`,
/// `placeless` and `always_relevant`.
#[proc_macro_derive(Kind, attributes(net))]
pub fn kind(input: TokenStream) -> TokenStream {
    expand(input, items::kind)
}

/// Makes a struct a message. It takes `#[net(id = N)]`, optionally with `reliable` (the default),
/// `unreliable` or `durable`; and with `durable`, `outside`.
#[proc_macro_derive(Message, attributes(net))]
pub fn message(input: TokenStream) -> TokenStream {
    expand(input, items::message)
}

/// Makes a struct an input. It takes `#[net(id = N)]`.
#[proc_macro_derive(Input, attributes(net))]
pub fn input(input: TokenStream) -> TokenStream {
    expand(input, items::input)
}

/// Makes a struct an RPC. It takes `#[net(id = N)]`, optionally with `reliable` (the default) or `unreliable`,
/// and `open`.
#[proc_macro_derive(Rpc, attributes(net))]
pub fn rpc(input: TokenStream) -> TokenStream {
    expand(input, items::rpc)
}

/// Makes a struct an event. It takes `#[net(id = N)]`, optionally with `reliable` (the default),
/// `unreliable`, `committed` or `outside`.
#[proc_macro_derive(Event, attributes(net))]
pub fn event(input: TokenStream) -> TokenStream {
    expand(input, items::event)
}

/// Lets a struct, or an enum whose variants are plain and numbered, be a field.
#[proc_macro_derive(Field, attributes(net))]
pub fn field(input: TokenStream) -> TokenStream {
    expand(input, items::field)
}

fn expand(
    input: TokenStream,
    derive: fn(&DeriveInput) -> syn::Result<proc_macro2::TokenStream>,
) -> TokenStream {
    let input = syn::parse_macro_input!(input as DeriveInput);
    let body = if input.generics.params.is_empty() {
        derive(&input)
    } else {
        Err(syn::Error::new_spanned(&input.generics, "a type in a schema cannot be generic"))
    };
    match body {
        Ok(body) => {
            let model = model_path();
            quote!(const _: () = { use #model as __model; #body };).into()
        }
        Err(error) => error.into_compile_error().into(),
    }
}

/// A game's rules depend on the model directly, and its server reaches it through `worldmesh`.
fn model_path() -> proc_macro2::TokenStream {
    let found = |package: &str| {
        crate_name(package).ok().map(|found| match found {
            FoundCrate::Itself => format_ident!("{}", package.replace('-', "_")),
            FoundCrate::Name(name) => format_ident!("{name}"),
        })
    };
    match (found("worldmesh-model"), found("worldmesh")) {
        (Some(model), _) => quote!(::#model),
        (None, Some(worldmesh)) => quote!(::#worldmesh::__model),
        (None, None) => quote!(::worldmesh_model),
    }
}

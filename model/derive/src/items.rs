//! Generates the trait of each derive.

use crate::attributes::Attributes;
use crate::fields;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Result};

/// Implements `Field` and `of_trait`, whose `def` makes a `def_type` from the `RecordDef` in `record`.
fn record(
    input: &DeriveInput,
    attributes: &Attributes,
    audiences: bool,
    [of_trait, def_type, def]: [TokenStream; 3],
) -> Result<TokenStream> {
    let (name, id) = (&input.ident, attributes.required_id(&input.ident)?);
    let (field, fields) = fields::for_struct(input, audiences)?;
    let text = name.to_string();
    // `Field` reports a missing `Copy`. The bound, which `for` leaves unchecked here, stops a second report.
    Ok(quote! {
        #field
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl __model::#of_trait for #name where for<'__a> #name: ::core::marker::Copy {
            const ID: u16 = #id;
            fn def() -> __model::#def_type {
                let record = __model::RecordDef { id: #id, name: #text.into(), fields: #fields };
                #def
            }
        }
    })
}

pub fn component(input: &DeriveInput) -> Result<TokenStream> {
    let attributes = Attributes::parse(&input.attrs, &["id", "loose", "durable", "transient", "predicted"])?;
    let (persistence, predicted) =
        (attributes.choice(&["loose", "durable", "transient"])?, attributes.flag("predicted"));
    let def = quote!(__model::ComponentDef {
        record,
        persistence: __model::Persistence::#persistence,
        predicted: #predicted,
    });
    record(input, &attributes, true, [quote!(Component), quote!(ComponentDef), def])
}

pub fn message(input: &DeriveInput) -> Result<TokenStream> {
    let attributes = Attributes::parse(&input.attrs, &["id", "reliable", "unreliable", "durable"])?;
    let delivery = attributes.choice(&["reliable", "unreliable", "durable"])?;
    let def = quote!(__model::MessageDef { record, delivery: __model::Delivery::#delivery });
    record(input, &attributes, false, [quote!(Message), quote!(MessageDef), def])
}

pub fn input(input: &DeriveInput) -> Result<TokenStream> {
    let attributes = Attributes::parse(&input.attrs, &["id"])?;
    record(input, &attributes, false, [quote!(Input), quote!(RecordDef), quote!(record)])
}

pub fn rpc(input: &DeriveInput) -> Result<TokenStream> {
    let attributes = Attributes::parse(&input.attrs, &["id"])?;
    record(input, &attributes, false, [quote!(Rpc), quote!(RecordDef), quote!(record)])
}

pub fn event(input: &DeriveInput) -> Result<TokenStream> {
    let attributes = Attributes::parse(&input.attrs, &["id", "committed"])?;
    let committed = attributes.flag("committed");
    let def = quote!(__model::EventDef { record, committed: #committed });
    record(input, &attributes, false, [quote!(Event), quote!(EventDef), def])
}

pub fn field(input: &DeriveInput) -> Result<TokenStream> {
    Attributes::parse(&input.attrs, &[])?;
    match &input.data {
        Data::Enum(data) => fields::for_enum(input, data),
        _ => Ok(fields::for_struct(input, false)?.0),
    }
}

pub fn kind(input: &DeriveInput) -> Result<TokenStream> {
    let attributes = Attributes::parse(&input.attrs, &["id", "importance", "range"])?;
    let (name, id) = (&input.ident, attributes.required_id(&input.ident)?);
    let (importance, range_m) =
        (attributes.number("importance").unwrap_or(1.0), attributes.number("range").unwrap_or(0.0));
    let fields = fields::struct_fields(input)?;
    for field in fields {
        Attributes::parse(&field.attrs, &[])?;
    }
    let types = fields.iter().map(|field| &field.ty);
    let components: Vec<_> =
        types.map(|ty| quote_spanned!(ty.span()=> <#ty as __model::Component>)).collect();
    let (members, text) = (fields.members(), name.to_string());
    Ok(quote! {
        #[automatically_derived]
        #[allow(unused_variables, unused_mut)]
        impl __model::Kind for #name {
            const ID: __model::KindId = __model::KindId(#id);
            fn def() -> __model::KindDef {
                __model::KindDef {
                    id: __model::KindId(#id),
                    name: #text.into(),
                    components: ::std::vec![#(#components::ID),*],
                    importance: #importance,
                    range_m: #range_m,
                }
            }
            fn visit(visitor: &mut impl __model::ComponentVisitor) { #(#components::show_to(visitor);)* }
            fn words(&self) -> ::std::vec::Vec<u64> {
                let mut words = ::std::vec::Vec::new();
                #(#components::append_words(&self.#members, &mut words);)*
                words
            }
        }
    })
}

//! Generates the trait of each derive.

use crate::attributes::Attributes;
use crate::fields;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, GenericArgument, PathArguments, Result, Type};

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
    let allowed = ["id", "loose", "durable", "transient", "predicted", "requires"];
    let attributes = Attributes::parse(&input.attrs, &allowed)?;
    let requires =
        attributes.requires.iter().map(|ty| quote_spanned!(ty.span()=> <#ty as __model::Component>::ID));
    let (persistence, predicted) =
        (attributes.choice(&["loose", "durable", "transient"])?, attributes.flag("predicted"));
    let def = quote!(__model::ComponentDef {
        record,
        persistence: __model::Persistence::#persistence,
        predicted: #predicted,
        requires: ::std::vec![#(#requires),*],
    });
    record(input, &attributes, true, [quote!(Component), quote!(ComponentDef), def])
}

pub fn message(input: &DeriveInput) -> Result<TokenStream> {
    let attributes =
        Attributes::parse(&input.attrs, &["id", "reliable", "unreliable", "durable", "outside"])?;
    let delivery = attributes.choice(&["reliable", "unreliable", "durable"])?;
    let outside = attributes.flag("outside");
    let def =
        quote!(__model::MessageDef { record, delivery: __model::Delivery::#delivery, outside: #outside });
    record(input, &attributes, false, [quote!(Message), quote!(MessageDef), def])
}

pub fn input(input: &DeriveInput) -> Result<TokenStream> {
    let attributes = Attributes::parse(&input.attrs, &["id"])?;
    record(input, &attributes, false, [quote!(Input), quote!(RecordDef), quote!(record)])
}

pub fn rpc(input: &DeriveInput) -> Result<TokenStream> {
    let attributes = Attributes::parse(&input.attrs, &["id", "reliable", "unreliable", "open"])?;
    let (name, open) = (&input.ident, attributes.flag("open"));
    let unreliable = attributes.choice(&["reliable", "unreliable"])? == "Unreliable";
    let def = quote!(__model::RpcDef { record, unreliable: #unreliable, open: #open });
    let rpc = record(input, &attributes, false, [quote!(Rpc), quote!(RpcDef), def])?;
    let marker = open.then(|| quote!(#[diagnostic::do_not_recommend] impl __model::OpenRpc for #name {}));
    Ok(quote!(#rpc #marker))
}

pub fn event(input: &DeriveInput) -> Result<TokenStream> {
    let attributes =
        Attributes::parse(&input.attrs, &["id", "reliable", "unreliable", "committed", "outside"])?;
    let delivery = attributes.choice(&["reliable", "unreliable", "committed", "outside"])?;
    let def = quote!(__model::EventDef { record, delivery: __model::EventDelivery::#delivery });
    record(input, &attributes, false, [quote!(Event), quote!(EventDef), def])
}

pub fn field(input: &DeriveInput) -> Result<TokenStream> {
    Attributes::parse(&input.attrs, &[])?;
    match &input.data {
        Data::Enum(data) => fields::for_enum(input, data),
        _ => Ok(fields::for_struct(input, false)?.0),
    }
}

/// The `C` of an `Option<C>`.
fn optional(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    if let GenericArgument::Type(inner) = arguments.args.first()? { Some(inner) } else { None }
}

pub fn kind(input: &DeriveInput) -> Result<TokenStream> {
    let attributes = Attributes::parse(
        &input.attrs,
        &["id", "importance", "range", "static", "placeless", "always_relevant"],
    )?;
    let (name, id) = (&input.ident, attributes.required_id(&input.ident)?);
    let (importance, range_m) =
        (attributes.number("importance").unwrap_or(1.0), attributes.number("range").unwrap_or(0.0));
    let fields = fields::struct_fields(input)?;
    for field in fields {
        Attributes::parse(&field.attrs, &[])?;
    }
    let (mut components, mut optionals, mut appends) = (Vec::new(), Vec::new(), Vec::new());
    for (field, member) in fields.iter().zip(fields.members()) {
        let (inner, ty) = (optional(&field.ty), optional(&field.ty).unwrap_or(&field.ty));
        let component = quote_spanned!(ty.span()=> <#ty as __model::Component>);
        appends.push(match inner {
            Some(_) => quote!(#component::append_optional(&self.#member, &mut words);),
            None => quote!(#component::append_words(&self.#member, &mut words);),
        });
        optionals.extend(inner.map(|_| component.clone()));
        components.push(component);
    }
    let text = name.to_string();
    let [is_static, placeless, always_relevant] =
        ["static", "placeless", "always_relevant"].map(|flag| attributes.flag(flag));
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
                    optional: ::std::vec![#(#optionals::ID),*],
                    constants: ::std::vec::Vec::new(),
                    is_static: #is_static,
                    placeless: #placeless,
                    always_relevant: #always_relevant,
                    importance: #importance,
                    range_m: #range_m,
                }
            }
            fn visit(visitor: &mut impl __model::ComponentVisitor) { #(#components::show_to(visitor);)* }
            fn words(&self) -> ::std::vec::Vec<u64> {
                let mut words = ::std::vec::Vec::new();
                #(#appends)*
                words
            }
        }
    })
}

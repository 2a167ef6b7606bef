//! Generates the trait of each derive.

use crate::attributes::Attributes;
use crate::fields::{self, COMPONENT_FIELD_KEYS, FIELD_KEYS, StructCode};
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, GenericArgument, PathArguments, Result, Type};

/// What differs between the derives of components, messages, inputs, RPCs and events.
struct RecordTrait {
    name: TokenStream,
    /// The type that its `def` returns.
    def_type: TokenStream,
    /// An expression of that type, which can use the `RecordDef` in `record`.
    def: TokenStream,
    field_keys: &'static [&'static str],
}

/// Implements `Field` and `record_trait`.
fn record(input: &DeriveInput, attributes: &Attributes, record_trait: RecordTrait) -> Result<TokenStream> {
    let RecordTrait { name: trait_name, def_type, def, field_keys } = record_trait;
    let name = &input.ident;
    let id = attributes.required_id(name)?;
    let StructCode { field_impl, field_defs } = fields::for_struct(input, field_keys)?;
    let text = name.to_string();
    // `Field` reports a missing `Copy`. The bound, which `for` leaves unchecked here, stops a second report.
    Ok(quote! {
        #field_impl
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl __model::#trait_name for #name where for<'__a> #name: ::core::marker::Copy {
            const ID: u16 = #id;
            fn def() -> __model::#def_type {
                let record = __model::RecordDef { id: #id, name: #text.into(), fields: #field_defs };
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
    let persistence = attributes.choice(&["loose", "durable", "transient"])?;
    let predicted = attributes.flag("predicted");
    let def = quote!(__model::ComponentDef {
        record,
        persistence: __model::Persistence::#persistence,
        predicted: #predicted,
        requires: ::std::vec![#(#requires),*],
    });
    record(
        input,
        &attributes,
        RecordTrait {
            name: quote!(Component),
            def_type: quote!(ComponentDef),
            def,
            field_keys: COMPONENT_FIELD_KEYS,
        },
    )
}

pub fn message(input: &DeriveInput) -> Result<TokenStream> {
    let attributes =
        Attributes::parse(&input.attrs, &["id", "reliable", "unreliable", "durable", "outside"])?;
    let delivery = attributes.choice(&["reliable", "unreliable", "durable"])?;
    let outside = attributes.flag("outside");
    let def =
        quote!(__model::MessageDef { record, delivery: __model::Delivery::#delivery, outside: #outside });
    record(
        input,
        &attributes,
        RecordTrait { name: quote!(Message), def_type: quote!(MessageDef), def, field_keys: FIELD_KEYS },
    )
}

pub fn input(input: &DeriveInput) -> Result<TokenStream> {
    let attributes = Attributes::parse(&input.attrs, &["id"])?;
    record(
        input,
        &attributes,
        RecordTrait {
            name: quote!(Input),
            def_type: quote!(RecordDef),
            def: quote!(record),
            field_keys: FIELD_KEYS,
        },
    )
}

pub fn rpc(input: &DeriveInput) -> Result<TokenStream> {
    let attributes = Attributes::parse(&input.attrs, &["id", "reliable", "unreliable", "open"])?;
    let name = &input.ident;
    let open = attributes.flag("open");
    let unreliable = attributes.choice(&["reliable", "unreliable"])? == "Unreliable";
    let def = quote!(__model::RpcDef { record, unreliable: #unreliable, open: #open });
    let rpc = record(
        input,
        &attributes,
        RecordTrait { name: quote!(Rpc), def_type: quote!(RpcDef), def, field_keys: FIELD_KEYS },
    )?;
    let marker = open.then(|| quote!(#[diagnostic::do_not_recommend] impl __model::OpenRpc for #name {}));
    Ok(quote!(#rpc #marker))
}

pub fn event(input: &DeriveInput) -> Result<TokenStream> {
    let attributes =
        Attributes::parse(&input.attrs, &["id", "reliable", "unreliable", "committed", "outside"])?;
    let delivery = attributes.choice(&["reliable", "unreliable", "committed", "outside"])?;
    let def = quote!(__model::EventDef { record, delivery: __model::EventDelivery::#delivery });
    record(
        input,
        &attributes,
        RecordTrait { name: quote!(Event), def_type: quote!(EventDef), def, field_keys: FIELD_KEYS },
    )
}

pub fn field(input: &DeriveInput) -> Result<TokenStream> {
    Attributes::parse(&input.attrs, &[])?;
    match &input.data {
        Data::Enum(data) => fields::for_enum(input, data),
        _ => Ok(fields::for_struct(input, FIELD_KEYS)?.field_impl),
    }
}

/// The `C` of an `Option<C>`.
fn option_inner(ty: &Type) -> Option<&Type> {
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
    let name = &input.ident;
    let id = attributes.required_id(&input.ident)?;
    let importance = attributes.number("importance").unwrap_or(1.0);
    let range_m = attributes.number("range").unwrap_or(0.0);
    let fields = fields::struct_fields(input)?;
    for field in fields {
        Attributes::parse(&field.attrs, &[])?;
    }
    let mut components = Vec::new();
    let mut optionals = Vec::new();
    let mut appends = Vec::new();
    for (field, member) in fields.iter().zip(fields.members()) {
        let inner = option_inner(&field.ty);
        let ty = inner.unwrap_or(&field.ty);
        let component = quote_spanned!(ty.span()=> <#ty as __model::Component>);
        if inner.is_some() {
            appends.push(quote!(#component::append_optional(&self.#member, &mut words);));
            optionals.push(component.clone());
        } else {
            appends.push(quote!(#component::append_words(&self.#member, &mut words);));
        }
        components.push(component);
    }
    let text = name.to_string();
    let is_static = attributes.flag("static");
    let placeless = attributes.flag("placeless");
    let always_relevant = attributes.flag("always_relevant");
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
            fn visit(visitor: &mut impl __model::ComponentVisitor) { #(#components::accept_visitor(visitor);)* }
            fn words(&self) -> ::std::vec::Vec<u64> {
                let mut words = ::std::vec::Vec::new();
                #(#appends)*
                words
            }
        }
    })
}

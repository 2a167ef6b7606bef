//! Generates `Field` for structs and enums.

use crate::attributes::Attributes;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DataEnum, DeriveInput, Error, Fields, Result};

const MAX_FIELDS: usize = 64;

pub fn struct_fields(input: &DeriveInput) -> Result<&Fields> {
    match &input.data {
        Data::Struct(data) => Ok(&data.fields),
        _ => Err(Error::new(input.ident.span(), "this derive needs a struct")),
    }
}

fn optional(value: Option<impl ToTokens>) -> TokenStream {
    value.map_or(quote!(::core::option::Option::None), |value| quote!(::core::option::Option::Some(#value)))
}

/// The attributes of any field.
pub const FIELD_KEYS: &[&str] = &["id", "min", "max", "step", "bits", "codec"];
/// Those of a component's own fields, which can also have an audience.
pub const COMPONENT_FIELD_KEYS: &[&str] = &["id", "min", "max", "step", "bits", "codec", "audience"];

/// The code that is generated for a struct.
pub struct StructCode {
    pub field_impl: TokenStream,
    /// An expression for its `Vec<FieldDef>`.
    pub field_defs: TokenStream,
}

/// `allowed` are the attributes that its fields may have.
pub fn for_struct(input: &DeriveInput, allowed: &[&str]) -> Result<StructCode> {
    let fields = struct_fields(input)?;
    if fields.len() > MAX_FIELDS {
        let message =
            format!("{} fields are more than the {MAX_FIELDS} allowed; split the type", fields.len());
        return Err(Error::new(input.ident.span(), message));
    }

    let mut ids = Vec::new();
    let mut defs = Vec::new();
    let mut writes = Vec::new();
    let mut reads = Vec::new();
    let mut offset = quote!(0);
    for (index, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
        let attributes = Attributes::parse(&field.attrs, allowed)?;
        // A tuple field's place is its name, so it can be its id too.
        let (id, name) = match &field.ident {
            Some(name) => (attributes.required_id(name)?, name.unraw().to_string()),
            None => (attributes.id.map_or(index as u16 + 1, |id| id.0), index.to_string()),
        };
        if let Some((_, first)) = ids.iter().find(|(used, _)| *used == id) {
            let span = attributes.id.map_or(field.span(), |id| id.1);
            return Err(Error::new(span, format!("id {id} already belongs to `{first}`")));
        }
        ids.push((id, name.clone()));

        let ty = &field.ty;
        let codec = attributes.codec.as_ref().map(|codec| quote!(<#codec as __model::Codec<#ty>>));
        let wire = match &codec {
            Some(codec) => quote!(<#codec::Wire as __model::Field>),
            None => quote_spanned!(ty.span()=> <#ty as __model::Field>),
        };
        let mut value = quote!(&self.#member);
        let mut read = quote!(#wire::read(&words[#offset..]));
        if let Some(codec) = &codec {
            value = quote!(&#codec::encode(#value));
            read = quote!(#codec::decode(#read));
        }
        writes.push(quote!(#wire::write(#value, &mut words[#offset..]);));
        reads.push(quote!(#member: #read));
        offset = quote!(#offset + #wire::WORDS);

        let audience = attributes.audience.as_ref().map_or(quote!(Client), ToTokens::to_token_stream);
        let [min, max, step] = ["min", "max", "step"].map(|key| optional(attributes.number(key)));
        let bits = optional(attributes.bits);
        defs.push(quote!(__model::FieldDef {
            id: #id,
            name: #name.into(),
            audience: __model::Audience::#audience,
            shape: #wire::shape(),
            precision: __model::Precision { min: #min, max: #max, step: #step, bits: #bits },
        }));
    }
    let name = &input.ident;
    let defs = quote!(::std::vec![#(#defs),*]);
    let implementation = quote! {
        #[automatically_derived]
        #[allow(unused_variables, clippy::init_numbered_fields)]
        #[diagnostic::do_not_recommend]
        impl __model::Field for #name {
            const WORDS: usize = #offset;
            fn shape() -> __model::Shape { __model::Shape::Struct { fields: #defs } }
            #[inline]
            fn write(&self, words: &mut [u64]) { #(#writes)* }
            #[inline]
            fn read(words: &[u64]) -> Self { Self { #(#reads),* } }
        }
    };
    Ok(StructCode { field_impl: implementation, field_defs: defs })
}

pub fn for_enum(input: &DeriveInput, data: &DataEnum) -> Result<TokenStream> {
    for variant in &data.variants {
        Attributes::parse(&variant.attrs, &[])?;
        if !variant.fields.is_empty() {
            let message = "a variant cannot hold data; put the data in a field beside the enum";
            return Err(Error::new_spanned(&variant.fields, message));
        }
        if variant.discriminant.is_none() {
            let message =
                format!("`{0}` is stored by number, so it needs a stable one: `{0} = 1`", variant.ident);
            return Err(Error::new(variant.ident.span(), message));
        }
    }
    let variants: Vec<_> = data.variants.iter().map(|variant| &variant.ident).collect();
    let names = variants.iter().map(|variant| variant.unraw().to_string());
    let name = &input.ident;
    let first = variants.first().ok_or_else(|| Error::new(name.span(), "an enum needs a variant"))?;
    Ok(quote! {
        #(::core::assert!(#name::#variants as u64 <= u32::MAX as u64, "a variant's number is from 0 to 2^32 - 1");)*
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl __model::Field for #name {
            const WORDS: usize = 1;
            fn shape() -> __model::Shape {
                __model::Shape::Enum { variants: ::std::vec![#((#names.into(), Self::#variants as u32)),*] }
            }
            #[inline]
            fn write(&self, words: &mut [u64]) { words[0] = *self as u64; }
            #[inline]
            fn read(words: &[u64]) -> Self {
                match words[0] {
                    #(word if word == Self::#variants as u64 => Self::#variants,)*
                    _ => Self::#first,
                }
            }
        }
    })
}

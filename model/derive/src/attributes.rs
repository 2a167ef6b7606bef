//! Reads `#[net(…)]`.

use proc_macro2::Span;
use syn::{Attribute, Error, Ident, LitFloat, LitInt, Path, Result, Token, Type, meta::ParseNestedMeta};

#[derive(Default)]
pub struct Attributes {
    pub id: Option<(u16, Span)>,
    pub audience: Option<Ident>,
    pub codec: Option<Type>,
    pub bits: Option<u8>,
    pub requires: Vec<Path>,
    numbers: Vec<(Ident, f64)>,
    flags: Vec<Ident>,
}

impl Attributes {
    /// Reads the keys in `allowed`, and refuses any other.
    pub fn parse(attributes: &[Attribute], allowed: &[&str]) -> Result<Self> {
        let mut parsed = Self::default();
        let mut seen = Vec::new();
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("net")) {
            attribute.parse_nested_meta(|meta| {
                let key = meta.path.require_ident()?.clone();
                if !allowed.iter().any(|allowed| key == allowed) {
                    return Err(meta.error(match allowed {
                        [] => "no `net` attribute belongs here".to_owned(),
                        _ => format!("`{key}` does not belong here; expected one of: {}", allowed.join(", ")),
                    }));
                }
                if seen.contains(&key) {
                    return Err(meta.error(format!("`{key}` is given twice")));
                }
                seen.push(key.clone());
                parsed.read(key, &meta)
            })?;
        }
        Ok(parsed)
    }

    fn read(&mut self, key: Ident, meta: &ParseNestedMeta<'_>) -> Result<()> {
        match key.to_string().as_str() {
            "id" => {
                let literal: LitInt = meta.value()?.parse()?;
                let id = literal.base10_parse().ok().filter(|id| *id != 0);
                let id = id.ok_or_else(|| Error::new(literal.span(), "an id is from 1 to 65535"))?;
                self.id = Some((id, literal.span()));
            }
            "audience" => {
                let audience: Ident = meta.value()?.parse()?;
                if !["Client", "Autonomous", "Server", "Authority"].iter().any(|known| audience == known) {
                    return Err(Error::new(
                        audience.span(),
                        "expected Client, Autonomous, Server or Authority",
                    ));
                }
                self.audience = Some(audience);
            }
            "codec" => self.codec = Some(meta.value()?.parse()?),
            "requires" => meta.parse_nested_meta(|inner| {
                self.requires.push(inner.path);
                Ok(())
            })?,
            "bits" => self.bits = Some(meta.value()?.parse::<LitInt>()?.base10_parse()?),
            "min" | "max" | "step" | "importance" | "range" => {
                let input = meta.value()?;
                let sign = if input.parse::<Option<Token![-]>>()?.is_some() { -1.0 } else { 1.0 };
                let size: f64 = if input.peek(LitInt) {
                    input.parse::<LitInt>()?.base10_parse()?
                } else {
                    input.parse::<LitFloat>()?.base10_parse()?
                };
                if !size.is_finite() {
                    return Err(meta.error("this number is too large"));
                }
                self.numbers.push((key, sign * size));
            }
            _ => self.flags.push(key),
        }
        Ok(())
    }

    pub fn required_id(&self, owner: &Ident) -> Result<u16> {
        let missing = || format!("`{owner}` needs a stable id, such as `#[net(id = 1)]`");
        self.id.map(|(id, _)| id).ok_or_else(|| Error::new(owner.span(), missing()))
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        self.numbers.iter().find(|number| number.0 == key).map(|number| number.1)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.flags.iter().any(|flag| flag == key)
    }

    /// The enum variant named by whichever of the flags `choices` was given, or by the first if none was.
    pub fn choice(&self, choices: &[&str]) -> Result<Ident> {
        let mut given = self.flags.iter().filter(|flag| choices.iter().any(|choice| *flag == choice));
        let name = given.next().map_or(choices[0].to_owned(), Ident::to_string);
        match given.next() {
            Some(second) => Err(Error::new(second.span(), format!("choose one of: {}", choices.join(", ")))),
            None => Ok(Ident::new(&(name[..1].to_uppercase() + &name[1..]), Span::call_site())),
        }
    }
}

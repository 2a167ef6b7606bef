//! A schema as text for people.

use super::{Audience, FieldDef, KindDef, Precision, RecordDef, Schema, Settings, Shape};
use std::fmt::{Debug, Display, Formatter, Result};

impl Display for Schema {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Settings { name, version, tick_rate, cell_size_m, resolution_m, interest_radius_m, .. } =
            &self.settings;
        writeln!(f, "{name}, version {version}: {tick_rate} ticks a second, cells of {cell_size_m} m,")?;
        writeln!(f, "positions in steps of {resolution_m} m, interest within {interest_radius_m} m\n")?;
        for (name, value) in &self.settings.game {
            writeln!(f, "setting {name} = {value}")?;
        }
        for kind in &self.kinds {
            let part =
                |id: &u16| self.name_of(*id).to_owned() + if kind.optional.contains(id) { "?" } else { "" };
            let constants = kind.constants.iter().map(|def| format!("const {}", def.record.name));
            let parts: Vec<_> = kind.components.iter().map(part).chain(constants).collect();
            let notes = notes([
                (kind.is_static, "static"),
                (kind.placeless, "placeless"),
                (self.keyed.contains(&kind.id), "keyed"),
                (self.keepers.contains(&kind.id), "keeps instances"),
                (kind.always_relevant, "always relevant"),
            ]);
            let KindDef { id, name, importance, range_m, .. } = kind;
            writeln!(
                f,
                "kind {id} {name} (importance {importance}, range {range_m} m{notes}): {}",
                parts.join(", ")
            )?;
        }
        for def in &self.components {
            let requires: String =
                def.requires.iter().map(|id| format!(", requires {}", self.name_of(*id))).collect();
            let notes = notes([(def.predicted, "predicted")]) + &requires;
            record(f, "component", &def.record, &format!(" ({}{notes})", lower(def.persistence)))?;
        }
        for def in self.kinds.iter().flat_map(|kind| &kind.constants) {
            record(f, "constant", &def.record, "")?;
        }
        for def in &self.inputs {
            record(f, "input", def, "")?;
        }
        for def in &self.rpcs {
            let delivery = if def.unreliable { "unreliable" } else { "reliable" };
            record(f, "rpc", &def.record, &format!(" ({delivery}{})", notes([(def.open, "open")])))?;
        }
        for def in &self.events {
            record(f, "event", &def.record, &format!(" ({})", lower(def.delivery)))?;
        }
        for def in &self.messages {
            let notes = notes([(def.outside, "outside")]);
            record(f, "message", &def.record, &format!(" ({}{notes})", lower(def.delivery)))?;
        }
        Ok(())
    }
}

fn lower(variant: impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn notes<const N: usize>(flags: [(bool, &str); N]) -> String {
    flags.iter().filter(|(set, _)| *set).map(|(_, note)| format!(", {note}")).collect()
}

fn record(f: &mut Formatter<'_>, what: &str, def: &RecordDef, notes: &str) -> Result {
    writeln!(f, "\n{what} {} {}{notes}", def.id, def.name)?;
    for field in &def.fields {
        writeln!(f, "  {field}")?;
    }
    Ok(())
}

impl Display for FieldDef {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Precision { min, max, step, bits } = self.precision;
        if self.name.starts_with(|first: char| first.is_ascii_digit()) {
            write!(f, "{} {}", self.id, self.shape)?;
        } else {
            write!(f, "{} {}: {}", self.id, self.name, self.shape)?;
        }
        for (name, value) in [("min", min), ("max", max), ("step", step), ("bits", bits.map(f64::from))] {
            if let Some(value) = value {
                write!(f, ", {name} {value}")?;
            }
        }
        if self.audience == Audience::Client { Ok(()) } else { write!(f, ", {:?}", self.audience) }
    }
}

impl Display for Shape {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let mut braced = |parts: Vec<String>| write!(f, "{{ {} }}", parts.join("; "));
        match self {
            Self::Enum { variants } => {
                braced(variants.iter().map(|(name, value)| format!("{name} = {value}")).collect())
            }
            Self::Struct { fields } => braced(fields.iter().map(ToString::to_string).collect()),
            Self::Bool => write!(f, "bool"),
            Self::Int { width, signed } => write!(f, "{}{width}", if *signed { 'i' } else { 'u' }),
            Self::Float { width } => write!(f, "f{width}"),
            Self::Vector { len, width } => write!(f, "{}Vec{len}", if *width == 64 { "D" } else { "" }),
            Self::Position | Self::Angle | Self::Quat | Self::Timer | Self::Teleports => {
                write!(f, "{self:?}")
            }
            Self::Space => write!(f, "SpaceId"),
            Self::Entity => write!(f, "Option<EntityId>"),
            Self::Text { capacity } => write!(f, "Text<{capacity}>"),
            Self::Bytes { capacity } => write!(f, "Blob<{capacity}>"),
            Self::Array { len, item } => write!(f, "[{item}; {len}]"),
            Self::List { capacity, item } => write!(f, "List<{item}, {capacity}>"),
        }
    }
}

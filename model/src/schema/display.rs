//! A schema as text for people.

use super::{Audience, FieldDef, Precision, RecordDef, Schema, Settings, Shape};
use std::fmt::{Display, Formatter, Result};

impl Display for Schema {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Settings { name, version, tick_rate, cell_size_m, resolution_m, interest_radius_m, .. } =
            &self.settings;
        writeln!(f, "{name}, version {version}: {tick_rate} ticks a second, cells of {cell_size_m} m,")?;
        writeln!(f, "positions in steps of {resolution_m} m, interest within {interest_radius_m} m\n")?;
        for kind in &self.kinds {
            let named = |id: &u16| {
                self.components.iter().find(|def| def.record.id == *id).map(|def| &*def.record.name)
            };
            let components: Vec<_> = kind.components.iter().filter_map(named).collect();
            writeln!(
                f,
                "kind {} {} (importance {}, range {} m): {}",
                kind.id,
                kind.name,
                kind.importance,
                kind.range_m,
                components.join(", ")
            )?;
        }
        for def in &self.components {
            let predicted = if def.predicted { ", predicted" } else { "" };
            record(f, "component", &def.record, &format!(" ({:?}{predicted})", def.persistence))?;
        }
        self.inputs.iter().try_for_each(|def| record(f, "input", def, ""))?;
        self.rpcs.iter().try_for_each(|def| record(f, "rpc", def, ""))?;
        for def in &self.events {
            record(f, "event", &def.record, if def.committed { " (committed)" } else { "" })?;
        }
        self.messages
            .iter()
            .try_for_each(|def| record(f, "message", &def.record, &format!(" ({:?})", def.delivery)))
    }
}

fn record(f: &mut Formatter<'_>, what: &str, def: &RecordDef, notes: &str) -> Result {
    writeln!(f, "\n{what} {} {}{}", def.id, def.name, notes.to_lowercase())?;
    def.fields.iter().try_for_each(|field| writeln!(f, "  {field}"))
}

impl Display for FieldDef {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Precision { min, max, step, bits } = self.precision;
        match self.name.starts_with(|first: char| first.is_ascii_digit()) {
            true => write!(f, "{} {}", self.id, self.shape)?,
            false => write!(f, "{} {}: {}", self.id, self.name, self.shape)?,
        }
        for (name, value) in [("min", min), ("max", max), ("step", step), ("bits", bits.map(f64::from))] {
            value.map_or(Ok(()), |value| write!(f, ", {name} {value}"))?;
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
            Self::Position | Self::Angle | Self::Quat => write!(f, "{self:?}"),
            Self::Entity => write!(f, "Option<EntityId>"),
            Self::Text { capacity } => write!(f, "Text<{capacity}>"),
            Self::Bytes { capacity } => write!(f, "Blob<{capacity}>"),
            Self::Array { len, item } => write!(f, "[{item}; {len}]"),
            Self::List { capacity, item } => write!(f, "List<{item}, {capacity}>"),
        }
    }
}
